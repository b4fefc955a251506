"""A run's artifacts: listing them, reading them, and links that download them straight from storage.

Whoever may read the run is given its artifacts with its secrets masked, from the copies that its runner
makes. Only an author, who can reach the secrets anyway, may have a file as it was written.
"""

import base64
import codecs
import unicodedata
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, islice
from typing import Literal, NamedTuple

from shiftdesk.base import cursors, uris
from shiftdesk.base.cache import cached_property
from shiftdesk.base.clock import MINUTE, rfc3339
from shiftdesk.base.errors import Conflict, InvalidInput, NotFound, TooLarge
from shiftdesk.base.limits import KB, MB, spelled
from shiftdesk.base.threads import side_by_side
from shiftdesk.files import media
from shiftdesk.files.store import FileStore
from shiftdesk.language import dotenv
from shiftdesk.protocol.entries import FileEntry, alias_key
from shiftdesk.runs.reading import View
from shiftdesk.runs.report import Reply, present
from shiftdesk.runs.store import RunStore
from shiftdesk.text import sizes

LINK_SECONDS = 15 * MINUTE
READ_BYTES = 1 * MB
"""The most of a file that one reply holds as an image or in base64."""
TEXT_BYTES = 200_000
"""The same for text, whose escapes can make it six times as long."""
_PER_PAGE = 100
_LINKS_AT_ONCE = 100
_LINKED_BYTES = 32 * MB
"""A link may take a copy of its file, and one request has time for this much."""
_CHILDREN_EXAMINED = 200
_SNIFFED_BYTES = 10 * KB


class _Shown(NamedTuple):
    """Where the bytes are that a caller is given for a path."""

    manifest: str
    path: str
    entry: FileEntry
    state: Literal["", "masked", "withheld"]


class Artifacts:
    def __init__(self, view: View) -> None:
        self._view = view
        self._run = view.run
        self._store = FileStore(view.backend, f"{view.run.prefix}downloads/")

    def listing(self, *, prefix: str = "", per_page: int | None = None, cursor: str = "") -> Reply:
        """List the files under `prefix`, by path. A root run also names its children that have some.

        With no `per_page` it gives what a model can afford, and `nextCursor` always leads on.
        """
        folder = f"{prefix.strip('/')}/".removeprefix("/")
        paths = [path for path in self._files if f"{path}/".startswith(folder)]
        after: int | str = cursors.decode(cursor, self._run.uid, folder) if cursor else 0
        start = len(paths) if isinstance(after, str) else after
        files = [self._described(path) for path in paths[start : start + (per_page or _PER_PAGE)]]
        children, more_children = list[dict[str, str]](), ""
        if start + len(files) >= len(paths) and not (folder or self._run.parent):
            children, more_children = self._children(after if isinstance(after, str) else "")
        total_size = sum(self._original(path).entry.size for path in paths)

        def build(count: int) -> Reply:
            shown, others = files[:count], children[: max(count - len(files), 0)]
            onward: int | str | None = more_children or None
            if start + len(shown) < len(paths) or (children and not others):
                onward = start + len(shown)
            elif len(others) < len(children):
                onward = others[-1]["dagRunId"]
            following = None if onward is None else cursors.encode(onward, self._run.uid, folder)
            return {
                "items": shown,
                "total": len(paths),
                "totalBytes": total_size,
                "hasMore": following is not None,
                **present(nextCursor=following, subRuns=others),
            }

        room = 2 * MB if per_page else sizes.DEFAULT_BYTES
        return sizes.most(build, len(files) + len(children), room, least=1)

    def with_link(
        self, path: str, *, offset: int = 0, limit: int | None = None, original: bool = False
    ) -> Reply:
        """Return a file's `preview` together with its `link`."""
        link = self.link(path, original=original)
        return self.preview(path, offset=offset, limit=limit, room=sizes.cost(link)) | link

    def preview(self, path: str, *, offset: int = 0, limit: int | None = None, room: int = 0) -> Reply:
        """Describe a file and give some of its text: `limit` bytes, or else what a model can afford.

        `room` is what the caller will add to the reply.
        """
        path = self._resolve(path)
        described, shown = self._described(path), self._shown(path)
        if shown.state == "withheld":
            return described | {"kind": "binary"}
        data = self._read(shown, offset, min(limit or _SNIFFED_BYTES, TEXT_BYTES))
        if not offset and (kind := media.image_type(data)):
            return described | {"kind": "image", "mimeType": kind}
        try:
            # A character that the limit cuts in two is left for the next read.
            text = codecs.getincrementaldecoder("utf-8")().decode(
                data, offset + len(data) >= shown.entry.size
            )
        except UnicodeDecodeError:
            text = "\0"
        if "\0" in text:
            return described | {"kind": "binary"}

        def build(length: int) -> Reply:
            end = offset + len(text[:length].encode())
            onward = {"hasMore": True, "nextOffset": end} if end < shown.entry.size else {"hasMore": False}
            content = text[:length] if offset else text[:length].removeprefix("\ufeff")
            return described | {"kind": "text", "content": content, **onward}

        return (
            build(len(text)) if limit else sizes.most(build, len(text), sizes.DEFAULT_BYTES - room, least=1)
        )

    def encoded(self, path: str, *, offset: int = 0, limit: int | None = None) -> Reply:
        """Describe a file, and give some of its bytes in base64."""
        path = self._resolve(path)
        shown = self._given(path)
        data = self._read(shown, offset, min(limit or READ_BYTES, READ_BYTES))
        end = offset + len(data)
        onward = {"hasMore": True, "nextOffset": end} if end < shown.entry.size else {"hasMore": False}
        return self._described(path) | {"base64": base64.b64encode(data).decode(), **onward}

    def whole(self, path: str, most: int = READ_BYTES) -> bytes:
        shown = self._given(self._resolve(path))
        if shown.entry.size > most:
            raise TooLarge(
                f"{path!r} has {spelled(shown.entry.size)}, and the limit here is {spelled(most)}. "
                "Download it from the url that dagu_read gives for it."
            )
        return self._read(shown, 0, most)

    def link(self, path: str, *, original: bool = False) -> Reply:
        """Return an address that a browser saves the file from, and never renders.

        A withheld file has none. The `original` may hold secrets, so it is for authors alone.
        """
        path, bucket = self._resolve(path), self._view.backend.bucket
        shown = self._original(path) if original else self._shown(path)
        if shown.state == "withheld":
            return {}
        key = shown.entry.blob
        if not key.endswith(shown.entry.sha256):
            # It shares its blob, and an address would give the other files away. The copy goes with the run.
            key = f"{self._run.prefix}downloads/{shown.entry.sha256}"
            try:
                bucket.size(key)
            except NotFound:
                bucket.put(key, self._read(shown, 0, shown.entry.size))
        return {
            "url": bucket.download_url(key, LINK_SECONDS, path.rpartition("/")[2].replace("\0", "%")),
            "expiresAt": rfc3339(self._view.backend.clock() + LINK_SECONDS),
            "size": shown.entry.size,
            "sha256": shown.entry.sha256,
        }

    def links(self, paths: Sequence[str], *, original: bool = False) -> list[Reply]:
        """Return the `link` of the first few paths, at least one. A file that has gone has an `error`."""

        def linked(path: str) -> Reply:
            try:
                return self.link(path, original=original)
            except (NotFound, Conflict) as refusal:
                return {"error": refusal.message}

        first = paths[:_LINKS_AT_ONCE]
        totals = accumulate(self._original(path).entry.size if path in self._files else 0 for path in first)
        return side_by_side(linked, first[: max(bisect_right(list(totals), _LINKED_BYTES), 1)])

    @cached_property
    def _stored(self) -> dict[str, FileEntry]:
        """A link is left out, since it is never followed."""
        return {path: entry for path, entry in self._entries("artifacts").items() if entry.kind == "file"}

    @cached_property
    def _files(self) -> dict[str, str]:
        """Each stored path, by the one that people see, in which secrets are masked."""
        aliases = {key: entry.target for key, entry in self._copies.items() if entry.kind == "link"}
        files: dict[str, str] = {}
        for path in self._stored:
            shown = aliases.get(alias_key(path), path) if aliases else path
            while shown != path and (shown in files or shown in self._stored):
                shown += f"-{len(files)}"
            files[shown] = path
        return files

    @cached_property
    def _copies(self) -> dict[str, FileEntry]:
        return self._entries("masked")

    @cached_property
    def _unchecked(self) -> bool:
        """Whether a masked copy may be missing. A runner of format 1 made none."""
        state = self._view.state
        lost = any(path.startswith("masked:") for path in state.progress.unsaved)
        if lost or "masked" in self._run.manifests:
            return lost
        read = state.progress.prepared
        return bool(
            state.secret_keys or (read and (read.credentials or dotenv.credentials_among(read.dotenv)))
        )

    def _entries(self, folder: str) -> dict[str, FileEntry]:
        try:
            return dict(self._store.entries(self._run.manifests.get(folder)))
        except NotFound:
            raise _changed() from None

    def _resolve(self, path: str) -> str:
        """Return a path's stored spelling. An archive that macOS made spells Korean names another way."""
        path = path.removeprefix("./")
        if path in self._files:
            return path
        composed = unicodedata.normalize("NFC", path)
        for name in self._files:
            if unicodedata.normalize("NFC", name) == composed:
                return name
        advice = "List them without a path, or a folder's with prefix."
        raise NotFound(f"The run has no artifact {path[:200]!r}. {advice}", field="path")

    def _original(self, path: str) -> _Shown:
        stored = self._files[path]
        return _Shown(self._run.manifests["artifacts"], stored, self._stored[stored], "")

    def _shown(self, path: str) -> _Shown:
        original = self._original(path)
        if (copy := self._copies.get(original.entry.sha256)) and copy.size:
            return _Shown(self._run.manifests["masked"], original.entry.sha256, copy, "masked")
        return original._replace(state="withheld") if copy or self._unchecked else original

    def _given(self, path: str) -> _Shown:
        if (shown := self._shown(path)).state == "withheld":
            raise InvalidInput(f"{path!r} is withheld. {self._why_withheld()}", field="path")
        return shown

    def _why_withheld(self) -> str:
        held = "It holds a secret, or is an archive that could not be searched for one"
        why = "It may hold a secret, and has no masked copy" if self._unchecked else held
        return f"{why}. With the scope mcp, original=true gives a link to it."

    def _described(self, path: str) -> Reply:
        shown = self._shown(path)
        return {
            "path": path,
            "size": shown.entry.size,
            "mimeType": media.mime_type(path),
            "modifiedAt": rfc3339(max(self._original(path).entry.mtime_ns // 10**9, 0)),
            **present(
                masked=shown.state == "masked", withheld=shown.state == "withheld" and self._why_withheld()
            ),
        }

    def _read(self, shown: _Shown, start: int, length: int) -> bytes:
        try:
            return self._store.read(shown.manifest, shown.path, start, length)
        except NotFound:
            raise _changed() from None

    def _children(self, after: str) -> tuple[list[dict[str, str]], str]:
        """Return those of the next children, at any depth, that have artifacts, and where to go on."""
        plan = self._view.state.plan
        if not any(step.child or step.foreach for step in (*plan.steps, *plan.handlers.values())):
            return [], ""
        family = self._view.backend.service(RunStore).children(self._run.ref, after, _CHILDREN_EXAMINED + 1)
        examined = list(islice(family, _CHILDREN_EXAMINED + 1))
        found = [
            {"dagRunId": child.id, "dagName": child.name, "uri": uris.artifacts(child.ref.uri)}
            for child in examined[:_CHILDREN_EXAMINED]
            if "artifacts" in child.manifests
        ]
        return found, examined[-2].id if len(examined) > _CHILDREN_EXAMINED else ""


def _changed() -> Conflict:
    return Conflict("The run's artifacts changed, or were deleted, while they were read. Read them again.")
