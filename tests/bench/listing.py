"""The newest 100 of a workspace's runs, through `dagu_read`."""

import time
from statistics import median

from shiftdesk.access import workspaces
from shiftdesk.aws.table import Write
from shiftdesk.base.codec import replace
from shiftdesk.engine.run import Ref
from shiftdesk.runs import creation, listing, store
from shiftdesk.workflows.catalog import Catalog
from tests.support.direct import rows_read
from tests.support.mcp import connect

SIZES = (1_000, 100_000)
ROUNDS = 5
BATCH = 100


def run(server):
    mcp, rows, stored = connect(server), [("Runs", "Queries", "Items read", "Median ms")], 0
    mcp.store("bench", "steps: [{run: echo hi}]")
    for size in SIZES:
        _add_runs(server.backend, mcp.workspace.id, size - stored)
        stored = size
        reads = _reads(server.backend, mcp.workspace.id)
        rows.append(
            (f"{size:,}", len(reads), sum(reads), f"{median(_timed(mcp) for _ in range(ROUNDS)):.0f}")
        )
    return rows


def _add_runs(backend, workspace_id, count):
    """Ended runs without steps, in the pages that starting them would have chosen."""
    workspace = workspaces.get(backend, workspace_id)
    plan = Catalog(backend, workspace).plan("bench")
    for _ in range(count // BATCH):
        writes = []
        for _ in range(BATCH):
            now = backend.clock()
            run = creation.blank(
                backend.settings, Ref(workspace_id, "bench", creation.new_id(now)), plan, now
            )
            page = listing.page_for(backend, workspace, run.uid)
            workspace = replace(workspace, runs_page=page)
            run = replace(run, page=page, status="succeeded", wake_at=None, check_at=None, stamps=("0",))
            writes.append(Write("Put", store.key_of(run.ref), store._encode(run)))
        backend.table.transact(*writes)


def _reads(backend, workspace_id):
    """How many items each query reads, which is what DynamoDB charges for."""
    counts = rows_read(backend.clients)
    assert len(listing.newest(backend, workspace_id, listing.Filter())[0]) == 100
    return counts.copy()


def _timed(mcp):
    began = time.perf_counter()
    assert len(mcp.read("runs", query="limit=100")["items"]) == 100
    return (time.perf_counter() - began) * 1000
