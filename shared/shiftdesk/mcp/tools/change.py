"""What each type of change hands back to `dagu_change`."""

from collections.abc import Sequence
from typing import NamedTuple

from shiftdesk.mcp.wire import Json


class Change(NamedTuple):
    sentence: str
    output: Json
    """Beyond `mode`, `type`, `valid`, `applied` and `references`."""
    links: Sequence[Json] = ()
    valid: bool = True


def previewed(subject: str, verb: str) -> str:
    return f"{subject} is valid. Re-run with mode=apply to {verb} it."
