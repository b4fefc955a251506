"""Workflows, and the list of their runs."""

from typing import Annotated

from fastapi import Query, Response

from shiftdesk.console import routing
from shiftdesk.console.routing import AtDesk, PageNumber, Words
from shiftdesk.console.screen import PAGE_SIZE
from shiftdesk.runs import listing, report
from shiftdesk.workflows import browse
from shiftdesk.workflows.catalog import Catalog
from shiftdesk.workflows.editor import Editor

router = routing.workspace_router()

_RECENT_RUNS = 5
Status = Annotated[str, Query(pattern=f"^({'|'.join(report.RUN_STATUSES)})?$")]


@router.get("/workflows")
def workflow_list(desk: AtDesk, q: Words = "", page: PageNumber = 1) -> Response:
    catalog = Catalog(desk.backend, desk.workspace)
    found = browse.listing(catalog, desk.now, name=q.strip(), page=page, per_page=PAGE_SIZE)
    return desk.show("workflows.html", workflows=found.items, total=found.total, q=q, page=page)


@router.get("/workflows/{name}")
def workflow(desk: AtDesk, name: str) -> Response:
    catalog = Catalog(desk.backend, desk.workspace)
    return desk.show(
        "workflow.html",
        workflow=browse.info(catalog, name, desk.now),
        spec=catalog.get(name).text,
        saved=catalog.entry(name).revision,
        runs=listing.newest(desk.backend, desk.workspace.id, listing.Filter(workflow=name), _RECENT_RUNS)[0],
    )


@router.post("/workflows/{name}/suspend")
def suspend(desk: AtDesk, name: str) -> Response:
    Editor(desk.backend, desk.workspace).set_suspended(desk.actor, name, True)
    return desk.done("suspended", "workflows", name)


@router.post("/workflows/{name}/resume")
def resume(desk: AtDesk, name: str) -> Response:
    Editor(desk.backend, desk.workspace).set_suspended(desk.actor, name, False)
    return desk.done("resumed", "workflows", name)


@router.get("/runs")
def run_list(desk: AtDesk, q: Words = "", status: Status = "", cursor: str | None = None) -> Response:
    wanted = listing.Filter(name=q.strip(), statuses=(status,) if status else ())
    runs, more = listing.newest(desk.backend, desk.workspace.id, wanted, PAGE_SIZE, cursor)
    return desk.show("runs.html", runs=runs, more=more, q=q, status=status, statuses=report.RUN_STATUSES)
