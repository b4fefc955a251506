"""Requests, side by side with other MCP servers on Lambda."""

import hashlib

from shiftdesk.aws.table import Key
from tests.bench.measure import PEERS_PYTHON, QUIET, Case, function_environment, measure, proxy_event
from tests.support.mcp import connect

PEERS = {"awslabs": "on_awslabs", "Official SDK": "on_sdk", "FastMCP": "on_fastmcp"}
DELAYS = {"dynamodb": 5, "s3": 20, "lambda": 15}
PATH, TEXT = "ops/deploy", "Check the dashboard, then roll forward. " * 102


def run(server):
    mcp = connect(server)
    mcp.call(
        "dagu_change", mode="apply", type="upsert_wiki_page", workspace="default", path=PATH, content=TEXT
    )
    _store_for_peers(server.backend, mcp)
    ours = {"name": "dagu_read", "arguments": {"target": "wiki_page", "workspace": "default", "path": PATH}}
    theirs = {"name": "read_page", "arguments": {"path": PATH}}
    works = [
        ("`tools/list`", "tools/list", {}, {}, None, '"inputSchema"'),
        ("Page read", "tools/call", ours, theirs, None, TEXT),
        ("Page read with delays", "tools/call", ours, theirs, DELAYS, TEXT),
    ]
    rows = [
        ("Work", "Server", "Cold start, ms", "Warm CPU, ms", "Warm wall, ms", "Memory, MB", "AWS round trips")
    ]
    for work, method, our_params, their_params, delays, expected in works:
        our_event, their_event = (
            proxy_event(mcp.build(method, params)) for params in (our_params, their_params)
        )
        cases = {
            "Shiftdesk, the function alone": Case(
                f"functions.{method.replace('/', '_')}", our_event, delays=delays
            ),
            "Shiftdesk, through the front": Case("functions.front", our_event, delays=delays),
            **{
                name: Case(f"tests.bench.peers.{module}", their_event, PEERS_PYTHON, delays)
                for name, module in PEERS.items()
            },
        }
        measured = measure(cases.values(), function_environment(server) | QUIET, warm=100 if delays else 700)
        for name, figures in zip(cases, measured, strict=True):
            assert expected in figures.reply["body"], (name, figures.reply)
            cold = "" if delays else f"{figures.cold_ms:.0f}"
            rows.append(
                (
                    work,
                    name,
                    cold,
                    f"{figures.cpu_ms:.2f}",
                    f"{figures.wall_ms:.1f}",
                    f"{figures.megabytes:.0f}",
                    figures.calls,
                )
            )
    return rows


def _store_for_peers(backend, mcp):
    digest = hashlib.sha256(mcp.key.encode()).hexdigest()
    backend.table.put(Key(f"peer-key#{digest}", "key"), {"rate": 10**6})
    backend.table.put(Key(f"peer-session#{mcp.session}", "session"), {"digest": digest})
    backend.bucket.put(f"peer/{PATH}", TEXT.encode())
