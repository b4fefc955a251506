"""What a cold start leaves unloaded. `lint-imports` checks which code may import which."""

import subprocess
import sys

import pytest

AWS = {"shiftdesk.aws.backend", "botocore", "aws_lambda_powertools"}
FRAMEWORKS = {"fastapi", "starlette", "pydantic"}
DOCUMENTS = {"duckdb", "python_calamine", "pypdfium2", "xlsxwriter", "reportlab", "matplotlib", "PIL", "lxml"}
SERVICES = {f"shiftdesk.{name}" for name in ("employee", "runs", "wiki", "workflows")}


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("mcp.methods.tools", {*FRAMEWORKS, *SERVICES, "pydantic_core", "yaml", "shiftdesk.ui"}),
        ("workflows.editor transfer.syncing transfer.importing", {"shiftdesk.language.older"}),
        ("front.app", FRAMEWORKS),
        (
            "mcp.methods.tools front.streaming background.dispatcher background.control",
            {"aws_lambda_powertools", "botocore"},
        ),
        ("console.app runs.connection_steps employee.agent.connection_tools", {"mcp"}),
        ("mcp.methods.tools employee.profile", {"argon2", "joserfc", "authlib", "cryptography"}),
        ("console.app", {"joserfc"}),
        ("workflows.browse language.params", {"yaml", "jsonschema", "gotpl", "re2"}),
        ("runner.main runner.logs.sink runner.files.folder", {*AWS, *DOCUMENTS, "urllib3", "docker"}),
        ("employee.agent.loop", {*DOCUMENTS, "shiftdesk.runner.documents"}),
        ("runner.documents.sql", {"numpy", *DOCUMENTS} - {"duckdb", "python_calamine"}),
    ],
)
def test_a_cold_start_loads_only_what_it_needs(modules, unwanted):
    names = ", ".join(f"shiftdesk.{module}" for module in modules.split())
    probe = f"import sys, {names}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True)
    assert not unwanted & set(loaded.split())
