"""`state.*`: JSON values kept across runs."""

from typing import Any

from shiftdesk.errors import Conflict
from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.values import as_json

_DEFAULT_LIMIT = 1000


def get(call: Call) -> None:
    key = _key(call)
    if entry := call.io.services.state_get(_space(call), key):
        call.report(key=key, found=True, value=entry.value, version=entry.version)
    elif call.flag("required"):
        raise StepFailed(f'state.get: key "{key}" was not found')
    else:
        call.report(key=key, found=False, value=call.options.get("default"), version=0)


def set_(call: Call) -> None:
    key = _key(call)
    version = call.io.services.state_put(
        _space(call), key, call.options.get("value"), _expected_version(call)
    )
    call.report(key=key, version=version, created=version == 1)


def delete(call: Call) -> None:
    key = _key(call)
    call.report(key=key, deleted=call.io.services.state_delete(_space(call), key))


def list_(call: Call) -> None:
    limit = call.integer("limit") or _DEFAULT_LIMIT
    entries = call.io.services.state_list(_space(call), call.text("prefix"), limit)
    shown = ("key", "version", "value") if call.flag("include_values") else ("key", "version")
    call.report(entries=[{name: getattr(entry, name) for name in shown} for entry in entries])


def diff(call: Call) -> None:
    """Of several runs that bring the same new value at once, exactly one is told that it changed."""
    while True:
        try:
            call.report(**_compare_and_update(call))
            return
        except Conflict:
            if _expected_version(call) is not None:
                raise
            call.watch.check()


def _compare_and_update(call: Call) -> dict[str, Any]:
    space, key, current = _space(call), _key(call), call.options.get("value")
    entry = call.io.services.state_get(space, key)
    previous, version = (entry.value, entry.version) if entry else (None, 0)
    if _expected_version(call) not in (None, version):
        raise Conflict(f'state.diff: key "{key}" is at version {version}, not {_expected_version(call)}')
    changed = entry is None or as_json(previous) != as_json(current)
    if changed and call.flag("update", True):
        version = call.io.services.state_put(space, key, current, version)
    return {"key": key, "changed": changed, "previous": previous, "current": current, "version": version}


def _expected_version(call: Call) -> int | None:
    if call.flag("create_only"):
        return 0
    return call.integer("expected_version") if call.has("expected_version") else None


def _key(call: Call) -> str:
    if not call.text("key"):
        raise call.invalid("key", "a name")
    return call.text("key")


def _space(call: Call) -> str:
    name, namespace = call.scope.plan.name, call.text("namespace")
    match call.choice("scope", "dag", "root_dag", "global", "custom"):
        case "dag":
            return f"dag/{namespace or name}"
        case "root_dag":
            return f"dag/{namespace or call.scope.context.get('run.root_name') or name}"
        case "global":
            return f"global/{namespace}"
    if not namespace:
        raise call.invalid("namespace", "a name when the scope is custom")
    return f"custom/{namespace}"


ACTIONS = {
    "state.get": get,
    "state.set": set_,
    "state.delete": delete,
    "state.list": list_,
    "state.diff": diff,
}
