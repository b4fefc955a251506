"""Every tool, in the order listed."""

from shiftdesk.mcp.call import Call
from shiftdesk.mcp.tools import dagu_tools, wiki_tool

TOOLS = {
    tool.name: tool for tool in (dagu_tools.READ, dagu_tools.CHANGE, dagu_tools.EXECUTE, wiki_tool.QUERY)
}


def has_model(call: Call) -> bool:
    return bool(call.backend.settings.model) or call.member.has_model
