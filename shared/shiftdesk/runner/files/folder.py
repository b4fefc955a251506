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
import re
import stat
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from operator import attrgetter, itemgetter
from pathlib import Path
from threading import Lock
from typing import IO, NamedTuple

from shiftdesk.base.codec import replace
from shiftdesk.base.errors import InvalidInput, Unavailable
from shiftdesk.protocol.entries import (
    MAX_ENTRIES,
    WORKSPACE_ROOM,
    Delta,
    FileEntry,
    RestorePage,
    Room,
    check_path,
    check_size,
    check_totals,
    native,
    parents,
    portable,
)
from shiftdesk.runner import disk
from shiftdesk.runner.files.packing import LARGE_BYTES, AskForms, Packer
from shiftdesk.runner.files.unpacking import unpack

_SECOND = 10**9
# What the system says when a step has removed or replaced a path since it was listed.
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.EISDIR, errno.ELOOP, errno.EINVAL, errno.ENXIO)
# An action writes a file under such a name until it is whole.
_UNFINISHED = re.compile(r"(?:^|/)\.partial-[0-9a-f]{12}$")

# A stamp is a plain tuple, as one is made for every path after every step.
_Stamp = tuple[int, int, int, int, int]
_stamp: Callable[[os.stat_result], _Stamp] = attrgetter(
    "st_ctime_ns", "st_size", "st_mode", "st_mtime_ns", "st_ino"
)
_CTIME, _SIZE, _MODE = range(3)


class _Known(NamedTuple):
    entry: FileEntry
    stamp: _Stamp | None
    """While a path has this stamp, it is unchanged. None: it must be read to tell."""


class Folder:
    def __init__(
        self,
        root: Path,
        room: Room = WORKSPACE_ROOM,
        in_time: Callable[[], bool] = lambda: True,
        on_packed: Callable[[str, FileEntry, IO[bytes]], None] = lambda path, entry, file: None,
    ) -> None:
        """Once `in_time` says no, only what is quick to store is stored.

        `on_packed` is given each new or changed file, while it is still open.
        """
        self._on_packed = on_packed
        self._room = room
        self._in_time = in_time
        self._root = os.fsencode(root) + b"/"
        self._known: dict[str, _Known] = {}
        self._lock = Lock()

    def restore(self, ask_page: Callable[[int], RestorePage]) -> None:
        """Write a manifest's files, checking each. Nothing else may write here meanwhile.

        A folder that has been used must be unchanged. Only what differs is then fetched or deleted.
        """
        present = self.entries()
        try:
            entries = unpack(self._root, ask_page, present)
        except OSError as error:
            # Another runner of this kind would have no more room, so this is not tried again.
            if error.errno in disk.FULL:
                raise InvalidInput(f"The stored files could not be written back: {disk.full()}.") from None
            raise Unavailable(f"The stored files could not be written back: {error.strerror}.") from None
        if large := [path for path, entry in entries.items() if entry.size >= LARGE_BYTES]:
            _let_settle(max(os.lstat(self._root + native(path)).st_ctime_ns for path in large))
        now, self._known = time.time_ns(), {}
        for path, entry in entries.items():
            status = os.lstat(self._root + native(path))
            self._known[path] = _Known(replace(entry, blob="", at=0), _settled(_stamp(status), now))

    def entries(self) -> dict[str, FileEntry]:
        """Return what was last restored or reported."""
        return {path: known.entry for path, known in self._known.items()}

    def is_still_empty(self) -> bool:
        """Return whether it neither held nor holds anything, which is much quicker to tell than changes."""
        try:
            return not (self._known or os.listdir(self._root))  # noqa: PTH208 (bytes)
        except OSError:
            return False

    def is_unchanged(self) -> bool:
        """Return whether it still holds exactly what was last restored or reported."""
        packer = Packer(lambda _: {}, lambda: True)
        found = self._scan(packer, None)
        if packer.changed or found.keys() != self._known.keys():
            return False
        self._known = found
        return True

    @contextmanager
    def changes(self, ask_forms: AskForms, left_out: dict[str, str] | None = None) -> Iterator[Delta | None]:
        """Give what changed since the last block that ended well.

        A path that cannot be stored raises `InvalidInput`. Given `left_out`, it counts as deleted
        instead, and the reason is put there. While one thread reports a delta, others wait here: deltas
        reach control in order.
        """
        with self._lock:
            packer = Packer(ask_forms, self._in_time)
            found = self._scan(packer, left_out)
            inline = packer.flush()
            for path, why in packer.unsent.items():
                with _keeping(path, left_out):
                    del found[path]
                    raise InvalidInput(why)
            known = self._known
            retyped = (
                path
                for path, entry in packer.changed.items()
                if path in known and known[path].entry.kind != entry.kind
            )
            gone = (known.keys() - found.keys()).union(retyped)
            removed = {path: known[path].entry.content for path in sorted(gone)}
            delta = packer.delta(inline, removed) if packer.changed or removed else None
            if delta:
                yield delta
            self._known = found
        if not delta:
            yield None

    def _scan(self, packer: Packer, left_out: dict[str, str] | None) -> dict[str, _Known]:
        found, unsure = {}, []
        # Listing everything first finds what is past a limit before any of it is read.
        for path, stamp in self._list(left_out).items():
            known = self._known.get(path)
            if known and known.stamp == stamp:
                found[path] = known
            elif not _UNFINISHED.search(path):
                unsure.append((path, stamp, known.entry if known else None))
        # If time or budget runs out, it is the large files that are lost.
        for path, stamp, before in sorted(unsure, key=lambda each: each[1][_SIZE]):
            with _keeping(path, left_out):
                check_path(path)
                found[path] = self._read(path, stamp, before, packer)
        return found

    def _list(self, left_out: dict[str, str] | None) -> dict[str, _Stamp]:
        listed: dict[str, _Stamp] = {}
        pending = [""]
        while pending:
            directory = pending.pop()
            with _keeping(directory, left_out):
                children = _children(self._root, directory)
                for path in [path for path, stamp in children.items() if not stat.S_ISREG(stamp[_MODE])]:
                    if stat.S_ISDIR(children[path][_MODE]):
                        pending.append(f"{path}/")
                    # A socket or a pipe means nothing without the process that made it.
                    elif not stat.S_ISLNK(children[path][_MODE]):
                        del children[path]
                listed |= children
            while len(listed) > MAX_ENTRIES:
                crowded = _most_crowded(listed)
                with _keeping(crowded, left_out):
                    check_totals(0, len(listed))
                listed = {path: stamp for path, stamp in listed.items() if not path.startswith(crowded)}
                pending = [path for path in pending if not path.startswith(crowded)]
        if sum(map(itemgetter(_SIZE), listed.values())) > self._room.file:
            self._drop_largest(listed, left_out)
        return listed

    def _drop_largest(self, listed: dict[str, _Stamp], left_out: dict[str, str] | None) -> None:
        """Take out the largest files until the rest are within the limits."""
        sizes = {path: stamp[_SIZE] for path, stamp in listed.items() if stat.S_ISREG(stamp[_MODE])}
        total = sum(sizes.values())
        for largest in sorted(sizes, key=sizes.__getitem__, reverse=True):
            with _keeping(largest, left_out):
                check_size(largest, sizes[largest], self._room)
                check_totals(total, 0, self._room)
                break
            total -= sizes[largest]
            del listed[largest]

    def _read(self, path: str, stamp: _Stamp, before: FileEntry | None, packer: Packer) -> _Known:
        if stamp[_SIZE] >= LARGE_BYTES:
            _let_settle(stamp[_CTIME])
        location, now = self._root + native(path), time.time_ns()
        if stat.S_ISREG(stamp[_MODE]):
            with open(location, "rb", buffering=0, opener=_open_unfollowed) as file:
                # A step may have replaced it since it was listed.
                status = os.fstat(file.fileno())
                check_size(path, status.st_size, self._room)
                entry = FileEntry("file", status.st_mode & 0o777, status.st_size, _mtime(status))
                entry = packer.add(path, entry, file, unless=before)
                if entry != before:
                    self._on_packed(path, entry, file)
            return _Known(entry, _settled(_stamp(status), now))
        if stat.S_ISDIR(stamp[_MODE]):
            entry = FileEntry("dir", stamp[_MODE] & 0o777)
        else:
            entry = FileEntry("link", target=portable(os.readlink(location)))  # noqa: PTH115 (Path would tidy it)
        if entry != before:
            packer.changed[path] = entry
        return _Known(entry, _settled(stamp, now))


def _children(root: bytes, directory: str) -> dict[str, _Stamp]:
    """Return the stamp of each path in a directory. With its descriptor, the system walks no path again."""
    children, descriptor = {}, os.open(root + native(directory), os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in os.listdir(descriptor):  # noqa: PTH208 (Path takes no descriptor)
            path = directory + (name if name.isascii() else portable(os.fsencode(name)))
            try:
                children[path] = _stamp(os.lstat(name, dir_fd=descriptor))
            except FileNotFoundError:
                continue
    finally:
        os.close(descriptor)
    return children


def _most_crowded(paths: Collection[str]) -> str:
    """Return the deepest directory that holds most of the paths, or else the one that holds the most."""
    counts = Counter(parent + "/" for path in paths for parent in parents(path))
    most = [directory for directory, count in counts.items() if 2 * count > len(paths)]
    loose = sum("/" not in path for path in paths)
    if most or (counts and 2 * loose <= len(paths)):
        return max(most, key=len) if most else counts.most_common(1)[0][0]
    return ""


@contextmanager
def _keeping(path: str, left_out: dict[str, str] | None) -> Iterator[None]:
    """Pass over a path that is gone. One that cannot be stored is an error, or goes in `left_out`."""
    try:
        try:
            yield
        except OSError as error:
            if error.errno not in _GONE:
                raise InvalidInput(f"{path[:200] or '.'!r} cannot be kept: {error.strerror}.") from None
    except InvalidInput as refusal:
        if left_out is None:
            raise
        left_out[path or "."] = refusal.message


def _open_unfollowed(location: str, flags: int) -> int:
    return os.open(location, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


def _mtime(status: os.stat_result) -> int:
    return max(-(2**63), min(status.st_mtime_ns, 2**63 - 1))


def _settled(stamp: _Stamp, now: int) -> _Stamp | None:
    """Return the stamp, once any further write must change it."""
    return stamp if stamp[_CTIME] + _tick(stamp[_CTIME]) < now else None


def _let_settle(changed_ns: int) -> None:
    """Wait for a stamp that can be trusted, which is quicker than reading a large file once more."""
    tick = _tick(changed_ns)
    time.sleep(min(max(changed_ns + tick - time.time_ns(), 0), tick) / _SECOND)


def _tick(timestamp_ns: int) -> int:
    """Timestamps advance in ticks, some of 2 s."""
    return _SECOND // 20 if timestamp_ns % _SECOND else 2 * _SECOND
