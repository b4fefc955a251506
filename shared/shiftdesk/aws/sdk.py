"""botocore, for the calls that `direct` does not make. It is set up to start sooner and do less in each."""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import botocore
import orjson
from botocore import exceptions, handlers
from botocore.config import Config
from botocore.loaders import JSONFileLoader, Loader
from botocore.session import Session

from shiftdesk.aws import direct
from shiftdesk.aws.failures import CallFailed, is_lasting
from shiftdesk.aws.signing import Credentials
from shiftdesk.base import connections

SERVICES = ("codebuild", "dynamodb", "lambda", "s3", "sqs", "ssm")
"""Those that functions call."""


class Sdk:
    """`connection` goes to `create_client`: the region, and in local mode endpoint and credentials."""

    def __init__(self, session: Session | None, connection: dict[str, Any]) -> None:
        self._session, self._connection = session or Session(), connection
        self._session.register_component("data_loader", loader())
        # Renewing the credentials of `aws login` takes a client that only the session's own Region reaches.
        if region := connection.get("region_name"):
            self._session.set_config_variable("region", region)

    def new_client(self, service: str) -> Any:
        options: dict[str, Any] = {
            "connect_timeout": direct.CONNECT_SECONDS,
            "read_timeout": direct.read_seconds(service),
            "retries": {"mode": "standard", "total_max_attempts": direct.attempts(service)},
            "max_pool_connections": 64,
            "tcp_keepalive": True,
            # The wrappers build every request, and the service checks it again.
            "parameter_validation": False,
            # botocore would spell its own out four times for each call, which takes a tenth of the call.
            "user_agent": f"{direct.USER_AGENT} Botocore/{botocore.__version__}",
        }
        if service == "s3":
            # This presigns the regional host. The global one redirects, which breaks the signature.
            options |= {"signature_version": "s3v4", "s3": {"addressing_style": "virtual"}}
        client = self._session.create_client(service, config=Config(**options), **self._connection)
        return drop_idle_connections(client)

    def credentials(self) -> Credentials:
        """Return the session's, which it renews as they run out."""
        with self.translated():
            if (found := self._session.get_credentials()) is None:
                raise exceptions.NoCredentialsError
            frozen = found.get_frozen_credentials()
        return Credentials(frozen.access_key or "", frozen.secret_key or "", frozen.token)

    @contextmanager
    def translated(self) -> Iterator[None]:
        """Turn botocore's errors into `CallFailed`."""
        try:
            yield
        except exceptions.ClientError as error:
            code = error.response.get("Error", {}).get("Code", "")
            status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 400)
            raise CallFailed(code, lasting=is_lasting(code, status), response=dict(error.response)) from error
        except exceptions.BotoCoreError as error:
            lasting = isinstance(error, exceptions.NoCredentialsError | exceptions.NoRegionError)
            unsent = isinstance(error, exceptions.ConnectTimeoutError | exceptions.EndpointConnectionError)
            raise CallFailed(type(error).__name__, lasting=lasting, sent=not unsent) from error


def drop_idle_connections(client: Any) -> Any:
    """Return the botocore client, which no longer sends a request on a stale connection."""
    pools = client._endpoint.http_session._pool_classes_by_scheme
    pools.update(connections.dropping_idle(pools))
    return client


class _ModelFiles(JSONFileLoader):
    """botocore's descriptions of the services, parsed by orjson."""

    def load_file(self, file_path: str) -> Any:
        for suffix, unpack in ((".json", bytes), (".json.gz", gzip.decompress)):
            if (file := Path(file_path + suffix)).is_file():
                return orjson.loads(unpack(file.read_bytes()))
        return None


@cache
def loader() -> Loader:
    """Return the loader of services' models, which merges in the changes under `models/`.

    They make DynamoDB's attributes plain JSON to botocore. It would otherwise try each of ten types on each
    value, which `table` then converts anyway.
    """
    models = Loader([str(Path(__file__).with_name("models"))], _ModelFiles())
    models.extras_types.append("shiftdesk")
    return models


def for_function() -> Session:
    """Return a session without the hooks of other services and of botocore's manual, which are most."""
    session = Session(include_builtin_handlers=False)
    events = session.get_component("event_emitter")
    by_place = {handlers.REGISTER_FIRST: events.register_first, handlers.REGISTER_LAST: events.register_last}
    for event, hook, *place in handlers.BUILTIN_HANDLERS:
        kind, service, *_ = f"{event}.*".split(".")
        if kind != "docs" and service in ("*", *SERVICES):
            (by_place[place[0]] if place else events.register)(event, hook)
    return session
