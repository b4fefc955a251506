"""The monthly quota of calls, and the rate of calls over all of a workspace's keys.

Both are counters on the workspace's row, named for their period, so that one write spends both and
a new period needs no reset.
"""

import math

from shiftdesk.access import grants, lifecycle
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.table import ConditionFailed
from shiftdesk.backend import Backend
from shiftdesk.clock import MINUTE, month_of, next_month
from shiftdesk.errors import QuotaExceeded, RetryLater

_COUNTER = "calls_"
_STALE_COUNTERS = 6


def spend(backend: Backend, workspace_id: str, key_rate: int = 0) -> Workspace:
    """Count one call and return the workspace. A key that the operator made faster keeps its rate."""
    now = backend.clock()
    month, minute = _month_counter(now), f"{_COUNTER}{int(now // MINUTE)}"
    try:
        workspace = lifecycle.renew(
            backend,
            workspace_id,
            f"ADD {month} :one, {minute} :one",
            f"#quota > :zero AND (attribute_not_exists({month}) OR {month} < #quota)",
            one=1,
            zero=0,
        )
    except ConditionFailed as failure:
        limit, resets = (failure.row or {})["quota"], next_month(now)
        raise QuotaExceeded(
            f"This workspace has used its {limit:,} calls for the month. The quota resets at {resets}.",
            limit=limit,
            resetsAt=resets,
        ) from None

    if workspace.suspended:
        _refund(backend, workspace, month)
        raise grants.suspended(workspace.name)
    rate = max(workspace.tier.rate, key_rate)
    if workspace.row[minute] > rate:
        _refund(backend, workspace, month)
        wait = math.ceil(MINUTE - now % MINUTE)
        raise RetryLater(
            f"This workspace is past its limit of {rate:,} calls a minute over all keys. Retry in {wait}s.",
            retry_after=wait,
        )
    _drop_stale_counters(backend, workspace, month, minute)
    return workspace


def used(workspace: Workspace, now: float) -> int:
    """Calls so far this month."""
    return int(workspace.row.get(_month_counter(now), 0))


def _month_counter(now: float) -> str:
    return _COUNTER + month_of(now).replace("-", "_")


def _refund(backend: Backend, workspace: Workspace, month: str) -> None:
    backend.table.update(workspace.key, f"ADD {month} :back", where="attribute_exists(pk)", back=-1)


def _drop_stale_counters(backend: Backend, workspace: Workspace, *current: str) -> None:
    # Names of one length are of one kind and sort by time. A later one is another instance's present.
    stale = [name for name in workspace.row if any(_precedes(name, counter) for counter in current)]
    if len(stale) >= _STALE_COUNTERS:
        backend.table.update(workspace.key, f"REMOVE {', '.join(stale)}", where="attribute_exists(pk)")


def _precedes(name: str, counter: str) -> bool:
    return name.startswith(_COUNTER) and len(name) == len(counter) and name < counter
