"""The employee, with a model that answers at once."""

import statistics
import time

from tests.employee.helpers import chat, settled
from tests.support.mcp import connect
from tests.support.model import ScriptedModel, calls

ROUNDS = 60


def timed(act):
    began = time.perf_counter()
    result = act()
    return (time.perf_counter() - began) * 1000, result


def run(server):
    with ScriptedModel() as model:
        server.stop()
        client = connect(server.start(**model.environment))

        def task():
            took, accepted = timed(lambda: client.call("run_task", task=model.script("Done").say()))
            settled(client, accepted["session_id"])
            return took

        def talk(*steps, **address):
            return lambda: timed(lambda: chat(client, model.script(*steps).say(), **address))[0]

        cases = {
            "`run_task`": task,
            "A chat in a new session": talk("Hello"),
            f"A chat in one session, up to {ROUNDS} turns long": talk("Hello", caller_id="bench"),
            "A chat with one tool call": talk(calls("list_files"), "None"),
        }
        rows = [("Over HTTP, warm", "Median, ms", "95th percentile, ms")]
        for label, case in cases.items():
            case()
            times = [case() for _ in range(ROUNDS)]
            rows.append(
                (label, f"{statistics.median(times):.0f}", f"{statistics.quantiles(times, n=20)[-1]:.0f}")
            )
    return rows
