"""Telling the agent function that a turn wants it. The session's row decides; a message is only a hint."""

from itertools import islice

from shiftdesk.backend import Backend
from shiftdesk.employee.sessions import DUE

_PER_TICK = 1000


def send(backend: Backend, workspace_id: str, session_id: str) -> None:
    backend.turns_queue.send(workspace_id, {"workspace": workspace_id, "session": session_id})


def send_overdue(backend: Backend) -> int:
    """For the tick: each turn whose lease ran out, or whose message was lost."""
    rows = list(islice(backend.table.query(DUE, index="due", high=backend.clock()), _PER_TICK))
    for row in rows:
        _, workspace_id, session_id = row["pk"].split("#")
        send(backend, workspace_id, session_id)
    return len(rows)
