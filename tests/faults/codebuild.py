"""CodeBuild inside a simulation. A build does what the buildspec does, and then is the real runner."""

import json
import math
from contextlib import suppress
from dataclasses import dataclass

from shiftdesk.aws.failures import Refused
from shiftdesk.base import codec
from shiftdesk.base.clock import MINUTE
from shiftdesk.base.errors import Unavailable
from shiftdesk.protocol import calls
from tests.faults.legs import Host
from tests.faults.simulation import Killed

_REFUSALS = {"over quota": "AccountLimitExceededException", "refused": "InvalidInputException"}
_MISHAPS = (
    *["queued", "slow", "no host", "no code", "dies", "hangs", "lose reply", "over quota"] * 2,
    "refused",
)
_TOKEN_SECONDS = 5 * MINUTE
_STOP_SECONDS = 10
"""How long a machine may outlive its leg, when nothing fails."""


@dataclass(eq=False)
class _Build:
    id: str
    request: dict
    started: float
    host: Host
    phase: str = "QUEUED"
    status: str = "IN_PROGRESS"


class CodeBuild:
    def __init__(self, simulation, faults, deployment, boot_seconds):
        self._simulation = simulation
        self._faults = faults
        self._deployment = deployment
        self._boot_seconds = boot_seconds
        self._builds = {}
        self._fails_until = self._over_quota_until = -math.inf

    @property
    def going(self):
        return [build for build in self._builds.values() if build.status == "IN_PROGRESS"]

    @property
    def unstopped(self):
        """How many machines are still to be stopped, though their legs are over."""
        return sum(bool(build.host.leg.run.host) and build.host.leg.ended < math.inf for build in self.going)

    def perform(self, operation, expected, request):
        try:
            return getattr(self, f"_{operation}")(request)
        except Refused as refusal:
            assert refusal.code in expected
            raise

    def check_none_outlives_its_leg(self):
        """A build whose id a fault has lost cannot be stopped. It is refused, and ends before any step."""
        now, deployment = self._simulation.clock(), self._deployment
        for build in self.going:
            leg = build.host.leg
            unknown = not (leg.run.host or leg.runners) and deployment.harmed_at >= build.started
            if now > max(leg.ended, build.started) + _STOP_SECONDS and not unknown:
                assert deployment.is_recovering(0), f"a machine has outlived {leg} by {now - leg.ended:.0f} s"

    def _start_build(self, request):
        now, token = self._simulation.clock(), request["idempotencyToken"]
        for build in self._builds.values():
            if token and token == build.request["idempotencyToken"] and now < build.started + _TOKEN_SECONDS:
                assert build.request == request, "an idempotency token was used for another request"
                return {"build": {"id": build.id}}
        self._deployment.check_caps()
        if now < self._over_quota_until:
            raise Refused(_REFUSALS["over quota"], {})
        mishap = self._faults.mishap("machine", "start", *_MISHAPS)
        if mishap == "over quota":
            self._over_quota_until = now + self._simulation.random.choice([0, 60, 300])
        if mishap in _REFUSALS:
            raise Refused(_REFUSALS[mishap], {})
        variables = {each["name"]: each["value"] for each in request["environmentVariablesOverride"]}
        build = _Build(f"machine:{len(self._builds)}", request, now, Host(self._simulation, "machine"))
        self._builds[build.id] = build
        self._deployment.legs.give(variables["SHIFTDESK_TOKEN"], build.host)
        summons = calls.Summons(variables["SHIFTDESK_CONTROL"], variables["SHIFTDESK_TOKEN"], build.id)
        self._simulation.spawn("runner", lambda: self._live(build, summons, mishap))
        if mishap == "lose reply":
            self._deployment.note_harm()
            raise Unavailable("The back end is unavailable.")
        return {"build": {"id": build.id}}

    def _batch_get_builds(self, request):
        builds = [self._builds[each] for each in request["ids"]]
        return {"builds": [{"buildStatus": each.status, "currentPhase": each.phase} for each in builds]}

    def _stop_build(self, request):
        build, now = self._builds[request["id"]], self._simulation.clock()
        if build.status != "IN_PROGRESS":
            raise Refused("InvalidInputException", {})
        if self._faults.mishap("machine", "stop", "fails for a while"):
            self._fails_until = now + self._simulation.random.choice([0, 200])
        if now <= self._fails_until:
            self._deployment.note_harm()
            raise Unavailable("The back end is unavailable.")
        assert build.host.leg.ended <= now, f"the machine of {build.host.leg} was stopped while it was wanted"
        self._end(build, "STOPPED")
        return {}

    def _end(self, build, status):
        build.host.dead = True
        if build.status == "IN_PROGRESS":
            self.check_none_outlives_its_leg()
            build.status, build.phase = status, "COMPLETED"

    def _live(self, build, summons, mishap):
        dice, host = self._simulation.random, build.host
        for phase, lengthened_by in (("QUEUED", "queued"), ("PROVISIONING", "slow")):
            build.phase = phase
            self._simulation.sleep(
                dice.uniform(1, 720 if mishap == lengthened_by else self._boot_seconds / 2)
            )
            host.heed()
        if mishap == "no host":
            self._end(build, "FAULT")
            return
        if mishap in ("dies", "hangs"):
            self._simulation.spawn("test", lambda: self._befall(build, mishap), dice.choice([0.02, 1, 30]))
        build.phase, status = "BUILD", "FAILED"
        with suppress(Killed):
            if self._call(host, summons, "code") and mishap != "no code":
                self._deployment.run(codec.plain(summons), host)
                status = "SUCCEEDED"
        if status == "FAILED" and build.status == "IN_PROGRESS" and host.thaws_at < math.inf:
            # The buildspec outlives its runner.
            host.dead = True
            with suppress(Killed):
                self._call(
                    Host(self._simulation, "machine", host.leg), summons, "fail_start", error="no code"
                )
        # A step has root, and may have left something that keeps the build going until it is stopped.
        if not (host.leg.runners and (host.thaws_at == math.inf or dice.random() < 0.5)):
            self._end(build, status)

    def _befall(self, build, mishap):
        self._deployment.note_silence()
        if mishap == "dies":
            self._end(build, "FAULT")
        elif build.host.leg.runners:
            build.host.dead, build.host.thaws_at = True, math.inf

    def _call(self, host, summons, operation, **arguments):
        body = json.dumps({"operation": operation, "runner": "", "arguments": arguments}).encode()
        for pause in (1, 2, 4, 8, 16, 0):
            with suppress(ConnectionError):
                if (status := self._deployment.post(host, "", summons.token, body)[0]) < 500:
                    return status == 200
            self._simulation.sleep(pause)
        return False
