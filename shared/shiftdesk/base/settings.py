"""Deployment settings. Each field is read from `SHIFTDESK_<FIELD>`; none is a secret."""

from collections.abc import Mapping
from typing import Any

from msgspec.structs import fields

from shiftdesk.base.codec import Record


class Settings(Record, frozen=True):
    stack: str = "shiftdesk"
    """What begins function names and SSM parameters."""
    aws_domain: str = "amazonaws.com"
    """What ends the host names of AWS in this Region."""
    table: str = ""
    run_partitions: int = 1
    """How many partitions of the `due` index the runs share. Lowering it would hide runs from the tick."""
    bucket: str = ""
    runs_queue: str = ""
    turns_queue: str = ""
    alerts_queue: str = ""
    control_url: str = ""
    """Where a runner reports."""
    public_url: str = ""
    """The base of links that people open. If it is empty, `aws.address` finds the stack's own."""
    edge: bool = False
    """Whether the stack has CloudFront in front. Only the operator's commands are told."""
    edge_mark: str = ""
    """What the edge sends with a viewer's address, to show that the viewer did not. It grants nothing."""
    allowed_hosts: str = ""
    """Comma-separated `Host` names. If empty, any is served, since API Gateway has routed by it already."""
    allowed_origins: str = ""
    """Comma-separated origins that a browser may call from, besides the endpoint's own."""
    oidc_issuer: str = ""
    """The OpenID Connect provider that people may sign in with. If it is empty, they all have passwords."""
    oidc_client_id: str = ""
    oidc_domain: str = ""
    """If it is set, an ID token's `hd` claim must be this. Google puts a Workspace's domain there."""
    streaming: bool = True
    """It is false behind a buffered route, which has no subscriptions and ends waits within 29 seconds."""
    stream_seconds: float = 120.0
    """A stream ends after this long, since Lambda does not learn that its client has gone."""
    tenant_isolation: bool = True
    """Whether the runner is invoked with the workspace as its Lambda tenant id."""
    snap_start: str = ""
    """Comma-separated short names of the functions that start from a snapshot."""
    local: bool = False
    model: str = ""
    """A pydantic-ai model name. If it is empty, the employee is not ready unless its workspace names one."""
    runner_programs: str = ""
    """Comma-separated programs and Python modules that the operator's own layers give the runner."""
    installers_layer: str = ""
    """The ARN of the layer with uv, rattler and aqua, which runners download."""
    documents_layer: str = ""
    """The ARN of the layer with DuckDB and the readers of documents, which runners download too."""
    leg_seconds: float = 240.0
    """After this long, a leg ends as soon as no step is running."""
    leg_limit_seconds: float = 870.0
    """A step still running this long after its leg began fails. Lambda stops at 900."""
    connection_seconds: float = 30.0
    """A connected server has this long for a call. Whoever invokes a function waits 40 seconds at most."""
    max_legs: int = 200
    """The most legs that may run at once, over all workspaces."""
    machine_project: str = ""
    """The CodeBuild project whose builds are machines. If it is empty, a deployment has no machines."""
    machine_image: str = "aws/codebuild/standard:7.0"
    machine_for_timeout: bool = True
    """Whether a step's long timeout alone moves a run to a machine. It is false if there are none, and if
    functions are in the operator's network, which a machine would leave."""
    runner_memory: int = 2048
    """A function's, in MB."""
    runner_layers: str = ""
    """Comma-separated ARNs of the runner's layers, which are a machine's code too."""
    max_machines: int = 10
    """The most machines that may run at once, over all workspaces."""

    def has_snapshot(self, function: str) -> bool:
        return function in self.snap_start.split(",")

    @classmethod
    def from_environment(cls, environment: Mapping[str, str]) -> "Settings":
        values: dict[str, Any] = {}
        for field in fields(cls):
            if text := environment.get(f"SHIFTDESK_{field.name.upper()}"):
                kind: Any = field.type
                values[field.name] = text.lower() in ("1", "true") if kind is bool else kind(text)
        return cls(**values)
