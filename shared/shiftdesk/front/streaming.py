"""The streaming front, which `functions/front.sh` serves through Lambda Web Adapter."""

import gc

from shiftdesk.aws import entry, snapshots
from shiftdesk.front.app import App, Asgi, Receive, Send, create_app


def create() -> App:
    # Lambda gives a starting function more CPU than this small one has afterwards. The back end makes its
    # connections and finds its credentials as it calls, so it may be in a snapshot.
    backend = entry.deployed_backend()
    if backend.settings.has_snapshot("front"):
        snapshots.preload(())
    app = create_app(backend)
    gc.freeze()
    return _restorable(app) if backend.settings.has_snapshot("front") else app


def _restorable(app: App) -> App:
    """The adapter takes the place of Lambda's runtime, and so of its hooks."""

    async def restorable(scope: Asgi, receive: Receive, send: Send) -> None:
        if scope.get("path") == snapshots.RESTORED_PATH:
            snapshots.reseed()
            scope = {**scope, "path": "/healthz"}
        await app(scope, receive, send)

    return restorable
