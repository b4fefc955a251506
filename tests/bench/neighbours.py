"""One workspace's calls and runs while another floods the server."""

import time
from statistics import median

from tests.hosting.flood import flood
from tests.support.mcp import connect

ROUNDS = 20


def run(server):
    quiet = connect(server)
    quiet.run("clock", "steps: [{name: now, run: date +%s.%N}]")
    rows = [("The neighbour", "To the first step, median ms", "Worst ms", "A read, median ms", "Its calls")]
    rows.append(("Is idle", *_timed(quiet), 0))
    with flood(server, "steps: [{run: sleep 1}]", runs=200) as (_, statuses):
        rows.append(("Has 200 runs waiting, and four callers", *_timed(quiet), statuses.total()))
    return rows


def _timed(mcp):
    starts, reads = [], []
    for _ in range(ROUNDS):
        asked = time.time()
        starts.append(float(mcp.stdout(mcp.run("clock"), "now")) - asked)
        asked = time.time()
        mcp.read("dags")
        reads.append(time.time() - asked)
    return [f"{seconds * 1000:.0f}" for seconds in (median(starts), max(starts), median(reads))]
