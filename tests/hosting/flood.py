import itertools
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

from tests.support.mcp import connect

CALLERS = 4


@contextmanager
def flood(server, spec, runs):
    """A workspace that starts `runs` runs of `spec`, and then calls and starts more as fast as it can."""
    noisy, statuses, ended = connect(server), Counter(), threading.Event()
    noisy.store("job", spec)
    start = {"name": "dagu_execute", "arguments": {"action": "start", "name": "job"}}
    read = {"name": "dagu_read", "arguments": {"target": "dags"}}
    for _ in range(runs):
        noisy.result("tools/call", start)

    def call():
        for params in itertools.cycle((read, read, read, start)):
            if ended.is_set():
                return
            statuses[noisy.send("tools/call", params).status_code] += 1

    with ThreadPoolExecutor(CALLERS) as pool:
        callers = [pool.submit(call) for _ in range(CALLERS)]
        try:
            yield noisy, statuses
        finally:
            ended.set()
    for caller in callers:
        caller.result()
