"""A runner's calls to control. Each is safe to repeat, and is repeated for as long as the lease may last."""

import hashlib
import io
import secrets
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any, TypeVar
from urllib.parse import urlsplit

import orjson

from shiftdesk.base import codec
from shiftdesk.base.codec import replace
from shiftdesk.base.errors import Conflict, InvalidInput, ShiftdeskError
from shiftdesk.base.http_pool import HttpPool
from shiftdesk.base.limits import MB
from shiftdesk.engine import terms
from shiftdesk.protocol import calls
from shiftdesk.protocol.calls import AskModel, StateValue, UseState
from shiftdesk.runner.files import transfer

T = TypeVar("T")
Transport = Callable[[str, str, bytes], tuple[int, bytes]]
"""Posts a body to a URL with a token, and gives the status and body. It raises `OSError` for no answer."""

# A function URL takes 6 MB, and the body is escaped or encoded again inside that.
_REQUEST_BYTES = 3 * MB
_TIMEOUT_SECONDS = 12
_LONGEST_HEARTBEAT_SECONDS = 10


class LeaseLost(Exception):
    """The work has gone on without this runner, or soon will. Nothing more may be done for it."""


class Link:
    def __init__(
        self,
        url: str,
        token: str,
        transport: Transport,
        patience: float = terms.FUNCTION.patience,
        name: str = "",
    ) -> None:
        """Control knows a runner by its name, so two links with one name act for the same runner."""
        self._url = url
        self._patience = patience
        self._token = token
        self._transport = transport
        self._runner = name or secrets.token_hex(8)
        self._lock = threading.Lock()
        self._answered = time.monotonic()
        self._closed = threading.Event()

    def call(self, call: calls.Call[T]) -> T:
        """Return control's answer. A refusal raises a `ShiftdeskError`."""
        envelope = calls.Envelope(call.operation, self._runner, call, version=calls.VERSION)
        if len(body := codec.dumps(envelope)) > _REQUEST_BYTES:
            body = codec.dumps(replace(envelope, arguments={}, uploaded=self._upload(codec.dumps(call))))
        with self._lock:
            status, answer = self._post(body)
        if status == 200:
            return codec.loads(call.answer_type(), answer)
        raise (Conflict if status == Conflict.status else InvalidInput)(orjson.loads(answer)["message"])

    def load(self, name: str) -> Any:
        """Return the JSON in one of the objects that hold the run's state."""
        found = self.call(calls.GetObject(name))
        if not found.url:
            return orjson.loads(found.text)
        file = io.BytesIO()
        transfer.download(found.url, file)
        return orjson.loads(file.getbuffer())

    def keep_alive(self) -> None:
        """Renew the lease whenever the leg is too busy to call, as while it moves large files."""

        pause = min(self._patience / 6, _LONGEST_HEARTBEAT_SECONDS)

        def beat() -> None:
            with suppress(LeaseLost, ShiftdeskError):
                while not self._closed.wait(pause):
                    if time.monotonic() > self._answered + pause:
                        self.call(calls.Renew())

        threading.Thread(target=beat, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _upload(self, data: bytes) -> str:
        digest = hashlib.sha256(data).hexdigest()
        form = self.call(calls.GetCallForms({digest: len(data)}))[digest]
        transfer.upload(form, io.BytesIO(data), 0, len(data))
        return digest

    def _post(self, body: bytes) -> tuple[int, bytes]:
        pause = 0.0
        while not self._closed.wait(pause):
            with suppress(OSError):
                status, answer = self._transport(self._url, self._token, body)
                if status == 401:
                    break
                if status < 500 and status != 429:
                    self._answered = time.monotonic()
                    return status, answer
            if time.monotonic() > self._answered + self._patience:
                break
            pause = min(pause * 3 or 0.005, 2)
        raise LeaseLost


class ControlServices:
    """What a step's action reaches through control."""

    def __init__(self, link: Link) -> None:
        self._link = link

    def call(self, call: calls.Call[T]) -> T:
        return self._link.call(call)

    def state_get(self, space: str, key: str) -> StateValue | None:
        found = self._link.call(UseState("get", space, key))
        return codec.build(StateValue, found) if found else None

    def state_put(self, space: str, key: str, value: Any, expected_version: int | None) -> int:
        call = UseState("put", space, key, value, expected_version, stamp=secrets.token_hex(8))
        return int(self._link.call(call))

    def state_delete(self, space: str, key: str) -> bool:
        return bool(self._link.call(UseState("delete", space, key)))

    def state_list(self, space: str, prefix: str, limit: int) -> list[StateValue]:
        return codec.build(list[StateValue], self._link.call(UseState("list", space, prefix, limit=limit)))

    def completion(self, name: str, request: codec.Json | None) -> tuple[str, str]:
        answer = self._link.call(AskModel(name, request))
        return answer.status, answer.text


@cache
def _connection(url: str) -> HttpPool:
    """A warm runner keeps its connection from leg to leg."""
    tls = ssl.create_default_context() if urlsplit(url).scheme == "https" else None
    return HttpPool(url, _TIMEOUT_SECONDS, _TIMEOUT_SECONDS, tls)


def forget_connections() -> None:
    """A forked process must not go on with its parent's."""
    _connection.cache_clear()


def over_http(url: str, token: str, body: bytes) -> tuple[int, bytes]:
    headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
    reply = _connection(url).request("POST", urlsplit(url).path or "/", headers, body)
    return reply.status, reply.body
