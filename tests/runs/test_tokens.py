"""What a leg's token can and cannot do. A step can read it, so it must be worth nothing beyond its run."""

import json
import random

import pytest

from shiftdesk.access import secrets, workspaces
from shiftdesk.access.actor import OPERATOR
from shiftdesk.engine.run import LEASE_SECONDS
from shiftdesk.language.plan import Step
from shiftdesk.protocol import calls, tokens
from shiftdesk.runs import interventions, listing
from shiftdesk.workflows.editor import Editor

GATED = "steps: [{id: gate, run: 'true', approval: {}}, {id: plain, run: 'true'}]"


def live_leg(world, spec=GATED, **options):
    ref = world.start(spec, **options)
    world.deliver()
    return ref, world.legs[-1]["token"]


def commit(world, token, entries, sequence=1, **more):
    return world.call(token, "commit", sequence=sequence, heard=0, entries=entries, **more)[0]


def test_a_token_is_for_one_run(world):
    _, mine = live_leg(world)
    other, _ = live_leg(world, name="other")
    forged = f"{tokens.issue(other).partition('.')[0]}.{mine.partition('.')[2]}"

    assert world.call(mine, "renew")[0] == 200
    for token in (forged, "", "garbage", mine[:-1], tokens.issue(other.member("absent"))):
        assert world.call(token, "renew")[0] == 401


def test_a_token_is_dead_once_its_leg_has_ended(world):
    _, token = live_leg(world)
    runners = []
    world.run_leg(transport=lambda *call: runners.append(call[2]) or world.transport(*call))

    assert world.transport("", token, runners[0])[0] == 401


def test_a_token_is_dead_once_its_lease_has_run_out(world):
    _, token = live_leg(world)
    world.clock.advance(LEASE_SECONDS + 1)

    assert world.call(token, "renew")[0] == 401


def test_renewing_does_not_keep_a_token_past_the_longest_leg(world):
    _, token = live_leg(world)
    answers = []
    for _ in range(45):
        world.clock.advance(25)
        answers.append(world.call(token, "renew")[0])

    assert (answers[30], answers[-1]) == (200, 401)


def test_only_the_first_runner_to_call_has_the_leg(world):
    _, token = live_leg(world)

    assert [world.call(token, "renew", runner=name)[0] for name in ("a", "b", "a")] == [200, 401, 200]


def test_a_runner_cannot_approve(world):
    ref, token = live_leg(world)

    assert commit(world, token, {"step/main/gate": {"status": "succeeded"}}) == 403
    assert commit(world, token, {"step/main/gate": {"status": "waiting"}}) == 200
    for status in ("succeeded", "skipped", "not_started"):
        assert commit(world, token, {"step/main/gate": {"status": status}}, 2) == 403
    assert commit(world, token, {"answer/main/gate": {"inputs": {"X": "1"}}}, 2) == 403
    done = {"step/main/plain": {"status": "succeeded"}, "course": {"begun": True}}
    assert commit(world, token, done, 2, last=True) == 200
    assert world.status(ref) == "waiting"


@pytest.mark.parametrize(
    "entries",
    [
        {"plan": "{}"},
        {"inputs": {}},
        {"log/main/plain": {}},
        {"child/x": {"status": "succeeded", "version": 1}},
        {"step/main/plain": {"status": "glorious"}},
        {"step/main/plain": {"started": "now"}},
        {"step/main/plain": {"$object": "../other"}},
        {"step/main/plain": {"items": 10**9}},
        {"step/main/plain": {"started": -(10**11)}},
        {"outputs/main/plain": {"real": {"variables": 5}}},
        {"outputs/main/plain": {"real": {"surprise": 5}}},
        {"outputs/main/plain": {"masked": {"values": []}}},
        {"outputs/main/plain": {"real": {"output": json.loads("[" * 240 + "]" * 240)}}},
        {"course": {"stop_at": 2**36}},
    ],
)
def test_a_runner_writes_only_well_formed_steps(world, entries):
    ref, token = live_leg(world)

    assert commit(world, token, entries) in (400, 403, 413)
    assert world.steps(ref) == {"gate": "not_started", "plain": "not_started"}


@pytest.mark.parametrize(
    "entries",
    [
        {"step/main/gate": {"status": "aborted", "tolerated": True}},
        {"step/main/gate": {"status": "failed", "tolerated": True}},
        {"step/main/ship": {"forced": True}},
        {"step/main/ship": {"status": "retrying", "phase": "pausing"}},
        {"step/main/gate": {"status": "failed"}, "step/main/ship": {"status": "succeeded"}},
    ],
)
def test_a_runner_cannot_go_round_an_approval(world, entries):
    _, token = live_leg(world, "type: chain\nsteps: [{id: gate, run: x, approval: {}}, {id: ship, run: x}]")

    assert commit(world, token, entries) == 403


def test_an_enormous_error_neither_bursts_the_row_nor_hides_the_steps(world):
    ref, token = live_leg(world, "steps: [{id: only, run: x}]")
    failed = {"status": "failed", "error": random.Random(0).randbytes(1_000_000).hex()}

    assert commit(world, token, {"course": {"begun": True}, "step/main/only": failed}, last=True) == 200
    assert (world.status(ref), world.steps(ref)) == ("failed", {"only": "failed"})


def test_a_pause_without_a_time_is_recorded(world):
    _, token = live_leg(world)

    assert commit(world, token, {"step/main/plain": {"status": "retrying"}}) == 200


def test_uploaded_arguments_must_be_a_json_object(world):
    ref, token = live_leg(world)
    for data in (b"not json", b"[]"):
        digest = world.backend.bucket.put_immutable(f"{world.view(ref).run.prefix}calls/", data)
        call = {"operation": "fail", "runner": "test", "uploaded": digest}

        assert world.transport("", token, json.dumps(call).encode())[0] == 400


def test_a_third_stop_ends_a_run_whose_runner_ignores_stops(world):
    ref, token = live_leg(world)
    answers = []
    for _ in range(3):
        interventions.stop(world.backend, OPERATOR, ref)
        world.clock.advance(11)
        answers.append(world.call(token, "renew")[0])

    assert (answers, world.status(ref)) == ([200, 200, 401], "aborted")


def test_it_starts_only_the_workflows_that_its_steps_call(world):
    for name in ("chore", "payroll"):
        world.store(name, "steps: [{run: 'true'}]")
    _, token = live_leg(world, "steps: [{action: dag.run, with: {dag: chore}}]")

    assert world.call(token, "start_child", item="x", dag="chore")[0] == 200
    assert world.call(token, "start_child", item="y", dag="payroll")[0] == 403


def test_objects_are_those_of_its_own_run(world):
    ref, token = live_leg(world)

    assert world.call(token, "object", name="state/../../other")[0] == 400
    assert world.view(ref).run.prefix in world.call(token, "object", name="state/abc")[1]["url"]


def test_children_start_only_in_its_own_workspace(world):
    neighbour = workspaces.create(world.backend, "neighbour")
    Editor(world.backend, neighbour).put(OPERATOR, "theirs", "steps: [{run: 'true'}]")
    _, token = live_leg(world, "steps: [{action: dag.run, with: {dag: $WHICH}}]")

    assert world.call(token, "start_child", item="x", dag="theirs", enqueue=True)[0] == 404
    assert listing.newest(world.backend, neighbour.id, listing.Filter()) == ([], None)


def test_it_gets_only_the_secrets_that_its_workflow_declares(world):
    for name in ("WANTED", "OTHER"):
        secrets.put(world.backend, world.workspace_id, OPERATOR, name, f"{name}-value")
    _, token = live_leg(world, "secrets: [{name: S, provider: env, key: WANTED}]\nsteps: [{run: 'true'}]")

    assert world.call(token, "secrets", name="OTHER") == (
        200,
        {"current": {"WANTED": "WANTED-value"}, "also": []},
    )


def test_a_workflow_that_enqueues_itself_is_stopped(world):
    world.store("job", "steps: [{id: again, action: dag.enqueue, with: {dag: job}}]")

    world.run()

    runs, _ = listing.newest(world.backend, world.workspace_id, listing.Filter())
    assert sorted(run["status"] for run in runs) == ["failed"] + ["succeeded"] * 8


def test_children_are_counted_against_the_run_that_began_the_chain(world, monkeypatch):
    monkeypatch.setattr("shiftdesk.runs.children.CHILDREN_PER_ROOT", 5)
    world.store("job", "steps: [{action: dag.enqueue, with: {dag: job}, parallel: [a, b]}]")

    world.run()

    assert len(listing.newest(world.backend, world.workspace_id, listing.Filter())[0]) == 6


def test_sides_of_different_versions_do_nothing_that_the_other_could_misread(world):
    ref, token = live_leg(world)

    def call(operation, **version):
        return world.transport(
            "", token, json.dumps({"operation": operation, "runner": "test", **version}).encode()
        )[0]

    assert (call("renew"), call("secrets"), call("renew", version=calls.VERSION + 1)) == (200, 401, 503)
    assert world.run_leg(world.legs.pop() | {"version": calls.VERSION + 1}) == "lost"
    world.later(LEASE_SECONDS + 1)
    assert (world.status(ref), sorted(world.executed)) == ("waiting", ["gate", "plain"])


def test_a_commit_does_not_search_the_plan_for_gates_again(world, monkeypatch):
    _, token = live_leg(world)
    assert commit(world, token, {"step/main/plain": {"status": "running"}}) == 200

    looked_at = []
    monkeypatch.setattr(Step, "needs_decision", property(lambda step: looked_at.append(step.name)))
    assert commit(world, token, {"step/main/plain": {"status": "succeeded"}}, 2) == 200
    assert looked_at == []
    assert commit(world, token, {"step/main/gate": {"status": "succeeded"}}, 3) == 403
