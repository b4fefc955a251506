"""The tool `dagu_execute`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, cast

from msgspec import field

from shiftdesk.access import scopes
from shiftdesk.base import uris
from shiftdesk.base.codec import Json, replace
from shiftdesk.base.errors import InvalidInput, NotFound, Unavailable
from shiftdesk.mcp import app, results
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.dagu.fields import ABOUT_NAME, ACTIONS, REFERENCES, check_names, describe
from shiftdesk.mcp.tool import Arguments, about, tool
from shiftdesk.mcp.wire import Output
from shiftdesk.web.visit import Waiting

if TYPE_CHECKING:
    from shiftdesk.engine.run import Run
    from shiftdesk.runs.decisions import Decision

_DONE = "Dagu execute action completed"
_STARTS = ("start", "enqueue")
_DECIDED = {"approve": "approved", "reject": "rejected", "push_back": "pushed back"}
_RUNS_THE_OLD = {
    "definition": "The workflow has changed since this run began, and this retry runs the old YAML.",
    "sources": "Source files have changed since this run began, and this retry runs with the old ones.",
}
_ALWAYS_ALLOWED = ("action", "targetType", "wait", "waitTimeoutSeconds")
_RUN_BYTES = 9500
"""Here a run is indented further, and has more around it, than in a read."""


class ExecuteArguments(Arguments, frozen=True, rename="camel"):
    action: Annotated[
        str, about(f"What to do, and its fields (? is optional). {describe(ACTIONS)}", choices=tuple(ACTIONS))
    ] = ""
    target_type: Annotated[
        str | None,
        about("Follows from the other fields; rarely needed.", choices=("dag", "inline_spec", "run")),
    ] = None
    name: Annotated[str, about(ABOUT_NAME)] = ""
    spec: Annotated[str | None, about("YAML to run once without storing it.", verbatim=True)] = None
    dag_run_id: Annotated[
        str, about("The run's id. For a new run it is optional, and makes a repeated start harmless.")
    ] = ""
    params: Annotated[
        str | Json | None, about('Parameter values: {"key": "value"}, or a string of key=value pairs.')
    ] = None
    params_from: Annotated[str, about("A run's id. The new run gets the params that it was given.")] = ""
    labels: Annotated[tuple[str, ...], about("Labels for the run, each key or key=value.")] = ()
    singleton: Annotated[bool, about("Refuse if the workflow is already running or queued.")] = False
    no_reuse: Annotated[
        bool, about("Accepted for Dagu's clients: every new run executes all of its steps.")
    ] = False
    queue: Annotated[str | None, about("The queue to join in place of the workflow's own.")] = None
    step_name: Annotated[str, about("The step to retry or decide.")] = ""
    include_downstream: Annotated[bool, about("With stepName, retry the steps that depend on it too.")] = (
        False
    )
    sub_run_id: Annotated[str | None, about("The child run that holds the waiting step.")] = field(
        default=None, name="subDAGRunId"
    )
    attempt_id: Annotated[
        str | None,
        about(
            "From the read that the person saw. The action is refused if the run has moved on. "
            "A decision needs it once the step has had a second draft."
        ),
    ] = None
    inputs: Annotated[Json | None, about("Values for the approval's inputs or the human task's form.")] = None
    reason: Annotated[str, about("Why the step is rejected.")] = ""
    wait: Annotated[bool, about("Answer when the run ends or waits for a person.")] = False
    wait_timeout_seconds: Annotated[
        int, about("With wait: how long (default 60). The run goes on afterwards.", bounds=(1, 300))
    ] = 60


class _Waiting(Waiting, frozen=True):
    output: Json
    """The result of the action itself, which every later reply repeats."""
    seconds: float
    zone: str = "UTC"
    """The workspace's time zone, carried along so that no later reply has to read it."""
    seen: int | None = None
    """The run's signal as the wait began."""

    def __post_init__(self) -> None:
        if not all(
            isinstance(self.output.get(name), str) for name in ("dagName", "dagRunId", "runUri", "logsUri")
        ):
            raise ValueError("it names no run")


def _context(given: Json) -> Output:
    texts = {name: value for name, value in given.items() if isinstance(value, str)}
    action = texts.get("action")
    implied = ("inline_spec" if "spec" in given else "dag") if action in _STARTS else "run"
    known = {
        "action": action,
        "targetType": texts.get("targetType", action in ACTIONS and implied),
        "dagName": texts.get("name"),
        "dagRunId": texts.get("dagRunId"),
    }
    return {name: value for name, value in known.items() if value}


@tool(
    "Run a workflow",
    "Start, enqueue, retry or stop a run of a workflow (DAG), or decide a step that waits for a person. "
    "With wait true the result holds the run once it ends or pauses; a failed one has, in `failure`, "
    "the end of the failing step's stderr. A large run is cut to its counts and failures. Approve or "
    "reject only when the user says so.",
    scopes.RUN,
    required=("action", "name"),
    hints={"destructiveHint": True},
    meta=app.TOOL_META,
    waits=True,
    free=lambda given: given.get("action") == "stop",
    context=_context,
)
def dagu_execute(call: Call, arguments: ExecuteArguments) -> Output:
    from shiftdesk.runs import report

    if call.request.resumed:
        return _waited(call, call.request.state(_Waiting))
    _check(call, arguments)
    action = arguments.action
    run = _start(call, arguments) if action in _STARTS else _command(call, arguments)
    uri = uris.run(run.ref.name, run.ref.id)
    output = _context(arguments.given) | {"dagName": run.ref.name, "dagRunId": run.ref.id}
    output |= {"runUri": uri, "logsUri": f"{uri}/logs"}
    if action == "retry":
        output |= report.present(warning=_retry_warning(call, arguments, run))
    if action in _DECIDED:
        output |= {"stepName": arguments.step_name, **report.status(run.status)}
        output |= report.present(subDAGRunId=run.ref.child)
    if arguments.wait:
        seconds = call.patience(arguments.wait_timeout_seconds)
        waiting = _Waiting(output, seconds, call.workspace.timezone, until=call.deadline(seconds))
        return _waited(call, waiting, None if run.ref.child else run)
    decided = f" Step {arguments.step_name} was {_DECIDED[action]}." if action in _DECIDED else ""
    hint = f"Subscribe to {uri} to hear when the run ends or waits, or read it with dagu_read."
    return _result(call, f"{_DONE}.{decided}", output | {"subscribe": hint}, call.workspace.timezone)


def _check(call: Call, arguments: ExecuteArguments) -> None:
    action, given = arguments.action, arguments.given
    if action not in ACTIONS:
        raise InvalidInput(f"action is one of {', '.join(ACTIONS)}.", field="action")
    target_type = _context(given)["targetType"]
    types = ("dag", "inline_spec") if action in _STARTS else ("run",)
    if target_type not in types:
        raise InvalidInput(f"For {action}, targetType is {' or '.join(types)}.", field="targetType")
    ACTIONS[action].check(given, f"action {action}", _ALWAYS_ALLOWED)
    check_names(given)
    if (target_type == "inline_spec") != ("spec" in given):
        raise InvalidInput(
            "spec is required for targetType inline_spec, and not allowed for dag.", field="spec"
        )
    if "spec" in given:
        call.grant.require(scopes.MCP)
    if "params" in given and "paramsFrom" in given:
        raise InvalidInput("Give params or paramsFrom, not both.", field="paramsFrom")
    for name, needed in (("waitTimeoutSeconds", "wait"), ("includeDownstream", "stepName")):
        if given.get(name) and not given.get(needed):
            raise InvalidInput(f"{name} goes with {needed}.", field=name)


def _start(call: Call, arguments: ExecuteArguments) -> "Run":
    from shiftdesk.runs import reading, starting

    earlier = None
    if arguments.params_from:
        earlier = reading.address(call.backend, call.workspace_id, arguments.name, arguments.params_from)
    return starting.start(
        call.backend,
        call.workspace,
        call.actor,
        arguments.name,
        spec=arguments.spec,
        run_id=arguments.dag_run_id or None,
        params=arguments.params,
        params_from=earlier,
        labels=arguments.labels,
        singleton=arguments.singleton,
        enqueue=arguments.action == "enqueue",
        queue=arguments.queue,
        launch=True,
    )


def _command(call: Call, arguments: ExecuteArguments) -> "Run":
    from shiftdesk.runs import decisions, interventions, reading

    backend, action, seen = call.backend, arguments.action, arguments.attempt_id
    ref = reading.address(
        backend, call.workspace_id, arguments.name, arguments.dag_run_id, arguments.sub_run_id
    )
    if action == "stop":
        return interventions.stop(backend, call.actor, ref, attempt_id=seen)
    if action == "retry":
        return interventions.retry(
            backend,
            call.actor,
            ref,
            arguments.step_name or None,
            downstream=arguments.include_downstream,
            attempt_id=seen,
            workspace=call.workspace,
        )
    return decisions.decide(
        backend,
        call.actor,
        ref,
        cast("Decision", action),
        arguments.step_name,
        inputs=arguments.inputs,
        reason=arguments.reason,
        attempt_id=seen,
    )


def _retry_warning(call: Call, arguments: ExecuteArguments, run: "Run") -> str:
    """Say what this retry leaves out that its caller may expect of it."""
    from shiftdesk.runs import reading, superseded

    view, sentences = reading.View(call.backend, run), []
    # The retry has begun, and an error now would have the caller repeat it.
    with suppress(Unavailable, NotFound):
        if arguments.step_name and not arguments.include_downstream:
            name = view.step(arguments.step_name)[1].name
            if any(name in step.depends for step in view.state.plan.steps):
                sentences.append(
                    "Only this step is retried, not those after it. includeDownstream adds them."
                )
        if changed := superseded.change(view, call.workspace):
            fresh = f"To use the change, call action start with paramsFrom {run.ref.id}."
            sentences += [_RUNS_THE_OLD[changed], fresh]
    return " ".join(sentences)


def _waited(call: Call, waiting: _Waiting, run: "Run | None" = None) -> Output:
    """Return the result as of now. If the run goes on and time remains, the front is asked to come back."""
    from shiftdesk.aws.watch import Watch
    from shiftdesk.engine.run import Ref
    from shiftdesk.hosting.streams import CROWDED
    from shiftdesk.runs import brief, reading, report, store

    output, backend = waiting.output, call.backend
    if waiting.seen is not None:
        # In local mode the run's last write was made in this process, which saves reading it.
        ref = Ref(call.workspace_id, output["dagName"], output["dagRunId"])
        run = backend.service(store.RunStore).just_ended(ref, waiting.seen)
    try:
        view = (
            reading.View(backend, run)
            if run
            else reading.get(backend, call.workspace_id, output["dagName"], output["dagRunId"])
        )
        shown = {"run": brief.run(report.run(view), _RUN_BYTES)} if view.run.settled else {}
    except (Unavailable, NotFound) as error:
        text = f"{_DONE}, but waiting for the run failed. Do not repeat the action: read {output['runUri']}."
        return _result(call, text, output | {"completed": False, "waitError": error.message}, waiting.zone)

    run = view.run
    if run.ended:
        outcome = f"The run finished with status {run.status}."
    elif run.settled:
        outcome = "The run is waiting for manual action; ask a person to decide its waiting step."
    elif waiting.crowded:
        outcome = f"The run goes on, and was not waited for. {CROWDED} Read it later."
    else:
        outcome = f"The run did not reach a terminal state within {waiting.seconds:g}s; it goes on."
        call.wait(Watch(*store.key_of(run.ref), run.signal), replace(waiting, seen=run.signal))
    progress = {"completed": run.ended, **report.status(run.status), **shown}
    return _result(call, f"{_DONE}. {outcome}", output | progress, waiting.zone)


def _result(call: Call, sentence: str, output: Json, zone: str) -> Output:
    links = [results.link(output["runUri"], "dag_run"), results.link(output["logsUri"], "dag_run_logs")]
    text = f"{sentence}\n\n{results.indented(output)}"
    return app.with_zone(results.success(call, text, output | {"references": REFERENCES}, links), zone)
