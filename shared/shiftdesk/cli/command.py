"""What all commands share: where they act, which workspace they mean, and how they read and print."""

import functools
import inspect
import json
import logging
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from rich.cells import cell_len

from shiftdesk.base.errors import InvalidInput, NotFound, TooLarge, Unavailable
from shiftdesk.base.limits import KB

# A command that works by URL needs nothing of AWS, so each function here imports that for itself.
if TYPE_CHECKING:
    from rich.console import Console

    from shiftdesk.access.workspaces import Workspace
    from shiftdesk.aws.backend import Backend
    from shiftdesk.local.datadir import DataDir

DEFAULT_DATA = Path(".shiftdesk")

DataOption = Annotated[
    Path | None,
    typer.Option(
        "--data",
        metavar="DIR",
        show_default=f"$SHIFTDESK_DATA, or {DEFAULT_DATA}",
        help="The data directory of local mode.",
    ),
]
StackOption = Annotated[
    str | None,
    typer.Option("--stack", metavar="NAME", help="A deployed stack, reached with your AWS credentials."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
WorkspaceOption = Annotated[
    str | None, typer.Option("--workspace", "-w", help="The workspace's name. Optional if there is only one.")
]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]

# A terminal would act on these, and a reply could make it hide the question that follows.
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_GAP = "   "
# The stack's outputs, and the setting that each one is.
_OUTPUTS = {
    "Table": "TABLE",
    "Bucket": "BUCKET",
    "RunsQueue": "RUNS_QUEUE",
    "TurnsQueue": "TURNS_QUEUE",
    "AlertsQueue": "ALERTS_QUEUE",
    "Url": "PUBLIC_URL",
    "TenantIsolation": "TENANT_ISOLATION",
}
_PARAMETERS = {
    "Model": "MODEL",
    "Streaming": "STREAMING",
    "MaxLegs": "MAX_LEGS",
    "RunnerPrograms": "RUNNER_PROGRAMS",
}


class Shown(NamedTuple):
    """A command's result: `data` under `--json`, otherwise `text` if it has any."""

    data: object
    text: str | None
    exit_code: int = 0


class Commands(typer.Typer):
    """A group of commands, such as `shiftdesk key`."""

    def __init__(self, description: str) -> None:
        super().__init__(help=description, no_args_is_help=True)

    def add(self, name: str | None = None) -> Callable[[Callable[..., Shown]], Callable[..., None]]:
        return lambda act: self.command(name)(command(act))


def command(act: Callable[..., Shown], *, needs_server: bool = False) -> Callable[..., None]:
    """Turn `act(backend, ...)` into a typer command with `--data`, `--stack` and `--json`.

    `act(backend, workspace: Workspace, ...)` has `--workspace` too, and is given the one that it names.
    """
    from shiftdesk.access.workspaces import Workspace

    own = list(inspect.signature(act).parameters.values())[1:]
    in_workspace = bool(own) and own[0].annotation is Workspace

    def shared(
        *,
        workspace: WorkspaceOption = None,
        data: DataOption = None,
        stack: StackOption = None,
        as_json: JsonOption = False,
    ) -> None:
        """This function only lends its parameters to the command's signature."""

    @functools.wraps(act)
    def run(*, data: Path | None, stack: str | None, as_json: bool, **options: Any) -> None:
        check_text(options)
        with open_backend(data, stack, needs_server=needs_server) as backend:
            if in_workspace:
                options["workspace"] = workspace_named(backend, options["workspace"])
            shown = act(backend, **options)
        show(shown, as_json)

    workspace, *common = inspect.signature(shared).parameters.values()
    return with_parameters(run, [*own[1:], workspace, *common] if in_workspace else [*own, *common])


def with_parameters(run: Callable[..., None], parameters: list[inspect.Parameter]) -> Callable[..., None]:
    """Have typer see these parameters."""
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


server_command = functools.partial(command, needs_server=True)
"""Use this for a command that starts work, which locally only `shiftdesk serve` would do."""


@contextmanager
def open_backend(
    data: Path | None = None, stack: str | None = None, *, needs_server: bool = False
) -> Iterator["Backend"]:
    """Open the back end of `stack` or else of `data`, whether or not a server is running on it."""
    from shiftdesk.aws.backend import Backend
    from shiftdesk.base import telemetry
    from shiftdesk.local import connection

    if data and stack:
        raise InvalidInput("Give --data or --stack, not both.")
    # Log lines go to standard output, which is the command's own.
    telemetry.logger().setLevel(logging.CRITICAL)
    if stack:
        yield _deployed(stack)
        return
    directory = data_directory(data)
    if needs_server:
        _require_server(directory)
    with connection.attached(directory):
        yield Backend(connection.settings(directory), connection.clients(directory))


def data_directory(data: Path | None) -> "DataDir":
    from shiftdesk.local import connection
    from shiftdesk.local.datadir import DataDir

    connection.require_local_extra()
    return DataDir.prepare(data or Path(os.environ.get("SHIFTDESK_DATA") or DEFAULT_DATA))


def _deployed(stack: str) -> "Backend":
    from botocore.exceptions import BotoCoreError, ClientError

    from shiftdesk.aws.backend import Backend
    from shiftdesk.aws.clients import Clients
    from shiftdesk.base.settings import Settings

    # botocore reads only AWS_DEFAULT_REGION, while the AWS and SAM CLIs put AWS_REGION first.
    clients = Clients(region_name=os.environ.get("AWS_REGION") or None)
    try:
        (described,) = clients.client("cloudformation").describe_stacks(StackName=stack)["Stacks"]
    except (BotoCoreError, ClientError) as error:
        raise NotFound(f"Cannot read the stack {stack!r}: {error}", field="stack") from None
    outputs = {output["OutputKey"]: output["OutputValue"] for output in described.get("Outputs", [])}
    if not _OUTPUTS.keys() <= outputs.keys():
        raise NotFound(f"{stack!r} is not a finished Shiftdesk deployment.", field="stack")
    variables = {f"SHIFTDESK_{setting}": outputs[name] for name, setting in _OUTPUTS.items()}
    parameters = {each["ParameterKey"]: each["ParameterValue"] for each in described.get("Parameters", [])}
    variables |= {f"SHIFTDESK_{setting}": parameters.get(name, "") for name, setting in _PARAMETERS.items()}
    variables["SHIFTDESK_RUN_PARTITIONS"] = outputs.get("RunPartitions", "")
    variables["SHIFTDESK_EDGE"] = str("Distribution" in outputs)
    if parameters.get("Machines") == "true":
        variables["SHIFTDESK_MACHINE_PROJECT"] = f"{described['StackName']}-machine"
    return Backend(
        Settings.from_environment(variables | {"SHIFTDESK_STACK": described["StackName"]}), clients
    )


def check_text(options: dict[str, object]) -> None:
    """A path may hold any bytes. Other arguments are stored or sent as UTF-8."""
    for name, value in options.items():
        try:
            for text in value if isinstance(value, list) else [value]:
                if isinstance(text, str):
                    text.encode()
        except UnicodeEncodeError:
            raise InvalidInput(
                f"The {name.replace('_', ' ')} is not UTF-8. Set the terminal to UTF-8."
            ) from None


def _require_server(directory: "DataDir") -> None:
    if lock := directory.try_lock("server"):
        lock.close()
        raise Unavailable(f"No server is running on {directory.root}. Start `shiftdesk serve` first.")


def show(shown: Shown, as_json: bool) -> None:
    if as_json:
        typer.echo(json.dumps(shown.data, ensure_ascii=False))
    elif shown.text is not None:
        typer.echo(shown.text)  # Unwrapped, so that a key or a command line can be pasted.
    if shown.exit_code:
        raise typer.Exit(shown.exit_code)


@functools.cache
def progress_console() -> "Console":
    """Progress goes to stderr, so that stdout holds only the result."""
    from rich.console import Console

    return Console(stderr=True, markup=False, highlight=False)


def printable(text: str) -> str:
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def answer_to(prompt: str) -> str:
    print(prompt, end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip()


def listing(rows: Sequence[Mapping[str, object]], columns: Sequence[str], empty: str) -> Shown:
    """The columns are only padded. rich's table would take a third of a second for a thousand rows."""
    lines = [tuple(column.replace("_", " ") for column in columns)]
    for row in rows:
        cells = (printable(_cell(row.get(column))).expandtabs().split("\n") for column in columns)
        lines += zip_longest(*cells, fillvalue="")
    widths = [max(map(cell_len, cells)) for cells in zip(*lines, strict=True)]
    heading, *body = (
        _GAP.join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        for line in lines
    )
    table = "\n".join(map(str.rstrip, [heading, "-" * cell_len(heading), *body]))
    return Shown(rows, table if rows else empty)


def workspace_named(backend: "Backend", name: str | None) -> "Workspace":
    from shiftdesk.access import workspaces

    if name is None:
        names = list(workspaces.directory(backend))
        if len(names) != 1:
            choice = (
                f"one of {', '.join(names)}" if names else "once `shiftdesk workspace create` has made one"
            )
            raise InvalidInput(f"Name the workspace with --workspace: {choice}.")
        name = names[0]
    return workspaces.named(backend, name)


def _cell(value: object) -> str:
    if isinstance(value, list):
        return ", ".join(map(str, value))
    return "" if value is None else str(value)


def read_text(path: Path, limit: int) -> str:
    """Return the file's text exactly as saved, with any BOM and CRLF."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise TooLarge(f"{path} is past the limit of {limit // KB:,} KB.")
        return data.decode()
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InvalidInput(f"{path} is not UTF-8 (line {line}). Save it as UTF-8.") from None
