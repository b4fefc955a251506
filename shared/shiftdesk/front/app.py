"""The MCP endpoint as an ASGI app.

It is bare ASGI: the front is on every request's path, and a framework would double its cold start.
"""

import asyncio
import re
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable, MutableMapping
from typing import Any, Protocol
from urllib.parse import parse_qsl

import orjson

from shiftdesk import limits, telemetry
from shiftdesk.access import origins
from shiftdesk.aws.functions import Event
from shiftdesk.backend import Backend
from shiftdesk.errors import ShiftdeskError
from shiftdesk.front.relay import Outgoing, Relay, with_body
from shiftdesk.mcp import routes, wire
from shiftdesk.mcp.gate import RETRY_WHEN_UNAVAILABLE
from shiftdesk.mcp.http import JSON, cors_headers
from shiftdesk.mcp.wire import RpcError

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class App(Protocol):
    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None: ...


_ENDPOINT = re.compile(r"(?:/api/v1/workspaces/(?P<workspace>[^/]+))?/mcp(?:/(?P<method>[a-z/]+?))?/?")
_FORWARDED = frozenset((*wire.REQUEST_HEADERS, "host", "origin"))
_VERBS = "GET, POST, DELETE, OPTIONS"


def create_app(backend: Backend) -> App:
    relay = Relay(backend)

    async def app(scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        telemetry.correlation_id.set(str(uuid.uuid4()))
        try:
            outgoing = await _route(backend, relay, scope, receive)
        except RpcError as error:
            outgoing = _refusal(error)
        except ShiftdeskError as error:
            code = wire.INTERNAL_ERROR if error.status >= 500 else wire.REFUSED
            outgoing = _refusal(RpcError(code, error.message, status=error.status))
        await _deliver(outgoing, receive, send)

    return app


async def _route(backend: Backend, relay: Relay, scope: Message, receive: Receive) -> Outgoing:
    verb, path = scope["method"], scope["path"]
    if path == "/healthz":
        return Outgoing(200, {"Content-Type": JSON}, b'{"status":"ok"}')
    endpoint = _ENDPOINT.fullmatch(path)
    if endpoint is None or endpoint["method"] not in (None, *routes.FUNCTIONS):
        message = "Nothing is here. MCP is at /mcp and /api/v1/workspaces/{workspaceId}/mcp."
        raise RpcError(wire.REFUSED, message, status=404)
    event = _event(scope, endpoint["workspace"])
    if verb == "OPTIONS":
        return _preflight(backend, event["headers"])
    if verb == "POST":
        body = await _read(scope, receive)
        if endpoint["method"]:
            return await relay.direct(routes.FUNCTIONS[endpoint["method"]], with_body(event, body))
        return await relay.post(event, body)
    if verb in ("GET", "DELETE") and not endpoint["method"]:
        return await relay.forward(routes.STREAM if verb == "GET" else routes.DELETE, event)
    raise RpcError(wire.REFUSED, f"This address takes {_VERBS}.", status=405)


def _event(scope: Message, workspace_id: str | None) -> Event:
    headers = {name.decode("latin-1"): value.decode("latin-1") for name, value in scope["headers"]}
    query = dict(parse_qsl(scope["query_string"].decode("latin-1")))
    return {
        "httpMethod": scope["method"],
        "path": scope["path"],
        "headers": {name: headers[name] for name in headers.keys() & _FORWARDED},
        "pathParameters": {"workspaceId": workspace_id} if workspace_id else None,
        "queryStringParameters": {"workspace": query["workspace"]} if "workspace" in query else None,
        "requestContext": {"requestId": telemetry.correlation_id.get()},
    }


async def _read(scope: Message, receive: Receive) -> bytes:
    declared = dict(scope["headers"]).get(b"content-length", b"")
    if declared.isdigit() and int(declared) > limits.REQUEST_BYTES:
        raise wire.too_large()
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise RpcError(wire.INVALID_REQUEST, "The request was cut short.", status=400)
        body += message.get("body", b"")
        if len(body) > limits.REQUEST_BYTES:
            raise wire.too_large()
        if not message.get("more_body"):
            return bytes(body)


def _preflight(backend: Backend, headers: dict[str, str]) -> Outgoing:
    origins.check(backend.settings, headers.get("host"), headers.get("origin"))
    allowed = {
        "Access-Control-Allow-Methods": _VERBS,
        "Access-Control-Allow-Headers": ", ".join(wire.REQUEST_HEADERS),
        "Access-Control-Max-Age": "7200",
    }
    return Outgoing(204, cors_headers(headers.get("origin")) | allowed, b"")


def _refusal(error: RpcError) -> Outgoing:
    extra = {405: {"Allow": _VERBS}, 503: {"Retry-After": RETRY_WHEN_UNAVAILABLE}}.get(error.status, {})
    return Outgoing(error.status, {"Content-Type": JSON, **extra}, orjson.dumps(error.reply(None)))


async def _deliver(outgoing: Outgoing, receive: Receive, send: Send) -> None:
    status, headers, body = outgoing
    if isinstance(body, bytes) and status != 204:
        headers = {**headers, "Content-Length": str(len(body))}
    encoded = [(name.lower().encode(), value.encode("latin-1")) for name, value in headers.items()]
    await send({"type": "http.response.start", "status": status, "headers": encoded})
    if isinstance(body, bytes):
        await send({"type": "http.response.body", "body": body})
        return
    # A disconnect ends the wait. The work that it waited for goes on elsewhere.
    streaming, gone = asyncio.create_task(_stream(body, send)), asyncio.create_task(_disconnect(receive))
    try:
        await asyncio.wait((streaming, gone), return_when=asyncio.FIRST_COMPLETED)
        if streaming.done():
            streaming.result()
    finally:
        streaming.cancel()
        gone.cancel()


async def _stream(chunks: AsyncIterator[bytes], send: Send) -> None:
    async for chunk in chunks:
        await send({"type": "http.response.body", "body": chunk, "more_body": True})
    await send({"type": "http.response.body"})


async def _disconnect(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
