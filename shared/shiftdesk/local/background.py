"""What AWS does unasked for a deployment: delivering messages, the schedule and the bucket's lifecycle."""

import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from shiftdesk import telemetry
from shiftdesk.backend import Backend
from shiftdesk.clock import DAY, HOUR
from shiftdesk.errors import Unavailable
from shiftdesk.local import connection, template
from shiftdesk.local.datadir import DataDir
from shiftdesk.runs import recovery

# Divides a minute, so schedules fire on time. More often than on AWS, so recovery from a crash is quick.
_TICK_SECONDS = 5
_RETRY_SECONDS = 2


class Trigger(NamedTuple):
    queue: str
    """The setting that holds the queue's URL."""
    function: str
    concurrency: int


TRIGGERS = [Trigger("runs_queue", "worker", 4)]


def start(backend: Backend, data: DataDir) -> None:
    recovery.after_restart(backend)
    for trigger in TRIGGERS:
        for _ in range(trigger.concurrency):
            _repeat(partial(_deliver, backend, trigger))
    _repeat(partial(backend.functions.call, "tick", {}), _TICK_SECONDS)
    _repeat(partial(expire_objects, backend), HOUR)
    _repeat(partial(connection.ensure_running, data), 1)


def expire_objects(backend: Backend) -> None:
    for rule in template.properties("Bucket")["LifecycleConfiguration"]["Rules"]:
        cutoff = backend.clock() - rule["ExpirationInDays"] * DAY
        stored = backend.bucket.objects(rule["Prefix"])
        backend.bucket.delete([found.key for found in stored if found.modified < cutoff])


def _repeat(job: Callable[[], object], period: int = 0) -> None:
    """Run `job` now, and then at each multiple of `period` seconds."""

    def loop() -> None:
        while True:
            try:
                job()
            except Unavailable:
                time.sleep(_RETRY_SECONDS)
            except Exception as error:  # noqa: BLE001
                telemetry.log_failure("background job failed", error)
                time.sleep(_RETRY_SECONDS)
            if period:
                time.sleep(period - time.time() % period)

    threading.Thread(target=loop, daemon=True).start()


def _deliver(backend: Backend, trigger: Trigger) -> None:
    def sqs(operation: str, **request: Any) -> Any:
        url = getattr(backend.settings, trigger.queue)
        return backend.clients.call("sqs", operation, QueueUrl=url, **request)

    reply = sqs("receive_message", WaitTimeSeconds=20, MessageSystemAttributeNames=["All"])
    for message in reply.get("Messages", []):
        if _handled(backend, trigger.function, message) or _given_up(trigger, message):
            sqs("delete_message", ReceiptHandle=message["ReceiptHandle"])
        else:
            receipt = message["ReceiptHandle"]
            sqs("change_message_visibility", ReceiptHandle=receipt, VisibilityTimeout=_RETRY_SECONDS)


def _handled(backend: Backend, function: str, message: dict[str, Any]) -> bool:
    record = {
        "messageId": message["MessageId"],
        "receiptHandle": message["ReceiptHandle"],
        "body": message["Body"],
        "attributes": message["Attributes"],
        "eventSource": "aws:sqs",
    }
    try:
        return not backend.functions.call(function, {"Records": [record]}).get("batchItemFailures")
    except Unavailable:
        return False


def _given_up(trigger: Trigger, message: dict[str, Any]) -> bool:
    """Whether a deployment would move the message to its dead-letter queue now."""
    allowed = template.properties(template.QUEUES[trigger.queue])["RedrivePolicy"]["maxReceiveCount"]
    if int(message["Attributes"]["ApproximateReceiveCount"]) < allowed:
        return False
    telemetry.log("message dropped", function=trigger.function, message_id=message["MessageId"])
    return True
