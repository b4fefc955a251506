"""The catalog as one commit left it. Nothing in it changes, so any of it may be cached."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import TypeVar

from shiftdesk.access import workspaces
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.backend import Backend
from shiftdesk.base.cache import cached_property
from shiftdesk.base.errors import Unavailable
from shiftdesk.base.threads import side_by_side
from shiftdesk.wiki import records
from shiftdesk.wiki.records import Page, Root, Shard
from shiftdesk.wiki.store import Superseded, WikiStore

T = TypeVar("T")

path_of: Callable[[Page], str] = attrgetter("path")
_ENTRY_MEMORY = 900
_READ_ATTEMPTS = 5


class Snapshot:
    def __init__(self, store: WikiStore, root: Root) -> None:
        self.store = store
        self.root = root

    @cached_property
    def recent(self) -> dict[str, Page]:
        return {page.path: page for page in self.root.recent}

    def entry(self, path: str) -> Page:
        """Return the path's entry, whether a page is there, was there or never was."""
        return (
            self.recent.get(path)
            or self.entries(self.root.shards[self.shard_at(path)]).get(path)
            or Page(path)
        )

    def find(self, path: str) -> Page | None:
        page = self.entry(path)
        return page if page.version else None

    def under(self, directory: str) -> list[Page]:
        """Return the pages below `directory`, by path. Only the shards that may hold some are read."""
        low, high = _bounds(directory)
        shards = self.root.shards[self.shard_at(low) : self.shard_at(high) + 1]
        below = [page for page in self._merged(shards).values() if page.version and low <= page.path < high]
        return sorted(below, key=path_of)

    def pages(self) -> list[Page]:
        """Return every page by path, as it is stored. To show them, use `titles.pages`."""
        return self.derived(Snapshot._all_pages, 8)

    def every_entry(self) -> list[Page]:
        """Return every entry by path, also those that keep only a history."""
        return sorted((each for each in self._merged(self.root.shards).values() if each.trail), key=path_of)

    def derived(self, make: Callable[["Snapshot"], T], memory_per_page: int) -> T:
        """Return `make(self)`, which is worked out once for each commit."""

        def weighed() -> tuple[T, int]:
            value = make(self)
            count = len(value) if isinstance(value, list) else len(self.pages())
            return value, (count + 1) * memory_per_page

        return self.store.memory.catalogs.get((self.store.workspace_id, make), self.root.name, weighed)

    def shard_at(self, path: str) -> int:
        return bisect_right(self.root.shards, path, key=attrgetter("first")) - 1

    def entries(self, shard: Shard) -> dict[str, Page]:
        """Return the shard's own entries, of which `recent` may override some."""

        def load() -> tuple[dict[str, Page], int]:
            pages = records.decode(list[Page], self.store.get_index(shard.name))
            return {page.path: page for page in pages}, len(pages) * _ENTRY_MEMORY + shard.size

        key = (self.store.workspace_id, "shard", shard.first)
        return self.store.memory.catalogs.get(key, shard.name, load) if shard.name else {}

    def _all_pages(self) -> list[Page]:
        return [entry for entry in self.every_entry() if entry.version]

    def _merged(self, shards: Sequence[Shard]) -> dict[str, Page]:
        merged: dict[str, Page] = {}
        for entries in side_by_side(self.entries, shards):
            merged.update(entries)
        merged.update(self.recent)
        return merged


def read(backend: Backend, workspace: Workspace, look: Callable[[Snapshot], T]) -> T:
    """Call `look` with the wiki that the row names, or with a later one if that has been cleaned up."""
    for _ in range(_READ_ATTEMPTS):
        try:
            return look(at_head(backend, workspace))
        except Superseded:
            workspace = workspaces.get(backend, workspace.id)
    raise Unavailable("The wiki's index could not be read. Retry shortly.")


def at_head(backend: Backend, workspace: Workspace) -> Snapshot:
    """Raises `Superseded`, as the snapshot's methods do."""
    store = WikiStore(backend, workspace.id)
    if workspace.wiki is None:
        return Snapshot(store, Root())
    return remembered(store, workspace.wiki.root)


def remembered(store: WikiStore, name: str, committed: Root | None = None) -> Snapshot:
    """Return the wiki whose root has that name. A root that was just `committed` here need not be fetched."""

    def weighed() -> tuple[Snapshot, int]:
        root = committed or records.decode(Root, store.get_index(name))
        return Snapshot(store, root), (len(root.recent) + len(root.segments) + 20) * _ENTRY_MEMORY

    return store.memory.catalogs.get((store.workspace_id, "root"), name, weighed)


def within(pages: list[Page], prefix: str) -> list[Page]:
    """Return the page at `prefix` and those below it, out of pages that are sorted by path."""
    if not prefix:
        return pages
    at, low, high = (bisect_left(pages, bound, key=path_of) for bound in (prefix, *_bounds(prefix)))
    return [page for page in pages[at : at + 1] if page.path == prefix] + pages[low:high]


def _bounds(directory: str) -> tuple[str, str]:
    # "0" is the character after "/".
    return f"{directory}/", f"{directory}0"
