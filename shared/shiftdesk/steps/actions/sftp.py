"""`sftp.upload` and `sftp.download`, of a file or a directory. A file is replaced only once it is whole."""

import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from paramiko import SFTPAttributes, SFTPClient, SSHException

from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.actions.ssh_session import connected, patience
from shiftdesk.steps.failures import StepFailed

_READS_AHEAD = 64

# A transfer yields the size of each file that it has copied.
Transfer = Callable[[Call, SFTPClient], Iterator[int]]


def _session(transfer: Transfer, call: Call) -> None:
    with connected(call) as transport, transport.open_session(timeout=patience(call)) as channel:
        channel.settimeout(patience(call))
        channel.invoke_subsystem("sftp")
        sizes = list(transfer(call, SFTPClient(channel)))
    call.report(
        source=call.text("source"), destination=call.text("destination"), files=len(sizes), bytes=sum(sizes)
    )


def _upload(call: Call, sftp: SFTPClient) -> Iterator[int]:
    source, target = call.path("source"), _remote_path(call, "destination")
    if not stat.S_ISDIR(source.stat().st_mode):
        inside = target.endswith("/") or _is_directory(_found(sftp, target))
        target = posixpath.join(target, source.name) if inside else target
        _make_directory(call, sftp, posixpath.dirname(target))
        yield _put(call, sftp, source, target)
        return
    _make_directory(call, sftp, target)
    for path in sorted(source.rglob("*")):
        remote = posixpath.join(target, path.relative_to(source).as_posix())
        if path.is_file():
            yield _put(call, sftp, path, remote)
        elif path.is_dir() and not path.is_symlink():
            _make_directory(call, sftp, remote)
        else:
            call.warn(f"{call.action}: left out {path.name}, which is not a file or a directory")


def _put(call: Call, sftp: SFTPClient, source: Path, target: str) -> int:
    unfinished = posixpath.join(posixpath.dirname(target), f".partial-{os.urandom(6).hex()}")
    old, ours = _found(sftp, target), source.stat()
    with source.open("rb") as content, _about(call, target):
        try:
            with sftp.open(unfinished, "wx") as file:
                # Before any content, so that a private file is never open to others. Some servers refuse.
                with suppress(OSError):
                    file.chmod(stat.S_IMODE((old and old.st_mode) or ours.st_mode))
                file.set_pipelined()
                call.copy(content, file.write)
            # A pipelined write does not report its failure.
            if sftp.stat(unfinished).st_size != content.tell():
                raise OSError("the server did not store all of it")
            (sftp.posix_rename if old else sftp.rename)(unfinished, target)
        except (OSError, StepFailed):
            with suppress(OSError, SSHException):
                sftp.remove(unfinished)
            raise
        return content.tell()


def _download(call: Call, sftp: SFTPClient) -> Iterator[int]:
    source, target = _remote_path(call, "source"), call.path("destination")
    with _about(call, source):
        found = sftp.stat(source)
    if not _is_directory(found) and (call.text("destination").endswith("/") or target.is_dir()):
        target /= posixpath.basename(source)
    yield from _get(call, sftp, source, found, target)


def _get(call: Call, sftp: SFTPClient, source: str, found: SFTPAttributes, target: Path) -> Iterator[int]:
    call.watch.check()
    if not _is_directory(found):
        target.parent.mkdir(parents=True, exist_ok=True)
        mode = (found.st_mode or 0o644) & 0o777 | 0o600
        with call.replacing(target, mode) as file, _about(call, source):
            size = sftp.getfo(source, file, lambda *_: call.watch.check(), True, _READS_AHEAD)
        yield size
        return
    target.mkdir(parents=True, exist_ok=True)
    with _about(call, source):
        entries = sftp.listdir_attr(source)
    for entry in entries:
        if "/" in entry.filename:
            raise StepFailed(f'{call.action}: the server lists "{entry.filename}", which is no file name')
        remote, is_link = posixpath.join(source, entry.filename), stat.S_ISLNK(entry.st_mode or 0)
        real = _found(sftp, remote) if is_link else entry
        if real and (stat.S_ISREG(real.st_mode or 0) or (_is_directory(real) and not is_link)):
            yield from _get(call, sftp, remote, real, target / entry.filename)
        else:
            call.warn(f"{call.action}: left out {remote}, which is not a file or a directory")


def _make_directory(call: Call, sftp: SFTPClient, path: str) -> None:
    if (path := path.rstrip("/")) and not _found(sftp, path):
        _make_directory(call, sftp, posixpath.dirname(path))
        with _about(call, path):
            sftp.mkdir(path)


def _remote_path(call: Call, key: str) -> str:
    """SFTP has no `~`, and its relative paths start at the home directory."""
    if not (path := call.text(key)):
        raise call.invalid(key, "a path")
    return f".{path[1:]}" if path == "~" or path.startswith("~/") else path


def _found(sftp: SFTPClient, path: str) -> SFTPAttributes | None:
    with suppress(FileNotFoundError, PermissionError):
        return sftp.stat(path)
    return None


def _is_directory(found: SFTPAttributes | None) -> bool:
    return found is not None and stat.S_ISDIR(found.st_mode or 0)


@contextmanager
def _about(call: Call, path: str) -> Iterator[None]:
    """A server's errors do not say which file they mean."""
    try:
        yield
    except OSError as error:
        reason = error.strerror or str(error) or "timed out"
        raise StepFailed(f"{call.action}: {call.text('host')}:{path}: {reason}") from None


ACTIONS = {"sftp.upload": partial(_session, _upload), "sftp.download": partial(_session, _download)}
