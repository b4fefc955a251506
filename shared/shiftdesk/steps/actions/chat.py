"""`chat.completion`: on the workspace's model through control, or on the step's own provider from here."""

import secrets
import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import orjson
from urllib3 import BaseHTTPResponse

from shiftdesk.limits import MB
from shiftdesk.steps.actions import http
from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.actions.chat_dialects import PROVIDERS, Chat, Dialect, Provider
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.values import as_text
from shiftdesk.workflows.actions import CHAT_ROLES, over_chat_defaults

_TRIES = 4
_FIRST_PAUSE_SEC = 0.5
_LONGEST_PAUSE_SEC = 60
_SILENCE_SEC = 600
_REPLY_BYTES = 16 * MB


class _NoReply(StepFailed):
    """A model failed before any of its reply was printed, so another may be asked."""

    def __init__(self, message: str, *, passing: bool = False, retry_after: str = "") -> None:
        super().__init__(message)
        self.passing = passing
        self.retry_after = float(retry_after) if retry_after.isdecimal() else 0


def completion(call: Call) -> None:
    messages = _messages(call)
    if not any(map(call.has, ("provider", "base_url", "api_key_name", "model"))):
        call.print(_ask_workspace(call, {"messages": messages, **_settings(call)}))
        return
    *preferred, last = _models(call)
    for model in preferred:
        try:
            _ask_provider(model, messages)
            return
        except _NoReply as failure:
            call.warn(f"{failure.message}; trying the next model")
    _ask_provider(last, messages)


def _messages(call: Call) -> list[tuple[str, str]]:
    listed = call.options["messages"] if call.has("messages") else [{"content": call.text("prompt")}]
    if not (isinstance(listed, list) and all(isinstance(each, dict) for each in listed)):
        raise call.invalid("messages", "a list of maps with role and content")
    messages = [("system", call.text("system"))] if call.text("system") else []
    for each in listed:
        role = replace(call, options={"role": "user"} | each).choice("role", *CHAT_ROLES)
        messages.append((role, as_text(each.get("content", ""))))
    if not any(role == "user" and text.strip() for role, text in messages):
        raise StepFailed(f"{call.action}: there is no prompt or user message, or it resolved to nothing")
    return [(role, call.scope.masker.text(text)) for role, text in messages]


def _settings(call: Call) -> dict[str, float]:
    settings: dict[str, float] = {"max_tokens": call.integer("max_tokens")} if call.has("max_tokens") else {}
    for key in filter(call.has, ("temperature", "top_p")):
        if not call.text(key).replace(".", "", 1).isdecimal():
            raise call.invalid(key, "a number of 0 or more")
        settings[key] = float(call.text(key))
    return settings


def _ask_workspace(call: Call, request: dict[str, Any]) -> str:
    name, began, status = secrets.token_hex(8), time.monotonic(), "busy"
    while True:
        status, text = call.io.services.completion(name, request if status == "busy" else None)
        if status == "answered":
            return text
        if status == "failed":
            raise StepFailed(f"{call.action}: {text}")
        call.sleep(min(0.02 + (time.monotonic() - began) / 10, 2))


def _models(call: Call) -> list[Call]:
    """The call as each model of its fallback list sees it."""
    listed = call.options.get("model")
    calls = []
    for entry in listed if isinstance(listed, list) and listed else [listed]:
        own = entry if isinstance(entry, dict) else {"name": entry}
        options = over_chat_defaults(call.options, own) | {"model": own.get("name")}
        calls.append(replace(call, options=options))
    return calls


def _ask_provider(call: Call, messages: list[tuple[str, str]]) -> None:
    provider = _provider(call)
    chat = Chat(call.text("model"), messages, _settings(call), call.flag("stream"))
    path, headers, body = provider.dialect.request(chat, _key(call, provider))
    if call.text("provider").lower() == "openai" and not call.text("base_url") and "max_tokens" in body:
        # OpenAI's newer models refuse the old name, and most compatible servers do not know the new one.
        body["max_completion_tokens"] = body.pop("max_tokens")
    base = call.text("base_url").rstrip("/") or provider.base_url
    url = (base.removesuffix("/v1") if path.startswith("/v1/") else base) + path
    request = replace(call, options={"method": "POST", "url": url, "headers": headers, "body": body})
    for tries in range(1, _TRIES + 1):
        try:
            _exchange(request, provider.dialect)
            return
        except _NoReply as failure:
            if not failure.passing or tries == _TRIES or failure.retry_after > _LONGEST_PAUSE_SEC:
                raise _NoReply(f"{call.action}: {chat.model}: {failure.message}") from None
            call.sleep(failure.retry_after or _FIRST_PAUSE_SEC * 2 ** (tries - 1))


def _provider(call: Call) -> Provider:
    if not (call.text("model") and (call.text("provider") or call.text("base_url"))):
        raise StepFailed(
            f"{call.action}: give with.model together with with.provider or with.base_url; "
            "or none of them and no api_key_name, for the workspace's model"
        )
    return PROVIDERS[call.choice("provider", *PROVIDERS) if call.text("provider") else "local"]


def _key(call: Call, provider: Provider) -> str:
    name = call.text("api_key_name") or provider.key_variable
    found = call.scope.variables.get(name)
    key = found.text.strip() if found else ""
    # A server of one's own may need no key.
    if name and not key and (call.text("api_key_name") or not call.text("base_url")):
        raise _NoReply(f"{call.action}: the variable {name} holds no key: declare it under secrets")
    return key


def _exchange(request: Call, dialect: Dialect) -> None:
    printed = False
    try:
        with http.send(request, request.timeout("timeout", _SILENCE_SEC)) as response:
            if response.status != 200:
                raise _NoReply(
                    f"HTTP {response.status}: {_cause(response.read(MB))}",
                    passing=response.status in (408, 429) or response.status >= 500,
                    retry_after=response.headers.get("Retry-After", ""),
                )
            streams = "text/event-stream" in response.headers.get("Content-Type", "")
            for piece in (_pieces if streams else _whole)(response, dialect):
                request.write(piece.encode(errors="replace"))
                printed = printed or bool(piece)
    except (http.Unreachable, _NoReply) as failure:
        if printed:
            raise StepFailed(f"{request.action}: the reply broke off: {failure.message}") from None
        raise failure if isinstance(failure, _NoReply) else _NoReply(failure.message, passing=True) from None
    request.print("")


def _whole(body: BaseHTTPResponse, dialect: Dialect) -> Iterator[str]:
    data = body.read(_REPLY_BYTES)
    try:
        text = dialect.text(orjson.loads(data))
    except (ValueError, LookupError, TypeError, AttributeError):
        raise _NoReply(f"the answer holds no reply: {_cause(data)}") from None
    yield text


def _pieces(body: BaseHTTPResponse, dialect: Dialect) -> Iterator[str]:
    ended, pending = False, b""
    while chunk := body.read1(MB):
        *lines, pending = (pending + chunk).split(b"\n")
        for data in (line[5:].strip() for line in lines if line.startswith(b"data:")):
            if data == b"[DONE]":
                return
            event = orjson.loads(data)
            if "error" in event:
                raise _NoReply(_cause(data), passing=True)
            ended = ended or dialect.is_last(event)
            yield dialect.piece(event)
    if not ended:
        raise _NoReply("the stream ended early", passing=True)


def _cause(body: bytes) -> str:
    try:
        return str(orjson.loads(body)["error"]["message"])[:500]
    except (ValueError, LookupError, TypeError):
        return body[:500].decode(errors="replace")


ACTIONS = {"chat.completion": completion}
