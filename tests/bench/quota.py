"""A busy pod under Google's read quota and standing notice, with tpuslice's default settings.

Jobs come and go at Google's speed while faults strike the others.
Exits with 1 if any read is refused.
"""

import argparse
import itertools
import random
import statistics
import subprocess
import sys
import time
from pathlib import Path

from watch import count_active, large_cluster, seconds_to_see

from harness import BUILD, wait_until
from harness.stub_cluster import StubCluster, Submission
from tpuslice_sandbox.emulator import Emulator
from tpuslice_sandbox.realism import emulator_settings

# Hosts of each job: 132 of the 144 cubes, 84 of them in sub-slices, which cost the most to watch.
STANDING = [512, 128, *[16] * 8, *[8] * 168]
PASSING = (4, 16, 1, 64)
FORMING_AT_ONCE = 40


def await_active(emulator: Emulator, count: int) -> None:
    wait_until(lambda: count_active(emulator) == count, "the jobs' slices")


def fill(cluster: StubCluster, emulator: Emulator) -> None:
    for first in range(0, len(STANDING), FORMING_AT_ONCE):
        sizes = STANDING[: first + FORMING_AT_ONCE]
        cluster.submit(Submission(size, 600) for size in sizes[first:])
        await_active(emulator, len(sizes))


def disturb(cluster: StubCluster, emulator: Emulator, log: Path, rounds: int) -> list[float]:
    """Each round starts a job, cancels an earlier one and breaks a host under a third."""
    dice, slices = random.Random(1), emulator.slices()
    victims = sorted(slices, key=lambda found: -len(found["hosts"]))[:3]
    victims += dice.sample([found for found in slices if len(found["hosts"]) == 8], rounds)
    passing: list[str] = []
    times = []
    for size, victim in zip(itertools.cycle(PASSING), victims[:rounds]):
        passing += cluster.submit([Submission(size, 600)])
        if len(passing) > len(PASSING):
            cluster.output("scancel", passing.pop(0))
        time.sleep(dice.uniform(10, 16))
        times.append(seconds_to_see(emulator, log, dice.choice(victim["hosts"])))
    return times


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=10)
    parser.add_argument("--hide-reservations", action="store_true", help="as in another project")
    options = parser.parse_args()

    with large_cluster(1) as (cluster, emulator):
        fill(cluster, emulator)
        emulator.configure(**emulator_settings(1, {"lag_seconds": 0}))
        if options.hide_reservations:
            emulator.add_fault(status=403, reason="forbidden", path="reservations", count=-1)
        before, started = emulator.events()["requests"], time.monotonic()
        log = cluster.dir / "watch.log"
        with log.open("w") as output:
            command = [str(BUILD / "bin/tpuslice"), "watch"]
            watcher = subprocess.Popen(command, env=cluster.env, stderr=output)
        try:
            times = disturb(cluster, emulator, log, options.rounds)
        finally:
            watcher.kill()
            watcher.wait()
        record, minutes = emulator.events(), (time.monotonic() - started) / 60
    print(f"requests a minute: {(record['requests'] - before) / minutes:.0f}")
    print(f"reads refused:     {record['refused_reads']}")
    print(f"fault seen in:     {statistics.median(times):.1f} s, at most {max(times):.1f} s")
    return 1 if record["refused_reads"] else 0


if __name__ == "__main__":
    sys.exit(main())
