"""What a workspace consumes, against its budgets.

Each meter is a counter on the workspace's row, so a check costs no round trip. A monthly one is named
for its month, so a new month needs no reset. A row per day keeps the history.
"""

import time
from contextlib import suppress
from typing import Literal, get_args

from shiftdesk.access import workspaces
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.table import ConditionFailed, Key
from shiftdesk.backend import Backend
from shiftdesk.clock import DAY, month_of, next_month
from shiftdesk.errors import QuotaExceeded

Meter = Literal["model_tokens", "runner_seconds", "stored_bytes"]
"""`stored_bytes` is a level: it falls by negative amounts, and no month resets it."""
METERS: tuple[Meter, ...] = get_args(Meter)
HISTORY_DAYS = 400


def add(backend: Backend, workspace_id: str, meter: Meter, amount: int) -> None:
    now = backend.clock()
    counter = _counter(meter, now)
    # Work may end after its workspace was deleted.
    with suppress(ConditionFailed):
        key = workspaces.key_of(workspace_id)
        row = backend.table.update(key, f"ADD {counter} :amount", where="attribute_exists(pk)", amount=amount)
        backend.table.update(
            Key(_partition(workspace_id), _day(now)),
            f"ADD {meter} :amount SET #ttl = :ttl",
            amount=amount,
            ttl=int(now) + HISTORY_DAYS * DAY,
        )
        if past := [name for name in row if name.startswith(f"used_{meter}") and name < counter]:
            backend.table.update(key, f"REMOVE {', '.join(past)}", where="attribute_exists(pk)")


def used(workspace: Workspace, meter: Meter, now: float) -> int:
    return int(workspace.row.get(_counter(meter, now), 0))


def budget(workspace: Workspace, meter: Meter) -> int:
    return int(workspace.row.get(override(meter), getattr(workspace.tier, meter)))


def override(meter: Meter) -> str:
    """The attribute of the workspace's row in which the operator replaces the tier's budget."""
    return f"budget_{meter}"


def check(workspace: Workspace, meter: Meter, now: float) -> None:
    """Refuse new work once the budget is used up."""
    limit = budget(workspace, meter)
    if used(workspace, meter, now) < limit:
        return
    spent = f"This workspace has used its budget of {limit:,} {meter.replace('_', ' ')}"
    if meter == "stored_bytes":
        advice = "Delete something, or ask the operator to raise it."
        raise QuotaExceeded(f"{spent}. {advice}", budget=meter, limit=limit)
    resets = next_month(now)
    raise QuotaExceeded(
        f"{spent} for the month. It resets at {resets}, or the operator can raise it.",
        budget=meter,
        limit=limit,
        resetsAt=resets,
    )


def history(backend: Backend, workspace_id: str, days: int = 30) -> dict[str, dict[Meter, int]]:
    """What was added to each meter on each of the last UTC days, oldest first."""
    now = backend.clock()
    dates = [_day(now - back * DAY) for back in reversed(range(days))]
    rows = {row["sk"]: row for row in backend.table.query(_partition(workspace_id), low=dates[0])}
    return {date: {meter: rows.get(date, {}).get(meter, 0) for meter in METERS} for date in dates}


def _counter(meter: Meter, now: float) -> str:
    return f"used_{meter}" if meter == "stored_bytes" else f"used_{meter}_{month_of(now).replace('-', '_')}"


def _partition(workspace_id: str) -> str:
    return f"usage#{workspace_id}"


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))
