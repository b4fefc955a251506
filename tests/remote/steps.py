"""Writing small workflows, and reading what became of them."""

import json


def act(action, **options):
    return {"action": action, "with": options}


def spec(*steps, **root):
    """A chain whose steps are named s0, s1, ..."""
    named = [{"id": f"s{place}", **step} for place, step in enumerate(steps)]
    return json.dumps({"type": "chain", **root, "steps": named}, ensure_ascii=False)


def printed(mcp, *steps, **root):
    """The output of the last step of a run that must succeed."""
    run = mcp.run("job", spec(*steps, **root))
    assert run["statusLabel"] == "succeeded", run.get("error")
    return mcp.stdout(run, f"s{len(steps) - 1}").strip()


def failure(mcp, *steps, **root):
    run = mcp.run("job", spec(*steps, **root))
    assert run["statusLabel"] == "failed"
    return run["error"]
