"""What a workspace consumes, against its budgets.

Each meter is a set of counters on the workspace's row, so a check costs no round trip and a count
costs one. A counter is named for its month or day, so a new period needs no reset. The row is also
due for a review each hour, which recounts the stored bytes, moves past days to the history and tells
the owner of budgets that are reached.
"""

import time
from contextlib import suppress
from typing import Literal, NamedTuple, get_args

from shiftdesk.access import grants, workspaces
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.backend import Backend
from shiftdesk.aws.kinds import RowKind
from shiftdesk.aws.table import ConditionFailed, Key, Row
from shiftdesk.base.clock import DAY, HOUR, month_of, next_month
from shiftdesk.base.errors import QuotaExceeded, Unavailable
from shiftdesk.base.i18n import _
from shiftdesk.text import names

Meter = Literal["calls", "runner_seconds", "machine_seconds", "model_tokens", "stored_bytes"]
"""`stored_bytes` is a level, which no month resets."""
METERS: tuple[Meter, ...] = get_args(Meter)
HISTORY_DAYS = 400
STORED = "used_stored_bytes"
IN_ROWS = "bytes_in_rows"


class Recount(NamedTuple):
    time: float
    parts: dict[str, int]
    """The stored bytes, by what holds them."""
    versioned: int
    """The bytes of the wiki and the workflows with all their versions, counted or not."""


class Allowance(NamedTuple):
    meter: Meter
    used: int
    limit: int
    resets_at: str | None

    @classmethod
    def of(cls, workspace: Workspace, meter: Meter, now: float) -> "Allowance":
        resets_at = None if meter == "stored_bytes" else next_month(now)
        return cls(meter, used(workspace, meter, now), budget(workspace, meter), resets_at)

    @property
    def reached(self) -> bool:
        return self.used >= self.limit

    def mark(self, now: float) -> str:
        """Name this reaching of the limit, so that another month or another limit is told of again."""
        return f"{self.meter} {month_of(now)} {self.limit}"

    def refusal(self) -> QuotaExceeded:
        limit, resets = self.limit, self.resets_at
        if self.meter == "calls":
            message = _(
                "This workspace has used its %(limit)s calls for the month. The quota resets at %(resets)s.",
                limit=f"{limit:,}",
                resets=resets,
            )
            return QuotaExceeded(message, limit=limit, resetsAt=resets)
        if resets is None:
            message = _(
                "This workspace has used its budget of %(limit)s stored bytes. To free space, an owner can "
                "delete ended runs, old versions and state in the console, under Usage, Storage. The "
                "operator can do so with `shiftdesk delete`, or raise the budget.",
                limit=f"{limit:,}",
            )
            return QuotaExceeded(message, budget=self.meter, limit=limit)
        message = _(
            "This workspace has used its budget of %(limit)s %(meter)s for the month. It resets at "
            "%(resets)s, or the operator can raise it.",
            limit=f"{limit:,}",
            meter=names.words(self.meter).lower(),
            resets=resets,
        )
        return QuotaExceeded(message, budget=self.meter, limit=limit, resetsAt=resets)


def used(workspace: Workspace, meter: Meter, now: float) -> int:
    return workspace.counters.get(counter(meter, now), 0)


def budget(workspace: Workspace, meter: Meter) -> int:
    chosen: int | None = getattr(workspace, override(meter))
    return getattr(workspace.tier, meter) if chosen is None else chosen


def override(meter: Meter) -> str:
    """Return the attribute of the workspace's row in which the operator sets the limit."""
    return "quota" if meter == "calls" else f"budget_{meter}"


def allowances(workspace: Workspace, now: float) -> list[Allowance]:
    return [Allowance.of(workspace, meter, now) for meter in METERS]


def check(workspace: Workspace, meter: Meter, now: float) -> None:
    """Refuse new work once the budget is used up."""
    if (allowance := Allowance.of(workspace, meter, now)).reached:
        raise allowance.refusal()


def check_budgets(workspace: Workspace, meter: Meter, now: float) -> None:
    """Check what a run, a turn or a command draws on: its own meter, and the stored bytes."""
    check(workspace, meter, now)
    check(workspace, "stored_bytes", now)


def admit(workspace: Workspace, meter: Meter, now: float) -> None:
    """Check work that someone asks for. A suspension refuses it, but only holds what other work sets off."""
    grants.check_not_suspended(workspace)
    check_budgets(workspace, meter, now)


def add(backend: Backend, workspace_id: str, meter: Meter, amount: int) -> None:
    _write(backend, workspace_id, *addition(backend, workspace_id, meter, amount, backend.clock()))


def add_rows(backend: Backend, workspace_id: str, size: int) -> None:
    """Count bytes that came to, or left, the table, where no recount can find them. Their write stands."""
    if size:
        with suppress(Unavailable):
            _write(backend, workspace_id, f"ADD {STORED} :size, {IN_ROWS} :size", {"size": size})


def addition(backend: Backend, workspace_id: str, meter: Meter, amount: int, now: float) -> tuple[str, Row]:
    """Return an `ADD` clause and its values. It also adds the bytes that this instance has yet to report."""
    written = backend.bucket.written.take(workspace_id)
    if meter == "stored_bytes":
        return f"ADD {STORED} :written", {"written": written + amount}
    clause = f"ADD {counter(meter, now)} :amount, {_day_counter(meter, _day(now))} :amount, {STORED} :written"
    return clause, {"amount": amount, "written": written}


def notice(backend: Backend, workspace: Workspace) -> None:
    """Bring the review forward if the workspace has just reached a limit that the owner has not heard of."""
    now = backend.clock()
    reached = {each.mark(now) for each in allowances(workspace, now) if each.reached}
    # A review under way looks again as it ends. Beginning it anew could keep a long count from ever ending.
    if workspace.due_at > now and not workspace.review and not reached.issubset(workspace.told):
        with suppress(ConditionFailed, Unavailable):
            backend.table.update(workspace.key, "SET #due_at = :now", where="#due_at > :now", now=int(now))


def history(backend: Backend, workspace_id: str, days: int = 30) -> dict[str, dict[str, int]]:
    """Return what each of the last UTC days used, and what was stored at its last recount, oldest first."""
    now, workspace = backend.clock(), workspaces.get(backend, workspace_id)
    dates = [_day(now - back * DAY) for back in reversed(range(days))]
    kept = {each["sk"]: each for each in backend.table.query(RowKind.USAGE.pk(workspace_id), low=dates[0])}
    kept[dates[-1]] = {"stored_bytes": workspace.used_stored_bytes}
    return {
        date: {
            meter: workspace.counters.get(_day_counter(meter, date)) or kept.get(date, {}).get(meter, 0)
            for meter in METERS
        }
        for date in dates
    }


def last_recount(backend: Backend, workspace_id: str) -> Recount | None:
    row = next(backend.table.query(RowKind.USAGE.pk(workspace_id), descending=True, page=1), {})
    return Recount(*row["recount"]) if "recount" in row else None


def file_away(backend: Backend, workspace: Workspace, recount: Recount) -> None:
    """Record today's stored bytes, and take the counters of periods that are over off the row."""
    now = backend.clock()
    # An hour on, no writer's clock is still in the period.
    over = now - HOUR
    levels: dict[str, Row] = {_day(now): {"stored_bytes": workspace.used_stored_bytes, "recount": recount}}
    stale = []
    for name, value in workspace.counters.items():
        for meter in METERS:
            if name.startswith(f"day_{meter}") and name < _day_counter(meter, _day(over)):
                levels.setdefault(name[-10:].replace("_", "-"), {})[meter] = value
                stale.append(name)
            elif name.startswith(f"used_{meter}") and name < counter(meter, over):
                stale.append(name)
    for date, values in levels.items():
        values["ttl"] = int(now) + HISTORY_DAYS * DAY
        sets = ", ".join(f"#{name} = :{name}" for name in values)
        backend.table.update(Key(RowKind.USAGE.pk(workspace.id), date), f"SET {sets}", **values)
    if stale:
        workspaces.update(backend, workspace.id, **dict.fromkeys(stale))


def counter(meter: Meter, now: float) -> str:
    return STORED if meter == "stored_bytes" else f"used_{meter}_{month_of(now).replace('-', '_')}"


def _write(backend: Backend, workspace_id: str, clause: str, values: Row) -> None:
    # Work may end after its workspace was deleted.
    with suppress(ConditionFailed):
        key = workspaces.key_of(workspace_id)
        row = backend.table.update(key, clause, where="attribute_exists(pk)", **values)
        notice(backend, Workspace.of(row))


def _day_counter(meter: Meter, date: str) -> str:
    return f"day_{meter}_{date.replace('-', '_')}"


def _day(moment: float) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(moment))
