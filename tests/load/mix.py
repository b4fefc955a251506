"""A load test's client: it replays `events/`, and makes writes that can be checked afterwards."""

import json
import random
import secrets
from pathlib import Path

EVENTS = Path(__file__).parents[2] / "events"
WORKFLOW = "load-test"
SPEC = "steps:\n  - {id: first, run: echo one}\n  - {id: second, depends: first, run: echo two}\n"
PAGES_EACH = 20

FIXTURES = {
    "tools-list": 20,
    "ping": 5,
    "initialize": 1,
    "server-discover": 2,
    "resources-list": 4,
    "resources-templates-list": 2,
    "resources-read": 10,
    "prompts-list": 3,
    "prompts-get": 2,
    "completion-complete": 3,
}
CALLS = {"read a page": 30, "list workflows": 5, "query_wiki": 5, "write a page": 6, "start a run": 2}


class Client:
    """`pages` and `runs` hold what the server has acknowledged."""

    def __init__(self, mcp):
        self.mcp, self.directory = mcp, f"load-test/{secrets.token_hex(4)}"
        self.random = random.Random(self.directory)
        self.pages, self.runs = {}, []
        self.fixtures = {name: json.loads((EVENTS / f"{name}.json").read_text()) for name in FIXTURES}

    def next_request(self):
        """A label, the request, and what to do once it has succeeded."""
        weights = FIXTURES | CALLS
        (label,) = self.random.choices(list(weights), list(weights.values()))
        if label in FIXTURES:
            return self._replayed(self.fixtures[label])
        if label == "write a page" or not self.pages:
            return self._write()
        if label == "start a run":
            run_id = secrets.token_hex(8)
            return self._call(
                label,
                "dagu_execute",
                lambda: self.runs.append(run_id),
                action="start",
                name=WORKFLOW,
                dagRunId=run_id,
            )
        if label == "query_wiki":
            return self._call(label, "query_wiki", query="roll forward")
        if label == "list workflows":
            return self._call(label, "dagu_read", target="dags")
        path = self.random.choice(list(self.pages))
        return self._call(label, "dagu_read", target="wiki_page", workspace="default", path=path)

    def lost(self):
        """The acknowledged writes that are not there."""
        pages = (
            self.mcp.tool("dagu_read", target="wiki_page", workspace="default", path=path)
            for path in self.pages
        )
        runs = (
            self.mcp.tool("dagu_read", target="run", name=WORKFLOW, dagRunId=run_id) for run_id in self.runs
        )
        found = [result["structuredContent"].get("data", {}) for result in (*pages, *runs)]
        expected = [*self.pages.values(), *["succeeded"] * len(self.runs)]
        return sum(
            data.get("content", data.get("statusLabel")) != value
            for data, value in zip(found, expected, strict=True)
        )

    def _replayed(self, event):
        message = json.loads(event["body"])
        headers = {name: value for name, value in event["headers"].items() if name.lower().startswith("mcp-")}
        headers = {name: value.replace("YOUR_SESSION", self.mcp.session) for name, value in headers.items()}
        request = {"json": message, "headers": headers | {"Authorization": f"Bearer {self.mcp.key}"}}
        return message["method"], request, None

    def _write(self):
        path = f"{self.directory}/{self.random.randrange(PAGES_EACH)}"
        content = f"# {secrets.token_hex(8)}\n" + "Check the dashboard, then roll forward.\n" * 100
        fields = {
            "mode": "apply",
            "type": "upsert_wiki_page",
            "workspace": "default",
            "path": path,
            "content": content,
        }
        return self._call("write a page", "dagu_change", lambda: self.pages.update({path: content}), **fields)

    def _call(self, label, tool, acknowledged=None, /, **arguments):
        return (
            f"tools/call: {label}",
            self.mcp.build("tools/call", {"name": tool, "arguments": arguments}),
            acknowledged,
        )
