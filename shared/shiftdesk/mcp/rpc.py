"""What every function does around its own work: admit the request, check the message, refuse and log."""

from collections.abc import Callable
from functools import partial
from typing import Any, Literal
from urllib.parse import quote

from shiftdesk import __version__
from shiftdesk.access import audit, scopes, workspaces
from shiftdesk.access.admission import Meter
from shiftdesk.aws.backend import Backend
from shiftdesk.aws.entry import Handler
from shiftdesk.aws.functions import Event
from shiftdesk.base import errors
from shiftdesk.base.codec import Json
from shiftdesk.mcp import routes, wire
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.wire import Output, RpcError
from shiftdesk.web.proxy import Request, report_fault, retry_headers

LIST_TTL_MS = 60_000

Metering = Meter | Callable[[bytes], Meter]
"""What a request is counted as, or the function that tells this from its body."""


def method(
    name: str,
    *,
    era: Literal["legacy", "modern"] | None = None,
    ttl_ms: int | None = None,
    meter: Metering = "requests",
    spends: Callable[[Request], bool] | None = None,
) -> Callable[[Callable[[Call], Output | None]], Handler]:
    """Make the handler of the method `name` from a function that returns its result, or None if it wrote
    the body itself. `ttl_ms` marks a result that revision 2026-07-28 lets a client cache. `spends`
    guesses, before the request is admitted, whether it will spend the quota.
    """

    def serve(answer: Callable[[Call], Output | None], call: Call) -> None:
        message = wire.parse(call.request.body)
        requested = read_message(call, message)
        if message.get("method") != name:
            problem = f"The address or the Mcp-Method header asks for {name}, and the body does not."
            raise RpcError(wire.INVALID_REQUEST, problem, status=400)
        if requested is None:
            # The edge cannot tell a notification from a request.
            call.response.status = 202
            return
        if era and call.modern != (era == "modern"):
            raise unknown_method(call, name)
        call.grant.require(scopes.READ)
        if (result := answer(call)) is not None:
            call.send_json(success(call, result, ttl_ms))
        assert name in routes.WAITING or not call.response.wait, "the edge would send it past the front"

    return lambda answer: endpoint(name, meter, spends)(partial(serve, answer))


def endpoint(
    operation: str, meter: Metering = "requests", spends: Callable[[Request], bool] | None = None
) -> Callable[[Callable[[Call], None]], Handler]:
    """Make a handler that admits the request, and has the decorated function fill in `call.response`."""

    def handle(serve: Callable[[Call], None], backend: Backend, event: Event) -> Event:
        call, code = Call(backend, event, "mcp"), None
        try:
            call.begin()
            if spends:
                call.charge.begin(partial(spends, call.request))
            counted_as = meter(call.request.body) if callable(meter) else meter
            call.admit(call.request.workspace_id, call.request.workspace_name, counted_as)
            serve(call)
        except Exception as error:  # noqa: BLE001 - the entry point
            code = call.logged["rpc_error"] = _refuse(call, error).code
        tool_failed = call.logged.get("tool_error") in (errors.ShiftdeskError.code, errors.Unavailable.code)
        return call.end(operation, faulty=tool_failed or code == wire.INTERNAL_ERROR)

    return lambda serve: partial(handle, serve)


def read_message(call: Call, message: Any) -> str | None:
    """Check the message and settle the call's revision and session. Return the method of a request."""
    call.id = wire.id_of(message)
    wire.check_envelope(message)
    name, params = wire.method_of(message), message.get("params")
    call.params = params if isinstance(params, dict) else {}
    if wire.is_modern(call.request.headers, call.params):
        call.version = wire.MODERN
        if name is not None:
            wire.check_modern(call.request.headers, name, call.params)
    elif name != "initialize":
        call.join_session()
    if name is not None and isinstance(params, list):
        raise RpcError(wire.INVALID_PARAMS, '"params" must be an object.')
    return name


def success(call: Call, result: Json, ttl_ms: int | None = None) -> Output:
    if call.modern:
        meta = {**result.get("_meta", {}), wire.META + "serverInfo": server_info(call)}
        result = {"resultType": "complete", **result, "_meta": meta}
        if ttl_ms is not None:
            result |= {"ttlMs": ttl_ms, "cacheScope": "private"}
    return {"jsonrpc": "2.0", "id": call.id, "result": result}


def server_info(call: Call) -> Output:
    # At Dagu's address the server answers to the name that Dagu's clients know.
    name = "shiftdesk" if call.request.workspace_id else "dagu"
    return {"name": name, "title": "Shiftdesk", "version": __version__}


def unknown_method(call: Call, name: str) -> RpcError:
    message = f"Method not found in revision {call.version}: {name[:100]}"
    return RpcError(wire.METHOD_NOT_FOUND, message, status=404 if call.modern else 200)


def single_page(call: Call) -> None:
    """The lists fit one page, so no cursor was ever handed out."""
    if call.params.get("cursor") is not None:
        raise RpcError(wire.INVALID_PARAMS, "Unknown cursor. List again without one.")


def refuse_if_modern(call: Call) -> None:
    """GET and DELETE belong to sessions, which revision 2026-07-28 does not have."""
    version = call.request.headers.get("mcp-protocol-version", wire.OLDEST)
    if version == wire.MODERN:
        raise post_only(call, f"Revision {wire.MODERN} has no sessions. Use POST.")
    if version not in wire.LEGACY:
        raise wire.unsupported(version)


def post_only(call: Call, reason: str) -> RpcError:
    call.response.headers["Allow"] = "POST"
    return RpcError(wire.REFUSED, reason, status=405)


def _refuse(call: Call, error: Exception) -> RpcError:
    refusal, response = _as_rpc_error(error), call.response
    response.headers |= retry_headers(error, call.request)
    if isinstance(error, errors.Unauthenticated):
        response.headers["WWW-Authenticate"] += _where_to_sign_in(call)
    if call.admitted and isinstance(error, errors.InsufficientScope | errors.QuotaExceeded):
        tool = call.logged.get("tool")
        action = "mcp.tool_call.denied" if tool else "mcp.request.denied"
        audit.record(
            call.backend, call.workspace_id, call.actor, action, "denied", mcp_tool=tool, error=error.code
        )
    response.wait = None
    call.send_json(refusal.reply(call.id if call.admitted else _readable_id(call.request)), refusal.status)
    return refusal


def _where_to_sign_in(call: Call) -> str:
    """Return the rest of the challenge. On AWS the edge gives it, so a stranger's request reads nothing."""
    base, workspace_id = call.backend.settings.public_url.rstrip("/"), call.request.workspace_id
    path = f"/api/v1/workspaces/{quote(workspace_id)}/mcp" if workspace_id else "/mcp"
    # The person is then offered only the workspace in which the client's token will be tried.
    if (name := call.request.workspace_name) and workspaces.is_name(name):
        path += f"?workspace={name}"
    return f', resource_metadata="{base}/.well-known/oauth-protected-resource{path}"' if base else ""


def _as_rpc_error(error: Exception) -> RpcError:
    match error:
        case RpcError():
            return error
        case errors.InsufficientScope():
            return RpcError(
                wire.INSUFFICIENT_SCOPE, error.code, data={**error.details, "hint": error.message}
            )
        case errors.QuotaExceeded():
            return RpcError(wire.QUOTA_EXCEEDED, error.code, data=error.details)
        case errors.InvalidInput() | errors.Conflict():
            return RpcError(wire.INVALID_PARAMS, error.message)
        case errors.Unavailable():
            return RpcError(wire.INTERNAL_ERROR, error.message, status=error.status)
        case errors.ShiftdeskError() if error.status < 500:
            return RpcError(wire.REFUSED, error.message, status=error.status, data=error.details)
    return RpcError(wire.INTERNAL_ERROR, report_fault(error).message)


def _readable_id(request: Request) -> str | int | None:
    try:
        return wire.id_of(wire.parse(request.body))
    except RpcError:
        return None
