"""The tick function, each minute: whatever is due, or was lost, is handed to the function that does it."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import NamedTuple

from shiftdesk.aws.backend import Backend
from shiftdesk.aws.functions import Event
from shiftdesk.aws.kinds import DueKind
from shiftdesk.aws.queue import Queue
from shiftdesk.aws.table import Key
from shiftdesk.base import telemetry
from shiftdesk.base.threads import side_by_side
from shiftdesk.employee import overdue
from shiftdesk.protocol import messages
from shiftdesk.runs.store import ref_of

# After this many failures a sweep's queue is taken to be down, and the time is left to the other sweeps.
_MOST_FAILURES = 5


class Sweep(NamedTuple):
    """How one kind of due work is handed over."""

    kind: DueKind
    message: Callable[[str, list[Key]], messages.Message]
    """Makes the message for some due rows of one workspace."""
    queue: Callable[[Backend], Queue] = lambda backend: backend.runs_queue
    per_message: int = 1
    per_tick: int = 20_000
    """This counts once for each of the kind's partitions, and each adds a thread that sends."""
    prepare: Callable[[Backend], None] = lambda backend: None
    """Is called before the messages are sent, if anything is due."""


SWEEPS = {
    "schedules": Sweep(
        DueKind.SCHEDULE,
        lambda workspace, keys: messages.FireSchedules(workspace, tuple(key.sk for key in keys)),
        per_message=messages.MOST_PER_MESSAGE,
    ),
    "files": Sweep(DueKind.FILES, lambda workspace, _: messages.SweepEmployeeFiles(workspace)),
    "turns": Sweep(
        DueKind.TURN,
        lambda _, keys: messages.TakeTurn(*keys[0].parts),
        queue=lambda backend: backend.turns_queue,
        per_tick=overdue.PER_TICK,
        prepare=overdue.fail_abandoned,
    ),
    "asks": Sweep(DueKind.ASK, lambda _, keys: messages.VisitAsk(*keys[0].parts)),
    "alerts": Sweep(
        DueKind.ALERT,
        lambda workspace, keys: messages.DeliverAlert(workspace, keys[0].sk),
        queue=lambda backend: backend.alerts_queue,
        per_tick=1000,
    ),
    "reviews": Sweep(DueKind.REVIEW, lambda workspace, _: messages.BeginReview(workspace)),
    "cleanups": Sweep(
        DueKind.CLEANUP, lambda workspace, keys: messages.ContinueCleanup(workspace, keys[0].sk)
    ),
    # Last, so that if a backlog of them outlasts the tick, nothing else waits.
    "runs": Sweep(
        DueKind.RUN,
        lambda _, keys: messages.VisitRuns(tuple(map(ref_of, keys))),
        per_message=messages.MOST_PER_MESSAGE,
        per_tick=10_000,
    ),
}


def handle(backend: Backend, event: Event) -> Event:
    return sweep(backend, *SWEEPS)


def sweep(backend: Backend, *names: str) -> dict[str, int]:
    """Make these sweeps, and return how much each found due.

    A failure holds up nothing else. It is raised at the end, so that Lambda counts the tick as failed.
    """
    failures: dict[str, list[Exception]] = {name: [] for name in names}
    found = {name: _hand_over(backend, name, failures[name]) for name in names}
    if found.get("schedules") or found.get("runs"):
        telemetry.measure(
            "tick", {"DueSchedules": found.get("schedules", 0), "DueRuns": found.get("runs", 0)}
        )
    for errors in filter(None, failures.values()):
        raise errors[0]
    return found


def _hand_over(backend: Backend, name: str, failures: list[Exception]) -> int:
    @contextmanager
    def noting_failure() -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 - `sweep` raises it.
            telemetry.log_failure("sweep failed", error, sweep=name)
            failures.append(error)

    sweep = SWEEPS[name]
    partitions = len(backend.table.due_partitions(sweep.kind))

    def send(batch: list[Key]) -> None:
        if len(failures) < _MOST_FAILURES:
            with noting_failure():
                workspace_id = batch[0].workspace_id
                sweep.queue(backend).send(workspace_id, sweep.message(workspace_id, batch))

    due: dict[str, list[Key]] = defaultdict(list)
    with noting_failure():
        for key in islice(backend.table.due(sweep.kind, backend.clock()), sweep.per_tick * partitions):
            due[key.workspace_id].append(key)
        if due:
            sweep.prepare(backend)
    # The shortest first, so that one workspace's backlog delays no other.
    batches = [
        keys[start : start + sweep.per_message]
        for keys in sorted(due.values(), key=len)
        for start in range(0, len(keys), sweep.per_message)
    ]
    side_by_side(send, batches, partitions)
    return sum(map(len, due.values()))
