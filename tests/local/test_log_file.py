"""The local server's log."""

import logging
import os
from contextlib import closing

from shiftdesk.local.server import _LogFile


def write(path, *lines):
    with closing(_LogFile(path, maxBytes=6, backupCount=4)) as file:
        for line in lines:
            file.handle(logging.makeLogRecord({"msg": line}))


def test_a_full_log_is_rotated_also_after_a_restart(tmp_path):
    write(tmp_path / "log", "one", "two", "three")
    write(tmp_path / "log", "four")
    files = {path.name: path.read_text() for path in tmp_path.iterdir()}
    assert files == {"log.2": "one\ntwo\n", "log.1": "three\n", "log": "four\n"}


def test_a_log_that_is_a_pipe_gets_every_line(tmp_path):
    os.mkfifo(tmp_path / "log")
    with os.fdopen(os.open(tmp_path / "log", os.O_RDONLY | os.O_NONBLOCK)) as pipe:
        write(tmp_path / "log", "one", "two", "three")
        assert pipe.read() == "one\ntwo\nthree\n"
