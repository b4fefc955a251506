"""`resources/list`: the App, the reference texts and the collections. Their members are templates."""

from shiftdesk.mcp import app, rpc
from shiftdesk.mcp.addresses import MARKDOWN, SCHEME, SHAPES
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.tools.dagu_fields import TOPICS
from shiftdesk.mcp.wire import Json

_TOPICS = [
    {
        "uri": f"{SCHEME}reference/{topic}",
        "name": f"dagu_{topic.replace('-', '_')}_reference",
        "description": description,
        "mimeType": MARKDOWN,
    }
    for topic, description in TOPICS.items()
]
_COLLECTIONS = [
    {"uri": SCHEME + shape.template, **shape.listing()} for shape in SHAPES if "{" not in shape.template
]


def answer(call: Call) -> Json:
    rpc.single_page(call)
    return {"resources": [app.LISTING, *_TOPICS, *_COLLECTIONS]}


handle = rpc.method("resources/list", answer, ttl_ms=rpc.LIST_TTL_MS)
