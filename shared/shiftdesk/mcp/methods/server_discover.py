"""`server/discover`: revision 2026-07-28 has this in place of a handshake."""

from shiftdesk.mcp import eras, rpc
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.introduction import introduction
from shiftdesk.mcp.wire import Json


def answer(call: Call) -> Json:
    return {"supportedVersions": eras.SUPPORTED, **introduction(call)}


handle = rpc.method("server/discover", answer, era="modern", ttl_ms=rpc.LIST_TTL_MS)
