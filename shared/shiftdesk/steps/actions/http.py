"""`http.request`."""

import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any
from urllib.parse import unquote, urlencode

import urllib3
from urllib3 import exceptions

from shiftdesk.limits import FILE_BYTES, MB
from shiftdesk.steps.actions.call import CHUNK_BYTES, Call
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.values import as_record, as_text, parse_json

_CONNECT_SEC = 30
_REDIRECTS = 10
# These say nothing about the caller. Any other header may hold a credential meant for the first host.
_FORWARDED_HEADERS = frozenset({"accept", "accept-language", "content-type", "range", "user-agent"})


class Unreachable(StepFailed):
    """No whole response came."""


def request(call: Call) -> None:
    timeout = call.timeout("timeout")
    deadline = timeout and time.monotonic() + timeout
    as_object = call.flag("json") or call.choice("format", "text", "json") == "json"
    with send(call, timeout) as response:
        succeeded = 200 <= response.status < 300
        status = f"{response.status} {response.reason or ''}".strip()
        headers = {name.title(): response.headers.getlist(name) for name in sorted(response.headers)}
        body = _chunks(call, response, deadline)
        saves_body = succeeded and bool(call.text("output"))
        if call.flag("debug"):
            call.warn(f"{call.text('method').upper()} {_shown(call.text('url'))}: {status}")
        if not as_object and not (succeeded and call.flag("silent")):
            call.print(
                "\n".join([status, *(f"{name}: {each}" for name in headers for each in headers[name])])
            )
        if saves_body or not as_object:
            with call.output("output" if saves_body else "") as sink:
                for chunk in body:
                    sink(chunk)
        if as_object:
            content = {"output": call.text("output")} if saves_body else {"body": _parsed(body)}
            call.print(as_record({"status_code": response.status, "headers": headers, **content}))
    if not succeeded:
        raise StepFailed(f"{_shown(call.text('url'))} answered {status}")


@contextmanager
def send(call: Call, timeout: float | None) -> Iterator[urllib3.BaseHTTPResponse]:
    """Sends the request that the call's options describe, once. The response's body is still unread."""
    url = _url(call)
    headers = urllib3.HTTPHeaderDict(
        {name: as_text(value) for name, value in call.mapping("headers").items()}
    )
    body, content_type = _body(call)
    if content_type and (call.has("files") or "content-type" not in headers):
        headers["Content-Type"] = content_type
    if url.auth:
        headers.setdefault(
            "Authorization", urllib3.make_headers(basic_auth=unquote(url.auth))["authorization"]
        )
    private = {name.lower() for name in headers} - _FORWARDED_HEADERS
    verify = not call.flag("skip_tls_verify")
    try:
        with (
            urllib3.PoolManager(ssl_context=_tls(verify), cert_reqs=_tls(verify).verify_mode) as pool,
            pool.urlopen(
                call.text("method", "GET").upper(),
                url._replace(auth=None).url,
                body=body,
                headers=headers,
                timeout=urllib3.Timeout(connect=timeout or _CONNECT_SEC, read=timeout),
                retries=urllib3.Retry(
                    total=None,
                    connect=0,
                    read=0,
                    other=0,
                    redirect=_REDIRECTS,
                    respect_retry_after_header=False,
                    remove_headers_on_redirect=private,
                ),
                preload_content=False,
            ) as response,
        ):
            yield response
    except exceptions.HTTPError as error:
        reason = error.reason if isinstance(error, exceptions.MaxRetryError) else error
        raise Unreachable(f"{_shown(url.url)}: {(reason and reason.__cause__) or reason}") from None


def _url(call: Call) -> urllib3.util.Url:
    try:
        url = urllib3.util.parse_url(call.text("url"))
    except exceptions.LocationParseError:
        url = urllib3.util.Url()
    if url.scheme not in ("http", "https") or not url.host:
        raise call.invalid("url", "an http or https address")
    return url._replace(query="&".join(filter(None, [url.query, urlencode(_pairs(call, "query"))])) or None)


def _shown(url: str) -> str:
    """Without the parts that may hold a credential."""
    return urllib3.util.parse_url(url)._replace(auth=None, query=None).url


def _pairs(call: Call, key: str) -> list[tuple[str, str]]:
    listed = {name: held if isinstance(held, list) else [held] for name, held in call.mapping(key).items()}
    return [(name, as_text(value)) for name, values in listed.items() for value in values]


def _body(call: Call) -> tuple[bytes | None, str]:
    """The body and its default content type."""
    if call.has("body") and (call.has("form") or call.has("files")):
        raise StepFailed(f"{call.action}: with.body cannot stand beside with.form or with.files")
    if call.has("files"):
        paths = [(name, call.scope.path(path)) for name, path in _pairs(call, "files")]
        if sum(path.stat().st_size for _, path in paths) > FILE_BYTES:
            raise StepFailed(f"{call.action}: with.files pass the limit of {FILE_BYTES // MB} MB")
        files = [(name, (path.name, path.read_bytes())) for name, path in paths]
        return urllib3.encode_multipart_formdata([*_pairs(call, "form"), *files])
    if call.has("form"):
        return urlencode(_pairs(call, "form")).encode(), "application/x-www-form-urlencoded"
    if call.has("body"):
        is_text = isinstance(call.options["body"], str)
        return call.text("body").encode(), "text/plain; charset=utf-8" if is_text else "application/json"
    return None, ""


def _chunks(call: Call, response: urllib3.BaseHTTPResponse, deadline: float | None) -> Iterator[bytes]:
    while chunk := response.read1(CHUNK_BYTES, decode_content=True):
        call.watch.check()
        if deadline and time.monotonic() > deadline:
            raise Unreachable(f"{_shown(call.text('url'))}: timed out while sending its response")
        yield chunk


def _parsed(chunks: Iterator[bytes]) -> Any:
    body = bytearray()
    for chunk in chunks:
        body += chunk
        if len(body) > FILE_BYTES:
            raise StepFailed(f"the response passes the limit of {FILE_BYTES // MB} MB: save it with.output")
    text = body.decode(errors="replace")
    try:
        return parse_json(text)
    except ValueError:
        return text


@cache
def _tls(verify: bool) -> ssl.SSLContext:
    """Loading the trusted certificates takes longer than most requests, so it is done once."""
    context = ssl.create_default_context()
    if not verify:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


ACTIONS = {"http.request": request}
