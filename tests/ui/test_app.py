"""How the run inspector is served."""

import re
import zlib

import pytest

from shiftdesk.mcp import app
from tests.support.mcp import LEGACY, MODERN, connect

MIME_TYPE = "text/html;profile=mcp-app"
BORDERED = {"ui": {"prefersBorder": True}}


def test_the_address_changes_with_the_page():
    revision = zlib.crc32(app.page().encode())
    assert revision == app.REVISION, f"The page has changed. In mcp/app.py, set REVISION = {revision}"


def test_the_page_is_whole_and_parses_no_markup():
    page = app.page()
    assert page.startswith("<!doctype html>")
    assert (page.count("</script"), page.count("</style"), page.count("<!--")) == (1, 1, 0)
    assert not re.search(r"^import |@import|\bsrc=|\bhref=|innerHTML|insertAdjacentHTML", page, re.MULTILINE)


@pytest.mark.parametrize("version", [LEGACY, MODERN])
def test_the_app_is_announced_listed_linked_and_read(server, version):
    mcp = connect(server, version=version)
    introduction = mcp.result("server/discover") if version == MODERN else mcp.initialize()
    assert introduction["capabilities"]["extensions"]["io.modelcontextprotocol/ui"] == {
        "mimeTypes": [MIME_TYPE]
    }

    (listed,) = [
        each for each in mcp.result("resources/list")["resources"] if each["name"] == "run_inspector"
    ]
    uri = listed["uri"]
    assert (listed["mimeType"], listed["_meta"]) == (MIME_TYPE, BORDERED)
    link = {"ui": {"resourceUri": uri, "visibility": ["model", "app"]}, "ui/resourceUri": uri}
    linked = {tool["name"]: tool["_meta"] for tool in mcp.result("tools/list")["tools"] if "_meta" in tool}
    assert linked == {"dagu_read": link, "dagu_execute": link}

    for address in (uri, "ui://dagu/run-inspector/v10"):
        assert mcp.result("resources/read", {"uri": address})["contents"] == [
            {"uri": address, "mimeType": MIME_TYPE, "text": app.page(), "_meta": BORDERED}
        ]
    assert mcp.error("resources/read", {"uri": "ui://dagu/other/v10"})["data"]["uri"] == "ui://dagu/other/v10"
