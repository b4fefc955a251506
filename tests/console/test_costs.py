"""What a page costs, in round trips and bytes, must not grow with the workspace."""

import re
import threading
from urllib.parse import urlencode

import pytest

from shiftdesk.access import audit, keys, workspaces
from shiftdesk.access.actor import OPERATOR
from shiftdesk.aws.backend import Backend
from shiftdesk.base.limits import PAGE_BYTES
from shiftdesk.connections import catalog
from shiftdesk.connections.listings import Listings, RemoteTool
from shiftdesk.console import app
from shiftdesk.employee.scheduled import store as tasks
from shiftdesk.employee.scheduled.occurrences import Timing
from shiftdesk.local import connection
from shiftdesk.local.datadir import DataDir
from shiftdesk.runs import following, log_search, reading, recent
from shiftdesk.runs.causes import Cause
from shiftdesk.triggers import store as triggers
from shiftdesk.workflows.catalog import Catalog
from tests.bench import sizes
from tests.console.test_wiki_editing import action, change, hidden
from tests.support import people
from tests.support.console import write_page
from tests.support.direct import rows_read

MANY = 12


class Instance:
    """A function instance that starts cold. `waits` has the calls that its request made one after another."""

    def __init__(self, server, console=None):
        self.console, self.waits = console, []
        clients = connection.clients(DataDir(server.data))
        self.backend = Backend(server.backend.settings, clients)
        clients.observers.append(self._observe)
        self.rows = rows_read(clients)

    def _observe(self, service, operation):
        if not threading.current_thread().name.startswith("ThreadPoolExecutor"):
            self.waits.append(operation)

    def page(self, path, **form):
        event = {
            "httpMethod": "POST" if form else "GET",
            "path": f"/console/w/{self.console.workspace.name}{path}",
            "headers": {"Host": "127.0.0.1", "Cookie": self.console.cookie},
            "requestContext": {},
            "body": urlencode(form | {"csrf": self.console.csrf}) if form else "",
        }
        # Mangum wants a thread without a running event loop, and Playwright may have one here.
        replies = []
        thread = threading.Thread(target=lambda: replies.append(app.handle(self.backend, event)))
        thread.start()
        thread.join()
        assert replies[0]["statusCode"] == (303 if form else 200), replies
        return replies[0]["body"]


def add_trigger(backend, workspace, name):
    maker = people.add(backend, workspace, "owner").grant().actor("console")
    triggers.create(backend, workspace, maker, task="Report", name=name)


def add_tasks(backend, workspace, name):
    timing = Timing(Catalog(backend, workspace).plan("yearly").schedules[0], int(backend.clock()), "UTC")
    for principal in (
        people.add(backend, workspace, "owner"),
        keys.create(backend, OPERATOR, [workspace], ["mcp"]),
    ):
        task = tasks.ScheduledTask(
            workspace.id,
            tasks.id_for(principal.id),
            name,
            "Report",
            timing,
            principal.id,
            "",
            backend.clock(),
        )
        tasks.create(backend, OPERATOR, task)


def add_connection(backend, workspace, name):
    made = catalog.Connection(name, name, "https://crm.example/mcp", {})
    catalog.update(backend, workspace.id, lambda connections: connections.update({name: made}))
    Listings(backend, workspace.id, made).store([RemoteTool("deals", "digest")], 0)


@pytest.mark.parametrize(
    ("path", "add"),
    [
        ("/settings/triggers", add_trigger),
        ("/tasks", add_tasks),
        ("/settings/connections", add_connection),
        ("", add_connection),
    ],
)
def test_a_list_waits_for_no_more_calls_when_it_is_longer(office, owner, console, path, add):
    owner.store("yearly", "schedule: '0 9 1 1 *'\nsteps: [{run: 'true'}]")
    workspace, waits = workspaces.get(office.backend, owner.workspace.id), []
    console.get("~")
    for numbers in range(2), range(2, MANY):
        for number in numbers:
            add(office.backend, workspace, f"item{number}")
        instance = Instance(office, console)
        page = instance.page(path)
        assert all(f"item{number}" in page for number in numbers)
        waits.append(len(instance.waits))
    assert waits[1] <= waits[0]


def test_the_audit_trail_reads_no_month_before_the_workspace_and_no_more_than_it_shows(
    office, owner, console
):
    young = Instance(office, console)
    assert "console_sign_in" in young.page("/audit")
    assert young.waits.count("query") <= 3
    for _ in range(60):
        audit.record(office.backend, owner.workspace.id, OPERATOR, "secret_set")
    busy = Instance(office, console)
    assert busy.page("/audit").count("secret_set") == 25
    assert 25 <= sum(busy.rows) < 30


def test_setting_a_secret_lists_the_names_once(office, owner, console):
    instance = Instance(office, console)
    instance.page("/settings/secrets", name="TOKEN", value="hunter2-hunter2")
    assert instance.waits.count("get_parameters_by_path") == 1


def test_a_workflows_page_finds_its_runs_without_reading_all_the_others(office, owner, console):
    ids = [owner.run("rare", "steps: [{run: 'true'}]", dagRunId=f"old-{n}")["dagRunId"] for n in range(2)]
    console.get("~/workflows")
    owner.store("day", "steps: [{run: 'true'}]")
    sizes._list_runs(office.backend, owner, 500)
    ids.append(owner.run("rare", dagRunId="new")["dagRunId"])
    instance = Instance(office, console)
    assert re.findall(r'/runs/rare/([\w-]+)"', instance.page("/workflows/rare")) == ids[::-1]
    assert sum(instance.rows) < 210


def test_the_last_results_of_many_workflows_take_one_round_trip(office, owner):
    for name in "wanted", "other":
        owner.run(name, "steps: [{run: 'true'}]")
    instance = Instance(office)
    found = recent.of(instance.backend, owner.workspace.id, ["wanted", *map(str, range(1000))])
    assert list(found) == ["wanted"]
    assert instance.waits.count("query") == 1
    assert instance.waits.count("batch_get_item") <= 1


def test_the_logs_of_many_steps_are_fetched_side_by_side(office, owner):
    owner.run("wordy", "steps:\n" + "".join(f"  - run: seq 500; echo end {n}\n" for n in range(MANY)))
    readers = (
        lambda view: log_search.search(view, [Cause(view, *each) for each in view.steps()], "end")["matches"],
        lambda view: following.new_text(view, {}, "", None, False)[0],
        lambda view: following.changed_steps(view, {})[0],
    )
    for read in readers:
        instance = Instance(office)
        found = str(read(reading.get(instance.backend, owner.workspace.id, "wordy", "latest")))
        assert all(f"end {n}" in found for n in range(MANY))
        assert instance.waits.count("get_object") < 4


@pytest.mark.parametrize("deleted", [False, True])
def test_the_preview_of_a_conflict_on_the_largest_page_fits_a_functions_reply(owner, console, deleted):
    opened, theirs, mine = (f"{letter}\n" * (PAGE_BYTES // 2) for letter in "abc")
    write_page(owner, "p", opened[:9000])
    form = console.get("~/wiki/edit/p")
    write_page(owner, "p", theirs)
    if deleted:
        change(owner, "delete", "p")
    shown = console.post(action(form), **hidden(form), content=mine, do="preview")
    assert (shown.status_code, mine in shown.text) == (409, True)
    assert len(shown.content) < 2 * PAGE_BYTES
    assert "The diff is cut at 5,000 lines." in shown.text
    address = re.search(r'href="/console([^"]+)" target="_blank"', shown.text)[1]
    assert theirs in console.get(address).text
