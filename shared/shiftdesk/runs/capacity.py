"""The caps on legs that run at once: one for each workspace, and one over all of them."""

from shiftdesk.access.slots import Slots
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.table import Key
from shiftdesk.backend import Backend
from shiftdesk.clock import MINUTE
from shiftdesk.runs.lines import Line, hint
from shiftdesk.runs.model import Run

_ALL = Key("legs#all", "legs")


def holder(run: Run) -> str:
    """Of the run's live leg, or else of its next one."""
    return f"{run.uid}_{run.legs + (not run.lease)}"


def acquire(backend: Backend, workspace: Workspace, run: Run) -> bool:
    """Take both places for the run's next leg. If that fails, a message comes when it is worth retrying."""
    me, line = holder(run), _line(backend, workspace.id)
    # The run's lease frees the places of a leg that crashed. This frees those of a crashed release.
    until = backend.clock() + backend.settings.leg_limit_seconds + MINUTE
    if not line.slots.acquire(me, until, workspace.tier.legs):
        line.join(run.ref, me, run.wake_at or 0)
        if not (line.serve(me) and line.slots.acquire(me, until)):
            return False
    if Slots(backend, _ALL).acquire(me, until, backend.settings.max_legs):
        return True
    # It keeps its workspace's place meanwhile, so no workspace has more than its cap competing here.
    backend.runs_queue.send(workspace.id, hint(run.ref), delay=1)
    return False


def release(backend: Backend, run: Run) -> None:
    Slots(backend, _ALL).release(holder(run))
    _line(backend, run.ref.workspace_id).release(holder(run))


def _line(backend: Backend, workspace_id: str) -> Line:
    return Line(backend, Key(f"legs#{workspace_id}", "legs"))
