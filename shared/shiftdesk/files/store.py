"""Snapshots in S3. A manifest is an immutable object, known by its key; None is the empty one.

    store = FileStore(backend, f"files/{workspace_id}/{run}/")
    store.upload_forms(sizes)                   # for a runner's `Folder.changes`
    manifest = store.apply(manifest, delta)     # a conditional write of the row commits it
    store.restore_page(manifest, position)      # for a runner's `Folder.restore`

When that write loses a race, apply the same delta to the winner's manifest: the two merge.

A store writes only under its prefix, but can begin from any manifest. So a run that starts from the
manifest of the imported scripts copies nothing. A manifest key must never come from a runner.

A manifest is a JSON object of entries by path. One of many entries may instead be a `_Layer`, which says
only how it differs from such an object, so that a small change stores little.
"""

import hashlib
import math
import os
import zlib
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from typing import IO, Any, NamedTuple, cast

from shiftdesk.aws.backend import Backend
from shiftdesk.base import codec
from shiftdesk.base.cache import Cache, cached_property
from shiftdesk.base.clock import MINUTE
from shiftdesk.base.codec import ArrayRecord, replace
from shiftdesk.base.errors import Conflict, InvalidInput, NotFound, Unavailable
from shiftdesk.base.limits import MB
from shiftdesk.files import deltas
from shiftdesk.protocol.entries import (
    MAX_ENTRIES,
    PACK_BYTES,
    WORKSPACE_ROOM,
    Delta,
    FileEntry,
    Form,
    RestorePage,
    Room,
    check_path,
    check_size,
    parents,
)

_URL_SECONDS = 15 * MINUTE
_PAGE_BYTES = 2 * MB
_LAYERED_ENTRIES = 200
_CHECKED_SINGLY = 4


class NewFile(NamedTuple):
    data: bytes
    mode: int | None = None
    """None keeps the mode of the file that it replaces."""


class _Layer(ArrayRecord, frozen=True):
    base: str
    changes: dict[str, FileEntry | None]
    """None is a path that the base has, and this manifest lacks."""


class _Manifest:
    def __init__(self, entries: dict[str, FileEntry], layer: _Layer) -> None:
        """A whole manifest is its own base, and its entries are in order."""
        self.entries = entries
        self.layer = layer

    @cached_property
    def in_order(self) -> dict[str, FileEntry]:
        """A commit has no need of this, and sorting would be most of its work."""
        return _in_order(self.entries) if self.layer.changes else self.entries


def _manifests(backend: Backend) -> Cache[str, _Manifest]:
    return Cache(MAX_ENTRIES + 1)


class FileStore:
    def __init__(self, backend: Backend, prefix: str, room: Room = WORKSPACE_ROOM, bases: str = "") -> None:
        """A new manifest may build on one under `bases`. Whoever deletes there must spare `needs`."""
        self._room = room
        self._bases = bases
        self._bucket = backend.bucket
        self._clock = backend.clock
        self._prefix = prefix
        self._manifests = backend.service(_manifests)

    def upload_forms(self, sizes: Mapping[str, int]) -> dict[str, Form]:
        """Return a form for each blob that a runner names. S3 takes only those very bytes through it."""
        deltas.check_sizes(sizes, self._room)
        forms: dict[str, Form] = {}
        for digest, size in sizes.items():
            checksum = b64encode(bytes.fromhex(digest)).decode()
            fields = {"x-amz-checksum-algorithm": "SHA256", "x-amz-checksum-sha256": checksum}
            form = self._bucket.upload_form(
                self._prefix + digest, _URL_SECONDS, range(size, size + 1), fields
            )
            forms[digest] = {"url": form["url"], "fields": form["fields"]}
        return forms

    def apply(self, manifest: str | None, delta: Delta) -> str:
        """Return the manifest after a runner's `Delta`. Applying one twice changes nothing more."""
        deltas.check(delta, self._room)
        self._check_uploaded(delta.uploaded)
        sizes, inline = delta.sizes, dict(delta.inline)
        del sizes[delta.listing]
        listing = inline.pop(delta.listing, None) or self._bucket.get(self._prefix + delta.listing)
        changes = deltas.parse_listing(listing, sizes, self._room)
        return self._commit(manifest, changes.changed, changes.removed, inline)

    def restore_page(self, manifest: str | None, position: int = 0) -> RestorePage:
        """Return the entries from `position`, which is 0 or an earlier page's `next`."""
        page: RestorePage = {"entries": {}, "urls": {}, "next": None}
        ordered = sorted(self.entries(manifest).items(), key=lambda item: item[1].blob)
        room = _PAGE_BYTES
        for number, (path, entry) in enumerate(ordered[position:], position):
            if room <= 0:
                page["next"] = number
                break
            page["entries"][path] = entry
            room -= len(codec.dumps([path, entry]))
            if entry.blob and entry.blob not in page["urls"]:
                url = page["urls"][entry.blob] = self._bucket.download_url(entry.blob, _URL_SECONDS)
                room -= len(entry.blob) + len(url)
        return page

    def entries(self, manifest: str | None) -> Mapping[str, FileEntry]:
        """Return every file, directory and link, in the order of their paths."""
        return {} if manifest is None else self._load(manifest).in_order

    def needs(self, manifest: str) -> set[str]:
        """Return the keys of the objects that a manifest cannot be restored without."""
        loaded = self._load(manifest)
        return {manifest, loaded.layer.base, *(entry.blob for entry in loaded.entries.values())}

    def file(self, manifest: str | None, path: str) -> FileEntry:
        """Return the regular file at `path`. A link is not followed."""
        check_path(path)
        entry = self.entries(manifest).get(path)
        if entry is None:
            raise NotFound(f"There is no file {path!r}.", field="path")
        if entry.kind != "file":
            kind = "directory" if entry.kind == "dir" else "link"
            raise InvalidInput(f"{path!r} is a {kind}. Name a regular file.", field="path")
        return entry

    def read(self, manifest: str | None, path: str, start: int = 0, length: int | None = None) -> bytes:
        """Return a file, or `length` bytes of it from `start`."""
        entry = self.file(manifest, path)
        length = entry.size - start if length is None else min(length, entry.size - start)
        if start < 0 or length <= 0:
            return b""
        data = self._bucket.get(entry.blob, entry.at + start, length)
        return _whole(path, entry, data) if length == entry.size else data

    def contents(self, manifest: str | None) -> Iterator[tuple[str, NewFile]]:
        """Yield every regular file, in no set order, with one request for each blob."""
        files = sorted((entry.blob, path, entry) for path, entry in self.entries(manifest).items())
        for blob, members in groupby(files, itemgetter(0)):
            data = self._bucket.get(blob) if blob else b""
            for _, path, entry in members:
                if entry.kind == "file":
                    content = _whole(path, entry, data[entry.at : entry.at + entry.size])
                    yield path, NewFile(content, entry.mode)

    def write(self, manifest: str | None, files: Mapping[str, NewFile]) -> str:
        """Return the manifest with these files written, and their directories made."""
        entries, now = self.entries(manifest), int(self._clock() * 10**9)
        changed, blobs = {}, {}
        for pack in _packs(files):
            data = b"".join(file.data for file in pack.values())
            digest, at = hashlib.sha256(data).hexdigest(), 0
            for path, (content, mode) in pack.items():
                check_writable(path, entries, files)
                if mode is None:
                    mode = entries[path].mode if path in entries and entries[path].kind == "file" else 0o644
                entry = FileEntry(
                    "file", mode & 0o777, len(content), now, hashlib.sha256(content).hexdigest()
                )
                changed[path] = replace(entry, blob=digest, at=at) if content else entry
                at += len(content)
            if data:
                blobs[digest] = data
        return self._commit(manifest, changed, {}, blobs)

    def gather(self, files: Mapping[str, FileEntry]) -> str:
        """Return a manifest of files from other manifests, under any paths. No content is copied."""
        return self._save(deltas.merge({}, files, {}, self._room).entries)

    def keep(self, file: IO[bytes]) -> FileEntry:
        """Store a file of any size, without holding it in memory. `add_kept` gives it a path."""
        file.seek(0)
        digest, size = hashlib.file_digest(cast(Any, file), "sha256").hexdigest(), file.seek(0, os.SEEK_END)
        entry = FileEntry("file", 0o644, size, int(self._clock() * 10**9), digest)
        if not size:
            return entry
        file.seek(0)
        self._bucket.put(self._prefix + entry.sha256, file)
        return replace(entry, blob=entry.sha256)

    def add_kept(self, manifest: str | None, path: str, entry: FileEntry) -> str:
        """Return the manifest with a kept file at `path`."""
        check_writable(path, self.entries(manifest), {})
        return self._commit(manifest, {path: entry}, {}, {})

    def remove(self, manifest: str | None, path: str) -> str:
        """Return the manifest without `path` and all that is under it."""
        entries = self.entries(manifest)
        if path not in entries:
            raise NotFound(f"There is no file or directory {path[:200]!r}.", field="path")
        removed = {name: entries[name].content for name in entries if f"{name}/".startswith(f"{path}/")}
        return self._commit(manifest, {}, removed, {})

    def download_url(self, manifest: str | None, path: str, seconds: int) -> str:
        """Return a presigned address of one file, which a browser saves under its name."""
        return self._bucket.download_url(self.object_of(manifest, path), seconds, path.rpartition("/")[2])

    def object_of(self, manifest: str | None, path: str) -> str:
        """Return the key of an object that holds this file alone."""
        entry = self.file(manifest, path)
        if entry.blob.endswith(entry.sha256):
            return entry.blob
        # It shares its blob, and an address would give the other files away.
        return self._prefix + self._bucket.put_immutable(self._prefix, self.read(manifest, path))

    def _check_uploaded(self, sizes: Mapping[str, int]) -> None:
        with suppress(NotFound):
            # Where each snapshot has a prefix of its own, one listing tells of a thousand blobs.
            if self._bases and len(sizes) > _CHECKED_SINGLY:
                found = {stored.key: stored.size for stored in self._bucket.objects(self._prefix)}
            else:
                found = {self._prefix + digest: self._bucket.size(self._prefix + digest) for digest in sizes}
            if all(found.get(self._prefix + digest) == size for digest, size in sizes.items()):
                return
        raise InvalidInput("The report of changed files names a blob that was not uploaded whole.")

    def _commit(
        self,
        manifest: str | None,
        changed: dict[str, FileEntry],
        removed: dict[str, str],
        blobs: dict[str, bytes],
    ) -> str:
        located = {
            path: replace(entry, blob=self._prefix + entry.blob) if entry.blob else entry
            for path, entry in changed.items()
        }
        before = self._load(manifest) if manifest else None
        merged = deltas.merge(before.entries if before else {}, located, removed, self._room)
        for digest, data in blobs.items():
            self._bucket.put(self._prefix + digest, data)
        return self._save(merged.entries, self._layer(before.layer, merged) if before else None)

    def _layer(self, layer: _Layer, merged: deltas.Merged) -> _Layer | None:
        """Return the entries as changes to a whole manifest, if that is the cheaper way to store them."""
        if not (self._bases and len(merged.entries) >= _LAYERED_ENTRIES):
            return None
        changes = layer.changes | merged.changes
        # Each layer repeats the changes of those before it. At this size they have cost as much as a whole.
        worth_it = len(changes) <= math.isqrt(2 * len(merged.entries))
        return _Layer(layer.base, changes) if worth_it and layer.base.startswith(self._bases) else None

    def _save(self, entries: dict[str, FileEntry], layer: _Layer | None = None) -> str:
        entries = entries if layer else _in_order(entries)
        body = zlib.compress(codec.dumps(layer or entries), 1)
        key = self._prefix + self._bucket.put_immutable(self._prefix, body)
        self._manifests.put(key, _Manifest(entries, layer or _Layer(key, {})), len(entries) + 1)
        return key

    def _load(self, key: str) -> _Manifest:
        if known := self._manifests.get(key):
            return known
        text = zlib.decompress(self._bucket.get_immutable(key))
        if text.startswith(b"["):
            layer = codec.loads(_Layer, text)
            laid = {**self.entries(layer.base), **layer.changes}
            loaded = _Manifest({path: entry for path, entry in laid.items() if entry}, layer)
        else:
            loaded = _Manifest(codec.loads(dict[str, FileEntry], text), _Layer(key, {}))
        return self._manifests.put(key, loaded, len(loaded.entries) + 1)


def _in_order(entries: dict[str, FileEntry]) -> dict[str, FileEntry]:
    return {path: entries[path] for path in sorted(entries)}


def _whole(path: str, entry: FileEntry, data: bytes) -> bytes:
    if hashlib.sha256(data).hexdigest() != entry.sha256:
        raise Unavailable(f"The stored copy of {path!r} is damaged: its checksum differs.")
    return data


def _packs(files: Mapping[str, NewFile]) -> list[dict[str, NewFile]]:
    packs: list[dict[str, NewFile]] = []
    room = -1
    for path, file in files.items():
        check_size(path, len(file.data))
        if len(file.data) > room:
            packs.append({})
            room = PACK_BYTES
        packs[-1][path] = file
        room -= len(file.data)
    return packs


def check_writable(path: str, entries: Mapping[str, FileEntry], files: Mapping[str, NewFile]) -> None:
    check_path(path)
    if path in entries and entries[path].kind == "dir":
        raise Conflict(f"{path!r} is a directory. Choose another name.", field="path")
    for parent in parents(path):
        if parent in files or (parent in entries and entries[parent].kind != "dir"):
            raise Conflict(f"{parent!r} is not a directory, so it cannot hold {path!r}.", field="path")
