"""A call that is charged in advance: it saves a round trip, and a refused caller still spends nothing."""

import threading

import pytest

from shiftdesk.access import keys, quota, usage, workspaces
from shiftdesk.access.actor import OPERATOR
from shiftdesk.aws.table import ConditionFailed
from shiftdesk.base.clock import DAY, MINUTE
from shiftdesk.base.errors import RetryLater, Unavailable
from tests.support.direct import invoke, round_trips

READ = {"name": "dagu_read", "arguments": {"target": "dags"}}


@pytest.fixture
def issued(backend, workspace):
    """A key whose first call has been served, so that its next is charged in advance."""
    issued = keys.create(backend, OPERATOR, [workspace], ["mcp:read"], rate=3)
    assert "result" in call(backend, issued)["body"]
    return issued


def call(backend, issued, params=READ, **more):
    return invoke(backend, issued.key, "tools/call", params, **more)


def counted(backend, workspace):
    """The calls of the month, of the day and of the minutes."""
    counters = workspaces.get(backend, workspace.id).counters
    kinds = ("used_calls_", "day_calls_", "calls_")
    return [sum(count for name, count in counters.items() if name.startswith(kind)) for kind in kinds]


def writers(backend):
    """A set that collects the thread of each call to AWS from now on."""
    threads = set()
    backend.clients.observers.append(lambda *_: threads.add(threading.get_ident()))
    return threads


def test_the_keys_write_and_the_quotas_are_under_way_at_once(backend, workspace, issued):
    both, calls = threading.Barrier(2, timeout=10), round_trips(backend)
    backend.clients.observers.append(lambda _, operation: operation == "update_item" and both.wait())
    assert "result" in call(backend, issued)["body"]
    assert calls.count("dynamodb.update_item") == 2
    assert counted(backend, workspace) == [2, 2, 2]


def test_a_revoked_key_reads_nothing_spends_nothing_and_gets_no_second_advance(backend, workspace, issued):
    keys.revoke(backend, OPERATOR, issued.id)
    assert call(backend, issued)["statusCode"] == 401
    assert counted(backend, workspace) == [1, 1, 1]
    calls = round_trips(backend)
    assert call(backend, issued)["statusCode"] == 401
    assert calls == ["dynamodb.update_item"]


def test_a_key_past_its_rate_spends_nothing(backend, workspace, issued):
    assert [call(backend, issued)["statusCode"] for _ in range(5)] == [200, 200, 429, 429, 429]
    assert counted(backend, workspace) == [3, 3, 3]


@pytest.mark.parametrize(
    ("params", "more"),
    [({"name": "dagu_change", "arguments": {}}, {}), (READ, {"session": "unknown"})],
    ids=["scope", "session"],
)
def test_a_call_that_is_refused_after_admission_spends_nothing(backend, workspace, issued, params, more):
    assert "error" in call(backend, issued, params, **more)["body"]
    assert counted(backend, workspace) == [1, 1, 1]


def test_a_call_is_given_back_to_the_month_that_it_was_taken_from(backend, workspace, issued, clock):
    began, admitting, spent = clock(), threading.get_ident(), threading.Event()
    keys.revoke(backend, OPERATOR, issued.id)

    def turn_the_month(*_):
        if threading.get_ident() != admitting:
            spent.set()
        elif clock() == began and spent.wait(10):
            clock.advance(31 * DAY)

    backend.clients.observers.append(turn_the_month)
    assert call(backend, issued)["statusCode"] == 401
    found = workspaces.get(backend, workspace.id)
    assert [usage.used(found, "calls", moment) for moment in (began, clock())] == [1, 0]


def test_a_lowered_quota_refuses_the_very_next_call(backend, workspace, issued):
    workspaces.update(backend, workspace.id, quota=1)
    assert call(backend, issued)["body"]["error"]["message"] == "quota_exceeded"
    assert counted(backend, workspace) == [1, 1, 1]


def test_no_advance_is_made_near_the_quota_after_a_pause_or_for_another_address(
    backend, workspace, issued, clock
):
    threads = writers(backend)
    assert call(backend, issued, pathParameters={"workspaceId": "other"})["statusCode"] == 404
    clock.advance(MINUTE + 1)
    workspaces.update(backend, workspace.id, quota=20, **{usage.counter("calls", clock()): 17})
    assert all("result" in call(backend, issued)["body"] for _ in range(3))
    assert threads == {threading.get_ident()}


@pytest.mark.parametrize("limit", ["quota", "lowered quota", "rate"])
def test_a_revoked_key_never_holds_the_last_call_though_others_have_used_up_the_rest(
    backend, workspace, issued, clock, monkeypatch, limit
):
    other = keys.create(backend, OPERATOR, [workspace], ["mcp:read"])
    keys.revoke(backend, OPERATOR, issued.id)
    one_left = {
        "quota": {usage.counter("calls", clock()): workspace.quota - 1},
        "lowered quota": {"quota": 2},
        "rate": {f"calls_{int(clock() // MINUTE)}": workspace.tier.rate - 1},
    }
    workspaces.update(backend, workspace.id, **one_left[limit])
    replies, give_back = [], quota.give_back

    def after_the_other_has_called(*arguments):
        monkeypatch.setattr(quota, "give_back", give_back)
        replies.append(call(backend, other))
        give_back(*arguments)

    monkeypatch.setattr(quota, "give_back", after_the_other_has_called)
    assert call(backend, issued)["statusCode"] == 401
    assert "result" in (replies[0] if replies else call(backend, other))["body"]


def test_a_caller_whose_advance_finds_no_room_gets_the_last_call_once(backend, workspace, issued, clock):
    workspaces.update(backend, workspace.id, **{usage.counter("calls", clock()): workspace.quota - 1})
    assert "result" in call(backend, issued)["body"]
    assert call(backend, issued)["body"]["error"]["message"] == "quota_exceeded"
    assert counted(backend, workspace) == [workspace.quota, 2, 2]


def test_a_call_past_the_workspaces_rate_is_given_back_to_its_own_day(backend, workspace, clock):
    workspaces.update(backend, workspace.id, **{f"calls_{int(clock() // MINUTE)}": workspace.tier.rate})
    backend.clients.observers.append(lambda *_: clock.advance(DAY))
    with pytest.raises(RetryLater):
        quota.spend(backend, workspace.id)
    assert set(workspaces.get(backend, workspace.id).counters.values()) == {0, workspace.tier.rate}


@pytest.mark.parametrize("failure", [Unavailable("down"), ConditionFailed(None)], ids=["store", "deleted"])
def test_a_failure_to_tidy_old_counters_changes_no_answer_and_no_count(
    backend, workspace, issued, monkeypatch, failure
):
    workspaces.update(backend, workspace.id, **{f"calls_1{number}": 0 for number in range(6)})
    update = backend.table.update

    def failing(key, expression, **values):
        if expression.startswith("REMOVE"):
            raise failure
        return update(key, expression, **values)

    keys.revoke(backend, OPERATOR, issued.id)
    monkeypatch.setattr(backend.table, "update", failing)
    assert call(backend, issued)["statusCode"] == 401
    assert counted(backend, workspace) == [1, 1, 1]
