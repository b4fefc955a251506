"""`initialize`: agree on a legacy revision and open a session."""

from shiftdesk.mcp import rpc, wire
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.introduction import introduction
from shiftdesk.mcp.sessions import Sessions
from shiftdesk.mcp.wire import Json


def answer(call: Call) -> Json:
    asked = call.text("protocolVersion") if "protocolVersion" in call.params else wire.OLDEST
    call.version = asked if asked in wire.LEGACY else wire.NEWEST_LEGACY
    sessions = call.backend.service(Sessions)
    call.response.headers["Mcp-Session-Id"] = sessions.create(call.member.id, call.grant.key_id, call.version)
    return {"protocolVersion": call.version, "serverInfo": rpc.server_info(call), **introduction(call)}


handle = rpc.method("initialize", answer, era="legacy")
