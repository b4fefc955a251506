"""The monthly quota of calls, and the rate of calls over all of a workspace's keys.

Both are counters on the workspace's row, named for their period, so that one write spends both and
a new period needs no reset.
"""

from contextlib import suppress
from typing import NamedTuple

from shiftdesk.access import grants, lifecycle, rates, usage, workspaces
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.backend import Backend
from shiftdesk.aws.table import ConditionFailed, Row
from shiftdesk.base.clock import MINUTE
from shiftdesk.base.errors import RetryLater, Unavailable
from shiftdesk.base.i18n import _

_MINUTE_COUNTER = "calls_"
_STALE_COUNTERS = 6
_NEAR_A_LIMIT = 0.9


class Room(NamedTuple):
    """How many calls a month and a minute take before they are near their limits, under this quota."""

    quota: int
    a_month: int
    a_minute: int


def spend(backend: Backend, workspace_id: str, key_rate: int = 0) -> Workspace:
    """Count one call and return the workspace. A key that the operator made faster keeps its rate."""
    now = backend.clock()
    month = usage.counter("calls", now)
    where = f"#quota > :zero AND (attribute_not_exists({month}) OR {month} < #quota)"
    try:
        return _count(backend, workspace_id, key_rate, now, where, {"zero": 0})
    except ConditionFailed as failure:
        raise usage.Allowance.of(Workspace.of(failure.row or {}), "calls", now).refusal() from None


def spend_within(
    backend: Backend, workspace_id: str, key_rate: int, now: float, room: Room
) -> Workspace | None:
    """Do as `spend` does if the room is still there. Otherwise count nothing, and return None."""
    month, minute = usage.counter("calls", now), _minute(now)
    where = (
        f"#quota >= :quota AND {month} < :a_month "
        f"AND (attribute_not_exists({minute}) OR {minute} < :a_minute)"
    )
    with suppress(ConditionFailed):
        return _count(backend, workspace_id, key_rate, now, where, room._asdict())
    return None


def room_left(workspace: Workspace, key_rate: int, now: float) -> Room | None:
    """Return None if the workspace is near its quota or its rate."""
    rate = max(workspace.tier.rate, key_rate)
    room = Room(workspace.quota, int(workspace.quota * _NEAR_A_LIMIT), int(rate * _NEAR_A_LIMIT))
    in_month, in_minute = usage.used(workspace, "calls", now), workspace.counters.get(_minute(now), 0)
    return room if in_month < room.a_month and in_minute < room.a_minute else None


def give_back(backend: Backend, workspace_id: str, at: float) -> None:
    """Undo a call that was spent at that time."""
    clause, values = usage.addition(backend, workspace_id, "calls", -1, at)
    with suppress(ConditionFailed):
        key, change = workspaces.key_of(workspace_id), f"{clause}, {_minute(at)} :amount"
        backend.table.update(key, change, where="attribute_exists(pk)", **values)


def _count(
    backend: Backend, workspace_id: str, key_rate: int, now: float, where: str, values: Row
) -> Workspace:
    minute = _minute(now)
    clause, added = usage.addition(backend, workspace_id, "calls", 1, now)
    workspace = lifecycle.renew(backend, workspace_id, f"{clause}, {minute} :amount", where, **values | added)
    rate = max(workspace.tier.rate, key_rate)
    if workspace.suspended or workspace.counters[minute] > rate:
        give_back(backend, workspace_id, now)
        grants.check_not_suspended(workspace)
        wait = rates.seconds_to_wait(MINUTE - now % MINUTE)
        message = _(
            "This workspace is past its limit of %(rate)s calls a minute over all keys. Retry in %(wait)ss.",
            rate=f"{rate:,}",
            wait=wait,
        )
        raise RetryLater(message, retry_after=wait)
    usage.notice(backend, workspace)
    _drop_stale_counters(backend, workspace, minute)
    return workspace


def _minute(now: float) -> str:
    return f"{_MINUTE_COUNTER}{int(now // MINUTE)}"


def _drop_stale_counters(backend: Backend, workspace: Workspace, minute: str) -> None:
    # The names sort by time. A later one is another instance's present.
    stale = [name for name in workspace.counters if name.startswith(_MINUTE_COUNTER) and name < minute]
    if len(stale) >= _STALE_COUNTERS:
        # The call has been counted, and the next one tidies again.
        with suppress(ConditionFailed, Unavailable):
            backend.table.update(workspace.key, f"REMOVE {', '.join(stale)}", where="attribute_exists(pk)")
