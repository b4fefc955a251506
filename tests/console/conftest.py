import pytest

from tests.support.browser import browser, page
from tests.support.console import Console
from tests.support.mcp import connect

__all__ = ["browser", "page"]


@pytest.fixture
def owner(office):
    """An MCP client of a fresh workspace, whose key has every scope."""
    return connect(office, ("admin", "mcp", "api"))


@pytest.fixture
def console(office, owner):
    return Console(office.url, owner.workspace).sign_in(owner.key)
