"""The real dispatcher, agent, control, tick and runner as processes of a simulation. Steps are scripted."""

import json
import math
import tempfile
import threading
from collections import Counter
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from shiftdesk.aws.backend import Backend
from shiftdesk.aws.table import Key
from shiftdesk.background import agent, control, dispatcher, tick
from shiftdesk.base import codec
from shiftdesk.base.clock import MINUTE
from shiftdesk.base.errors import Unavailable
from shiftdesk.base.settings import Settings
from shiftdesk.engine.records import Outputs
from shiftdesk.engine.run import Ref
from shiftdesk.local import template
from shiftdesk.runner import command
from shiftdesk.runner.attempts import RUNNER_LOST
from shiftdesk.runner.leg import Tools
from shiftdesk.runner.loop import Loop
from shiftdesk.runner.main import perform
from shiftdesk.runner.steps.attempt import AttemptOutcome
from shiftdesk.runs.store import RunStore, ref_of
from tests.faults.asks import fetch_reply
from tests.faults.cloud import Cloud
from tests.faults.codebuild import CodeBuild
from tests.faults.legs import Host, Legs
from tests.faults.scenarios import kind_of
from tests.faults.simulation import Event, Killed
from tests.faults.witness import Witness

_VISIBILITY_SECONDS = 120
# An offer of a place lasts five minutes, and the tick comes once a minute.
_RECOVERY_SECONDS = 6 * MINUTE
# A long step outlasts a machine's lease and its slots.
_STEP_SECONDS = {"slow": 40, "long": 11 * MINUTE}
_OUTAGE_SECONDS = 5 * MINUTE
# A machine or a worker may freeze for eight minutes, or be silent for its lease of six. Then comes the tick.
_SILENCE_SECONDS = 9 * MINUTE
# A runner that only waits for slow steps polls less often than a real one, to keep a history cheap.
_POLL_SECONDS = 5
_LONG_POLL_SECONDS = 15


class Deployment:
    def __init__(self, simulation, faults, scenario, scratch):
        self._simulation = simulation
        self._faults = faults
        self._scenario = scenario
        self._scratch = scratch
        self._in_flight = Counter()
        self.ending = set()
        """The runs whose machine or worker has just ended a leg, and which have had no message since."""
        self.legs = Legs(simulation, self, scenario.workflows)
        self.codebuild = CodeBuild(simulation, faults, self, scenario.boot_seconds)
        outlets = {"sqs": self._send, "lambda": self._invoke}
        self.cloud = Cloud(simulation, faults, outlets, self.codebuild, self.legs.stored)
        settings = Settings(
            table=template.TABLE,
            bucket=template.BUCKET,
            control_url="control",
            model="ollama:scripted",
            leg_seconds=scenario.leg_seconds,
            max_legs=scenario.max_legs,
            machine_project="machine",
            max_machines=scenario.max_machines,
        )
        self._instances = [Backend(settings, self.cloud, clock=simulation.clock) for _ in range(3)]
        self.witness = Witness(scenario.workflows)
        self._runs = {}
        """By the stamp of their rows."""
        self.harmed_at = self.outage_ends = self._silenced_at = -math.inf
        faults.on_harm = self.note_harm
        simulation.spawn("schedule", self._each_minute)

    def stand_ins(self):
        """A runner's patience and pauses keep simulated time. No step blocks it, so it needs no heartbeat."""
        threads = SimpleNamespace(Lock=threading.Lock, Event=partial(Event, self._simulation))
        return {
            "shiftdesk.runner.link.time": SimpleNamespace(monotonic=self._simulation.clock),
            "shiftdesk.runner.link.threading": threads,
            "shiftdesk.runner.link.Link.keep_alive": lambda _: None,
            # A process has one thread here.
            "shiftdesk.runs.store.side_by_side": lambda work, items: list(map(work, items)),
        }

    @property
    def backend(self):
        """One of several warm instances, whose caches may be behind."""
        return self._simulation.random.choice(self._instances)

    @property
    def has_suffered(self):
        return self.harmed_at > -math.inf

    def is_recovering(self, seconds):
        """Tell whether a fault may have delayed anything during these last seconds."""
        return self._simulation.clock() - seconds < self.harmed_at + _RECOVERY_SECONDS

    def has_silence(self, seconds):
        """Tell whether a machine or a worker may have been out of reach during these last seconds."""
        return self._simulation.clock() - seconds < self._silenced_at + _SILENCE_SECONDS

    def runs(self):
        """Every stored run, children and those being deleted too."""
        rows, store = self.cloud.rows("run#"), self._instances[0].service(RunStore)
        with self._simulation.acting_as("test"):
            for row in rows:
                if row["stamp"]["S"] not in self._runs:
                    self._runs[row["stamp"]["S"]] = store.read(ref_of(Key(row["pk"]["S"], row["sk"]["S"])))
        return [self._runs[row["stamp"]["S"]] for row in rows]

    def note_harm(self):
        self.harmed_at = self._simulation.clock()
        self.legs.harmed()

    def note_silence(self):
        self._silenced_at = self._simulation.clock()

    def _each_minute(self):
        while True:
            self._simulation.sleep(MINUTE)
            self._dispatch("tick", self._tick)

    def _tick(self):
        try:
            tick.sweep(self.backend, "schedules", "runs")
            if self._scenario.chats or self._scenario.has_asks:
                tick.sweep(self.backend, "turns", "asks")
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
        if self._meddles(message, body):
            return
        # A run at the cap over all workspaces answers each message with another, 1 or 10 s later.
        # Were each of those doubled, they would multiply as no real queue's do.
        self._in_flight[body, int(self._simulation.clock()), delay] += 1
        if delay not in (1, 10) or self._in_flight[body, int(self._simulation.clock()), delay] == 1:
            self._deliver("agent" if message["type"] == "TakeTurn" else "dispatcher", body, delay)

    def _meddles(self, message, body):
        """The message that has a host ended is one in hundreds, so it has mishaps of its own."""
        about = {codec.build(Ref, ref) for ref in message.get("runs", ())} & self.ending
        self.ending -= about
        mishap = about and self._faults.mishap("dispatcher", "end of a leg", "never", "twice, one slowly")
        if mishap == "never":
            self.note_harm()
        elif mishap:
            self._simulation.spawn("dispatcher", partial(self._work_slowly, body))
        return mishap == "never"

    def _work_slowly(self, body):
        self.cloud.stalls[self._simulation.current] = self._simulation.random.uniform(5, 40)
        self._work("dispatcher", body)

    def _deliver(self, role, body, delay):
        self._dispatch(role, partial(self._work, role, body), delay)

    def _work(self, role, body):
        failed = True
        try:
            event = {"Records": [{"messageId": "m", "body": body}]}
            failed = (agent if role == "agent" else dispatcher).handle(self.backend, event)[
                "batchItemFailures"
            ]
        finally:
            if failed:
                self._deliver(role, body, _VISIBILITY_SECONDS)

    def check_caps(self):
        """Every queue here runs one at a time, though a run need not wait its turn to stop."""
        runs, now, scenario = self.runs(), self._simulation.clock(), self._scenario
        queues = Counter(run.queue for run in runs if run.enqueued and run.admitted and not run.stop_at)
        assert max(queues.values(), default=0) <= 1, f"over a queue's concurrency: {queues}"
        commands = sum(
            "result" not in row and float(row["until"]["N"]) > now for row in self.cloud.rows("command#")
        )
        for kind, others, cap, overall in (
            ("function", commands, scenario.workspace_legs, scenario.max_legs),
            ("machine", self.codebuild.unstopped, scenario.workspace_machines, scenario.max_machines),
        ):
            leased = [
                run for run in runs if run.placement.kind == kind and run.lease and run.lease.until > now
            ]
            legs = len(leased) + others
            assert legs <= min(overall, 2 * cap), f"{legs} {kind}s at once"
            spare = sum(bool(run.stop_at or self._can_time_out(run)) for run in leased)
            assert legs - spare <= cap, f"{legs} {kind}s at once, of which {spare} are being ended"

    def _can_time_out(self, run):
        workflow = self._scenario.workflows[run.name]
        return any("timeout_sec" in each for each in (workflow, *workflow["steps"]))

    def _invoke(self, request):
        self.check_caps()
        event = request["Payload"]
        self._dispatch("runner", lambda: self.run(json.loads(event), Host(self._simulation, "function")))

    def run(self, event, host, name=""):
        """Be the runner of this event, and return its outcome."""
        held = []
        # No two runners share a disk.
        with tempfile.TemporaryDirectory(dir=self._scratch) as disk:
            tools = Tools(
                partial(self.post, host),
                partial(self._execute, host, held),
                self._simulation.clock,
                lambda: None,
                Path(disk),
                new_loop=partial(_Loop, self._simulation, held),
            )
            try:
                return perform(event, tools, name)["outcome"]
            finally:
                command._copy.clear()

    def endure(self, point, *more, host=None):
        """A frozen runner outlasts its lease, and then races the leg that replaced it."""
        host = host or Host(self._simulation, "function")
        host.heed()
        fault = self._faults.at("runner", point, "kill", "freeze", *more)
        if fault == "kill":
            host.dead = True
        elif fault == "freeze":
            longest = 120 if host.kind == "function" else 500
            host.thaws_at = self._simulation.clock() + self._simulation.random.uniform(20, longest)
        if fault in ("kill", "freeze") and host.kind != "function":
            self.note_silence()
        host.heed()
        return fault

    def post(self, host, url, token, body):
        """Carry a call with a leg's or a command's token."""
        self.witness.timing_decided |= RUNNER_LOST.encode() in body
        operation, sent = json.loads(body)["operation"], self._simulation.clock()

        def hear(status):
            if status == 401:
                self.legs.refused(host)
            elif status == 200:
                self.witness.committed(body)
                if operation in ("launch", "commit"):
                    self.legs.answered(host, token)

        status, answer = self.ask_control(host, token, body, partial(self.endure, host=host), hear)
        if status == 200:
            host.answered = sent
        return status, answer

    def ask_control(self, host, token, body, endure, hear=lambda status: None):
        host.heed()
        if self._simulation.clock() < self.outage_ends:
            raise ConnectionError
        event = {"headers": {"authorization": f"Bearer {token}"}, "body": body.decode()}
        if endure("before call", "echo") == "echo":
            delay = self._simulation.random.choice([0, 0.02, 5])
            self._simulation.spawn("control", lambda: control.handle(self.backend, event), delay)
        reply = None
        with self._simulation.acting_as("control"), suppress(Killed):
            reply = control.handle(self.backend, event)
        if reply:
            hear(reply["statusCode"])
        self._simulation.sleep()
        if endure("after call", "lose reply") == "lose reply" or reply is None:
            raise ConnectionError
        assert reply["statusCode"] in (200, 401, 503), reply
        return reply["statusCode"], reply["body"].encode()

    def _cut_off_control(self):
        self.outage_ends = self._simulation.clock() + _OUTAGE_SECONDS
        self.note_silence()

    def _execute(self, host, held, step, scope, io):
        self.endure("before step", host=host)
        witness, kind, item = self.witness, kind_of(step.name), scope.item_key if scope.item else ""
        leg = (host.leg.run.uid, host.leg.run.legs)
        belated = not any(run.lease and (run.uid, run.legs) == leg for run in self.runs())
        address, draft = witness.begin(step, scope, item, belated=belated)
        key = (scope.plan.name, scope.text("${context.run.id}"), step.name, item)
        witness.executions[key] += 1
        for name in step.depends:
            if kind_of(name) == "plain" and address not in witness.forced:
                assert (scope.cwd / f"{name}{item}").read_text() == name, "a finished step's file is lost"
                assert f"/{name}:" in scope.text(f"${{{name.upper()}}}"), "a finished step's output is lost"
        (scope.cwd / f"{step.name}{item}").write_text(step.name)
        if step.asks_employee:
            fetch_reply(scope, io)
        io.stdout(f"{step.name}\n".encode())
        self._simulation.sleep(self._simulation.random.choice([0, 0, 0.1, 2]))
        self.endure("after step", host=host)
        if kind == "tolerated":
            return AttemptOutcome(1, "it failed", outputs=Outputs(1, variables={step.name.upper(): draft}))
        if kind in ("flaky", "slowflaky", "broken") and witness.executions[key] == 1:
            return AttemptOutcome(1, "it failed", outputs=Outputs(1))
        witness.finish(address)
        if kind == "timer":
            return AttemptOutcome(wake_at=self._simulation.clock() + 100)
        if kind in _STEP_SECONDS:
            held.append((self._simulation.clock() + _STEP_SECONDS[kind], io.cancel))
            first = host.kind != "function" and self.outage_ends == -math.inf
            if first and self._faults.mishap("control", "during a step", "five minutes away"):
                self._simulation.spawn("test", self._cut_off_control, self._simulation.random.uniform(0, 60))
        return AttemptOutcome(outputs=Outputs(variables={step.name.upper(): draft}))


class _Loop(Loop):
    """Runs each job on the leg's own turn, in a seeded order, where the real loop has threads.

    A job that adds a time and a `Cancel` to `held` gives its result only at that time, or when it is stopped.
    """

    def __init__(self, simulation, held, clock, drain_at):
        super().__init__(clock, drain_at)
        self._simulation = simulation
        self._held = held
        self._jobs = []
        self._results = []

    def in_thread(self, job, then):
        self.busy += 1
        self.after_commit.append(lambda: self._jobs.append((job, then)))

    def wait(self, seconds):
        dice = self._simulation.random
        dice.shuffle(self._jobs)
        if not (self._jobs or self._ready()):
            long = any(at > self.clock() + MINUTE for _, at, _ in self._results)
            pause = _LONG_POLL_SECONDS if long else _POLL_SECONDS
            self._simulation.sleep(pause if self._results and seconds > 0 else seconds)
        for _ in range(dice.randint(1, len(self._jobs)) if self._jobs else 0):
            job, then = self._jobs.pop()
            finish = partial(self._finish, then, job())
            at, cancel = self._held.pop() if self._held else (0, None)
            if cancel:
                # Its job has returned, where a real step's would go on until then.
                cancel.too_late = False
            self._results.append((finish, at, cancel))
        ready = self._ready()
        self._results = [result for result in self._results if result[0] not in ready]
        return ready

    def _ready(self):
        return [finish for finish, at, cancel in self._results if at <= self.clock() or cancel.stopped]

    def _finish(self, then, result):
        self.busy -= 1
        then(result)
