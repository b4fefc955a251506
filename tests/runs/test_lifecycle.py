"""Stopping, retrying and reading runs through the endpoint, and what a step's processes can outlive."""

import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

import psutil
import pytest

from shiftdesk.access import secrets, workspaces
from shiftdesk.access.actor import OPERATOR
from shiftdesk.aws.backend import Backend
from shiftdesk.background import tick
from shiftdesk.base.clock import DAY, rfc3339
from shiftdesk.runs.store import RunStore
from shiftdesk.workflows.editor import Editor
from tests.runs.client import about, act, ended, once, refused, start, steps
from tests.support.server import wait_until_gone
from tests.support.waiting import eventually

FLAKY = """
type: chain
steps:
  - {id: fetch, run: echo x >> fetched; echo apples, output: FRUIT}
  - {id: flaky, run: 'test -e tried || { touch tried; echo broke; exit 1; }; echo $FRUIT'}
  - {id: report, run: grep -c x fetched}
"""


def test_stop_signals_the_step_and_runs_the_closing_handlers(mcp):
    run = start(
        mcp,
        """
        handler_on: {abort: {run: cat goodbye}}
        steps:
          - id: serve
            signal_on_stop: SIGUSR1
            run: |
              trap 'echo tidied > goodbye; exit 0' USR1
              echo ready
              while :; do sleep 0.02 || :; done
          - {id: next, depends: serve, run: echo never}
        """,
    )
    eventually(lambda: mcp.stdout(run, "serve") == "ready")

    run = act(mcp, run, "stop")

    assert (run["statusLabel"], steps(run)) == ("aborted", {"serve": "aborted", "next": "aborted"})
    assert mcp.stdout(run, "onAbort") == "tidied"
    assert refused(mcp, run, "stop")["code"] == "invalid_tool_input"


@pytest.mark.parametrize(
    ("step", "status"),
    [
        ("run: 'true', approval: {}", "waiting"),
        ("action: wait.duration, with: {duration: 1h}", "running"),
        ("run: exit 1, retry_policy: {limit: 1, interval_sec: 900}", "retrying"),
        ("foreach: {items: [1, 2, 3], max_concurrent: 2, steps: [{run: sleep 60}]}", "running"),
    ],
)
def test_stop_ends_a_step_whatever_it_waits_for(mcp, step, status):
    run = start(mcp, f"steps: [{{id: held, {step}}}]")
    once(mcp, run, held=status)

    run = act(mcp, run, "stop")

    assert (run["statusLabel"], steps(run)) == ("aborted", {"held": "aborted"})


def test_stop_reaches_children(mcp):
    mcp.store("slow", "steps: [{run: sleep 60}]")
    run = start(mcp, "steps: [{id: call, action: dag.run, with: {dag: slow}}]")
    (child,) = eventually(lambda: mcp.read("run", **about(run))["steps"][0].get("subRuns"))

    assert act(mcp, run, "stop")["statusLabel"] == "aborted"
    eventually(lambda: mcp.read("run", **about(run), subRunId=child["dagRunId"])["statusLabel"] == "aborted")


def test_retry_keeps_finished_steps_with_their_outputs_and_files(mcp):
    failed = mcp.run("job", FLAKY)
    mcp.store("job", "steps: [{run: echo a newer definition}]")

    run = act(mcp, failed, "retry")

    assert (run["statusLabel"], run["dagRunId"]) == ("succeeded", failed["dagRunId"])
    assert run["attemptId"] != failed["attemptId"]
    assert (mcp.stdout(run, "flaky"), mcp.stdout(run, "report")) == ("apples", "1")


def test_a_step_is_retried_alone_or_with_its_dependants(mcp):
    run = mcp.run("job", FLAKY)

    alone = act(mcp, run, "retry", stepName="flaky")
    along = act(mcp, run, "retry", stepName="fetch", includeDownstream=True)

    assert steps(alone) == {"fetch": "succeeded", "flaky": "succeeded", "report": "aborted"}
    assert (along["statusLabel"], mcp.stdout(run, "report")) == ("succeeded", "2")


def test_a_run_id_is_taken_once_and_latest_is_the_newest(mcp):
    first = mcp.run("job", "steps: [{run: 'true'}]", dagRunId="first")
    second = about(mcp.call("dagu_execute", action="start", name="job") | {"name": "job"})

    assert mcp.refusal("dagu_execute", action="start", **about(first))["code"] == "conflict"
    assert mcp.read("run", name="job", dagRunId="latest")["dagRunId"] == second["dagRunId"]
    assert ended(mcp, second)["statusLabel"] == "succeeded"


def test_runs_enqueued_at_once_never_overlap(mcp):
    mcp.store("job", "steps: [{run: sleep 0.01}]")

    with ThreadPoolExecutor(6) as clients:
        runs = list(clients.map(lambda _: mcp.run("job", action="enqueue"), range(12)))

    spans = sorted((step["startedAtMs"], step["finishedAtMs"]) for run in runs for step in run["steps"])
    assert all(earlier[1] <= later[0] for earlier, later in pairwise(spans))


def test_of_racing_singletons_one_starts(mcp):
    mcp.store("job", "steps: [{action: wait.duration, with: {duration: 1h}}]")

    with ThreadPoolExecutor(8) as clients:
        results = clients.map(
            lambda _: mcp.tool("dagu_execute", action="start", name="job", singleton=True), range(8)
        )

    assert sum(not result.get("isError") for result in results) == 1


def test_the_scheduler_log_tells_each_attempt(mcp):
    run = mcp.run(
        "job", "steps: [{id: s, run: echo oops >&2; exit 3, retry_policy: {limit: 1, interval_sec: 0}}]"
    )

    logs = mcp.read("run_logs", **about(run))

    assert logs["schedulerLog"]["content"].count("exit status 3") == 3
    assert [(log["hasStdout"], log["hasStderr"]) for log in logs["stepLogs"]] == [(False, True)]


def test_foreach_items_are_read_failed_first_and_nested(mcp):
    run = mcp.run(
        "job",
        """
        steps:
          - id: rows
            foreach:
              items: [a, b]
              as: row
              key: row-${foreach.row}
              steps:
                - id: cells
                  foreach:
                    items: [1, 2]
                    steps: [{id: cell, run: 'echo ${foreach.row}${foreach.item}; test ${foreach.row} = a'}]
        """,
    )
    where = about(run) | {"stepName": "rows"}

    rows = mcp.read("foreach_items", **where)
    parent = mcp.read("foreach_item", **where, item="1")["steps"][0]["foreachParent"]
    cells = mcp.read("foreach_items", **where, query=f"parent={parent}")
    log = mcp.read("step_log", **where, item=cells["items"][1]["item"], bodyStepName="cell")

    assert [(row["key"], row["statusLabel"]) for row in rows["items"]] == [
        ("row-b", "failed"),
        ("row-a", "succeeded"),
    ]
    assert (cells["counts"]["failed"], log["stdoutContent"]) == (2, "b2")


def test_a_secret_shows_nowhere_in_a_run_or_its_child(mcp, server):
    secrets.put(server.backend, mcp.workspace.id, OPERATOR, "API", "swordfish")
    mcp.store("inner", "params: [{token: none}]\nsteps: [{id: show, run: echo $token, output: SEEN}]")
    run = mcp.run(
        "job",
        """
        type: chain
        secrets: [{name: TOKEN, provider: env, key: API}]
        steps:
          - {id: show, run: echo $TOKEN, output: COPY}
          - {id: call, action: dag.run, with: {dag: inner, params: {token: $COPY}}}
          - {id: use, run: echo $COPY | tr a-z A-Z}
        """,
    )
    child = about(run) | {"subRunId": run["steps"][1]["subRuns"][0]["dagRunId"]}

    shown = [run, mcp.stdout(run, "show"), mcp.stdout(run, "call"), mcp.read("run", **child)]
    shown.append(mcp.read("step_log", **child, stepName="show"))

    assert "swordfish" not in str(shown)
    assert (run["outputs"]["copy"], mcp.stdout(run, "use")) == ("*******", "SWORDFISH")


def test_a_steps_environment_holds_nothing_of_the_servers(mcp):
    names = mcp.stdout(mcp.run("job", "steps: [{id: show, run: env}]"), "show")

    assert "DAG_RUN_ID=" in names
    assert "AWS_" not in names and "SHIFTDESK_" not in names


def test_no_process_outlives_its_run(mcp):
    run = start(
        mcp,
        """
        type: chain
        steps:
          - {id: spawn, run: 'setsid sleep 300 >/dev/null 2>&1 & echo $! $DAG_RUN_WORK_DIR'}
          - {id: hold, run: 'until test -e go; do sleep 0.02; done'}
        """,
    )
    once(mcp, run, hold="running")
    process_id, directory = mcp.stdout(run, "spawn").split(maxsplit=1)
    detached = psutil.Process(int(process_id))

    Path(directory, "go").touch()
    ended(mcp, run)

    assert wait_until_gone([detached], timeout=0) == []


def test_an_inline_run_is_not_the_latest_of_the_workflow_whose_name_it_borrows(mcp):
    stored = mcp.run("job", "hist_retention_runs: 1\nsteps: [{run: exit 1}]")
    tried = ended(mcp, start(mcp, "hist_retention_runs: 1\nsteps: [{run: 'true'}]"))
    other = mcp.call("dagu_execute", action="start", name="other", spec="steps: [{run: 'true'}]")

    assert mcp.read("run", name="job", dagRunId="latest")["dagRunId"] == stored["dagRunId"]
    assert mcp.read("dags")["items"][0]["latestRun"]["dagRunId"] == stored["dagRunId"]
    assert mcp.read("run", name="other", dagRunId="latest")["dagRunId"] == other["dagRunId"]
    assert (tried["inline"], "inline" in stored) == (True, False)


def test_steps_tell_the_time_in_the_workspaces_zone(mcp, server):
    server.cli("workspace", "set", mcp.workspace.name, "--timezone", "Asia/Seoul")
    run = mcp.run(
        "job",
        """
        params: [{name: offset, eval: $(date +%z)}]
        steps:
          - {id: here, run: 'echo $offset $(date -d @1800025200 +%FT%H)'}
          - {id: own, env: {TZ: UTC}, run: date +%z}
        """,
    )

    assert (mcp.stdout(run, "here"), mcp.stdout(run, "own")) == ("+0900 2027-01-16T00", "+0000")


def test_a_one_off_start_that_was_missed_is_made_late_or_else_recorded(mcp, server):
    now = time.time() // 60 * 60
    # The workflows were stored three days ago, and the server has been down since.
    past = Backend(server.backend.settings, server.backend.clients, clock=lambda: now - 3 * DAY)
    for name, at in (("late", now - 3600), ("lapsed", now - 2 * DAY)):
        spec = f"schedule: [{{at: '{rfc3339(at)}'}}]\nsteps: [{{run: 'true'}}]"
        assert not Editor(past, workspaces.get(past, mcp.workspace.id)).put(OPERATOR, name, spec).errors

    tick.sweep(server.backend, "schedules", "runs")

    (run,) = eventually(lambda: mcp.read("runs")["items"])
    assert (run["name"], ended(mcp, run)["statusLabel"]) == ("late", "succeeded")
    eventually(lambda: "more than a day late" in str(server.cli("audit", "--workspace", mcp.workspace.name)))


def test_a_wait_is_answered_from_memory_only_by_an_end_that_is_fresh_and_new_to_it(world):
    store = world.backend.service(RunStore)
    ref = world.start("steps: [{run: echo hi}]")
    seen = store.get(ref).signal
    assert store.just_ended(ref, seen) is None

    world.settle()
    ended = store.just_ended(ref, seen)
    assert (ended.status, ended.version) == ("succeeded", store.get(ref).version)
    # Whoever has seen this end waits for a retry, which another instance may have begun.
    assert store.just_ended(ref, ended.signal) is None
    world.clock.advance(1)
    assert store.just_ended(ref, seen) is None
