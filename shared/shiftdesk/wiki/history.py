"""A path's revisions. The latest few are in its catalog entry; the rest are chained through packs.

A renamed page takes its history along, and leaves a copy at the old path.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import orjson

from shiftdesk.access.workspaces import Workspace
from shiftdesk.backend import Backend
from shiftdesk.errors import NotFound
from shiftdesk.wiki import paths, records, snapshot
from shiftdesk.wiki.records import Page, Span
from shiftdesk.wiki.store import Store, side_by_side

Action = Literal["create", "update", "rename", "delete"]

_INLINE = 6
_PER_CHUNK = 100


class Revision(NamedTuple):
    generation: int
    time: float
    action: Action
    actor: str
    path: str
    """Where the change left the page."""
    version: str
    """For a deletion, the version that was deleted."""
    pack: str
    offset: int
    size: int


class _Trail(NamedTuple):
    revisions: list[Revision]
    older: list[Span]

    @classmethod
    def parse(cls, text: str | bytes) -> "_Trail":
        revisions, older = orjson.loads(text) if text else ((), ())
        return cls(list(map(Revision._make, revisions)), list(map(Span._make, older)))

    @classmethod
    def joined(cls, trails: Sequence["_Trail"]) -> "_Trail":
        revisions = {revision for trail in trails for revision in trail.revisions}
        older = {span for trail in trails for span in trail.older}
        return cls(sorted(revisions, reverse=True), sorted(older))

    @property
    def text(self) -> str:
        return records.to_json(self).decode()


def revisions(backend: Backend, workspace: Workspace, path: str, limit: int) -> list[Revision]:
    """The latest revisions at `path`, newest first, even if the page is gone."""
    return list(islice(_walk(backend, workspace, path), limit))


def recover(backend: Backend, workspace: Workspace, path: str, version: str) -> tuple[Revision, str]:
    """An old version and its text. Writing that text restores it."""
    for revision in _walk(backend, workspace, path):
        if revision.version == version:
            span = Span(revision.pack, revision.offset, revision.size)
            return revision, Store(backend, workspace.id).read(span).decode()
    raise NotFound(f"{path!r} never had that version. Its history lists those that it had.", field="version")


def extended(revision: Revision, *entries: Page) -> str:
    """The trail of `revision` after those of the entries."""
    return _Trail.joined([_Trail([revision], []), *(_Trail.parse(entry.trail) for entry in entries)]).text


def shorten(store: Store, entries: Iterable[Page]) -> tuple[list[Page], int]:
    """Move long trails to one new pack. Returns the entries that changed, and the pack's size."""
    long = [entry for entry in entries if len(_Trail.parse(entry.trail).revisions) > _INLINE]
    chunks = side_by_side(lambda entry: _chunk(store, _Trail.parse(entry.trail)), long)
    spans = store.put_pack(chunks)
    moved = [entry._replace(trail=_Trail([], [span]).text) for entry, span in zip(long, spans, strict=True)]
    return moved, sum(map(len, chunks))


def _chunk(store: Store, trail: _Trail) -> bytes:
    """`trail` with the short chunks behind it taken in, so that a long history takes few reads."""
    behind = [_Trail.parse(store.read(span)) for span in trail.older]
    if sum(len(chunk.revisions) for chunk in behind) < _PER_CHUNK:
        trail = _Trail.joined([trail._replace(older=[]), *behind])
    return records.to_json(trail)


def _walk(backend: Backend, workspace: Workspace, path: str) -> Iterator[Revision]:
    path = paths.checked(path)
    entry = snapshot.read(backend, workspace, lambda wiki: wiki.entry(path))
    if not entry.trail:
        raise NotFound(f"There has never been a wiki page {path!r}.")
    store, trail = Store(backend, workspace.id), _Trail.parse(entry.trail)
    fetched: set[Span] = set()
    told: set[Revision] = set()
    while trail.revisions or trail.older:
        spans = [span for span in trail.older if span not in fetched]
        fetched.update(spans)
        behind = _Trail.joined([_Trail.parse(store.read(span)) for span in spans])
        # Renames join histories, so a chunk may repeat revisions, or hold newer ones than some in hand.
        horizon = behind.revisions[0].generation if behind.revisions else 0
        ready = [each for each in trail.revisions if each.generation > horizon and each not in told]
        yield from ready
        told.update(ready)
        trail = _Trail.joined([_Trail([each for each in trail.revisions if each not in told], []), behind])
