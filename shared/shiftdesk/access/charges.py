"""Charging a request to the quota in advance, side by side with the write that admits its caller.

That saves a round trip in each call of a burst. It grants nothing, and a request that is then refused gives
the call back. Each call that an instance has served earns its caller one advance, so strangers get none.
Nor does a workspace near a limit, where a call that is about to be given back could keep out another.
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

_NEAR_A_LIMIT = 0.9


class _Terms(NamedTuple):
    """The arguments of `quota.spend`."""

    workspace_id: str
    key_rate: int
    at: float


def _last_served(_: Backend) -> Cache[bytes, _Terms]:
    return Cache(4096)


class Charge:
    """One request's. `caller` is the credential that it sent, with the workspace that it named."""

    def __init__(self, backend: Backend, caller: str) -> None:
        self._backend, self._served = backend, backend.service(_last_served)
        self._caller = hashlib.sha256(caller.encode(errors="replace")).digest()
        self._advance: tuple[_Terms, Future[Workspace]] | None = None

    def begin(self, expected: Callable[[], bool]) -> None:
        """Make the advance, if the caller has earned one in the last minute and is `expected` to spend it."""
        now, last = self._backend.clock(), self._served.get(self._caller)
        if last and now <= last.at + MINUTE and expected() and self._served.take(self._caller):
            terms = last._replace(at=now)
            self._advance = terms, threads.meanwhile(lambda: quota.spend(self._backend, *terms))

    def settle(self, workspace_id: str, key_rate: int) -> Workspace:
        """Spend the call of a caller that has been admitted, unless the advance has spent it."""
        if self._advance and self._advance[0][:2] == (workspace_id, key_rate):
            (terms, spent), self._advance = self._advance, None
            workspace = spent.result()
        else:
            self.cancel()
            terms = _Terms(workspace_id, key_rate, self._backend.clock())
            workspace = quota.spend(self._backend, *terms)
        if quota.share_used(workspace, key_rate, terms.at) < _NEAR_A_LIMIT:
            self._served.put(self._caller, terms)
        return workspace

    def cancel(self) -> None:
        """Give back an advance that was not settled."""
        if self._advance:
            (terms, spent), self._advance = self._advance, None
            # One that was refused has spent nothing.
            with suppress(ShiftdeskError):
                spent.result()
                quota.give_back(self._backend, terms.workspace_id, terms.at)
