"""What an action works with: its resolved `with`, typed, and the step's output."""

import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

from shiftdesk.limits import MB
from shiftdesk.steps.attempt import Io
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.process import Sink, Supervision
from shiftdesk.steps.scope import Scope
from shiftdesk.steps.values import as_record, as_text
from shiftdesk.workflows import durations

CHUNK_BYTES = 1 * MB


@dataclass
class Call:
    """A reference resolves to text, so every reader also takes its type written as text."""

    action: str
    options: dict[str, Any]
    scope: Scope
    watch: Supervision
    io: Io
    values: dict[str, Any] = field(default_factory=dict)  # Becomes `${id.outputs.…}`.
    wake_at: float | None = None  # Set by an action that has only to wait until then.

    def has(self, key: str) -> bool:
        return self.options.get(key) is not None

    def text(self, key: str, default: str = "") -> str:
        return as_text(self.options[key]) if self.has(key) else default

    def texts(self, key: str) -> list[str]:
        value = self.options.get(key) or []
        return [as_text(item) for item in (value if isinstance(value, list) else [value])]

    def choice(self, key: str, *choices: str) -> str:
        """One of `choices`, by default the first."""
        value = self.text(key, choices[0]).lower()
        if value not in choices:
            raise self.invalid(key, f"one of {', '.join(choices)}")
        return value

    def flag(self, key: str, default: bool = False) -> bool:
        return self.choice(key, "true", "false") == "true" if self.has(key) else default

    def integer(self, key: str, default: int = 0) -> int:
        text = self.text(key, str(default))
        if not text.isdecimal():
            raise self.invalid(key, "a whole number of 0 or more")
        return int(text)

    def seconds(self, key: str, default: float = 0) -> float:
        """A number of seconds, or a duration such as `200ms`."""
        text = self.text(key, str(default))
        return float(text) if text.replace(".", "", 1).isdecimal() else durations.seconds(text)

    def timeout(self, key: str, default: float = 0) -> float | None:
        """The option's seconds, or those left to the step if fewer. None is no limit."""
        seconds = min(self.seconds(key, default) or math.inf, self.watch.remaining + 0.01)
        return None if seconds == math.inf else seconds

    def mapping(self, key: str) -> dict[str, Any]:
        value = self.options.get(key) or {}
        if not isinstance(value, dict):
            raise self.invalid(key, "a map")
        return value

    def path(self, key: str) -> Path:
        # An empty path would mean the working directory, which is not what an empty variable asks for.
        if not self.text(key):
            raise self.invalid(key, "a path")
        return self.scope.path(self.text(key))

    def invalid(self, key: str, wanted: str) -> StepFailed:
        return StepFailed(f'{self.action}: with.{key} must be {wanted}, not "{self.text(key)}"')

    def write(self, data: bytes) -> None:
        self.watch.check()
        self.watch.stdout(data)

    def print(self, text: str) -> None:
        self.write(f"{text}\n".encode(errors="replace"))

    def warn(self, text: str) -> None:
        self.watch.check()
        self.watch.stderr(f"{text}\n".encode(errors="replace"))

    def report(self, **facts: Any) -> None:
        """Prints the action's result as a line of JSON."""
        self.print(as_record({"operation": self.action.partition(".")[2], **facts}))

    def sleep(self, seconds: float) -> None:
        woken = threading.Event()
        with self.watch.cancel.listening(lambda _: woken.set()):
            woken.wait(min(seconds, self.watch.remaining))
        self.watch.check()

    def copy(self, source: IO[bytes], sink: Sink) -> None:
        while chunk := source.read(CHUNK_BYTES):
            self.watch.check()
            sink(chunk)

    @contextmanager
    def output(self, key: str) -> Iterator[Sink]:
        """The file that this option names, or else stdout."""
        if not self.text(key):
            yield self.write
            return
        path = self.path(key)
        path.parent.mkdir(parents=True, exist_ok=True)
        with self.replacing(path.resolve()) as file:
            yield file.write

    @contextmanager
    def replacing(self, path: Path, mode: int | None = None) -> Iterator[IO[bytes]]:
        """A new file that takes the place of `path` once it is whole, so a failure loses nothing."""
        if path.exists() and not (path.is_file() or path.is_dir()):
            with path.open("wb") as device:
                yield device
            return
        partial = path.with_name(f".partial-{os.urandom(6).hex()}")
        try:
            with partial.open("xb") as file:
                if mode is not None or path.is_file():
                    partial.chmod(path.stat().st_mode if mode is None else mode)
                yield file
            self.watch.check()
            partial.replace(path)
        except OSError as error:
            if error.filename == str(partial):
                error.filename = str(path)
            raise
        finally:
            partial.unlink(missing_ok=True)
