"""Runs of `echo hi` steps, from `dagu_execute` to the result."""

import time
from statistics import median

from tests.support.mcp import connect, messages

STEP = "  - run: echo hi\n"
WORKFLOWS = {
    "One step": ("", 1, 30),
    "Chain of 40": ("type: chain\n", 40, 10),
    "100 steps, ten at a time": ("max_active_steps: 10\n", 100, 10),
    "Chain of 100": ("type: chain\n", 100, 5),
    "Chain of 1,000": ("type: chain\n", 1000, 3),
}


def run(server):
    mcp = connect(server)
    rows = [("Workflow", "Median ms", "Best ms", "Median ms per step")]
    for label, (head, steps, rounds) in WORKFLOWS.items():
        took = times(mcp, head, steps, rounds)
        rows.append((label, f"{median(took):.0f}", f"{min(took):.0f}", f"{median(took) / steps:.1f}"))
    took = [_heard(mcp) for _ in range(10)]
    return [
        *rows,
        ("From `approve` to a subscriber's open stream", f"{median(took):.0f}", f"{min(took):.0f}", ""),
    ]


def times(mcp, head, steps, rounds):
    mcp.run("bench", f"{head}steps:\n{STEP * steps}")
    return [_timed(mcp) for _ in range(rounds)]


def _timed(mcp):
    # What follows a run's end, such as freeing its places, belongs to neither run.
    time.sleep(0.05)
    began = time.perf_counter()
    assert mcp.call("dagu_execute", action="start", name="bench", wait=True)["statusLabel"] == "succeeded"
    return (time.perf_counter() - began) * 1000


def _heard(mcp):
    run = mcp.run("gate", "steps: [{id: gate, run: echo hi, approval: {}}]")
    mcp.result("resources/subscribe", {"uri": run["uri"]})
    with mcp.stream() as stream:
        heard = messages(stream)
        # The first says that the run waits.
        next(heard)
        began = time.perf_counter()
        mcp.call("dagu_execute", action="approve", name="gate", dagRunId=run["dagRunId"], stepName="gate")
        assert next(heard)["params"]["uri"] == run["uri"]
        return (time.perf_counter() - began) * 1000
