"""JSON values as text, and paths such as `.a.b[0]` into them."""

import json
import re
from collections.abc import Callable
from typing import Any

ABSENT: Any = object()

_SEGMENT = r'\.([\w-]+)|\.?\[(-?\d+)\]|\.?\["([^"\\]*)"\]|\."([^"\\]*)"'
_SEGMENTS = re.compile(_SEGMENT)
_PATH = re.compile(f"(?:{_SEGMENT})*")


def as_text(value: Any) -> str:
    """A string as it is; anything else as compact JSON."""
    return value if isinstance(value, str) else as_json(value)


def as_json(value: Any, indent: int | None = None) -> str:
    separators = (",", ": " if indent else ":")
    return json.dumps(value, ensure_ascii=False, sort_keys=True, indent=indent, separators=separators)


def parse_json(text: str) -> Any:
    """Raises ValueError for anything but strict JSON."""
    return json.loads(text.removeprefix("\ufeff"), parse_constant=_refuse_constant)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def is_path(text: str) -> bool:
    return _PATH.fullmatch(text) is not None


def follow(value: Any, path: str) -> Any:
    """What `path` names inside `value`, or ABSENT."""
    if not is_path(path):
        return ABSENT
    for name, index, bracketed, quoted in _SEGMENTS.findall(path):
        if index and isinstance(value, list) and -len(value) <= int(index) < len(value):
            value = value[int(index)]
        elif not index and isinstance(value, dict):
            value = value.get(name or bracketed or quoted, ABSENT)
        else:
            return ABSENT
    return value


def map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a nested value with every string changed. Keys stay."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [map_strings(item, change) for item in value]
    return value
