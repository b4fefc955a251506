"""Runs commands with a step's variables as their environment."""

import os
import re
import shlex
import sys
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial

from shiftdesk.base.limits import KB
from shiftdesk.language.plan import ShellText
from shiftdesk.language.quoting import Quoting, is_posix_shell
from shiftdesk.runner.steps.commands import Command, commands_of, ends_with_inline_flag, positional
from shiftdesk.runner.steps.process import Supervision, run_process
from shiftdesk.runner.steps.scope import Scope

# Linux refuses to start a program with one string of 128 KB. All strings together get 2 MB there and
# 1 MB on macOS; the rest of that is left for the arguments of the programs that the step starts.
_LONGEST_STRING = 128 * KB - 1
_LARGEST_ENVIRONMENT = (512 if sys.platform == "darwin" else 1024) * KB
_BEGINS_A_WORD = re.compile(r'(?<![^\s;&|(<>])"?\$\{?(\w+)')
_AFTER_A_HOST = re.compile(r':"?\$\{?(\w+)')
_SSH = re.compile(r"(?<![\w.-])ssh\s")


def run_shell(run: ShellText, scope: Scope, watch: Supervision) -> None:
    """Runs each command in turn, and raises StepFailed at the first that fails."""
    login_shell = os.environ.get("SHELL", "")
    for command in commands_of(run, scope, login_shell if is_posix_shell(login_shell) else "/bin/sh"):
        _run_command(command, scope, watch)


def run_program(argv: Sequence[str], scope: Scope, watch: Supervision, stdin: str = os.devnull) -> None:
    env, left_out = _environment(scope)
    _report(left_out, watch)
    run_process(argv, env, scope.cwd, watch, stdin)


def those_that_fit(variables: Mapping[str, str], watch: Supervision) -> dict[str, str]:
    """Return the variables that a program can be started with, and say which are left out."""
    encoded = {name.encode(): text.encode(errors="replace") for name, text in variables.items()}
    _, left_out = _fitted(encoded)
    _report(left_out, watch)
    return {name: text for name, text in variables.items() if name not in left_out}


@contextmanager
def scratch_file(scope: Scope, kind: str, content: bytes) -> Iterator[str]:
    path = scope.scratch_path(kind)
    try:
        # In one go: ext4 writes a file out to the disk at once if it was first made and then truncated.
        with open(path, "wb", opener=partial(os.open, mode=0o600)) as file:
            file.write(content)
        yield str(path)
    finally:
        path.unlink(missing_ok=True)


def _run_command(command: Command, scope: Scope, watch: Supervision) -> None:
    text, program = command.text, command.program
    reads_variables = command.posix and "$" in text
    has_tilde = reads_variables and any(value.text.startswith("~/") for value in scope.variables.values())
    env, left_out = _environment(scope, _local_paths(text) if has_tilde else ())
    with ExitStack() as files:
        # A shell variable has no size limit as long as it is not exported.
        used = [name for name in left_out if name.isidentifier() and re.search(rf"\$\{{?#?{name}\b", text)]
        if command.posix and used:
            assignments = "".join(f"{name}={shlex.quote(scope.variables[name].text)}\n" for name in used)
            content = assignments.replace("\0", "").encode(errors="replace")
            text = f". {shlex.quote(files.enter_context(scratch_file(scope, 'variables', content)))}; {text}"
            left_out = [name for name in left_out if name not in used]
        _report(left_out, watch)
        encoded = text.encode(errors="replace")
        inline = ends_with_inline_flag(program)
        if inline or (command.posix and command.one_line and len(encoded) < _LONGEST_STRING):
            name_of_script = program[:1] if command.posix else ()
            argv = [*program, *(() if inline else ("-c",)), text, *name_of_script]
        else:
            argv = [*program, files.enter_context(scratch_file(scope, "script", encoded))]
        if command.posix:
            argv += positional(scope)
        run_process(argv, env, scope.cwd, watch)


def _local_paths(script: str) -> set[str]:
    """Return the variables that stand where a shell would expand a `~`.

    Anywhere else, as in `host:$DIR` or what `ssh` is given, it may mean the home on another host.
    """
    if _SSH.search(script):
        return set()
    quoting = Quoting(script)
    leading = {each[1] for each in _BEGINS_A_WORD.finditer(script) if quoting.at(each.start()) == "none"}
    return leading.difference(_AFTER_A_HOST.findall(script))


def _environment(scope: Scope, paths: Container[str] = ()) -> tuple[dict[bytes, bytes], list[str]]:
    """Return the variables that a program can be started with, and the names of the others."""
    env = {
        name.encode(): (scope.as_local_path(value) if name in paths else value.text).encode(errors="replace")
        for name, value in scope.variables.items()
        if "=" not in name
    }
    env[b"PWD"] = bytes(scope.cwd)
    return _fitted(env)


def _fitted(env: dict[bytes, bytes]) -> tuple[dict[bytes, bytes], list[str]]:
    whole = b"=".join((*env, *env.values()))
    if len(whole) <= _LONGEST_STRING and b"\0" not in whole:
        return env, []
    sizes = {name: len(name) + len(text) + 1 for name, text in env.items()}
    left_out = [name for name, text in env.items() if sizes[name] > _LONGEST_STRING or b"\0" in text]
    sizes = {name: size for name, size in sizes.items() if name not in left_out}
    total = sum(sizes.values())
    while total > _LARGEST_ENVIRONMENT:
        left_out.append(max(sizes, key=sizes.__getitem__))
        total -= sizes.pop(left_out[-1])
    return {name: env[name] for name in sizes}, [name.decode() for name in left_out]


def _report(left_out: list[str], watch: Supervision) -> None:
    if left_out:
        note = (
            f"shiftdesk: not in this program's environment, being too large or binary: {', '.join(left_out)}."
            " Read a step's output from the file ${<step id>.stdout}.\n"
        )
        watch.stderr(note.encode())
