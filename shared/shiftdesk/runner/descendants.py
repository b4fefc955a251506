"""Making sure that no process outlives its leg, even one that left its process group and session."""

import ctypes
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

_PR_SET_CHILD_SUBREAPER = 36
_LIBC = ctypes.CDLL(None)


def adopt_orphans() -> None:
    """Have a descendant whose parent dies become this process's child. Only Linux can."""
    if sys.platform == "linux":
        _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def kill_all() -> None:
    """Kill this process's children, then theirs as it adopts them, until it has none."""
    with suppress(ChildProcessError):
        while True:
            if os.waitpid(-1, os.WNOHANG)[0]:
                continue
            killed = [child for child in _children() if _kill(child)]
            if not killed:
                return
            for child in killed:
                # A step's own thread may have reaped it first.
                with suppress(ChildProcessError):
                    os.waitpid(child, 0)


def any_alive() -> bool:
    return any(state != b"Z" for state in _children().values())


def _children() -> dict[int, bytes]:
    """Return the state of each, by its id."""
    children = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        # The name, in brackets, may itself hold brackets and spaces.
        with suppress(OSError, ValueError):
            state, parent = stat.read_bytes().rpartition(b")")[2].split()[:2]
            if int(parent) == os.getpid():
                children[int(stat.parent.name)] = state
    return children


def _kill(process: int) -> bool:
    with suppress(ProcessLookupError, PermissionError):
        os.kill(process, signal.SIGKILL)
        return True
    return False
