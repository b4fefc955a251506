"""Calling the deployment's other functions by their short names."""

import random
import time
from typing import Any, Protocol

import orjson

from shiftdesk.aws import snapshots
from shiftdesk.aws.clients import Clients
from shiftdesk.aws.failures import CallFailed, unavailable
from shiftdesk.base.errors import Unavailable
from shiftdesk.base.settings import Settings

Event = dict[str, Any]

_PAUSES = (0.1, 0.4)


class Functions(Protocol):
    def call(self, name: str, event: Event, tenant: str | None = None) -> Event:
        """Run the function once and return its result. Raises `Unavailable` if it fails."""

    def send(self, name: str, event: Event, tenant: str | None = None) -> None:
        """Start the function without waiting for it."""


class LambdaFunctions:
    def __init__(self, clients: Clients, settings: Settings) -> None:
        self._clients = clients
        self._settings = settings

    def call(self, name: str, event: Event, tenant: str | None = None) -> Event:
        reply = self._invoke(name, event, tenant, "RequestResponse")
        payload = reply["Payload"].read()
        if "FunctionError" in reply:
            raise unavailable("lambda", "invoke", f"{name} failed")
        result: Event = orjson.loads(payload)
        return result

    def send(self, name: str, event: Event, tenant: str | None = None) -> None:
        self._invoke(name, event, tenant, "Event")["Payload"].read()

    def _invoke(self, name: str, event: Event, tenant: str | None, kind: str) -> Any:
        for pause in _PAUSES:
            try:
                return self._invoke_once(name, event, tenant, kind)
            except Unavailable as error:
                if not _never_started(error.__cause__):
                    raise
            time.sleep(pause * random.uniform(0.5, 1.5))
        return self._invoke_once(name, event, tenant, kind)

    def _invoke_once(self, name: str, event: Event, tenant: str | None, kind: str) -> Any:
        isolation = {"TenantId": tenant} if tenant and self._settings.tenant_isolation else {}
        version = {"Qualifier": snapshots.ALIAS} if self._settings.has_snapshot(name) else {}
        return self._clients.call(
            "lambda",
            "invoke",
            FunctionName=f"{self._settings.stack}-{name}",
            InvocationType=kind,
            Payload=orjson.dumps(event),
            **isolation,
            **version,
        )


def _never_started(cause: BaseException | None) -> bool:
    """Lambda throttled the request, or there was no connection to send it on. Any other may have run."""
    return isinstance(cause, CallFailed) and (cause.code == "TooManyRequestsException" or not cause.sent)
