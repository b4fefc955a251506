"""`tools/list` and `tools/call`."""

from functools import cache
from typing import Any

import orjson

from shiftdesk.access import audit
from shiftdesk.base import errors
from shiftdesk.base.limits import KB
from shiftdesk.mcp import app, continuations, results, rpc, wire
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.tool import Tool
from shiftdesk.mcp.tools import command_line, dagu_change, dagu_execute, dagu_read, employee_tools, query_wiki
from shiftdesk.mcp.wire import Output, RpcError
from shiftdesk.web.proxy import Request, report_fault

_LISTED: list[Tool[Any]] = [
    dagu_read.dagu_read,
    dagu_change.dagu_change,
    dagu_execute.dagu_execute,
    employee_tools.chat_with_employee,
    employee_tools.run_task,
    query_wiki.query_wiki,
    employee_tools.deliver_file,
    employee_tools.list_sessions,
    employee_tools.cancel_session,
]
_BY_NAME = {tool.name: tool for tool in (*_LISTED, *command_line.ALL)}


@rpc.method("tools/list", ttl_ms=rpc.LIST_TTL_MS)
def list_tools(call: Call) -> Output:
    """List the tools that the caller may call and whose back end is ready."""
    rpc.single_page(call)
    has_model = bool(call.backend.settings.model) or call.member.has_model
    return {"tools": _encoded(call.grant.scopes, has_model)}


@cache
def _encoded(scopes: frozenset[str], has_model: bool) -> orjson.Fragment:
    tools = (tool for tool in _LISTED if tool.scope in scopes)
    return orjson.Fragment(
        orjson.dumps(
            [tool.fitted(tool.listing(), scopes) for tool in tools if has_model or not tool.needs_model]
        )
    )


def answer(call: Call) -> Output:
    """Check the scope, spend the quota, check the arguments, and let the tool answer."""
    name, sent = call.text("name"), call.params.get("arguments")
    tool = _BY_NAME.get(name)
    if tool is None:
        raise RpcError(wire.INVALID_PARAMS, f"Unknown tool {name[:100]!r}. tools/list shows them.")
    call.logged["tool"] = name
    if tool.waits and not call.request.via_front and call.request.headers.get("mcp-name", name) != name:
        # The edge went by the header, so the wait would silently be left out.
        raise RpcError(wire.HEADER_MISMATCH, "The Mcp-Name header differs from the body.", status=400)
    given = tool.clean(sent) if isinstance(sent, dict) else {}
    call.grant.require(tool.needs(given) or tool.scope)
    if not call.request.resumed and (carried := continuations.read(call.params.get("requestState"))):
        if carried.tool != name or not (tool.waits and call.request.via_front):
            raise RpcError(wire.INVALID_PARAMS, "requestState does not belong to this call.")
        call.request = call.request.resuming(carried.state)
    if not call.request.resumed and not tool.free(given):
        call.spend()
    try:
        if not isinstance(sent, dict | None):
            raise errors.InvalidInput("The arguments must be a JSON object.")
        result = tool.answer(call, tool.checked(given))
        assert tool.waits or not call.response.wait, "the edge would send it past the front"
        return result
    except (errors.InsufficientScope, RpcError):
        raise
    except errors.ShiftdeskError as error:
        failure = error
    except Exception as error:  # noqa: BLE001 - a tool's fault is still a tool result
        failure = report_fault(error)
    return _failed(call, tool, failure, tool.context(given))


def _spends(request: Request) -> bool:
    """A wrong guess costs two writes. Parsing a large body twice would cost what the advance saves."""
    try:
        message = None if request.resumed or len(body := request.body) > 64 * KB else wire.parse(body)
    except RpcError:
        return False
    match message:
        case {"params": {"requestState": _}}:
            return False
        case {"params": {"name": str(name), "arguments": dict(sent)}} if tool := _BY_NAME.get(name):
            return not tool.free(tool.clean(sent))
    return False


call_tool = rpc.method("tools/call", meter=app.meter_of, spends=_spends)(answer)


def _failed(call: Call, tool: Tool[Any], error: errors.ShiftdeskError, context: Output) -> Output:
    call.logged["tool_error"] = error.code
    if not tool.hints.get("readOnlyHint") and not isinstance(error, errors.InvalidInput):
        outcome = "denied" if isinstance(error, errors.Forbidden | errors.QuotaExceeded) else "failed"
        audit.record(
            call.backend,
            call.workspace_id,
            call.actor,
            f"mcp.tool_call.{outcome}",
            outcome,
            mcp_tool=tool.name,
            mcp_action=context.get("action") or context.get("type"),
            resource_id=context.get("dagName") or context.get("path"),
            error=error.code,
        )
    return results.failure(error, context)
