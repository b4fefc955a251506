"""The monthly quota of calls, and the rate of calls over all of a workspace's keys.

Both are counters on the workspace's row, named for their period, so that one write spends both and
a new period needs no reset.
"""

from contextlib import suppress

from shiftdesk.access import grants, lifecycle, rates, usage, workspaces
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.backend import Backend
from shiftdesk.aws.table import ConditionFailed
from shiftdesk.base.clock import MINUTE
from shiftdesk.base.errors import RetryLater
from shiftdesk.base.i18n import _

_MINUTE_COUNTER = "calls_"
_STALE_COUNTERS = 6


def spend(backend: Backend, workspace_id: str, key_rate: int = 0, at: float | None = None) -> Workspace:
    """Count one call and return the workspace. A key that the operator made faster keeps its rate."""
    now = at or backend.clock()
    month, minute = usage.counter("calls", now), _minute(now)
    clause, values = usage.addition(backend, workspace_id, "calls", 1, now)
    try:
        workspace = lifecycle.renew(
            backend,
            workspace_id,
            f"{clause}, {minute} :amount",
            f"#quota > :zero AND (attribute_not_exists({month}) OR {month} < #quota)",
            zero=0,
            **values,
        )
    except ConditionFailed as failure:
        raise usage.Allowance.of(Workspace.of(failure.row or {}), "calls", now).refusal() from None

    rate = max(workspace.tier.rate, key_rate)
    if workspace.suspended or workspace.counters[minute] > rate:
        usage.add(backend, workspace_id, "calls", -1)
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


def give_back(backend: Backend, workspace_id: str, at: float) -> None:
    """Undo a call that was spent at that time."""
    clause, values = usage.addition(backend, workspace_id, "calls", -1, at)
    with suppress(ConditionFailed):
        key, change = workspaces.key_of(workspace_id), f"{clause}, {_minute(at)} :amount"
        backend.table.update(key, change, where="attribute_exists(pk)", **values)


def share_used(workspace: Workspace, key_rate: int, now: float) -> float:
    """Return the larger of the shares that are used of the month's quota and of the minute's rate."""
    month = usage.Allowance.of(workspace, "calls", now)
    in_minute = workspace.counters.get(_minute(now), 0)
    return max(month.used / month.limit, in_minute / max(workspace.tier.rate, key_rate))


def _minute(now: float) -> str:
    return f"{_MINUTE_COUNTER}{int(now // MINUTE)}"


def _drop_stale_counters(backend: Backend, workspace: Workspace, minute: str) -> None:
    # The names sort by time. A later one is another instance's present.
    stale = [name for name in workspace.counters if name.startswith(_MINUTE_COUNTER) and name < minute]
    if len(stale) >= _STALE_COUNTERS:
        backend.table.update(workspace.key, f"REMOVE {', '.join(stale)}", where="attribute_exists(pk)")
