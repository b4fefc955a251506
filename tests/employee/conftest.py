import pytest

from shiftdesk.access.actor import OPERATOR
from shiftdesk.employee import profile
from tests.support.mcp import connect
from tests.support.model import ScriptedModel
from tests.support.permissions import AuditedServer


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


@pytest.fixture
def client(office):
    return connect(office)


@pytest.fixture
def unasked(office, client):
    """A client whose employee acts without asking."""
    profile.update(office.backend, OPERATOR, client.workspace.id, act_unasked=True)
    return client
