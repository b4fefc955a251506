"""Making the commonest calls without botocore, which takes four times the CPU and most of a cold start."""

import hashlib
import random
import ssl
import time
import zlib
from collections.abc import Callable, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import quote

from shiftdesk import __version__
from shiftdesk.aws import operations, signing
from shiftdesk.aws.failures import CallFailed
from shiftdesk.aws.operations import Exchange
from shiftdesk.aws.signing import Credentials
from shiftdesk.base.http_pool import HttpPool, NoReply, NotSent

CONNECT_SECONDS = 3
USER_AGENT = f"shiftdesk/{__version__}"
_OTHER_ROUTES = ("HTTP_PROXY", "HTTPS_PROXY", "AWS_USE_FIPS_ENDPOINT", "AWS_USE_DUALSTACK_ENDPOINT")


def suits(variables: Mapping[str, str]) -> bool:
    """Only botocore follows a proxy, which is how `sam local` reaches the store, or knows other hosts."""
    return not any(variables.get(name) or variables.get(name.lower()) for name in _OTHER_ROUTES)


def read_seconds(service: str) -> int:
    """A function that is waited for has 28 seconds, and 10 more to start."""
    return {"lambda": 40, "s3": 30, "sqs": 30}.get(service, 10)


def attempts(service: str) -> int:
    """A second invocation could repeat a tool call or start another runner, so `functions` decides."""
    return 1 if service == "lambda" else 3


class Direct:
    def __init__(
        self, variables: Mapping[str, str], credentials: Callable[[], Credentials], domain: str = ""
    ) -> None:
        """`variables` give the Region and any other endpoint, under the names that AWS's tools read."""
        self._variables, self._credentials, self._domain = variables, credentials, domain
        self._region = variables["AWS_DEFAULT_REGION"]
        self._pools: dict[tuple[str, str], HttpPool] = {}
        plain = variables.get("AWS_ENDPOINT_URL", "").startswith("http:")
        self._tls = None if plain else ssl.create_default_context(cafile=_authorities(variables))

    def call(self, service: str, exchange: Exchange) -> Any:
        """Return the result. What may pass is tried again, after pauses as long as botocore's."""
        for attempt in range(attempts(service) - 1):
            try:
                return self._call_once(service, exchange)
            except CallFailed as failure:
                if failure.lasting:
                    raise
            time.sleep(random.random() * 2**attempt)
        return self._call_once(service, exchange)

    def _call_once(self, service: str, exchange: Exchange) -> Any:
        method, target, headers, body, result, bucket = exchange
        if (pool := self._pools.get((service, bucket))) is None:
            pool = self._pools[service, bucket] = self._new_pool(service, bucket)
        digest, headers = hashlib.sha256(body or b"").hexdigest(), headers | {"host": pool.host}
        if bucket:
            headers["x-amz-content-sha256"] = digest
            target = f"/{bucket}{target}" if self._endpoint(service) else target
        headers = signing.signed(self._credentials(), self._region, service, method, target, headers, digest)
        headers["user-agent"] = USER_AGENT
        # Lambda counts the invocations in a chain by this, and stops one that has become a loop.
        if trace := self._variables.get("_X_AMZN_TRACE_ID"):
            headers["x-amzn-trace-id"] = quote(trace, safe="=;:")
        try:
            reply = pool.request(method, target, headers, body)
        except NoReply as error:
            raise CallFailed(str(error), sent=not isinstance(error, NotSent)) from None
        # DynamoDB sends this with a refusal too, which may hold a row.
        if (claimed := reply.headers.get("x-amz-crc32")) and claimed != str(zlib.crc32(reply.body)):
            raise CallFailed("ChecksumError")
        if reply.status >= 300:
            raise operations.failure(reply)
        return result(reply)

    def _endpoint(self, service: str) -> str | None:
        named = self._variables.get(f"AWS_ENDPOINT_URL_{service.upper()}")
        return named or self._variables.get("AWS_ENDPOINT_URL")

    def _new_pool(self, service: str, bucket: str) -> HttpPool:
        url = self._endpoint(service) or url_on_aws(service, self._region, self._domain, bucket)
        return HttpPool(url, CONNECT_SECONDS, read_seconds(service), self._tls)


def url_on_aws(service: str, region: str, domain: str, bucket: str = "") -> str:
    return "https://" + ".".join(filter(None, (bucket, service, region, domain)))


def _authorities(variables: Mapping[str, str]) -> str | Path:
    """Trust the list that comes with botocore. Lambda's own takes several times as long to load."""
    botocore = find_spec("botocore")
    assert botocore and botocore.origin
    return variables.get("AWS_CA_BUNDLE") or Path(botocore.origin).with_name("cacert.pem")
