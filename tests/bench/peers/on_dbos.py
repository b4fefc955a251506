"""DBOS, in the caller's own process, on an SQLite file."""

import asyncio
import tempfile
from contextlib import contextmanager

from dbos import DBOS

from tests.bench.peers.engines import echo


@DBOS.step()
async def step():
    return await asyncio.to_thread(echo)


@DBOS.workflow()
async def steps_workflow(steps, at_once):
    outputs = []
    for done in range(0, steps, at_once):
        outputs += await asyncio.gather(*(step() for _ in range(min(at_once, steps - done))))
    return outputs


@contextmanager
def engine():
    with tempfile.TemporaryDirectory() as directory, asyncio.Runner() as loop:
        database = f"sqlite:///{directory}/db"
        DBOS(
            config={
                "name": "bench",
                "system_database_url": database,
                "run_admin_server": False,
                "log_level": "ERROR",
            }
        )
        DBOS.launch()
        yield lambda *work: loop.run(steps_workflow(*work))
        DBOS.destroy()
