"""Less repeated work in ministack's DynamoDB, which still makes every check.

It parses an expression several times for each request, spells out each number of a row again at each write,
and copies the row four times for an update. It has no setting for any of this, so its version is pinned.
"""

from functools import lru_cache
from types import SimpleNamespace
from typing import Any

import orjson
from ministack.services import dynamodb

from shiftdesk.local.emulator.app import Reply

# Each depends on its texts alone, and no caller changes its result.
_PURE = (
    "_tokenize",
    "_condition_syntax_error",
    "_ddb_canonicalize_number",
    "_number_error",
    "_number_size_bytes",
)


def install() -> None:
    """Call this once the table is restored. From then on ministack copies only rows, which are JSON."""
    for name in _PURE:
        setattr(dynamodb, name, lru_cache(maxsize=512)(getattr(dynamodb, name)))
    dynamodb.copy = SimpleNamespace(deepcopy=_copied)
    dynamodb.json_response = _reply


def _copied(row: Any) -> Any:
    return orjson.loads(orjson.dumps(row))


def _reply(data: Any, status: int = 200) -> Reply:
    return status, {"content-type": "application/x-amz-json-1.0"}, orjson.dumps(data)
