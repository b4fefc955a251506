"""Machines that are hired for one leg. On AWS each is a CodeBuild build."""

import hashlib
from contextlib import suppress
from typing import Any, NamedTuple, Protocol

from shiftdesk.aws.clients import Clients
from shiftdesk.aws.failures import Refused
from shiftdesk.base.settings import Settings

_LONGEST_MINUTES = 2160
_QUEUED_MINUTES = 480
_REFUSALS = (
    "AccountLimitExceededException",
    "InvalidInputException",
    "ResourceNotFoundException",
    "AccessDeniedException",
)
_QUEUED = "CodeBuild has queued it, as it does while the account is at its quota of builds at once"


class StartFailed(Exception):
    """No runner was started. With `lasting`, trying again is of no use."""

    def __init__(self, why: str, *, lasting: bool = False) -> None:
        super().__init__(why)
        self.why = why
        self.lasting = lasting


class Sighting(NamedTuple):
    """What is known of a runner that has not been heard from."""

    why: str = ""
    """What keeps it, or what ended it, as a clause for people."""
    gone: bool = False


class Machines(Protocol):
    def start(self, size: str, control: str, token: str) -> str:
        """Have a machine attend to the token's leg, and return its id. It may raise `StartFailed`."""

    def look(self, machine: str) -> Sighting: ...

    def stop(self, machine: str) -> None:
        """It is safe to repeat, and to ask of a machine that has ended."""


class CodeBuildMachines:
    def __init__(self, clients: Clients, settings: Settings) -> None:
        self._clients = clients
        self._project = settings.machine_project

    def start(self, size: str, control: str, token: str) -> str:
        if not self._project:
            raise StartFailed("the operator has turned machines off", lasting=True)
        # Variables stay in the build's history for a year, and the token is worthless after its leg.
        variables = {"SHIFTDESK_CONTROL": control, "SHIFTDESK_TOKEN": token}
        try:
            reply = self._clients.call(
                "codebuild",
                "start_build",
                _REFUSALS,
                projectName=self._project,
                computeTypeOverride=f"BUILD_GENERAL1_{size.upper()}",
                environmentVariablesOverride=[
                    {"name": name, "value": value, "type": "PLAINTEXT"} for name, value in variables.items()
                ],
                timeoutInMinutesOverride=_LONGEST_MINUTES,
                queuedTimeoutInMinutesOverride=_QUEUED_MINUTES,
                idempotencyToken=hashlib.sha256(b"start " + token.encode()).hexdigest()[:32],
            )
        except Refused as refusal:
            raise _start_failed(refusal) from None
        return str(reply["build"]["id"])

    def look(self, machine: str) -> Sighting:
        if not self._project:
            return Sighting("the operator has turned machines off", gone=True)
        builds = self._clients.call("codebuild", "batch_get_builds", ids=[machine])["builds"]
        # A build may not be listed yet just after its start.
        return _sighting(builds[0]) if builds else Sighting()

    def stop(self, machine: str) -> None:
        if self._project:
            with suppress(Refused):
                over = ("ResourceNotFoundException", "InvalidInputException")
                self._clients.call("codebuild", "stop_build", over, id=machine)


def layer(clients: Clients, arn: str) -> tuple[str, str]:
    """Return a presigned address of a layer's archive, which lasts ten minutes, and its digest."""
    name, _, version = arn.rpartition(":")
    content = clients.call("lambda", "get_layer_version", LayerName=name, VersionNumber=int(version))[
        "Content"
    ]
    return content["Location"], content["CodeSha256"]


def _start_failed(refusal: Refused) -> StartFailed:
    if refusal.code == "AccessDeniedException":
        # Its message names the account and the role, which are not a tenant's to know.
        return StartFailed("CodeBuild denied the dispatcher access", lasting=True)
    said = refusal.response.get("Error", {}).get("Message", refusal.code).rstrip(".")
    if refusal.code == "AccountLimitExceededException":
        return StartFailed(f"CodeBuild refused ({said}). The operator can ask AWS to raise that quota")
    return StartFailed(f"CodeBuild refused ({said})", lasting=True)


def _sighting(build: dict[str, Any]) -> Sighting:
    status = build["buildStatus"]
    if status == "IN_PROGRESS":
        return Sighting(_QUEUED if build.get("currentPhase") == "QUEUED" else "")
    if "TIMED_OUT" in (status, *(phase.get("phaseStatus") for phase in build.get("phases", ()))):
        # An account's own limits may be lower than what was asked for.
        queued, running = build.get("queuedTimeoutInMinutes"), build.get("timeoutInMinutes")
        return Sighting(f"its build timed out, with {queued} minutes to queue and {running} to run", True)
    for phase in build.get("phases", ()):
        if phase.get("phaseStatus", "SUCCEEDED") != "SUCCEEDED":
            said = "; ".join(filter(None, (each.get("message") for each in phase.get("contexts", ()))))
            # The message about a failed command quotes all of it, and ends with the reason.
            cause = f" ({said[-300:].rpartition('Reason: ')[2]})" if said else ""
            return Sighting(f"its build ended as {status} in the phase {phase['phaseType']}{cause}", True)
    return Sighting(f"its build ended as {status}", gone=True)
