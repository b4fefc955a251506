"""The tick, each minute: it tells the worker of every schedule and run whose time has come."""

from collections import defaultdict
from collections.abc import Callable
from itertools import islice
from typing import Any

from shiftdesk import telemetry
from shiftdesk.aws.functions import Event
from shiftdesk.aws.table import Key
from shiftdesk.backend import Backend
from shiftdesk.runs import store
from shiftdesk.runs.lines import hint

_PER_MESSAGE = 10
_PER_TICK = 20_000


def handle(backend: Backend, event: Event) -> Event:
    due = {
        "Schedules": _hand_over(backend, "schedule", lambda keys: {"schedules": [list(key) for key in keys]}),
        "Runs": _hand_over(backend, store.DUE, lambda keys: hint(*map(store.ref_of, keys))),
    }
    if any(due.values()):
        telemetry.measure("tick", {f"Due{kind}": count for kind, count in due.items()})
    return {kind.lower(): count for kind, count in due.items()}


def _hand_over(backend: Backend, kind: str, message: Callable[[list[Key]], dict[str, Any]]) -> int:
    by_workspace: dict[str, list[Key]] = defaultdict(list)
    for row in islice(backend.table.query(kind, index="due", high=backend.clock()), _PER_TICK):
        by_workspace[row["pk"].split("#")[1]].append(Key.of(row))
    # The shortest first, so that one workspace's backlog delays no other.
    for workspace_id, keys in sorted(by_workspace.items(), key=lambda entry: len(entry[1])):
        for start in range(0, len(keys), _PER_MESSAGE):
            backend.runs_queue.send(workspace_id, message(keys[start : start + _PER_MESSAGE]))
    return sum(map(len, by_workspace.values()))
