"""The part of a step that runs in a thread: preconditions, the work itself, and its policies' conditions."""

import json
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from msgspec import field
from msgspec.structs import asdict

from shiftdesk.base import codec
from shiftdesk.base.codec import Record, replace
from shiftdesk.base.errors import InvalidInput
from shiftdesk.base.limits import NESTING, nests_too_deep
from shiftdesk.engine import records
from shiftdesk.engine.policies import Ending
from shiftdesk.engine.records import LATEST, NO_OUTPUTS, Item, Outputs, Produced
from shiftdesk.language.params import pairs_in
from shiftdesk.language.plan import Repeat, Retry, Step
from shiftdesk.runner.steps import conditions, fanout
from shiftdesk.runner.steps.attempt import ASKED_ITEM, AttemptOutcome, Io
from shiftdesk.runner.steps.execute import conclude
from shiftdesk.runner.steps.failures import TIMEOUT_EXIT_CODE, StepFailed
from shiftdesk.runner.steps.scope import Scope
from shiftdesk.text.masking import Masker

Execute = Callable[[Step, Scope, Io], AttemptOutcome]
Policy = TypeVar("Policy", Retry, Repeat)

RUNNER_LOST = f"{records.RUNNER_LOST} while the step was running"

_SHOWN_LENGTH = 100


class Skipped(Record, frozen=True):
    reason: str


class Asking(Record, frozen=True):
    prompt: str


class Sleeping(Record, frozen=True):
    until: float
    times_out: bool


class Fanned(Record, frozen=True):
    items: list[Item]


class Ended(Record, frozen=True):
    ending: Ending
    produced: Produced = field(default_factory=Produced)
    prompt: str = ""
    checked: bool = True


Result = Skipped | Asking | Sleeping | Fanned | Ended


class Conclusion(Record, frozen=True):
    """The result of work that was not done in the step's own thread."""

    stdout: str = ""
    error: str = ""
    values: Mapping[str, Any] | None = None
    origin: str = ""
    sent: bool = False
    partial: bool = False
    timed_out: bool = False
    final: bool = False
    short_of_gate: bool | None = None
    reply_to: str = ""
    """The employee has answered the item at this path, and the step's action has only to fetch that."""


class Attempt(Record, frozen=True):
    step: Step
    io: Io
    open_scope: Callable[[], Scope]
    masker: Masker

    def run(self, execute: Execute, checked: bool) -> Result:
        if self.io.cancel.stopped:
            return failed("step was stopped")
        step = self.step
        try:
            scope = self.open_scope()
            if not checked and (reason := conditions.unmet(step.preconditions, scope, self.io.cancel)):
                return Skipped(reason)
            if step.human_task:
                return Asking(scope.masker.text(scope.text(step.human_task.prompt)))
            if step.asks_employee:
                from shiftdesk.runner.steps.actions import employee

                return Fanned([Item(_storable(employee.request(step, scope, self.io.services)))])
            if step.foreach or step.child:
                return Fanned(_items(step, scope))
        except StepFailed as failure:
            message = self.masker.text(failure.message)
            self.io.stderr(f"{message}\n".encode(errors="replace"))
            return failed(message)
        outcome = execute(step, scope, self.io)
        return (
            Sleeping(min(outcome.wake_at, LATEST), outcome.timed_out)
            if outcome.wake_at
            else self._ended(scope, outcome)
        )

    def conclude(self, result: Conclusion) -> Ended:
        scope = self.open_scope()
        outcome = conclude(
            self.step, scope, self.io, result.stdout, result.error, result.values, result.origin
        )
        outcome = replace(outcome, outputs=replace(outcome.outputs, sent=result.sent))
        if result.timed_out:
            outputs = replace(outcome.outputs, exit_code=TIMEOUT_EXIT_CODE)
            outcome = replace(outcome, exit_code=TIMEOUT_EXIT_CODE, timed_out=True, outputs=outputs)
        ended = self._ended(scope, outcome, partial=result.partial)
        return replace(
            ended, ending=replace(ended.ending, final=result.final, short_of_gate=result.short_of_gate)
        )

    def fetch_reply(self, execute: Execute, item: str) -> Ended:
        scope = self.open_scope().with_context({ASKED_ITEM: item})
        return self._ended(scope, execute(self.step, scope, self.io))

    def lost(self, cause: str) -> Ended:
        """The attempt was under way when its runner was lost. Only `retry_policy` may run it again."""
        try:
            retry = self.step.retry and _resolved(self.step.retry, self.open_scope())
        except StepFailed:
            retry = None
        lost = failed(f"{RUNNER_LOST}: {cause}" if cause else RUNNER_LOST)
        return replace(lost, ending=replace(lost.ending, exit_code=None, retry=retry), checked=False)

    def _ended(self, scope: Scope, outcome: AttemptOutcome, *, partial: bool = False) -> Ended:
        step = self.step
        try:
            produced = _produced(outcome.outputs, self.masker)
        except StepFailed as failure:
            return failed(failure.message)
        error = outcome.error and _storable(outcome.error)
        ending = Ending(outcome.ok, outcome.exit_code, error, partial and outcome.ok, outcome.output_matched)
        if outcome.timed_out or outcome.stopped:
            return Ended(ending, produced)
        try:
            after = scope.after(outcome.outputs)
            if step.retry and not outcome.ok:
                ending = replace(ending, retry=_resolved(step.retry, scope))
            if repeat := step.repeat:
                held = bool(repeat.condition and conditions.holds(repeat.condition, after, self.io.cancel))
                ending = replace(ending, repeat=_resolved(repeat, scope), condition_held=held)
            prompt = scope.masker.text(after.text(step.approval.prompt)) if step.approval else ""
        except StepFailed as failure:
            return Ended(Ending(False, failure.exit_code, self.masker.text(failure.message)), produced)
        return Ended(ending, produced, prompt)


def failed(error: str) -> Ended:
    """A failure that no policy retries."""
    return Ended(Ending(False, 1, error), Produced(Outputs(exit_code=1)))


def _produced(outputs: Outputs, masker: Masker) -> Produced:
    if outputs == NO_OUTPUTS:
        return Produced()
    real = Outputs(**_storable([asdict(outputs)])[0])
    masked = _masked(real, masker)
    return Produced(real, None if masked == real else masked)


def _masked(outputs: Outputs, masker: Masker) -> Outputs:
    """The names that the workflow itself gives stay, even one that is part of a secret by chance."""
    return replace(
        outputs,
        variables={name: masker.text(text) for name, text in outputs.variables.items()},
        declared={name: masker.text(text) for name, text in outputs.declared.items()},
        output=masker.value(outputs.output),
        values=masker.value(outputs.values),
    )


def _storable(value: Any) -> Any:
    """A step's JSON within what a run's state holds: valid Unicode, and integers past 64 bits as text."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False).encode(errors="replace")
        value = json.loads(text, parse_int=_integer)
    except (ValueError, RecursionError):
        raise StepFailed("a value is too deep, or has a number too large, to keep") from None
    # Outputs wrap a value in a few levels of their own.
    if nests_too_deep(value, NESTING + 3):
        raise StepFailed(f"a value passes the limit of {NESTING} levels of nesting")
    return value


def _integer(digits: str) -> int | str:
    return int(digits) if -(2**63) <= int(digits) < 2**64 else digits


def _resolved(policy: Policy, scope: Scope) -> Policy:
    return replace(
        policy,
        limit=int(scope.number(policy.limit)),
        interval_sec=scope.number(policy.interval_sec),
        max_interval_sec=scope.number(policy.max_interval_sec),
    )


def _items(step: Step, scope: Scope) -> list[Item]:
    if foreach := step.foreach:
        # Where a secret is parsed into items, even their keys and their form tell of it.
        hidden = isinstance(foreach.items, str) and scope.item_masker.found_in(scope.text(foreach.items))
        values = _storable(fanout.foreach_items(foreach, scope))
        scope = fanout.masking(scope, foreach.items, values)
        return [
            Item(
                value,
                scope.item_masker.text(scope.for_item(foreach, index, value).item_key),
                params="" if hidden else _shown(value, scope.item_masker),
            )
            for index, value in enumerate(values)
        ]
    assert step.child
    request = {"enqueue": step.child.enqueue, "queue": scope.text(step.child.queue)}
    if parallel := step.child.parallel:
        scope = fanout.masking(scope, parallel.items, fanout.parallel_items(parallel, scope))
    masker = scope.item_masker
    return [
        Item(request | asdict(call) | _secrets_in(call, masker), masker.text(call.dag))
        for call in fanout.child_calls(step.child, scope)
    ]


def _shown(value: Any, masker: Masker) -> str:
    """It is masked before it is cut, or the start of a secret could be left."""
    masked = masker.value(value)
    text = masker.text(masked if isinstance(masked, str) else codec.dumps(masked).decode())
    return (
        text if len(text) <= _SHOWN_LENGTH else f"{text[: _SHOWN_LENGTH // 2]}…{text[-_SHOWN_LENGTH // 2 :]}"
    )


def _secrets_in(call: fanout.ChildCall, masker: Masker) -> dict[str, Any]:
    """What the child is to mask. It is told nothing of a secret that its name and parameters do not hold."""
    params = call.params or ""
    texts = [*params, *params.values()] if isinstance(params, dict) else [params]
    found = {secret for text in (call.dag, *texts) for secret in masker.found_in(text)}
    if found and isinstance(params, str):
        # The child will split them. If it cannot, it is refused.
        with suppress(InvalidInput):
            found |= Masker(found).split(params, [value for _, value in pairs_in(params)]).secrets
    return {"holds_secret": True, "secrets": sorted(found)} if found else {}
