"""The REST function."""

from fastapi import APIRouter

from shiftdesk import __version__
from shiftdesk.rest import conversations, document, files, following, runs, upload_page, webhooks
from shiftdesk.web.app import Route, Visiting, create
from shiftdesk.web.function import face

_public = APIRouter(route_class=Route, include_in_schema=False)


@_public.get("/api/v1/openapi")
def openapi(visit: Visiting) -> None:
    visit.send_json(document.describe(app) | {"servers": [{"url": visit.base_url}]})


app = create(
    title="Shiftdesk",
    version=__version__,
    description=document.DESCRIPTION,
    generate_unique_id_function=lambda route: route.name,
)
for router in (files.router, conversations.router, webhooks.router, runs.router, upload_page.router, _public):
    app.include_router(router)

handle = face("rest", app, following.resume)
