"""`subscriptions/listen`: the request is the subscription, so nothing is stored."""

from shiftdesk.clock import MINUTE
from shiftdesk.errors import InvalidInput
from shiftdesk.mcp import rpc, subscriptions, wire
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.http import EVENT_STREAM, Wait
from shiftdesk.mcp.subscriptions import Subscription
from shiftdesk.mcp.wire import Json

# Clients do not listen again by themselves, so a live stream is held for as long as the front can.
LISTEN_SECONDS = 14 * MINUTE


def answer(call: Call) -> None:
    if not (call.backend.settings.streaming and call.request.via_front):
        raise rpc.unknown_method(call, "subscriptions/listen")
    meta, now = {wire.META + "subscriptionId": call.id}, call.backend.clock()
    messages: list[Json] = []
    if resumed := call.request.resumed:
        live, ends_at = [Subscription(*each) for each in resumed["live"]], resumed["ends_at"]
    else:
        live, ends_at = subscriptions.begin(call, _requested(call)), now + LISTEN_SECONDS
        honoured = {"resourceSubscriptions": [each.uri for each in live]} if live else {}
        params = {"notifications": honoured, "_meta": meta}
        messages.append(wire.notification("notifications/subscriptions/acknowledged", params))

    news = subscriptions.news(call.backend, live)
    messages += [subscriptions.updated(uri, _meta=meta) for uri in news.updated]
    if news.live and now < ends_at:
        state = {"live": [list(each) for each in news.live], "ends_at": ends_at}
        call.response.wait = Wait(news.watches, min(ends_at - now, MINUTE), state)
    else:
        messages.append(rpc.success(call, {"_meta": meta}))
    call.response.content_type = EVENT_STREAM
    call.response.body = "".join(map(wire.sse, messages)).encode()


def _requested(call: Call) -> list[str]:
    uris = call.object("notifications").get("resourceSubscriptions") or []
    if not isinstance(uris, list) or not all(isinstance(uri, str) for uri in uris):
        raise InvalidInput("notifications.resourceSubscriptions must be an array of URIs.")
    return uris


handle = rpc.method("subscriptions/listen", answer, era="modern", meter="streams")
