"""Runs, side by side with other workflow engines: median ms from submitting to the result."""

import json
import os
import shutil
import subprocess
import tempfile
from statistics import median

from tests.bench import runs
from tests.bench.measure import PEERS_PYTHON, QUIET, ROOT
from tests.support.mcp import connect

# Steps, how many at once, and rounds.
WORKS = {"One step": (1, 1, 20), "Chain of 40": (40, 1, 9), "100 steps, ten at a time": (100, 10, 9)}
PEERS = {"Temporal": "temporal", "Prefect": "prefect", "DBOS, in process": "dbos", "No engine": "bare"}


def run(server):
    assert shutil.which("temporal"), "Put the `temporal` CLI on PATH: conda-forge has it as temporalio-cli."
    mcp, ours = connect(server), []
    for label, (_, _, rounds) in WORKS.items():
        head, steps, _ = runs.WORKFLOWS[label]
        ours.append(runs.times(mcp, head, steps, rounds))
    measured = {"Shiftdesk": ours} | {name: _peer(module) for name, module in PEERS.items()}
    return [
        ("Engine", *WORKS),
        *((name, *(f"{median(each):.0f}" for each in times)) for name, times in measured.items()),
    ]


def _peer(module):
    with tempfile.TemporaryDirectory() as home:
        done = subprocess.run(
            [PEERS_PYTHON, "-m", "tests.bench.peers.engines", module, json.dumps(list(WORKS.values()))],
            env=QUIET | {"PATH": os.environ["PATH"], "HOME": home},
            cwd=ROOT,
            capture_output=True,
            text=True,
        )
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])
