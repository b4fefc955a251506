from shiftdesk.a2a.app import handle
from shiftdesk.entry import entry_point

handler = entry_point(handle)
