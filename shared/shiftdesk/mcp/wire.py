"""JSON-RPC messages, protocol revisions and error codes."""

from typing import Any

import orjson

from shiftdesk import limits

Json = dict[str, Any]

OLDEST = "2025-03-26"
WITH_LINKS = "2025-06-18"
NEWEST_LEGACY = "2025-11-25"
LEGACY = (OLDEST, WITH_LINKS, NEWEST_LEGACY)
"""The revisions with a handshake and sessions."""
MODERN = "2026-07-28"

META = "io.modelcontextprotocol/"

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REFUSED = -32000
"""Sent only with an HTTP error status, which says why."""
RESOURCE_NOT_FOUND = -32002
INSUFFICIENT_SCOPE = -32003
QUOTA_EXCEEDED = -32005
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

REQUEST_HEADERS = (
    "accept",
    "authorization",
    "content-type",
    "last-event-id",
    "mcp-method",
    "mcp-name",
    "mcp-protocol-version",
    "mcp-session-id",
)


class RpcError(Exception):
    def __init__(self, code: int, message: str, *, status: int = 200, data: Any = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.status = status
        self.data = data

    def reply(self, request_id: object) -> Json:
        error: Json = {"code": self.code, "message": self.message}
        if self.data:
            error["data"] = self.data
        return {"jsonrpc": "2.0", **({} if request_id is None else {"id": request_id}), "error": error}


def too_large() -> RpcError:
    return RpcError(
        INVALID_REQUEST, f"A request holds at most {limits.REQUEST_BYTES // limits.MB} MB.", status=413
    )


def parse(body: bytes) -> Any:
    if len(body) > limits.REQUEST_BYTES:
        raise too_large()
    try:
        value = orjson.loads(body.removeprefix(b"\xef\xbb\xbf"))
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise _too_deep() from None
        where = f"line {error.lineno}, column {error.colno}"
        raise RpcError(PARSE_ERROR, f"The body is not JSON: {error.msg} at {where}.", status=400) from None
    if body.count(b"{") + body.count(b"[") > limits.NESTING and _nests_too_deep(value):
        raise _too_deep()
    return value


def id_of(message: object) -> str | int | None:
    """The message's id, if it has one that can be echoed."""
    request_id = message.get("id") if isinstance(message, dict) else None
    return request_id if type(request_id) in (str, int) else None


def method_of(message: object) -> str | None:
    """The method, if the message asks for an answer."""
    if isinstance(message, dict) and id_of(message) is not None and isinstance(message.get("method"), str):
        return str(message["method"])
    return None


def check_envelope(message: object) -> None:
    """Accept a request, a notification or a client's response."""
    if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
        problem = 'a JSON object with "jsonrpc": "2.0"'
    elif "id" in message and id_of(message) is None:
        problem = "an id that is a string or an integer"
    elif not isinstance(message.get("method"), str) and not {"result", "error"} & message.keys():
        problem = 'a "method" that is a string'
    elif not isinstance(message.get("params"), dict | list | None):
        problem = '"params" that is an object'
    else:
        return
    raise RpcError(INVALID_REQUEST, f"A JSON-RPC message needs {problem}.", status=400)


def notification(method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def sse(message: Json | str, event_id: int | None = None) -> str:
    """One server-sent event. `message` may be JSON text on one line."""
    text = message if isinstance(message, str) else orjson.dumps(message).decode()
    head = "" if event_id is None else f"id: {event_id}\n"
    return f"{head}event: message\ndata: {text}\n\n"


def _nests_too_deep(value: object) -> bool:
    level = [value]
    for _ in range(limits.NESTING):
        children = (
            each.values() if isinstance(each, dict) else each
            for each in level
            if isinstance(each, dict | list)
        )
        level = [child for group in children for child in group if isinstance(child, dict | list)]
    return bool(level)


def _too_deep() -> RpcError:
    return RpcError(INVALID_REQUEST, f"JSON nests at most {limits.NESTING} levels deep.", status=400)
