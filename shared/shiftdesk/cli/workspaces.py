"""`shiftdesk workspace`."""

from typing import Annotated, Any

import typer

from shiftdesk.access import audit, lifecycle, quota, workspaces
from shiftdesk.access.actor import OPERATOR
from shiftdesk.access.tiers import TIERS
from shiftdesk.access.workspaces import Workspace
from shiftdesk.backend import Backend
from shiftdesk.cli.command import Shown, command, listing
from shiftdesk.errors import InvalidInput

app = typer.Typer(help="Create and manage workspaces.", no_args_is_help=True)

Name = Annotated[str, typer.Argument(help="The workspace's name.")]


@app.command()
@command
def create(backend: Backend, name: Name) -> Shown:
    """Create a workspace."""
    workspace = workspaces.create(backend, name)
    audit.record(backend, workspace.id, OPERATOR, "workspace_create")
    next_step = f"shiftdesk key create --workspace {name} --scope mcp"
    return _shown(backend, workspace, f"Created {name} with the id {workspace.id}. Next: {next_step}")


@app.command("list")
@command
def list_(backend: Backend) -> Shown:
    """List the workspaces."""
    rows = backend.table.get_many(map(workspaces.key_of, workspaces.directory(backend).values()))
    described = sorted(
        (_describe(backend, Workspace(row)) for row in rows.values()), key=lambda each: each["name"]
    )
    return listing(
        described, ("name", "id", "state", "tier", "calls", "quota"), "There are no workspaces yet."
    )


@app.command("set")
@command
def set_(
    backend: Backend,
    name: Name,
    quota: Annotated[int | None, typer.Option(min=0, max=10**15, help="Tool calls a calendar month.")] = None,
    tier: Annotated[str | None, typer.Option(help=f"One of {', '.join(TIERS)}.")] = None,
) -> Shown:
    """Change a workspace's limits and settings."""
    workspace = workspaces.named(backend, name)
    if tier not in (None, *TIERS):
        raise InvalidInput(f"{tier!r} is not a tier. Choose from {', '.join(TIERS)}.")
    changes = {
        setting: value for setting, value in {"quota": quota, "tier": tier}.items() if value is not None
    }
    if not changes:
        raise InvalidInput("Nothing to change. `shiftdesk workspace set --help` lists the settings.")
    workspace = workspaces.update(backend, workspace.id, **changes)
    audit.record(backend, workspace.id, OPERATOR, "workspace_update", settings=", ".join(changes))
    return _shown(backend, workspace, f"Changed {', '.join(changes)} of {name}.")


@app.command()
@command
def archive(backend: Backend, name: Name) -> Shown:
    """Send the employee on leave. Reads and workflows go on, and nothing is deleted."""
    workspace = lifecycle.archive(backend, OPERATOR, workspaces.named(backend, name).id)
    return _shown(backend, workspace, f"The employee of {name} is on leave.")


@app.command()
@command
def revive(backend: Backend, name: Name) -> Shown:
    """Bring an archived employee back."""
    workspace = lifecycle.revive(backend, OPERATOR, workspaces.named(backend, name).id)
    return _shown(backend, workspace, f"The employee of {name} is back.")


def _shown(backend: Backend, workspace: Workspace, text: str) -> Shown:
    return Shown(_describe(backend, workspace), text)


def _describe(backend: Backend, workspace: Workspace) -> dict[str, Any]:
    now = backend.clock()
    return {
        "id": workspace.id,
        "name": workspace.name,
        "state": lifecycle.state(workspace, now),
        "tier": workspace.row["tier"],
        "quota": workspace.row["quota"],
        "calls": quota.used(workspace, now),
    }
