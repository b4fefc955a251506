from shiftdesk.entry import entry_point
from shiftdesk.runs.control import handle

handler = entry_point(handle)
