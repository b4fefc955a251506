"""Everything that a service needs from outside, wired once per process."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from shiftdesk.aws.bucket import Bucket
from shiftdesk.aws.clients import Clients
from shiftdesk.aws.functions import Functions, LambdaFunctions
from shiftdesk.aws.machines import CodeBuildMachines, Machines
from shiftdesk.aws.parameters import Parameters
from shiftdesk.aws.queue import Queue
from shiftdesk.aws.table import Table
from shiftdesk.base.clock import Clock
from shiftdesk.base.settings import Settings

T = TypeVar("T")


class Backend:
    """One instance of a function. Two of these share nothing but what is stored."""

    def __init__(
        self,
        settings: Settings,
        clients: Clients,
        functions: Functions | None = None,
        clock: Clock = time.time,
    ) -> None:
        self.settings = settings
        self.clients = clients
        self.clock = clock
        self.table = Table(clients, settings.table, settings.run_partitions)
        self.bucket = Bucket(clients, settings.bucket)
        self.parameters = Parameters(clients, settings.stack)
        self.runs_queue = Queue(clients, settings.runs_queue)
        self.turns_queue = Queue(clients, settings.turns_queue)
        self.alerts_queue = Queue(clients, settings.alerts_queue)
        self.functions = functions or LambdaFunctions(clients, settings)
        self.machines: Machines = CodeBuildMachines(clients, settings)
        self._services: dict[Callable[[Backend], Any], Any] = {}

    def service(self, make: Callable[["Backend"], T]) -> T:
        """Return this instance's one `make(self)`. A service with a cache keeps it warm this way."""
        if make not in self._services:
            self._services.setdefault(make, make(self))
        service: T = self._services[make]
        return service
