"""`resources/subscribe`. Notifications come on the session's GET stream."""

from shiftdesk.mcp import mailbox, rpc, subscriptions
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.mailbox import Mailbox
from shiftdesk.mcp.wire import Json


def answer(call: Call) -> Json:
    if not call.backend.settings.streaming:
        raise rpc.unknown_method(call, "resources/subscribe")
    session, uri = call.require_session(), call.text("uri")
    new = subscriptions.begin(call, [uri])

    def add(box: Mailbox) -> None:
        if all(each.uri != uri for each in box.subscriptions):
            box.subscriptions += new
        subscriptions.check_count(len(box.subscriptions))
        box.active_at = call.backend.clock()

    if new:
        mailbox.change(call.backend, session, add)
    return {}


handle = rpc.method("resources/subscribe", answer, era="legacy")
