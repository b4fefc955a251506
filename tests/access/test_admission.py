from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from shiftdesk.access import audit, keys, workspaces
from shiftdesk.access.actor import OPERATOR
from tests.support.mcp import MODERN, Mcp, connect, http

SPEC = "steps:\n  - id: a\n    run: echo hi\n"
LIST = {"name": "dagu_read", "arguments": {"target": "dags"}}


def at_once(count, send):
    with ThreadPoolExecutor(50) as pool:
        return list(pool.map(lambda _: send(), range(count)))


def test_200_concurrent_requests_admit_exactly_120(server):
    mcp = connect(server, version=MODERN, rate=keys.DEFAULT_RATE)
    responses = at_once(200, lambda: mcp.send("tools/list"))

    assert Counter(response.status_code for response in responses) == {200: 120, 429: 80}
    for refused in (response for response in responses if response.status_code == 429):
        assert 1 <= int(refused.headers["retry-after"]) <= 60
        assert refused.json()["error"]["data"]["retryAfter"] == int(refused.headers["retry-after"])
    assert [
        event["error"] for event in audit.events(server.backend, mcp.workspace.id) if "error" in event
    ] == ["rate limit"]


def test_the_quota_is_exact_and_only_calls_spend_it(server, mcp):
    workspaces.update(server.backend, mcp.workspace.id, quota=25)
    for method in ("ping", "tools/list", "resources/list", "prompts/list"):
        mcp.result(method)

    replies = [response.json() for response in at_once(60, lambda: mcp.send("tools/call", LIST))]

    refusals = [reply["error"] for reply in replies if "error" in reply]
    assert len(refusals) == 35
    assert {(each["code"], each["message"], each["data"]["limit"]) for each in refusals} == {
        (-32005, "quota_exceeded", 25)
    }
    assert mcp.result("tools/list")["tools"]


def test_a_run_can_be_stopped_past_the_quota(server, mcp):
    mcp.store("nap", "steps:\n  - run: sleep 30\n")
    run_id = mcp.call("dagu_execute", action="start", name="nap")["dagRunId"]
    workspaces.update(server.backend, mcp.workspace.id, quota=0)
    assert mcp.error("tools/call", LIST)["code"] == -32005
    assert (
        mcp.call("dagu_execute", action="stop", name="nap", dagRunId=run_id, wait=True)["statusLabel"]
        == "aborted"
    )


@pytest.mark.parametrize(
    "header", [None, "Bearer", "Bearer dai_live_wrong", "Basic dXNlcjpwdw==", "Bearer é".encode()]
)
def test_a_missing_or_wrong_key_is_401(mcp, header):
    response = http.post(
        f"{mcp.url}?token={mcp.key}", content=b"{", headers={"Authorization": header} if header else {}
    )
    assert response.status_code == 401
    assert response.headers["www-authenticate"].startswith("Bearer")


def test_a_revoked_key_fails_its_next_request(server, mcp):
    assert mcp.result("ping") == {}
    keys.revoke(server.backend, OPERATOR, mcp.key_id)
    assert mcp.send("ping").status_code == 401


@pytest.mark.parametrize(
    ("scope", "allowed"),
    [
        ("mcp:read", {"dagu_read"}),
        ("mcp:run", {"dagu_read", "dagu_execute"}),
        ("mcp", {"dagu_read", "dagu_execute", "dagu_change"}),
    ],
)
def test_a_key_neither_sees_nor_calls_a_tool_beyond_its_scope(server, scope, allowed):
    mcp = connect(server, [scope])
    assert {
        tool["name"] for tool in mcp.result("tools/list")["tools"] if tool["name"].startswith("dagu")
    } == allowed
    for name in {"dagu_execute", "dagu_change"} - allowed:
        error = mcp.error("tools/call", {"name": name, "arguments": {}})
        assert (error["code"], error["message"]) == (-32003, "insufficient_scope")


def test_a_run_key_cannot_run_its_own_yaml(server):
    arguments = {"action": "start", "name": "x", "spec": SPEC}
    assert (
        connect(server, ["mcp:run"]).error("tools/call", {"name": "dagu_execute", "arguments": arguments})[
            "code"
        ]
        == -32003
    )


def test_a_key_without_an_mcp_scope_gets_no_session(server, mcp):
    key = keys.create(server.backend, OPERATOR, [mcp.workspace], ["api", "admin"])
    assert Mcp(mcp.url, key.key).error("initialize")["code"] == -32003


def test_another_workspace_looks_like_none_at_all(server, mcp):
    run = mcp.run("private", SPEC)
    stranger = connect(server, version=MODERN)

    addresses = [
        mcp.url,
        f"{server.url}/api/v1/workspaces/no-such/mcp",
        f"{server.url}/mcp?workspace={mcp.workspace.name}",
    ]
    responses = [Mcp(url, stranger.key, MODERN).send("tools/list") for url in addresses]
    assert {(response.status_code, response.text) for response in responses} == {(404, responses[0].text)}

    assert stranger.read("dags")["items"] == stranger.read("runs")["items"] == []
    for uri in (
        run["uri"],
        run["steps"][0]["logUri"],
        "dagu://dags/private/spec",
        f"dagu://wiki/{mcp.workspace.name}",
    ):
        assert stranger.refusal("dagu_read", uri=uri)["code"] == "resource_not_found"


def test_nothing_stored_or_logged_holds_the_key_or_the_callers_text(server, mcp):
    mcp.store("tell", "params:\n  - word: none\nsteps:\n  - run: echo spec-marker\n")
    mcp.run("tell", params={"word": "value-marker"})
    mcp.call(
        "dagu_change",
        mode="apply",
        type="upsert_wiki_page",
        workspace="default",
        path="p",
        content="page-marker",
    )
    request_id = mcp.send("ping").headers["x-request-id"]

    logged = "".join(path.read_text() for path in server.data.rglob("*.log"))
    audited = str(list(audit.events(server.backend, mcp.workspace.id)))
    assert request_id in logged
    assert "dag_execute" in audited
    for private in (mcp.key, "spec-marker", "value-marker", "page-marker"):
        assert private not in logged + audited
    assert mcp.key not in str(list(server.backend.table.scan("begins_with(pk, :kind)", kind="key")))
