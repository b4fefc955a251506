"""A real `sam build` and `sam deploy`, into ministack with IAM enforced. Run by `make test-deploy`."""

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import psutil
import pytest

from shiftdesk.cli.target import open_backend
from tests.support.server import free_port, wait_for

ROOT = Path(__file__).parents[3]
STACK = "shiftdesk-test"


def sam(*arguments):
    done = subprocess.run([ROOT / ".tools/sam/bin/sam", *arguments], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]


@pytest.fixture(scope="session")
def build():
    sam("validate", "--lint")
    sam("build")
    return ROOT / ".aws-sam/build"


@pytest.fixture(scope="session")
def emulator(tmp_path_factory):
    directory, port = tmp_path_factory.mktemp("ministack"), free_port()
    url = f"http://127.0.0.1:{port}"
    switches = {
        "GATEWAY_PORT": str(port),
        "BIND_HOST": "127.0.0.1",
        "MINISTACK_HOST": "127.0.0.1",
        "AUTH": "true",
        "SFTP_ENABLED": "0",
        "IOT_MTLS_ENABLED": "0",
        # It removes containers at start, if it finds Docker.
        "DOCKER_HOST": f"unix://{directory}/no-docker",
        "TMPDIR": str(directory),
    }
    with pytest.MonkeyPatch.context() as patch, (directory / "log").open("wb") as log:
        patch.setenv("AWS_ENDPOINT_URL", url)
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        process = psutil.Popen(
            [ROOT / ".tools/ministack/bin/ministack"], env=os.environ | switches, stdout=log, stderr=log
        )
        try:
            wait_for(f"{url}/_ministack/health")
            yield url
        finally:
            for started in [*process.children(recursive=True), process]:
                with suppress(psutil.NoSuchProcess):
                    started.kill()
            process.wait()


@pytest.fixture(scope="session")
def deployment(build, emulator):
    """`url` and `backend`, like the `server` fixture."""
    # The emulator has no streaming routes.
    sam(
        *("deploy", "--stack-name", STACK, "--resolve-s3", "--capabilities", "CAPABILITY_IAM"),
        *("--parameter-overrides", "Streaming=false", "--no-confirm-changeset", "--no-progressbar"),
        *("--config-env", "emulated"),
    )
    with open_backend(stack=STACK) as backend:
        _address_control_on_loopback(backend.clients.client("lambda"), emulator)
        yield SimpleNamespace(
            backend=backend, url=f"{emulator}/_aws/execute-api/{_id(backend.settings.public_url)}/live"
        )


def _address_control_on_loopback(functions, emulator):
    """The emulator gives function URLs AWS's own host names, and serves them under a path of its own."""
    worker = {"FunctionName": f"{STACK}-worker"}
    variables = functions.get_function_configuration(**worker)["Environment"]["Variables"]
    variables["SHIFTDESK_CONTROL_URL"] = (
        f"{emulator}/_aws/lambda-url/{_id(variables['SHIFTDESK_CONTROL_URL'])}/"
    )
    functions.update_function_configuration(**worker, Environment={"Variables": variables})
    functions.get_waiter("function_updated").wait(**worker, WaiterConfig={"Delay": 1})


def _id(url):
    return urlsplit(url).hostname.split(".")[0]


@pytest.fixture
def deployed(deployment):
    """The deployment. A failing test shows what its functions logged meanwhile."""
    logs, began = deployment.backend.clients.client("logs"), int(time.time() * 1000)
    yield deployment
    for group in logs.describe_log_groups()["logGroups"]:
        for event in logs.filter_log_events(logGroupName=group["logGroupName"], startTime=began)["events"]:
            print(event["message"].rstrip())
