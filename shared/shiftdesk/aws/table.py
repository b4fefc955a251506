"""The one DynamoDB table.

`kinds` says how keys are spelled. A row with `ttl` expires some time after it. A row joins a sparse
index, which lags the table, by carrying its two keys; both indexes project only `summary`:

- `due` (`due`, `due_at`): work for the tick, by kind and Unix time.
- `list` (`list`, `list_at`): listings, by a text that sorts.

In expressions `#name` is the attribute `name`, and `:name` is the keyword argument `name`.
"""

import heapq
import random
import re
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache
from operator import itemgetter
from typing import Any, Literal, NamedTuple

from shiftdesk.aws.clients import Clients
from shiftdesk.aws.failures import Refused, failed
from shiftdesk.aws.kinds import DueKind

Row = dict[str, Any]

_CONDITION_FAILED = ("ConditionalCheckFailedException",)
_FIRST_PAUSE_SECONDS = 0.025
_LONGEST_PAUSE_SECONDS = 0.8
_KEY_NAMES = {None: ("pk", "sk"), "due": ("due", "due_at"), "list": ("list", "list_at")}


class Key(NamedTuple):
    pk: str
    sk: str

    @classmethod
    def of(cls, row: Row) -> "Key":
        return cls(row["pk"], row["sk"])

    @property
    def kind(self) -> str:
        return self.pk.partition("#")[0]

    @property
    def parts(self) -> list[str]:
        """What follows the kind in the partition key."""
        return self.pk.split("#")[1:]

    @property
    def workspace_id(self) -> str:
        return self.pk.partition("#")[2].partition("#")[0]


class ConditionFailed(Exception):
    """A write's `where` did not hold. `row` is what was there, if anything.

    The SDK retries a write whose reply was lost, so `row` may be the caller's own write.
    """

    def __init__(self, row: Row | None) -> None:
        super().__init__("the condition did not hold")
        self.row = row


class Write(NamedTuple):
    """One part of a transaction."""

    action: Literal["Put", "Update", "Delete", "ConditionCheck"]
    key: Key
    row: Row | None = None
    expression: str | None = None
    where: str | None = None
    values: Row | None = None


class Table:
    def __init__(self, clients: Clients, name: str, run_partitions: int = 1) -> None:
        self._clients = clients
        self._name = name
        self._run_partitions = [DueKind.RUN, *(f"{DueKind.RUN}#{at}" for at in range(1, run_partitions))]
        self.listeners: list[Callable[[Key, Row], None]] = []
        """Each is told of every row that this process writes, so that local mode need not poll."""

    def get(self, key: Key, *attributes: str) -> Row | None:
        """Read the row, or some of its attributes, with strong consistency."""
        request = _expressions({}, ProjectionExpression=", ".join(f"#{name}" for name in attributes))
        reply = self._call("get_item", Key=_key(key), ConsistentRead=True, **request)
        return _decode_row(reply["Item"]) if "Item" in reply else None

    def get_many(self, keys: Iterable[Key], *attributes: str) -> dict[Key, Row]:
        """Read those of the rows that exist, with strong consistency, a hundred to a round trip."""
        names = ("pk", "sk", *attributes) if attributes else ()
        request = _expressions({}, ProjectionExpression=", ".join(f"#{name}" for name in names))
        wanted = [_key(key) for key in dict.fromkeys(keys)]
        rows: list[Row] = []
        pause = _FIRST_PAUSE_SECONDS
        while wanted:
            batch = {self._name: {"Keys": wanted[:100], "ConsistentRead": True, **request}}
            reply = self._clients.call("dynamodb", "batch_get_item", RequestItems=batch)
            rows += map(_decode_row, reply["Responses"].get(self._name, []))
            unread = reply.get("UnprocessedKeys", {}).get(self._name, {}).get("Keys", [])
            wanted = unread + wanted[100:]
            # A throttled batch succeeds in part, so the SDK's own backoff does not apply.
            if unread:
                time.sleep(random.uniform(pause / 2, pause))
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)
        return {Key.of(row): row for row in rows}

    def put(self, key: Key, row: Row, /, *, where: str | None = None, **values: Any) -> None:
        self._write("put_item", Write("Put", key, row, None, where, values))
        self._announce(key, row)

    def update(self, key: Key, expression: str, /, *, where: str | None = None, **values: Any) -> Row:
        """Return the whole row after the update."""
        write = Write("Update", key, None, expression, where, values)
        row = _decode_row(self._write("update_item", write, ReturnValues="ALL_NEW")["Attributes"])
        self._announce(key, row)
        return row

    def delete(self, key: Key, /, *, where: str | None = None, **values: Any) -> None:
        self._write("delete_item", Write("Delete", key, None, None, where, values))

    def transact(self, *writes: Write) -> None:
        """Make all of the writes or none. Keep busy rows out: any write to one conflicts with this."""
        items = [{write.action: {"TableName": self._name, **_request(write)}} for write in writes]
        try:
            self._clients.call(
                "dynamodb", "transact_write_items", ("TransactionCanceledException",), TransactItems=items
            )
        except Refused as refusal:
            reasons = [each for each in refusal.response.get("CancellationReasons", []) if "Code" in each]
            for reason in reasons:
                if reason["Code"] == "ConditionalCheckFailed":
                    raise _failure(reason) from None
            code = next((reason["Code"] for reason in reasons if reason["Code"] != "None"), refusal.code)
            raise failed("dynamodb", "transact_write_items", code) from None
        for write in writes:
            self._announce(write.key, write.row or {})

    def query(
        self,
        partition: str,
        *,
        index: Literal["due", "list"] | None = None,
        prefix: str | None = None,
        low: str | float | None = None,
        high: str | float | None = None,
        descending: bool = False,
        page: int | None = None,
    ) -> Iterator[Row]:
        """Yield rows by sort key, fetched `page` at a time as they are consumed. Bounds are inclusive."""
        hash_key, sort_key = _KEY_NAMES[index]
        condition = f"#{hash_key} = :partition"
        if prefix:
            condition += f" AND begins_with(#{sort_key}, :prefix)"
        elif low is not None and high is not None:
            condition += f" AND #{sort_key} BETWEEN :low AND :high"
        elif low is not None:
            condition += f" AND #{sort_key} >= :low"
        elif high is not None:
            condition += f" AND #{sort_key} <= :high"
        values = {"partition": partition, "prefix": prefix, "low": low, "high": high}
        request = _expressions(values, KeyConditionExpression=condition)
        request |= {"IndexName": index} if index else {"ConsistentRead": True}
        request |= {"Limit": page} if page else {}
        return self._pages("query", ScanIndexForward=not descending, **request)

    def due(self, kind: DueKind, until: float) -> Iterator[Key]:
        """Yield the keys of what is due by then, earliest first. The index lags: read each row again."""
        found = (self.query(each, index="due", high=until) for each in self.due_partitions(kind))
        return map(Key.of, heapq.merge(*found, key=itemgetter("due_at")))

    def due_partitions(self, kind: DueKind) -> Sequence[str]:
        """Return what a row of that kind may have as `due`. Runs are written too often for one partition."""
        return self._run_partitions if kind is DueKind.RUN else [kind]

    def scan(self, where: str | None = None, /, **values: Any) -> Iterator[Row]:
        """Yield every row that matches. It reads the whole table, so only the operator's commands use it."""
        return self._pages("scan", ConsistentRead=True, **_expressions(values, FilterExpression=where))

    def _pages(self, operation: str, **request: Any) -> Iterator[Row]:
        while True:
            reply = self._call(operation, **request)
            yield from map(_decode_row, reply["Items"])
            if "LastEvaluatedKey" not in reply:
                return
            request["ExclusiveStartKey"] = reply["LastEvaluatedKey"]

    def _write(self, operation: str, write: Write, **extra: Any) -> Any:
        try:
            return self._call(operation, **_request(write), **extra)
        except Refused as refusal:
            raise _failure(refusal.response) from None

    def _call(self, operation: str, **request: Any) -> Any:
        return self._clients.call("dynamodb", operation, _CONDITION_FAILED, TableName=self._name, **request)

    def _announce(self, key: Key, row: Row) -> None:
        # Other threads add and remove listeners meanwhile.
        for listener in tuple(self.listeners):
            listener(key, row)


def _failure(response: Row) -> ConditionFailed:
    return ConditionFailed(_decode_row(response["Item"]) if response.get("Item") else None)


def _request(write: Write) -> Row:
    request = _expressions(
        write.values or {}, UpdateExpression=write.expression, ConditionExpression=write.where
    )
    if write.where:
        request["ReturnValuesOnConditionCheckFailure"] = "ALL_OLD"
    if write.row is None:
        request["Key"] = _key(write.key)
    else:
        request["Item"] = {name: _encode(value) for name, value in write.row.items()} | _key(write.key)
    return request


def _expressions(values: Row, **expressions: str | None) -> Row:
    """Return the expressions with just the names and values they use: DynamoDB refuses spare ones."""
    request: Row = {field: text for field, text in expressions.items() if text}
    names, placeholders = _placeholders(" ".join(request.values()))
    if names:
        request["ExpressionAttributeNames"] = {f"#{name}": name for name in names}
    if placeholders:
        request["ExpressionAttributeValues"] = {f":{name}": _encode(values[name]) for name in placeholders}
    return request


@lru_cache(maxsize=256)
def _placeholders(text: str) -> tuple[list[str], list[str]]:
    return re.findall(r"#(\w+)", text), re.findall(r":(\w+)", text)


def _key(key: Key) -> Row:
    return {"pk": {"S": key.pk}, "sk": {"S": key.sk}}


# boto3's own converter refuses floats and returns Decimals, at several times the cost. Bytes are in base64,
# because botocore passes attributes on as they are (see `sdk`).
def _encode(value: Any) -> Row:
    match value:
        case str():
            return {"S": value}
        case bool():
            return {"BOOL": value}
        case int() | float():
            return {"N": str(value)}
        case bytes():
            return {"B": b64encode(value).decode()}
        case None:
            return {"NULL": True}
        case dict():
            return {"M": {name: _encode(item) for name, item in value.items()}}
        case set() | frozenset():
            return {"SS": sorted(value)}
        case _:
            return {"L": [_encode(item) for item in value]}


def _decode(value: Row) -> Any:
    ((kind, content),) = value.items()
    match kind:
        case "N":
            return int(content) if content.lstrip("-").isdigit() else float(content)
        case "M":
            return _decode_row(content)
        case "L":
            return [_decode(item) for item in content]
        case "SS":
            return set(content)
        case "B":
            return b64decode(content)
        case "NULL":
            return None
        case _:
            return content


def _decode_row(item: Row) -> Row:
    return {name: _decode(value) for name, value in item.items()}
