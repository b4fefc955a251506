"""`make faults`: 1,000 seeded histories, then a kill at each point of one. `ARGS="17 18"` replays seed 17."""

import logging
import sys
import tempfile
import traceback
from collections import Counter

from shiftdesk import telemetry
from tests.faults import scenarios, trial
from tests.faults.simulation import Faults, OneKill, RandomFaults


def main(arguments):
    telemetry.logger().setLevel(logging.CRITICAL)
    seeds = range(*map(int, arguments or [1000]))
    with tempfile.TemporaryDirectory() as scratch:
        trials = [
            (f"seed {seed}", scenarios.generate(seed), seed, RandomFaults(seed), None) for seed in seeds
        ]
        if not arguments:
            tour, calm = scenarios.tour(), Faults()
            expected = trial.play(tour, 0, calm, scratch)
            trials += [(f"kill {point}", tour, 0, OneKill(point), expected) for point in range(calm.points)]
        struck, compared, failed = Counter(), 0, []
        for label, scenario, seed, faults, expected in trials:
            try:
                compared += trial.check(scenario, seed, faults, scratch, expected)
            except Exception:  # noqa: BLE001 - the other histories still run
                failed.append(label)
                print(label, *faults.struck, traceback.format_exc(-3), sep="\n", flush=True)
            struck += faults.struck
    for (role, point, fault), count in sorted(struck.items()):
        print(f"{count:7,}  {role}, {point}: {fault}")
    print(f"{len(trials):,} histories, {struck.total():,} faults, {compared:,} compared with no faults")
    if failed:
        sys.exit(f"Failed: {', '.join(failed)}")


main(sys.argv[1:])
