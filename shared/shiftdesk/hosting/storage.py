"""Counting a workspace's stored bytes.

The wiki, the workflows and the employee's files count as they are now, so that deleting something
frees its bytes although its old versions stay recoverable. Those are free only up to a second budget's
worth, or rewriting one page could fill the bucket. Rows are counted as they are written, and the rest by
listing the bucket.
"""

from itertools import chain, islice
from typing import NamedTuple

from shiftdesk.access import usage
from shiftdesk.access.workspaces import Workspace
from shiftdesk.backend import Backend
from shiftdesk.employee.head import Head
from shiftdesk.wiki import snapshot
from shiftdesk.wiki.snapshot import Snapshot
from shiftdesk.workflows.catalog import Catalog
from shiftdesk.workflows.sources import Sources

_VERSIONED = ("wiki", "workflows")
# In the order of their keys.
_LISTED = ("runs", "sessions", "tmp", *_VERSIONED)
OBJECTS_AT_ONCE = 10_000


class Count(NamedTuple):
    """A count so far. A large workspace takes several invocations."""

    size: int = 0
    objects: int = 0
    after: str | None = ""
    """The last key that was counted; None at the end."""
    versioned: int = 0
    """The bytes of the wiki and the workflows with all their versions, which `size` leaves out."""


def advance(backend: Backend, workspace: Workspace, count: Count) -> Count:
    listings = (backend.bucket.objects(f"{kind}/{workspace.id}/", count.after or "") for kind in _LISTED)
    found = list(islice(chain.from_iterable(listings), OBJECTS_AT_ONCE))
    versioned = sum(each.size for each in found if each.key.startswith(_VERSIONED))
    size = count.size + sum(each.size for each in found) - versioned
    count = Count(size, count.objects + len(found), None, count.versioned + versioned)
    if len(found) == OBJECTS_AT_ONCE:
        return count._replace(after=found[-1].key)
    free = max(workspace.tier.stored_bytes, usage.budget(workspace, "stored_bytes"))
    in_rows = max(int(workspace.row.get(usage.IN_ROWS, 0)), 0)
    return count._replace(
        size=size + in_rows + max(_content_bytes(backend, workspace), count.versioned - free)
    )


def _content_bytes(backend: Backend, workspace: Workspace) -> int:
    head = Head(backend, workspace.id)
    files = chain(
        head.store.entries(head.manifest()).values(), Sources(backend, workspace).entries().values()
    )
    return (
        sum(page.span.size for page in snapshot.read(backend, workspace, Snapshot.pages))
        + sum(entry.size for entry in Catalog(backend, workspace).entries().values())
        + sum(entry.size for entry in files if entry.kind == "file")
    )
