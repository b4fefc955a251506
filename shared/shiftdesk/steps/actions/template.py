"""`template.render`."""

import io

from gotpl import TemplateError

from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.process import Sink
from shiftdesk.workflows import templates


class _Writer(io.StringIO):
    """Passes rendered text on in blocks, and ends a rendering that has outlived its step."""

    def __init__(self, call: Call, sink: Sink) -> None:
        super().__init__(newline="")
        self._call = call
        self._sink = sink

    def write(self, text: str) -> int:
        self._call.watch.check()
        written = super().write(text)
        if self.tell() >= io.DEFAULT_BUFFER_SIZE:
            self.pass_on()
        return written

    def pass_on(self) -> None:
        self._sink(self.getvalue().encode(errors="replace"))
        self.seek(0)
        self.truncate()


def render(call: Call) -> None:
    text = call.text("template_ref" if call.has("template_ref") else "template")
    if call.has("template_ref") and text.startswith("${") and text.find("}") == len(text) - 1:
        raise StepFailed(f"template.render: with.template_ref {text} does not resolve")
    try:
        template = templates.compiled(text)
        with call.output("output") as sink:
            writer = _Writer(call, sink)
            template.render_to(writer, call.mapping("data"))
            writer.pass_on()
    except TemplateError as error:
        raise StepFailed(f"template.render: {error}") from None


ACTIONS = {"template.render": render}
