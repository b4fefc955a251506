"""Times one workflow engine on steps of `echo hi`: `python -m tests.bench.peers.engines NAME WORKS`.

A work is [steps, at once, rounds]. Each engine is a context manager that gives `run(steps, at_once)`.
"""

import json
import subprocess
import sys
import time
from importlib import import_module


def echo():
    return subprocess.run(["sh", "-e", "-c", "echo hi"], capture_output=True, text=True, check=True).stdout


def timed(run, steps, at_once):
    time.sleep(0.05)
    began = time.perf_counter()
    outputs = run(steps, at_once)
    elapsed = (time.perf_counter() - began) * 1000
    assert outputs == ["hi\n"] * steps
    return elapsed


if __name__ == "__main__":
    with import_module(f"tests.bench.peers.on_{sys.argv[1]}").engine() as run:
        times = [
            [timed(run, steps, at_once) for _ in range(rounds + 1)][1:]
            for steps, at_once, rounds in json.loads(sys.argv[2])
        ]
    print(json.dumps(times))
