"""`archive.create`, `archive.extract` and `archive.list`."""

import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from shiftdesk.limits import GB
from shiftdesk.steps.actions.archive_formats import (
    DEFAULT_LEVEL,
    FORMATS,
    Member,
    read_members,
    write_members,
)
from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.actions.trees import matches, walk
from shiftdesk.steps.failures import StepFailed

_EXTRACTED_BYTES = 2 * GB
# KeyError is a hard link to nothing; RuntimeError, an encrypted zip or an unknown compression.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, KeyError, RuntimeError)


def create(call: Call) -> None:
    source, destination, format = call.path("source"), call.path("destination"), _format(call)
    level = call.integer("compression_level", DEFAULT_LEVEL)
    if level > 9:
        raise call.invalid("compression_level", "from 0 to 9")
    _check_overwrite(call, destination)
    source.stat()
    # As with tar, `dir` is stored under its name, and `dir/.` without it.
    root = source if call.text("source").rpartition("/")[2] in (".", "..") else source.parent
    found = [source, *(walk(call, source) if source.is_dir() else ())]
    paths = [
        (name, path)
        for path in found
        if path not in (root, destination) and (path.is_symlink() or path.is_file() or path.is_dir())
        if _is_chosen(call, name := path.relative_to(root).as_posix(), os.path.relpath(path, source))
    ]
    if not call.flag("dry_run"):
        destination.parent.mkdir(parents=True, exist_ok=True)
        with call.replacing(destination) as file:
            write_members(call, file, format, level, paths)
    added = sum(path.is_symlink() or path.is_file() for _, path in paths)
    call.report(source=str(source), destination=str(destination), filesAdded=added)


def extract(call: Call) -> None:
    root = (call.path("destination") if call.has("destination") else call.scope.cwd).resolve()
    strip = call.integer("strip_components")
    with _members(call) as members:
        # Everything is checked before anything is written.
        placed = [(member, root.joinpath(*parts)) for member in members if (parts := _parts(member)[strip:])]
        for member, path in placed:
            _check_place(member, path, root)
            if member.kind != "directory":
                _check_overwrite(call, path)
        size = sum(member.size for member, _ in placed)
        if size > _EXTRACTED_BYTES:
            raise StepFailed(f"the archive unpacks to more than the limit of {_EXTRACTED_BYTES // GB} GB")
        for member, path in () if call.flag("dry_run") else placed:
            # Again, since a link that was just made may have changed where this path leads.
            _check_place(member, path, root)
            _unpack(call, member, path)
    count = sum(member.kind != "directory" for member, _ in placed)
    call.report(
        source=str(call.path("source")), destination=str(root), filesExtracted=count, bytesExtracted=size
    )


def list_(call: Call) -> None:
    with _members(call) as members:
        files = [
            {"path": each.name, "size": each.size, "isDir": each.kind == "directory"} for each in members
        ]
    call.report(
        source=str(call.path("source")), files=files, totalFiles=sum(not each["isDir"] for each in files)
    )


@contextmanager
def _members(call: Call) -> Iterator[list[Member]]:
    source = call.path("source")
    try:
        with read_members(call, source) as members:
            yield [member for member in members if _is_chosen(call, PurePosixPath(member.name).as_posix())]
    except _DAMAGE as error:
        raise StepFailed(f"{source} cannot be read as a zip or tar archive: {error}") from None


def _format(call: Call) -> str:
    if call.has("format"):
        return call.choice("format", *FORMATS)
    for format in FORMATS:
        if call.text("destination").lower().endswith(f".{format}"):
            return format
    raise call.invalid(
        "destination", f"a name that ends in one of {', '.join(FORMATS)}, unless format is set"
    )


def _is_chosen(call: Call, *spellings: str) -> bool:
    """A pattern that matches a directory covers what is in it."""
    names = [str(each) for name in spellings for each in (name, *PurePosixPath(name).parents[:-1])]

    def listed(key: str) -> bool:
        return any(matches(name, pattern) for pattern in call.texts(key) for name in names)

    return (not call.texts("include") or listed("include")) and not listed("exclude")


def _parts(member: Member) -> tuple[str, ...]:
    name = PurePosixPath(member.name)
    if name.is_absolute() or ".." in name.parts:
        raise StepFailed(f'archive member "{member.name}" would be written outside the destination')
    if member.kind == "other":
        raise StepFailed(f'archive member "{member.name}" is a device or a pipe: leave it out with `exclude`')
    return name.parts


def _check_place(member: Member, path: Path, root: Path) -> None:
    # After a name, `..` leads wherever a later member points that name.
    climbs_late = os.path.normpath(member.link).count("..") != member.link.count("..")
    reached = (path.parent / member.link if member.link else path).resolve()
    if climbs_late or not (path.parent.resolve().is_relative_to(root) and reached.is_relative_to(root)):
        raise StepFailed(f'archive member "{member.name}" leads outside the destination through a link')


def _check_overwrite(call: Call, path: Path) -> None:
    if os.path.lexists(path) and not call.flag("overwrite"):
        raise StepFailed(f"{path} already exists: set with.overwrite to replace it")


def _unpack(call: Call, member: Member, path: Path) -> None:
    (path if member.kind == "directory" else path.parent).mkdir(parents=True, exist_ok=True)
    if member.kind == "symlink":
        path.unlink(missing_ok=True)
        path.symlink_to(member.link)
    elif member.kind == "file":
        with member.open() as content, call.replacing(path, member.mode & 0o755 | 0o600) as file:
            call.copy(content, file.write)


ACTIONS = {"archive.create": create, "archive.extract": extract, "archive.list": list_}
