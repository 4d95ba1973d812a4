"""Simulated utilisation and starvation, beside the baselines on the same jobs and faults.

Everything but the run time is the same on any machine. A missed target is shown, and is no error.
"""

import argparse
import json
import resource
import subprocess
from typing import Any

from harness import BUILD, SHARED_DATA

JOBS = SHARED_DATA / "itp/raw-traces.tar.gz"
FAULTS = SHARED_DATA / "infinitehbd/fault_trace.json"
TRACED_SERVERS = 400
# Jobs of the mix "hours" are small, so a day of it is many more events.
DAYS = {"count": 730, "cap8": 365, "hours": 120}
PREEMPTION = "--preempt-below=16"

Row = dict[str, Any]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def simulate(*options: object, note: str = "") -> dict[str, Row]:
    command = [BUILD / "bin/tpuslice", "simulate", "--json", *options]
    rows = json.loads(subprocess.check_output(list(map(str, command))))["results"]
    for row in rows:
        unstarted = ", ".join(
            f"{size['unstarted']} of {size['jobs']} with {size['hosts']} hosts"
            for size in row["sizes"]
            if size["unstarted"]
        )
        largest = row["sizes"][-1]
        wait = largest["mean_wait_hours"]
        print(
            f"  {row['policy'] + ' ' + note:<34}{row['utilisation_percent']:5.1f}%"
            f"  {largest['hosts']} hosts wait {'-' if wait is None else f'{wait:.0f}':>4} h"
            f"  unstarted: {unstarted or 'none'}"
        )
    return {row["policy"]: row for row in rows}


def mix(name: str) -> list[str]:
    return [f"--mix={name}", f"--days={DAYS[name]}"]


def judge(target: str, figure: str, met: bool) -> None:
    print(f"  => {'met' if met else 'MISSED'}: {target}: {figure}", flush=True)


def judge_utilisation(row: Row, least: int, condition: str = "") -> None:
    percent = row["utilisation_percent"]
    judge(f"at least {least}%{condition}", f"{percent:.1f}%", percent >= least)


def lead(rows: dict[str, Row], policy: str, over: str) -> float:
    return float(rows[policy]["utilisation_percent"] - rows[over]["utilisation_percent"])


def without_faults(name: str, *options: object) -> None:
    print(f"\n{name}, no faults")
    gap = lead(simulate(*options), "no-topology", over="tpuslice")
    judge("at most 3 points below no-topology", f"{gap:.1f}", gap <= 3)


def with_faults(availability: float, least: int, seeds: str) -> None:
    print(f"\ncap8, hosts {availability}% available")
    options = [*mix("cap8"), f"--availability={availability}", seeds]
    rows = simulate(*options)
    preempting = simulate(*options, "--policies=tpuslice", PREEMPTION, note=PREEMPTION)
    judge_utilisation(rows["tpuslice"], least)
    judge_utilisation(preempting["tpuslice"], least, " with sub-slices preemptible")
    points = lead(rows, "tpuslice", over="static-pools")
    judge("19 points above static pools", f"{points:.1f}", points >= 19)


def starvation(seeds: str) -> None:
    print("\nhours, hosts 99.5% available")
    options = [*mix("hours"), "--availability=99.5", seeds]
    largest = simulate(*options)["tpuslice"]["sizes"][-1]
    simulate(*options, "--policies=tpuslice", "--set=StarvationAfter=0", note="StarvationAfter=0")
    started = largest["jobs"] - largest["unstarted"]
    judge(
        "every 48-cube job starts",
        f"{started} of {largest['jobs']}, the last after {largest['longest_wait_hours']:.0f} h",
        largest["hosts"] == 48 * 16 and not largest["unstarted"],
    )


def real_traces(n_seeds: int) -> None:
    print("\nITP at its own arrival times, with the real fault trace")
    options = [JOBS, "--faults", FAULTS, f"--fault-hosts={TRACED_SERVERS}", f"--seeds={n_seeds}"]
    before = cpu_seconds()
    rows = simulate(*options, "--policies=tpuslice")
    seconds = (cpu_seconds() - before) / n_seeds
    simulate(*options, "--policies=static-pools,first-fit,no-topology")
    judge_utilisation(rows["tpuslice"], 90)
    judge("under 30 s of CPU for a replay", f"{seconds:.1f} s", seconds < 30)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    n_seeds = parser.parse_args().seeds
    seeds = f"--seeds={n_seeds}"

    print(f"64 cubes, {n_seeds} seeds; no spares, fallback or preemption unless named.")
    for name in DAYS:
        without_faults(name, *mix(name), seeds)
    for availability, least in ((99.9, 96), (99.5, 89), (99.0, 84)):
        with_faults(availability, least, seeds)
    starvation(seeds)
    if JOBS.exists() and FAULTS.exists():
        without_faults("ITP with 50 jobs always waiting", JOBS, "--backlog=50", seeds)
        real_traces(n_seeds)
    else:
        print(f"\nSkipped the real traces: they are not in {SHARED_DATA}; see docs/simulate.md.")
    print(f"\n{cpu_seconds():.0f} s of CPU in all")


if __name__ == "__main__":
    main()
