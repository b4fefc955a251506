"""Flushes that writers share: what is written during one goes in the next, together."""

import asyncio
import os
import sys
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Generic, NoReturn, TypeVar

T = TypeVar("T")


@dataclass
class _Group(Generic[T]):
    names: set[str] = field(default_factory=set)
    writes: list[T] = field(default_factory=list)
    flushed: asyncio.Event = field(default_factory=asyncio.Event)


class Flushes(Generic[T]):
    """`flush` takes a group's writes, in order. It runs in a thread, so requests are served meanwhile."""

    def __init__(self, flush: Callable[[list[T]], None]) -> None:
        self._flush = flush
        self._next: _Group[T] = _Group()
        self._current: _Group[T] = _Group()
        self._flushing = False
        self._loop = asyncio.get_running_loop()
        # A task and an executor's futures would add half as much again to a quick device's flush.
        self._handed: SimpleQueue[list[T]] = SimpleQueue()
        threading.Thread(target=self._work, daemon=True).start()

    def add(self, name: str, write: T) -> None:
        """`name` is what the write changes."""
        self._next.names.add(name)
        self._next.writes.append(write)
        if not self._flushing:
            self._flushing = True
            # Not at once, since the request may have more to add.
            self._loop.call_soon(self._begin)

    def holds(self, name: str) -> bool:
        return name in self._next.names or name in self._current.names

    async def wait(self, names: Collection[str] | None = None) -> None:
        """Wait until the writes so far are flushed: those to any of the names, or else all."""
        for group in (self._next, self._current):
            if group.names and (names is None or not group.names.isdisjoint(names)):
                await group.flushed.wait()
                return

    def _begin(self) -> None:
        """Hand the next group to the thread, if it has any writes."""
        self._current, self._next = self._next, _Group()
        self._flushing = bool(self._current.writes)
        if self._flushing:
            self._handed.put(self._current.writes)

    def _work(self) -> None:
        while True:
            try:
                self._flush(self._handed.get())
            except Exception as error:  # noqa: BLE001 - without this thread, every writer would wait for ever
                give_up(error)
            self._loop.call_soon_threadsafe(self._end)

    def _end(self) -> None:
        self._current.flushed.set()
        self._begin()


def give_up(error: Exception) -> NoReturn:
    """Memory now holds a write that the disk lacks. Nobody may read it, so start again from disk."""
    print(f"Cannot write to the data directory: {error}", file=sys.stderr, flush=True)
    os._exit(1)
