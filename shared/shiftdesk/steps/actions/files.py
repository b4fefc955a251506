"""`file.*`, and `artifact.*`, which is the same inside the run's artifacts."""

import os
import re
import shutil
import stat
from pathlib import Path
from typing import Any

from shiftdesk.clock import rfc3339
from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.actions.trees import matches, walk
from shiftdesk.steps.documents import read_text
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.streams import artifact_path

_TYPES = {stat.S_IFREG: "file", stat.S_IFDIR: "directory", stat.S_IFLNK: "symlink"}


def read(call: Call) -> None:
    path, limit = _path(call), call.integer("max_bytes")
    if call.flag("missing_ok") and not path.exists():
        return
    if limit and path.stat().st_size > limit:
        raise StepFailed(f"{path} is larger than with.max_bytes ({limit})")
    if call.choice("format", "raw", "text", "json") == "json":
        call.report(**_described(call, path), content=read_text(path))
        return
    with path.open("rb") as file:
        call.copy(file, call.write)


def write(call: Call) -> None:
    path, mode, text = _path(call), _mode(call), call.text("content")
    content = (call.scope.masker.text(text) if _is_artifact(call) else text).encode(errors="replace")
    created = not path.exists()
    if _clear_to_write(call, path):
        with call.replacing(path.resolve(), mode) as file:
            file.write(content)
    _report(call, path=_shown(call, path), bytes=len(content), created=created)


def stat_(call: Call) -> None:
    path = _path(call)
    if call.flag("missing_ok") and not os.path.lexists(path):
        call.report(path=str(path), exists=False)
    else:
        call.report(**_described(call, path), exists=True)


def list_(call: Call) -> None:
    root, pattern, with_directories = _path(call), call.text("pattern", "*"), call.flag("include_dirs")
    absent = call.flag("missing_ok") and not root.exists()
    entries = [
        _described(call, path)
        for path in (() if absent else walk(call, root, call.flag("recursive")))
        if matches(path.relative_to(root).as_posix(), pattern)
        and (with_directories or not _is_directory(path))
    ]
    call.report(
        path=_shown(call, root), entries=entries, files=sum(each["type"] == "file" for each in entries)
    )


def mkdir(call: Call) -> None:
    path, mode = _path(call), _mode(call)
    created = not path.is_dir()
    if not call.flag("dry_run"):
        path.mkdir(0o777 if mode is None else mode, parents=True, exist_ok=True)
    _report(call, path=str(path), created=created)


def delete(call: Call) -> None:
    path = _path(call)
    if call.flag("missing_ok") and not os.path.lexists(path):
        _report(call, path=str(path), deleted=False)
        return
    is_directory = _is_directory(path)
    if is_directory and path.resolve() == Path(path.anchor):
        raise StepFailed("file.delete will not delete the root directory")
    if is_directory and not call.flag("recursive") and any(path.iterdir()):
        raise StepFailed(f"{path} is a directory that is not empty: set with.recursive")
    if not call.flag("dry_run"):
        shutil.rmtree(path) if is_directory else path.unlink()
    _report(call, path=str(path), deleted=not call.flag("dry_run"))


def copy(call: Call) -> None:
    source, destination = _ends(call)
    if source.is_dir() and not call.flag("recursive"):
        raise StepFailed(f"{source} is a directory: set with.recursive")

    def copy_file(old: str | Path, new: str | Path) -> None:
        with Path(old).open("rb") as content, call.replacing(Path(new), Path(old).stat().st_mode) as file:
            call.copy(content, file.write)

    if _clear_to_write(call, destination):
        if source.is_dir():
            shutil.copytree(source, destination, symlinks=True, copy_function=copy_file, dirs_exist_ok=True)
        else:
            copy_file(source, destination)
    _report(call, source=str(source), destination=str(destination))


def move(call: Call) -> None:
    source, destination = _ends(call)
    if destination.is_dir():
        raise StepFailed(f"{destination} is a directory: name the new path in full, or delete it first")
    if _clear_to_write(call, destination):
        shutil.move(source, destination)
    _report(call, source=str(source), destination=str(destination))


def _is_artifact(call: Call) -> bool:
    return call.action.startswith("artifact.")


def _is_directory(path: Path) -> bool:
    return stat.S_ISDIR(path.lstat().st_mode)


def _path(call: Call) -> Path:
    return artifact_path(call.scope, call.text("path")) if _is_artifact(call) else call.path("path")


def _shown(call: Call, path: Path) -> str:
    return str(path.relative_to(artifact_path(call.scope, "")) if _is_artifact(call) else path)


def _ends(call: Call) -> tuple[Path, Path]:
    source, destination = call.path("source"), call.path("destination")
    if destination.resolve().is_relative_to(source.resolve(strict=True)):
        raise StepFailed(f"{destination} is {source} itself, or inside it")
    return source, destination


def _mode(call: Call) -> int | None:
    if call.has("mode") and not re.fullmatch(r"(0o?)?[0-7]{3,4}", call.text("mode")):
        raise call.invalid("mode", "octal, such as 0644")
    return int(call.text("mode"), 8) if call.has("mode") else None


def _clear_to_write(call: Call, path: Path) -> bool:
    """Refuses a write that was not asked for, and makes its directory. False in a dry run."""
    if os.path.lexists(path) and not call.flag("overwrite"):
        raise StepFailed(f"{_shown(call, path)} already exists: set with.overwrite to replace it")
    if not (path.parent.is_dir() or call.flag("create_dirs", _is_artifact(call))):
        raise StepFailed(f"the directory {path.parent} does not exist: set with.create_dirs")
    if not call.flag("dry_run"):
        path.parent.mkdir(parents=True, exist_ok=True)
    return not call.flag("dry_run")


def _described(call: Call, path: Path) -> dict[str, Any]:
    status = path.lstat()
    return {
        "path": _shown(call, path),
        "name": path.name,
        "type": _TYPES.get(stat.S_IFMT(status.st_mode), "other"),
        "isDir": stat.S_ISDIR(status.st_mode),
        "size": status.st_size,
        "mode": f"{stat.S_IMODE(status.st_mode):04o}",
        "modTime": rfc3339(status.st_mtime),
    }


def _report(call: Call, **facts: Any) -> None:
    call.report(**facts, **({"dryRun": True} if call.flag("dry_run") else {}))


_SHARED = {"read": read, "write": write, "list": list_}
_FILES_ONLY = {"stat": stat_, "mkdir": mkdir, "delete": delete, "copy": copy, "move": move}
ACTIONS = {f"file.{verb}": action for verb, action in (_SHARED | _FILES_ONLY).items()}
ACTIONS |= {f"artifact.{verb}": action for verb, action in _SHARED.items()}
