"""Holding the AWS calls that tests cause against the roles in `template.yaml`.

Local mode has no IAM, and the emulator's IAM ignores `dynamodb:LeadingKeys`. This way, every test that
uses the shared server also shows that a deployment would have been allowed to do the same.
"""

import json
import sys
from fnmatch import fnmatchcase
from pathlib import Path

from shiftdesk.local import template
from tests.support.server import Server


def functions():
    """Each function's properties in the template, by its short name."""
    return {
        resource["Properties"]["FunctionName"]["Fn::Sub"].partition("-")[2]: resource["Properties"]
        for resource in template.load()["Resources"].values()
        if resource["Type"] == "AWS::Serverless::Function"
    }


def statements(function):
    for policy in functions()[function].get("Policies", []):
        document = template.properties(policy["Ref"])["PolicyDocument"] if "Ref" in policy else policy
        yield from document["Statement"]


def listed(value):
    return value if isinstance(value, list) else [value]


def granted(function, action, resource, row_kind=""):
    def spelled(arn):
        return arn if isinstance(arn, str) else arn.get("Fn::Sub") or "${" + ".".join(arn["Fn::GetAtt"]) + "}"

    def applies(statement):
        condition = statement.get("Condition", {}).get("ForAllValues:StringLike", {})
        return (
            any(fnmatchcase(action, each) for each in listed(statement["Action"]))
            and any(fnmatchcase(resource, spelled(arn)) for arn in listed(statement["Resource"]))
            and any(fnmatchcase(row_kind, kind) for kind in condition.get("dynamodb:LeadingKeys", ["*"]))
        )

    return {each["Effect"] for each in statements(function) if applies(each)} == {"Allow"}


class AuditedServer(Server):
    def __init__(self, data, **environment):
        super().__init__(data, **environment)
        self._record = self.data.with_name(f"{self.data.name}-calls.jsonl")
        self.command = (sys.executable, "-P", Path(__file__).with_name("call_recorder.py"), self._record)

    def calls(self):
        """Function, action, resource and row kind of each distinct call so far."""
        return [tuple(json.loads(line)) for line in self._record.read_text().splitlines()]

    def ungranted(self):
        return [" ".join(call) for call in self.calls() if not granted(*call)]
