"""Wherever a workflow puts a secret, no one who reads the run sees it."""

import pytest

from shiftdesk.access import secrets
from shiftdesk.access.actor import OPERATOR
from shiftdesk.runs import journal, log_report, report
from shiftdesk.runs.model import Ref

CHILD = "params: [{token: none}]\nsteps: [{id: show, run: echo $token, output: SEEN}]"
BODY = "steps: [{id: body, run: echo $TOKEN}]"
STEPS = {
    "a key of an output": """run: 'echo "{\\"$TOKEN\\": 1}"', stdout: {outputs: {decode: json}}""",
    "a retry limit": "run: 'false', retry_policy: {limit: $TOKEN, interval_sec: 0}",
    "a repeat interval": "run: 'true', repeat_policy: {repeat: true, limit: 2, interval_sec: $TOKEN}",
    "a precondition": "run: 'true', preconditions: [{condition: $TOKEN, expected: other}]",
    "a prompt": "run: 'true', approval: {prompt: $TOKEN}",
    "an item": f"foreach: {{items: [$TOKEN], key: '${{foreach.item}}', {BODY}, collect: {{it: $TOKEN}}}}",
    "a child's name": "action: dag.run, with: {dag: $TOKEN}",
    "a child's parameter": "action: dag.run, with: {dag: child, params: {token: $TOKEN}}",
    "a child's parameters as text": "action: dag.run, with: {dag: child, params: token=$TOKEN}",
    "a parameter's name": """action: dag.run, with: {dag: bare}, parallel: '[{"$TOKEN": "x"}]'""",
    "an enqueued parameter": "action: dag.enqueue, with: {dag: child, params: {token: $TOKEN}}",
    "a queue's name": "action: dag.enqueue, with: {dag: child, queue: $TOKEN}",
}


@pytest.mark.parametrize("where", STEPS)
def test_a_secret_is_masked(world, where):
    secrets.put(world.backend, world.workspace_id, OPERATOR, "API", "swordfish")
    world.store("child", CHILD)
    world.store("bare", "steps: [{id: show, run: 'true'}]")

    ref = world.run(
        f"secrets: [{{name: TOKEN, provider: env, key: API}}]\nsteps: [{{id: it, {STEPS[where]}}}]"
    )

    views = [world.view(ref)]
    for child in world.read(ref)["steps"][0].get("subRuns", []):
        enqueued = Ref(ref.workspace_id, child["dagName"], child["dagRunId"])
        views.append(world.view(enqueued if "enqueue" in STEPS[where] else ref.member(child["dagRunId"])))
    shown = str([everything_of(view) for view in views])
    assert "swordfish" not in shown
    assert "*******" in shown


def everything_of(view):
    logs = [log_report.step_log(view, step.name) for _, step in view.steps()]
    return report.run(view), report.details(view, "acme"), journal.lines(view.state), logs
