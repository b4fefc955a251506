"""Keeping a runner from recording a way past an approval or a human task."""

from functools import lru_cache

from shiftdesk.base import codec
from shiftdesk.base.errors import Forbidden
from shiftdesk.engine.records import ACTIVE, BAD, ENDED, GOOD, MAIN, PLAN, STEP, Entries, StepState
from shiftdesk.engine.state import State, parse_plan
from shiftdesk.language.plan import Step

_BEGUN = ACTIVE | GOOD | {"waiting"}


def check(state: State, entries: Entries) -> None:
    """Refuse well-formed entries that decide a gate, or start what depends on one that is shut."""
    steps, gates = _steps_and_gates(state.raw(PLAN))
    if not gates:
        return

    def after(name: str) -> StepState:
        key = STEP + MAIN + name
        return codec.build(StepState, entries[key]) if key in entries else state.step(MAIN + name)

    for step in (steps[key] for key in entries if key in steps):
        old, new = state.step(MAIN + step.name), after(step.name)
        begins = new.status in _BEGUN and old.status not in _BEGUN and not old.forced
        if (
            (new.forced and not old.forced)
            or (step.name in gates and _decides(step, old, new))
            or (begins and any(_shut(after(name)) for name in step.depends if name in gates))
        ):
            raise Forbidden("Only a person's decision takes a step past its approval.")


@lru_cache(maxsize=16)
def _steps_and_gates(plan: str) -> tuple[dict[str, Step], frozenset[str]]:
    """Return the steps by their entries' keys, and the gates' names. A commit then need not scan the plan."""
    steps = parse_plan(plan).steps
    gates = frozenset(step.name for step in steps if step.needs_decision)
    return {STEP + MAIN + step.name: step for step in steps}, gates


def _decides(gate: Step, old: StepState, new: StepState) -> bool:
    rule = gate.continue_on
    may_fail = new.status == "failed" and (rule.failure or rule.exit_codes or rule.output)
    return (
        new.status in GOOD
        or old.status in ENDED
        or (old.at_gate and new.status != "aborted")
        or (new.tolerated and not may_fail)
    )


def _shut(gate: StepState) -> bool:
    return gate.status not in ENDED or (gate.status in BAD and not gate.tolerated)
