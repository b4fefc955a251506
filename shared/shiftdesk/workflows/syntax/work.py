"""What a step does: `run`, or a built-in action with its `with`."""

import re
import shlex
from collections.abc import Collection
from datetime import datetime
from pathlib import PurePosixPath
from typing import Any

from shiftdesk.spelling import suggestion
from shiftdesk.workflows import actions, durations
from shiftdesk.workflows.plan import Child, HumanTask, Parallel, Run
from shiftdesk.workflows.syntax import chat, parameters
from shiftdesk.workflows.syntax import reading as r
from shiftdesk.yamltree import Node, quoted

MAX_ITEMS = 1000
_FOREIGN_SHELL = re.compile(r"(powershell|pwsh|cmd|nix-shell)(\.exe)?", re.IGNORECASE)
_POSIX_ONLY = "Runners have Linux's sh and bash, and install no packages."
_DURATIONS = ("duration", "poll_interval", "request_timeout")


def shell(node: Node) -> tuple[str, ...]:
    command = words(node)
    if command and _FOREIGN_SHELL.fullmatch(PurePosixPath(command[0]).name):
        raise r.not_supported(node, f"The shell {quoted(command[0])}", _POSIX_ONLY)
    return command


def words(node: Node) -> tuple[str, ...]:
    if isinstance(node.value, list):
        return r.texts(node)
    if len(r.text(node)) > 4096:
        raise r.mistyped(node, "at most 4,096 characters")
    try:
        return tuple(shlex.split(r.text(node)))
    except ValueError:
        raise r.mistyped(node, "a command line whose quotes are closed") from None


def _packages(node: Node) -> None:
    raise r.not_supported(node, "'shell_packages' (nix)", _POSIX_ONLY)


_RUN_WITH: r.Readers = {
    "shell": ("shell", shell),
    "shell_args": ("shell_args", words),
    "shell_packages": ("", _packages),
}


def run(given: r.Fields) -> Run:
    options = r.read(given["with"], _RUN_WITH) if "with" in given else {}
    if "script" in given:
        interpreter = r.filled(given["command"]) if "command" in given else ""
        return Run(script=r.filled(given["script"]), interpreter=interpreter, **options)
    node = given["run"]
    if not isinstance(node.value, list):
        text = r.filled(node)
        return Run(script=text, **options) if "\n" in text else Run((text,), **options)
    lines = tuple(line.strip("\n") for line in r.texts(node))
    if not lines or any("\n" in line for line in lines):
        raise r.fault(
            node, f"As a list, {node.key!r} needs entries of one line each. Write a script as one text."
        )
    return Run(lines, **options)


def over_ssh(command: Run) -> dict[str, Any]:
    """A root `ssh` sends each plain command to its host."""
    text = command.script or (command.lines[0] if len(command.lines) == 1 else list(command.lines))
    remote_shell = command.interpreter or shlex.join(command.shell + command.shell_args)
    return {
        "action": "ssh.run",
        "with_": {"command": text} | ({"shell": remote_shell} if remote_shell else {}),
    }


def action(given: r.Fields, custom: Collection[str], report: r.Report) -> dict[str, Any]:
    """The step's fields for a built-in action."""
    node = given["action"]
    name = r.filled(node)
    if name not in actions.BUILT_IN:
        raise _unknown(node, name, custom)
    settings = with_keys(given.get("with") or node.like({}), actions.BUILT_IN[name], name)
    if name in ("dag.run", "dag.enqueue"):
        return {"child": _child(settings, name == "dag.enqueue", given.get("parallel"))}
    if name == "human.task":
        form = parameters.form(settings["form"], report) if "form" in settings else None
        return {"human_task": HumanTask(r.filled(settings["prompt"]), form)}
    if name == "chat.completion":
        chat.check(settings)
    for key, value in settings.items():
        _check_setting(name, key, value)
    return {"action": name, "with_": values_of(settings)}


def with_keys(node: Node, rules: actions.Action, owner: str) -> r.Fields:
    given = r.fields(node, rules.allowed)
    if "value" in rules.allowed and "value" in r.entries(node):
        given["value"] = r.entries(node)["value"]  # Null is a value to store.
    for key in rules.required:
        if key not in given:
            raise r.fault(node, f"{owner!r} needs {key!r} under 'with'.")
    if "bastion" in given:
        with_keys(given["bastion"], actions.BASTION, "bastion")
    r.exclusive(given, *rules.one_of)
    if rules.one_of and not any(key in given for key in rules.one_of):
        raise r.fault(node, f"{owner!r} needs {' or '.join(map(repr, rules.one_of))} under 'with'.")
    return given


def values_of(settings: r.Fields) -> dict[str, Any]:
    return {
        key: r.as_written(node) if key in actions.TEXT_KEYS else node.data() for key, node in settings.items()
    }


def _check_setting(name: str, key: str, node: Node) -> None:
    family = name.partition(".")[0]
    if key == "import":
        with_keys(node, actions.IMPORT, "import")
    elif (name, key) == ("state.delete", "expected_version"):
        raise r.not_supported(
            node, "'expected_version' in 'state.delete'", "It would not guard the deletion."
        )
    elif key == "values" and not r.entries(node):
        raise r.fault(node, "'values' must not be empty.")
    elif key == "args":
        for argument in r.items(node):
            r.text(argument)
    elif key == "template_ref" and not re.fullmatch(r"\$\{[^{}]+\}", r.text(node)):
        raise r.mistyped(node, "one whole reference, such as ${env.TEMPLATE}")
    elif key in ("url", "method", "filter", "dsn", "path", "source") or (name, key) == ("exec", "command"):
        r.filled(node)
    elif key in ("message", "content", "template", "prompt"):
        r.text(node)
    elif isinstance(node.value, str) and "$" in node.value:
        return
    elif (family, key) in actions.CHOICES:
        r.one_of(*actions.CHOICES[family, key])(node)
    elif key in _DURATIONS:
        with r.blamed(node):
            durations.seconds(r.text(node))
    elif key == "until":
        moment(node)


def moment(node: Node) -> datetime:
    try:
        if (parsed := datetime.fromisoformat(r.text(node))).tzinfo:
            return parsed
    except ValueError:
        pass
    raise r.mistyped(node, "an RFC 3339 time with an offset, such as 2030-01-31T09:00:00+09:00")


def _unknown(node: Node, name: str, custom: Collection[str]) -> Exception:
    family = name.partition(".")[0]
    if "@" in name or name.startswith("source:"):
        return r.not_supported(node, f"The remote action {quoted(name)}", "Define it under 'actions'.")
    if family in actions.UNSUPPORTED:
        return r.not_supported(node, f"The action {quoted(name)}", actions.UNSUPPORTED[family])
    siblings = [known for known in actions.BUILT_IN if known.startswith(family + ".")]
    hint = suggestion(name, [*actions.BUILT_IN, *custom]) or (siblings and f" Use {', '.join(siblings)}.")
    return r.fault(node, f"Unknown action {quoted(name)}.{hint or ' See dagu://reference/authoring.'}")


def _child(settings: r.Fields, enqueue: bool, parallel: Node | None) -> Child:
    return Child(
        r.filled(settings["dag"]),
        params=_child_params(settings["params"]) if "params" in settings else None,
        enqueue=enqueue,
        queue=r.filled(settings["queue"]) if "queue" in settings else "",
        parallel=_parallel(parallel) if parallel else None,
    )


def _child_params(node: Node) -> dict[str, Any] | str:
    if isinstance(node.value, list):
        raise r.mistyped(node, "a map or a string")
    if isinstance(node.value, str):
        return r.text(node)
    return {
        key: r.text(value) if isinstance(value.value, str) else r.faithful(value)
        for key, value in node.value.items()
    }


def texts_by_key(node: Node) -> dict[str, str]:
    return {key: r.text(value) for key, value in r.entries(node).items()}


def concurrency(node: Node) -> int:
    return r.integer(node, 1, MAX_ITEMS)


def _parallel_items(node: Node) -> list[Any] | str:
    if not isinstance(node.value, list):
        return r.filled(node)
    if not 1 <= len(node.value) <= MAX_ITEMS:
        raise r.fault(node, f"'parallel' takes 1 to {MAX_ITEMS:,} items.")
    return [texts_by_key(item) if isinstance(item.value, dict) else r.text(item) for item in node.value]


def _parallel(node: Node) -> Parallel:
    if not isinstance(node.value, dict):
        return Parallel(_parallel_items(node))
    readers: r.Readers = {
        "items": ("items", _parallel_items),
        "max_concurrent": ("max_concurrent", concurrency),
    }
    return Parallel(**r.read(node, readers, required=["items"]))
