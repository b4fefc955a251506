"""What turns a handler into a Lambda entry point."""

import gc
import os
from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING, Any

from shiftdesk.aws import snapshots
from shiftdesk.aws.backend import Backend
from shiftdesk.aws.clients import Clients
from shiftdesk.aws.direct import Direct, suits
from shiftdesk.aws.functions import Event
from shiftdesk.aws.signing import Credentials
from shiftdesk.base import telemetry
from shiftdesk.base.settings import Settings

if TYPE_CHECKING:
    from botocore.session import Session

Handler = Callable[[Backend, Event], Event]


@cache
def deployed_backend() -> Backend:
    def credentials() -> Credentials:
        # Lambda puts them in the environment, except where a snapshot would keep them.
        if key := os.environ.get("AWS_ACCESS_KEY_ID"):
            return Credentials(key, os.environ["AWS_SECRET_ACCESS_KEY"], os.environ.get("AWS_SESSION_TOKEN"))
        return clients.sdk().credentials()

    settings = Settings.from_environment(os.environ)
    direct = Direct(os.environ, credentials, settings.aws_domain) if suits(os.environ) else None
    clients = Clients(_new_session, direct)
    return Backend(settings, clients)


def _new_session() -> "Session":
    from shiftdesk.aws import sdk

    return sdk.for_function()


def entry_point(handle: Handler, *lazy_packages: str) -> Callable[[Event, Any], Event]:
    """The first request makes the back end, so no connection or credential is in a snapshot."""
    if os.environ.get("AWS_LAMBDA_INITIALIZATION_TYPE") == "snap-start":
        # Lambda's runtime has this module.
        import snapshot_restore_py as hooks  # type: ignore[import-not-found]

        snapshots.preload(lazy_packages)
        hooks.register_after_restore(snapshots.reseed)
    # What the imports made lives as long as the process: keep the collector from walking it.
    gc.freeze()

    def handler(event: Event, context: Any) -> Event:
        telemetry.correlation_id.set(context.aws_request_id)
        return handle(deployed_backend(), event)

    return handler
