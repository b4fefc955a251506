"""A slice of `make faults`."""

import pytest

from tests.faults import scenarios, trial
from tests.faults.simulation import Faults, OneKill, RandomFaults


@pytest.mark.parametrize("seed", range(30))
def test_no_run_is_lost_stuck_or_repeated(seed, tmp_path):
    trial.check(scenarios.generate(seed), seed, RandomFaults(seed), tmp_path)


def test_a_kill_at_any_early_point_changes_no_result(tmp_path):
    tour = scenarios.tour()
    expected = trial.play(tour, 0, Faults(), tmp_path)

    for point in range(0, 40, 3):
        trial.check(tour, 0, faults := OneKill(point), tmp_path, expected)
        assert faults.struck.total() == 1


def test_a_slot_fires_wherever_its_worker_is_killed(tmp_path):
    timed, calm = scenarios.Scenario({"timed": scenarios.TIMED}, ()), Faults()
    expected = trial.play(timed, 0, calm, tmp_path)

    for point in range(calm.points):
        trial.check(timed, 0, OneKill(point), tmp_path, expected)


def test_a_seed_always_gives_the_same_history(tmp_path):
    first, second = RandomFaults(3), RandomFaults(3)
    for faults in (first, second):
        trial.play(scenarios.generate(3), 3, faults, tmp_path)

    assert (first.points, first.struck) == (second.points, second.struck)
