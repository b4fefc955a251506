"""Reading an address, for both `dagu_read` and `resources/read`."""

from importlib import import_module

from shiftdesk.mcp.addresses import Address
from shiftdesk.mcp.call import Call
from shiftdesk.mcp.wire import Json

_MODULE_BY_PREFIX = {
    "reference": "reference_reads",
    "dag": "workflow_reads",
    "wiki": "wiki_reads",
    "run": "run_reads",
    "step": "run_reads",
    "foreach": "run_reads",
}


def read(call: Call, address: Address, reader: str | None = None) -> Json:
    """The target's data, from the function of that name. Only its own module is loaded."""
    module = _MODULE_BY_PREFIX[address.target.partition("_")[0].removesuffix("s")]
    data: Json = getattr(import_module(f"shiftdesk.mcp.tools.{module}"), reader or address.target)(
        call, address
    )
    return data
