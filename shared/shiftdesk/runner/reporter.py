"""Commits: one call to control carries every result, log and changed file so far, and every start."""

from contextlib import ExitStack, closing, suppress
from functools import partial
from io import FileIO
from itertools import count
from pathlib import Path
from typing import Any

import orjson

from shiftdesk.base.clock import Clock
from shiftdesk.base.limits import MB
from shiftdesk.engine import journal, records
from shiftdesk.engine.log_index import Piece
from shiftdesk.engine.records import ENDED, MAIN, Entries
from shiftdesk.engine.run import Run
from shiftdesk.engine.state import State
from shiftdesk.protocol import calls
from shiftdesk.protocol.entries import RUN_ROOM, Delta, Form, RestorePage
from shiftdesk.runner.files.folder import Folder
from shiftdesk.runner.files.masked_copies import MaskedCopies
from shiftdesk.runner.link import Link
from shiftdesk.runner.logs.collector import Logs, Name
from shiftdesk.runner.stand_in import StandIn
from shiftdesk.runner.state_budget import StateBudget
from shiftdesk.text.masking import Masker

JOURNAL_FILE = "scheduler.log"
_OUTPUT_BYTES = 2 * MB


class Reporter:
    def __init__(
        self,
        run: Run,
        state: State,
        link: Link,
        logs: Logs,
        directory: Path,
        clock: Clock,
        save_by: float,
        masker: Masker,
    ) -> None:
        """Files that are not stored by `save_by` are left out, so that the steps' results still are."""
        self._clock = clock
        self._save_by = save_by
        self._stand_in: StandIn | None = None
        self._state = state
        self._link = link
        self._logs = logs
        self._sequence = count(1)
        self._heard = run.version
        self._copies = MaskedCopies(directory / "masked", masker)
        folder_at = partial(Folder, room=RUN_ROOM, in_time=self._in_time)
        self._folders = {
            "work": folder_at(directory / "work"),
            "artifacts": folder_at(directory / "artifacts", on_packed=self._copies.check),
            "masked": folder_at(directory / "masked"),
        }
        self._deltas: dict[str, Delta] = {}
        self._snapshots = ExitStack()
        self._done = {
            records.STEP + MAIN + step.name
            for step in state.plan.steps
            if state.step(MAIN + step.name).status in ENDED
        }
        self.stop_at = run.stop_at
        self.budget = StateBudget(run.state_bytes)
        self.held = False
        """Whether control wants no more steps started."""
        self._journal = directory / JOURNAL_FILE
        self._write_journal(journal.lines(state))
        for name, folder in self._folders.items():
            (directory / name).mkdir()
            if name in run.manifests:
                folder.restore(partial(self._restore_page, name))
        self._copies.resume(directory / "artifacts", self._folders["artifacts"].entries())
        # A workflow with no file beside it has no directory among the source files.
        (directory / "work" / state.plan.home).mkdir(parents=True, exist_ok=True)

    @property
    def owes(self) -> bool:
        """Whether there is something to commit that should not wait for the next poll."""
        return self._state.changed or bool(self._deltas) or self._logs.urgent

    def snapshot(self, stand_in: StandIn) -> dict[str, str]:
        """Take the changed files for the next commit. Return why each that is left out cannot be stored.

        The stand-in's commits hold none of them, since an artifact must not go ahead of its masked copy.
        """
        self._stand_in = stand_in
        with ExitStack() as snapshots:
            with closing(stand_in):
                deltas, unsaved = self._take_files(snapshots)
            self._deltas |= deltas
            self._snapshots.enter_context(snapshots.pop_all())
        return unsaved

    def _in_time(self) -> bool:
        """A folder asks this only when it has much to store."""
        if self._stand_in:
            self._stand_in.need()
        return self._clock() < self._save_by

    def _take_files(self, snapshots: ExitStack) -> tuple[dict[str, Delta], dict[str, str]]:
        deltas: dict[str, Delta] = {}
        unsaved: dict[str, str] = {}
        self._copies.keep_only(self._folders["artifacts"].entries)
        for name, folder in self._folders.items():
            left_out = dict(self._copies.unmade) if name == "masked" else {}
            if not folder.is_still_empty() and (
                delta := snapshots.enter_context(folder.changes(self._file_forms, left_out))
            ):
                deltas[name] = delta
            lost = {path if name == "work" else f"{name}:{path}": why for path, why in left_out.items()}
            # Only the first few are kept, and a missing copy is what has the artifacts withheld.
            unsaved = lost | unsaved if name == "masked" else unsaved | lost
        return deltas, unsaved

    def commit(self, *, last: bool = False, wake_at: float | None = None) -> Entries:
        """Store all that has changed. Returns what others have changed, which the state now has."""
        pieces, complete = self._logs.collect()
        while not complete:
            self._send(pieces)
            pieces, complete = self._logs.collect()
        entries = self._state.take_changes()
        self._count(entries)
        self._send_outputs_ahead(entries)
        answer = self._send(pieces, entries=entries, files=self._deltas, last=last, wake_at=wake_at)
        if entries and not last:
            self._write_journal([journal.line(self._clock(), note) for note in journal.describe(entries)])
        self._deltas = {}
        self._snapshots.close()
        self._heard, self.stop_at = answer.version, answer.stop_at
        self.held, self.budget.used = answer.drain, answer.state_bytes
        if news := answer.news:
            self._state.adopt(news)
            self._count(news)
        return news

    def _send_outputs_ahead(self, entries: Entries) -> None:
        """Take out the outputs that one request cannot hold. No one reads them before their steps end."""
        batch: list[str] = []
        size = 0
        for key in [key for key in entries if key.startswith(records.OUTPUTS)]:
            more = len(orjson.dumps(entries[key]))
            if batch and size + more > _OUTPUT_BYTES:
                self._send({}, entries={each: entries.pop(each) for each in batch})
                batch, size = [], 0
            batch.append(key)
            size += more

    def _send(self, pieces: dict[Name, Piece], **changes: Any) -> calls.Committed:
        logs, done = (
            self._logs.on_wire(pieces),
            f"{len(self._done)} of {len(self._state.plan.steps)} steps done",
        )
        commit = calls.Commit(next(self._sequence), self._heard, logs=logs, progress=done, **changes)
        answer = self._link.call(commit)
        self._logs.acknowledge(pieces)
        return answer

    def _write_journal(self, lines: list[str]) -> None:
        """Steps can read the scheduler log, as a `failure` handler does to report it."""
        # On a full disk their copy falls behind, and the run goes on to report why its step failed.
        with suppress(OSError), FileIO(self._journal, "a") as file:
            file.write("".join(f"{line}\n" for line in lines).encode())

    def _count(self, entries: Entries) -> None:
        for key, step in entries.items():
            if key.startswith(records.STEP + MAIN):
                (self._done.add if step.get("status") in ENDED else self._done.discard)(key)

    def _restore_page(self, name: str, at: int) -> RestorePage:
        return self._link.call(calls.GetFiles(name, at))

    def _file_forms(self, sizes: dict[str, int]) -> dict[str, Form]:
        return self._link.call(calls.GetFileForms(sizes))
