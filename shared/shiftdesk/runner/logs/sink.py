"""Where a runner collects one stream's bytes until control has them.

sink = LogSink(directory / "build.stdout", on_backlog=wake_reporter)
sink.write(data)                      # from any thread

# The one reporter: each second, at once while any sink has a `backlog`, and before it reports
# a step's end, until that step's sinks have none.
pieces = collect(sinks)               # {name: Piece}, JSON that fits one control call
control.report(pieces)                # there: index = LogStore(...).append(index, piece)
acknowledge(sinks, pieces)            # left out after a failed call, the same bytes go again

sink.path()                           # for `${id.stdout}`
sink.close()
"""

import os
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Mapping
from pathlib import Path
from threading import Lock
from typing import TypeVar

from shiftdesk.base.errors import TooLarge, Unavailable
from shiftdesk.base.limits import GB, KB, MB, STEP_LOG_BYTES
from shiftdesk.engine.log_index import Download, Mark, Piece, thinned
from shiftdesk.runner.files import transfer

K = TypeVar("K")

# A third larger in base64, which leaves over 1 MB of a 4 MB request for everything else.
CALL_BYTES = 2 * MB
_MEMORY_BYTES = 16 * KB


class LogSink:
    """A log stays in memory while it is small, and moves to `path` when it grows or is asked for.

    `on_backlog` is called when a whole call's worth of bytes has gathered.
    """

    def __init__(
        self, path: Path, on_backlog: Callable[[], None] | None = None, limit: int = STEP_LOG_BYTES
    ) -> None:
        self._path = path
        self._on_backlog = on_backlog
        self._limit = limit
        self._lock = Lock()
        self._memory: bytearray | None = bytearray()
        self._descriptor: int | None = None
        self._sent = 0
        self._marks: list[Mark] = []
        """These are of the bytes that control has yet to acknowledge."""
        self._marked_until = 0
        self.size = 0

    @property
    def backlog(self) -> int:
        """How many bytes control has yet to acknowledge."""
        return self.size - self._sent

    def write(self, data: bytes) -> None:
        """Past the limit, keeps what fits and raises `TooLarge`. On a full disk, raises `Unavailable`."""
        with self._lock:
            before = self.backlog
            kept = data[: self._limit - self.size]
            if self._memory is not None and self.size + len(kept) <= _MEMORY_BYTES:
                self._memory += kept
            else:
                try:
                    _write_at(self._file(), kept, self.size)
                except OSError as error:
                    raise Unavailable(f"The log could not be written: {error.strerror}.") from None
            if kept and (now := int(time.time() * 10)) >= self._marked_until:
                self._marks, self._marked_until = thinned([*self._marks, (self.size, now, 2)]), now + 2
            self.size += len(kept)
            filled = before < CALL_BYTES <= self.backlog
        if filled and self._on_backlog:
            self._on_backlog()
        if len(kept) < len(data):
            raise TooLarge(f"The log passed its limit of {self._limit / GB:g} GB. Print less.")

    def piece(self, most: int = CALL_BYTES) -> Piece:
        """The oldest bytes that control has yet to acknowledge. It may end inside a line or a character."""
        with self._lock:
            length = min(most, self.backlog)
            if self._memory is not None:
                data = bytes(self._memory[self._sent : self._sent + length])
            else:
                # A step that knows the path can truncate the file. The backlog must drain all the same.
                data = os.pread(self._file(), length, self._sent).ljust(length, b"\0")
            marks = [mark for mark in self._marks if mark[0] < self._sent + length]
            return {"at": self._sent, "data": b64encode(data).decode(), "times": marks}

    def acknowledge(self, piece: Piece) -> None:
        length = len(piece["data"]) // 4 * 3 - piece["data"][-2:].count("=")
        with self._lock:
            self._sent = max(self._sent, piece["at"] + length)
            self._marks = [mark for mark in self._marks if mark[0] >= self._sent]

    def path(self) -> Path:
        """A file that holds the log so far, and follows it."""
        with self._lock:
            if self._memory is not None:
                self._file()
                self._release()
        return self._path

    def close(self) -> None:
        """Give up the file descriptor, if any. The sink opens it again when needed."""
        with self._lock:
            self._release()

    def _file(self) -> int:
        if self._descriptor is None:
            flags = os.O_RDWR | os.O_CREAT | (0 if self._memory is None else os.O_TRUNC)
            try:
                self._descriptor = os.open(self._path, flags, 0o600)
            except FileNotFoundError:
                self._path.parent.mkdir(parents=True, exist_ok=True)
                self._descriptor = os.open(self._path, flags, 0o600)
        if self._memory is not None:
            _write_at(self._descriptor, bytes(self._memory), 0)
            self._memory = None
        return self._descriptor

    def _release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


def collect(sinks: Mapping[K, LogSink], budget: int = CALL_BYTES) -> dict[K, Piece]:
    """What is new, `budget` bytes at most. Quiet logs go first, so that a loud one delays no other."""
    waiting = sorted(((sink.backlog, name) for name, sink in sinks.items() if sink.backlog), key=_backlog)
    pieces = {}
    for position, (backlog, name) in enumerate(waiting):
        if share := min(backlog, budget // (len(waiting) - position)):
            pieces[name] = sinks[name].piece(share)
            budget -= share
    return pieces


def acknowledge(sinks: Mapping[K, LogSink], pieces: Mapping[K, Piece]) -> None:
    for name, piece in pieces.items():
        sinks[name].acknowledge(piece)


def _backlog(waiting: tuple[int, object]) -> int:
    return waiting[0]


def _write_at(descriptor: int, data: bytes, position: int) -> None:
    written = 0
    while written < len(data):
        written += os.pwrite(descriptor, data[written:], position + written)


def restore_log(path: Path, ask: Callable[[int], Download]) -> None:
    """Write a stored log to a file. `ask(at)` gets each stretch of it from control."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        at: int | None = 0
        while at is not None:
            stretch = ask(at)
            for url in stretch["urls"]:
                transfer.download(url, file)
            file.write(b64decode(stretch["inline"]))
            at = stretch["next"]
