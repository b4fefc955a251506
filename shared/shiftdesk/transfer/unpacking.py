"""A parcel as the server receives it, with each content taken from the parcel or from the workspace."""

import hashlib
import re
import secrets
from collections.abc import Iterable, Mapping

import msgspec

from shiftdesk.access import usage
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws import epochs
from shiftdesk.aws.backend import Backend
from shiftdesk.aws.kinds import ObjectKind
from shiftdesk.base.cache import cached_property
from shiftdesk.base.clock import MINUTE
from shiftdesk.base.codec import Json, replace
from shiftdesk.base.errors import InvalidInput, ShiftdeskError, TooLarge
from shiftdesk.base.limits import KB, MB, WORKFLOW_BYTES
from shiftdesk.base.threads import side_by_side
from shiftdesk.files.store import FileStore, NewFile
from shiftdesk.protocol.entries import FileEntry, check_path, check_size, check_totals
from shiftdesk.transfer.parcel import PARCEL_BYTES, Item, Parcel
from shiftdesk.workflows import sources
from shiftdesk.workflows.store import WorkflowStore

_UPLOAD_SECONDS = 15 * MINUTE
_UPLOAD = re.compile(r"[0-9a-f]{32}")
_DIGEST = re.compile(r"[0-9a-f]{64}")
# With more, their digests would not fit a reply, and the sender is asked for everything.
_MOST_LACKING = 15_000


class Lacking(ShiftdeskError):
    """The sender is to repeat the request with these contents, or with all if there are no `digests`."""

    def __init__(self, digests: set[str]) -> None:
        super().__init__("The parcel lacks some contents.")
        self.digests = sorted(digests) if len(digests) <= _MOST_LACKING else []


def ticket(backend: Backend, workspace: Workspace, size: int) -> Json:
    """Return a form for a parcel that is too large for a request. The bucket expires what it takes."""
    if not 0 < size <= PARCEL_BYTES:
        raise TooLarge(f"One sync or run sends at most {PARCEL_BYTES // MB} MB.", field="size")
    usage.check(workspace, "stored_bytes", backend.clock())
    upload = secrets.token_hex(16)
    form = backend.bucket.upload_form(_key(workspace.id, upload), _UPLOAD_SECONDS, range(size, size + 1))
    return {"upload": upload, "url": form["url"], "fields": form["fields"]}


def uploaded(backend: Backend, workspace_id: str, upload: str) -> bytes:
    if not _UPLOAD.fullmatch(upload):
        raise InvalidInput("upload is the id that came with the form.", field="upload")
    return backend.bucket.get(_key(workspace_id, upload))


def opened(packed: bytes) -> Parcel:
    try:
        parcel = msgspec.msgpack.decode(packed, type=Parcel)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InvalidInput(f"The parcel is malformed: {str(error)[:200]}.") from None
    check_totals(0, len(parcel.items))
    for item in parcel.items:
        check_path(item.path)
        check_size(item.path, item.size)
    if not all(_DIGEST.fullmatch(item.sha256) for item in parcel.items) or any(
        hashlib.sha256(data).hexdigest() != digest for digest, data in parcel.contents.items()
    ):
        raise InvalidInput("The parcel is malformed: a content differs from its digest.")
    if len({item.path for item in parcel.items}) < len(parcel.items):
        raise InvalidInput("The parcel is malformed: it lists a path twice.")
    return parcel


def _key(workspace_id: str, upload: str) -> str:
    return ObjectKind.TEMPORARY.prefix(workspace_id, "parcels") + upload


class Contents:
    """What the parcel and the workspace's present index hold between them.

    Unless the sender `reads_files`, a source file stands in for no text: a diff or an error would quote it.
    """

    def __init__(
        self, backend: Backend, store: WorkflowStore, parcel: Parcel, reads_files: bool = True
    ) -> None:
        self._reads_files = reads_files
        self._sent, self._store, self._index = parcel.contents, store, store.index()
        self._files = sources.file_store(backend, store.workspace.id)

    @cached_property
    def stored_files(self) -> dict[str, FileEntry]:
        """The source files by path, without their directories."""
        entries = self._files.entries(self._index.sources or None)
        return {path: entry for path, entry in entries.items() if entry.kind == "file"}

    def require(self, items: Iterable[Item]) -> None:
        wanted = {item.sha256 for item in items} - self._sent.keys()
        lacking = wanted and wanted - self._specs.keys() - (
            self._paths.keys() if self._reads_files else set()
        )
        if lacking:
            raise Lacking(lacking)
        side_by_side(self._store.get, [self._specs[each] for each in wanted if each in self._specs])

    def data(self, item: Item) -> bytes:
        if item.sha256 in self._sent:
            return self._sent[item.sha256]
        if item.sha256 in self._specs:
            return self._store.get(self._specs[item.sha256])
        if item.sha256 in self._paths:
            return self._files.read(self._index.sources, self._paths[item.sha256])
        raise Lacking({item.sha256})

    def text(self, item: Item) -> str:
        """Return a workflow or a base configuration exactly as it was saved."""
        if item.size > WORKFLOW_BYTES:
            raise TooLarge(
                f"It has {item.size:,} bytes, past the limit of {WORKFLOW_BYTES // KB} KB. Split it."
            )
        if not self._reads_files:
            self.require([item])
        data = self.data(item)
        try:
            return data.decode()
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
            raise InvalidInput(f"line {line}: This is not UTF-8. Save the file as UTF-8.") from None

    def snapshot(self, writer: FileStore, kept: Mapping[str, FileEntry], files: Mapping[str, Item]) -> str:
        """Return a manifest of both. Bytes that the source files have already are not stored again."""
        entries = {path: entry for path, entry in kept.items() if path not in files}
        new = {}
        for path, item in files.items():
            if item.sha256 in self._paths:
                entries[path] = replace(self.stored_files[self._paths[item.sha256]], mode=item.mode)
            else:
                new[path] = NewFile(self.data(item), item.mode)
        manifest = writer.gather(entries)
        return writer.write(manifest, new) if new else manifest

    @cached_property
    def _specs(self) -> dict[str, str]:
        return {
            epochs.digest(each.revision.spec): each.revision.spec for each in self._index.entries.values()
        }

    @cached_property
    def _paths(self) -> dict[str, str]:
        return {entry.sha256: path for path, entry in self.stored_files.items()}
