"""Telling a request's protocol revision, and the checks that revision 2026-07-28 asks for."""

import base64
from collections.abc import Mapping

from shiftdesk.mcp import wire
from shiftdesk.mcp.wire import Json, RpcError

SUPPORTED = [wire.MODERN, *reversed(wire.LEGACY)]

_VERSION = wire.META + "protocolVersion"
CAPABILITIES = wire.META + "clientCapabilities"
_NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}


def meta_of(params: Json) -> Json:
    meta = params.get("_meta")
    return meta if isinstance(meta, dict) else {}


def is_modern(headers: Mapping[str, str], params: Json) -> bool:
    return _VERSION in meta_of(params) or headers.get("mcp-protocol-version", wire.OLDEST) not in wire.LEGACY


def check_modern(headers: Mapping[str, str], method: str, params: Json) -> None:
    """The required `_meta`, then the headers that repeat the body, then the version."""
    meta = meta_of(params)
    for name, kind in ((_VERSION, str), (CAPABILITIES, dict)):
        if not isinstance(meta.get(name), kind):
            raise RpcError(
                wire.INVALID_PARAMS,
                f"Revision {wire.MODERN} needs params._meta[{name!r}]. "
                f"Or set MCP-Protocol-Version to one of {', '.join(wire.LEGACY)} and call initialize.",
                status=400,
            )
    repeated = {"MCP-Protocol-Version": meta[_VERSION], "Mcp-Method": method}
    if isinstance(name_in_body := params.get(_NAMED_BY.get(method, "")), str):
        repeated["Mcp-Name"] = name_in_body
    for header, expected in repeated.items():
        if _decoded(headers.get(header.lower())) != expected:
            message = f"The {header} header is missing or differs from the request's body."
            raise RpcError(wire.HEADER_MISMATCH, message, status=400)
    if meta[_VERSION] != wire.MODERN:
        raise unsupported(meta[_VERSION])


def unsupported(version: str) -> RpcError:
    data = {"supported": SUPPORTED, "requested": version}
    return RpcError(wire.UNSUPPORTED_VERSION, "Unsupported protocol version", status=400, data=data)


def _decoded(value: str | None) -> str | None:
    if value and value.startswith("=?base64?") and value.endswith("?="):
        try:
            return base64.b64decode(value[9:-2], validate=True).decode()
        except ValueError:
            return None
    return value
