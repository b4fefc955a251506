"""Fixtures for every suite: `backend` is moto in this process, `server` is a real `shiftdesk serve`."""

import copy
import gc
import os

import botocore.session
import hypothesis
import pytest

from shiftdesk.access import workspaces
from shiftdesk.aws.backend import Backend
from shiftdesk.aws.clients import Clients
from shiftdesk.base.settings import Settings
from shiftdesk.local import template
from tests.support.edge import EdgeServer
from tests.support.fakes import FakeClock
from tests.support.mcp import connect
from tests.support.model import ScriptedModel
from tests.support.permissions import AuditedServer
from tests.support.rest import Rest

# Nothing listens on the discard port: a call that escapes moto fails here and reaches no account.
NOWHERE = "http://127.0.0.1:9"

# Property tests check answers. On a busy machine a timed check would fail them at random.
hypothesis.settings.register_profile(
    "untimed", deadline=None, suppress_health_check=[hypothesis.HealthCheck.too_slow]
)
hypothesis.settings.load_profile("untimed")


def pytest_configure():
    for name in [name for name in os.environ if name.startswith(("AWS_", "SHIFTDESK_"))]:
        del os.environ[name]
    os.environ.update(
        AWS_ACCESS_KEY_ID="testing",
        AWS_SECRET_ACCESS_KEY="testing",
        AWS_DEFAULT_REGION="us-east-1",
        AWS_ENDPOINT_URL=NOWHERE,
        AWS_CONFIG_FILE=os.devnull,
        AWS_SHARED_CREDENTIALS_FILE=os.devnull,
        AWS_EC2_METADATA_DISABLED="true",
        SAM_CLI_TELEMETRY="0",
    )


def pytest_collection_finish():
    # The collector would walk every library and every test again and again.
    gc.freeze()


def _address_to_moto(request, event_name, **_):
    """moto picks the service by host name, so it is shown a renamed copy of each request."""
    from moto.core.models import botocore_stubber

    renamed = copy.copy(request)
    service = event_name.split(".")[1]
    renamed.url = request.url.replace(NOWHERE, f"https://{service}.us-east-1.amazonaws.com")
    return botocore_stubber(event_name, renamed)


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture(scope="session")
def aws_session():
    """Shared, because a botocore session parses each service's model once."""
    session = botocore.session.Session()
    session.register("before-send", _address_to_moto)
    return session


@pytest.fixture
def backend(aws_session, clock):
    """An empty back end. moto is not safe under threads: races need `server.backend`."""
    from moto import mock_aws

    with mock_aws(config={"core": {"reset_boto3_session": False}}):
        clients = Clients(lambda: aws_session)
        clients.call("dynamodb", "create_table", **template.table_definition())
        clients.call("s3", "create_bucket", Bucket=template.BUCKET)
        queues = {
            setting: clients.call("sqs", "create_queue", **template.queue_definition(name))["QueueUrl"]
            for setting, name in template.QUEUES.items()
        }
        yield Backend(Settings(table=template.TABLE, bucket=template.BUCKET, **queues), clients, clock=clock)


@pytest.fixture
def workspace(backend):
    return workspaces.create(backend, "acme")


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """Shared by every test, so work in a workspace of your own. To kill one, make your own `Server`."""
    with AuditedServer(tmp_path_factory.mktemp("server") / "data") as running:
        yield running
    if missing := running.ungranted():
        pytest.fail("template.yaml does not grant these calls:\n" + "\n".join(missing), pytrace=False)


@pytest.fixture
def mcp(server):
    """A client of a fresh workspace, with a key of its own."""
    return connect(server)


@pytest.fixture(scope="session")
def model():
    with ScriptedModel() as running:
        yield running


@pytest.fixture(scope="session")
def office(model, tmp_path_factory):
    """A server whose employees have the scripted model."""
    with AuditedServer(tmp_path_factory.mktemp("office") / "data", **model.environment) as running:
        yield running
    if missing := running.ungranted():
        pytest.fail("template.yaml does not grant these calls:\n" + "\n".join(missing), pytrace=False)


@pytest.fixture(scope="session")
def edge(model, tmp_path_factory):
    """A server behind the emulated edge. One other origin may call it."""
    environment = model.environment | {"SHIFTDESK_ALLOWED_ORIGINS": "https://a.example, https://App.example/"}
    with EdgeServer(tmp_path_factory.mktemp("edge") / "data", **environment) as running:
        yield running
    assert not running.ungranted()


@pytest.fixture
def api(office):
    """A REST client of a fresh workspace, whose employee has the scripted model."""
    return Rest(office)
