"""Reading `template.yaml`, which defines local mode's table, bucket and queues too."""

from functools import cache
from pathlib import Path
from typing import Any

import yaml

REGION = "us-east-1"
ACCOUNT = "000000000000"
TABLE = BUCKET = "shiftdesk"
QUEUES = {"runs_queue": "RunsQueue", "turns_queue": "TurnsQueue", "alerts_queue": "AlertsQueue"}

_TABLE_PROPERTIES = ("BillingMode", "AttributeDefinitions", "KeySchema", "GlobalSecondaryIndexes")


class _Loader(yaml.CSafeLoader):
    """Reads CloudFormation's short forms, such as `!Ref`, as their long ones."""


def _intrinsic(loader: _Loader, name: str, node: yaml.Node) -> dict[str, Any]:
    value: Any = node.value
    if isinstance(node, yaml.SequenceNode):
        value = loader.construct_sequence(node, deep=True)
    elif name == "GetAtt":
        value = value.split(".", 1)
    return {name if name in ("Ref", "Condition") else f"Fn::{name}": value}


_Loader.add_multi_constructor("!", _intrinsic)


def shipped(name: str) -> Path:
    """A file or directory of the project's root: the wheel carries a copy beside this module."""
    packaged = Path(__file__).parent / "shipped" / name
    return packaged if packaged.exists() else Path(__file__).parents[3] / name


@cache
def load() -> dict[str, Any]:
    template: dict[str, Any] = yaml.load(shipped("template.yaml").read_bytes(), _Loader)
    return template


def properties(resource: str) -> dict[str, Any]:
    return dict(load()["Resources"][resource]["Properties"])


def table_definition() -> dict[str, Any]:
    """The table, as a CreateTable request."""
    return {"TableName": TABLE} | {name: properties("Table")[name] for name in _TABLE_PROPERTIES}


def queue_definition(resource: str) -> dict[str, Any]:
    """A queue, as a CreateQueue request."""
    timeout = properties(resource)["VisibilityTimeout"]
    return {"QueueName": resource, "Attributes": {"VisibilityTimeout": str(timeout)}}
