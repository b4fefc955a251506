"""Counting a workspace's stored bytes.

The wiki, the workflows and the employee's files count as they are now, so that deleting something
frees its bytes although its old versions stay recoverable. Rows are counted as they are written, and
the rest by listing the bucket.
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

# In the order of their keys.
_LISTED = ("runs", "sessions", "tmp")
OBJECTS_AT_ONCE = 10_000


class Count(NamedTuple):
    """A count so far. A large workspace takes several invocations."""

    size: int = 0
    objects: int = 0
    after: str | None = ""
    """The last key that was counted; None at the end."""


def advance(backend: Backend, workspace: Workspace, count: Count) -> Count:
    listings = (backend.bucket.objects(f"{kind}/{workspace.id}/", count.after or "") for kind in _LISTED)
    found = list(islice(chain.from_iterable(listings), OBJECTS_AT_ONCE))
    size, objects = count.size + sum(each.size for each in found), count.objects + len(found)
    if len(found) == OBJECTS_AT_ONCE:
        return Count(size, objects, found[-1].key)
    return Count(size + _content_bytes(backend, workspace), objects, None)


def _content_bytes(backend: Backend, workspace: Workspace) -> int:
    head = Head(backend, workspace.id)
    files = chain(
        head.store.entries(head.manifest()).values(), Sources(backend, workspace).entries().values()
    )
    return (
        max(int(workspace.row.get(usage.IN_ROWS, 0)), 0)
        + sum(page.span.size for page in snapshot.read(backend, workspace, Snapshot.pages))
        + sum(entry.size for entry in Catalog(backend, workspace).entries().values())
        + sum(entry.size for entry in files if entry.kind == "file")
    )
