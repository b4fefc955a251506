from shiftdesk.mcp.methods.completion_complete import handle

from shiftdesk.entry import entry_point

handler = entry_point(handle)
