"""The declaration of `query_wiki`."""

from shiftdesk.access import scopes
from shiftdesk.mcp.tools.tool import Argument, Tool

QUERY = Tool(
    "query_wiki",
    "Look something up in the wiki",
    "Look up what this workspace knows. With `query`: the pages ranked by relevance, each with a snippet. "
    "With `path`: that whole page, and the pages that link to it. With neither: the index of pages. "
    "To find an exact string, use dagu_read with target wiki_search.",
    scopes.READ,
    {
        "query": Argument("Keywords or a question, such as: rotate database password, or 배포 절차."),
        "path": Argument("A page's path from an earlier result, such as runbooks/deploy."),
        "limit": Argument("Pages to return (default 10).", "integer", bounds=(1, 200)),
        "cursor": Argument("nextCursor of the previous result."),
    },
    hints={"readOnlyHint": True},
)
