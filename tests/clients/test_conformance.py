"""The official suite's scenarios that need none of its fixtures."""

import http.client
import subprocess
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler

import pytest
import yaml

from tests.support.loopback import serving
from tests.support.mcp import LEGACY, MODERN, connect

BOTH = (
    "tools-list",
    "resources-list",
    "prompts-list",
    "dns-rebinding-protection",
    "server-sse-multiple-streams",
)
SCENARIOS = {
    LEGACY: (*BOTH, "server-initialize", "ping", "server-session-lifecycle"),
    MODERN: (
        *BOTH,
        "server-stateless",
        "caching",
        "http-header-validation",
        "sep-2164-resource-not-found",
        "input-required-result-unsupported-methods",
    ),
}
# These call tools that only the suite's own sample server has.
EXCUSED = {
    "server-stateless": (
        "sep-2575-server-rejects-undeclared-capability",
        "sep-2575-missing-capability-http-400",
        "sep-2575-http-server-no-independent-requests-on-stream",
        "sep-2575-server-no-log-without-loglevel",
    )
}


@pytest.fixture(scope="module")
def url(server):
    """A proxy that adds the key, since the suite cannot send a header."""
    key = connect(server).key

    class Proxy(BaseHTTPRequestHandler):
        def relay(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            with (
                closing(http.client.HTTPConnection("127.0.0.1", server.port)) as upstream,
                suppress(ConnectionError),
            ):
                upstream.request(
                    self.command, self.path, body, {**self.headers, "Authorization": f"Bearer {key}"}
                )
                response = upstream.getresponse()
                self.send_response_only(response.status)
                for name, value in response.getheaders():
                    if name.lower() != "transfer-encoding":
                        self.send_header(name, value)
                self.end_headers()
                while chunk := response.read1():
                    self.wfile.write(chunk)

        do_GET = do_POST = do_DELETE = relay

    with serving(Proxy) as proxy:
        yield f"{proxy.url}/mcp"


@pytest.mark.parametrize(("version", "scenario"), [(v, s) for v, names in SCENARIOS.items() for s in names])
def test_scenario(node_bin, node_environment, url, tmp_path, version, scenario):
    excused = tmp_path / "excused.yml"
    excused.write_text(
        yaml.safe_dump({"server": [f"{scenario}:{check}" for check in EXCUSED.get(scenario, ())]})
    )
    options = [
        "--url",
        url,
        "--scenario",
        scenario,
        "--spec-version",
        version,
        "--expected-failures",
        excused,
    ]
    done = subprocess.run(
        [node_bin / "conformance", "server", *options],
        cwd=tmp_path,
        env=node_environment,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
