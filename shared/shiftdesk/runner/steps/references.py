"""Replaces `${...}` references in text, in one pass: what is inserted is never read again.

This is also where values stay values. Every insertion goes through `_Expansion._checked`, which
refuses a non-author's value where it would become code.
"""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

from msgspec import Struct

from shiftdesk.base.cache import cached_property
from shiftdesk.base.codec import Record
from shiftdesk.language.quoting import Quoting
from shiftdesk.runner.steps import operators
from shiftdesk.runner.steps.failures import StepFailed, UnsafeValue
from shiftdesk.runner.steps.values import as_json

NAMESPACES = frozenset({"params", "env", "consts", "steps", "context", "foreach"})

# An operator's word may hold references itself, as in `${X:-${Y}}`.
_WITH_OPERATOR = r"\w++[-:=+#%/](?:[^{}$\n]|\$\{[^{}$\n]*+\}|\$){1,200}+"
_REFERENCE = re.compile(rf"(?<!\\)(\\*)\$(?:\{{([^{{}}$]+|{_WITH_OPERATOR})\}}|([A-Za-z_]\w*|\d))", re.ASCII)
_DOLLAR = re.compile(r"(?<!\\)\\*\$")
_PLAIN_NAME = re.compile(r"\w[\w.-]*")
_WHOLE_REFERENCE = re.compile(r"\$\{[^{}]*\}|\$\w+")
_MORE_DIGITS = re.compile(r"[.,]?\d")
_NAME_AND_REST = re.compile(r"(#?)(\w*)(.*)", re.ASCII | re.DOTALL)
# An apostrophe, as in "it's", opens nothing.
_QUOTED = re.compile(r""""[^"\n]*"|(?<!\w)'[^']*'""")
# In a program a letter may come first, as in Python's f'…', and an open quote ends with its line.
_PROGRAM_STRING = re.compile(
    r'''"""(?s:\\.|(?!""").)*+(?:""")?|''' r""""(?:\\.|[^"\\\n])*+"?|'(?:\\.|[^'\\\n])*+'?"""
)
# A program's string may be code for another, with a `$1` of its own: SQL's placeholder, or awk's field.
_SQL = re.compile(r"(?i)\b(?:select|insert|update|delete|where|values|call)\b")
_PLACEHOLDER = re.compile(r"(?i)(?:[=<>(,]|\b(?:select|i?like|between|limit|offset))\s*+\$\d")
_AWK = re.compile(r"\b(?:[gmn]?awk|perl)\b|\{\s*+printf?\b")
_SPECIAL_IN_DOUBLE_QUOTES = re.compile(r'[\\"$`]')
# A line that only prints. Any other command may read a quoted string as code: `sh -c`, `ssh`, `psql`.
_ONLY_PRINTS = re.compile(r"[ \t]*(?:echo|printf)[ \t][^|;&`()\n]*(?:>&2)?[ \t]*(?<!\\)$", re.MULTILINE)


class Value(NamedTuple):
    text: str
    origin: str = ""  # The non-author's parameter or input that it may derive from.
    at_home: bool = False  # An author wrote its `~/`, which a shell may get as the home directory.
    sent: bool = False  # A non-author may have chosen some of it, however harmless it is to a shell.


Lookup = Callable[[str, str], Value | None]
"""It takes a name and the path after it, which is empty or starts with `.` or `[`."""


class Use(Record, frozen=True):
    """What a text is about to become."""

    code: str = ""  # Its name in a refusal. Empty for plain data, which takes any value.
    instead: str = ""  # How to pass a value there safely; `{name}` is the value's variable.
    has_variables: bool = False  # The program reads `$X` for itself.
    posix: bool = False
    positional: bool = False  # The program has no `$1`, so that is filled in for it.
    one_line: bool = False
    setting: bool = False  # It decides what a container is, or may reach.
    own_names: Collection[str] = ()  # As `$name`, these are the program's own and no references.
    fence: Callable[[str], str] | None = None  # It marks a non-author's value as data, for a model.


TEXT = Use()
_QUOTE_IT = 'read it as the quoted variable "${name}"'
SCRIPT = Use("command text", _QUOTE_IT, has_variables=True, posix=True)
LINE = Use("command text", _QUOTE_IT, has_variables=True, posix=True, one_line=True)
PROGRAM = Use("program text", "read the environment variable {name}", has_variables=True, positional=True)
COMMAND = Use("command text", 'pass it as an argument of its own, or use `run` with "${name}"')
SETTING = Use("a setting", "list the parameter's values in `enum`", setting=True)


def is_harmless(text: str, also: str = "") -> bool:
    """Return whether a shell reads `text` as a single plain word."""
    allowed = "._-/:@,=+" + also
    return all(each in allowed or unicodedata.category(each)[0] in "LMN" for each in set(text))


def expand(text: str, lookup: Lookup, use: Use = TEXT) -> Value:
    """Replace every reference in `text` that can be resolved. The others stay as written."""
    if "$" not in text:
        return Value(text)
    expansion = _Expansion(text, lookup, use)
    return Value(expansion.between(0, len(text)), expansion.origin, sent=expansion.sent)


class _Expansion(Struct, dict=True):
    text: str
    lookup: Lookup
    use: Use
    origin: str = ""
    sent: bool = False

    def between(self, start: int, end: int) -> str:
        pieces = []
        for match in _REFERENCE.finditer(self.text, start, end):
            pieces += [self.text[start : match.start()], self._replace(match)]
            start = match.end()
        return "".join([*pieces, self.text[start:end]])

    def _replace(self, match: re.Match[str]) -> str:
        backslashes, braced, bare = match.groups()
        if bare in self.use.own_names:
            return match[0]
        counted, name, rest = _NAME_AND_REST.findall(braced or bare)[0]
        namespaced = bool(braced) and name in NAMESPACES and (rest[:1] == "." or braced == "params")
        escaped = len(backslashes) % 2 == 1
        if namespaced and escaped:
            return match[0][1:]
        start, end = match.span()
        positional = self._is_positional(name, bare, start, end)
        quoted = (
            bool(braced or positional) and self.text[start - 1 : start] == '"' == self.text[end : end + 1]
        )
        quoted = quoted and not (namespaced or backslashes)
        if "$" in rest and not escaped:
            rest = self.between(match.end(2) - len(rest), match.end(2))
        if namespaced or rest[:1] in (".", "["):
            value = None if counted else self.lookup(name, rest)
        elif self._keeps_variable(start, quoted and not (rest or counted), positional):
            value = None
        else:
            value = self._variable(name, rest, bool(counted))
        if escaped:
            return match[0][1:] if self._drops_backslash(start, value) else match[0]
        if value is None:
            return f"{backslashes}${{{counted}{name}{rest}}}" if braced else match[0]
        text = self._checked(value, start)
        if quoted:
            return self._escaped(text, start)
        if self.use.one_line and ("\n" in text or "\r" in text):
            raise StepFailed(
                f"{match[0]} adds a line break to a one-line command: read the value as a quoted variable"
            )
        return backslashes + text

    def _is_positional(self, name: str, bare: str | None, start: int, end: int) -> bool:
        if not (self.use.positional and name.isdigit()):
            return False
        # `$100` and `$1.50` are prices.
        return not (bare and (_MORE_DIGITS.match(self.text, end) or start in self._in_other_code))

    def _drops_backslash(self, start: int, value: Value | None) -> bool:
        """A shell drops it for itself, and to another program it may mean something else."""
        if self.use.has_variables:
            return value is not None and not self.use.posix
        return value is not None or start not in self._single_quoted

    def _keeps_variable(self, start: int, quoted: bool, positional: bool) -> bool:
        if positional or not self.use.has_variables:
            return start in self._single_quoted
        # Where the shell itself expands "${X}", it gives the exact value with no escaping to go wrong.
        return not quoted or (self.use.posix and self._quoting.at(start) == "double")

    def _variable(self, name: str, operation: str, counted: bool) -> Value | None:
        value = None if name == "params" else self.lookup(name, "")
        if value is None or not (operation or counted):
            return value
        text = str(len(value.text)) if counted else operators.apply(value.text, operation)
        return None if text is None else Value(text, value.origin, sent=value.sent)

    def _escaped(self, text: str, start: int) -> str:
        if self.use.posix and self._quoting.at(start) == "double":
            return _SPECIAL_IN_DOUBLE_QUOTES.sub(r"\\\g<0>", text)
        return as_json(text)[1:-1]

    def _checked(self, value: Value, start: int) -> str:
        self.origin, self.sent = self.origin or value.origin, self.sent or value.sent
        if value.sent and self.use.setting and not self._only_completes(value.text, start):
            raise UnsafeValue(
                f'"{self.text}" would be chosen by a value that may come from someone who may not author '
                "workflows. There such a value can only be a plain name after the workflow's own text, as in "
                "app:${tag} or ./days/${day}. To offer other choices, list them in the parameter's `enum`."
            )
        if value.origin and self.use.code and not is_harmless(value.text, self._also_harmless(start)):
            name = value.origin if value.origin.isidentifier() or value.origin.isdigit() else "x"
            raise UnsafeValue(
                f'A value from "{value.origin}" has shell syntax and would become {self.use.code}, and '
                "its sender may not author workflows. Send only letters, digits and ._-/:@,=+ or have "
                f"the workflow {self.use.instead.format(name=name)}."
            )
        return self.use.fence(value.text) if self.use.fence and (value.sent or value.origin) else value.text

    def _only_completes(self, name: str, start: int) -> bool:
        written = _WHOLE_REFERENCE.sub("", self.text[:start])
        return bool(written and "$" not in written and _PLAIN_NAME.fullmatch(name))

    def _also_harmless(self, start: int) -> str:
        """A space does nothing in a quoted string that is only printed."""
        inside_quotes = self.use.posix and self._quoting.at(start) in ("single", "double")
        line_start = self.text.rfind("\n", 0, start) + 1
        continued = self.text.endswith("\\\n", 0, line_start) or self._quoting.at(line_start) != "none"
        return " " if inside_quotes and not continued and _ONLY_PRINTS.match(self.text, line_start) else ""

    @cached_property
    def _quoting(self) -> Quoting:
        return Quoting(self.text)

    @cached_property
    def _single_quoted(self) -> set[int]:
        strings = _PROGRAM_STRING if self.use.positional else _QUOTED
        return _dollars(span for span in strings.finditer(self.text) if span[0][0] == "'")

    @cached_property
    def _in_other_code(self) -> set[int]:
        return _dollars(
            span
            for span in _PROGRAM_STRING.finditer(self.text)
            if _AWK.search(span[0]) or (_SQL.search(span[0]) and _PLACEHOLDER.search(span[0]))
        )


def _dollars(spans: Iterable[re.Match[str]]) -> set[int]:
    return {span.start() + inner.start() for span in spans for inner in _DOLLAR.finditer(span[0])}
