"""The one S3 bucket. A key is `<kind>/<workspace id>/…`, so that IAM can grant by kind."""

import hashlib
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import IO, Any, NamedTuple
from urllib.parse import quote

from botocore.exceptions import BotoCoreError

from shiftdesk.aws.clients import Clients, Refused, unavailable
from shiftdesk.cache import Cache
from shiftdesk.errors import NotFound
from shiftdesk.limits import MB

_MISSING = ("NoSuchKey", "404")


class Stored(NamedTuple):
    key: str
    size: int
    modified: float


class Bucket:
    def __init__(self, clients: Clients, name: str) -> None:
        self._clients = clients
        self._name = name
        self._immutable: Cache[str, bytes] = Cache(16 * MB)

    def put(self, key: str, data: bytes | IO[bytes]) -> None:
        self._call("put_object", Key=key, Body=data)

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """The object, or `length` bytes of it from `start`."""
        span = {} if length is None else {"Range": f"bytes={start}-{start + length - 1}"}
        body = self._call("get_object", Key=key, **span)["Body"]
        try:
            data: bytes = body.read()
        except BotoCoreError as error:
            raise unavailable("s3", "get_object", type(error).__name__) from error
        return data

    def put_immutable(self, prefix: str, data: bytes) -> str:
        """Store `data` at `prefix` + its SHA-256, and return that digest."""
        digest = hashlib.sha256(data).hexdigest()
        self.put(prefix + digest, data)
        self._immutable.put(prefix + digest, data, len(data))
        return digest

    def get_immutable(self, key: str) -> bytes:
        """An object that is never overwritten, from memory when this instance has seen it."""
        data = self._immutable.get(key)
        if data is None:
            data = self.get(key)
            self._immutable.put(key, data, len(data) + 200)
        return data

    def size(self, key: str) -> int:
        return int(self._call("head_object", Key=key)["ContentLength"])

    def copy(self, source: str, key: str) -> None:
        self._call("copy_object", Key=key, CopySource={"Bucket": self._name, "Key": source})

    def objects(self, prefix: str) -> Iterator[Stored]:
        after: dict[str, str] = {}
        while True:
            reply = self._call("list_objects_v2", Prefix=prefix, **after)
            for entry in reply.get("Contents", []):
                yield Stored(entry["Key"], entry["Size"], entry["LastModified"].timestamp())
            if not reply.get("IsTruncated"):
                return
            after = {"ContinuationToken": reply["NextContinuationToken"]}

    def delete(self, keys: Iterable[str]) -> None:
        remaining = iter(keys)
        while batch := [{"Key": key} for key in islice(remaining, 1000)]:
            reply = self._call("delete_objects", Delete={"Objects": batch, "Quiet": True})
            if reply.get("Errors"):
                raise unavailable("s3", "delete_objects", reply["Errors"][0]["Code"])

    def download_url(self, key: str, seconds: int, filename: str | None = None) -> str:
        """A presigned GET. With `filename` a browser saves the object and never renders it."""
        request = {"Bucket": self._name, "Key": key}
        if filename:
            request["ResponseContentDisposition"] = f"attachment; filename*=UTF-8''{quote(filename, safe='')}"
        return str(self._clients.client("s3").generate_presigned_url("get_object", request, seconds))

    def upload_form(
        self, key: str, seconds: int, sizes: range, fields: dict[str, str] | None = None
    ) -> dict[str, Any]:
        """A presigned POST, as `url` and `fields`. Unlike a presigned PUT it bounds the size."""
        fixed = dict(fields or {})
        conditions = [["content-length-range", sizes[0], sizes[-1]], *({name: fixed[name]} for name in fixed)]
        s3 = self._clients.client("s3")
        return dict(s3.generate_presigned_post(self._name, key, fixed, conditions, seconds))

    def _call(self, operation: str, **request: Any) -> Any:
        try:
            return self._clients.call("s3", operation, _MISSING, Bucket=self._name, **request)
        except Refused:
            raise NotFound("The stored object is missing. It may have expired.") from None
