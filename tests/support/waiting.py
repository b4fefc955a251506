"""Waiting for what another process does."""

import time


def eventually(look, seconds=30):
    """The first true value of `look()`."""
    deadline = time.monotonic() + seconds
    while not (value := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return value
