"""A change to a run that is being worked out. If another write wins, it is dropped and made again."""

from collections.abc import Callable
from typing import Any

from shiftdesk.base.cache import cached_property
from shiftdesk.base.codec import replace
from shiftdesk.engine.records import Entries
from shiftdesk.engine.run import Run
from shiftdesk.engine.state import State


class Draft:
    def __init__(self, run: Run, now: float, open_state: Callable[[Run], State]) -> None:
        self._open_state = open_state
        self.before = self.run = run
        self.now = now
        self.notes: list[str] = []
        """Lines for the scheduler log."""
        self.reported: Entries = {}
        """Entries from the live leg."""
        self.dropped: list[str] = []
        """The ids of the children that the run no longer waits for, and that are to be stopped."""

    @cached_property
    def state(self) -> State:
        """What is put here is stored with the header, and is news to a live leg."""
        return self._open_state(self.before)

    def report(self, entries: Entries) -> None:
        self.reported = entries
        self.state.adopt(entries)

    def set(self, **fields: Any) -> None:
        self.run = replace(self.run, **fields)

    def take_changes(self) -> Entries:
        return self.state.take_changes() if "state" in vars(self) else {}
