"""Every tool, in the order listed."""

from shiftdesk.mcp.call import Call
from shiftdesk.mcp.tools import dagu_tools, employee_tools, wiki_tool

TOOLS = {
    tool.name: tool
    for tool in (
        dagu_tools.READ,
        dagu_tools.CHANGE,
        dagu_tools.EXECUTE,
        employee_tools.CHAT,
        employee_tools.TASK,
        wiki_tool.QUERY,
        employee_tools.DELIVER,
        employee_tools.SESSIONS,
        employee_tools.CANCEL,
    )
}


def has_model(call: Call) -> bool:
    return bool(call.backend.settings.model) or call.member.has_model
