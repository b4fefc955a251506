"""Hides secrets in what people see: logs, errors and outputs."""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any
from urllib.parse import quote, quote_plus

MASK = b"*******"

# Lines of a multi-line secret are hidden one by one, but not those as plain as a JSON file's braces.
_SHORTEST_LINE = 6
_LARGEST_EXIT_CODE = 255


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        spellings = {spelling.encode() for secret in secrets for spelling in _spellings(secret)}
        self.spellings = sorted(spellings, key=len, reverse=True)
        self.pattern = re.compile(b"|".join(map(re.escape, self.spellings)))

    def text(self, text: str) -> str:
        if not self.spellings:
            return text
        return self.pattern.sub(MASK, text.encode(errors="replace")).decode()

    def value(self, value: Any) -> Any:
        """A nested value with its strings masked, and any number that spells a secret such as a PIN."""
        if isinstance(value, dict):
            return {self._key(key): self.value(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.value(item) for item in value]
        if isinstance(value, int) and value > _LARGEST_EXIT_CODE and str(value).encode() in self.spellings:
            return MASK.decode()
        return self.text(value) if isinstance(value, str) else value

    def _key(self, key: str) -> str:
        """Keys are mostly names, which a very short secret is part of by chance."""
        found = self.pattern.findall(key.encode(errors="replace"))
        return self.text(key) if any(len(each) >= _SHORTEST_LINE for each in found) else key


def _spellings(secret: str) -> set[str]:
    """The secret as programs commonly print it: whole, trimmed, inside JSON or a URL, or line by line."""
    bare = secret.strip()
    if not bare:
        return set()
    lines = {line.strip() for line in bare.splitlines()}
    escaped = {json.dumps(bare, ensure_ascii=ascii_only)[1:-1] for ascii_only in (True, False)}
    encoded = {quote(bare, safe=""), quote_plus(bare)}
    return {bare} | escaped | encoded | {line for line in lines if len(line) >= _SHORTEST_LINE}


class MaskedStream:
    """Masks bytes that arrive in pieces. It holds back only an ending that may begin a secret."""

    def __init__(self, masker: Masker, sink: Callable[[bytes], object]) -> None:
        self._masker = masker
        self._sink = sink
        self._held = b""

    def write(self, chunk: bytes) -> None:
        data = self._held + chunk
        undecided = self._undecided_from(data, 0)
        pieces, done = [], 0
        for match in self._masker.pattern.finditer(data):
            if match.start() >= undecided:
                break
            pieces += [data[done : match.start()], MASK]
            done = match.end()
            if done > undecided:
                undecided = self._undecided_from(data, done)
        self._held = data[undecided:]
        if ready := b"".join([*pieces, data[done:undecided]]):
            self._sink(ready)

    def close(self) -> None:
        held, self._held = self._held, b""
        if held:
            self._sink(self._masker.pattern.sub(MASK, held))

    def _undecided_from(self, data: bytes, start: int) -> int:
        earliest = len(data)
        for secret in self._masker.spellings:
            at = data.find(secret[0], max(start, len(data) - len(secret) + 1), earliest)
            while at >= 0 and not secret.startswith(data[at:]):
                at = data.find(secret[0], at + 1, earliest)
            if at >= 0:
                earliest = at
        return earliest
