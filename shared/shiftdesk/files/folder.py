"""A runner's directory, kept in step with a stored manifest.

    folder = Folder(root)
    folder.restore(ask_page)                    # before any step; skip it when there is no manifest

    with folder.changes(ask_forms) as delta:    # after a step; None when nothing changed
        control.report(result, delta)           # there: manifest = FileStore(...).apply(manifest, delta)

`ask_page(position)` and `ask_forms(sizes)` are control calls, answered by `FileStore.restore_page` and
`FileStore.upload_forms`. If the block raises, the delta counts as not applied, and its changes come
again in the next. So a call whose reply was lost is repeated inside the block.
"""

import errno
import os
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import SpooledTemporaryFile
from threading import Lock
from typing import NamedTuple

from shiftdesk.errors import InvalidInput, Unavailable
from shiftdesk.files import transfer
from shiftdesk.files.entries import (
    Delta,
    Entry,
    RestorePage,
    check_path,
    check_size,
    check_totals,
    native,
    portable,
)
from shiftdesk.files.packing import AskForms, Packer
from shiftdesk.files.unpacking import unpack
from shiftdesk.limits import MB

_SECOND = 10**9
# What the system says when a step has removed or replaced a path since it was listed.
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)

_Stamp = tuple[int, int, int, int, int]


class _Known(NamedTuple):
    entry: Entry
    stamp: _Stamp | None
    """While a path has this stamp, it is unchanged. None: it must be read to tell."""


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = os.fsencode(root) + b"/"
        self._known: dict[str, _Known] = {}
        self._lock = Lock()

    def restore(self, ask_page: Callable[[int], RestorePage]) -> None:
        """Write a manifest's files, checking each. Nothing else may write here meanwhile.

        A folder that has been used must be unchanged. Only what differs is then fetched or deleted.
        """
        present = {path: known.entry for path, known in self._known.items()}
        try:
            entries = unpack(self._root, ask_page, present)
        except OSError as error:
            raise Unavailable(f"The stored files could not be written back: {error.strerror}.") from None
        now, self._known = time.time_ns(), {}
        for path, entry in entries.items():
            status = os.lstat(self._root + native(path))
            self._known[path] = _Known(entry._replace(blob="", at=0), _settled_stamp(status, now))

    def is_unchanged(self) -> bool:
        """Whether it still holds exactly what was last restored or reported."""
        with SpooledTemporaryFile(MB) as spool:
            packer = Packer(spool)
            found = self._scan(packer)
        if packer.changed or found.keys() != self._known.keys():
            return False
        self._known = found
        return True

    @contextmanager
    def changes(self, ask_forms: AskForms) -> Iterator[Delta | None]:
        """What changed since the last block that ended well. Raises `TooLarge` past a limit.

        While one thread reports a delta, others wait here: deltas reach control in order.
        """
        with self._lock:
            with SpooledTemporaryFile(MB) as spool:
                packer = Packer(spool)
                found = self._scan(packer)
                removed = {
                    path: known.entry.content
                    for path, known in self._known.items()
                    if path not in found or found[path].entry.kind != known.entry.kind
                }
                delta = packer.send(removed, ask_forms) if packer.changed or removed else None
            if delta:
                yield delta
            self._known = found
        if not delta:
            yield None

    def _scan(self, packer: Packer) -> dict[str, _Known]:
        found = {}
        # Listing everything first refuses a folder that is past a limit before any of it is copied.
        for path, status in self._list().items():
            known = self._known.get(path)
            if known and known.stamp == _stamp(status):
                found[path] = known
                continue
            check_path(path)
            with _unless_gone(path):
                found[path] = self._read(path, status, known.entry if known else None, packer)
        return found

    def _list(self) -> dict[str, os.stat_result]:
        listed, size, pending = {}, 0, [""]
        while pending:
            directory = pending.pop()
            for name, status in _children(self._root + native(directory), directory):
                path = directory + name
                if stat.S_ISREG(status.st_mode):
                    check_size(path, status.st_size)
                    size += status.st_size
                elif stat.S_ISDIR(status.st_mode):
                    pending.append(path + "/")
                elif not stat.S_ISLNK(status.st_mode):
                    # A socket or a pipe means nothing without the process that made it.
                    continue
                listed[path] = status
            check_totals(size, len(listed))
        return listed

    def _read(self, path: str, status: os.stat_result, before: Entry | None, packer: Packer) -> _Known:
        location, now = self._root + native(path), time.time_ns()
        if stat.S_ISREG(status.st_mode):
            with open(location, "rb", buffering=0, opener=_open_unfollowed) as file:
                # A step may have replaced it since it was listed.
                status = os.fstat(file.fileno())
                check_size(path, status.st_size)
                entry = Entry("file", status.st_mode & 0o777, status.st_size, _mtime(status))
                entry = packer.add(path, entry, transfer.blocks(file, status.st_size), unless=before)
            return _Known(entry, _settled_stamp(status, now))
        if stat.S_ISDIR(status.st_mode):
            entry = Entry("dir", status.st_mode & 0o777)
        else:
            entry = Entry("link", target=portable(os.readlink(location)))  # noqa: PTH115 (Path would tidy it)
        if entry != before:
            packer.changed[path] = entry
        return _Known(entry, _settled_stamp(status, now))


def _children(location: bytes, path: str) -> list[tuple[str, os.stat_result]]:
    children = []
    with _unless_gone(path), os.scandir(location) as listing:
        for child in listing:
            try:
                children.append((portable(child.name), child.stat(follow_symlinks=False)))
            except FileNotFoundError:
                continue
    return children


@contextmanager
def _unless_gone(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in _GONE:
            raise InvalidInput(f"{path[:200] or '.'!r} cannot be kept: {error.strerror}.") from None


def _open_unfollowed(location: str, flags: int) -> int:
    return os.open(location, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _mtime(status: os.stat_result) -> int:
    return max(-(2**63), min(status.st_mtime_ns, 2**63 - 1))


def _stamp(status: os.stat_result) -> _Stamp:
    return status.st_ctime_ns, status.st_mtime_ns, status.st_size, status.st_mode, status.st_ino


def _settled_stamp(status: os.stat_result, now: int) -> _Stamp | None:
    """The stamp, once any further write must change it: timestamps advance in ticks, some of 2 s."""
    tick = _SECOND // 20 if status.st_ctime_ns % _SECOND else 2 * _SECOND
    return _stamp(status) if status.st_ctime_ns + tick < now else None
