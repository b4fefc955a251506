"""AWS inside a simulation: ministack's DynamoDB called in this process, and S3 as a dict."""

import io
from datetime import UTC, datetime

import orjson
from ministack.services import dynamodb

from shiftdesk.aws.failures import Refused
from shiftdesk.base.errors import Unavailable
from shiftdesk.base.limits import KB
from shiftdesk.local import template
from tests.faults.simulation import Killed

_READS = ("get_", "batch_get_", "head_", "list_", "query", "scan")
_ITEM_BYTES = 400 * KB


class Cloud:
    """Stands in for `Clients`. `outlets` take what is sent to SQS and Lambda, and `on_run` each run's row."""

    def __init__(self, simulation, faults, outlets, codebuild, on_run):
        self._simulation = simulation
        self._faults = faults
        self._outlets = outlets
        self._codebuild = codebuild
        self._on_run = on_run
        self.objects = {}
        self.stalls = {}
        """By process: how long the answer to its next read takes."""
        dynamodb.reset()
        _dynamodb("create_table", (), template.table_definition())

    def call(self, service, operation, expected=(), /, **request):
        role = self._simulation.current.role
        if role == "test":
            return self._perform(service, operation, expected, request)
        self._simulation.sleep()
        if operation.startswith(_READS):
            return self._read(role, service, operation, expected, request)
        self._suffer(role, f"before {service}", "kill", "error", "stall")
        reply = self._perform(service, operation, expected, request)
        self._simulation.sleep()
        # The SDK sends a request again when its reply is lost. It is told not to for an invoke.
        repeat = () if service == "lambda" else ("repeat",)
        if self._suffer(role, f"after {service}", "kill", "error", "stall", *repeat) == "repeat":
            return self._perform(service, operation, expected, request)
        return reply

    def rows(self, prefix):
        """Return the rows of these partitions as ministack keeps them, far more cheaply than a scan."""
        partitions = dynamodb._tables[template.TABLE]["items"]
        return [row for key, rows in partitions.items() if key.startswith(prefix) for row in rows.values()]

    def client(self, service):
        return self

    def generate_presigned_url(self, operation, request, seconds):
        return request["Key"]

    def download(self, url, file, span=None):
        file.write(self.objects[url][span.start : span.stop] if span else self.objects[url])

    def _read(self, role, service, operation, expected, request):
        reply = self._perform(service, operation, expected, request)
        if seconds := self.stalls.pop(self._simulation.current, 0):
            self._simulation.sleep(seconds)
        lag = ("lag",) if "IndexName" in request else ()
        if self._suffer(role, "read", "error", "stall", *lag) == "lag":
            reply["Items"] = reply["Items"][1:]
        return reply

    def _suffer(self, role, point, *possible):
        fault = self._faults.at(role, point, *possible)
        if fault == "kill":
            raise Killed
        if fault == "error":
            raise Unavailable("The back end is unavailable.")
        if fault in ("stall", "repeat"):
            self._simulation.sleep(self._simulation.random.uniform(0, 15))
        return fault

    def _perform(self, service, operation, expected, request):
        if service == "dynamodb":
            reply = _dynamodb(operation, expected, request)
            if operation == "put_item" and request["Item"]["pk"]["S"].startswith("run#"):
                self._on_run(request["Item"])
            return reply
        if service == "codebuild":
            return self._codebuild.perform(operation, expected, request)
        if service == "s3":
            return self._s3(operation, request)
        self._outlets[service](request)
        return {"Payload": io.BytesIO()}

    def _s3(self, operation, request):
        key = request.get("Key")
        match operation:
            case "put_object":
                self.objects[key] = request["Body"]
            case "get_object" if key in self.objects:
                return {"Body": io.BytesIO(self.objects[key])}
            case "get_object":
                raise Refused("NoSuchKey", {})
            case "list_objects_v2":
                found = [name for name in self.objects if name.startswith(request["Prefix"])]
                rest = {"Size": 0, "LastModified": datetime.fromtimestamp(0, UTC)}
                return {"Contents": [{"Key": name, **rest} for name in found]}
            case "delete_objects":
                for entry in request["Delete"]["Objects"]:
                    self.objects.pop(entry["Key"], None)
            case _:
                raise NotImplementedError(operation)
        return {}


def _dynamodb(operation, expected, request):
    headers = {"x-amz-target": f"DynamoDB_20120810.{operation.title().replace('_', '')}"}
    body = orjson.dumps(request)
    assert len(body) < _ITEM_BYTES
    try:
        # ministack's handlers never wait, so one step takes this one to its end.
        dynamodb.handle_request("POST", "/", headers, body, {}).send(None)
    except StopIteration as done:
        status, _, answer = done.value
    reply = orjson.loads(answer)
    if status != 200:
        code = reply["__type"].rpartition("#")[2]
        assert code in expected, reply
        raise Refused(code, reply)
    return reply
