"""Times one Lambda handler in a fresh process. The job comes on stdin, and the figures go to a file.

It imports almost nothing itself, so that the cold start is the handler's own.
"""

import json
import sys
import time
from importlib import import_module
from types import SimpleNamespace

# botocore imports this if it can, and no layer has it.
sys.modules["awscrt"] = None

CONTEXT = SimpleNamespace(
    aws_request_id="bench", function_name="bench", get_remaining_time_in_millis=lambda: 30_000
)


def watch_aws_calls(delays):
    """Count every request that is sent, by botocore or without, and add its service's delay (in ms)."""
    calls = []

    def watch(module, owner, method, service_of):
        def counted(*arguments):
            calls.append(service := service_of(*arguments))
            if delay := delays.get(service):
                time.sleep(delay / 1000)
            return send(*arguments)

        if module in sys.modules:
            send = getattr(getattr(sys.modules[module], owner), method)
            setattr(getattr(sys.modules[module], owner), method, counted)

    watch("botocore.endpoint", "Endpoint", "_send", lambda endpoint, _: endpoint._endpoint_prefix)
    watch("shiftdesk.aws.direct", "Direct", "_call_once", lambda _, service, __: service)
    return calls


def peak_megabytes():
    import resource

    # ru_maxrss survives exec on Linux, so there it would be the parent's.
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    with open("/proc/self/status") as status:  # noqa: PTH123 - pathlib is not loaded yet
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


def main(job):
    began = time.perf_counter()
    handler = import_module(job["module"]).handler
    reply = handler(job["event"], CONTEXT)
    figures = {"cold_ms": (time.perf_counter() - began) * 1000, "reply": reply, "megabytes": peak_megabytes()}

    calls, cpu, wall = watch_aws_calls(job["delays"]), [], []
    for _ in range(job["warm"]):
        cpu_began, began = time.process_time(), time.perf_counter()
        figures["reply"] = handler(job["event"], CONTEXT)
        wall.append((time.perf_counter() - began) * 1000)
        cpu.append((time.process_time() - cpu_began) * 1000)
    with open(job["figures"], "w") as file:  # noqa: PTH123
        json.dump(figures | {"cpu": cpu, "wall": wall, "calls": calls}, file)


if __name__ == "__main__":
    main(json.load(sys.stdin))
