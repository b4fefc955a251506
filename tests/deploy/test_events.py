"""Each fixture in `events/` is one that its function understands."""

import json
from importlib import import_module
from pathlib import Path

import pytest

from shiftdesk.local.functions import MODULES
from shiftdesk.runs.model import Run
from shiftdesk.workflows import codec

ROOT = Path(__file__).parents[2]


def fixture(name, mcp):
    text = (ROOT / "events" / f"{name}.json").read_text()
    values = {"YOUR_KEY": mcp.key, "YOUR_SESSION": mcp.session, "YOUR_WORKSPACE_ID": mcp.workspace.id}
    for placeholder, value in values.items():
        text = text.replace(placeholder, value)
    return json.loads(text)


@pytest.fixture
def answer(server, mcp):
    return lambda name: import_module(MODULES[name]).handle(server.backend, fixture(name, mcp))


@pytest.mark.parametrize(
    "name", [name for name, module in MODULES.items() if ".methods." in module and "tasks" not in name]
)
def test_a_methods_fixture_succeeds(answer, name):
    reply = answer(name)
    assert reply["statusCode"] in (200, 202, 204), reply
    assert '"error"' not in reply["body"]
    assert '"isError":true' not in reply["body"]


@pytest.mark.parametrize("name", ["tasks-get", "tasks-update", "tasks-cancel"])
def test_a_task_fixture_gets_as_far_as_looking_for_its_task(answer, name):
    assert "Unknown task" in answer(name)["body"]


def test_the_background_fixtures_are_understood(answer, mcp):
    assert answer("worker") == {"batchItemFailures": []}
    assert answer("agent") == {"batchItemFailures": []}
    assert answer("alerts") == {"batchItemFailures": []}
    assert answer("tick").keys() == {"schedules", "runs", "turns"}
    # Only the worker makes a token that control accepts.
    assert answer("control")["statusCode"] == 401
    assert codec.build(Run, fixture("runner", mcp)["run"]).name == "hello"
