from tests.support.rest import problem

GATED = """
type: graph
steps:
  - name: review/draft
    run: echo drafted
    approval: {prompt: Ship it?, input: [TICKET]}
"""
FORM = """
steps:
  - id: ask
    action: human.task
    with:
      prompt: How many?
      form: {type: object, properties: {count: {type: integer}}, required: [count]}
"""


def test_a_waiting_step_is_found_read_and_decided_once(api):
    run_id = api.mcp.run("release", GATED)["dagRunId"]
    assert [run["dagRunId"] for run in api.get("/runs", status="waiting")["runs"]] == [run_id]
    assert api.get("/runs", status="failed")["runs"] == []
    assert api.get("/runs/release/latest")["steps"][0]["approval"]["prompt"] == "Ship it?"
    step = f"/runs/release/{run_id}/steps/review%2Fdraft"
    assert (
        api.get(f"{step}/log")["stdoutContent"]
        == api.get(f"{step}/log", offset=1)["stdoutContent"]
        == "drafted"
    )

    undeclared = {"decision": "approve", "inputs": {"PATH": "/tmp"}}
    assert "PATH" in problem(api.request("POST", f"{step}/decision", json=undeclared), 400)["detail"]
    decided = api.post(f"{step}/decision", decision="approve", inputs={"TICKET": "OPS-1"})
    assert decided["steps"][0]["statusLabel"] == "succeeded"
    problem(api.request("POST", f"{step}/decision", json={"decision": "reject"}), 409)


def test_a_human_task_is_completed_with_its_form(api):
    api.mcp.run("survey", FORM)
    path = "/runs/survey/latest/steps/ask/decision"
    problem(api.request("POST", path, json={"decision": "approve"}), 400)
    assert api.post(path, decision="approve", inputs={"count": 3})["steps"][0]["statusLabel"] == "succeeded"


def test_a_waiting_run_can_be_stopped(api):
    api.mcp.run("release", GATED)
    api.post("/runs/release/latest/stop")
    problem(
        api.request("POST", "/runs/release/latest/steps/review/draft/decision", json={"decision": "approve"}),
        409,
    )
