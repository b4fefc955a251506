"""Deleting a wiki's old versions and deleted pages, in steps that are safe to repeat.

Trimming takes them out of the catalog. A new epoch fences off the packs so far, and sweeping deletes those
that nothing names. Reindexing takes the old texts and paths out of the index too.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import islice
from typing import Literal, TypeVar

from shiftdesk.access import workspaces
from shiftdesk.aws import epochs
from shiftdesk.base import codec
from shiftdesk.base.cache import cached_property
from shiftdesk.base.codec import Json, Record, replace
from shiftdesk.base.i18n import _, ngettext
from shiftdesk.base.threads import side_by_side
from shiftdesk.hosting.cleanup import target
from shiftdesk.hosting.cleanup.target import Advance, Preview, Target, named
from shiftdesk.wiki import commits, history, segments, snapshot
from shiftdesk.wiki.draft import WikiDraft
from shiftdesk.wiki.records import Page, Span
from shiftdesk.wiki.snapshot import Snapshot
from shiftdesk.wiki.store import WikiStore

T = TypeVar("T")

ENTRIES_AT_ONCE = 1000
PACKS_AT_ONCE = 5000
REPACKED_AT_ONCE = 16
SEGMENTS_AT_ONCE = 4


class WikiProgress(Record, frozen=True):
    stage: Literal["trim", "sweep", "reindex"]
    generation: int = 0
    after: str = ""
    freed: int = 0
    lot: int = 0


class WikiHistory(Target):
    action = "doc_history_delete"

    @property
    def title(self) -> str:
        return _("the wiki's old versions and deleted pages")

    def preview(self) -> Preview:
        generation, entries = snapshot.read(
            self.backend, self.workspace, lambda wiki: (wiki.root.generation, wiki.every_entry())
        )
        past = list(filter(history.has_past, entries))
        revised, gone = ([each.path for each in past if bool(each.version) == live] for live in (True, False))
        goes = [
            revised
            and ngettext(
                "The earlier versions of %(num)s page: %(names)s",
                "The earlier versions of %(num)s pages: %(names)s",
                len(revised),
                names=named(revised),
            ),
            gone
            and ngettext(
                "Every version of %(num)s deleted or moved page: %(names)s",
                "Every version of %(num)s deleted or moved pages: %(names)s",
                len(gone),
                names=named(gone),
            ),
            generation and _("Any stored text that no page needs"),
        ]
        stays = _("Every page stays as it is now, and so does the history of each change from now on.")
        return Preview([line for line in goes if isinstance(line, str)], stays, str(generation))

    def accept(self, seen: str) -> Record:
        return WikiProgress("trim", target.number(seen))

    def step(self, stored: Json) -> Advance:
        progress = codec.build(WikiProgress, stored)
        return {"trim": self._trim, "sweep": self._sweep, "reindex": self._reindex}[progress.stage](progress)

    def _trim(self, progress: WikiProgress) -> Advance:
        """Forget what was old as of the generation, for some of the paths."""

        def edit(draft: WikiDraft) -> list[Page]:
            later = (each for each in draft.base.every_entry() if each.path > progress.after)
            entries = list(islice(filter(history.has_past, later), ENTRIES_AT_ONCE))
            since = partial(history.since, self._store, generation=progress.generation)
            for entry in side_by_side(since, entries):
                draft.amend(entry)
            return entries

        if len(trimmed := self._commit(edit)) == ENTRIES_AT_ONCE:
            return Advance(replace(progress, after=trimmed[-1].path))
        self._commit(WikiDraft.begin_epoch)
        return Advance(WikiProgress("sweep"))

    def _sweep(self, progress: WikiProgress) -> Advance:
        """Delete some of the packs that nothing needs. One that is needed in part makes way for that part."""
        sizes = dict(islice(self._store.packs(progress.after), PACKS_AT_ONCE))
        more = len(sizes) == PACKS_AT_ONCE
        epoch, needed = self._needed()
        mixed = [pack for pack in sizes if 0 < sum(span.size for span in needed[pack]) < sizes[pack]]
        if len(mixed) > REPACKED_AT_ONCE:
            mixed, more = mixed[:REPACKED_AT_ONCE], True
            sizes = {pack: size for pack, size in sizes.items() if pack <= mixed[-1]}
        moved = 0
        if mixed := [pack for pack in mixed if epochs.of(pack) < epoch]:
            moved = self._repack({pack: sizes[pack] for pack in mixed})
            epoch, needed = self._needed()
        unneeded = [pack for pack in sizes if epochs.of(pack) < epoch and not needed[pack]]
        self._store.delete_packs(unneeded)
        size = max(sum(sizes[pack] for pack in unneeded) - moved, 0)
        following = replace(progress, after=max(sizes)) if more else WikiProgress("reindex")
        return Advance(replace(following, freed=progress.freed + size), size=size)

    def _reindex(self, progress: WikiProgress) -> Advance:
        """Rewrite some of the segments that hold texts of no page."""

        def edit(draft: WikiDraft) -> int | None:
            parts = draft.base.root.segments
            weights: defaultdict[int, dict[str, int]] = defaultdict(dict)
            for page in draft.base.pages():
                weights[segments.position(parts, page)][page.version] = page.weight
            stale = [
                at
                for at, part in enumerate(parts)
                if part.lot >= progress.lot and sum(weights[at].values()) < part.weight
            ]
            for at in reversed(stale[:SEGMENTS_AT_ONCE]):
                draft.reindex(at)
            return parts[stale[SEGMENTS_AT_ONCE]].lot if len(stale) > SEGMENTS_AT_ONCE else None

        if (lot := self._commit(edit)) is not None:
            return Advance(replace(progress, lot=lot))
        # Drop the forgotten entries from their shards, and delete the index objects that still have them.
        self._commit(lambda draft: draft.settle(progress.freed))
        root = self._read(lambda wiki: wiki.root)
        self._store.delete_index([*root.retired, *commits.orphans(self._store, root)])
        return Advance(None)

    def _needed(self) -> tuple[int, defaultdict[str, set[Span]]]:
        """Return the epoch of the present wiki, and the parts of each pack that it names."""

        def look(wiki: Snapshot) -> tuple[int, defaultdict[str, set[Span]]]:
            needed: defaultdict[str, set[Span]] = defaultdict(set)
            for entry in wiki.every_entry():
                for span in (entry.span, *history.spans(self._store, entry)):
                    if span.size:
                        needed[span.pack].add(span)
            return wiki.root.epoch, needed

        return self._read(look)

    def _repack(self, sizes: dict[str, int]) -> int:
        """Move the present pages out of these packs. Returns their bytes."""
        whole = cache(lambda pack: self._store.read(Span(pack, 0, sizes[pack])))

        def edit(draft: WikiDraft) -> int:
            held: defaultdict[str, list[Page]] = defaultdict(list)
            for page in draft.base.pages():
                if page.pack in sizes:
                    held[page.pack].append(page)

            def copy(pack: str) -> list[Span]:
                texts = [whole(pack)[page.offset : page.offset + page.size] for page in held[pack]]
                return self._store.put_pack(texts, draft.epoch)

            for pages, spans in zip(held.values(), side_by_side(copy, held), strict=True):
                for page, span in zip(pages, spans, strict=True):
                    draft.amend(history.moved(page, span))
            return sum(page.size for pages in held.values() for page in pages)

        return self._commit(edit)

    def _commit(self, edit: Callable[[WikiDraft], T]) -> T:
        return commits.commit(self.backend, self.actor, workspaces.get(self.backend, self.workspace.id), edit)

    def _read(self, look: Callable[[Snapshot], T]) -> T:
        return snapshot.read(self.backend, workspaces.get(self.backend, self.workspace.id), look)

    @cached_property
    def _store(self) -> WikiStore:
        return WikiStore(self.backend, self.workspace.id)
