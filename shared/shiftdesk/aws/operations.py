"""The operations that nearly every request waits for, spelled as HTTP without botocore's models.

Each takes botocore's arguments, and returns those parts of its result that the wrappers read.
"""

import hashlib
import io
import os
import re
import zlib
from base64 import b64encode
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import orjson

from shiftdesk.aws.failures import CallFailed, is_lasting
from shiftdesk.base.http_pool import Reply
from shiftdesk.base.limits import MB

Arguments = dict[str, Any]

_JSON_1_0, _JSON_1_1 = "application/x-amz-json-1.0", "application/x-amz-json-1.1"
_JSON_SERVICES = {
    "dynamodb": ("DynamoDB_20120810", {"content-type": _JSON_1_0}),
    "sqs": ("AmazonSQS", {"content-type": _JSON_1_0, "x-amzn-query-mode": "true"}),
    "ssm": ("AmazonSSM", {"content-type": _JSON_1_1}),
}
# Their results stay plain JSON, so a time is a number where botocore would give a `datetime`.
_JSON_OPERATIONS = {
    "dynamodb": {"get_item", "batch_get_item", "put_item", "update_item", "delete_item", "query", "scan"},
    "sqs": {"send_message", "receive_message", "delete_message"},
    "ssm": {"get_parameters", "get_parameters_by_path"},
}
# botocore asks S3 before it sends a body, so a large one is not sent only to be refused.
_LARGEST_PUT = 1 * MB


class Exchange(NamedTuple):
    method: str
    target: str
    headers: dict[str, str]
    body: bytes | None
    result: Callable[[Reply], Any]
    bucket: str = ""


def exchange(service: str, operation: str, arguments: Arguments) -> Exchange | None:
    """Return None for a call that is left to botocore."""
    if operation in _JSON_OPERATIONS.get(service, ()):
        return _in_json(service, operation, **arguments)
    match service, operation:
        case "dynamodb", "transact_write_items":
            # With the token, DynamoDB applies a transaction once however often it is sent.
            return _in_json(service, operation, ClientRequestToken=os.urandom(16).hex(), **arguments)
        case "lambda", "invoke":
            return _invoke(**arguments)
        case "s3", "get_object":
            return _get_object(**arguments)
        case "s3", "put_object" if type(body := arguments["Body"]) is bytes and len(body) <= _LARGEST_PUT:
            return _put_object(**arguments)
    return None


def failure(reply: Reply) -> CallFailed:
    """Read a refusal. Lambda has its code in a header, S3 in XML and the others in JSON."""
    response: dict[str, Any] = {}
    with suppress(ValueError, TypeError):
        response = dict(orjson.loads(reply.body))
    in_xml = re.search(rb"<Code>(\w+)</Code>", reply.body)
    named = reply.headers.get("x-amzn-errortype") or response.get("__type") or (in_xml and in_xml[1].decode())
    code = str(named or reply.status).partition(":")[0].rpartition("#")[2]
    return CallFailed(code, lasting=is_lasting(code, reply.status), response=response)


def _in_json(service: str, operation: str, /, **arguments: Any) -> Exchange:
    prefix, headers = _JSON_SERVICES[service]
    target = {"x-amz-target": f"{prefix}.{operation.title().replace('_', '')}"}
    return Exchange("POST", "/", headers | target, orjson.dumps(arguments), _json_result)


def _json_result(reply: Reply) -> Any:
    return orjson.loads(reply.body or b"{}")


def _invoke(
    FunctionName: str, InvocationType: str, Payload: bytes, TenantId: str = "", Qualifier: str = ""
) -> Exchange:
    target = f"/2015-03-31/functions/{FunctionName}/invocations" + (Qualifier and f"?Qualifier={Qualifier}")
    headers = {"x-amz-invocation-type": InvocationType} | ({"x-amz-tenant-id": TenantId} if TenantId else {})
    return Exchange("POST", target, headers, Payload, _invoked)


def _invoked(reply: Reply) -> Any:
    error = reply.headers.get("x-amz-function-error")
    return {"Payload": io.BytesIO(reply.body)} | ({"FunctionError": error} if error else {})


def _get_object(Bucket: str, Key: str, Range: str = "") -> Exchange:
    headers = {"range": Range} if Range else {"x-amz-checksum-mode": "ENABLED"}
    return Exchange("GET", f"/{quote(Key)}", headers, None, _object, Bucket)


def _object(reply: Reply) -> Any:
    for name, checksum in ("crc32", _crc32), ("sha256", _sha256):
        claimed = reply.headers.get(f"x-amz-checksum-{name}")
        # With a dash it is made from the checksums of parts, as after an operator's copy of a large object.
        if claimed and "-" not in claimed and claimed != checksum(reply.body):
            raise CallFailed("ChecksumError")
    return {"Body": io.BytesIO(reply.body)}


def _put_object(Bucket: str, Key: str, Body: bytes) -> Exchange:
    headers = {"x-amz-checksum-crc32": _crc32(Body), "x-amz-sdk-checksum-algorithm": "CRC32"}
    return Exchange("PUT", f"/{quote(Key)}", headers, Body, lambda _: {}, Bucket)


def _crc32(data: bytes) -> str:
    return b64encode(zlib.crc32(data).to_bytes(4)).decode()


def _sha256(data: bytes) -> str:
    return b64encode(hashlib.sha256(data).digest()).decode()
