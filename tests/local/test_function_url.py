"""The loopback address by which runners call control."""

import base64
import gc
import http.client
import socket
import threading
import tracemalloc
from contextlib import closing
from types import SimpleNamespace

import pytest

from shiftdesk.base.errors import Unavailable
from shiftdesk.local.function_url import FunctionUrl


def echo(name, event):
    if event["rawPath"] == "/fails":
        raise Unavailable("The function failed.")
    seen = " ".join([name, event["rawPath"], event["rawQueryString"], event["headers"]["authorization"]])
    return {"statusCode": 201, "headers": {"seen": seen}, "body": base64.b64decode(event["body"]).decode()}


@pytest.fixture(scope="module")
def address():
    with FunctionUrl("control") as url:
        url.functions = SimpleNamespace(call=echo)
        threading.Thread(target=url.serve_forever, args=(0.01,)).start()
        yield "127.0.0.1", url.server_port
        url.shutdown()


def test_one_connection_carries_requests_of_any_size_and_outlives_a_failure(address):
    with closing(http.client.HTTPConnection(*address)) as connection:

        def post(path, body):
            connection.request("POST", path, body, {"Authorization": "token"})
            reply = connection.getresponse()
            return reply.status, reply.getheader("seen"), reply.read()

        assert post("/fails", b"") == (502, None, b"")
        first = connection.sock
        for body in (b"", "보고서".encode() * 100_000, b"small"):
            assert post("/a?b=c", body) == (201, "control /a b=c token", body)
        assert connection.sock is first


def test_a_body_leaves_memory_without_waiting_for_the_collector(address):
    body = b"x" * 500_000
    gc.disable()
    tracemalloc.start()
    try:
        with closing(http.client.HTTPConnection(*address)) as connection:
            # The last two are small, since the connection's thread may still hold those.
            for each in [body] * 5 + [b""] * 2:
                connection.request("POST", "/", each, {"Authorization": "token"})
                assert connection.getresponse().read() == each
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
        gc.enable()
    assert held < len(body)


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"nonsense\r\n\r\n", 400),
        (b"POST / HTTP/1.1\r\ncontent-length: -1\r\n\r\n", 400),
        (b"POST / HTTP/1.1\r\n\r\n" * 2, 400),
        (b"POST / HTTP/1.1\r\nconnection: upgrade\r\nupgrade: h2c\r\n\r\n", 400),
        pytest.param(b"POST / HTTP/1.1\r\ncontent-length: " + b"0" * 5000 + b"\r\n\r\n", 400, id="digits"),
        (b"POST / HTTP/1.1\r\ncontent-length: 7000000\r\n\r\n", 413),
        (b"GET / HTTP/1.0\r\n\r\n", 501),
    ],
)
def test_a_request_that_is_no_invocation_is_refused_and_its_connection_closed(address, sent, status):
    with socket.create_connection(address, timeout=10) as connection, connection.makefile("rb") as replies:
        connection.sendall(sent)
        assert replies.read().startswith(b"HTTP/1.1 %d " % status)
