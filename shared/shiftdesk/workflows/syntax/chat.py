"""The options of `chat.completion`, in a step or under the root `llm`."""

from shiftdesk.workflows import actions
from shiftdesk.workflows.syntax import reading as r
from shiftdesk.yamltree import Node

_NO_TOOLS = (
    "A completion calls no tools. Run the other workflow with 'dag.run', and put its output in the prompt."
)
_UNSUPPORTED = {
    "tools": _NO_TOOLS,
    "max_tool_iterations": _NO_TOOLS,
    "web_search": "Fetch pages with 'http.request', and put them in the prompt.",
    "thinking": "The model reasons as it does by default. Remove it.",
}
_MODEL_KEYS = ("provider", "name", "temperature", "max_tokens", "top_p", "base_url", "api_key_name")
_HIGHEST = {"temperature": 2, "top_p": 1}


def check(settings: r.Fields) -> None:
    for key, node in settings.items():
        if key in _UNSUPPORTED:
            raise r.not_supported(node, f"{key!r} of 'chat.completion'", _UNSUPPORTED[key])
        if key == "messages":
            _check_messages(node)
        elif key == "model" and isinstance(node.value, list):
            _check_models(node)
        elif "$" not in r.text(node):
            _check_literal(key, node)


def _check_messages(node: Node) -> None:
    if not r.items(node):
        raise r.fault(node, "'messages' must not be empty.")
    for message in r.items(node):
        r.read(
            message,
            {"role": ("role", r.one_of(*actions.CHAT_ROLES)), "content": ("content", r.text)},
            required=["content"],
        )


def _check_models(node: Node) -> None:
    if not r.items(node):
        raise r.fault(node, "'model' must not be empty.")
    for model in r.items(node):
        if not isinstance(model.value, dict):
            r.filled(model)
        elif "name" in (given := r.fields(model, _MODEL_KEYS)):
            check(given)
        else:
            raise r.fault(model, "Each entry of 'model' needs a 'name'.")


def _check_literal(key: str, node: Node) -> None:
    if key == "provider" and r.text(node).lower() not in actions.CHAT_PROVIDERS:
        advice = f"Use {', '.join(actions.CHAT_PROVIDERS)}, or 'base_url' alone for a server like OpenAI's."
        raise r.not_supported(node, f"The provider {r.text(node)[:60]!r}", advice)
    if key == "max_tokens":
        r.integer(node, 1)
    elif key == "stream":
        r.boolean(node)
    elif key in _HIGHEST:
        text = r.text(node)
        if not (text.replace(".", "", 1).isdecimal() and float(text) <= _HIGHEST[key]):
            raise r.mistyped(node, f"a number from 0 to {_HIGHEST[key]}")
