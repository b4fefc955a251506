"""Shell-style operators on a variable that is set: `${X:-d}`, `${X#p}`, `${X:1:2}` and kin."""

import re
from fnmatch import fnmatchcase

_SLICE = re.compile(r":(\d+| +-?\d+|(?=:))(?:: *(-?\d+))?")
_OPERATOR = re.compile(r"(:?[-=+?]|##?|%%?|//?|\^\^?|,,?)(.*)", re.DOTALL)


def apply(value: str, operation: str) -> str | None:
    """`value` after the operation that follows its name, or None when there is no such operation."""
    if bounds := _SLICE.fullmatch(operation):
        rest = value[int(bounds[1] or 0) :]
        return rest[: int(bounds[2])] if bounds[2] else rest
    if not (parts := _OPERATOR.fullmatch(operation)):
        return None
    operator, word = parts.groups()
    match operator:
        case ":-" | ":=":
            return value or word
        case "-" | "=" | "?":
            return value
        case ":?":
            return value or None
        case ":+" | "+":
            return word if value or operator == "+" else ""
        case "#" | "##" | "%" | "%%":
            return _trim(value, operator, word)
        case "/" | "//":
            old, _, new = word.partition("/")
            pattern = re.escape(old).replace(r"\*", ".*").replace(r"\?", ".").replace(r"\-", "-")
            pattern = re.sub(r"\\\[(\w[\w-]*)\\\]", r"[\1]", pattern)
            return re.sub(pattern, lambda _: new, value, count=int(operator == "/")) if old else value
    change = str.upper if operator[0] == "^" else str.lower
    return change(value) if len(operator) == 2 else change(value[:1]) + value[1:]


def _trim(value: str, operator: str, pattern: str) -> str:
    lengths = range(len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        if operator[0] == "#" and fnmatchcase(value[:length], pattern):
            return value[length:]
        if operator[0] == "%" and fnmatchcase(value[len(value) - length :], pattern):
            return value[: len(value) - length]
    return value
