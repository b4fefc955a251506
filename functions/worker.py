from shiftdesk.entry import entry_point
from shiftdesk.runs.worker import handle

handler = entry_point(handle)
