"""`s3.upload`, `s3.download`, `s3.list` and `s3.delete`, with the workflow's own credentials."""

import mimetypes
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import cache, partial
from io import FileIO
from itertools import islice
from typing import Any
from urllib.parse import urlencode

import botocore.session
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from shiftdesk.clock import rfc3339
from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.values import as_json, as_text

_CREDENTIALS = ("access_key_id", "secret_access_key", "session_token")
_DEFAULT_MAX_KEYS = 1000
_SILENCE_SEC = 60
# A session makes one client at a time.
_session_lock = threading.Lock()


class _WatchedFile(FileIO):
    """Lets a stop or a timeout end an upload."""

    def __init__(self, call: Call) -> None:
        super().__init__(str(call.path("source")))
        self._check = call.watch.check

    def read(self, size: int | None = -1, /) -> bytes:
        self._check()
        return super().read(size)


def _upload(call: Call, client: Any, bucket: str) -> None:
    source, key = call.path("source"), _filled(call, "key")
    key += source.name if key.endswith("/") else ""
    guessed, compression = mimetypes.guess_type(source.name)
    optional = {
        "ContentType": call.text("content_type") or (not compression and guessed),
        "StorageClass": call.text("storage_class"),
        "Metadata": _texts(call, "metadata"),
        "Tagging": urlencode(_texts(call, "tags")),
    }
    with _WatchedFile(call) as body:
        reply = client.put_object(
            Bucket=bucket, Key=key, Body=body, **{name: value for name, value in optional.items() if value}
        )
    call.report(success=True, bucket=bucket, key=key, size=source.stat().st_size, etag=_etag(reply))


def _download(call: Call, client: Any, bucket: str) -> None:
    key, target = _filled(call, "key"), call.path("destination")
    if call.text("destination").endswith("/") or target.is_dir():
        target /= key.rpartition("/")[2]
    reply = client.get_object(Bucket=bucket, Key=key)
    target.parent.mkdir(parents=True, exist_ok=True)
    with closing(reply["Body"]) as body, call.replacing(target) as file:
        call.copy(body, file.write)
        size = file.tell()
    call.report(success=True, bucket=bucket, key=key, size=size, etag=_etag(reply))


def _list(call: Call, client: Any, bucket: str) -> None:
    delimiter = call.text("delimiter", "" if call.flag("recursive") else "/")
    prefixes: list[str] = []

    def described() -> Iterator[dict[str, Any]]:
        for page in _pages(call, client, bucket, delimiter):
            prefixes.extend(each["Prefix"] for each in page.get("CommonPrefixes", ()))
            for each in page.get("Contents", ()):
                yield {
                    "key": each["Key"],
                    "size": each["Size"],
                    "etag": _etag(each),
                    "lastModified": rfc3339(each["LastModified"].timestamp()),
                }

    found, limit = described(), call.integer("max_keys", _DEFAULT_MAX_KEYS) or None
    if call.choice("output_format", "json", "jsonl") == "jsonl":
        for each in islice(found, limit):
            call.print(as_json(each))
        if next(found, None):
            call.warn(f"{call.action}: there are more than {limit} objects: raise max_keys")
        return
    objects = list(islice(found, limit))
    more = next(found, None) is not None
    call.report(
        success=True,
        bucket=bucket,
        objects=objects,
        totalCount=len(objects),
        prefixes=prefixes,
        truncated=more,
    )


def _delete(call: Call, client: Any, bucket: str) -> None:
    # An empty prefix, as from an empty variable, would mean the whole bucket.
    which = "key" if call.has("key") else "prefix"
    name, deleted = _filled(call, which), 0
    if which == "key":
        client.delete_object(Bucket=bucket, Key=name)
        deleted = 1
    for page in _pages(call, client, bucket, "") if which == "prefix" else ():
        if keys := [{"Key": each["Key"]} for each in page.get("Contents", ())]:
            reply = client.delete_objects(Bucket=bucket, Delete={"Objects": keys, "Quiet": True})
            for refusal in reply.get("Errors", ()):
                raise StepFailed(f"{call.action}: {refusal['Key']} was not deleted: {refusal['Code']}")
            deleted += len(keys)
    if not call.flag("quiet"):
        call.report(success=True, bucket=bucket, deletedCount=deleted, **{which: name})


def _pages(call: Call, client: Any, bucket: str, delimiter: str) -> Iterator[dict[str, Any]]:
    request = {"Bucket": bucket, "Prefix": call.text("prefix")} | (
        {"Delimiter": delimiter} if delimiter else {}
    )
    for page in client.get_paginator("list_objects_v2").paginate(**request):
        call.watch.check()
        yield page


def _filled(call: Call, key: str) -> str:
    if not call.text(key):
        raise StepFailed(f"{call.action} needs a {key} that is not empty")
    return call.text(key)


def _texts(call: Call, key: str) -> dict[str, str]:
    return {name: as_text(value) for name, value in call.mapping(key).items()}


def _etag(described: dict[str, Any]) -> str:
    return str(described.get("ETag", "")).strip('"')


@cache
def _session() -> botocore.session.Session:
    """It reads no profile, and with no providers it can find no credentials for itself."""
    session = botocore.session.Session()
    session.set_config_variable("config_file", os.devnull)
    session.set_config_variable("credentials_file", os.devnull)
    session.get_component("credential_provider").providers.clear()
    return session


def _client(call: Call) -> Any:
    # The step's variables are the workflow's own: the runner's AWS_* never reach them.
    variables = {name: value.text for name, value in call.scope.variables.items()}
    credentials = {
        f"aws_{key}": (
            call.text(key) if call.has("access_key_id") else variables.get(f"AWS_{key.upper()}", "")
        ).strip()
        or None
        for key in _CREDENTIALS
    }
    if not (credentials["aws_access_key_id"] and credentials["aws_secret_access_key"]):
        raise StepFailed(
            f"{call.action} needs access_key_id and secret_access_key, in `with` or the root `s3`. "
            "A runner has no AWS credentials to lend"
        )
    secure, endpoint = not call.flag("disable_ssl"), call.text("endpoint").strip()
    if endpoint and "://" not in endpoint:
        endpoint = f"{'https' if secure else 'http'}://{endpoint}"
    config = Config(  # type: ignore[call-arg]  # The stubs lack one option.
        connect_timeout=min(10, call.watch.remaining + 0.01),
        read_timeout=min(_SILENCE_SEC, call.watch.remaining + 0.01),
        retries={"mode": "standard"},
        s3={"addressing_style": "path" if call.flag("force_path_style") else "auto"},
        ignore_configured_endpoint_urls=True,
        # Many other stores refuse the checksums that botocore would add.
        request_checksum_calculation="when_required",
    )
    region = call.text("region") or variables.get("AWS_REGION") or "us-east-1"
    with _session_lock:
        return _session().create_client(
            "s3", region, use_ssl=secure, endpoint_url=endpoint or None, config=config, **credentials
        )


def _connected(work: Callable[[Call, Any, str], None], call: Call) -> None:
    bucket = _filled(call, "bucket")
    try:
        with closing(_client(call)) as client:
            work(call, client, bucket)
    except (ClientError, BotoCoreError) as error:
        raise StepFailed(f"{call.action}: s3://{bucket}/{call.text('key')}: {error}") from None


ACTIONS = {
    "s3.upload": partial(_connected, _upload),
    "s3.download": partial(_connected, _download),
    "s3.list": partial(_connected, _list),
    "s3.delete": partial(_connected, _delete),
}
