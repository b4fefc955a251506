"""A function's botocore, with its trimmed data and fewer hooks, asks of AWS what the whole one does."""

import json
import re
import runpy
import shutil
from pathlib import Path

import pytest
from botocore.loaders import Loader
from botocore.regions import EndpointResolver
from botocore.session import Session
from botocore.utils import ArgumentGenerator

from shiftdesk.aws import sdk
from shiftdesk.aws.clients import Clients

ROOT = Path(__file__).parents[2]
MODELS = runpy.run_path(ROOT / "layers/models.py")
WHOLE = Path(Loader.BUILTIN_DATA_PATH)
# Every name in quotes in the package that makes the calls.
QUOTED = {
    name
    for file in (ROOT / "shared/shiftdesk/aws").glob("*.py")
    for name in re.findall(r'"(\w+)"', file.read_text())
}
CONNECTION = {"region_name": "ap-northeast-2", "endpoint_url": "http://127.0.0.1:9"}


@pytest.fixture(scope="module")
def trimmed(tmp_path_factory):
    data = tmp_path_factory.mktemp("botocore")
    for file in WHOLE.glob("*.json"):
        shutil.copy(file, data)
    for service in (*MODELS["SERVICES"], "sts"):
        shutil.copytree(WHOLE / service, data / service)
    MODELS["trim"](data)
    return data


def sent(client, method):
    """What the client would send, given only what the operation requires."""
    operation = client.meta.service_model.operation_model(client.meta.method_to_api_mapping[method])
    skeleton = ArgumentGenerator(use_member_names=True).generate_skeleton(operation.input_shape)
    requests = []

    def answer(request, **_):
        requests.append(request)
        raise InterruptedError

    client.meta.events.register("before-send", answer)
    with pytest.raises(InterruptedError):
        getattr(client, method)(**{name: skeleton[name] for name in operation.input_shape.required_members})
    client.meta.events.unregister("before-send", answer)
    request = requests[0]
    return request.method, request.url, sorted(request.headers), request.headers.get("Content-Length")


@pytest.mark.parametrize("service", sdk.SERVICES)
def test_each_operation_that_the_code_names_is_sent_alike(trimmed, monkeypatch, service):
    whole = Clients(Session, **CONNECTION).client(service)
    monkeypatch.setattr(Loader, "BUILTIN_DATA_PATH", str(trimmed))
    monkeypatch.setattr(sdk, "loader", sdk.loader.__wrapped__)
    deployed = Clients(sdk.for_function, **CONNECTION).client(service)
    assert deployed.meta.method_to_api_mapping == whole.meta.method_to_api_mapping
    methods = QUOTED & set(whole.meta.method_to_api_mapping)
    assert methods
    for method in methods:
        assert sent(deployed, method) == sent(whole, method)


def test_functions_call_no_other_service():
    source = "".join(file.read_text() for file in (ROOT / "shared/shiftdesk/aws").glob("*.py"))
    assert set(re.findall(r'clients\.(?:call|client)\(\s*"([\w-]+)"', source)) == set(sdk.SERVICES)
    assert {*sdk.SERVICES, "bedrock-runtime"} == MODELS["SERVICES"]


def test_a_kept_service_has_the_same_address_in_every_region(trimmed):
    whole, kept = (json.loads((data / "endpoints.json").read_text()) for data in (WHOLE, trimmed))
    regions = [region for partition in whole["partitions"] for region in partition["regions"]]
    for service in MODELS["SERVICES"]:
        for region in regions:
            before, after = (EndpointResolver(it).construct_endpoint(service, region) for it in (whole, kept))
            assert before == after
    assert not (trimmed / "sts").exists()
