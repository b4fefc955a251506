"""Which steps may start, given what became of the others. Pure: no I/O and no clock."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from graphlib import TopologicalSorter
from typing import Literal

from shiftdesk.base.cache import cached_property
from shiftdesk.base.codec import replace
from shiftdesk.engine.records import ACTIVE, BAD, ENDED, GOOD, Status, StepState
from shiftdesk.engine.state import State
from shiftdesk.language.plan import Step

Verdict = Literal["start", "hold", "aborted", "skipped"]


class Topology:
    """A list of steps and the edges between them. The items of a `foreach` share one."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = {step.name: step for step in steps}
        self.by_id = {step.id: step for step in steps if step.id}
        self.dependants: dict[str, list[str]] = {name: [] for name in self.steps}
        for step in steps:
            for name in step.depends:
                self.dependants[name].append(step.name)

    @cached_property
    def order(self) -> list[str]:
        """Names, each after all that it depends on."""
        return list(
            TopologicalSorter({name: step.depends for name, step in self.steps.items()}).static_order()
        )

    @cached_property
    def bits(self) -> dict[str, int]:
        return {name: 1 << position for position, name in enumerate(self.order)}

    @cached_property
    def ancestors(self) -> dict[str, int]:
        """Each step's direct and indirect dependencies, as a mask of `bits`."""
        masks: dict[str, int] = {}
        for name in self.order:
            masks[name] = 0
            for dependency in self.steps[name].depends:
                masks[name] |= masks[dependency] | self.bits[dependency]
        return masks

    def names(self, mask: int) -> Iterator[str]:
        """The steps in a mask, in `order`."""
        while mask:
            lowest = mask & -mask
            yield self.order[lowest.bit_length() - 1]
            mask ^= lowest

    def with_downstream(self, names: Iterable[str]) -> list[str]:
        mask = sum(self.bits[name] for name in set(names))
        return [name for name in self.order if (self.bits[name] | self.ancestors[name]) & mask]


class Graph:
    """A list of steps together with their states, whose paths begin with `prefix`."""

    def __init__(self, topology: Topology, prefix: str, state: State) -> None:
        self.topology = topology
        self.prefix = prefix
        self._state = state

    def __getitem__(self, name: str) -> StepState:
        return self._state.step(self.prefix + name)

    def __setitem__(self, name: str, step: StepState) -> None:
        self._state.put_step(self.prefix + name, step)

    def named(self, statuses: Iterable[str]) -> list[str]:
        """The steps that have one of these statuses."""
        return [name for name in self.topology.steps if self[name].status in statuses]

    def verdict(self, name: str) -> Verdict:
        """What should become of a step that has not started."""
        dependencies = self._through_outdated(name, lambda each: self.topology.steps[each].depends)
        if self[name].forced:
            # It runs however they end, but not beside one that had not begun when the run was stopped.
            return "start" if all(self[each].status in ENDED for each in dependencies) else "hold"
        unfinished = skipped = False
        for dependency in dependencies:
            state = self[dependency]
            if state.status in BAD and not state.tolerated:
                return "aborted"
            unfinished |= state.status not in ENDED
            skipped |= state.status == "skipped" and not self.topology.steps[dependency].continue_on.skipped
        # A skip waits for the other dependencies, so that the result does not depend on their timing.
        return "hold" if unfinished else "skipped" if skipped else "start"

    def advance(self, now: float, ended: str | None = None) -> list[str]:
        """Abort or skip what can no longer run, and return what may start.

        With `ended`, only what that step's end affects is looked at.
        """
        ready: dict[str, None] = {}
        pending = list(self.topology.steps) if ended is None else self._affected(ended)
        for name in pending:
            if self[name].status != "not_started":
                continue
            verdict = self.verdict(name)
            if verdict == "start":
                ready[name] = None
            elif verdict != "hold":
                error = "an upstream step did not succeed" if verdict == "aborted" else ""
                self[name] = replace(self[name], status=verdict, error=error, finished=now)
                pending += self._affected(name)
        return list(ready)

    def _affected(self, ended: str) -> list[str]:
        dependants = self._through_outdated(ended, self.topology.dependants.__getitem__)
        if self[ended].status in BAD:
            return dependants
        # Steps tend to end in their order, so from the back a wide join is ruled out at first sight.
        return [
            name
            for name in dependants
            if all(self[other].status in ENDED for other in reversed(self.topology.steps[name].depends))
        ]

    def _through_outdated(self, name: str, neighbours: Callable[[str], Sequence[str]]) -> list[str]:
        """Return a step's neighbours. An outdated step does not run, so it passes the order on instead."""
        found = list(neighbours(name))
        seen = set(found)
        for each in found:
            if self[each].outdated:
                found += (further := [other for other in neighbours(each) if other not in seen])
                seen.update(further)
        return found

    def undone(self) -> list[str]:
        """Return the steps that were cut short, or passed over for a reason that no longer holds."""
        return [
            name
            for name in self.named({"aborted", "skipped"})
            if self[name].status == "aborted" or not (self[name].started or self.verdict(name) == "skipped")
        ]

    def status(self) -> Status:
        states = {name: self[name] for name in self.topology.steps}
        if any(
            state.status in ACTIVE or (state.status == "not_started" and self.verdict(name) != "hold")
            for name, state in states.items()
        ):
            return "running"
        present = {state.status for state in states.values()}
        if "rejected" in present:
            return "rejected"
        if "waiting" in present:
            return "waiting"
        if any(state.status == "failed" and not state.tolerated for state in states.values()):
            return "failed"
        if present & {"aborted", "skipped"} and self.undone():
            return "failed"
        if "failed" in present:
            return "partially_succeeded" if present & GOOD else "failed"
        return "partially_succeeded" if "partially_succeeded" in present else "succeeded"

    def first_error(self) -> str:
        failed = self.named({"failed", "rejected"})
        causes = [name for name in failed if not self[name].tolerated]
        if not causes and (undone := self.undone()):
            return f"step {undone[0]!r} has not been done; retry the run to finish it"
        for name in causes or failed:
            return f"step {name!r} {self[name].status}" + (
                f": {self[name].error}" if self[name].error else ""
            )
        return ""
