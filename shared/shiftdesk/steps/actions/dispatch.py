"""Finds an action's function and runs it under the step's timeout and stop."""

import threading
from collections.abc import Callable
from importlib import import_module

from shiftdesk.errors import ShiftdeskError
from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.attempt import Io
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.process import Supervision
from shiftdesk.steps.scope import Scope
from shiftdesk.steps.trust import action_options
from shiftdesk.workflows.plan import Step

# By family. A module is imported when a step first needs it, and has a table `ACTIONS`.
_MODULES = {
    **dict.fromkeys(("noop", "log", "outputs", "router"), "basic"),
    **dict.fromkeys(("file", "artifact"), "files"),
    **{name: name for name in ("mail", "postgres", "s3", "sftp", "ssh")},
    **{
        name: name
        for name in ("archive", "chat", "data", "http", "jq", "sqlite", "state", "template", "wait")
    },
}

# How long an interrupted action has to roll back and remove its partial files.
_TIDY_SEC = 0.5


def find(name: str) -> Callable[[Call], None]:
    module = _MODULES[name.partition(".")[0]]
    action: Callable[[Call], None] = import_module(f"{__package__}.{module}").ACTIONS[name]
    return action


def perform(step: Step, scope: Scope, watch: Supervision, io: Io) -> Call:
    """Runs the step's action, and returns its call with what the action left there."""
    action = find(step.action)
    call = Call(step.action, action_options(step, scope), scope, watch, io)
    watch.check()
    ended = threading.Event()
    errors: list[Exception] = []

    def work() -> None:
        try:
            action(call)
        except (ShiftdeskError, OSError) as error:
            errors.append(error)
        except Exception as error:  # noqa: BLE001 - a library's answer to odd input fails the step alone
            errors.append(StepFailed(f"{step.action}: {str(error) or type(error).__name__}"))
        ended.set()

    # An action checks for the end between pieces of work, but can block where it cannot: in a name
    # lookup, on a silent server or on a pipe. With a thread of its own, the step ends on time anyway.
    worker = threading.Thread(target=work, daemon=True)
    worker.start()
    with watch.cancel.listening(lambda _: ended.set()):
        ended.wait(min(watch.remaining, threading.TIMEOUT_MAX))
    worker.join(_TIDY_SEC)
    if errors or worker.is_alive():
        watch.check()
    if errors:
        raise errors[0]
    return call
