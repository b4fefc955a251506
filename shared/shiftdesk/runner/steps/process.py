"""Runs one program in a process group of its own, streams what it prints, and stops it on request."""

import math
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from io import FileIO
from pathlib import Path

from shiftdesk.base.codec import Record, replace
from shiftdesk.base.limits import MB
from shiftdesk.runner import memory
from shiftdesk.runner.steps import lambda_shell
from shiftdesk.runner.steps.failures import Exited, StepFailed, Stopped, TimedOut

Listener = Callable[[int], object]
Sink = Callable[[bytes], object]
# No pipe holds more, so one read after the program's exit gets all that it wrote, however slow the sink.
_CHUNK_BYTES = 1 * MB
# How long a pipe that outlives the program is read, for the last words of a `tee` or the like.
_LINGER_SEC = 0.2
_LONGEST_POLL_SEC = 3600
_kills = memory.Kills()


class Cancel:
    """One per step. Whatever the step is blocked in listens for the signal to pass on."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._signal = 0
        self._listeners: list[Listener] = []
        self._leftovers: list[int] = []
        self.too_late = False
        """Whether the work is over, and its result waits to be taken. A stop does not undo that."""
        self.peak_mb = 0
        """The most memory that any of the step's ended processes had, as `memory.peak_mb` counts it."""
        self.polling = False
        """Whether the step only looks for something again and again, which another runner can go on with."""
        self.gives_way_within = -math.inf
        """Such a step leaves off once no more than these seconds of its timeout are left."""

    @property
    def stopped(self) -> bool:
        return bool(self._signal)

    def stop(self, signal_name: str = "SIGTERM", grace_sec: float = 5) -> None:
        """Sends the signal to the step's processes now, and SIGKILL after the grace period."""
        self._send(signal.Signals[signal_name])
        timer = threading.Timer(grace_sec, self._send, [signal.SIGKILL])
        timer.daemon = True
        timer.start()

    def kill_leftovers(self) -> None:
        """Kills what the step left running in the background."""
        groups, self._leftovers = self._leftovers, []
        for group in groups:
            signal_group(group, signal.SIGKILL)

    def has_leftovers(self) -> bool:
        return any(signal_group(group, 0) for group in self._leftovers)

    def leave_running(self, group: int) -> None:
        self._leftovers.append(group)

    @contextmanager
    def listening(self, listener: Listener) -> Iterator[None]:
        with self._lock:
            self._listeners.append(listener)
            if self._signal:
                listener(self._signal)
        try:
            yield
        finally:
            with self._lock:
                self._listeners.remove(listener)

    def _send(self, number: int) -> None:
        with self._lock:
            self._signal = number
            for listener in self._listeners:
                listener(number)
            if number == signal.SIGKILL:
                self.kill_leftovers()


def signal_group(group: int, number: int) -> bool:
    """Return whether the process group still had a member to signal."""
    # macOS answers EPERM for a group that holds only zombies.
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
        return True
    return False


class Supervision(Record, frozen=True):
    """Where output goes, and what ends the work early."""

    stdout: Sink
    stderr: Sink
    cancel: Cancel
    timeout_sec: float = 0
    deadline: float = math.inf  # On the monotonic clock.

    @property
    def remaining(self) -> float:
        return max(0, self.deadline - time.monotonic())

    def check(self) -> None:
        """Raises once the work should end."""
        if self.cancel.stopped:
            raise Stopped
        if not self.remaining:
            raise TimedOut(self.timeout_sec)


def run_process(
    argv: Sequence[str], env: Mapping[bytes, bytes], cwd: Path, watch: Supervision, stdin: str = os.devnull
) -> None:
    """Returns when the program exits with 0, and raises StepFailed otherwise. `stdin` is a file."""
    watch.check()
    errors = _Errors(watch.stderr)
    watch = replace(watch, stdout=errors if watch.stdout is watch.stderr else watch.stdout, stderr=errors)
    with _kills.during_program() as memory_ran_out, ExitStack() as cleanup:
        with FileIO(stdin) as source:
            process, pipes = _start(argv, env, cwd, watch, source.fileno())
        cleanup.callback(_abandon, pipes)
        try:
            with watch.cancel.listening(partial(signal_group, process.pid)):
                exited = _exit_descriptor(process)
                cleanup.callback(os.close, exited)
                if not (in_time := _pump(pipes, watch.deadline, exited)):
                    signal_group(process.pid, signal.SIGKILL)
                code = _reap(process, watch.cancel)
                _pump(pipes, time.monotonic() + _LINGER_SEC)
                if not in_time:
                    raise TimedOut(watch.timeout_sec)
        except BaseException:
            signal_group(process.pid, signal.SIGKILL)
            process.wait()
            raise
    if signal_group(process.pid, 0):
        watch.cancel.leave_running(process.pid)
    exit_code = code if code >= 0 else 128 - code
    if watch.cancel.stopped:
        raise Stopped(exit_code)
    if exit_code == 128 + signal.SIGKILL and memory_ran_out():
        raise StepFailed(f"exit status {exit_code}: it was killed when memory ran out", exit_code)
    if code:
        raise Exited(exit_code)
    if errors.skipped_work:
        raise StepFailed(lambda_shell.UNOPENED)


def _reap(process: "subprocess.Popen[bytes]", cancel: Cancel) -> int:
    """Wait as `Popen.wait` does, which does not tell what the process used."""
    try:
        _, status, usage = os.wait4(process.pid, 0)
    except ChildProcessError:
        # Where there is no pidfd, the thread that waits has reaped it.
        return process.wait()
    cancel.peak_mb = max(cancel.peak_mb, memory.peak_mb(usage))
    process.returncode = code = os.waitstatus_to_exitcode(status)
    return code


class _Errors:
    """Passes on a program's stderr, and notes whether a shell said that it left work undone."""

    def __init__(self, sink: Sink) -> None:
        self._sink = sink
        self.skipped_work = False

    def __call__(self, chunk: bytes) -> None:
        self.skipped_work |= lambda_shell.skipped_work(chunk)
        self._sink(chunk)


def _start(
    argv: Sequence[str], env: Mapping[bytes, bytes], cwd: Path, watch: Supervision, stdin: int
) -> tuple["subprocess.Popen[bytes]", dict[int, Sink]]:
    if not cwd.is_dir():
        cwd.mkdir(parents=True, exist_ok=True)
    (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
    # One pipe keeps the order in which a program wrote to a merged log.
    errors_to = stdout_end if watch.stderr is watch.stdout else stderr_end
    try:
        # No preexec_fn, so that Popen can use vfork.
        process = subprocess.Popen(
            argv,
            executable=lambda_shell.instead_of(argv[0]),
            stdin=stdin,
            stdout=stdout_end,
            stderr=errors_to,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
    except (OSError, ValueError) as error:
        os.close(stdout)
        os.close(stderr)
        reason = error.strerror if isinstance(error, OSError) else error
        exit_code = 127 if isinstance(error, FileNotFoundError) else 126
        raise StepFailed(f'cannot start "{argv[0]}": {reason}', exit_code) from None
    finally:
        os.close(stdout_end)
        os.close(stderr_end)
    return process, {stdout: watch.stdout, stderr: watch.stderr}


def _exit_descriptor(process: "subprocess.Popen[bytes]") -> int:
    """Return a descriptor that becomes readable when the process exits."""
    if pidfd_open := getattr(os, "pidfd_open", None):
        with suppress(OSError):
            return int(pidfd_open(process.pid))
    # macOS, and sandboxes that filter the call.
    readable, writable = os.pipe()

    def close_on_exit() -> None:
        process.wait()
        os.close(writable)

    threading.Thread(target=close_on_exit, daemon=True).start()
    return readable


def _pump(pipes: dict[int, Sink], deadline: float, exited: int | None = None) -> bool:
    """Copies output until `exited` is readable or, without it, every pipe ends. False at the deadline."""
    poller = select.poll()
    for descriptor in pipes if exited is None else (*pipes, exited):
        poller.register(descriptor, select.POLLIN)
    while pipes or exited is not None:
        remaining = deadline - time.monotonic()
        ready = [each for each, _ in poller.poll(min(max(remaining, 0), _LONGEST_POLL_SEC) * 1000)]
        for descriptor in pipes.keys() & ready:
            if chunk := os.read(descriptor, _CHUNK_BYTES):
                pipes[descriptor](chunk)
            else:
                poller.unregister(descriptor)
                del pipes[descriptor]
                os.close(descriptor)
        if exited in ready:
            break
        if remaining <= 0:
            return False
    return True


def _abandon(pipes: dict[int, Sink]) -> None:
    """Keeps reading pipes that a background process holds, or its next write would kill it."""
    if pipes:
        discarding: dict[int, Sink] = dict.fromkeys(pipes, len)
        threading.Thread(target=_pump, args=(discarding, math.inf), daemon=True).start()
