"""The one S3 bucket. `kinds.ObjectKind` says how its keys begin."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice
from threading import Lock
from typing import IO, Any, NamedTuple
from urllib.parse import quote

from shiftdesk.aws.clients import Clients
from shiftdesk.aws.failures import Refused, failed
from shiftdesk.base.cache import Cache
from shiftdesk.base.errors import NotFound
from shiftdesk.base.limits import KB, MB

_MISSING = ("NoSuchKey", "404")


class Stored(NamedTuple):
    key: str
    size: int
    modified: float


class Tally:
    """Each workspace's bytes that this instance has stored, or let others upload, and not yet reported."""

    def __init__(self) -> None:
        self._sizes: Counter[str] = Counter()
        self._lock = Lock()

    def add(self, key: str, size: int) -> None:
        with self._lock:
            self._sizes[key.partition("/")[2].partition("/")[0]] += size

    def peek(self, workspace_id: str) -> int:
        return self._sizes[workspace_id]

    def take(self, workspace_id: str) -> int:
        with self._lock:
            return self._sizes.pop(workspace_id, 0)


class Bucket:
    def __init__(self, clients: Clients, name: str) -> None:
        self._clients = clients
        self._name = name
        self._immutable: Cache[str, bytes] = Cache(16 * MB)
        self.written = Tally()

    def put(self, key: str, data: bytes | IO[bytes]) -> None:
        self._call("put_object", Key=key, Body=data)
        self.written.add(key, len(data) if isinstance(data, bytes) else data.seek(0, os.SEEK_END))

    def get(self, key: str, start: int = 0, length: int | None = None) -> bytes:
        """Return the object, or `length` bytes of it from `start`."""
        span = {} if length is None else {"Range": f"bytes={start}-{start + length - 1}"}
        data: bytes = self._call("get_object", Key=key, **span)["Body"].read()
        return data

    def put_immutable(self, prefix: str, data: bytes) -> str:
        """Store `data` at `prefix` + its SHA-256, and return that digest."""
        digest = hashlib.sha256(data).hexdigest()
        self.put(prefix + digest, data)
        # Most of what is written is never read here, so it is charged more and makes way sooner.
        self._immutable.put(prefix + digest, data, len(data) + 16 * KB)
        return digest

    def get_immutable(self, key: str) -> bytes:
        """Return an object that is never overwritten, from memory when this instance has seen it."""
        data = self._immutable.get(key)
        if data is None:
            data = self.get(key)
            self._immutable.put(key, data, len(data) + 200)
        return data

    def size(self, key: str) -> int:
        return int(self._call("head_object", Key=key)["ContentLength"])

    def copy(self, source: str, key: str) -> None:
        self._call("copy_object", Key=key, CopySource={"Bucket": self._name, "Key": source})

    def objects(self, prefix: str, start_after: str = "") -> Iterator[Stored]:
        after = {"StartAfter": start_after} if start_after else {}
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
            self._delete(batch)

    def kinds(self) -> list[str]:
        """Return the first parts of all keys, such as `runs/`, old versions included."""
        reply = self._call("list_object_versions", Delimiter="/")
        return [found["Prefix"] for found in reply.get("CommonPrefixes", [])]

    def erase(self, prefix: str) -> int:
        """Delete every version under `prefix`, beyond recovery. Returns how many there were."""
        count = 0
        while True:
            reply = self._call("list_object_versions", Prefix=prefix)
            if not (found := [*reply.get("Versions", []), *reply.get("DeleteMarkers", [])]):
                return count
            self._delete([{"Key": each["Key"], "VersionId": each["VersionId"]} for each in found])
            count += len(found)

    def download_url(self, key: str, seconds: int, filename: str | None = None) -> str:
        """Return a presigned GET. With `filename` a browser saves the object and never renders it."""
        request = {"Bucket": self._name, "Key": key}
        if filename:
            # A stored path has NUL before each byte of a name that was not UTF-8.
            name = quote(filename.replace("\0", "%"), safe="")
            request["ResponseContentDisposition"] = f"attachment; filename*=UTF-8''{name}"
        return str(self._clients.client("s3").generate_presigned_url("get_object", request, seconds))

    def upload_form(
        self, key: str, seconds: int, sizes: range, fields: dict[str, str] | None = None
    ) -> dict[str, Any]:
        """Return a presigned POST, as `url` and `fields`. Unlike a presigned PUT it bounds the size."""
        self.written.add(key, sizes[-1])
        fixed = dict(fields or {})
        conditions = [["content-length-range", sizes[0], sizes[-1]], *({name: fixed[name]} for name in fixed)]
        s3 = self._clients.client("s3")
        return dict(s3.generate_presigned_post(self._name, key, fixed, conditions, seconds))

    def _delete(self, batch: list[dict[str, str]]) -> None:
        reply = self._call("delete_objects", Delete={"Objects": batch, "Quiet": True})
        if reply.get("Errors"):
            raise failed("s3", "delete_objects", reply["Errors"][0]["Code"])

    def _call(self, operation: str, **request: Any) -> Any:
        try:
            return self._clients.call("s3", operation, _MISSING, Bucket=self._name, **request)
        except Refused:
            raise NotFound("The stored object is missing. It may have expired.") from None
