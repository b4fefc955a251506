"""`shiftdesk serve`: every function of a deployment, behind one loopback port."""

import gc
import logging
import os
import resource
import socket
from collections.abc import Callable
from contextlib import closing, suppress
from logging.handlers import RotatingFileHandler

from shiftdesk.aws.backend import Backend
from shiftdesk.base import telemetry
from shiftdesk.base.codec import replace
from shiftdesk.base.errors import Conflict, InvalidInput
from shiftdesk.base.limits import MB
from shiftdesk.front import app as front
from shiftdesk.local import background, connection
from shiftdesk.local.asgi import http_server
from shiftdesk.local.datadir import DataDir
from shiftdesk.local.function_url import FunctionUrl
from shiftdesk.local.functions import LocalFunctions
from shiftdesk.local.runners import RunnerPool


def serve(data: DataDir, port: int, on_ready: Callable[[Backend], None]) -> None:
    """Serve until interrupted. No request is answered before `on_ready` has returned."""
    if (lock := data.try_lock("server")) is None:
        raise Conflict(
            f"Another server is using {data.root}, at {data.installation().public_url}. "
            "Stop it, or choose another --data directory."
        )
    with lock, _listen(port) as listener:
        _log_to_file(data)
        _allow_many_files()
        data.remember(public_url=f"http://{connection.LOOPBACK}:{listener.getsockname()[1]}")
        with closing(RunnerPool(data)) as runners, connection.attached(data):
            control = FunctionUrl("control", data.installation().control_port)
            data.remember(control_port=control.server_port)
            settings = replace(connection.settings(data), control_url=control.url)
            functions = LocalFunctions(settings, connection.clients(data), runners)
            # Now, while the runners start. Two threads that import botocore at once can see it half made.
            functions.backend.clients.sdk()
            runners.wait_until_ready()
            control.start(functions)
            background.start(functions.backend, data)
            gateway = http_server(front.create_app(functions.backend))
            on_ready(functions.backend)
            gc.freeze()
            gateway.run([listener])


def _listen(port: int) -> socket.socket:
    try:
        return socket.create_server((connection.LOOPBACK, port), backlog=2048)
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise InvalidInput(f"Cannot listen on port {port}: {reason}. Choose another with --port.") from None


class _LogFile(RotatingFileHandler):
    def shouldRollover(self, record: logging.LogRecord) -> bool:
        # The inherited method formats each record a second time, and looks the file up twice.
        # A link to a pipe or a terminal has no position, and is never rotated.
        return self.stream is not None and self.stream.seekable() and self.stream.tell() >= self.maxBytes


def _log_to_file(data: DataDir) -> None:
    file = _LogFile(data.logs / "server.log", maxBytes=20 * MB, backupCount=4, encoding="utf-8")
    file.setFormatter(telemetry.JsonLines())
    # The root logger gets libraries' warnings and errors, such as uvicorn's.
    telemetry.logger().handlers, logging.root.handlers = [file], [file]


def _allow_many_files() -> None:
    """Streams, runners and steps each hold descriptors, and macOS allows a process 256 unless it asks."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
