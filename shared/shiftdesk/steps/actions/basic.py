"""The actions that touch nothing: `noop`, `log.write`, `outputs.write` and `router.route`."""

from shiftdesk.steps.actions.call import Call


def noop(_: Call) -> None:
    pass


def log(call: Call) -> None:
    call.print(call.text("message").removesuffix("\n"))


def outputs(call: Call) -> None:
    call.values = call.mapping("values")


def route(call: Call) -> None:
    """The parser made each route a precondition of its targets, so only the value is left to show."""
    call.print(call.text("value"))


ACTIONS = {"noop": noop, "log.write": log, "outputs.write": outputs, "router.route": route}
