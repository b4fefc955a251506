"""`tasks/get`."""

from shiftdesk.mcp import rpc, tasks
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.wire import Json


def answer(call: Call) -> Json:
    return tasks.state(call, *tasks.requested(call))


handle = rpc.method("tasks/get", answer, era="modern")
