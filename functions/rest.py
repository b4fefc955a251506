from shiftdesk.entry import entry_point
from shiftdesk.rest.app import handle

handler = entry_point(handle)
