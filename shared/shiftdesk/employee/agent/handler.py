"""The agent function: it takes turns, and answers workflows' `chat.completion` steps.

pydantic-ai is imported on first use, so that a local server without a model never loads it.
"""

from contextlib import suppress
from functools import partial
from importlib import import_module
from typing import Any

from shiftdesk.aws.functions import Event
from shiftdesk.backend import Backend
from shiftdesk.batches import each_message


def handle(backend: Backend, event: Event) -> Event:
    return each_message(event, partial(_serve, backend))


def preload(backend: Backend) -> None:
    """Load what the first turn would otherwise wait for."""
    import_module("shiftdesk.employee.agent.loop")
    from shiftdesk.employee.agent import providers

    # A turn reports what is wrong with the model's settings, to someone who can see it.
    with suppress(Exception):
        providers.build(backend, backend.settings.model)


def _serve(backend: Backend, message: dict[str, Any]) -> None:
    if "completion" in message:
        import_module("shiftdesk.employee.completions").answer(backend, message)
    else:
        from shiftdesk.employee.agent import loop

        loop.take_turn(backend, message["workspace"], message["session"])
