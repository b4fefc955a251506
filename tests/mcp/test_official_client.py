import asyncio

import pytest

from tests.support.mcp import LEGACY, MODERN
from tests.support.official import call, official

DIAMOND = """\
steps:
  - {id: top, run: echo 6, output: N}
  - {id: left, depends: top, run: expr $N + 1, output: L}
  - {id: right, depends: top, run: expr $N - 1, output: R}
  - {id: bottom, depends: [left, right], run: echo "$L and $R"}
"""


@pytest.mark.parametrize(("mode", "version"), [("legacy", LEGACY), (MODERN, MODERN), ("auto", MODERN)])
def test_it_previews_applies_and_runs_a_diamond(mcp, mode, version):
    async def story():
        async with official(mcp, mode) as client:
            assert client.protocol_version == version
            assert "dagu_change" in [tool.name for tool in (await client.list_tools()).tools]
            preview = await call(client, "dagu_change", name="diamond", spec=DIAMOND)
            assert (preview["valid"], preview["applied"]) == (True, False)
            assert (await call(client, "dagu_change", mode="apply", name="diamond", spec=DIAMOND))["created"]
            done = await call(client, "dagu_execute", action="start", name="diamond", wait=True)
            assert done["statusLabel"] == "succeeded"
            return {
                step["name"]: (await call(client, "dagu_read", uri=step["logUri"]))["data"]["stdoutContent"]
                for step in done["run"]["steps"]
            }

    assert asyncio.run(story()) == {"top": "6", "left": "7", "right": "5", "bottom": "7 and 5"}


def test_it_hears_progress_while_it_waits(mcp):
    mcp.store("slow", "type: chain\nsteps:\n  - run: sleep 0.1\n  - run: sleep 0.7\n")
    heard = []

    async def progress(done, total, message):
        heard.append(done)

    async def story():
        async with official(mcp, MODERN) as client:
            arguments = {"action": "start", "name": "slow", "wait": True}
            return await client.call_tool("dagu_execute", arguments, progress_callback=progress)

    assert asyncio.run(story()).structured_content["completed"]
    assert len(heard) > 1
    assert heard == sorted(set(heard))


@pytest.mark.filterwarnings("ignore:.*subscribe")
def test_a_legacy_subscriber_hears_the_end(mcp):
    mcp.store("nap", "steps:\n  - run: sleep 0.3\n")

    async def story():
        heard = asyncio.Queue()
        async with official(mcp, "legacy", message_handler=heard.put) as client:
            uri = (await call(client, "dagu_execute", action="start", name="nap"))["runUri"]
            await client.subscribe_resource(uri)
            assert str((await asyncio.wait_for(heard.get(), 20)).params.uri) == uri
            return (await call(client, "dagu_read", uri=uri))["data"]["statusLabel"]

    assert asyncio.run(story()) == "succeeded"


def test_a_modern_listener_hears_the_end(mcp):
    mcp.store("nap", "steps:\n  - run: sleep 0.3\n")

    async def story():
        async with official(mcp, MODERN) as client:
            uri = (await call(client, "dagu_execute", action="start", name="nap"))["runUri"]
            async with client.listen(resource_subscriptions=[uri]) as events:
                assert [event.uri async for event in events] == [uri]

    asyncio.run(story())
