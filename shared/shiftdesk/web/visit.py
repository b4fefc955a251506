"""One request to a face, and the grant that it was admitted with."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING
from urllib.parse import unquote

import orjson

from shiftdesk.access import admission, scopes, workspaces
from shiftdesk.access.actor import Actor
from shiftdesk.access.admission import Admission, Meter
from shiftdesk.access.grants import Grant, Membership
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.address import public_url
from shiftdesk.aws.backend import Backend
from shiftdesk.aws.functions import Event
from shiftdesk.aws.watch import Watch
from shiftdesk.base import i18n, telemetry
from shiftdesk.base.cache import cached_property
from shiftdesk.base.clock import MINUTE
from shiftdesk.base.codec import replace
from shiftdesk.web.proxy import EDGE, EVENT_STREAM, JSON, Request, Response, ResumeState, check_origin

if TYPE_CHECKING:
    from shiftdesk.access.charges import Charge

# This bounds a wait that its client cannot resume. Lambda ends the front after 15 minutes.
LONGEST_WAIT = 14 * MINUTE
# API Gateway ends a buffered call at 29 seconds.
_BUFFERED_WAIT_SECONDS = 24


class Waiting(ResumeState, frozen=True, kw_only=True):
    """The part of the resume state that every wait for one row has."""

    until: float
    workspace: str = ""
    """`Visit.wait` sets this, so that the request can be admitted again."""


class Visit:
    """The grant, its workspace and all that follows from them are there once the request is `admitted`."""

    admitted = False
    admission: Admission
    member: Membership
    """The address's workspace, as far as admission knows it."""

    def __init__(self, backend: Backend, event: Event, surface: str) -> None:
        self._began = time.perf_counter()
        self.backend, self.surface = backend, surface
        self.request, self.response = Request.of(event), Response()
        self._charge: Charge | None = None
        self.logged: dict[str, object] = {}
        """More fields for the request's log line. Never the caller's own text."""

    def begin(self) -> None:
        """Take the request's id for the logs and the reply, and check its origin."""
        if request_id := self.request.context.get("requestId"):
            telemetry.correlation_id.set(request_id)
        self.response.headers["X-Request-Id"] = telemetry.correlation_id.get()
        self.response.headers |= check_origin(self.backend.settings, self.request.headers)

    @contextmanager
    def in_own_language(self) -> Iterator[None]:
        """Within the block, pages and refusals are in the language that the browser asks for."""
        chosen = i18n.preferred(self.request.headers.get("accept-language", ""))
        try:
            with i18n.speaking(chosen):
                yield
        finally:
            headers = self.response.headers
            headers["Vary"] = ", ".join(filter(None, (headers.get("Vary"), "Accept-Language")))

    def end(self, operation: str, faulty: bool) -> Event:
        """Log the request, and return its reply."""
        if self._charge:
            self._charge.cancel()
        metrics = {"LatencyMs": round((time.perf_counter() - self._began) * 1000, 2), "Faults": int(faulty)}
        telemetry.measure(operation, metrics, status=self.response.status, **self.logged)
        return self.response.for_gateway(self.request.via_front, self.request.takes_gzip)

    def admit(self, workspace_id: str | None, name: str | None = None, meter: Meter = "requests") -> None:
        """Check the request's credential. The continuation of a wait was counted already."""
        secret = admission.bearer(self.request.headers.get("authorization"))
        resource = self._resource(workspace_id)
        if self.request.resumed:
            self.admission = admission.recheck(self.backend, secret, self.surface, resource)
        else:
            self.admission = admission.admit(self.backend, secret, self.surface, meter, resource)
        self.member = self.grant.workspace(workspace_id=workspace_id, name=name)
        self.admitted, self.workspace_id = True, self.member.id
        self.logged |= {"principal": self.grant.principal.id, "workspace_id": self.workspace_id}

    def _resource(self, workspace_id: str | None) -> str:
        """Return this face's path under the public URL, to which a token is bound."""
        base = f"/api/v1/workspaces/{workspace_id}" if workspace_id else ""
        return base if self.surface == "rest" else f"{base}/{self.surface}"

    def admit_to_api(self, workspace_id: str, chat: bool = False) -> None:
        """With `chat`, that scope is enough."""
        self.admit(workspace_id)
        if scopes.API not in self.grant.scopes:
            self.grant.require(scopes.CHAT if chat and not self.grant.mcp_only else scopes.API)

    @property
    def grant(self) -> Grant:
        return self.admission.grant

    @property
    def actor(self) -> Actor:
        return self.grant.actor(self.surface)

    @cached_property
    def workspace(self) -> Workspace:
        """This costs a read, unless spending the quota has set it."""
        return workspaces.get(self.backend, self.workspace_id)

    @property
    def charge(self) -> "Charge":
        if self._charge is None:
            # Most of MCP's functions spend nothing, and should not wait for this import.
            from shiftdesk.access.charges import Charge

            request = self.request
            caller = f"{request.workspace_id}/{request.workspace_name}/{request.headers.get('authorization')}"
            self._charge = Charge(self.backend, caller)
        return self._charge

    def spend(self) -> None:
        self.workspace = self.charge.settle(self.workspace_id, self.grant.rate)

    @property
    def base_url(self) -> str:
        """The base of this reply's links: the public URL, unless the request came straight to the gateway.

        That has routed it by its Host, and only the context's path has the stage.
        """
        host = self.request.headers.get("host")
        if self.backend.settings.public_url or host is None or EDGE in self.request.headers:
            return public_url(self.backend)
        path = unquote(self.request.event["path"])
        whole = unquote(self.request.context.get("path") or path)
        return f"https://{host}{whole.removesuffix(path) if whole.endswith(path) else ''}"

    def patience(self, seconds: float) -> float:
        """Return how long this request can wait, when it asks for `seconds`. Only the front waits."""
        if not self.request.via_front:
            return 0
        return seconds if self.backend.settings.streaming else min(seconds, _BUFFERED_WAIT_SECONDS)

    def deadline(self, seconds: float = LONGEST_WAIT) -> float:
        return self.backend.clock() + self.patience(seconds)

    def stream_deadline(self) -> float:
        return self.deadline(self.backend.settings.stream_seconds)

    def wait(self, watch: Watch, state: Waiting) -> None:
        """If `state.until` is still ahead, have the front resume the face when the row changes."""
        if (left := state.until - self.backend.clock()) > 0:
            self.response.wait_for([watch], left, replace(state, workspace=self.workspace_id))

    def send_json(self, data: object, status: int = 200) -> None:
        self.response.status, self.response.content_type = status, JSON
        self.response.body = orjson.dumps(data)

    def send_events(self, events: list[bytes]) -> None:
        self.response.content_type = EVENT_STREAM
        self.response.body = b"".join(events) or b": open\n\n"


def server_sent(data: object, **fields: str) -> bytes:
    """Return one event of a stream."""
    text = orjson.dumps(data).decode()
    # Some clients end a line wherever Unicode allows it.
    for separator in "\x85\u2028\u2029":
        text = text.replace(separator, f"\\u{ord(separator):04x}")
    return "".join(f"{name}: {value}\n" for name, value in (fields | {"data": text}).items()).encode() + b"\n"
