"""Lost messages, lost runners, and calls that arrive twice."""

import json
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from shiftdesk.access.actor import OPERATOR
from shiftdesk.aws.kinds import DueKind
from shiftdesk.aws.table import Table
from shiftdesk.background import tick
from shiftdesk.base.codec import replace
from shiftdesk.base.errors import Unavailable
from shiftdesk.capacity.lines import send_hints
from shiftdesk.engine.run import LEASE_SECONDS
from shiftdesk.local import template
from shiftdesk.protocol.messages import Message
from shiftdesk.runner.link import LeaseLost
from shiftdesk.runs import decisions, interventions, queues, store

CHAIN = """
type: chain
steps:
  - {id: first, run: echo kept, output: NOTE}
  - {id: second, run: echo $NOTE}
  - {id: third, run: echo done}
"""


def dying_in(world, name):
    def execute(step, scope, io):
        outcome = world.execute(step, scope, io)
        if step.name == name:
            raise LeaseLost
        return outcome

    return execute


def test_every_message_and_every_invoke_may_come_twice(world):
    ref = world.start(CHAIN)
    world.deliver(times=2)
    (event,) = world.legs

    assert [world.run_leg(event), world.run_leg(event)] == ["ended", "lost"]
    assert world.executed == ["first", "second", "third"]
    assert world.status(ref) == "succeeded"


def test_a_call_whose_answer_was_lost_takes_effect_once(world):
    def twice(url, token, body):
        first = world.transport(url, token, body)
        return first if json.loads(body)["arguments"].get("last") else world.transport(url, token, body)

    ref = world.start(CHAIN)
    world.deliver()
    world.run_leg(transport=twice)

    assert (world.status(ref), world.stdout(ref, "second")) == ("succeeded", "kept")


@pytest.mark.parametrize("lost", ["messages", "legs"])
def test_the_tick_recovers_what_was_lost_on_the_way(world, lost):
    ref = world.start(CHAIN)
    if lost == "legs":
        world.deliver()
    getattr(world, lost).clear()

    world.later(LEASE_SECONDS + 1)

    assert world.status(ref) == "succeeded"


def test_an_interrupted_step_fails_and_finished_ones_stay(world):
    ref = world.start(CHAIN)
    world.deliver()
    assert world.run_leg(execute=dying_in(world, "second")) == "lost"

    world.later(LEASE_SECONDS + 1)

    assert world.steps(ref) == {"first": "succeeded", "second": "failed", "third": "aborted"}
    assert "runner lost" in world.read(ref)["steps"][1]["error"]
    assert world.executed == ["first", "second"]


def test_a_runner_that_never_starts_fails_the_run_in_the_end(world):
    ref = world.start(CHAIN)
    world.run_leg = lambda: world.legs.clear()

    for _ in range(25):
        world.later(600)

    assert world.status(ref) == "failed"
    assert "runner lost" in world.read(ref)["error"]


def test_an_interrupted_step_with_a_retry_policy_runs_again(world):
    ref = world.start("steps: [{id: only, run: echo hi, retry_policy: {limit: 1, interval_sec: 0}}]")
    world.deliver()
    world.run_leg(execute=dying_in(world, "only"))

    world.later(LEASE_SECONDS + 1)

    assert (world.status(ref), world.executed) == ("succeeded", ["only", "only"])


def test_a_child_is_made_once_when_its_parent_dies_after_asking(world):
    def dies_after_asking(url, token, body):
        answer = world.transport(url, token, body)
        if json.loads(body)["operation"] == "start_child":
            raise LeaseLost
        return answer

    world.store("chore", "steps: [{id: sweep, run: echo swept}]")
    ref = world.start("steps: [{id: call, action: dag.run, with: {dag: chore}}]")
    world.deliver()
    world.run_leg(transport=dies_after_asking)
    world.settle()

    world.later(LEASE_SECONDS + 1)

    assert (world.status(ref), world.executed) == ("succeeded", ["sweep"])


@contextmanager
def losing_what_follows_a_write(world):
    """A run's row is put, and places are updated."""

    def refuse(service, operation):
        if operation == "update_item":
            raise Unavailable("down")

    world.backend.clients.observers.append(refuse)
    yield
    world.backend.clients.observers.remove(refuse)


def test_a_legs_place_that_was_never_released_comes_free_in_two_minutes(world):
    world.backend.settings = replace(world.backend.settings, max_legs=1)
    world.start(CHAIN)
    world.deliver()
    with losing_what_follows_a_write(world):
        world.run_leg()
    second = world.run(CHAIN)
    assert world.status(second) == "queued"

    world.later(120)

    assert world.status(second) == "succeeded"


def test_a_long_leg_keeps_its_place(world):
    world.backend.settings = replace(world.backend.settings, max_legs=1)
    world.start(CHAIN)
    world.deliver()
    token, second = world.legs.pop()["token"], world.start(CHAIN)

    for _ in range(15):
        assert world.call(token, "renew")[0] == 200
        world.later(20)

    assert world.status(second) == "queued"


@pytest.mark.parametrize("queue", [None, "shared"])
def test_a_resumed_run_does_not_wait_behind_the_place_that_it_failed_to_give_up(world, queue):
    spec = "type: chain\nsteps: [{id: gate, run: 'true', approval: {}}, {id: ship, run: 'true'}]"
    ref = world.start(spec, enqueue=True, queue=queue)
    world.deliver()
    with losing_what_follows_a_write(world):
        world.run_leg()

    decisions.decide(world.backend, OPERATOR, ref, "approve", "gate")
    world.settle()

    assert world.status(ref) == "succeeded"


def test_a_parent_that_asks_again_does_not_cut_its_childs_handler_short(world):
    nap = "{run: 'true', repeat_policy: {repeat: true, limit: 2, interval_sec: 3600}}"
    world.store("chore", f"steps: [{nap}]\nhandler_on: {{abort: {nap}}}")
    ref = world.run("steps: [{action: dag.run, with: {dag: chore}}]")
    child = ref.member(world.read(ref)["steps"][0]["subRuns"][0]["dagRunId"])
    interventions.stop(world.backend, OPERATOR, ref)

    for _ in range(2):
        send_hints(world.backend, [child])
        world.later(11)

    assert world.view(child).run.stops == 1
    assert world.read(child)["handlers"]["onAbort"]["statusLabel"] == "running"


def test_a_run_that_is_deleted_early_takes_its_place_with_it(world):
    world.store("job", f"hist_retention_runs: 1\n{CHAIN}")
    first = world.run()
    interventions.retry(world.backend, OPERATOR, first, "third")
    world.deliver()
    with losing_what_follows_a_write(world):
        world.run_leg()

    world.clock.advance(1)
    world.run()

    assert not queues.is_live(world.backend, world.workspace_id, "job")


def test_a_place_taken_late_for_a_deleted_run_is_freed(world):
    world.store("job", f"hist_retention_runs: 1\n{CHAIN}")
    stale = world.view(world.start()).run
    world.settle()
    world.clock.advance(1)
    world.run()

    queues.enter(world.backend, stale)
    world.later(61)

    assert not queues.is_live(world.backend, world.workspace_id, "job")


def test_a_run_goes_on_although_a_newer_version_has_added_fields_to_it(world):
    ref = world.start("type: chain\nsteps: [{id: a, run: echo one, output: A}, {id: b, run: echo $A}]")
    row = world.backend.table.get(key := store.key_of(ref))
    run = json.loads(zlib.decompress(row["run"]))
    plan = json.loads(run["recent"]["plan"])
    for part in (run, run["ref"], run["recent"]["inputs"], plan, plan["steps"][0]):
        part["added_later"] = {"x": 1}
    run["recent"] |= {"plan": json.dumps(plan), "step/main/a": {"added_later": 1}, "added_later/x": {}}
    world.backend.table.put(key, row | {"run": zlib.compress(json.dumps(run).encode())})
    world.messages.append((0, AddedLater()))

    world.settle()

    assert (world.status(ref), world.stdout(ref, "b")) == ("succeeded", "one")


class AddedLater(Message, frozen=True):
    pass


def test_the_tick_finds_runs_in_every_partition_earliest_first_and_those_of_an_earlier_release(
    world,
):
    backend, spec = world.backend, "steps: [{run: 'true'}]"
    refs = [world.start(spec, name="older")]
    deployed = template.load()
    count = deployed["Globals"]["Function"]["Environment"]["Variables"]["SHIFTDESK_RUN_PARTITIONS"]
    assert deployed["Outputs"]["RunPartitions"]["Value"] == count
    backend.table = Table(backend.clients, backend.settings.table, int(count))
    for number in range(11):
        world.clock.advance(1)
        refs.append(world.start(spec, name=f"newer{number}"))
    assert len({backend.table.get(store.key_of(ref))["due"] for ref in refs}) > 2
    assert list(backend.table.due(DueKind.RUN, world.clock() + 3600)) == list(map(store.key_of, refs))

    world.messages.clear()
    world.clock.advance(3600)
    assert tick.sweep(backend, "runs") == {"runs": 12}
    assert {ref for _, message in world.messages for ref in message.runs} == set(refs)


def test_a_reader_that_waits_for_the_bucket_holds_up_no_other_reader(world, monkeypatch):
    slow, quick = (world.view(world.run(CHAIN, name=name)) for name in ("slow", "quick"))
    whole_state, waiting, answered = store.RunStore.whole_state, Event(), Event()

    def stalling(runs, run):
        if run is slow.run:
            waiting.set()
            assert answered.wait(5)
        return whole_state(runs, run)

    monkeypatch.setattr(store.RunStore, "whole_state", stalling)
    with ThreadPoolExecutor(1) as other:
        stalled = other.submit(slow.steps)
        assert waiting.wait(5)
        assert len(quick.steps()) == 3
        answered.set()
        assert len(stalled.result()) == 3
