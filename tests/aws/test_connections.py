"""Clients against a server on loopback that forgets connections, as Lambda does for a frozen function."""

import io
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from shiftdesk.aws import functions
from shiftdesk.aws.clients import Clients
from shiftdesk.aws.direct import Direct
from shiftdesk.aws.functions import LambdaFunctions
from shiftdesk.aws.signing import Credentials
from shiftdesk.base import connections
from shiftdesk.base.errors import Unavailable
from shiftdesk.base.settings import Settings
from shiftdesk.runner import link
from shiftdesk.runner.files import transfer

THROTTLED, BROKEN = (429, "TooManyRequestsException"), (500, "ServiceException")


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.ports.append(self.client_address[1])
        answer = self.server.answers.pop(0) if self.server.answers else (200, "")
        if answer is None:
            self.close_connection = True
        else:
            head = "HTTP/1.1 {} X\r\nx-amzn-ErrorType: {}\r\nContent-Length: 2\r\n\r\n".format(*answer)
            self.wfile.write(head.encode() + b"{}")

    def do_GET(self):
        self.do_POST()


@pytest.fixture(params=["direct", "botocore"])
def peer(request, monkeypatch):
    """It listens once `open` is called. `ports` has the client's port of each request."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler, bind_and_activate=False) as server:
        server.server_bind()
        server.url, server.ports, server.answers = f"http://127.0.0.1:{server.server_port}", [], []

        def listen():
            server.server_activate()
            Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

        server.open = listen
        variables = {"AWS_DEFAULT_REGION": "us-east-1", "AWS_ENDPOINT_URL": server.url}
        direct = (
            Direct(variables, lambda: Credentials("key", "secret")) if request.param == "direct" else None
        )
        clients = Clients(direct=direct, region_name="us-east-1", endpoint_url=server.url)
        server.functions = LambdaFunctions(clients, Settings())
        monkeypatch.setattr(functions, "time", SimpleNamespace(sleep=lambda _: None))
        yield server
        server.shutdown()
        transfer._pool().clear()
        link._connection(server.url).close()


@pytest.mark.parametrize(
    "request_of",
    [
        lambda peer: peer.functions.call("ping", {}),
        lambda peer: link.over_http(peer.url, "token", b"{}"),
        lambda peer: transfer.download(peer.url, io.BytesIO()),
    ],
    ids=["aws", "control", "storage"],
)
def test_a_connection_is_used_again_but_not_after_a_quiet_spell(peer, monkeypatch, request_of):
    peer.open()
    request_of(peer)
    request_of(peer)
    thawed = SimpleNamespace(time=lambda: time.time() + connections.IDLE_SECONDS + 1)
    monkeypatch.setattr(connections, "time", thawed)
    request_of(peer)
    first, second, third = peer.ports
    assert first == second != third


def test_an_invoke_that_found_no_connection_is_made_again(peer, monkeypatch):
    monkeypatch.setattr(functions, "time", SimpleNamespace(sleep=lambda _: peer.open()))
    assert peer.functions.call("ping", {}) == {}
    assert len(peer.ports) == 1


@pytest.mark.parametrize(
    ("answers", "requests"), [([THROTTLED] * 3, 3), ([THROTTLED, BROKEN], 2), ([BROKEN], 1), ([None], 1)]
)
def test_an_invoke_that_may_have_started_is_never_made_again(peer, answers, requests):
    peer.open()
    peer.answers += answers
    with pytest.raises(Unavailable):
        peer.functions.send("runner", {})
    assert len(peer.ports) == requests
