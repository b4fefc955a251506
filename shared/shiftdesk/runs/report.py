"""Runs as JSON, in Dagu's shapes. Every face shows these.

Beyond Dagu's keys, a step has `decisions`, `depends`, `durationMs`, `employee`, `exitCode`, `peakMemoryMb`,
`startedAtMs` and `finishedAtMs`, and a run has `artifactsUri`, `durationMs`, `error`, `failure`,
`outputs`, `runner`, `runnerReason`, `stopping` and `waitingFor`.
"""

from collections.abc import Iterable
from functools import lru_cache

import orjson

from shiftdesk.base import codec, uris
from shiftdesk.base.clock import rfc3339
from shiftdesk.base.limits import KB, REPLY_DATA_BYTES
from shiftdesk.engine import outputs
from shiftdesk.engine.records import ENDED, ERROR_LENGTH, HANDLERS, MAIN, Inputs, Item, StepState
from shiftdesk.engine.run import Summary
from shiftdesk.language import params
from shiftdesk.language.plan import Step
from shiftdesk.runs import approvers, asked_turns, causes
from shiftdesk.runs.reading import View
from shiftdesk.text import sizes
from shiftdesk.text.visible import visible

Reply = dict[str, object]
"""It is built here and sent on. Code that needs a run's facts reads the `View`."""

RUN_STATUSES = (
    "not_started",
    "running",
    "failed",
    "aborted",
    "succeeded",
    "queued",
    "partially_succeeded",
    "waiting",
    "rejected",
)
"""A run status's position here is its number."""
NUMBERS = {label: number for number, label in enumerate(RUN_STATUSES)} | {"skipped": 5, "retrying": 9}
_OUTPUT_BYTES = 256 * KB
_FAILURE_BYTES = 500
_TEXT_LENGTH = 128 * KB
# A run's steps share few seconds.
_second = lru_cache(maxsize=64)(rfc3339)


def status(label: str) -> Reply:
    return {"status": NUMBERS[label], "statusLabel": label}


def item(summary: Summary) -> Reply:
    """An item of `runs`, from `listing.newest`. It also serves as a workflow's `latestRun`."""
    return {
        "name": summary["name"],
        "dagRunId": summary["id"],
        "uri": uris.run(summary["name"], summary["id"]),
        **status(summary["status"]),
        **present(
            startedAt=when(summary["started"]),
            finishedAt=when(summary["finished"]),
            durationMs=_milliseconds(summary["started"], summary["finished"]),
            queuedAt=when(summary["queued_at"]),
            labels=list(summary["labels"]),
            inline=summary.get("inline"),
        ),
    }


def run(view: View) -> Reply:
    """The `run` target."""
    run, plan = view.run, view.state.plan
    root = run.ref.root
    return (
        item(run.summary)
        | {"uri": run.ref.uri}
        | _fitting("steps", (step_entry(view, MAIN + step.name, step) for step in plan.steps))
        | present(
            logsUri=not run.parent and f"{run.ref.uri}/logs",
            attemptId=run.revision_id,
            params=params_text(view.state.inputs, view.state.progress.params),
            rootRun=run.parent and {"name": root.name, "dagRunId": root.id, "uri": root.uri},
            parentRun=run.parent and {"dagRunId": run.parent.child or root.id, "name": run.parent.name},
            handlers={
                step.name: step_entry(view, HANDLERS + step.name, step) for step in plan.handlers.values()
            },
            **_outcome(view),
        )
    )


def details(view: View, workspace: str) -> Reply:
    """`dagRunDetails`. `workspace` is its name."""
    run, plan = view.run, view.state.plan
    return {
        "name": run.name,
        "dagRunId": run.id,
        **status(run.status),
        "startedAt": when(run.started),
        "finishedAt": when(run.finished),
        "rootDAGRunName": run.ref.name,
        "rootDAGRunId": run.ref.id,
        "log": f"{run.ref.root.uri}/logs",
        "artifactsAvailable": "artifacts" in run.manifests,
        "autoRetryCount": run.auto_retries,
        **_fitting("nodes", (_node(view, MAIN + step.name, step) for step in plan.steps)),
        **{step.name: _node(view, HANDLERS + step.name, step) for step in plan.handlers.values()},
        **present(
            queuedAt=when(run.queued_at),
            params=params_text(view.state.inputs, view.state.progress.params),
            labels=list(run.labels),
            workspace=workspace,
            triggerType=run.trigger,
            attemptId=run.revision_id,
            parentDAGRunName=run.parent and run.parent.name,
            parentDAGRunId=run.parent and (run.parent.child or run.ref.id),
            **_outcome(view),
        ),
    }


def params_text(inputs: Inputs, evaluated: dict[str, str] | None = None) -> str:
    """A run's parameters in the token form, which starts another run like it."""
    if inputs.masked and not evaluated:
        # Only the runner, which gives `evaluated`, can tell which part of them is a secret.
        return "*******"
    return " ".join(params.as_tokens(evaluated or inputs.params))[:_TEXT_LENGTH]


def progress(state: StepState | Item) -> Reply:
    """The status, times and error that steps and items share."""
    return status(state.status) | present(
        startedAt=when(state.started),
        finishedAt=when(state.finished),
        error=state.error[:ERROR_LENGTH],
        startedAtMs=int(state.started * 1000),
        finishedAtMs=int(state.finished * 1000),
        durationMs=_milliseconds(state.started, state.finished),
    )


def _milliseconds(started: float, finished: float) -> int:
    return max(round((finished - started) * 1000), 1) if finished >= started > 0 else 0


def when(moment: float) -> str:
    return _second(int(moment)) if moment else ""


def present(**fields: object) -> Reply:
    return {name: value for name, value in fields.items() if value}


def _fitting(key: str, steps: Iterable[Reply]) -> Reply:
    """As many steps as leave room in a reply for the parameters and outputs."""
    shown: list[Reply] = []
    room = REPLY_DATA_BYTES - 2 * _OUTPUT_BYTES
    for step in steps:
        if (room := room - len(orjson.dumps(step))) < 0:
            return {key: shown, "hasMore": True}
        shown.append(step)
    return {key: shown}


def _outcome(view: View) -> Reply:
    run = view.run
    return present(
        runner=run.placement.kind,
        runnerReason=run.placement.reason,
        waitingFor=run.waits_for,
        stopping=run.stopping and not run.ended,
        error=run.error,
        failure=run.status in ("failed", "partially_succeeded") and _failure(view),
        autoRetryAt=run.ended and when(run.wake_at or 0),
        outputs=shown_outputs(view),
        artifactsUri="artifacts" in run.manifests and uris.artifacts(run.ref.uri),
        unsavedFiles=view.state.progress.unsaved,
    )


def _failure(view: View) -> Reply | None:
    """The step that failed first, in whichever item or child, and the end of its stderr."""
    if (cause := causes.failure(view)) is None:
        return None
    error = sizes.start_of(cause.state.error, _FAILURE_BYTES)
    return {**cause.place, "error": error, "stderr": cause.stderr(), "logUri": cause.log_uri}


def step_entry(view: View, path: str, step: Step) -> Reply:
    state, stem = view.state.step(path), uris.step(view.uri, step.name)
    return {
        "name": step.name,
        **progress(state),
        "logUri": f"{stem}/logs",
        **present(id=step.id, retryCount=state.retries, depends=list(step.depends)),
        **_particulars(view, path, step),
    }


def _particulars(view: View, path: str, step: Step) -> Reply:
    """What only some kinds of step have."""
    state = view.state.step(path)
    shown = present(
        foreachUri=step.foreach and f"{uris.step(view.uri, step.name)}/foreach",
        subRuns=(step.foreach or step.child) and sub_runs(view, path, step),
        employee=(step.foreach or step.asks_employee) and _employee(view, path, step),
        peakMemoryMb=state.peak_mb,
    )
    if state.exit_code is not None:
        shown["exitCode"] = state.exit_code
    if step.gate and (decisions := view.state.answer(path).decisions):
        shown["decisions"] = codec.plain(decisions)
    if not state.at_gate:
        return shown
    prompt, who = _shown_prompt(state.prompt), approvers.shown(step.gate)
    if step.human_task:
        shown["humanTask"] = {"prompt": prompt} | present(form=step.human_task.form) | who
    elif gate := step.approval:
        shown["approval"] = present(prompt=prompt, input=list(gate.input), required=list(gate.required)) | who
    return shown


def _employee(view: View, path: str, step: Step) -> Reply:
    """The step's turn. A `foreach` shows the first in its items that waits for a decision."""
    if step.foreach and view.state.step(path).status == "waiting":
        return next(iter(asked_turns.waiting_within(view.state, path, step)), {})
    return asked_turns.turn_of(view.state, path, step)


def _shown_prompt(prompt: str) -> str:
    left_out = len(prompt) - _TEXT_LENGTH
    return visible(prompt[:_TEXT_LENGTH]) + (
        f"\n[{left_out:,} more characters are not shown]" * (left_out > 0)
    )


def _node(view: View, path: str, step: Step) -> Reply:
    state, logs = view.state.step(path), f"{uris.step(view.uri, step.name)}/logs"
    return {
        "step": {"name": step.name} | present(id=step.id, depends=list(step.depends)),
        "startedAt": "",
        "finishedAt": "",
        **progress(state),
        "stdout": f"{logs}?stream=stdout",
        "stderr": f"{logs}?stream=stderr",
        "retryCount": state.retries,
        "doneCount": state.executions,
        **_particulars(view, path, step),
    }


def sub_runs(view: View, path: str, step: Step) -> list[Reply]:
    if step.foreach and view.state.step(path).status == "waiting":
        # A decision needs the child's id, and no one could know which item to look in.
        bodies = (each for each in view.state.with_bodies(path, step) if each[1].child)
        return [
            child
            for each in bodies
            for child in sub_runs(view, *each)
            if child.get("statusLabel") == "waiting"
        ]
    if step.child is None:
        return []
    return [
        {
            "dagRunId": child.child,
            "uri": uris.run(child.key, child.child)
            if step.child.enqueue
            else view.run.ref.member(child.child).uri,
            "dagName": child.key,
            **present(params=child.params[:200]),
            **({} if step.child.enqueue else _child_status(view, child)),
        }
        for _, child in view.state.items(path)
        if child.child
    ]


def _child_status(view: View, child: Item) -> Reply:
    """Only the child's last report says that it waits, or that it ended before its step could look."""
    told = view.state.result(child) if child.status in ("running", "aborted") else None
    known = told and (told.status in ENDED or (told.status, child.status) == ("waiting", "running"))
    return status(told.status if told and known else child.status)


def shown_outputs(view: View) -> Reply:
    """Return the outputs that fit in a reply. The others are in their steps' logs."""
    shown, room = {}, _OUTPUT_BYTES
    for name, value in outputs.as_reported(view.state).items():
        if (size := len(orjson.dumps({name: value}))) <= room:
            shown[name], room = value, room - size
    return shown
