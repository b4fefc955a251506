"""Kept-alive connections to one server, for calls that are made too often to afford urllib3."""

import http.client
import select
import ssl
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple
from urllib.parse import urlsplit

from shiftdesk.base import connections

_MOST_IDLE = 64


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


class NoReply(ConnectionError):
    """The argument is the name of the cause. The server may have acted on the request."""


class NotSent(NoReply):
    """There was no connection, so the server has not seen the request."""


class HttpPool:
    """Threads may share one. It sends a request once, and follows no redirect."""

    def __init__(
        self, url: str, connect_seconds: float, read_seconds: float, tls: ssl.SSLContext | None = None
    ) -> None:
        address = urlsplit(url)
        self.host = address.netloc
        self._secure, self._tls = address.scheme == "https", tls
        self._connect_seconds, self._read_seconds = connect_seconds, read_seconds
        self._idle: deque[tuple[http.client.HTTPConnection, float]] = deque()

    def request(self, method: str, target: str, headers: Mapping[str, str], body: bytes | None) -> Reply:
        connection = self._kept() or self._connect()
        try:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            reply = Reply(response.status, response.headers, response.read())
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            raise NoReply(type(error).__name__) from None
        if connection.sock and len(self._idle) < _MOST_IDLE:
            self._idle.append((connection, time.time()))
        else:
            connection.close()
        return reply

    def close(self) -> None:
        while connection := self._kept():
            connection.close()

    def _kept(self) -> http.client.HTTPConnection | None:
        while True:
            try:
                connection, used_at = self._idle.pop()
            except IndexError:
                return None
            # A server says nothing on an idle connection, so one that can be read from has been closed.
            watch = select.poll()
            watch.register(connection.sock, select.POLLIN)
            if not (connections.is_stale(used_at) or watch.poll(0)):
                return connection
            connection.close()

    def _connect(self) -> http.client.HTTPConnection:
        connection = (
            http.client.HTTPSConnection(self.host, timeout=self._connect_seconds, context=self._tls)
            if self._secure
            else http.client.HTTPConnection(self.host, timeout=self._connect_seconds)
        )
        try:
            connection.connect()
        except OSError as error:
            connection.close()
            raise NotSent(type(error).__name__) from None
        connection.sock.settimeout(self._read_seconds)
        return connection
