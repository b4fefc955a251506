"""`tools/list`: the tools that this key may call and whose back end is ready."""

from functools import cache

import orjson

from shiftdesk.mcp import rpc
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.tools import catalog
from shiftdesk.mcp.wire import Json


def answer(call: Call) -> Json:
    rpc.single_page(call)
    return {"tools": _encoded(call.grant.scopes, catalog.has_model(call))}


@cache
def _encoded(scopes: frozenset[str], has_model: bool) -> orjson.Fragment:
    tools = (tool for tool in catalog.TOOLS.values() if tool.scope in scopes)
    return orjson.Fragment(
        orjson.dumps([tool.listing() for tool in tools if has_model or not tool.needs_model])
    )


handle = rpc.method("tools/list", answer, ttl_ms=rpc.LIST_TTL_MS)
