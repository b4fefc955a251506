"""Telling the agent function that a turn wants it. The session's row decides; a message is only a hint."""

from contextlib import suppress
from dataclasses import replace
from itertools import islice

from shiftdesk.backend import Backend
from shiftdesk.employee import sessions

_PER_TICK = 1000


def send(backend: Backend, workspace_id: str, session_id: str) -> None:
    backend.turns_queue.send(workspace_id, {"workspace": workspace_id, "session": session_id})


def send_overdue(backend: Backend) -> int:
    """For the tick: each turn whose lease ran out, or whose message was lost."""
    overdue = _due_by(backend, backend.clock())
    for address in overdue:
        send(backend, *address)
    return len(overdue)


def after_restart(backend: Backend) -> None:
    """No invocation and no message outlives the local server, so its turns need not wait out their leases."""
    now = backend.clock()
    for address in _due_by(backend, now + sessions.lease_seconds(backend)):
        with suppress(sessions.Superseded):
            sessions.save(backend, replace(sessions.get(backend, *address), due_at=now))
        send(backend, *address)


def _due_by(backend: Backend, moment: float) -> list[list[str]]:
    """Each turn's workspace and session."""
    rows = backend.table.query(sessions.DUE, index="due", high=moment)
    return [row["pk"].split("#")[1:] for row in islice(rows, _PER_TICK)]
