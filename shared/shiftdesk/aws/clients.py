"""The one way to AWS. botocore is loaded by the first call that needs it, since that takes 150 ms."""

import io
from collections.abc import Callable
from threading import RLock
from typing import TYPE_CHECKING, Any

from shiftdesk.aws import operations
from shiftdesk.aws.direct import Direct
from shiftdesk.aws.failures import CallFailed, Refused, unavailable

if TYPE_CHECKING:
    from botocore.session import Session

    from shiftdesk.aws.sdk import Sdk


class Clients:
    """`new_session` and `connection` are for botocore. Without `direct`, it makes every call.

    That is for whatever must follow a profile, a proxy or other hosts, such as the operator's commands.
    """

    def __init__(
        self,
        new_session: "Callable[[], Session] | None" = None,
        direct: Direct | None = None,
        **connection: Any,
    ) -> None:
        self._new_session, self._direct, self._connection = new_session, direct, connection
        self._sdk: Sdk | None = None
        self._clients: dict[str, Any] = {}
        self._lock = RLock()
        self.observers: list[Callable[[str, str], None]] = []
        """Each is called with the service and operation before each round trip."""

    def sdk(self) -> "Sdk":
        with self._lock:
            if self._sdk is None:
                from shiftdesk.aws.sdk import Sdk

                self._sdk = Sdk(self._new_session() if self._new_session else None, self._connection)
            return self._sdk

    def client(self, service: str) -> Any:
        if service not in self._clients:
            with self._lock:
                if service not in self._clients:
                    self._clients[service] = self.sdk().new_client(service)
        return self._clients[service]

    def call(self, service: str, operation: str, expected: tuple[str, ...] = (), /, **request: Any) -> Any:
        """Make one round trip. An error code in `expected` raises `Refused`, and any other `Unavailable`."""
        for observe in self.observers:
            observe(service, operation)
        try:
            if self._direct and (exchange := operations.exchange(service, operation, request)):
                return self._direct.call(service, exchange)
            return self._call_by_sdk(service, operation, request)
        except CallFailed as failure:
            if failure.code in expected:
                raise Refused(failure.code, failure.response) from None
            raise unavailable(service, operation, failure.code, lasting=failure.lasting) from failure

    def _call_by_sdk(self, service: str, operation: str, request: dict[str, Any]) -> Any:
        with self.sdk().translated():
            result = getattr(self.client(service), operation)(**request)
            # A download that breaks off is a failure of the call.
            if operation == "get_object":
                result["Body"] = io.BytesIO(result["Body"].read())
        return result
