"""Typed access to a run's entries, wherever they are kept."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache, partial
from typing import Any, TypeVar

from shiftdesk.base import codec
from shiftdesk.engine import news, records
from shiftdesk.engine.log_index import LogIndex
from shiftdesk.engine.records import Answer, ChildResult, Entries, Inputs, Item, Produced, Progress, StepState
from shiftdesk.language.plan import Plan, Step

T = TypeVar("T")

POINTER = "$object"
"""An entry `{POINTER: name, "size": bytes}` stands for the JSON in that object."""

parse_plan = lru_cache(maxsize=16)(partial(codec.loads, Plan))


class State:
    """Changes made here, over the row's entries, over its segments. `load` reads an object's JSON."""

    def __init__(
        self, recent: Mapping[str, Any], segments: Sequence[str], load: Callable[[str], Any]
    ) -> None:
        self._recent = recent
        self._segments = segments
        self._load = cache(load)
        self._known: Entries = {}
        self._changes: Entries = {}

    @property
    def plan(self) -> Plan:
        return parse_plan(self.raw(records.PLAN))

    @property
    def inputs(self) -> Inputs:
        return self._get(Inputs, records.INPUTS)

    @property
    def progress(self) -> Progress:
        return self._get(Progress, records.PROGRESS)

    @property
    def pinned(self) -> records.Pinned:
        return self._get(records.Pinned, records.PACKAGES)

    @property
    def secret_keys(self) -> set[str]:
        """The workspace's secrets that the run's runner is given."""
        return {*(secret.key for secret in self.plan.secrets), *self.inputs.masked}

    @property
    def changed(self) -> bool:
        return bool(self._changes)

    def step(self, path: str) -> StepState:
        return self._get(StepState, records.STEP + path)

    def produced(self, path: str) -> Produced:
        return self._get(Produced, records.OUTPUTS + path)

    def answer(self, path: str) -> Answer:
        return self._get(Answer, records.ANSWER + path)

    def is_redrafted(self, path: str) -> bool:
        """Whether the step has had more than one draft. Format 1 recorded only who pushed it back."""
        answer = self.answer(path)
        return answer.redrafted or bool(answer.pushed_by and self.step(path).serial > 1)

    def item(self, path: str) -> Item:
        return self._get(Item, records.ITEM + path)

    def items(self, step_path: str) -> Iterator[tuple[str, Item]]:
        """Path and state of each item of the step's last execution."""
        return ((path, self.item(path)) for path in self.step(step_path).item_paths(step_path))

    def with_bodies(self, path: str, step: Step) -> Iterator[tuple[str, Step]]:
        """Yield the step, and then each step in the bodies of the items that it has begun, at any depth."""
        yield path, step
        if step.foreach:
            for item_path in [item_path for item_path, item in self.items(path) if item.started]:
                for inner in step.foreach.steps:
                    yield from self.with_bodies(f"{item_path}/{inner.name}", inner)

    def result(self, item: Item) -> ChildResult | None:
        """Return what the item's child last said of the attempt that the item waits for."""
        result = self.child(item.child)
        return result if result and result.attempt >= item.attempt else None

    def child(self, child_id: str) -> ChildResult | None:
        data = self.raw(records.CHILD + child_id)
        return codec.build(ChildResult, data) if data else None

    def logs(self, path: str) -> dict[str, LogIndex]:
        """The step's logs by stream. One that nothing was written to is absent."""
        return self.raw(records.LOG + path) or {}

    def raw(self, key: str) -> Any:
        if key in self._changes:
            return codec.plain(self._changes[key])
        value = self.stored(key)
        return self._load(value[POINTER]) if is_pointer(value) else value

    def stored(self, key: str) -> Any:
        """The entry as it is kept, which may be a pointer."""
        if key in self._recent or not self._segments:
            return self._recent.get(key)
        return next((layer[key] for layer in self._layers() if key in layer), None)

    def unheard(self, told: news.News, heard: int) -> news.News:
        """Return the entries in a run's news that have changed since the version `heard`."""
        return news.unheard(told, heard, self._load)

    def keys(self, prefix: str) -> set[str]:
        return {key for layer in self._layers() for key in layer if key.startswith(prefix)}

    def put(self, key: str, value: Any) -> None:
        self._known[key] = self._changes[key] = value

    def put_step(self, path: str, step: StepState) -> None:
        self.put(records.STEP + path, step)

    def take_changes(self) -> Entries:
        """The changes since the last call, as JSON. They stay readable here."""
        changes, self._changes = self._changes, {}
        return codec.plain(changes) if changes else {}

    def adopt(self, entries: Entries) -> None:
        """Take entries that someone else has stored, in place of whatever is here."""
        self._recent = {**self._recent, **entries}
        for key in entries:
            self._known.pop(key, None)
            self._changes.pop(key, None)

    def _get(self, kind: type[T], key: str) -> T:
        if key not in self._known:
            # A runner's threads read while its loop writes: the write must win.
            self._known.setdefault(key, codec.build(kind, self.raw(key) or {}))
        value: T = self._known[key]
        return value

    def _layers(self) -> Iterator[Mapping[str, Any]]:
        yield self._recent
        for name in reversed(self._segments):
            yield self._load(name)


def is_pointer(value: Any) -> bool:
    return isinstance(value, dict) and POINTER in value
