"""The package as people install it: outside the checkout, with the `local` extra and nothing else."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from deploy.sam import ROOT
from shiftdesk.mcp import app
from tests.support.console import Console
from tests.support.mcp import Mcp, http
from tests.support.server import Server

pytestmark = pytest.mark.timeout(900)


def wheel(folder):
    subprocess.run(["env/bin/pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    (built,) = folder.glob("*.whl")
    return f"{built}[local]"


def git_url(folder):
    """What is committed. The pip that comes with Python 3.11 takes no URL without a host."""
    return f"shiftdesk[local] @ git+{ROOT.as_uri().replace('://', '://localhost', 1)}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_package_serves(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-m", "venv", "env"], check=True)
    subprocess.run(["env/bin/pip", "install", "-q", "--no-compile", source(tmp_path)], check=True)
    (packages,) = tmp_path.glob("env/lib/*/site-packages")
    assert not {"shared", "functions", "deploy", "tests"} & {each.name for each in packages.iterdir()}

    server = Server(tmp_path / "data")
    server.command = (tmp_path / "env/bin/shiftdesk",)
    with server:
        mcp = Mcp(server.greeting["endpoint"], server.greeting["key"])
        assert mcp.run("sales-report")["statusLabel"] == "succeeded"
        assert "<script" in mcp.result("resources/read", {"uri": app.URI})["contents"][0]["text"]
        console = Console(server.url, SimpleNamespace(**server.greeting["workspace"])).sign_in(mcp.key)
        assert "sales-report" in console.text("~/runs")
        assert http.get(f"{server.url}/api/v1/openapi").is_success
