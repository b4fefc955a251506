"""How much memory a process used, and whether it was killed for want of it."""

import math
import re
import resource
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_MOMENT_SECONDS = 0.1


def kills() -> int:
    """Return how many processes the kernel has killed for want of memory. Only Linux says."""
    with suppress(OSError):
        if count := re.search(rb"\noom_kill (\d+)", Path("/proc/vmstat").read_bytes()):
            return int(count[1])
    return 0


class Kills:
    """Tells whether the kernel has killed any process of this machine for want of memory.

    The count is slow to read, so programs that begin within a moment share a reading.
    """

    def __init__(self) -> None:
        self._count, self._read_at = 0, -math.inf

    @contextmanager
    def during_program(self) -> Iterator[Callable[[], bool]]:
        """Give a function that tells whether there has been a kill since the moment the block began."""
        began = time.monotonic()
        before = self._read() if began > self._read_at + _MOMENT_SECONDS else self._count
        try:
            yield lambda: self._read() > before
        finally:
            # It had time to fill the memory. A kill in it must not be blamed on the next program.
            if time.monotonic() > began + _MOMENT_SECONDS:
                self._read_at = -math.inf

    def _read(self) -> int:
        count = kills()
        self._count, self._read_at = count, time.monotonic()
        return count


def peak_mb(usage: resource.struct_rusage) -> int:
    """Return the peak of an ended process, or of the largest that it waited for.

    A process begins with the peak of the one that started it. So up to the runner's own, it is not known: 0.
    """
    if usage.ru_maxrss <= resource.getrusage(resource.RUSAGE_SELF).ru_maxrss:
        return 0
    return usage.ru_maxrss // (2**20 if sys.platform == "darwin" else 2**10)
