"""Reaching a data directory's emulator.

The server and any number of commands share one emulator. Whoever finds none starts it, and it exits
when the last of them has gone, however they went.
"""

import fcntl
import http.client
import os
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING

from shiftdesk.aws.clients import Clients
from shiftdesk.aws.direct import Direct
from shiftdesk.aws.signing import Credentials
from shiftdesk.base.codec import replace
from shiftdesk.base.errors import InvalidInput, Unavailable
from shiftdesk.base.settings import Settings
from shiftdesk.local import template
from shiftdesk.local.datadir import DataDir

if TYPE_CHECKING:
    from botocore.session import Session

LOOPBACK = "127.0.0.1"

_EXTRA = ("ministack", "uvloop", "httptools", "psutil")


def require_local_extra() -> None:
    if missing := [name for name in _EXTRA if find_spec(name) is None]:
        raise InvalidInput(
            f"Local mode needs {', '.join(missing)}. Install Shiftdesk with its `local` extra: "
            'in a clone, `pip install ".[local]"`.'
        )


@contextmanager
def attached(data: DataDir) -> Iterator[None]:
    """Keep the emulator running for the length of the block."""
    with data.lock("users", fcntl.LOCK_SH):
        while True:
            started = ensure_running(data)
            if _answers(data):
                break
            if started:
                raise Unavailable(f"The local store did not start. See {data.logs / 'emulator.log'}.")
            # One that was just killed holds its lock until the kernel has taken it apart.
            time.sleep(0.02)
        yield


def ensure_running(data: DataDir) -> bool:
    """Start the emulator unless it runs, and return whether this call had to."""
    # The new process inherits the lock and the listening socket. So whoever finds the lock held can
    # connect at once, even while the emulator is still loading.
    with data.lock("start"):
        if (lock := data.try_lock("emulator")) is None:
            return False
        with lock, _listen(data) as listener, (data.logs / "emulator.log").open("ab") as log:
            inherited = (listener.fileno(), lock.fileno())
            ministack = {"S3_PERSIST": "1", "S3_DATA_DIR": str(data.objects), "LOG_LEVEL": "WARNING"}
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "shiftdesk.local.emulator", data.root, *map(str, inherited)],
                env=python_path() | ministack,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=inherited,
                # Ctrl-C in one user's terminal must not end it for the others.
                start_new_session=True,
            )
    threading.Thread(target=process.wait, daemon=True).start()
    return True


def python_path() -> dict[str, str]:
    """Return what a child process needs of our environment to start this Python and import what we do."""
    return {name: os.environ[name] for name in ("PYTHONPATH", "LD_LIBRARY_PATH") if name in os.environ}


def clients(data: DataDir) -> Clients:
    """Return clients that use nothing of the user's own AWS profile, credentials or proxy."""
    installation, endpoint = data.installation(), _endpoint(data)
    credentials = Credentials(installation.access_key, installation.secret_key)
    return Clients(
        _new_session,
        Direct({"AWS_DEFAULT_REGION": template.REGION, "AWS_ENDPOINT_URL": endpoint}, lambda: credentials),
        region_name=template.REGION,
        endpoint_url=endpoint,
        aws_access_key_id=installation.access_key,
        aws_secret_access_key=installation.secret_key,
    )


def _new_session() -> "Session":
    from botocore.config import Config
    from botocore.handlers import add_expect_header
    from botocore.session import Session

    session = Session(
        {
            "profile": (None, None, None, None),
            "config_file": (None, None, os.devnull, None),
            "credentials_file": (None, None, os.devnull, None),
        }
    )
    session.set_default_client_config(
        Config(
            proxies={},
            defaults_mode="legacy",  # type: ignore[arg-type]
            use_fips_endpoint=False,
            use_dualstack_endpoint=False,
            s3={"addressing_style": "path"},
            # The signature covers the body already.
            request_checksum_calculation="when_required",
            response_checksum_validation="when_required",
        )
    )
    # Waiting for `100 Continue` adds a round trip to each upload.
    session.unregister("before-call.s3", add_expect_header)  # type: ignore[arg-type]
    return session


def settings(data: DataDir) -> Settings:
    """Take local defaults, then the `SHIFTDESK_*` variables, then what only this directory can know."""
    defaults = {
        "SHIFTDESK_ALLOWED_HOSTS": f"localhost,{LOOPBACK},[::1]",
        "SHIFTDESK_PUBLIC_URL": data.installation().public_url,
    }
    given = {name: value for name, value in os.environ.items() if value}
    try:
        chosen = Settings.from_environment(defaults | given)
    except ValueError as error:
        raise InvalidInput(
            f"A SHIFTDESK_* variable that takes a number holds something else: {error}."
        ) from None
    queues = f"{_endpoint(data)}/{template.ACCOUNT}"
    return replace(
        chosen,
        local=True,
        stack=Settings().stack,
        table=template.TABLE,
        run_partitions=1,
        bucket=template.BUCKET,
        runs_queue=f"{queues}/{template.QUEUES['runs_queue']}",
        turns_queue=f"{queues}/{template.QUEUES['turns_queue']}",
        alerts_queue=f"{queues}/{template.QUEUES['alerts_queue']}",
    )


def _endpoint(data: DataDir) -> str:
    return f"http://{LOOPBACK}:{data.installation().emulator_port}"


def _listen(data: DataDir) -> socket.socket:
    try:
        listener = socket.create_server((LOOPBACK, data.installation().emulator_port), backlog=1024)
    except OSError:
        listener = socket.create_server((LOOPBACK, 0), backlog=1024)
    data.remember(emulator_port=listener.getsockname()[1])
    return listener


def _answers(data: DataDir) -> bool:
    """This waits for as long as the emulator is loading."""
    try:
        with closing(http.client.HTTPConnection(LOOPBACK, data.installation().emulator_port)) as probe:
            probe.request("GET", "/")
            probe.getresponse().read()
    except OSError:
        return False
    return True
