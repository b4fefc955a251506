"""Steps as a client meets them: parsed from YAML, run by a runner and read back over MCP."""

import json
import re
from pathlib import Path

import pytest

from tests.support.mcp import connect

SYNTAX = "a'\"; echo made $(echo up)"


def test_actions_pass_data_along(mcp):
    run = mcp.run(
        "stock",
        """
type: chain
steps:
  - action: file.write
    with: {path: in/stock.csv, content: "item,n\\n김치,9\\nrice,4\\n", create_dirs: true, mode: 0640}
  - action: archive.create
    with: {source: in, destination: in.tar.gz}
  - action: archive.extract
    with: {source: in.tar.gz, strip_components: 1}
  - action: sqlite.query
    with: {dsn: shop.db, query: "CREATE TABLE stock (item, n INTEGER)"}
  - action: sqlite.import
    with: {dsn: shop.db, import: {input_file: stock.csv, table: stock}}
  - action: sqlite.query
    with: {dsn: shop.db, query: "SELECT * FROM stock WHERE n > :n", params: {n: 5}, output_format: json}
    output: ROWS
  - id: report
    action: template.render
    with: {template: "{{ .item }}: {{ add .n 1 }}", data: {item: "${ROWS[0].item}", n: "${ROWS[0].n}"}}
""",
    )
    assert mcp.stdout(run, "report") == "김치: 10"


def test_state_lasts_from_run_to_run(mcp):
    mcp.store(
        "watch", "params: [price: 1]\nsteps: [{id: d, action: state.diff, with: {key: p, value: $price}}]"
    )
    runs = [mcp.run("watch", params=f"price={price}") for price in (1, 1, 2)]
    assert [json.loads(mcp.stdout(run, "d"))["changed"] for run in runs] == [True, False, True]


def test_a_steps_own_files_are_known_to_it(mcp):
    run = mcp.run(
        "own",
        """
steps:
  - id: a
    env: {OUT: "${context.paths.step_output_file}"}
    run: echo n=1 >> "$OUT"; test -n "$DAG_RUN_STEP_STDOUT_FILE"; test -n '${context.paths.step_stderr_file}'
    outputs: [{name: n}]
""",
    )
    assert run["statusLabel"] == "succeeded"


def test_the_example_in_the_manual_is_valid(mcp):
    manual = (Path(__file__).parents[2] / "shared/shiftdesk/reference/actions.md").read_text()
    mcp.store("example", re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])


@pytest.fixture
def operator(server, mcp):
    """May run the workspace's workflows, and not write them."""
    return connect(server, ("mcp:run",), workspace=mcp.workspace)


def test_a_run_key_cannot_turn_a_parameter_into_a_command(mcp, operator):
    mcp.store("inserts", "params: [x: a]\nsteps: [{id: s, run: 'echo ${params.x}'}]")
    mcp.store("quotes", """params: [x: a]\nsteps: [{id: s, run: 'printf %s "$x"'}]""")
    params = json.dumps({"x": SYNTAX})
    assert (
        '"$x"' in operator.refusal("dagu_execute", action="start", name="inserts", params=params)["message"]
    )
    assert operator.stdout(operator.run("quotes", params=params), "s") == SYNTAX
    assert operator.stdout(operator.run("inserts", params="x=서울"), "s").strip() == "서울"


@pytest.mark.parametrize(
    "second",
    [
        "run: echo ${env.COPY}",
        "foreach: {items: ['${COPY}'], steps: [{id: s, run: 'echo ${foreach.item}'}]}",
        "action: dag.run\n    with: {dag: child, params: {y: '${COPY}'}}",
    ],
)
def test_nor_by_way_of_outputs_items_or_children(mcp, operator, tmp_path, second):
    mcp.store(
        "relay",
        f"""
type: chain
params: [x: a]
steps:
  - run: printf %s "$x"
    output: COPY
  - id: second
    {second}
---
name: child
params: [y: a]
steps: [run: "echo ${{params.y}}"]
""",
    )
    params = json.dumps({"x": f"a; touch {tmp_path}/made"})
    run = operator.run("relay", params=params)
    assert run["statusLabel"] == "failed"
    assert "shell syntax" in json.dumps(run)
    assert not (tmp_path / "made").exists()
    assert mcp.run("relay", params=params)["statusLabel"] == "succeeded"
    assert (tmp_path / "made").exists()
