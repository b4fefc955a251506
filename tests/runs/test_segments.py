"""When a run's entries leave its row."""

import threading

from shiftdesk.base.clock import MINUTE
from shiftdesk.runs import reading, report
from shiftdesk.runs.store import RunStore


def chain(steps):
    return "type: chain\nsteps:\n" + "  - run: echo hi\n" * steps


def test_a_result_does_not_wait_for_the_bucket_and_leaves_the_row_when_it_is_tidied(world):
    services = set()
    world.backend.clients.observers.append(lambda service, _: services.add(service))
    ref = world.run(chain(15))
    store = world.backend.service(RunStore)
    shown = report.run(reading.View(world.backend, store.get(ref)))
    assert (shown["statusLabel"], "s3" in services) == ("succeeded", False)

    world.later(2 * MINUTE)
    tidied = store.get(ref)
    assert (tidied.recent, len(tidied.segments)) == ({}, 1)
    assert report.run(reading.View(world.backend, tidied)) == shown


def test_a_reader_fetches_the_segments_side_by_side(world, monkeypatch):
    monkeypatch.setattr("shiftdesk.runs.store._ROW_ENTRIES_BYTES", 100)
    run = world.backend.service(RunStore).get(world.run(chain(5)))
    together, get = threading.Barrier(len(run.segments), timeout=10), world.backend.bucket.get_immutable
    monkeypatch.setattr(world.backend.bucket, "get_immutable", lambda key: (together.wait(), get(key))[1])

    state = RunStore(world.backend).whole_state(run)
    assert len(run.segments) > 1
    assert len(state.plan.steps) == 5
