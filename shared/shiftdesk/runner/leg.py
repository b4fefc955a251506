"""One leg: it takes a run through its stages until the run ends, only waits remain, or time is up."""

import math
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from shiftdesk.base.clock import Clock
from shiftdesk.base.codec import Record, replace
from shiftdesk.engine import records, terms
from shiftdesk.engine.records import ACTIVE, ENDED, MAIN, STOPPED, Entries, Halt, Outputs, Progress
from shiftdesk.engine.stages import ERROR_MAIL, Stages
from shiftdesk.engine.state import State
from shiftdesk.language.containers import IN_ROOT_CONTAINER, uses_containers, uses_root_container
from shiftdesk.language.plan import INSTALL
from shiftdesk.protocol.calls import LaunchLeg
from shiftdesk.runner import disk, notices
from shiftdesk.runner.attempts import Execute
from shiftdesk.runner.containers import claims
from shiftdesk.runner.flow import Flow
from shiftdesk.runner.leg_parts import LegParts
from shiftdesk.runner.link import Link, Transport
from shiftdesk.runner.logs.collector import Logs
from shiftdesk.runner.loop import Loop, Timer
from shiftdesk.runner.reporter import Reporter
from shiftdesk.runner.setup import Setup
from shiftdesk.runner.stand_in import StandIn
from shiftdesk.runner.upstream import Results

_POLL_SECONDS = 0.5
_LOG_SECONDS = 2
_SAVING_SECONDS = 10
"""Large files are stored for this long past the limit on steps. A function is ended 10 s later."""
_SPARE_SECONDS = 30
"""A step that starts late must be over this long before the limit, so that its files can be stored."""
_LAST_POLLING_SECONDS = 5
"""A poll gives way this long before it would time out, or its leg reach its limit."""
_MOST_UNSAVED = 10
_MOST_LOST_INSTALLS = 2
_WORK = ("begin", "init", "steps", "wait")


class Tools(Record, frozen=True):
    """What a leg needs of the world."""

    transport: Transport
    execute: Execute
    clock: Clock
    kill_descendants: Callable[[], None]
    scratch_root: Path
    linger_seconds: float = 10
    new_loop: Callable[[Clock, float], Loop] = Loop
    has_descendants: Callable[[], bool] = lambda: False


class Leg:
    def __init__(self, launch: LaunchLeg, link: Link, directory: Path, tools: Tools) -> None:
        self._tools, run = tools, launch.run
        self._state = state = State(run.recent, [name for name, _ in run.segments], link.load)
        self._limit_seconds = launch.leg_limit_seconds
        self._limit_at = tools.clock() + self._limit_seconds
        self._loop = loop = tools.new_loop(tools.clock, tools.clock() + launch.leg_seconds)
        self._kind, self._quiet_poll = run.placement.kind, terms.of(run).quiet_poll
        loop.open_until, loop.all_or_none = self._limit_at - _SPARE_SECONDS, self._kind == "function"
        logs = Logs(directory, state, link, loop.interrupt)
        self._setup = Setup(run, state, link, directory, launch.timezone)
        self._reporter = Reporter(
            run,
            state,
            link,
            logs,
            directory,
            tools.clock,
            self._limit_at + _SAVING_SECONDS,
            self._setup.masker,
        )
        self._parts = LegParts(
            state,
            loop,
            link,
            logs,
            self._reporter.budget,
            self._setup.masker,
            tools.execute,
            tools.linger_seconds,
        )
        if uses_containers(state.plan):
            from shiftdesk.runner.containers.leg_containers import LegContainers

            self._parts.containers = LegContainers(run.uid, lambda: self._setup.scope(state.progress))
        self._reserve = disk.reserve(directory) if state.plan.handlers else None
        self._stages = Stages(run, state)
        self._environment = None
        if state.plan.packages:
            from shiftdesk.runner.packages.environment import Environment

            self._environment = Environment(state.plan.packages, link, run, directory, tools.scratch_root)
            self._parts.execute = self._environment.beside(tools.execute)
        self._stage = ""
        self._flow: Flow | None = None
        self._mail: Flow | None = None
        """The mail of `mail_on_error`, which goes beside whatever stage the run is in."""
        self._deadline: Timer | None = None
        self._polled = self._began = self._last_free = tools.clock()
        self._children_unseen = True
        """Whether there may be news of children that no step has looked at."""

    def run(self) -> None:
        # Before any step, which may be the next attempt of one that a dead runner left running.
        for claim in claims.abandoned():
            from shiftdesk.runner.containers.leg_containers import clear

            clear(claim)
        if self._stages.work().status not in ENDED:
            self._heed_stop()
            if not self._state.progress.halt and (error := self._setup.error or self._lacks_files()):
                self._halt("error", error)
        elif self._next_stage() == "success" and (error := self._lacks_files()):
            self._halt("error", error)
        ready = self._install()
        while (stage := self._next_stage()) not in ("", self._stage) and ready:
            self._enter(stage)
            self._work()
        if not stage and self._state.progress.deadline:
            # Time spent waiting for a person does not count against `timeout_sec`.
            self._parts.update(deadline=0)
        self.kill()
        self._reporter.commit(last=True, wake_at=self._loop.next_due)

    def kill(self) -> None:
        for cancel in self._parts.cancels:
            cancel.kill_leftovers()
        if self._parts.containers:
            self._parts.containers.close()
        self._tools.kill_descendants()

    def close(self) -> None:
        """Leave nothing running, however the leg ended."""
        self._cut_short()
        self._loop.close()
        self.kill()
        self._parts.logs.release()
        self._free_reserve()
        if self._environment:
            self._environment.close()

    def _free_reserve(self) -> None:
        if self._reserve:
            self._reserve.close()

    def _install(self) -> bool:
        """Put the run's packages in place, as every leg must. Return whether the leg can go on."""
        environment, parts = self._environment, self._parts
        if not (environment and self._next_stage()):
            return True
        graph, had_them = self._stages.graphs[INSTALL], self._state.pinned.lock is not None
        (name,) = graph.topology.steps
        before = graph[name]
        # A run that has been halted needs them only for its handlers, and does not wait for a first install.
        if before.status == "failed" or (self._state.progress.halt and not had_them):
            return True
        lost = before.phase == "executing"
        if before.status in ENDED or (lost and before.retries < _MOST_LOST_INSTALLS):
            graph[name] = replace(before.reset(), retries=before.retries + 1 if lost else 0)
        self._stage = INSTALL
        self._watch_deadline()
        self._flow = Flow(parts, Results(graph, self._state, parts.logs), self._setup.install_scope())
        self._flow.open()
        self._work()
        self._setup.use_packages(environment.variables)
        if had_them:
            self._loop.start_anew()
        if graph[name].status == "failed" and not self._state.progress.halt:
            self._halt("error", graph[name].error)
        return graph[name].status in ENDED or bool(self._state.progress.halt)

    def _lacks_files(self) -> str:
        """Return an error if work is still to run, and an earlier runner could not store some files."""
        if not (unsaved := self._state.progress.unsaved):
            return ""
        graph = self._stages.graphs["steps"]
        # What is left of any other step is only to wait.
        to_run = [
            graph.topology.steps[name]
            for name in graph.named(ACTIVE | {"not_started"})
            if graph[name].phase in ("", "pausing") or graph.topology.steps[name].foreach
        ]
        if (handler := self._stages.graphs.get("success")) and handler.named({"not_started"}):
            to_run += handler.topology.steps.values()
        if not any(uses_root_container(step, self._state.plan) for step in to_run):
            unsaved = {path: why for path, why in unsaved.items() if why != IN_ROOT_CONTAINER}
        if not (to_run and unsaved):
            return ""
        # The error tells of them, so a person's next retry is a choice to go on without them.
        self._parts.update(unsaved={}, manual=True)
        return (
            "the run moved to another runner, without these files of its finished steps: "
            + "; ".join(f"{path} ({why.rstrip('.')})" for path, why in unsaved.items())
            + ". Retry the step that made them with includeDownstream, or the run to go on without them"
        )

    def _next_stage(self) -> str:
        # A step that waits for a decision in a child learns of it only by looking.
        if self._children_unseen and self._stages.work().status == "waiting":
            return "steps"
        return self._stages.standing().stage

    def _enter(self, stage: str) -> None:
        if self._flow:
            self._flow.close()
        self._stage, self._flow = stage, None
        self._watch_deadline()
        if stage not in _WORK:
            self._parts.budget.open_reserve()
            self._free_reserve()
        if stage == "begin":
            self._begin()
            return
        if stage == ERROR_MAIL:
            self._parts.failures = True
            return
        graph, progress = self._stages.graphs[stage], self._state.progress
        if stage == "wait" and not progress.announced:
            for name in graph.topology.steps:
                graph[name] = graph[name].reset()
            self._parts.update(announced=True)
        self._flow = self._new_flow(stage)
        halted = progress.halt and stage in _WORK
        self._flow.aborted = (progress.error or STOPPED) if halted else ""
        self._flow.open()
        if halted:
            self._flow.abort(self._flow.aborted)
        if stage == "steps" and progress.announced and graph.status() != "waiting":
            self._parts.update(announced=False)
        self._heed_stop()

    def _new_flow(self, stage: str) -> Flow:
        parts, scope = self._parts, self._setup.scope(self._state.progress)
        steps = Results(self._stages.graphs["steps"], self._state, parts.logs)
        if stage == "steps":
            self._children_unseen = False
            return Flow(parts, steps, scope)
        seen = steps.all(declared=False)
        status = "waiting" if stage == "wait" else self._stages.status_for(stage)
        scope = scope.with_upstream(seen).with_context({"run.status": status})
        mailing = self._state.progress.mailing
        scope = scope.with_context(
            notices.context(self._stages.graphs[stage], self._stages, mailing, parts.logs)
        )
        if stage == "wait":
            scope = scope.after(
                Outputs(variables={"DAG_WAITING_STEPS": ",".join(steps.graph.named({"waiting"}))})
            )
        return Flow(parts, Results(self._stages.graphs[stage], self._state, parts.logs, seen), scope)

    def _begin(self) -> None:
        progress, cancel = self._state.progress, self._parts.new_cancel()

        def begun(after: Progress) -> None:
            self._parts.update(prepared=after.prepared, params=after.params, begun=after.begun)
            if after.halt and not self._state.progress.halt:
                self._parts.update(halt=after.halt, error=self._parts.overrun or after.error)

        if self._setup.runs_commands:
            self._parts.in_thread(cancel, lambda: self._setup.begin(progress, cancel), begun)
        else:
            begun(self._setup.begin(progress, cancel))

    def _work(self) -> None:
        """Go on until the stage is over, or has nothing to do soon."""
        loop, parts = self._loop, self._parts
        while True:
            self._mail_errors()
            loop.advance()
            if not (loop.busy or loop.after_commit) and (self._over() or not self._worth_staying()):
                return
            now = loop.clock()
            if not parts.overrun and (overrun := self._overrun(now)):
                parts.overrun, loop.held = overrun, True
                self._cut_short()
            if loop.holds_back:
                self._make_way(now)
            news_due = self._polled + self._poll_seconds()
            patience = min(news_due, loop.next_due or math.inf, now + _POLL_SECONDS) - now
            if loop.after_commit or self._reporter.owes or now >= news_due:
                self._commit()
                patience = 0
            if finished := loop.wait(patience):
                self._snapshot()
            for action in finished:
                action()

    def _make_way(self, now: float) -> None:
        """Have polls leave off for the next leg, since they may be waiting for a step that is held back.

        They stay for as long as they can while anything runs here, which may be what they are waiting for.
        """
        parts = self._parts
        parts.held_back_since = min(parts.held_back_since, now)
        polls = [cancel for cancel in parts.running if cancel.polling]
        at_once = now >= self._limit_at - _LAST_POLLING_SECONDS or (
            len(polls) == self._loop.busy and not self._has_background()
        )
        for cancel in polls:
            cancel.gives_way_within = math.inf if at_once else _LAST_POLLING_SECONDS

    def _has_background(self) -> bool:
        left = any(cancel.has_leftovers() for cancel in self._parts.cancels)
        return left or bool(self._parts.containers) or self._tools.has_descendants()

    def _overrun(self, now: float) -> str:
        """Return why the steps that are running may not go on, if they may not."""
        if now >= self._limit_at:
            limit = f"the step outlasted its runner, whose limit is {self._limit_seconds:g} s"
            machine = ", and the workflow 'runner: machine'" if self._kind == "function" else ""
            return f"{limit}. Give it a 'timeout_sec' for as long as it needs{machine}"
        if self._kind == "machine" and self._reporter.held and now >= self._last_free + terms.HELD_SECONDS:
            return "the step's machine was ended, since the workspace is suspended or over its budget"
        return ""

    def _poll_seconds(self) -> float:
        """A long leg calls less often as it goes on, unless it has a log to send."""
        longest = min(self._quiet_poll, _LOG_SECONDS) if self._parts.logs.unsent else self._quiet_poll
        return min(max((self._polled - self._began) / 4, _POLL_SECONDS), longest)

    def _snapshot(self) -> None:
        def one_round() -> None:
            """Other steps log and are stopped as ever. Their results wait, as those need their files."""
            self._loop.advance()
            self._commit()

        unsaved = self._reporter.snapshot(StandIn(one_round, self._poll_seconds))
        parts, left_out = self._parts, islice(unsaved.items(), _MOST_UNSAVED)
        before = parts.unsaved
        parts.unsaved = {parts.masker.text(path): parts.masker.text(why) for path, why in left_out}
        if parts.containers:
            parts.unsaved |= {parts.masker.text(path): why for path, why in parts.containers.unsaved.items()}
        # A file that has since been deleted or has shrunk is no loss.
        if mended := before.keys() - parts.unsaved.keys():
            told = self._state.progress.unsaved
            parts.update(unsaved={path: why for path, why in told.items() if path not in mended})

    def _mail_errors(self) -> None:
        """Begin a mail about the steps that have failed since the last one, if that one has gone."""
        if not self._parts.failures or (self._mail and not self._mail.idle):
            return
        stages, progress = self._stages, self._state.progress
        # One that an earlier leg left unfinished comes first.
        if not stages.owes_error_mail:
            self._parts.failures = False
            if not (failed := stages.errors_to_mail()):
                return
            self._parts.update(mailing=failed, mailed=progress.mailed | failed)
            graph = stages.graphs[ERROR_MAIL]
            for name in graph.topology.steps:
                graph[name] = graph[name].reset()
        self._mail = self._new_flow(ERROR_MAIL)
        self._mail.open()

    def _over(self) -> bool:
        return all(flow is None or flow.idle for flow in (self._flow, self._mail))

    def _worth_staying(self) -> bool:
        due = self._loop.next_due
        return (
            not self._loop.draining
            and due is not None
            and due - self._loop.clock() <= self._parts.linger_seconds
        )

    def _commit(self) -> None:
        with self._loop.committing():
            news = self._reporter.commit()
            self._polled = self._loop.clock()
            self._loop.held = self._reporter.held or bool(self._parts.overrun)
            self._last_free = self._last_free if self._reporter.held else self._polled
            self._hear(news)
            self._heed_stop()
            if self._parts.budget.overdrawn and self._stage in _WORK and not self._state.progress.halt:
                self._halt("error", records.STATE_FULL)

    def _hear(self, news: Entries) -> None:
        for key in news:
            if key.startswith(records.LOG):
                self._parts.logs.forget(key.removeprefix(records.LOG))
        prefix = records.STEP + MAIN
        decided = [key.removeprefix(prefix) for key in news if key.startswith(prefix)]
        if decided and self._flow and self._stage == "steps":
            self._flow.replaced(decided)
        for key in news:
            self._children_unseen |= key.startswith(records.CHILD) and self._stage != "steps"
            if watcher := self._parts.watchers.get(key.removeprefix(records.CHILD)):
                watcher()

    def _heed_stop(self) -> None:
        if self._reporter.stop_at <= self._state.progress.stop_at:
            return
        self._parts.update(stop_at=self._reporter.stop_at)
        if self._stages.work().status in ("running", "waiting") and not self._state.progress.halt:
            self._halt("stop", "")
        elif self._flow and self._flow.graph.named(
            ACTIVE if self._stage == "steps" else ACTIVE | {"waiting"}
        ):
            self._flow.abort(STOPPED)

    def _watch_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()
        seconds = self._state.plan.timeout_sec
        if not seconds or self._stage not in (INSTALL, "begin", "init", "steps") or self._state.progress.halt:
            return
        if not self._state.progress.deadline:
            self._parts.update(deadline=self._loop.clock() + seconds)

        def time_out() -> None:
            if not self._state.progress.halt and self._stages.work().status == "running":
                self._halt("timeout", self._stages.timeout_error)

        self._deadline = self._loop.at(self._state.progress.deadline, time_out)

    def _halt(self, why: Halt, error: str) -> None:
        self._parts.update(halt=why, error=error)
        if self._flow:
            self._flow.abort(error or STOPPED, patient=why == "stop")
        else:
            self._cut_short()

    def _cut_short(self) -> None:
        for cancel in self._parts.running:
            cancel.stop("SIGKILL", 0)
