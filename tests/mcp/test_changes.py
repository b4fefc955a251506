import pytest

from tests.support.mcp import sentence

SPEC = "# 인사\r\ndescription: Says hi\r\nlabels: [team=a]\r\nsteps:\r\n  - id: say\r\n    run: echo hi\r\n"


def links(result):
    return [link["uri"] for link in result["content"][1:]]


def test_a_preview_writes_nothing_and_an_apply_stores_the_text_verbatim(mcp):
    preview = mcp.tool("dagu_change", name="hi", spec=SPEC)
    assert sentence(preview) == "DAG spec is valid. Re-run with mode=apply to write it."
    assert not {"created", "updated"} & preview["structuredContent"].keys()
    assert "+description: Says hi" in preview["structuredContent"]["diff"]
    assert mcp.read("dags")["items"] == []

    applied = mcp.tool("dagu_change", mode="apply", name="hi", spec=SPEC)
    assert (sentence(applied), links(applied)) == ("DAG change applied.", ["dagu://dags/hi/spec"])
    assert (applied["structuredContent"]["created"], applied["structuredContent"]["updated"]) == (True, False)
    assert mcp.read("dag_spec", name="hi")["spec"] == SPEC
    assert mcp.store("hi", SPEC + "\n")["updated"]


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ("steps:\n  - run: [echo\n", "line "),
        ("steps: 5\n", "line 1, column "),
        pytest.param(
            "a: &a [x, x]\n"
            + "".join(f"a{n}: &a{'a' * n} [{f'*{chr(97) * n}, ' * 9}]\n" for n in range(1, 12)),
            "alias",
            id="bomb",
        ),
        pytest.param("steps: " + "[" * 50_000, "64", id="deep"),
    ],
)
def test_an_invalid_spec_is_a_result_that_names_the_cause(mcp, spec, cause):
    result = mcp.tool("dagu_change", mode="apply", name="bad", spec=spec)
    output = result["structuredContent"]
    assert (result.get("isError"), output["valid"], output["applied"]) == (None, False, False)
    assert sentence(result) == "DAG spec is not valid; no changes were applied."
    assert cause in output["errors"][0].lower()
    assert mcp.read("dags")["items"] == []


def test_a_stale_version_is_a_conflict_and_the_old_text_is_recoverable(mcp):
    mcp.store("hi", SPEC)
    first = mcp.read("dag_spec", name="hi")["version"]
    mcp.call("dagu_change", mode="apply", name="hi", spec=SPEC.replace("hi", "ho"), ifVersion=first)
    for mode in ("preview", "apply"):
        assert (
            mcp.refusal("dagu_change", mode=mode, name="hi", spec=SPEC, ifVersion=first)["code"] == "conflict"
        )
    mcp.call("dagu_change", mode="apply", type="delete_dag", name="hi")
    assert first in [each["version"] for each in mcp.read("dag_history", name="hi")["versions"]]
    assert mcp.read("dag_history", name="hi", version=first)["spec"] == SPEC


def test_a_rename_keeps_the_yaml_and_past_runs(mcp):
    run = mcp.run("old", SPEC)
    mcp.store("taken", SPEC)
    rename = {"type": "rename_dag", "name": "old"}
    assert mcp.refusal("dagu_change", **rename, newName="taken")["code"] == "conflict"
    assert links(mcp.tool("dagu_change", **rename, newName="new")) == ["dagu://dags/old/spec"]
    assert links(mcp.tool("dagu_change", **rename, newName="new", mode="apply")) == ["dagu://dags/new/spec"]
    assert mcp.read("dag_spec", name="new")["spec"] == SPEC
    assert mcp.call("dagu_read", uri=run["uri"])["data"]["statusLabel"] == "succeeded"


def test_a_delete_links_only_in_preview(mcp):
    mcp.store("hi", SPEC)
    assert links(mcp.tool("dagu_change", type="delete_dag", name="hi")) == ["dagu://dags/hi/spec"]
    applied = mcp.tool("dagu_change", type="delete_dag", name="hi", mode="apply")
    assert (sentence(applied), links(applied), "dagUri" in applied["structuredContent"]) == (
        "DAG deletion applied.",
        [],
        False,
    )
    assert mcp.refusal("dagu_change", type="delete_dag", name="hi")["code"] == "resource_not_found"


def test_the_list_filters_pages_and_shows_the_latest_run(mcp):
    run = mcp.run("alpha", SPEC)
    mcp.store("beta", "schedule: 0 0 1 1 *\nsteps:\n  - run: echo needle\n")

    def names(query):
        return [item["name"] for item in mcp.read("dags", query=query)["items"]]

    assert (names("name=ALP"), names("labels=team=a"), names("active=true")) == (
        ["alpha"],
        ["alpha"],
        ["beta"],
    )
    assert (names("order=desc"), names("sort=nextRun"), names("perPage=1&page=2")) == (
        ["beta", "alpha"],
        ["beta", "alpha"],
        ["beta"],
    )
    listed = mcp.read("dags", query="perPage=1000")
    assert listed["pagination"] == {
        "totalRecords": 2,
        "currentPage": 1,
        "totalPages": 1,
        "nextPage": 1,
        "prevPage": 1,
    }
    assert listed["items"][0]["latestRun"]["uri"] == run["uri"]
    assert [
        (each["name"], each["matches"][0]["lineNumber"])
        for each in mcp.read("dag_search", search="NEEDLE")["results"]
    ] == [("beta", 3)]


@pytest.mark.parametrize(
    ("arguments", "code", "field"),
    [
        ({"mode": "force", "type": "paint"}, "unsupported_change_mode", "mode"),
        ({"type": "set_dag_profile"}, "unsupported_change_type", "type"),
        ({"spec": SPEC}, "invalid_tool_input", "name"),
        ({"name": "a", "spec": " \n"}, "invalid_tool_input", "spec"),
        ({"name": "..", "spec": SPEC}, "invalid_tool_input", "name"),
        ({"name": "a", "spec": SPEC, "path": "p"}, "invalid_tool_input", "path"),
        ({"name": "a", "spec": {"steps": []}}, "invalid_tool_input", "spec"),
        ({"type": "rename_dag", "name": "a", "newName": "a"}, "invalid_tool_input", "newName"),
    ],
)
def test_bad_input_names_its_field(mcp, arguments, code, field):
    error = mcp.refusal("dagu_change", **arguments)
    assert (error["code"], error["field"], error["mode"]) == (code, field, arguments.get("mode", "preview"))


def test_the_schemas_are_flat_and_every_array_has_items(mcp):
    for tool in mcp.result("tools/list")["tools"]:
        schema = tool["inputSchema"]
        assert schema.keys() <= {"type", "properties", "required", "additionalProperties"}
        assert all("items" in each for each in schema["properties"].values() if each.get("type") == "array")
        assert "outputSchema" not in tool
        assert len(f"shiftdesk:{tool['name']}") < 60
        if tool["name"] == "dagu_change":
            assert (
                "upsert_dag: name, spec. rename_dag: type, name, newName."
                in schema["properties"]["type"]["description"]
            )
