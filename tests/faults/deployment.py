"""The real worker, control, tick and runner as processes of a simulation. Only the steps are scripted."""

import json
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path

from shiftdesk.aws.table import Key
from shiftdesk.backend import Backend
from shiftdesk.clock import MINUTE
from shiftdesk.errors import Unavailable
from shiftdesk.local import template
from shiftdesk.runner.attempts import RUNNER_LOST
from shiftdesk.runner.leg import Tools
from shiftdesk.runner.link import LegLost
from shiftdesk.runner.loop import Loop
from shiftdesk.runner.main import run_leg
from shiftdesk.runs import control, tick, worker
from shiftdesk.runs.store import Store, ref_of
from shiftdesk.settings import Settings
from shiftdesk.steps.attempt import Outcome
from shiftdesk.steps.outputs import Outputs
from tests.faults.cloud import Cloud
from tests.faults.simulation import Killed

_VISIBILITY_SECONDS = 120


class Deployment:
    def __init__(self, simulation, faults, scenario, scratch):
        self._simulation = simulation
        self._faults = faults
        self._scratch = scratch
        self._in_flight = Counter()
        self.cloud = Cloud(simulation, faults, {"sqs": self._send, "lambda": self._invoke})
        settings = Settings(
            table=template.TABLE,
            bucket=template.BUCKET,
            leg_seconds=scenario.leg_seconds,
            max_legs=scenario.max_legs,
        )
        self._instances = [Backend(settings, self.cloud, clock=simulation.clock) for _ in range(3)]
        self.executions = Counter()
        """By workflow, run id, step and item."""
        self.interrupted = False
        """Whether a runner found a step that a lost one had begun."""
        simulation.spawn("schedule", self._each_minute)

    @property
    def backend(self):
        """One of several warm instances, whose caches may be behind."""
        return self._simulation.random.choice(self._instances)

    def runs(self):
        """Every stored run, children and those being deleted too."""
        with self._simulation.acting_as("test"):
            rows = self.backend.table.scan("begins_with(pk, :run)", run="run#")
            return [self.backend.service(Store).read(ref_of(Key.of(row))) for row in rows]

    def _each_minute(self):
        while True:
            self._simulation.sleep(MINUTE)
            self._dispatch("tick", self._tick)

    def _tick(self):
        try:
            tick.offer(self.backend)
        except Unavailable:
            return

    def _dispatch(self, role, work, delay=0):
        """Deliver an event once, twice, late or never."""
        fault = self._faults.at(role, "delivery", "twice", "late", "never")
        dice = self._simulation.random
        delays = {None: [0], "twice": [0, dice.choice([0, 0, 0.05, 40])], "late": [dice.uniform(1, 200)]}
        for more in delays.get(fault, []):
            self._simulation.spawn(role, work, delay + more)

    def _send(self, request):
        message = json.loads(request["MessageBody"])
        del message["correlation_id"]
        body, delay = json.dumps(message), request["DelaySeconds"]
        # A run at the cap over all workspaces answers each message with another, a second later.
        # Were each of those doubled, they would multiply as no real queue's do.
        self._in_flight[body, int(self._simulation.clock()), delay] += 1
        if delay != 1 or self._in_flight[body, int(self._simulation.clock()), delay] == 1:
            self._dispatch("worker", partial(self._work, body), delay)

    def _work(self, body):
        failed = True
        try:
            event = {"Records": [{"messageId": "m", "body": body}]}
            failed = worker.handle(self.backend, event)["batchItemFailures"]
        finally:
            if failed:
                self._dispatch("worker", partial(self._work, body), _VISIBILITY_SECONDS)

    def _check_caps(self):
        """Every queue here runs one at a time, though a run need not wait its turn to stop."""
        runs = self.runs()
        queues = Counter(run.queue for run in runs if run.enqueued and run.admitted and not run.stop_at)
        assert max(queues.values(), default=0) <= 1, f"over a queue's concurrency: {queues}"
        legs = sum(bool(run.lease) and run.lease.until > self._simulation.clock() for run in runs)
        assert legs <= self.backend.settings.max_legs, f"{legs} legs at once"

    def _invoke(self, request):
        self._check_caps()
        self._dispatch("runner", partial(self._run, request["Payload"]))

    def _run(self, payload):
        # As on Lambda, no two runners share a disk.
        with tempfile.TemporaryDirectory(dir=self._scratch) as disk:
            tools = Tools(
                partial(self._post, threading.current_thread()),
                self._execute,
                self._simulation.clock,
                lambda: None,
                Path(disk),
                new_loop=partial(_Loop, self._simulation),
            )
            run_leg(json.loads(payload), tools)

    def _endure(self, point, *more):
        """A frozen runner outlasts its lease, and then races the leg that replaced it."""
        fault = self._faults.at("runner", point, "kill", "freeze", *more)
        if fault == "kill":
            raise Killed
        if fault == "freeze":
            self._simulation.sleep(self._simulation.random.uniform(20, 120))
        return fault

    def _post(self, thread, url, token, body):
        if threading.current_thread() is not thread:
            # The heartbeat keeps real time, so it takes no part.
            raise LegLost
        self.interrupted |= RUNNER_LOST.encode() in body
        event = {"headers": {"authorization": f"Bearer {token}"}, "body": body.decode()}
        if self._endure("before call", "echo") == "echo":
            delay = self._simulation.random.choice([0, 0.02, 5])
            self._simulation.spawn("control", lambda: control.handle(self.backend, event), delay)
        reply = None
        with self._simulation.acting_as("control"), suppress(Killed):
            reply = control.handle(self.backend, event)
        self._simulation.sleep()
        if self._endure("after call", "lose reply") == "lose reply" or reply is None:
            raise ConnectionError
        assert reply["statusCode"] in (200, 401, 503), reply
        return reply["statusCode"], reply["body"].encode()

    def _execute(self, step, scope, io):
        self._endure("before step")
        kind, item = step.name.partition("_")[0], scope.item_key if scope.item else ""
        key = (scope.plan.name, scope.text("${context.run.id}"), step.name, item)
        self.executions[key] += 1
        for name in (name for name in step.depends if name.startswith("plain")):
            assert (scope.cwd / f"{name}{item}").read_text() == name, "a finished step's file is lost"
            assert scope.text(f"${{{name.upper()}}}") == name, "a finished step's output is lost"
        (scope.cwd / f"{step.name}{item}").write_text(step.name)
        io.stdout(f"{step.name}\n".encode())
        self._simulation.sleep(self._simulation.random.choice([0, 0, 0.1, 2]))
        self._endure("after step")
        if kind == "timer":
            return Outcome(wake_at=self._simulation.clock() + 100)
        if kind == "tolerated" or (kind in ("flaky", "slowflaky", "broken") and self.executions[key] == 1):
            return Outcome(1, "it failed", outputs=Outputs(1))
        return Outcome(outputs=Outputs(variables={step.name.upper(): step.name}))


class _Loop(Loop):
    """Runs each job on the leg's own turn, in a seeded order, where the real loop has threads."""

    def __init__(self, simulation, clock, drain_at):
        super().__init__(clock, drain_at)
        self._simulation = simulation
        self._jobs = []

    def in_thread(self, job, then):
        self.busy += 1
        self.after_commit.append(lambda: self._jobs.append((job, then)))

    def wait(self, seconds):
        if not self._jobs:
            self._simulation.sleep(seconds)
            return []
        dice = self._simulation.random
        dice.shuffle(self._jobs)
        taken = [self._jobs.pop() for _ in range(dice.randint(1, len(self._jobs)))]
        return [partial(self._finish, then, job()) for job, then in taken]

    def _finish(self, then, result):
        self.busy -= 1
        then(result)
