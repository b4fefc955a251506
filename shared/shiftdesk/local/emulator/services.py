"""ministack's DynamoDB, SSM and SQS, each with what local mode needs added.

ministack's handlers never yield to the event loop, so a write and its journal entry are one step.
A reply then waits for the flush of all that it could show, so no one learns of a write that a power cut
could still lose. A request is parsed first, so that one which the journal could not hold is never applied.
"""

import asyncio
import re
import time
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache
from typing import Any

import orjson
from ministack.services import dynamodb, sqs, ssm

from shiftdesk.aws.kinds import RowKind
from shiftdesk.local import template
from shiftdesk.local.emulator import shortcuts
from shiftdesk.local.emulator.app import AwsRequest, Reply
from shiftdesk.local.emulator.journal import Journal, JournalEntry

_JSON = {"content-type": "application/x-amz-json-1.0"}
# By the kind of row, the attributes that only count. A write that mentions any other is flushed.
_COUNTERS: dict[str, str] = {
    RowKind.KEY: "window_end|requests|streams|inspector_(reads|loads)|(pages|updates)(_end)?",
    # The stored bytes are recounted.
    RowKind.WORKSPACE: r"active_at|calls_\d+|used_calls_\w+|day_calls_\w+|used_stored_bytes",
    # Slots that runners and open streams hold. They run out, and no holder outlives a power cut.
    RowKind.LEGS: r"\w+",
    RowKind.STREAMS: r"\w+",
}
_ATTRIBUTE = re.compile(r"(?<![:\w])(?!(?:SET|ADD|REMOVE|if_not_exists)\b)\w+")
# ministack's own entrance would parse each request a second time.
_ROW_READS = {
    "GetItem": dynamodb._get_item,
    "BatchGetItem": dynamodb._batch_get_item,
    "Query": dynamodb._query,
    "Scan": dynamodb._scan,
}
_ROW_WRITES = {
    "PutItem": dynamodb._put_item,
    "UpdateItem": dynamodb._update_item,
    "DeleteItem": dynamodb._delete_item,
    "TransactWriteItems": dynamodb._transact_write_items,
}


class Rows:
    """DynamoDB. It refuses any write that it would not know how to journal."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._ttl = template.properties("Table")["TimeToLiveSpecification"]["AttributeName"]

    async def restore(self) -> None:
        await _ask(dynamodb, "CreateTable", template.table_definition())
        # Loading a snapshot is many times faster than putting each row.
        snapshot = dynamodb.get_state()
        partitions = snapshot["tables"][template.TABLE]["items"]
        for entry in self._journal.entries("dynamodb"):
            partitions.setdefault(entry.pk, {})[entry.sk] = entry.value
        dynamodb.load_persisted_state(snapshot)
        shortcuts.install()

    async def handle(self, request: AwsRequest) -> Reply:
        action = request.action
        if (operation := _ROW_READS.get(action) or _ROW_WRITES.get(action)) is None:
            return _unsupported(request)
        sent = orjson.loads(request.body)
        reply: Reply = operation(sent)
        if action in _ROW_WRITES and reply[0] == 200:
            entries = [self._current(pk, sk) for pk, sk in _written_keys(sent)]
            self._journal.record("dynamodb", entries, flush=not _only_counts(sent))
            # A workspace's own row is the last of it to go.
            if any(
                entry.value is None and entry.pk.startswith(RowKind.WORKSPACE.pk("")) for entry in entries
            ):
                self._journal.scrub()
        await self._journal.flushed(_partitions(sent))
        return reply

    async def expire(self) -> None:
        """Delete rows past their time to live, a few at once so that requests are not held up."""
        while keys := self._journal.expired(time.time(), limit=200):
            for pk, sk in keys:
                await _ask(dynamodb, "DeleteItem", _addressed(pk, sk))
            self._journal.record("dynamodb", [JournalEntry(pk, sk, None) for pk, sk in keys], flush=False)
            await asyncio.sleep(0)

    def _current(self, pk: str, sk: str) -> JournalEntry:
        # This is where `restore` puts the row. A GetItem would add a tenth to the cost of each write.
        item = dynamodb._tables[template.TABLE]["items"].get(pk, {}).get(sk)
        expires = (item or {}).get(self._ttl, {}).get("N")
        return JournalEntry(pk, sk, item, float(expires) if expires else None)


def _only_counts(request: dict[str, Any]) -> bool:
    """Tell whether a write is answered without a flush. A power cut may forget a few calls, and nothing else.

    Every request makes one or two such writes, so flushing them would make each read wait for the device.
    """
    if "UpdateExpression" not in request:
        return False
    return _names_only_counters(request["Key"]["pk"]["S"].partition("#")[0], request["UpdateExpression"])


@lru_cache(maxsize=256)
def _names_only_counters(kind: str, expression: str) -> bool:
    # `Table` spells each attribute as its own name, after a `#` or not.
    names = _ATTRIBUTE.findall(expression)
    return kind in _COUNTERS and all(re.fullmatch(_COUNTERS[kind], name) for name in names)


def _written_keys(request: dict[str, Any]) -> list[tuple[str, str]]:
    writes = [write for part in request.get("TransactItems", []) for write in part.values()] or [request]
    keys = [write.get("Key") or write["Item"] for write in writes]
    return [(key["pk"]["S"], key["sk"]["S"]) for key in keys]


def _partitions(request: dict[str, Any]) -> list[str] | None:
    """Return the partition of a request about one row, or None if the reply may tell of any."""
    if "pk" in (key := request.get("Key") or request.get("Item") or {}):
        return [key["pk"].get("S")]
    return None


def _addressed(pk: str, sk: str) -> dict[str, Any]:
    return {"TableName": template.TABLE, "Key": {"pk": {"S": pk}, "sk": {"S": sk}}}


class Parameters:
    """SSM's parameter store."""

    _READS = ("GetParameter", "GetParameters", "GetParametersByPath", "DescribeParameters")
    _WRITES = ("PutParameter", "DeleteParameter", "DeleteParameters")

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    async def restore(self) -> None:
        for entry in self._journal.entries("ssm"):
            await _ask(ssm, "PutParameter", entry.value or {})

    async def handle(self, request: AwsRequest) -> Reply:
        if request.action not in self._READS + self._WRITES:
            return _unsupported(request)
        sent = orjson.loads(request.body)
        reply: Reply = await ssm.handle_request(*request)
        if request.action in self._WRITES and reply[0] == 200:
            value = sent if request.action == "PutParameter" else None
            names = sent.get("Names") or [sent["Name"]]
            self._journal.record("ssm", [JournalEntry(name, "", value) for name in names])
        await self._journal.flushed()
        return reply


class Queues:
    """SQS, in memory only: a message is a hint, and the tick sends a lost one again.

    ministack's long poll looks every 100 ms. This one wakes when a message is sent, by any process.
    """

    _RECHECK_SECONDS = 1.0
    """Nothing announces a message whose visibility timeout has ended."""

    def __init__(self) -> None:
        self._arrived: defaultdict[str, asyncio.Event] = defaultdict(asyncio.Event)
        self._first_in_line: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def restore(self) -> None:
        for name in template.QUEUES.values():
            await _ask(sqs, "CreateQueue", template.queue_definition(name))

    async def handle(self, request: AwsRequest) -> Reply:
        sent = orjson.loads(request.body)
        queue = sent.get("QueueUrl", "")
        if request.action == "ReceiveMessage" and sent.get("WaitTimeSeconds"):
            with suppress(TimeoutError):
                async with asyncio.timeout(sent["WaitTimeSeconds"]), self._first_in_line[queue]:
                    return await self._receive(queue, sent | {"WaitTimeSeconds": 0})
            return 200, _JSON, b"{}"
        reply: Reply = await sqs.handle_request(*request)
        if request.action == "SendMessage":
            wake = self._arrived[queue].set
            if delay := sent.get("DelaySeconds"):
                # The loop's timers count whole milliseconds and may fire just early.
                asyncio.get_running_loop().call_later(delay + 0.002, wake)
            else:
                wake()
        return reply

    async def _receive(self, queue: str, request: dict[str, Any]) -> Reply:
        arrived = self._arrived[queue]
        while not (messages := await _ask(sqs, "ReceiveMessage", request)):
            arrived.clear()
            with suppress(TimeoutError):
                async with asyncio.timeout(self._RECHECK_SECONDS):
                    await arrived.wait()
        return 200, _JSON, orjson.dumps(messages)


async def _ask(module: Any, action: str, request: dict[str, Any]) -> Any:
    """Call one of ministack's JSON services in process. The call must succeed."""
    # Only SQS reads the part before the dot.
    headers = {"x-amz-target": f"AmazonSQS.{action}"}
    status, _, body = await module.handle_request("POST", "/", headers, orjson.dumps(request), {})
    reply = orjson.loads(body)
    if status != 200:
        raise RuntimeError(f"{action} failed: {reply.get('__type')}")
    return reply


def _unsupported(request: AwsRequest) -> Reply:
    error = {"__type": "UnsupportedOperation", "message": f"Local mode does not serve {request.action!r}."}
    return 400, _JSON, orjson.dumps(error)
