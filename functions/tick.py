from shiftdesk.entry import entry_point
from shiftdesk.tick import handle

handler = entry_point(handle)
