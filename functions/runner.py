from typing import Any

from shiftdesk.runner.main import handle


def handler(event: dict[str, Any], context: Any) -> dict[str, Any]:
    return handle(event)
