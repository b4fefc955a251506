"""Builds the scope of a whole run: host variables, params, env, dotenv, built-ins and secrets."""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from shiftdesk.errors import InvalidInput
from shiftdesk.steps import host
from shiftdesk.steps.cancel import Cancel
from shiftdesk.steps.conditions import substitute
from shiftdesk.steps.failures import StepFailed, Stopped, UnsafeValue
from shiftdesk.steps.masking import Masker
from shiftdesk.steps.references import Value
from shiftdesk.steps.scope import Scope
from shiftdesk.steps.trust import marked
from shiftdesk.workflows.params import by_key, check
from shiftdesk.workflows.plan import Param, Plan

_DOTENV_ENTRY = re.compile(
    r"""[ \t]*(?:\#.*|(?:export[ \t]+)?(?P<name>[A-Za-z_][\w.]*)[ \t]*[=:][ \t]*"""
    r"""(?:'(?P<single>[^']*)'|"(?P<double>(?:\\[\s\S]|[^"\\])*)"|(?P<bare>(?!['"]).*?))"""
    r"""(?:[ \t]+\#.*)?)?[ \t]*(?:\n|\Z)"""
)
_DOTENV_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", '"': '"', "\\": "\\"}


@dataclass(frozen=True)
class RunInputs:
    plan: Plan
    params: Mapping[str, str]  # Defaults and overrides. Unnamed ones are keyed "1", "2", ...
    context: Mapping[str, str]  # `${context.…}` entries; "paths.work_dir" is required.
    scratch: Path  # An existing directory outside the working files.
    overridden: Collection[str] = ()  # The params that the caller set, which beat `eval`.
    untrusted: Collection[str] = ()  # Those set by someone who may not author workflows.
    secrets: Mapping[str, str] = field(default_factory=dict)  # By variable.


def prepare(inputs: RunInputs, cancel: Cancel) -> dict[str, Any]:
    """Runs `eval` params and reads dotenv files: what happens once per run. The result is JSON."""
    params = marked(inputs.params, inputs.untrusted)
    for name, param in by_key(inputs.plan.params).items():
        if param.eval and name not in inputs.overridden:
            # Without secrets, because params are stored with the run and shown to its readers.
            params[name] = _evaluated(param, _before_dotenv(replace(inputs, secrets={}), params), cancel)
    scope = _before_dotenv(inputs, params)
    files = [_dotenv_file(scope.text(name), scope, inputs) for name in inputs.plan.dotenv]
    return {
        "params": {name: value.text for name, value in params.items()},
        "origins": {name: value.origin for name, value in params.items() if value.origin},
        "dotenv": [entry for file in files if file.is_file() for entry in _read_dotenv(file)],
    }


def open_scope(inputs: RunInputs, prepared: Mapping[str, Any]) -> Scope:
    """The run's scope, from what `prepare` returned in this leg or an earlier one."""
    params = {
        name: Value(text, prepared["origins"].get(name, "")) for name, text in prepared["params"].items()
    }
    scope = _before_dotenv(inputs, params)
    for name, text, literal in prepared["dotenv"]:
        scope = scope.with_variables({name: Value(text) if literal else scope.resolve(text)})
    return _with_run_variables(scope, inputs)


def _evaluated(param: Param, scope: Scope, cancel: Cancel) -> Value:
    try:
        return Value(check(param, substitute(param.eval, scope, cancel)), scope.origin)
    except (StepFailed, InvalidInput, OSError) as error:
        if isinstance(error, Stopped | UnsafeValue):
            raise
        if param.default is None:
            raise StepFailed(f'eval of parameter "{param.name}" failed: {error}') from None
        return Value(param.default)


def _before_dotenv(inputs: RunInputs, params: Mapping[str, Value]) -> Scope:
    scope = Scope(
        inputs.plan,
        cwd=Path(inputs.context["paths.work_dir"]),
        scratch=inputs.scratch,
        masker=Masker(inputs.secrets.values()),
        variables={name: Value(text) for name, text in host.variables(inputs.scratch).items()},
    )
    # Built-ins and secrets come twice: `env` may read them, and may not replace them.
    scope = _with_run_variables(scope.with_params(params), inputs).with_env(inputs.plan.env)
    return _with_run_variables(scope, inputs).inside(inputs.plan.working_dir)


def _with_run_variables(scope: Scope, inputs: RunInputs) -> Scope:
    secrets = {name: Value(text) for name, text in inputs.secrets.items()}
    name = inputs.plan.own_name or inputs.plan.name
    return scope.with_context({**inputs.context, "dag.name": name}).with_variables(secrets)


def _dotenv_file(name: str, scope: Scope, inputs: RunInputs) -> Path:
    """In the working directory, or else beside the workflow."""
    file = scope.path(name)
    return file if file.is_file() else Path(inputs.context["paths.work_dir"], name)


def _read_dotenv(file: Path) -> Iterator[tuple[str, str, bool]]:
    """Each entry's name, its text and whether that is literal."""
    try:
        text = file.read_text("utf-8-sig")
    except (OSError, UnicodeDecodeError) as error:
        raise StepFailed(f"dotenv file {file.name} cannot be read as UTF-8 text: {error}") from None
    at = 0
    while at < len(text):
        entry = _DOTENV_ENTRY.match(text, at)
        if not entry:
            line = text.count("\n", 0, at) + 1
            raise StepFailed(f"dotenv file {file.name}, line {line}: expected NAME=value")
        at = entry.end()
        if entry["double"] is not None:
            unescaped = re.sub(r"\\(.)", lambda pair: _DOTENV_ESCAPES.get(pair[1], pair[0]), entry["double"])
            yield entry["name"], unescaped, False
        elif entry["name"]:
            yield entry["name"], entry["single"] or entry["bare"] or "", entry["single"] is not None
