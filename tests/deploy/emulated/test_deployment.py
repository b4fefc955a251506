import subprocess

import pytest

from shiftdesk.local import template
from tests.support.mcp import MODERN, connect, http
from tests.support.permissions import functions

pytestmark = pytest.mark.timeout(900)

DIAMOND = """
type: graph
steps:
  - {id: first, run: echo one, output: FIRST}
  - {id: left, run: 'echo "$FIRST left"', depends: first}
  - {id: right, run: 'echo "$FIRST right"', depends: first}
  - {id: last, run: echo done, depends: [left, right]}
"""


@pytest.mark.parametrize("name", functions())
def test_a_built_function_loads_with_only_its_own_layers(build, name):
    """The emulator cannot show this: its functions see the emulator's own packages."""
    layers = template.load()["Globals"]["Function"]["Layers"] + functions()[name].get("Layers", [])
    path = [
        build / name.title().replace("-", ""),
        *(build / layer["Ref"] / "python" for layer in layers if "Ref" in layer),
    ]
    module = name.replace("-", "_")
    script = f"import sys; sys.path[:0] = sys.argv[1:]; from {module} import handler"
    done = subprocess.run(["python3.13", "-I", "-S", "-c", script, *path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_handshake_is_served_in_both_eras(deployed):
    legacy = connect(deployed)
    assert "dagu_execute" in [tool["name"] for tool in legacy.result("tools/list")["tools"]]
    assert http.delete(legacy.url, headers=legacy.headers()).is_success
    assert legacy.send("ping").status_code == 404
    assert MODERN in connect(deployed, version=MODERN).result("server/discover")["supportedVersions"]


def test_a_method_has_a_route_of_its_own(deployed):
    mcp = connect(deployed)
    assert http.post(f"{mcp.url}/ping", **mcp.build("ping")).json()["result"] == {}
    assert http.post(f"{deployed.url}/mcp/ping", json=mcp.build("ping")["json"]).status_code == 401


def test_a_workflow_runs_and_its_logs_are_read(deployed):
    mcp = connect(deployed)
    run = mcp.run("diamond", DIAMOND)
    assert run["statusLabel"] == "succeeded"
    assert mcp.stdout(run, "right").strip() == "one right"


def test_a_step_can_do_nothing_with_its_runners_role(deployed):
    iam, lambda_ = (deployed.backend.clients.client(service) for service in ("iam", "lambda"))
    role = lambda_.get_function_configuration(FunctionName=f"{deployed.backend.settings.stack}-runner")[
        "Role"
    ]
    actions = [
        "dynamodb:GetItem",
        "s3:GetObject",
        "ssm:GetParameters",
        "lambda:InvokeFunction",
        "logs:PutLogEvents",
    ]
    results = iam.simulate_principal_policy(PolicySourceArn=role, ActionNames=actions)["EvaluationResults"]
    assert [result["EvalDecision"] for result in results] == ["explicitDeny"] * len(actions)
