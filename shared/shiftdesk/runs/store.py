"""Runs in the table and the bucket.

A run is one row, and every change to it is a compare-and-swap. The row holds the header
and the entries changed last. Older entries are in immutable segments, merged so that each is at
least twice the size of the next: a run has few, and a step's cost does not grow with the run.
"""

import math
import secrets
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any

import orjson

from shiftdesk.aws.backend import Backend
from shiftdesk.aws.kinds import DueKind, RowKind
from shiftdesk.aws.table import ConditionFailed, Key, Row
from shiftdesk.base import codec
from shiftdesk.base.cache import Cache
from shiftdesk.base.clock import sortable
from shiftdesk.base.codec import replace
from shiftdesk.base.errors import NotFound, Unavailable
from shiftdesk.base.i18n import N_, _
from shiftdesk.base.limits import KB, MB
from shiftdesk.base.threads import side_by_side
from shiftdesk.engine import journal, news
from shiftdesk.engine.draft import Draft
from shiftdesk.engine.records import Entries
from shiftdesk.engine.run import Ref, Run, Summary
from shiftdesk.engine.state import POINTER, State, is_pointer

_ROW_ENTRIES_BYTES = 16 * KB
# An object costs a write and each reader a read, which is more than the table charges to keep this much.
_RESTING_ENTRIES_BYTES = 4 * KB
_ENTRY_BYTES = 32 * KB
# Parsed, a small object is many times its size. This keeps the cache to a few hundred of them.
_OBJECT_WEIGHT = 64 * KB
_STAMPS = 8
_RACES = 200


def key_of(ref: Ref) -> Key:
    """The run's watchable row. A family shares a partition."""
    return Key(
        RowKind.RUN.pk(ref.workspace_id, ref.name, ref.id), f"child#{ref.child}" if ref.child else "run"
    )


def ref_of(key: Key) -> Ref:
    workspace_id, name, run_id = key.parts
    return Ref(workspace_id, name, run_id, key.sk.partition("#")[2])


def page_partition(workspace_id: str, page: str) -> str:
    return RowKind.RUN_LIST.pk(workspace_id, page)


def missing(ref: Ref) -> NotFound:
    message = (
        N_("No child run %(child)r of run %(id)r of %(name)r was found. List the runs to see which exist.")
        if ref.child
        else N_("No run %(id)r of %(name)r was found. List the runs to see which exist.")
    )
    return NotFound(_(message, child=ref.child, id=ref.id, name=ref.name))


class RunStore:
    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._runs: Cache[Ref, Run] = Cache(200)
        self._objects: Cache[str, Any] = Cache(32 * MB)

    def read(self, ref: Ref) -> Run | None:
        row = self._backend.table.get(key_of(ref))
        return self._runs.put(ref, _decode(row)) if row else None

    def get(self, ref: Ref) -> Run:
        run = self.read(ref)
        if run is None or run.expiring:
            raise missing(ref)
        return run

    def just_ended(self, ref: Ref, since: int) -> Run | None:
        """Return the run if this instance knows that it ended in the last second, after the signal `since`.

        Another instance may have retried it since. Its id is not free for another run until a minute later.
        """
        run = self._runs.get(ref)
        is_news = run and run.ended and run.signal > since and not run.expiring
        return run if run and is_news and self._backend.clock() < run.finished + 1 else None

    def summaries(self, refs: Iterable[Ref]) -> list[Summary]:
        rows = self._backend.table.get_many(map(key_of, refs), "summary").values()
        return [orjson.loads(row["summary"]) for row in rows if "summary" in row]

    def children(self, root: Ref, after: str, page: int) -> Iterator[Run]:
        """Yield a run's children at any depth whose ids come after `after`, reading `page` at a time."""
        rows = self._backend.table.query(key_of(root).pk, low=f"child#{after} ", high="child$", page=page)
        return map(_decode, rows)

    def state(self, run: Run) -> State:
        return State(run.recent, [name for name, _size in run.segments], partial(self._load, run))

    def whole_state(self, run: Run) -> State:
        """Return the state with its segments fetched side by side. Finding the plan takes them all."""
        names = [name for name, _size in run.segments]
        absent = [name for name in names if self._objects.get(run.prefix + name) is None]
        fetched = dict(zip(absent, side_by_side(partial(self._load, run), absent), strict=True))
        return State(run.recent, names, lambda name: fetched.get(name) or self._load(run, name))

    def create(self, run: Run, entries: Entries, *notes: str) -> Run | None:
        """Store a new run. None when its id is taken."""
        stored = self._next(run, entries | journal.entry(1, run.created, [*notes]), _ROW_ENTRIES_BYTES)
        try:
            self._backend.table.put(key_of(run.ref), self._row(stored), where="attribute_not_exists(pk)")
        except ConditionFailed as failure:
            if failure.row is None or _decode(failure.row).uid != run.uid:
                return None
        return self._runs.put(run.ref, stored)

    def change(self, known: Run | Ref, apply: Callable[[Draft], object]) -> Draft:
        """Apply a change to the run as it is now. `apply` may be called several times.

        Given a run, it starts from that. Given an address, it tries what this instance last saw,
        which saves the read whenever it has something to write.
        """
        ref = known if isinstance(known, Ref) else known.ref
        cached = self._runs.get(ref) if isinstance(known, Ref) else None
        # A deleted run must not be changed, and its id may since have gone to another.
        cached = None if cached and cached.expiring else cached
        run = known if isinstance(known, Run) else cached or self.get(ref)
        for _race in range(_RACES):
            draft = Draft(run, self._backend.clock(), self.state)
            try:
                apply(draft)
                written = self._prepare(draft)
            except Exception:
                if run is not cached:
                    raise
                written = None
            if written is None:
                if run is not cached:
                    return draft
                run = self.get(ref)
            elif (winner := self._swap(run, written)) is None:
                draft.run = self._runs.put(ref, written)
                return draft
            else:
                run = winner
        raise Unavailable("The run is changing too fast to be updated. Retry shortly.")

    def _swap(self, old: Run, new: Run) -> Run | None:
        """Return None once `new` is stored, and otherwise the run that is there instead."""
        try:
            self._backend.table.put(
                key_of(new.ref), self._row(new), where="#stamp = :stamp", stamp=old.stamps[-1]
            )
        except ConditionFailed as failure:
            found = _decode(failure.row) if failure.row else None
            if found and new.stamps[-1] in found.stamps:
                return None
            if found is None or found.expiring:
                raise missing(new.ref) from None
            return found
        return None

    def _row(self, run: Run) -> Row:
        partitions = self._backend.table.due_partitions(DueKind.RUN)
        return _encode(run, partitions[zlib.crc32(run.uid.encode()) % len(partitions)])

    def _prepare(self, draft: Draft) -> Run | None:
        own = draft.take_changes()
        run, version = draft.run, draft.run.version + 1
        if run is draft.before and not (own or draft.reported):
            return None
        if run.lease and own:
            run = replace(run, news=self._fitted(run, run.news | dict.fromkeys(own, version)))
        entries = draft.reported | own
        entries |= journal.entry(version, draft.now, [*journal.describe(entries), *draft.notes])
        # Someone waits for a result and reads it at once, so a settled run's entries move when it is tidied.
        rests = (
            (run.tidied and not draft.before.tidied)
            if run.settled
            else (draft.before.lease and not run.lease)
        )
        return self._next(run, entries, _RESTING_ENTRIES_BYTES if rests else _ROW_ENTRIES_BYTES)

    def _fitted(self, run: Run, told: news.News) -> news.News:
        return news.fitted(
            told, partial(self._load, run), lambda all_: self._save(run, all_, orjson.dumps(all_))
        )

    def _next(self, run: Run, entries: Entries, room: int) -> Run:
        """Add the entries to the row's. If those then pass `room` bytes, all of them move to a segment."""
        recent, segments, stored = run.recent | entries, run.segments, run.stored_bytes
        if len(orjson.dumps(recent)) > room:
            older = self.state(replace(run, recent={}))
            for key, value in recent.items():
                if run.stored_bytes and is_pointer(replaced := older.stored(key)):
                    stored -= replaced["size"]
                if len(data := orjson.dumps(value)) > _ENTRY_BYTES:
                    stored += len(data)
                    recent[key] = {POINTER: self._save(run, value, data), "size": len(data)}
            recent, segments = {}, self._spill(run, recent)
        stamps = (*run.stamps[1 - _STAMPS :], secrets.token_hex(4))
        return replace(
            run, version=run.version + 1, stamps=stamps, recent=recent, segments=segments, stored_bytes=stored
        )

    def _spill(self, run: Run, entries: Entries) -> tuple[tuple[str, int], ...]:
        segments, data = list(run.segments), orjson.dumps(entries)
        while segments and segments[-1][1] < 2 * len(data):
            entries = self._load(run, segments.pop()[0]) | entries
            data = orjson.dumps(entries)
        return (*segments, (self._save(run, entries, data), len(data)))

    def _save(self, run: Run, value: Any, data: bytes) -> str:
        name = "state/" + self._backend.bucket.put_immutable(run.prefix + "state/", data)
        self._objects.put(run.prefix + name, value, len(data) + _OBJECT_WEIGHT)
        return name

    def _load(self, run: Run, name: str) -> Any:
        value = self._objects.get(run.prefix + name)
        if value is None:
            data = self._backend.bucket.get_immutable(run.prefix + name)
            value = self._objects.put(run.prefix + name, orjson.loads(data), len(data) + _OBJECT_WEIGHT)
        return value


def _encode(run: Run, due: str = DueKind.RUN) -> Row:
    row: Row = {"stamp": run.stamps[-1], "signal": run.signal, "run": zlib.compress(codec.dumps(run), 1)}
    if run.settled:
        row["settled"] = run.settled
    if progress := run.waits_for or run.progress_text:
        row["progress"] = progress
    if run.host and run.placement.kind == "machine":
        row["machine"] = run.host
    if run.check_at is not None:
        row |= {"due": due, "due_at": math.ceil(run.check_at)}
    if run.page and not run.expiring:
        row["list"] = page_partition(run.ref.workspace_id, run.page)
        row["list_at"] = f"{sortable(run.created)}#{run.uid}"
        row["summary"] = orjson.dumps(run.summary).decode()
    return row


def _decode(row: Row) -> Run:
    return codec.loads(Run, zlib.decompress(row["run"]))
