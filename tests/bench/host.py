"""Stands in for Lambda's Invoke API: `python -m tests.bench.host FD DELAYS`.

A function is imported by its first invocation, so that one is its cold start.
"""

import json
import socket
import sys
import time
from importlib import import_module

from tests.bench.probe import CONTEXT, peak_megabytes, watch_aws_calls


def serve(connection, delays):
    stream, calls, cpu = connection.makefile("rb"), None, []
    while request_line := stream.readline():
        headers = dict(line.lower().split(b":", 1) for line in iter(stream.readline, b"\r\n"))
        body = stream.read(int(headers[b"content-length"]))
        name = request_line.split(b"/")[3].decode().removeprefix("shiftdesk-").replace("-", "_")
        began = time.process_time()
        reply = json.dumps(import_module(f"functions.{name}").handler(json.loads(body), CONTEXT)).encode()
        cpu.append((time.process_time() - began) * 1000)
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%b" % (len(reply), reply))
        calls = watch_aws_calls(delays) if calls is None else calls
    print(json.dumps({"cpu": cpu[1:], "calls": calls, "megabytes": peak_megabytes()}), file=sys.stderr)


serve(socket.socket(fileno=int(sys.argv[1])).accept()[0], json.loads(sys.argv[2]))
