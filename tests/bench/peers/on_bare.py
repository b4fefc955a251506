"""No engine and nothing stored: the floor."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

from tests.bench.peers.engines import echo


def run(steps, at_once):
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(lambda _: echo(), range(steps)))


def engine():
    return nullcontext(run)
