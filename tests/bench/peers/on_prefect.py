"""Prefect, with its temporary local server, to which a task reports in the background."""

from contextlib import nullcontext

from prefect import flow, task
from prefect.task_runners import ThreadPoolTaskRunner

from tests.bench.peers.engines import echo

step = task(echo)


@flow(task_runner=ThreadPoolTaskRunner(max_workers=10))
def steps_flow(steps: int, at_once: int):
    if at_once == 1:
        return [step() for _ in range(steps)]
    return [future.result() for future in [step.submit() for _ in range(steps)]]


def engine():
    return nullcontext(steps_flow)
