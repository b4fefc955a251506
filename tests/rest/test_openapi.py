"""SCHEMATHESIS_EXAMPLES=500 makes the second test a long one."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.rest.test_runs import GATED
from tests.support.mcp import http

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_headers_conformance,response_schema_conformance,ignored_auth"
)


def test_the_document_is_public_and_every_body_has_an_example(office):
    document = http.get(f"{office.url}/api/v1/openapi").json()
    assert document["servers"] == [{"url": office.url}]
    for path, operations in document["paths"].items():
        for operation in operations.values():
            assert operation["description"], path
            for part in (operation.get("requestBody", {}), *operation["responses"].values()):
                for media in part.get("content", {}).values():
                    schema = media["schema"].get("anyOf", [media["schema"]])[0]
                    named = document["components"]["schemas"].get(
                        schema.get("$ref", "").rpartition("/")[2], {}
                    )
                    assert "example" in media or "examples" in named, path


@pytest.mark.timeout(1800)
def test_schemathesis_finds_no_fault(api, office, model, tmp_path):
    api.mcp.run("release", GATED.replace("review/draft", "review"))
    session_id = api.post("/messages", message=model.script("Hi.").say())["session_id"]
    (tmp_path / "schemathesis.toml").write_text(
        f'[parameters]\nworkspaceId = "{api.workspace.id}"\n"path.session_id" = "{session_id}"\n'
    )
    examples = os.environ.get("SCHEMATHESIS_EXAMPLES")
    phases = "examples,coverage,fuzzing" if examples else "examples,fuzzing"
    command = [
        *(Path(sys.executable).with_name("schemathesis"), "run", f"{office.url}/api/v1/openapi"),
        *("--header", f"Authorization: Bearer {api.key}", "--checks", CHECKS, "--phases", phases),
        *("--max-examples", examples or "6", "--seed", "1", "--generation-database", "none", "--no-color"),
    ]
    done = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"NO_PROXY": "*"}
    )
    assert done.returncode == 0, done.stdout[-6000:]
    print(done.stdout[-2500:])
