"""Real processes: however a run loses its runner, nothing that its steps started lives on."""

import sys

import psutil
import pytest

from tests.runs.client import ended, start
from tests.support.mcp import connect
from tests.support.server import Server, wait_until_gone
from tests.support.waiting import eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can adopt detached processes")

SPAWNING = """
type: chain
steps:
  - id: finished
    run: (setsid sh -c 'trap "" TERM HUP; echo $$ >> "$PIDS"; exec sleep 300' >/dev/null 2>&1 &)
  - id: running
    run: |
      sleep 300 & echo $! >> "$PIDS"
      setsid sleep 300 >/dev/null 2>&1 & echo $! >> "$PIDS"
      (setsid sleep 300 >/dev/null 2>&1 & echo $! >> "$PIDS")
      echo $$ >> "$PIDS"
      sleep 300
"""


def spawned(server, pids):
    mcp = connect(server)
    pids.touch()
    run = start(mcp, SPAWNING, params={"PIDS": str(pids)})
    eventually(lambda: len(pids.read_text().split()) == 5)
    return mcp, run, [psutil.Process(int(pid)) for pid in pids.read_text().split()]


def test_no_step_outlives_a_killed_runner_or_server(tmp_path):
    with Server(tmp_path / "data") as server:
        _, _, first = spawned(server, tmp_path / "first")
        mcp, run, second = spawned(server, tmp_path / "second")
        (runner,) = [each for each in first[-1].parents() if each.ppid() in nurseries(server)]

        runner.kill()
        assert wait_until_gone(first) == []
        assert wait_until_gone(second, timeout=0) == second

        server.kill(everything=False)
        assert wait_until_gone(second, timeout=0) == []

        server.start()
        assert "runner lost" in ended(mcp, run)["error"]


def nurseries(server):
    return [child.pid for child in psutil.Process(server.process.pid).children()]
