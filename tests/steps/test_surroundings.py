"""What a step finds around it. tests/deploy/containers tries the same in a sandbox like Lambda's."""

import subprocess
import sys
from pathlib import Path

import pytest

from shiftdesk.runner import scratch
from shiftdesk.runner.steps import host


def test_a_runs_temporary_files_are_its_own(mcp):
    mcp.store("first", "steps: [{id: make, run: mktemp}]")
    mcp.store("second", 'steps: [{id: look, run: \'echo "$TMPDIR"; ls -A "$TMPDIR"\'}]')

    made = Path(mcp.stdout(mcp.run("first"), "make").strip())
    (folder,) = mcp.stdout(mcp.run("second"), "look").split()

    assert made.parent.name == Path(folder).name == "tmp"
    assert made.parent != Path(folder)


@pytest.mark.parametrize(
    ("given", "passed"),
    [
        ({}, {"LANG": "C.UTF-8"}),
        ({"LANG": "xx_XX.UTF-8", "LC_ALL": "xx_XX.UTF-8"}, {"LANG": "C.UTF-8"}),
        ({"LANG": "POSIX", "LC_ALL": "C"}, {"LANG": "POSIX", "LC_ALL": "C"}),
    ],
)
def test_only_a_locale_that_is_installed_is_passed_on(monkeypatch, given, passed):
    for name in ("LANG", "LC_ALL"):
        monkeypatch.setenv(name, given.get(name, ""))
    assert host._locale.__wrapped__() == passed


@pytest.mark.parametrize(
    ("in_layers", "in_image", "found"),
    [
        (["botocore"], ["boto3", "botocore"], "image"),
        (["boto3", "botocore"], ["boto3", "botocore"], "layers"),
        (["botocore"], [], "layers"),
    ],
)
def test_boto3_has_the_botocore_that_came_with_it(tmp_path, monkeypatch, in_layers, in_image, found):
    for place, packages in {"layers": in_layers, "image": in_image}.items():
        for package in packages:
            (tmp_path / place / package).mkdir(parents=True)
            (tmp_path / place / package / "__init__.py").write_text(f"print({place!r})")
    monkeypatch.setattr(host, "_fonts", lambda: tmp_path / "layers/koreanize_matplotlib/fonts")
    monkeypatch.setattr(host, "_image", lambda: tmp_path / "image")
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    command = [sys.executable, "-S", "-c", "import botocore"]
    assert subprocess.check_output(command, env=host.variables(tmp_path), text=True) == f"{found}\n"


def test_what_is_kept_is_not_taken_for_abandoned(tmp_path):
    for folder in (scratch.kept(tmp_path), tmp_path / "abandoned"):
        folder.mkdir()
    with scratch.directory(tmp_path, "leg"):
        pass
    assert list(tmp_path.iterdir()) == [scratch.kept(tmp_path)]
