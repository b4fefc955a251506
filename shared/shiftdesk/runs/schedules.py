"""Acting on a workflow's schedule. A slot's run id follows from its time, so it fires once."""

import time
from contextlib import suppress
from dataclasses import replace

from shiftdesk.access import audit, lifecycle, usage
from shiftdesk.access.actor import Actor
from shiftdesk.backend import Backend
from shiftdesk.errors import InvalidInput, QuotaExceeded
from shiftdesk.runs import commands, creation, queues
from shiftdesk.runs.creation import Order, Taken
from shiftdesk.runs.model import Ref, Run
from shiftdesk.runs.store import Store
from shiftdesk.workflows import schedule, timetable
from shiftdesk.workflows.catalog import Catalog
from shiftdesk.workflows.timetable import Due

SCHEDULER = Actor("scheduler", "scheduler", "system", may_author=True)


def fire(backend: Backend, workspace_id: str, name: str) -> None:
    if (due := timetable.look(backend, workspace_id, name)) is None:
        return
    if due.slots or due.missed:
        _Firing(backend, due).act()
    timetable.advance(backend, due)


class _Firing:
    def __init__(self, backend: Backend, due: Due) -> None:
        self._backend = backend
        self._due = due
        self._workspace = due.workspace
        self._store = backend.service(Store)
        self._plan = Catalog(backend, due.workspace).plan(due.name)

    def act(self) -> None:
        missed = self._to_catch_up()
        for moment in missed:
            self._start(moment, "catchup", behind=True)
        # Stops come first: of a stop and a start at the same time, the start should last.
        for slot in sorted(self._due.slots, key=lambda slot: (slot.time, slot.kind == "start")):
            if slot.kind != "start":
                self._stop_latest(slot.time)
            if slot.kind == "restart":
                self._start(slot.time, "scheduler", behind=True, delay=self._plan.restart_wait_sec)
            elif slot.kind == "start" and not self._done_already(slot.time):
                self._start(slot.time, "scheduler", behind=bool(missed))

    def _to_catch_up(self) -> tuple[int, ...]:
        missed, policy = self._due.missed, self._plan.overlap_policy
        if not missed or policy != "skip":
            return missed[-1:] if policy == "latest" else missed
        # The workflow may be busy with this very catch-up, if a worker died in the middle of it.
        busy = queues.is_live(self._backend, self._workspace.id, self._plan.name)
        return () if busy and not self._store.read(self._ref(missed[0])) else missed

    def _done_already(self, moment: int) -> bool:
        """For `skip_if_successful`: whether someone ran it, with success, since the slot before."""
        latest = self._latest() if self._plan.skip_if_successful else None
        if latest is None or latest.status != "succeeded" or latest.scheduled_at:
            return False
        starts = [each for each in self._plan.schedules if each.kind == "start"]
        return (schedule.next_due(starts, latest.started, self._workspace.timezone) or moment) >= moment

    def _start(self, moment: int, trigger: str, *, behind: bool, delay: float = 0) -> None:
        """If `behind`, the run queues behind the workflow's others. If not, they make it be dropped."""
        backend, plan = self._backend, self._plan
        # Not `singleton`: a worker that died holding the reservation would have its rival drop the slot.
        if not behind and queues.is_live(backend, self._workspace.id, plan.name):
            return
        run = creation.blank(self._ref(moment), plan, backend.clock(), delay)
        run = replace(run, trigger=trigger, scheduled_at=moment, enqueued=behind or bool(plan.queue))
        try:
            usage.check_budgets(self._workspace, "runner_seconds", backend.clock())
            order = Order(plan, creation.bind(plan, None, trusted=True), run)
            run = creation.submit(backend, self._workspace, order)
        except Taken:
            return
        except (InvalidInput, QuotaExceeded) as refusal:
            about = {"resource_type": "dag", "resource_id": plan.name, "error": refusal.message}
            audit.record(backend, self._workspace.id, SCHEDULER, "dag_execute", "failed", **about)
            return
        lifecycle.renew(backend, self._workspace.id)
        commands.record(backend, SCHEDULER, "dag_enqueue" if run.enqueued else "dag_execute", run)

    def _stop_latest(self, moment: int) -> None:
        latest = self._latest()
        if latest and not (latest.ended or latest.stopping) and latest.scheduled_at != moment:
            with suppress(InvalidInput):
                commands.stop(self._backend, SCHEDULER, latest.ref)

    def _latest(self) -> Run | None:
        run_id = queues.latest_id(self._backend, self._workspace.id, self._plan.name)
        return self._store.read(Ref(self._workspace.id, self._plan.name, run_id)) if run_id else None

    def _ref(self, moment: int) -> Ref:
        return Ref(
            self._workspace.id, self._plan.name, time.strftime("slot-%Y%m%dT%H%MZ", time.gmtime(moment))
        )
