"""Keeping results in memory: between a warm function's requests, or for the life of an object."""

import functools
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import nullcontext
from threading import Lock
from typing import Any, Generic, TypeVar

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")


class Cache(Generic[K, V]):
    """Least recently used entries leave once their weights pass `capacity`. Thread-safe."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._entries: OrderedDict[K, tuple[V, int]] = OrderedDict()
        self._weight = 0
        self._lock = Lock()

    def get(self, key: K) -> V | None:
        with self._lock:
            entry = self._entries.get(key)
            if entry is None:
                return None
            self._entries.move_to_end(key)
            return entry[0]

    def take(self, key: K) -> V | None:
        """Like `get`, but the entry leaves."""
        with self._lock:
            value, weight = self._entries.pop(key, (None, 0))
            self._weight -= weight
            return value

    def put(self, key: K, value: V, weight: int = 1) -> V:
        with self._lock:
            if old := self._entries.pop(key, None):
                self._weight -= old[1]
            if weight <= self._capacity:
                self._entries[key] = (value, weight)
                self._weight += weight
            while self._weight > self._capacity:
                self._weight -= self._entries.popitem(last=False)[1][1]
        return value


class cached_property(functools.cached_property[V]):  # noqa: TID251
    """Python 3.11 has one lock for all instances, so one request's slow read would hold up every other's."""

    def __init__(self, compute: Callable[[Any], V]) -> None:
        super().__init__(compute)
        self.lock = nullcontext()
