"""`prompts/list`."""

from shiftdesk.mcp import rpc
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.prompts import PROMPTS
from shiftdesk.mcp.wire import Json

_LISTED = [
    {
        "name": name,
        "title": prompt.title,
        "description": prompt.description,
        "arguments": [
            {"name": key, "description": text, "required": True} for key, text in prompt.arguments.items()
        ],
    }
    for name, prompt in PROMPTS.items()
]


def answer(call: Call) -> Json:
    rpc.single_page(call)
    return {"prompts": _LISTED}


handle = rpc.method("prompts/list", answer, ttl_ms=rpc.LIST_TTL_MS)
