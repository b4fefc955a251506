"""One conversation as its reader sees it now: what its page is drawn from, and what follows it live."""

import hashlib

from markupsafe import Markup

from shiftdesk.access import keys, lifecycle, scopes, usage
from shiftdesk.base.cache import cached_property
from shiftdesk.base.codec import Json
from shiftdesk.base.i18n import N_, _
from shiftdesk.console import prose, rendering, transcript
from shiftdesk.console.screen import WorkspaceScreen
from shiftdesk.console.screens import wiki
from shiftdesk.employee import log, overdue, privacy, profile, report, sessions
from shiftdesk.employee.log_entries import Incoming, PendingCall, UserDecision
from shiftdesk.employee.sessions import Session
from shiftdesk.web.visit import Waiting, server_sent

_REGIONS = ("heading", "question", "doing", "stop", "obstacle")
_PROGRESS = {
    sessions.QUEUED: N_("Waiting to start…"),
    "Thinking": N_("Thinking…"),
    "Writing": N_("Writing…"),
    "Waiting for the model": N_("Waiting for the model…"),
}
# Each update holds the whole reply so far, so a long reply is updated less often.
_LEAST_PAUSE_SECONDS = 0.15
_BYTES_PER_SECOND = 30_000
# A change of progress alone wakes nobody, so the page looks again after this long.
_QUEUED_LOOK_SECONDS = 1
_LOOK_SECONDS = 10


class _Following(Waiting, frozen=True):
    after: int
    seen: str


class Thread:
    def __init__(self, screen: WorkspaceScreen, session: Session) -> None:
        self._screen, self.session = screen, session
        self.obstacle = obstacle(screen)

    @property
    def version(self) -> str:
        """This changes whenever the page would."""
        session, rights = self.session, sorted(privacy.rights(self._screen.actor))
        facts = session.tail[-1].number, session.status, session.progress, self.obstacle, rights
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    @cached_property
    def employee(self) -> str:
        return profile.get(self._screen.backend, self._screen.workspace).name

    @cached_property
    def pending(self) -> PendingCall | None:
        return _pending_of(self._screen, self.session)

    @property
    def may_approve(self) -> bool:
        return privacy.may_approve(self._screen.actor, self._needed, self.session.pending_approver)

    @property
    def approvers_role(self) -> str:
        return scopes.least_role(self._needed)

    @property
    def doing(self) -> str:
        """The turn's progress, which is stored in English, in the reader's words."""
        progress = self.session.progress or sessions.QUEUED
        if (tool := progress.removeprefix("Using ")) != progress:
            return _("Working: %(step)s", step=transcript.label_of(tool))
        return _(_PROGRESS[progress]) if progress in _PROGRESS else progress

    def markdown(self, text: str) -> Markup:
        return prose.render(text, self._locate)

    def sender(self, said: Incoming) -> str:
        """Name who sent it. The caller's name stands only for the caller's own messages, which have none."""
        session = self.session
        own = said.by == session.actor_id and not isinstance(said, UserDecision)
        if not said.by or (own and (session.caller_id or not said.name)):
            return ""
        return self._labels.get(said.by) or said.name or said.by

    def update(self, after: int) -> Json:
        """Return what a page needs to catch up, which has all up to the entry `after`."""
        part = transcript.read(self._screen.backend, self.session, after)
        macros = rendering.macros("chat_parts.html", screen=self._screen)
        return {
            "after": after,
            "settled": part.settled,
            "seen": self.version,
            "status": self.session.status,
            "gap": bool(part.earlier),
            "items": str(macros.items(self, part)),
            "regions": {name: str(getattr(macros, name)(self)).strip() for name in _REGIONS},
        }

    @property
    def _needed(self) -> str:
        return self.session.pending_needs or scopes.MCP

    @cached_property
    def _locate(self) -> prose.Locate:
        return wiki.locator(self._screen)

    @cached_property
    def _labels(self) -> dict[str, str]:
        return {
            key["id"]: key["label"]
            for key in keys.of_workspace(self._screen.backend, self.session.workspace_id)
        }


def obstacle(screen: WorkspaceScreen) -> str:
    """Name what keeps the employee from taking any message, if something does."""
    workspace = screen.workspace
    if lifecycle.state(workspace, screen.now) == "archived":
        return "archived"
    if not profile.model_of(screen.backend, workspace):
        return "no_model"
    spent = (each.meter for each in usage.allowances(workspace, screen.now) if each.reached)
    return next((meter for meter in spent if meter in ("model_tokens", "stored_bytes")), "")


def with_questions(screen: WorkspaceScreen, found: list[Session]) -> list[tuple[Session, PendingCall | None]]:
    """Pair each conversation of a list with what it asks, if it waits for a decision."""
    return [(session, _pending_of(screen, session)) for session in found]


def _pending_of(screen: WorkspaceScreen, session: Session) -> PendingCall | None:
    return report.outcome(screen.backend, session).pending if session.status == "input_required" else None


def follow(screen: WorkspaceScreen, session_id: str, after: int, seen: str) -> None:
    """Answer with an event if the page is behind, and have the front come back while the turn goes on.

    A conversation at rest is never waited for, so an open page holds none of the workspace's streams.
    """
    visit, backend = screen.visit, screen.backend
    if visit.request.resumed:
        state = visit.request.state(_Following)
    else:
        state = _Following(after, seen, until=visit.stream_deadline())
    pulse = log.pulse(backend, screen.workspace.id, session_id)
    session = privacy.get(backend, screen.workspace.id, screen.actor, session_id)
    session = overdue.fail_if_not_started(backend, session)
    thread = Thread(screen, session)
    left = state.until - backend.clock() if session.active else 0
    seconds: float
    if thread.version == state.seen:
        visit.send_events([])
        watch, seconds = pulse, _QUEUED_LOOK_SECONDS if session.progress == sessions.QUEUED else _LOOK_SECONDS
    else:
        update = thread.update(state.after)
        visit.send_events([server_sent(update)])
        state = _Following(update["settled"], thread.version, until=state.until)
        watch = session.watch
        seconds = max(_LEAST_PAUSE_SECONDS, len(update["items"]) / _BYTES_PER_SECOND)
        if not backend.settings.streaming:
            return  # The buffered front would hold the news back until the wait ended.
    if left > 0:
        visit.response.wait_for([watch], min(seconds, left), state)
