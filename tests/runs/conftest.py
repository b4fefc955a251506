import pytest

from tests.runs.world import World


@pytest.fixture
def world(backend, workspace, clock, tmp_path):
    return World(backend, workspace, clock, tmp_path)
