"""How anyone waits for a run or a conversation without knowing what it is.

A watchable row carries:

- `signal`: a number that rises each time the work pauses for a person, and each time it ends.
- `settled`: `waiting` or `ended` while that is so; absent while the work goes on.
- `progress`: optionally, a short line for people, such as `3 of 5 steps done`.
"""

from typing import Literal, NamedTuple

from shiftdesk.aws.table import Key, Table


class Watch(NamedTuple):
    """A row, and the `signal` that the watcher has already seen."""

    pk: str
    sk: str
    seen: int

    @property
    def key(self) -> Key:
        return Key(self.pk, self.sk)


class Sighting(NamedTuple):
    signal: int
    settled: Literal["waiting", "ended"] | None
    progress: str


def look(table: Table, key: Key) -> Sighting | None:
    """The row's state, or None when it is gone."""
    row = table.get(key, "pk", "signal", "settled", "progress")
    return Sighting(row.get("signal", 0), row.get("settled"), row.get("progress", "")) if row else None
