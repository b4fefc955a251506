from shiftdesk.console.app import handle
from shiftdesk.entry import entry_point

handler = entry_point(handle)
