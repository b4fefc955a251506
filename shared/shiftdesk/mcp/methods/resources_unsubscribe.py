"""`resources/unsubscribe`."""

from shiftdesk.mcp import mailbox, rpc
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.wire import Json


def answer(call: Call) -> Json:
    uri = call.text("uri")
    mailbox.change(call.backend, call.require_session(), lambda box: box.drop(uri))
    return {}


handle = rpc.method("resources/unsubscribe", answer, era="legacy")
