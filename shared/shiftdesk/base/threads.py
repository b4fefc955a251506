"""Doing work at the same time, when it mostly waits for AWS. The threads log under the caller's id."""

from collections.abc import Callable, Collection
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import copy_context
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

# Its threads start as they are needed, and are kept.
_KEPT = ThreadPoolExecutor(64, "meanwhile")


def meanwhile(work: Callable[[], R]) -> Future[R]:
    """Begin the work. A function must wait for it before it replies, since Lambda then freezes it."""
    return _KEPT.submit(copy_context().run, work)


def side_by_side(work: Callable[[T], R], items: Collection[T], threads: int = 8) -> list[R]:
    """Return the result for each item, in order."""
    if min(len(items), threads) < 2:
        return [work(item) for item in items]
    context = copy_context()
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(lambda item: context.copy().run(work, item), items))
