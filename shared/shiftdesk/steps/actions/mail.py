"""`mail.send`, and the notices of `mail_on` and `mail_on_error`."""

import mimetypes
import os
from collections.abc import Sequence
from dataclasses import replace
from email import policy, utils
from email.headerregistry import Address
from email.message import EmailMessage
from pathlib import Path

from shiftdesk.limits import KB, MB
from shiftdesk.steps.actions.call import Call
from shiftdesk.steps.actions.mail_server import deliver
from shiftdesk.steps.failures import StepFailed
from shiftdesk.steps.values import parse_json
from shiftdesk.workflows.actions import MAIL_NOTICE

_ATTACHMENT_BYTES = 25 * MB
_LOG_BYTES = 512 * KB
# Not every server takes 8-bit text.
_POLICY = policy.SMTP.clone(cte_type="7bit")


def _send(call: Call) -> None:
    files = [call.scope.path(name) for name in call.texts("attachments")]
    if sum(file.stat().st_size for file in files) > _ATTACHMENT_BYTES:
        raise StepFailed(f"{call.action}: attachments pass the limit of {_ATTACHMENT_BYTES // MB} MB")
    _post(
        call, call.text("subject"), call.text("message"), [(file.name, file.read_bytes()) for file in files]
    )


def _notice(call: Call) -> None:
    """The runner describes the run in the context. See `runner.notices`."""
    context, masker = call.scope.context, call.scope.masker
    run = parse_json(context[MAIL_NOTICE])
    name = context["dag.name"]
    if call.text("event") == "step":
        steps = [step for step in run["steps"] if step["mails_error"]]
        headline = f"{name}: step {', '.join(step['name'] for step in steps)} failed"
    else:
        steps, headline = run["steps"], f"{name} ({context['run.status']})"
    lines = [headline, f"Run: {context['run.id']}", *filter(None, [run["error"]]), ""]
    lines += [": ".join(filter(None, (step["name"], step["status"], step["error"]))) for step in steps]
    logs = [
        (f"{step['name']}.{stream}.txt", tail)
        for step in (steps if call.flag("attach_logs") else ())
        for stream, path in step["logs"].items()
        if (tail := _tail(Path(path)))
    ]
    _post(call, masker.text(f"{call.text('prefix')} {headline}"), masker.text("\n".join(lines)), logs)


def _tail(log: Path) -> bytes:
    with log.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _LOG_BYTES))
        return file.read()


def _post(call: Call, subject: str, body: str, attachments: Sequence[tuple[str, bytes]]) -> None:
    smtp = replace(
        call, action="smtp", options=call.scope.value(call.scope.plan.action_defaults.get("smtp", {}))
    )
    senders = _addresses("from", [call.text("from") or smtp.text("username")])
    recipients = _addresses("to", call.texts("to"))
    message = EmailMessage(_POLICY)
    message["From"], message["To"] = senders[0], recipients
    # A line break would begin a header of the value's choosing.
    message["Subject"] = " ".join(subject.split())
    message["Date"] = utils.formatdate(usegmt=True)
    message["Message-ID"] = utils.make_msgid(domain=senders[0].domain)
    message.set_content(body, "html" if call.choice("format", "text", "html") == "html" else "plain")
    for name, content in attachments:
        guessed, compression = mimetypes.guess_type(name)
        opaque = compression or not guessed or guessed.startswith("message/")
        kind = "application/octet-stream" if opaque else str(guessed)
        message.add_attachment(content, *kind.split("/"), filename=" ".join(name.split()))
    deliver(smtp, message)
    call.report(to=[each.addr_spec for each in recipients], attachments=len(attachments))


def _addresses(key: str, texts: Sequence[str]) -> list[Address]:
    text = ", ".join(filter(None, (each.strip(" \t\r\n,") for each in texts)))
    header = _POLICY.header_factory("To", text) if text.isprintable() else None
    addresses: list[Address] = list(getattr(header, "addresses", ()))
    if not header or header.defects or not addresses or not all(each.domain for each in addresses):
        raise StepFailed(f"mail: `{key}` must be addresses such as Kim <kim@example.com>, not {text!r}")
    return addresses


ACTIONS = {"mail.send": _send, MAIL_NOTICE: _notice}
