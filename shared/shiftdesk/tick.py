"""The tick function, each minute: whatever is due, or was lost, is handed to the function that does it."""

from shiftdesk.aws.functions import Event
from shiftdesk.backend import Backend
from shiftdesk.employee import reminders
from shiftdesk.runs import tick


def handle(backend: Backend, event: Event) -> Event:
    return tick.handle(backend, event) | {"turns": reminders.send_overdue(backend)}
