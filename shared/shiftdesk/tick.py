"""The tick function, each minute: whatever is due, or was lost, is handed to the function that does it."""

from shiftdesk.access import workspaces
from shiftdesk.alerts import outbox
from shiftdesk.aws.functions import Event
from shiftdesk.aws.table import Key
from shiftdesk.backend import Backend
from shiftdesk.employee import overdue
from shiftdesk.runs import tick


def handle(backend: Backend, event: Event) -> Event:
    sent = tick.handle(backend, event) | {"turns": overdue.offer(backend)}
    outbox.send_due(backend)
    for key in map(Key.of, backend.table.query(workspaces.DUE, index="due", high=backend.clock())):
        backend.runs_queue.send(key.workspace_id, {"review": key.workspace_id})
    return sent
