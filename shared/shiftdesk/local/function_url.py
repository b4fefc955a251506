"""A Lambda function URL on loopback.

Each connection has a thread that calls the handler directly. A runner's every step waits on this round
trip, and the server's event loop would add two thread switches to it.
"""

import base64
import socket
import threading
from contextlib import closing
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import Any

import httptools

from shiftdesk.aws.functions import Event, Functions
from shiftdesk.base.errors import Unavailable
from shiftdesk.base.limits import KB, MB
from shiftdesk.local.connection import LOOPBACK

_LAMBDA_PAYLOAD_BYTES = 6 * MB
_PIECE_BYTES = 64 * KB


class FunctionUrl(ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 256
    functions: Functions

    def __init__(self, name: str, port: int = 0) -> None:
        """If `port` is taken, it listens on another."""
        super().__init__((LOOPBACK, port), _Invocations)
        self.name = name
        self.url = f"http://{LOOPBACK}:{self.server_port}/"

    def start(self, functions: Functions) -> None:
        self.functions = functions
        threading.Thread(target=self.serve_forever, args=(None,), daemon=True).start()

    def server_bind(self) -> None:
        self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            self.socket.bind(self.server_address)
        except OSError:
            self.socket.bind((LOOPBACK, 0))
        self.server_port = self.socket.getsockname()[1]

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A caller hung up. A handler's own failure is logged by `Functions`."""


class _Request:
    """What the parser has read of one request. It calls the `on_` methods."""

    def __init__(self) -> None:
        self.parser = httptools.HttpRequestParser(self)
        self.method = self.target = b""
        self.headers: dict[str, str] = {}
        self.body = bytearray()
        self.complete = self.keep_alive = False

    def on_url(self, piece: bytes) -> None:
        self.target += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self.headers[name.decode("latin-1").lower()] = value.decode("latin-1")

    def on_body(self, piece: bytes) -> None:
        self.body += piece

    def on_message_begin(self) -> None:
        if self.complete:
            raise ValueError("A request came before the last one was answered.")

    def on_message_complete(self) -> None:
        self.complete, self.keep_alive = True, self.parser.should_keep_alive()
        self.method = self.parser.get_method()

    def close(self) -> None:
        """The parser refers back to this, so the body would stay in memory until a full collection."""
        del self.parser

    def event(self) -> Event:
        """Return the request in Lambda's payload format 2.0."""
        path, _, query = self.target.decode("latin-1").partition("?")
        return {
            "version": "2.0",
            "rawPath": path,
            "rawQueryString": query,
            "headers": self.headers,
            "requestContext": {"http": {"method": "POST", "path": path}},
            "body": base64.b64encode(self.body).decode(),
            "isBase64Encoded": True,
        }


class _Invocations(BaseRequestHandler):
    """One connection's requests. `http.server` would take longer over each than control does."""

    request: socket.socket
    server: FunctionUrl

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while request := self._read():
            self._send(self._answer(request))
            if not request.keep_alive:
                return

    def _read(self) -> _Request | None:
        """Return None if the connection is to end."""
        with closing(_Request()) as request:
            size = 0
            while not request.complete:
                if not (data := self.request.recv(_PIECE_BYTES)):
                    return None
                try:
                    request.parser.feed_data(data)
                    promised = int(request.headers.get("content-length", 0))
                except (httptools.HttpParserError, httptools.HttpParserUpgrade, ValueError):
                    self._send({"statusCode": 400})
                    return None
                size += len(data)
                if max(size, promised) > _LAMBDA_PAYLOAD_BYTES:
                    self._send({"statusCode": 413})
                    return None
        return request

    def _answer(self, request: _Request) -> Event:
        if request.method != b"POST":
            return {"statusCode": 501}
        try:
            return self.server.functions.call(self.server.name, request.event())
        except Unavailable:
            return {"statusCode": 502}

    def _send(self, reply: Event) -> None:
        text, status = reply.get("body", ""), reply["statusCode"]
        body = base64.b64decode(text) if reply.get("isBase64Encoded") else text.encode()
        headers = reply.get("headers", {}) | {"content-length": len(body)}
        lines = "".join(f"{name}: {value}\r\n" for name, value in headers.items())
        self.request.sendall(f"HTTP/1.1 {status} \r\n{lines}\r\n".encode("latin-1") + body)
