"""Running a Lambda handler under the probe, against a local server's store."""

import json
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import asdict
from pathlib import Path
from statistics import median
from typing import NamedTuple

from shiftdesk.local import template
from shiftdesk.local.datadir import DataDir

ROOT = Path(__file__).parents[2]
COLD_STARTS = 5


class Figures(NamedTuple):
    cold_ms: float
    cpu_ms: float
    wall_ms: float
    megabytes: float
    calls: str
    reply: dict


def function_environment(server):
    """What a deployed function is given, pointed at the server's store."""
    installation = DataDir(server.data).installation()
    settings = asdict(server.backend.settings) | {"local": False}
    return {f"SHIFTDESK_{name.upper()}": str(value) for name, value in settings.items()} | {
        "PATH": os.environ["PATH"],
        "AWS_ACCESS_KEY_ID": installation.access_key,
        "AWS_SECRET_ACCESS_KEY": installation.secret_key,
        "AWS_DEFAULT_REGION": template.REGION,
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{installation.emulator_port}",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


def proxy_event(request, verb="POST"):
    """API Gateway's event for a request that `Mcp.build` made."""
    headers = request["headers"] | {"Host": "localhost", "Content-Type": "application/json"}
    return {
        "resource": "/mcp",
        "path": "/mcp",
        "httpMethod": verb,
        "headers": headers,
        "multiValueHeaders": {},
        "requestContext": {"requestId": "bench"},
        "body": json.dumps(request["json"]),
    }


def measure(module, event, environment, *, warm=200, delays=None, python=sys.executable):
    """Medians over several cold starts, and over `warm` calls in the last of them."""
    runs = []
    with tempfile.NamedTemporaryFile("r") as file:
        for count in [0] * COLD_STARTS + [warm]:
            job = {
                "module": module,
                "event": event,
                "warm": count,
                "delays": delays or {},
                "figures": file.name,
            }
            subprocess.run(
                [python, "-m", "tests.bench.probe"],
                input=json.dumps(job).encode(),
                env=environment,
                cwd=ROOT,
                stdout=subprocess.DEVNULL,
                check=True,
            )
            runs.append(json.loads(Path(file.name).read_text()))
    last = runs[-1]
    calls = ", ".join(
        f"{round(count / warm, 1):g} {service}" for service, count in Counter(last["calls"]).items()
    )
    # The first start also writes the bytecode that a deployment ships with.
    cold = median(run["cold_ms"] for run in runs[1:])
    return Figures(cold, median(last["cpu"]), median(last["wall"]), last["megabytes"], calls, last["reply"])
