"""One request to the console: who may see it, its form, and the page or redirect that answers it.

A `Screen` is for anyone, a `SignedInScreen` for a person or a key that has signed in, and a `WorkspaceScreen`
for one in a workspace.
"""

from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Annotated, Any
from urllib.parse import parse_qs, quote, urlencode

from fastapi import APIRouter, Depends, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse

from shiftdesk.access import audit, scopes, sign_ins, workspaces
from shiftdesk.access.actor import Actor
from shiftdesk.access.grants import Grant
from shiftdesk.access.sign_ins import SignIn
from shiftdesk.access.workspaces import Workspace
from shiftdesk.base.cache import cached_property
from shiftdesk.base.errors import Forbidden, InvalidInput, ShiftdeskError, Unauthenticated
from shiftdesk.base.i18n import _
from shiftdesk.console import held_form, rendering
from shiftdesk.web import app
from shiftdesk.web.browser import ROOT, Browser
from shiftdesk.web.proxy import PROBLEM, problem_details, report_fault, retry_headers
from shiftdesk.web.visit import Visit

PAGE_SIZE = 25
# The form that starts a run has two for each of up to 1,000 parameters.
_MOST_FIELDS = 2100
_BY_SCRIPT = "x-requested-with"
_POLICY_HEADER = "Content-Security-Policy"
_OWN = "connect-src 'self'"
_POLICY = (
    f"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; {_OWN}; "
    "base-uri 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    _POLICY_HEADER: _POLICY,
    # With no-referrer, a form's Origin would be null.
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}
_STAYING = {
    _POLICY_HEADER: f"{_POLICY}; form-action 'self'",
    "Cross-Origin-Opener-Policy": "same-origin",
}


class Screen(Browser):
    page_size = PAGE_SIZE
    leads_away = False
    """Whether a form may be redirected to the provider or to a client, perhaps in a window that it opened."""
    uploads_to = ""
    """A page that uploads files may also reach this origin, the bucket's."""

    def __init__(self, visit: Visit, request: Request) -> None:
        super().__init__(visit)
        self.request, self.now = request, visit.backend.clock()
        self.refusal: ShiftdeskError | None = None

    def admit(self) -> None:
        if self.request.method != "GET":
            self.check_form(self.request.headers.get("x-csrf-token") or self.field("csrf"))

    @property
    def by_script(self) -> bool:
        return _BY_SCRIPT in self.request.headers

    @cached_property
    def form(self) -> dict[str, list[str]]:
        try:
            body = self.visit.request.body.decode()
            return parse_qs(body, keep_blank_values=True, errors="strict", max_num_fields=_MOST_FIELDS)
        except ValueError:
            raise InvalidInput(
                _("A form is UTF-8 text, of at most %(num)s fields.", num=_MOST_FIELDS)
            ) from None

    def field(self, name: str) -> str:
        # Browsers send every line end as CRLF.
        return self.form.get(name, [""])[0].replace("\r\n", "\n")

    def url(self, *parts: str, **query: object) -> str:
        """Return an address in the console. Empty members of the query are left out."""
        return self._address("".join(f"/{part}" for part in parts), query)

    def this_page(self, **changes: object) -> str:
        """Return the address of this page, with other members in its query."""
        query = {**self.request.query_params, "done": None, **changes}
        return self._address(self.request.scope["path"].removeprefix(ROOT), query)

    def _address(self, path: str, query: dict[str, object]) -> str:
        given = urlencode({name: value for name, value in query.items() if value})
        return self.root + quote(path) + (given and f"?{given}")

    def show(self, template: str, /, **context: Any) -> Response:
        page = rendering.render(template, screen=self, **context)
        if self.refusal is None:
            return HTMLResponse(page)
        return HTMLResponse(page, self.refusal.status, retry_headers(self.refusal, self.visit.request))

    @contextmanager
    def attempt(self) -> Iterator[None]:
        """A refusal ends the block. The page that is shown next tells of it, and keeps what was typed."""
        try:
            yield
        except ShiftdeskError as error:
            self.refuse(error)

    def refuse(self, error: ShiftdeskError) -> None:
        self.refusal = error
        self.visit.logged["error"] = error.code


class SignedInScreen(Screen):
    sign_in: SignIn
    grant: Grant
    holds_form = False
    """Whether a refusal gives the form back, to be sent again."""
    is_another = False
    """Whether the form was drawn for someone else than who is signed in."""

    def admit(self) -> None:
        self.holds_form = bool(self.drawn_for)
        if not self.token:
            raise sign_ins.ended()
        if not self.holds_form:
            super().admit()
        workspace = self.request.path_params.get("workspace")
        self.sign_in = self.signed_in("updates" if self.by_script else "pages", workspace)
        self.grant = self.sign_in.grant
        self.visit.logged["principal"] = self.grant.principal.id
        if self.holds_form:
            self.check_reader(self.drawn_for)
            try:
                super().admit()
            except Forbidden:
                raise Forbidden(_("This form is from before you signed in. Nothing was changed.")) from None
        self.check_rights()
        self.holds_form = False

    def check_rights(self) -> None:
        """Refuse someone who is signed in but may not use this screen."""

    @property
    def drawn_for(self) -> str:
        """Whom a form of the console's own pages was shown to. Any other request has nobody."""
        is_form = self.request.method == "POST" and not self.by_script and self.is_from_own_page
        return self.field(held_form.DRAWN_FOR) if is_form else ""

    def check_reader(self, reader: str) -> None:
        """Refuse unless this person or key is signed in. A person has an id in each of their workspaces."""
        if reader not in {self.grant.principal.id, *(member.id for member in self.sign_in.members)}:
            self.is_another = True
            raise Forbidden(
                _("You have signed in as someone else since this form was opened. Only they can send it.")
            )

    @property
    def actor(self) -> Actor:
        return self.grant.actor(sign_ins.SURFACE)


class WorkspaceScreen(SignedInScreen):
    workspace: Workspace
    scope = scopes.ADMIN
    """What the screen needs."""

    def check_rights(self) -> None:
        member = self.grant.workspace(name=self.request.path_params["workspace"])
        self.workspace = workspaces.get(self.backend, member.id)
        self.visit.logged["workspace_id"] = member.id
        if not self.may(self.scope):
            self.grant.require(self.scope)

    def may(self, scope: str) -> bool:
        """A key with `admin` alone may use every screen."""
        return not self.grant.scopes.isdisjoint((scope, scopes.ADMIN))

    def link(self, *parts: str, **query: object) -> str:
        """Return an address in this workspace."""
        return self.url("w", self.workspace.name, *parts, **query)

    def done(self, what: str, *parts: str) -> Response:
        """Go to a page of this workspace, which says what was done. `layout.html` has the words."""
        return redirect(self.link(*parts, done=what))

    def refuse(self, error: ShiftdeskError) -> None:
        super().refuse(error)
        if isinstance(error, Forbidden) and hasattr(self, "workspace"):
            action = "console.request.denied"
            audit.record(self.backend, self.workspace.id, self.actor, action, "denied", error=error.code)


def first_page(workspace: str, role: str) -> tuple[str, ...]:
    """Return where someone of that role begins. A member's work is all in the chat."""
    return ("w", workspace, "conversations") if role == "member" else ("w", workspace)


def redirect(url: str) -> Response:
    return RedirectResponse(url, 303)


def router_for(kind: type[Screen], prefix: str = "") -> APIRouter:
    """Return a router whose routes admit a request before parsing it, and answer a failure with a page."""

    class Route(app.Route):
        def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
            handle = super().get_route_handler()

            async def admitted(request: Request) -> Response:
                screen = request.state.screen = kind(request.scope["aws.context"], request)
                try:
                    screen.admit()
                    response = await handle(request)
                except Exception as error:  # noqa: BLE001 - the entry point
                    response = _failure(screen, error)
                response.headers.update(_HEADERS if screen.leads_away else _HEADERS | _STAYING)
                if screen.uploads_to:
                    policy = response.headers[_POLICY_HEADER]
                    response.headers[_POLICY_HEADER] = policy.replace(_OWN, f"{_OWN} {screen.uploads_to}")
                return response

            return admitted

    return APIRouter(prefix=ROOT + prefix, route_class=Route)


def workspace_router(prefix: str = "", needs: str = scopes.ADMIN) -> APIRouter:
    """Return a router for those whose role has the scope `needs`, which by default are the owners."""

    class Needing(WorkspaceScreen):
        scope = needs

    return router_for(Needing, "/w/{workspace}" + prefix)


def _failure(screen: Screen, raised: Exception) -> Response:
    if isinstance(raised, RequestValidationError):
        fault = raised.errors()[0]
        raised = InvalidInput(f"{str(fault['loc'][-1])[:100]}: {fault['msg']}.")
    error = raised if isinstance(raised, ShiftdeskError) else report_fault(raised)
    screen.refuse(error)
    if screen.by_script:
        return Response(problem_details(error), error.status, media_type=PROBLEM)
    if isinstance(screen, SignedInScreen) and screen.holds_form:
        return screen.show("held_form.html", held=held_form.of(screen.form))
    if isinstance(error, Unauthenticated):
        wanted = screen.this_page().removeprefix(screen.root) if screen.request.method == "GET" else ""
        return redirect(screen.url("sign-in", next=wanted))
    return screen.show("failure.html")


async def _screen(request: Request) -> Any:
    return request.state.screen


Anyone = Annotated[Screen, Depends(_screen)]
SignedIn = Annotated[SignedInScreen, Depends(_screen)]
InWorkspace = Annotated[WorkspaceScreen, Depends(_screen)]
PageNumber = Annotated[int, Query(ge=1, le=10**6)]
Words = Annotated[str, Query(max_length=500)]
