"""Simulated utilisation and starvation, beside the baselines on the same jobs and faults.

Everything but the run time is the same on any machine. A missed target is shown, and is no error.
"""

import argparse
import json
import resource
import subprocess
import tempfile
from typing import Any

from harness import BUILD, SHARED_DATA

JOBS = SHARED_DATA / "itp/raw-traces.tar.gz"
FAULTS = SHARED_DATA / "infinitehbd/fault_trace.json"
TRACED_SERVERS = 400
# Jobs of the mix "hours" are small, so a day of it is many more events.
DAYS = {"count": 730, "cap8": 365, "hours": 120}
PREEMPTION = "--preempt-below=16"
REAL_FAULTS = ["--faults", FAULTS, f"--fault-hosts={TRACED_SERVERS}"]
# Forming and a fault's lag are from one public sample each; deforming is a guess.
FABRIC = ["--form-seconds=37", "--deform-seconds=20", "--lag-seconds=21"]
# A tenth of all incidents, as ByteDance reports, beside the trace's 4.2 faults.
HANGS = ["--hang-rate=0.5", "--watchdog=600"]
# Of the host-hours of cap8: jobs below a cube, and the half of one-cube jobs that bend.
CAP8_SMALL_SHARE = 0.071

Row = dict[str, Any]


def cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def report(*options: object) -> Any:
    command = [BUILD / "bin/tpuslice", "simulate", "--json", *options]
    return json.loads(subprocess.check_output(list(map(str, command))))


def simulate(*options: object, note: str = "") -> dict[str, Row]:
    rows = report(*options)["results"]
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
    options = [JOBS, *REAL_FAULTS, f"--seeds={n_seeds}"]
    before = cpu_seconds()
    rows = simulate(*options, "--policies=tpuslice")
    seconds = (cpu_seconds() - before) / n_seeds
    simulate(*options, "--policies=static-pools,first-fit,no-topology")
    judge_utilisation(rows["tpuslice"], 90)
    judge("under 30 s of CPU for a replay", f"{seconds:.1f} s", seconds < 30)


def goodput(seeds: str) -> None:
    print("\nGoodput of one 8x8x8 job in a busy pod, on the real fault trace")
    job = ["--job=8x8x8", "--days=348", "--checkpoint=600", "--policies=tpuslice", seeds]
    for n_cubes, n_spares in ((64, 1), (64, 0), (9, 1)):
        pod = [f"--cubes={n_cubes}", f"--set=SpareCubes={n_spares}"]
        (row,) = report(*job, *pod, *REAL_FAULTS, *FABRIC, *HANGS)["results"]
        lost = ", ".join(f"{use} {percent:.2f}" for use, percent in row["lost_percent"].items())
        figure = f"{row['goodput_percent']:.1f}%"
        print(f"  {n_cubes} cubes, SpareCubes={n_spares}: {figure}; lost: {lost}")
        if n_spares:
            judge(f"at least 97% in {n_cubes} cubes", figure, row["goodput_percent"] >= 97)


def what_if(title: str, *options: object) -> tuple[Row, Row]:
    """The same jobs rigid and bending."""
    print(f"\n{title}")
    study = report(*options, "--what-if", "--policies=no-topology")
    rows = {row["name"]: row for row in study["what_if"]}
    for name, row in {**rows, "no-topology, rigid": study["results"][0]}.items():
        wait = f"  they wait {row['willing']['mean_wait_hours']:.2f} h" if name in rows else ""
        print(
            f"  {name:<34}{row['utilisation_percent']:5.1f}%"
            f"  up {row['availability_percent']:.1f}%"
            f"  idle in clearings {row['idle_in_clearings_percent']:4.1f}%"
            f"  unstarted: {row['unstarted']}{wait}"
        )
    return rows["rigid"], rows["both"]


def judge_gain(least: int, title: str, *options: object) -> None:
    for willing in (50, 100):
        rigid, both = what_if(f"{title}; {willing}% bend", *options, f"--willing={willing}")
        gain = both["utilisation_percent"] - rigid["utilisation_percent"]
        if willing == 50:
            judge(f"{least} points above rigid", f"{gain:.1f}", gain >= least)
            judge("every job starts", f"{both['unstarted']} did not", not both["unstarted"])


def bending(seeds: str) -> None:
    hours = [*mix("hours"), "--availability=99.5", seeds]
    judge_gain(6, "hours, hosts 99.5% available", *hours)
    rigid, both = what_if("The same at 75% load; 50% bend", *hours, "--load=75")
    share = both["willing"]["mean_wait_hours"] / rigid["willing"]["mean_wait_hours"]
    judge("jobs that bend wait half as long", f"{share:.2f} times", share <= 0.5)

    _, both = what_if(
        "cap8, hosts 99.5% available; 50% bend", *mix("cap8"), "--availability=99.5", seeds
    )
    # Whole cubes, and all the work of the jobs that could do with less than one.
    bound = min(100 * 0.995**16 / (1 - CAP8_SMALL_SHARE), 99.5)
    print(f"  => bound {bound:.1f}%, {bound - both['utilisation_percent']:.1f} points above both")
    if JOBS.exists() and FAULTS.exists():
        judge_gain(3, "ITP with the real fault trace", JOBS, *REAL_FAULTS, seeds)


def placement(n_seeds: int) -> None:
    seeds = f"--seeds={n_seeds}"
    for name in DAYS:
        without_faults(name, *mix(name), seeds)
    for availability, least in ((99.9, 96), (99.5, 89), (99.0, 84)):
        with_faults(availability, least, seeds)
    starvation(seeds)
    if JOBS.exists() and FAULTS.exists():
        without_faults("ITP with 50 jobs always waiting", JOBS, "--backlog=50", seeds)
        real_traces(n_seeds)


def depth() -> None:
    print("\nJobs that are all submitted at once")
    seconds = []
    for n_jobs in (10_000, 80_000):
        rows = "".join(f"0,{600 + i * 7919 % 7200},{1 << i % 6}\n" for i in range(n_jobs))
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as trace:
            trace.write("submission_time,duration,hosts\n" + rows)
            trace.flush()
            before = cpu_seconds()
            report(trace.name, "--policies=tpuslice")
        seconds.append(cpu_seconds() - before)
        print(f"  {n_jobs} jobs: {seconds[-1]:.2f} s of CPU")
    ratio = seconds[1] / seconds[0]
    judge("8 times the jobs take at most 12 times as long", f"{ratio:.1f}", ratio <= 12)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", choices=("placement", "goodput", "bending", "depth"))
    arguments = parser.parse_args()
    seeds = f"--seeds={arguments.seeds}"

    print(f"64 cubes, {arguments.seeds} seeds; no spares, fallback or preemption unless named.")
    if arguments.only in (None, "placement"):
        placement(arguments.seeds)
    if arguments.only in (None, "goodput") and FAULTS.exists():
        goodput(seeds)
    if arguments.only in (None, "bending"):
        bending(seeds)
    if arguments.only in (None, "depth"):
        depth()
    if not (JOBS.exists() and FAULTS.exists()):
        print(f"\nSkipped the real traces: they are not in {SHARED_DATA}; see docs/simulate.md.")
    print(f"\n{cpu_seconds():.0f} s of CPU in all")


if __name__ == "__main__":
    main()
