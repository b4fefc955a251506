"""Lambda's part, played in process: the same handlers, called by the same short names."""

import threading
from contextlib import suppress
from contextvars import Context
from functools import cache
from importlib import import_module
from uuid import uuid4

import orjson

from shiftdesk.aws.backend import Backend
from shiftdesk.aws.clients import Clients
from shiftdesk.aws.entry import Handler
from shiftdesk.aws.failures import unavailable
from shiftdesk.aws.functions import Event
from shiftdesk.base import telemetry
from shiftdesk.base.errors import Unavailable
from shiftdesk.base.settings import Settings
from shiftdesk.local.machines import LocalMachines
from shiftdesk.local.runners import RunnerPool


@cache
def handlers() -> dict[str, Handler]:
    """Return each function's handler by its short name. The server loads them while its runners start."""
    from shiftdesk.background import agent, alerts, control, dispatcher, tick
    from shiftdesk.mcp.methods import completion, lifecycle, listen, prompts, resources, stream, tasks, tools

    return {
        "initialize": lifecycle.initialize,
        "ping": lifecycle.ping,
        "server-discover": lifecycle.discover,
        "tools-list": tools.list_tools,
        "tools-call": tools.call_tool,
        "resources-list": resources.list_resources,
        "resources-templates-list": resources.list_templates,
        "resources-read": resources.read_resource,
        "resources-subscribe": stream.subscribe,
        "resources-unsubscribe": stream.unsubscribe,
        "subscriptions-listen": listen.listen,
        "prompts-list": prompts.list_prompts,
        "prompts-get": prompts.get_prompt,
        "completion-complete": completion.complete,
        "tasks-get": tasks.get_task,
        "tasks-update": tasks.update_task,
        "tasks-cancel": tasks.cancel_task,
        "session-stream": stream.stream,
        "session-delete": lifecycle.delete_session,
        "other": lifecycle.other,
        "dispatcher": dispatcher.handle,
        "control": control.handle,
        "agent": agent.handle,
        "alerts": alerts.handle,
        "tick": tick.handle,
        # FastAPI and the SDKs would add a second to every start, so their first request loads them.
        "rest": _on_first_request("shiftdesk.rest.app"),
        "a2a-rpc": _on_first_request("shiftdesk.a2a.app"),
        "oauth": _on_first_request("shiftdesk.oauth.app"),
        "connector": _on_first_request("shiftdesk.background.connector"),
        "console": _on_first_request("shiftdesk.console.app"),
    }


class LocalFunctions:
    def __init__(self, settings: Settings, clients: Clients, runners: RunnerPool) -> None:
        self.backend = Backend(settings, clients, self)
        self.backend.machines = LocalMachines(runners)
        self._runners = runners
        self._handlers = handlers()

    def call(self, name: str, event: Event, tenant: str | None = None) -> Event:
        # As on Lambda, the two sides share no objects and no context variables.
        result: Event = orjson.loads(Context().run(self._invoke, name, orjson.dumps(event)))
        return result

    def send(self, name: str, event: Event, tenant: str | None = None) -> None:
        def invoke(payload: bytes) -> None:
            with suppress(Unavailable):
                self._invoke(name, payload)

        threading.Thread(target=invoke, args=(orjson.dumps(event),), daemon=True).start()

    def _invoke(self, name: str, payload: bytes) -> bytes:
        telemetry.correlation_id.set(str(uuid4()))
        try:
            if name == "runner":
                return self._runners.invoke(payload)
            return orjson.dumps(self._handlers[name](self.backend, orjson.loads(payload)))
        except Exception as error:
            telemetry.log_failure("function failed", error, function=name)
            raise unavailable("lambda", "invoke", f"{name} failed") from error


def _on_first_request(module: str) -> Handler:
    return lambda backend, event: import_module(module).handle(backend, event)
