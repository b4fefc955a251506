import os
import subprocess
from types import SimpleNamespace

import pytest

from shiftdesk.local import template
from tests.support.mcp import MODERN, connect, http
from tests.support.permissions import functions
from tests.support.server import free_port, wait_for

pytestmark = pytest.mark.timeout(900)

DIAMOND = """
type: graph
steps:
  - {id: first, run: echo one, output: FIRST}
  - {id: left, run: 'echo "$FIRST left"', depends: first}
  - {id: right, run: 'echo "$FIRST right"', depends: first}
  - {id: last, run: echo done, depends: [left, right]}
"""


def python_path(build, name):
    """What Lambda would unpack for the function."""
    layers = template.load()["Globals"]["Function"]["Layers"] + functions()[name].get("Layers", [])
    built = [build / layer["Ref"] / "python" for layer in layers if "Ref" in layer]
    return os.pathsep.join(map(str, [build / name.title().replace("-", ""), *built]))


@pytest.mark.parametrize("name", functions())
def test_a_built_function_loads_with_only_its_own_layers(build, name):
    """The emulator cannot show this: its functions see the emulator's own packages."""
    command = ["python3.13", "-S", "-P", "-c", f"from {name.replace('-', '_')} import handler"]
    environment = os.environ | {"PYTHONPATH": python_path(build, name)}
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_streaming_front_starts_from_its_script(build, deployed, tmp_path):
    """Without Lambda Web Adapter in front of it, which only AWS can run."""
    subprocess.run(["python3.13", "-m", "venv", "--without-pip", tmp_path], check=True)
    port, settings = free_port(), deployed.backend.settings
    environment = os.environ | {
        "PATH": str(tmp_path / "bin"),
        "LAMBDA_TASK_ROOT": python_path(build, "front"),
        "AWS_LWA_PORT": str(port),
        "SHIFTDESK_STACK": settings.stack,
        "SHIFTDESK_TABLE": settings.table,
    }
    with subprocess.Popen([build / "Front/front.sh"], env=environment) as front:
        try:
            url = f"http://127.0.0.1:{port}"
            wait_for(f"{url}/healthz")
            assert connect(SimpleNamespace(url=url, backend=deployed.backend)).result("ping") == {}
        finally:
            front.kill()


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


@pytest.mark.parametrize("name", functions())
def test_a_built_function_and_its_layers_fit_lambda(build, name):
    folders = map(build.joinpath, python_path(build, name).split(os.pathsep))
    assert sum(file.stat().st_size for folder in folders for file in folder.rglob("*")) < 250 * 2**20


@pytest.mark.parametrize(
    "script",
    [
        "echo 6 > a; tar czf t.tgz a; tar cjf t.tbz a; tar cJf t.txz a; zip -q z a; unzip -p z.zip | cmp - a",
        "echo 6 > a; gzip < a | zcat | diff - a; find . -name a | xargs jq -e '. == 6'; which make",
        "echo 2*3 | bc | gzip | gunzip | jq -e '. == 6'; make --version",
    ],
)
def test_the_programs_run_with_only_their_layer_on_the_path(build, tmp_path, script):
    path = {"PATH": str(build / "ToolsLayer/bin")}
    subprocess.run(["/bin/sh", "-ec", script], cwd=tmp_path, env=path, check=True)


def test_the_actions_load_with_only_the_runners_layers(build):
    modules = ", ".join(
        f"shiftdesk.steps.actions.{name}" for name in ("mail", "postgres", "s3", "sftp", "ssh")
    )
    command = [
        "python3.13",
        "-S",
        "-P",
        "-c",
        f"import {modules}, docx, matplotlib.pyplot, reportlab.platypus",
    ]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": python_path(build, "runner")}, check=True)
