"""Charging a request to the quota in advance, side by side with the write that admits its caller.

That saves a round trip in each call of a burst. It grants nothing, and a request that is then refused gives
the call back. Each call that an instance has served earns its caller one advance, so strangers get none.
Its write is conditional on the workspace being far from its limits, whatever other callers have spent since.
Near one, a call that is about to be given back could keep out another.
"""

import hashlib
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NamedTuple

from shiftdesk.access import quota
from shiftdesk.access.workspaces import Workspace
from shiftdesk.aws.backend import Backend
from shiftdesk.base import threads
from shiftdesk.base.cache import Cache
from shiftdesk.base.clock import MINUTE
from shiftdesk.base.errors import ShiftdeskError


class _Terms(NamedTuple):
    """The arguments of `quota.spend_within`."""

    workspace_id: str
    key_rate: int
    at: float
    room: quota.Room


def _last_served(_: Backend) -> Cache[bytes, _Terms]:
    return Cache(4096)


class Charge:
    """One request's. `caller` is the credential that it sent, with the workspace that it named."""

    def __init__(self, backend: Backend, caller: str) -> None:
        self._backend, self._served = backend, backend.service(_last_served)
        self._caller = hashlib.sha256(caller.encode(errors="replace")).digest()
        self._advance: tuple[_Terms, Future[Workspace | None]] | None = None

    def begin(self, expected: Callable[[], bool]) -> None:
        """Make the advance, if the caller has earned one in the last minute and is `expected` to spend it."""
        now, last = self._backend.clock(), self._served.get(self._caller)
        if last and now <= last.at + MINUTE and expected() and self._served.take(self._caller):
            terms = last._replace(at=now)
            self._advance = terms, threads.meanwhile(lambda: quota.spend_within(self._backend, *terms))

    def settle(self, workspace_id: str, key_rate: int) -> Workspace:
        """Spend the call of a caller that has been admitted, unless the advance has spent it."""
        workspace, now = None, self._backend.clock()
        if self._advance and self._advance[0][:2] == (workspace_id, key_rate):
            (_, spent), self._advance = self._advance, None
            workspace = spent.result()
        self.cancel()
        workspace = workspace or quota.spend(self._backend, workspace_id, key_rate)
        if room := quota.room_left(workspace, key_rate, now):
            self._served.put(self._caller, _Terms(workspace_id, key_rate, now, room))
        return workspace

    def cancel(self) -> None:
        """Give back an advance that was not settled."""
        if self._advance:
            (terms, spent), self._advance = self._advance, None
            # One that was refused has spent nothing.
            with suppress(ShiftdeskError):
                if spent.result():
                    quota.give_back(self._backend, terms.workspace_id, terms.at)
