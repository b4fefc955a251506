from shiftdesk.entry import entry_point
from shiftdesk.runs.tick import handle

handler = entry_point(handle)
