"""Temporal's dev server on a database file, with the poll rate that otherwise holds it back raised."""

import asyncio
import socket
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from uuid import uuid4

from temporalio import activity, workflow
from temporalio.client import Client
from temporalio.worker import UnsandboxedWorkflowRunner, Worker

from tests.bench.peers.engines import echo


@activity.defn
def step():
    return echo()


@workflow.defn
class Steps:
    @workflow.run
    async def run(self, steps: int, at_once: int):
        places = asyncio.Semaphore(at_once)

        async def one():
            async with places:
                return await workflow.execute_activity(step, start_to_close_timeout=timedelta(minutes=1))

        return await asyncio.gather(*(one() for _ in range(steps)))


async def _start(port):
    for _ in range(100):
        try:
            client = await Client.connect(f"127.0.0.1:{port}")
            break
        except RuntimeError:
            await asyncio.sleep(0.2)
    await asyncio.sleep(2)
    worker = Worker(
        client,
        task_queue="bench",
        workflows=[Steps],
        activities=[step],
        activity_executor=ThreadPoolExecutor(100),
        workflow_runner=UnsandboxedWorkflowRunner(),
    )
    return client, await worker.__aenter__()


@contextmanager
def engine():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as directory, asyncio.Runner() as loop:
        command = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", str(port)]
        command += [
            "--db-filename",
            f"{directory}/db",
            "--dynamic-config-value",
            "history.transferProcessorMaxPollRPS=10000",
        ]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
            try:
                client, worker = loop.run(_start(port))
                yield lambda *work: loop.run(
                    client.execute_workflow(Steps.run, args=work, id=str(uuid4()), task_queue="bench")
                )
                loop.run(worker.shutdown())
            finally:
                server.kill()
