"""`tasks/cancel`."""

from shiftdesk.employee import turns
from shiftdesk.mcp import rpc, tasks
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.wire import Json


def answer(call: Call) -> Json:
    session, turn = tasks.requested(call)
    turns.cancel(call.backend, call.member.id, call.actor, session.id, turn)
    return {}


handle = rpc.method("tasks/cancel", answer, era="modern")
