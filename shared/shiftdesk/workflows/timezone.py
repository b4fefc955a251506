"""The workspace's time zone, in which schedules without `CRON_TZ` are read."""

from shiftdesk.access import workspaces
from shiftdesk.access.workspaces import Workspace
from shiftdesk.backend import Backend
from shiftdesk.workflows import schedule, timetable


def change(backend: Backend, workspace: Workspace, name: str) -> Workspace:
    zone = schedule.zone_named(name).key
    if zone == workspace.timezone:
        return workspace
    timetable.reschedule(backend, workspace)
    return workspaces.update(backend, workspace.id, timezone=zone)
