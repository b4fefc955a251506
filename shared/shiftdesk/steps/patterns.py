"""The patterns of `expected` and `continue_on.output`: plain text, or a regular expression after `re:`."""

import re

from shiftdesk.steps.failures import StepFailed

_POSIX_CLASSES = {
    "[:alnum:]": "a-zA-Z0-9",
    "[:alpha:]": "a-zA-Z",
    "[:digit:]": "0-9",
    "[:lower:]": "a-z",
    "[:space:]": r"\s",
    "[:upper:]": "A-Z",
    "[:xdigit:]": "0-9a-fA-F",
}


def compile_pattern(pattern: str, *, whole_line: bool) -> re.Pattern[str]:
    """Something to `search` one line with."""
    if not pattern.startswith("re:"):
        return re.compile(rf"\A{re.escape(pattern)}\Z" if whole_line else re.escape(pattern))
    try:
        return re.compile(
            re.sub(r"\[:\w+:\]", lambda name: _POSIX_CLASSES.get(name[0], name[0]), pattern[3:])
        )
    except re.error as error:
        raise StepFailed(f'"{pattern}" is not a regular expression: {error}') from None
