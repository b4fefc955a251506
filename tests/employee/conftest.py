import pytest

from shiftdesk.access.actor import OPERATOR
from shiftdesk.employee import profile
from tests.support.mcp import connect


@pytest.fixture
def client(office):
    return connect(office)


@pytest.fixture
def unasked(office, client):
    """A client whose employee acts without asking."""
    profile.update(office.backend, OPERATOR, client.workspace.id, act_unasked=True)
    return client
