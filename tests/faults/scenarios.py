"""Generated workflows, and what people do with them. A step's name says how the scripted executor behaves."""

import random
from dataclasses import dataclass

RETRY = {"limit": 2, "interval_sec": 0}
TIMED = {"schedule": "2 8 * * *", "steps": [{"id": "plain_0", "run": "true"}]}
SLOT = "slot-20270115T0802Z"
"""Two minutes after a simulation begins."""


@dataclass(frozen=True)
class Start:
    id: str
    at: float = 0
    enqueue: bool = False
    retry: bool = False
    """Whether someone retries it, once, if it does not succeed."""
    stop_after: float | None = None


@dataclass(frozen=True)
class Scenario:
    workflows: dict[str, dict]
    starts: tuple[Start, ...]
    """Each is a run of `job`."""
    leg_seconds: float = 240
    max_legs: int = 200


def generate(seed):
    dice = random.Random(seed)
    job = {"steps": _graph(dice, dice.randint(2, 6), [*_SIMPLE, *_GATES, *_FANS, "task"])}
    if dice.random() < 0.4:
        events = dice.sample(["init", "success", "failure", "abort", "exit", "wait"], 3)
        job["handler_on"] = {event: {"run": "true"} for event in events}
    if dice.random() < 0.15:
        job["retry_policy"] = {"limit": 1, "interval_sec": dice.choice([1, 100])}
    if dice.random() < 0.3:
        job["queue"] = "shared"
    workflows = {
        "job": job,
        "child": {"steps": _graph(dice, dice.randint(1, 2), [*_SIMPLE, "approve"])},
        "later": {"queue": "shared", "hist_retention_runs": 1, "steps": [_step("plain", 0)]},
    }
    if dice.random() < 0.25:
        workflows["timed"] = TIMED
    starts = tuple(
        Start(
            f"run{number}",
            at=dice.choice([0, 0, 5]),
            enqueue=dice.random() < 0.5,
            retry=dice.random() < 0.5,
            stop_after=dice.choice([0, 0.1, 3, 50]) if dice.random() < 0.15 else None,
        )
        for number in range(dice.choice([1, 1, 2, 3]))
    )
    return Scenario(workflows, starts, dice.choice([240, 240, 0]), dice.choice([200, 200, 200, 2]))


_SIMPLE = ("plain", "plain", "plain", "flaky", "slowflaky", "broken", "tolerated", "repeated", "timer")
_GATES = ("approve", "pushback", "reject")
_FANS = ("child", "parallel", "enqueue", "foreach")


def _graph(dice, size, kinds):
    steps = []
    for number in range(size):
        earlier = dice.sample(steps, min(len(steps), dice.randint(0, 2)))
        steps.append(_step(dice.choice(kinds), number) | {"depends": [step["id"] for step in earlier]})
    return steps


def _step(kind, number):
    run, call = {"run": "true"}, {"action": "dag.run", "with": {"dag": "child"}}
    match kind:
        case "flaky":
            step = run | {"retry_policy": RETRY}
        case "slowflaky":
            step = run | {"retry_policy": RETRY | {"interval_sec": 45}}
        case "tolerated":
            step = run | {"continue_on": {"failure": True}}
        case "repeated":
            step = run | {"repeat_policy": {"repeat": True, "limit": 3, "interval_sec": 1}}
        case "approve" | "pushback" | "reject":
            step = run | {"approval": {}}
        case "task":
            step = {"action": "human.task", "with": {"prompt": "Done?"}}
        case "child":
            step = call
        case "parallel":
            step = call | {"parallel": {"items": ["a", "b", "c"], "max_concurrent": 2}}
        case "enqueue":
            step = {"action": "dag.enqueue", "with": {"dag": "later"}}
        case "foreach":
            body = [_step("plain", f"{number}a"), _step("slowflaky", f"{number}b")]
            body[1]["depends"] = [body[0]["id"]]
            step = {"foreach": {"items": ["x", "y", "z"], "max_concurrent": 2, "steps": body}}
        case _:
            step = run
    return {"id": f"{kind}_{number}", **step}


def tour():
    """One of each part of the engine, for killing at every point in turn."""
    kinds = ("plain", "slowflaky", "approve", "child", "enqueue")
    workflows = {
        "job": {
            "type": "chain",
            "queue": "shared",
            "steps": [_step(kind, number) for number, kind in enumerate(kinds)],
            "handler_on": {"exit": {"run": "true"}},
        },
        "child": {"steps": [_step("approve", 0)]},
        "later": {"queue": "shared", "hist_retention_runs": 1, "steps": [_step("plain", 0)]},
        "timed": TIMED,
    }
    return Scenario(workflows, (Start("run0", enqueue=True),))
