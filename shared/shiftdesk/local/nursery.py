"""The parent of every local runner. It has a clean environment and the runner's code already imported,
so a new runner costs one fork. When the server goes, however it goes, this ends all that it started.
"""

import gc
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import NoReturn

import orjson
import psutil

from shiftdesk.runner.descendants import adopt_orphans
from shiftdesk.runner.main import handle


class Nursery:
    def __init__(self, lifeline: socket.socket, scratch: str) -> None:
        self._lifeline = lifeline
        self._scratch = scratch
        self._homes: dict[int, str] = {}
        """Each live runner's directory, by process id."""

    def serve(self) -> None:
        """Start a runner on each socket that the server sends, until it closes the lifeline."""
        self._lifeline.send(b"+")
        while True:
            if select.select([self._lifeline], [], [], 1)[0]:
                _, sockets, _, _ = socket.recv_fds(self._lifeline, 1, 1)
                if not sockets:
                    return
                self._start_runner(Connection(sockets[0]))
            self._clean_up_after_runners()

    def end_everything(self) -> None:
        # A step may start another process between the listing and the kill.
        while _kill(psutil.Process().children(recursive=True)):
            self._reap()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _start_runner(self, server: Connection) -> None:
        home = tempfile.mkdtemp(dir=self._scratch)
        with server:
            if (pid := os.fork()) == 0:
                self._lifeline.close()
                _be_a_runner(server, home)
        self._homes[pid] = home

    def _clean_up_after_runners(self) -> None:
        if ended := [self._homes.pop(pid) for pid in self._reap() if pid in self._homes]:
            # The steps of a runner that was killed are our children now.
            while orphans := [child for child in psutil.Process().children() if child.pid not in self._homes]:
                _kill(orphans)
                for orphan in orphans:
                    orphan.wait()
            for home in ended:
                shutil.rmtree(home, ignore_errors=True)

    def _reap(self) -> list[int]:
        ended = []
        with suppress(ChildProcessError):
            while pid := os.waitpid(-1, os.WNOHANG)[0]:
                ended.append(pid)
        return ended


def _kill(processes: list[psutil.Process]) -> int:
    killed = 0
    for process in processes:
        with suppress(psutil.Error):
            process.kill()
            killed += 1
    return killed


def _be_a_runner(server: Connection, home: str) -> NoReturn:
    try:
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        os.set_inheritable(server.fileno(), False)
        # With the user's own HOME, a step's AWS tools would find the user's credentials.
        os.environ["HOME"] = home
        os.chdir(home)
        with suppress(EOFError, ConnectionError):
            while True:
                server.send_bytes(orjson.dumps(handle(orjson.loads(server.recv_bytes()))))
    except Exception as error:  # noqa: BLE001
        # Without the error's text, which may quote a secret.
        print(type(error).__name__, *traceback.format_tb(error.__traceback__), flush=True)
    finally:
        os._exit(0)


def main() -> None:
    adopt_orphans()
    gc.freeze()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    nursery = Nursery(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
    try:
        nursery.serve()
    finally:
        nursery.end_everything()


if __name__ == "__main__":
    main()
