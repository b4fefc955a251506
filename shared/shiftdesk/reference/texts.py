"""Loading a reference text."""

from functools import cache
from pathlib import Path

_PARTS = {"authoring": ("authoring", "actions")}


@cache
def text(topic: str) -> str:
    folder = Path(__file__).parent
    return "\n".join((folder / f"{part}.md").read_text("utf-8") for part in _PARTS.get(topic, (topic,)))
