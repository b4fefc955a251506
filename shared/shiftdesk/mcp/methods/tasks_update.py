"""`tasks/update`: a person's answer to what the task asks."""

from shiftdesk.mcp import conversations, rpc, tasks
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.wire import Json


def answer(call: Call) -> Json:
    session, turn = tasks.requested(call)
    if turn == session.turn:
        conversations.apply_answer(call, session)
    return {}


handle = rpc.method("tasks/update", answer, era="modern")
