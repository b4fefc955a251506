"""`jq.filter`."""

from typing import Any

from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.documents import FilterFailed, decode, read_text, run_jq
from shiftdesk.steps.values import as_json, as_text


def filter_(call: Call) -> None:
    data = read_text(call.path("input")) if call.has("input") else call.options.get("data")
    document = decode(data, "json") if isinstance(data, str) else data
    raw = call.flag("raw")

    def emit(result: Any) -> None:
        call.print(("" if result is None else as_text(result)) if raw else as_json(result, indent=4))

    try:
        run_jq(call.text("filter"), document, emit, call.scope, call.watch)
    except FilterFailed as failure:
        call.warn(failure.message)


ACTIONS = {"jq.filter": filter_}
