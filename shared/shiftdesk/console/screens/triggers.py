"""Settings → Triggers."""

from fastapi import Response

from shiftdesk.console import routing
from shiftdesk.console.routing import AtDesk, PageNumber
from shiftdesk.triggers import store
from shiftdesk.workflows.catalog import Catalog

router = routing.workspace_router("/settings/triggers")


@router.get("")
def trigger_list(desk: AtDesk, page: PageNumber = 1) -> Response:
    listed = store.listed(desk.backend, desk.workspace.id)
    return desk.show(
        "triggers.html",
        triggers=[trigger.shown(desk.visit.base_url) for trigger in reversed(listed)],
        workflows=sorted(Catalog(desk.backend, desk.workspace).entries()),
        page=page,
    )


@router.post("")
def create_trigger(desk: AtDesk) -> Response:
    with desk.attempt():
        workflow = desk.field("workflow")
        made = store.create(
            desk.backend,
            desk.workspace,
            desk.actor,
            task="" if workflow else desk.field("task"),
            workflow=workflow,
            name=desk.field("name").strip(),
            auth="hmac" if desk.field("auth") == "hmac" else "bearer",
            rate=min(store.DEFAULT_RATE, desk.grant.rate),
        )
        return desk.show(
            "trigger_created.html", trigger=made.trigger.shown(desk.visit.base_url), secret=made.secret
        )
    return trigger_list(desk)


@router.post("/{trigger_id}/delete")
def delete_trigger(desk: AtDesk, trigger_id: str) -> Response:
    store.delete(desk.backend, desk.workspace.id, desk.actor, trigger_id)
    return desk.done("trigger-deleted", "settings", "triggers")
