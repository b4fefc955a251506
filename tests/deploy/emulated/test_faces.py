import hmac

import pytest

from shiftdesk.access import workspaces
from shiftdesk.access.actor import OPERATOR
from shiftdesk.triggers import store
from tests.support.console import Console
from tests.support.mcp import connect, http
from tests.support.rest import Rest, problem

pytestmark = pytest.mark.timeout(900)


def test_rest_and_a2a_are_served_and_link_under_the_stage(deployed):
    api = Rest(deployed)
    assert http.get(f"{deployed.url}/api/v1/openapi").json()["servers"][0]["url"].endswith("/live")
    assert api.get("/.well-known/agent-card.json")["url"].endswith(
        api.url[api.url.index("/live/") :] + "/a2a"
    )
    assert api.post("/files", name="매출.csv")["name"] == "매출.csv"
    assert api.post("/a2a", jsonrpc="2.0", id=1, method="ListTasks")["result"]["tasks"] == []


def test_a_signed_body_reaches_its_trigger_unchanged(deployed):
    api = Rest(deployed)
    api.mcp.store("hello", "steps: [{name: say, run: echo hello}]")
    workspace = workspaces.get(deployed.backend, api.workspace.id)
    trigger, secret = store.create(deployed.backend, workspace, OPERATOR, workflow="hello", auth="hmac")

    url, body = trigger.shown(deployed.url)["url"], '\ufeff{"who": "민수"}\r\n'.encode()
    signed = {"X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()}
    assert http.post(url, content=body, headers=signed).status_code == 202
    problem(http.post(url, content=body.strip(), headers=signed), 401)


def test_the_owner_signs_in_to_the_console_and_sees_a_run(deployed):
    owner = connect(deployed, ("admin", "mcp"))
    owner.run("nightly", "steps: [{run: echo hello}]")
    console = Console(deployed.url, owner.workspace).sign_in(owner.key)
    assert "nightly" in console.text("~/runs")
    assert "/live/console/" in console.get("~/runs").text
