"""Finding a run, its steps and their logs."""

import re
from dataclasses import dataclass

from shiftdesk.access import workspaces
from shiftdesk.aws.backend import Backend
from shiftdesk.base.cache import cached_property
from shiftdesk.base.errors import InvalidInput, NotFound
from shiftdesk.base.i18n import _
from shiftdesk.engine.records import HANDLERS, MAIN
from shiftdesk.engine.run import Ref, Run
from shiftdesk.engine.state import State
from shiftdesk.language import names
from shiftdesk.language.plan import Step
from shiftdesk.logs.store import LogStore
from shiftdesk.runs import listing, queues
from shiftdesk.runs.store import RunStore, missing

LATEST = "latest"
RUN_ID = re.compile(r"[A-Za-z0-9_-]{1,64}")


def address(backend: Backend, workspace_id: str, name: str, run_id: str, child_id: str | None = None) -> Ref:
    """The address of a run, which need not exist. Only `latest` takes a read."""
    ref = Ref(workspace_id, names.check(name), run_id, child_id or "")
    if not (RUN_ID.fullmatch(run_id) and RUN_ID.fullmatch(child_id or "-")):
        raise missing(Ref(workspace_id, name, run_id[:80], ref.child[:80]))
    if run_id != LATEST:
        return ref

    def is_stored() -> bool:
        from shiftdesk.workflows.catalog import Catalog

        return name in Catalog(backend, workspaces.get(backend, workspace_id)).entries()

    if (found := queues.newest_id(backend, workspace_id, name, is_stored)) == "":
        # Its newest run has been deleted.
        runs, _ = listing.newest(backend, workspace_id, listing.Filter(workflow=name))
        found = next((run["id"] for run in runs if not (run.get("inline") and is_stored())), None)
    if found is None:
        raise NotFound(f"{name!r} has no runs yet.")
    return Ref(workspace_id, name, found, ref.child)


def get(backend: Backend, workspace_id: str, name: str, run_id: str, child_id: str | None = None) -> "View":
    """A run as it is now. `run_id` may be `latest`. `report` turns it into JSON."""
    ref = address(backend, workspace_id, name, run_id, child_id)
    return View(backend, backend.service(RunStore).get(ref))


def log_store(backend: Backend, run: Run) -> LogStore:
    return LogStore(backend, run.prefix + "logs/")


@dataclass
class View:
    """One version of a run. Its steps are fetched when first asked for."""

    backend: Backend
    run: Run

    @cached_property
    def state(self) -> State:
        return self.backend.service(RunStore).whole_state(self.run)

    @cached_property
    def uri(self) -> str:
        return self.run.ref.uri

    def steps(self) -> list[tuple[str, Step]]:
        """The path and definition of each step, then of each handler."""
        plan = self.state.plan
        return [(MAIN + step.name, step) for step in plan.steps] + [
            (HANDLERS + step.name, step) for step in plan.handlers.values()
        ]

    def step(self, name: str) -> tuple[str, Step]:
        """A step or handler by its name, or else by its id."""
        return find(self.steps(), name, "stepName")

    def item(self, name: str, item: str) -> tuple[str, Step]:
        """The path of a `foreach` item, and the step that it belongs to.

        `item` is an index, or for a nested one `<parent>.<index>`.
        """
        parent, _, index = item.rpartition(".")
        path, step = self.foreach(name, parent)
        state = self.state.step(path)
        if not re.fullmatch(r"[0-9]{1,4}", index) or int(index) >= state.items:
            raise NotFound(f"Step {name!r} has no item {item[:80]!r}. Read its foreach items.", field="item")
        return state.item_paths(path)[int(index)], step

    def foreach(self, name: str, parent: str = "") -> tuple[str, Step]:
        """A `foreach` step, or the one nested in it at `parent`, which is `<item>.<body step's position>`."""
        if not parent:
            path, step = self.step(name)
        else:
            item, _, position = parent.rpartition(".")
            body = {str(at): entry for at, entry in enumerate(self.body(*self.item(name, item)))}
            if position not in body:
                raise NotFound(f"Step {name!r} has no nested foreach {parent[:80]!r}.", field="parent")
            path, step = body[position]
        if step.foreach is None:
            raise InvalidInput(f"Step {step.name!r} is not a foreach step.", field="stepName")
        return path, step

    @staticmethod
    def body(item_path: str, step: Step) -> list[tuple[str, Step]]:
        return [
            (f"{item_path}/{inner.name}", inner) for inner in (step.foreach.steps if step.foreach else ())
        ]


def find(steps: list[tuple[str, Step]], name: str, field: str) -> tuple[str, Step]:
    for attribute in ("name", "id"):
        for path, step in steps:
            if getattr(step, attribute) == name:
                return path, step
    known = ", ".join(repr(step.name) for _, step in steps[:20]) + (", ..." if len(steps) > 20 else "")
    raise NotFound(
        _("The run has no step %(step)r. Its steps are %(known)s.", step=name[:255], known=known), field=field
    )
