"""Recording what a leg reports. A runner is believed about its run's steps, and about nothing else."""

from dataclasses import dataclass, field, replace
from typing import Any

from shiftdesk.backend import Backend
from shiftdesk.errors import Forbidden, InvalidInput, TooLarge
from shiftdesk.files.store import FileStore
from shiftdesk.limits import MB
from shiftdesk.runs import reading, shapes, states, transitions
from shiftdesk.runs.model import Lease, Run
from shiftdesk.runs.states import ENDED, GOOD, MAIN, Course, Item, Produced, StepState
from shiftdesk.runs.store import Draft

STATE_BYTES = 64 * MB
FOLDERS = ("work", "artifacts")
_MOST_ITEMS = 1000
_WRITABLE = {states.STEP: StepState, states.OUTPUTS: Produced, states.ITEM: Item}


@dataclass(frozen=True)
class Commit:
    sequence: int
    heard: int
    """The version whose news the runner had acted on when it made these changes."""
    entries: dict[str, Any] = field(default_factory=dict)
    logs: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Pieces, by step path and stream."""
    files: dict[str, Any] = field(default_factory=dict)
    """Deltas, by folder."""
    progress: str = ""
    last: bool = False
    wake_at: float | None = None
    """With `last`: when the next leg is wanted."""


def file_store(backend: Backend, run: Run) -> FileStore:
    return FileStore(backend, run.prefix + "files/")


def record(backend: Backend, draft: Draft, lease: Lease, commit: Commit) -> None:
    run = draft.run
    if commit.sequence <= lease.sequence or not (
        commit.entries or commit.logs or commit.files or commit.last
    ):
        return
    if run.stored_bytes + sum(size for _, size in run.segments) > STATE_BYTES:
        raise TooLarge(f"The run's outputs and step states pass the limit of {STATE_BYTES // MB} MB.")
    # What was decided or reset after the runner last heard stands.
    news = {key: version for key, version in run.news.items() if version > commit.heard}
    entries = {key: value for key, value in commit.entries.items() if key not in news}
    _check(draft, entries)
    logs = reading.log_store(backend, run)
    for path, pieces in commit.logs.items():
        if states.LOG + path not in news:
            known = draft.state.logs(path)
            added = {
                name: logs.append(known.get(name), pieces[name])
                for name in ("stdout", "stderr")
                if name in pieces
            }
            entries[states.LOG + path] = known | added
    manifests = {
        name: file_store(backend, run).apply(run.manifests.get(name), commit.files[name])
        for name in FOLDERS
        if name in commit.files
    }
    draft.report(entries)
    draft.set(
        lease=replace(lease, sequence=commit.sequence),
        news=news,
        manifests=run.manifests | manifests,
        progress=commit.progress[:100],
        lost_legs=0 if commit.entries else run.lost_legs,
    )
    if commit.last:
        transitions.end_leg(draft, None if commit.wake_at is None else max(commit.wake_at, draft.now))


def _check(draft: Draft, entries: dict[str, Any]) -> None:
    gated = {MAIN + step.name for step in draft.state.plan.steps if step.approval or step.human_task}
    for key, value in entries.items():
        prefix, _, path = key.partition("/")
        kind = Course if key == states.COURSE else _WRITABLE.get(f"{prefix}/")
        if kind is None:
            raise Forbidden("A runner reports only the steps of its run.")
        reported: object = shapes.checked(kind, value)
        if isinstance(reported, StepState):
            _check_step(draft.state.step(path) if path in gated else None, reported)


def _check_step(gated: StepState | None, reported: StepState) -> None:
    if reported.status in ("queued", "rejected"):
        raise InvalidInput(f"A runner cannot make a step {reported.status}.")
    if reported.items > _MOST_ITEMS:
        raise TooLarge(f"A step has at most {_MOST_ITEMS} items.")
    if gated and (
        reported.status in GOOD or gated.status in ENDED or (gated.at_gate and reported.status != "aborted")
    ):
        raise Forbidden("Only a person's decision takes a step past its approval.")
