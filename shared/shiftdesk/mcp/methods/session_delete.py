"""HTTP DELETE: end a session."""

from shiftdesk.mcp import rpc
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.gate import gated
from shiftdesk.mcp.sessions import Sessions


def serve(call: Call) -> None:
    rpc.refuse_if_modern(call)
    call.join_session()
    call.backend.service(Sessions).delete(call.require_session())
    call.response.status = 204


handle = gated("session/delete", serve)
