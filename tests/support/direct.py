"""Calling method functions in this process, where a test controls the clock and the instances."""

import json

from shiftdesk.aws.backend import Backend
from shiftdesk.local.functions import handlers


def another_instance(backend):
    """A function instance with cold caches on the same data."""
    return Backend(backend.settings, backend.clients, backend.functions, backend.clock)


def event(key, method=None, params=None, session=None):
    # API Gateway keeps the case of header names as the client sent them.
    headers = {"Authorization": f"Bearer {key}", "HOST": "localhost"} | (
        {"Mcp-Session-Id": session} if session else {}
    )
    body = method and json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}})
    return {"headers": headers, "body": body}


def invoke(backend, key, method, params=None, session=None, **extra):
    """The function's reply, with its body parsed."""
    handle = handlers()[method.replace("/", "-")]
    reply = handle(backend, event(key, method, params, session) | extra)
    return reply | {"body": json.loads(reply["body"] or "null")}


def round_trips(backend):
    """A list that collects each AWS call from now on."""
    calls = []
    backend.clients.observers.append(lambda service, operation: calls.append(f"{service}.{operation}"))
    return calls


def rows_read(clients):
    """A list that collects how many items each query reads from now on."""
    counts, call = [], clients.call

    def counting(service, operation, *expected, **request):
        result = call(service, operation, *expected, **request)
        if operation == "query":
            counts.append(result["ScannedCount"])
        return result

    clients.call = counting
    return counts
