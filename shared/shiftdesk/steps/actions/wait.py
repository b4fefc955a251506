"""`wait.duration`, `wait.until`, `wait.file` and `wait.http`."""

import time
from collections.abc import Callable
from datetime import datetime

from shiftdesk.steps.actions.call import Call

_SHORTEST_POLL_SEC = 0.01


def duration(call: Call) -> None:
    _wait(call, call.seconds("duration"))


def until(call: Call) -> None:
    try:
        moment = datetime.fromisoformat(call.text("until"))
    except ValueError:
        moment = None
    if moment is None or moment.tzinfo is None:
        raise call.invalid("until", "a time with its offset, such as 2030-01-31T09:00:00Z")
    _wait(call, moment.timestamp() - time.time())


def file(call: Call) -> None:
    path, wanted = call.path("path"), call.choice("state", "exists", "missing") == "exists"
    _poll(call, lambda: path.exists() == wanted)


def http(call: Call) -> None:
    from shiftdesk.steps.actions.http import Unreachable, send

    status = call.integer("status", 200)

    def answers() -> bool:
        try:
            with send(call, call.timeout("request_timeout", 10)) as response:
                return response.status == status
        except Unreachable:
            return False

    _poll(call, answers)


def _wait(call: Call, seconds: float) -> None:
    if min(seconds, call.watch.remaining) > call.io.longest_wait:
        call.wake_at = time.time() + seconds
    else:
        call.sleep(seconds)


def _poll(call: Call, is_met: Callable[[], bool]) -> None:
    interval = max(call.seconds("poll_interval", 1), _SHORTEST_POLL_SEC)
    while not is_met():
        call.sleep(interval)


ACTIONS = {"wait.duration": duration, "wait.until": until, "wait.file": file, "wait.http": http}
