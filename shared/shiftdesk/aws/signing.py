"""Signature Version 4, for requests whose path, query and headers are in canonical form already."""

import hashlib
import hmac
import time
from functools import lru_cache
from typing import NamedTuple


class Credentials(NamedTuple):
    access_key: str
    secret_key: str
    token: str | None = None


def signed(
    credentials: Credentials,
    region: str,
    service: str,
    method: str,
    target: str,
    headers: dict[str, str],
    body_digest: str,
) -> dict[str, str]:
    """Return the headers, whose names are in lower case, with those that sign all of them."""
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    headers = headers | {"x-amz-date": now}
    if credentials.token:
        headers["x-amz-security-token"] = credentials.token
    names = sorted(headers)
    listed, lines = ";".join(names), "".join(f"{name}:{headers[name]}\n" for name in names)
    path, _, query = target.partition("?")
    request = hashlib.sha256(f"{method}\n{path}\n{query}\n{lines}\n{listed}\n{body_digest}".encode())
    scope = f"{now[:8]}/{region}/{service}/aws4_request"
    claim = f"AWS4-HMAC-SHA256\n{now}\n{scope}\n{request.hexdigest()}".encode()
    signature = hmac.digest(_key(credentials.secret_key, scope), claim, "sha256").hex()
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={credentials.access_key}/{scope}, "
        f"SignedHeaders={listed}, Signature={signature}"
    )
    return headers


@lru_cache(maxsize=16)
def _key(secret_key: str, scope: str) -> bytes:
    key = f"AWS4{secret_key}".encode()
    for part in scope.split("/"):
        key = hmac.digest(key, part.encode(), "sha256")
    return key
