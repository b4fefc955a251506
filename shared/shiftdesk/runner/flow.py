"""Taking a graph's steps from the state they are in to their ends. All of it runs on the loop's thread."""

import math
from collections import deque
from collections.abc import Callable
from functools import partial

from shiftdesk.base.codec import replace
from shiftdesk.engine import policies, records
from shiftdesk.engine.policies import Ending
from shiftdesk.engine.records import ENDED, StepState
from shiftdesk.language import placement
from shiftdesk.language.plan import Step
from shiftdesk.runner import attempts, upstream
from shiftdesk.runner.asking import AskFanOut
from shiftdesk.runner.attempts import Asking, Attempt, Conclusion, Ended, Fanned, Result, Skipped, Sleeping
from shiftdesk.runner.fan_outs import ChildrenFanOut, FanOut, ForeachFanOut, lay_out
from shiftdesk.runner.leg_parts import LegParts
from shiftdesk.runner.link import ControlServices
from shiftdesk.runner.logs.collector import STREAMS
from shiftdesk.runner.loop import Timer
from shiftdesk.runner.state_budget import NO_ROOM
from shiftdesk.runner.steps.attempt import Io
from shiftdesk.runner.steps.failures import TimedOut
from shiftdesk.runner.steps.scope import Scope
from shiftdesk.runner.upstream import Results


class Flow:
    """One graph: the run's steps, a handler, or the body of a `foreach` item."""

    def __init__(
        self, parts: LegParts, results: Results, scope: Scope, on_change: Callable[[], None] = lambda: None
    ) -> None:
        self.parts = parts
        self.results = results
        self.graph = results.graph
        self.scope = scope
        self.on_change = on_change
        self.aborted = ""
        """Why no more of its steps start."""
        self._tasks: dict[str, Task] = {}
        self._ready: deque[str] = deque()
        self._pause: Timer | None = None

    @property
    def idle(self) -> bool:
        """Whether nothing more happens here without a decision."""
        return not (self._tasks or self._ready)

    @property
    def waiting(self) -> bool:
        """Whether all that is left waits for a decision in a child."""
        return bool(self._tasks) and all(task.state.status == "waiting" for task in self._tasks.values())

    def open(self) -> None:
        """Take up the steps that an earlier leg left unfinished, and start those that are ready."""
        for name, step in self.graph.topology.steps.items():
            if self.graph[name].phase:
                self._tasks[name] = Task(self, step)
        for task in list(self._tasks.values()):
            task.resume()
        self._rescan()

    def replaced(self, names: list[str]) -> None:
        """Someone has decided or reset these steps."""
        for name in names:
            if task := self._tasks.pop(name, None):
                task.discard()
            self.results.refresh(name)
        self._rescan()

    def abort(self, reason: str, *, patient: bool = False) -> None:
        """End every step. If `patient`, a repeating one finishes its execution first."""
        self.aborted = reason
        self._ready.clear()
        now = self.parts.loop.clock()
        for name in self.graph.named({"waiting"}):
            if self.graph[name].at_gate:
                self.graph[name] = policies.end(self.graph[name], "aborted", now, reason)
                self.graph.advance(now, name)
        for task in list(self._tasks.values()):
            task.abort(reason, patient)
        self.on_change()

    def discard(self) -> None:
        """End every step, and record nothing of it."""
        self.on_change = lambda: None
        for task in self._tasks.values():
            task.discard()
        self.close()

    def close(self) -> None:
        """Let go of steps that only wait. They are taken up again from their state."""
        for task in self._tasks.values():
            task.close()
        self._tasks.clear()
        self._ready.clear()

    def finished(self, name: str) -> None:
        del self._tasks[name]
        self.results.refresh(name)
        if self.graph[name].status in ENDED:
            ready = self.graph.advance(self.parts.loop.clock(), name)
            self._ready += [] if self.aborted else ready
        self.fill()

    def _rescan(self) -> None:
        ready = self.graph.advance(self.parts.loop.clock())
        self._ready = deque(name for name in ready if name not in self._tasks and not self.aborted)
        self.fill()

    def fill(self) -> None:
        """Start what is ready, as far as `max_active_steps` and `delay_sec` allow."""
        plan, loop = self.scope.plan, self.parts.loop
        limit = plan.max_active_steps if self.graph.prefix == records.MAIN else 0
        while self._ready and not self._pause and not (limit and self._is_full(limit)):
            name = self._ready.popleft()
            if name in self._tasks or self.graph[name].status != "not_started":
                continue
            task = self._tasks[name] = Task(self, self.graph.topology.steps[name])
            task.begin_when_room()
            if plan.delay_sec and self.graph.prefix == records.MAIN:
                self._pause = loop.at(loop.clock() + plan.delay_sec, self._end_pause)
        self.on_change()

    def _is_full(self, limit: int) -> bool:
        tasks = self._tasks.values()
        return len(tasks) >= limit and sum(task.state.status != "waiting" for task in tasks) >= limit

    def _end_pause(self) -> None:
        self._pause = None
        self.fill()


class Task:
    """One unfinished step."""

    def __init__(self, flow: Flow, step: Step) -> None:
        self._flow = flow
        self._parts = flow.parts
        self._loop = flow.parts.loop
        self._step = step
        self._path = flow.graph.prefix + step.name
        self._cancel = flow.parts.new_cancel()
        self._timer: Timer | None = None
        self._fan_out: FanOut | None = None
        self._closed = False
        self._began = self._spent = 0.0
        """When this attempt began here, and how much of its timeout it had used by then."""

    @property
    def state(self) -> StepState:
        return self._parts.state.step(self._path)

    def begin_when_room(self) -> None:
        self._loop.when_room(self.begin, placement.seconds_to_allow(self._step))

    def begin(self) -> None:
        if not self._closed:
            checked = self.state.checked
            self._began, self._spent = (
                self._loop.clock(),
                self.state.due if policies.gave_way(self.state) else 0,
            )
            self._set(policies.begin(self.state, self._began))
            self._run(lambda attempt: attempt.run(self._parts.execute, checked))

    def resume(self) -> None:
        state = self.state
        match state.phase:
            case "executing":
                self._run(partial(Attempt.lost, cause=self._parts.state.progress.crash))
            case "pausing" if policies.gave_way(state):
                self.begin_when_room()
            case "pausing":
                self._timer = self._loop.at(state.due, self.begin_when_room)
            case "sleeping":
                self._timer = self._loop.at(state.due, self._wake)
            case "fanned":
                self._open_fan_out()

    def abort(self, reason: str, patient: bool) -> None:
        if self._closed:
            return
        if self._cancel in self._parts.running:
            if not ((patient and self._step.repeat) or self._cancel.too_late):
                self._cancel.stop(self._step.signal_on_stop, self._flow.scope.plan.max_clean_up_time_sec)
        elif self._fan_out:
            self._fan_out.abort(reason, patient)
        elif self.state.status == "not_started":
            self._finish(self.state)
        else:
            self._finish(policies.end(self.state, "aborted", self._loop.clock(), reason))

    def discard(self) -> None:
        if self._fan_out:
            self._fan_out.discard()
        if self._cancel in self._parts.running:
            self._cancel.stop("SIGKILL", 0)
        self._parts.logs.forget(self._path)
        self.close()

    def close(self) -> None:
        self._closed = True
        self._rest()

    def _rest(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._fan_out:
            self._fan_out.close()
        self._timer = self._fan_out = None

    def _run(self, job: Callable[[Attempt], Result]) -> None:
        self._rest()
        parts, sinks = self._parts, self._parts.logs.open(self._path)
        io = Io(
            sinks[0].write,
            sinks[1].write,
            self._cancel,
            ControlServices(parts.link),
            parts.linger_seconds,
            parts.containers,
            self._path,
            self.state.serial - self.state.retries,
            self._spent,
        )

        def open_scope() -> Scope:
            files = zip(STREAMS, sinks, strict=True)
            return self._scope({f"paths.step_{stream}_file": str(sink.path()) for stream, sink in files})

        attempt = Attempt(self._step, io, open_scope, parts.masker)
        parts.in_thread(self._cancel, lambda: job(attempt), self._on_result)

    def _scope(self, context: dict[str, str]) -> Scope:
        seen = self._flow.results.before(self._step.name)
        pushed_back, variables = upstream.feedback(self._parts.state, self._parts.logs, self._path, seen)
        return self._flow.scope.for_step(self._step, seen, context | pushed_back, variables)

    def _on_result(self, result: Result) -> None:
        if self._closed:
            return
        self._parts.logs.close(self._path)
        polled, self._cancel.polling = self._cancel.polling, False
        now, state = self._loop.clock(), replace(self.state, checked=True)
        if self._step.asks_employee and isinstance(result, Fanned):
            # Each attempt asks anew, where one of a child goes on with what the last one left.
            state = replace(state, items=0, items_serial=0)
        match result:
            case Ended():
                self._on_end(result, now)
            case _ if self._flow.aborted:
                self._finish(policies.end(state, "aborted", now, self._flow.aborted))
            case Skipped(reason):
                self._finish(policies.end(state, "skipped", now, reason))
            case Asking(prompt):
                self._finish(replace(state, status="waiting", phase="", prompt=prompt))
            case Sleeping() if polled:
                self._give_way(state, now)
            case Sleeping(until, times_out):
                self._set(replace(state, phase="sleeping", due=until, times_out=times_out))
                self.resume()
            case Fanned(items) if not (state.items or self._parts.budget.take(items)):
                self._on_end(attempts.failed(NO_ROOM), now)
            case Fanned(items):
                state = lay_out(self._parts, self._path, self._step, state, items)
                due = now + self._step.timeout_sec if self._step.timeout_sec else 0
                self._set(replace(state, phase="fanned", due=due, error=""))
                self.resume()

    def _give_way(self, state: StepState, now: float) -> None:
        """Leave a poll to the next leg, where the step that it may be waiting for can start."""
        counted = max(min(now, self._parts.held_back_since) - self._began, 0)
        # It must have the time to look once more.
        spent = min(self._spent + counted, max(self._step.timeout_sec - 1, 0))
        self._set(policies.give_way(state, spent))
        self._loop.when_room(self.begin, math.inf)

    def _on_end(self, result: Ended, now: float) -> None:
        parts, step, before = self._parts, self._step, self._parts.state.produced(self._path)
        if result.produced != before and not parts.budget.take(result.produced, before):
            result = attempts.failed(NO_ROOM)
        if result.produced != before:
            parts.state.put(records.OUTPUTS + self._path, result.produced)
        ending = result.ending
        state = replace(self.state, checked=self.state.checked or result.checked, prompt=result.prompt)
        state = replace(state, peak_mb=max(state.peak_mb, self._cancel.peak_mb))
        if self._flow.aborted and (not ending.ok or self._cancel.stopped or step.repeat or step.approval):
            state = replace(state, exit_code=ending.exit_code)
            self._finish(policies.end(state, "aborted", now, self._flow.aborted))
            return
        if self._cancel.stopped:
            ending = Ending(False, ending.exit_code, parts.overrun)
        state = policies.after_attempt(step, state, ending, now)
        parts.failures |= state.status == "failed" and step.mails_error
        if parts.unsaved and (state.tolerated or state.status not in ("failed", "retrying")):
            # This work will not be done again, and any of these files may be what it made.
            parts.update(unsaved=parts.state.progress.unsaved | parts.unsaved)
        if state.phase:
            self._set(state)
            self.resume()
        else:
            self._finish(state)

    def _wake(self) -> None:
        self._conclude(self._timeout() if self.state.times_out else Conclusion())

    def _conclude(self, conclusion: Conclusion) -> None:
        if conclusion.reply_to:
            self._run(lambda attempt: attempt.fetch_reply(self._parts.execute, conclusion.reply_to))
        else:
            self._run(lambda attempt: attempt.conclude(conclusion))

    def _timeout(self) -> Conclusion:
        return Conclusion(error=TimedOut(self._step.timeout_sec).message, timed_out=True)

    def _open_fan_out(self) -> None:
        step, parts = self._step, self._parts
        if step.foreach:
            self._fan_out = ForeachFanOut(
                parts, self._path, self._on_fan_out, step.foreach, self._scope({}), Flow
            )
        elif step.asks_employee:
            self._fan_out = AskFanOut(parts, self._path, self._on_fan_out)
        else:
            assert step.child
            self._fan_out = ChildrenFanOut(parts, self._path, self._on_fan_out, step.child)
        self._watch_timeout(self._fan_out)
        self._fan_out.open(self._flow.aborted)

    def _watch_timeout(self, fan_out: FanOut) -> None:
        if self._timer:
            self._timer.cancel()
        if self.state.due:
            self._timer = self._loop.at(self.state.due, partial(fan_out.abort, self._timeout().error, False))

    def _on_fan_out(self, fan_out: FanOut) -> None:
        status: records.Status = "waiting" if fan_out.waiting else "running"
        if self.state.status != status:
            # Time spent waiting for a person does not count, and the timeout starts again afterwards.
            seconds = 0 if fan_out.waiting else self._step.timeout_sec
            self._set(replace(self.state, status=status, due=seconds and self._loop.clock() + seconds))
            self._watch_timeout(fan_out)
            self._flow.fill()
        if not fan_out.done:
            return
        if self._flow.aborted:
            self._finish(policies.end(self.state, "aborted", self._loop.clock(), self._flow.aborted))
        else:
            self._conclude(
                self._timeout() if fan_out.aborted or self.state.times_out else fan_out.conclusion()
            )

    def _set(self, state: StepState) -> None:
        self._parts.state.put_step(self._path, state)

    def _finish(self, state: StepState) -> None:
        self._set(state)
        self.close()
        self._flow.finished(self._step.name)
