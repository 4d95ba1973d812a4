"""Holds `tpuslice report` against the clock, sacct and the faults that the run has dealt."""

import re
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

from harness import Sandbox

from .checker import Ledger

ALLOCATED = ("computing", "forming", "restarting", "hung")
_CHIPS_PER_HOST = 4
# The watcher looks at Slurm, and slurmctld writes to its database, within this time.
_SETTLE_SECONDS = 15


def _local(when: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(when))


def _allocated_chip_seconds(sandbox: Sandbox, since: int) -> Counter[int]:
    """By job."""
    options = ("-aDXnP", "--partition=tpu", f"--starttime={_local(since)}", "--endtime=now")
    allocated: Counter[int] = Counter()
    for row in sandbox.output("sacct", *options, "--format=JobIDRaw,ElapsedRaw,AllocNodes").split():
        job, seconds, n_hosts = map(int, row.split("|"))
        allocated[job] += seconds * n_hosts * _CHIPS_PER_HOST
    return allocated


def _unsaved_jobs(sandbox: Sandbox) -> set[int]:
    """sacct lacks what slurmctld had not saved, or has it late. A lost job runs for ever."""
    log = sandbox.log()
    unsaved = re.findall(r"job (\d+): slurmctld had not saved", log)
    return set(map(int, unsaved + re.findall(r"files for defunct batch JobId=(\d+)", log)))


def _wrong_faults(sandbox: Sandbox, ledger: Ledger, report: dict[str, Any]) -> Iterator[str]:
    """A blow is sure to count if Slurm was seen to take the host out for it."""
    dealt: Counter[str] = Counter()
    sure: Counter[str] = Counter()
    for blow in ledger.blows:
        (host,) = blow.hosts
        place = f"c{sandbox.hosts.index(host) // 16}" if blow.hits_cube else host
        dealt[place] += 1
        sure[place] += blow.took_out
    reported: Counter[str] = Counter()
    for entry in report["hosts"]:
        first = sandbox.expand(entry["host"])[0]
        for cause, count in entry["causes"].items():
            cube = f"c{sandbox.hosts.index(first) // 16}"
            reported[cube if cause == "cube link" else first] += count
    print(
        f"faults: report {report['faults']}; the run dealt {dealt.total()}, "
        f"and saw {sure.total()} take a sound host out"
    )
    for place in sorted(dealt | reported):
        if not sure[place] <= reported[place] <= dealt[place]:
            yield f"{place} has {reported[place]} faults, not {sure[place]} to {dealt[place]}"


def _disagreements(sandbox: Sandbox, ledger: Ledger, since: int, has_sacct: bool) -> Iterator[str]:
    until = int(time.time())
    period = (f"--since={_local(since)}", f"--until={_local(until)}")
    report = sandbox.json("tpuslice", "report", *period, "--by=job", "--json")
    classes = report["chip_seconds"]
    whole = len(sandbox.hosts) * _CHIPS_PER_HOST * (until - since)
    print(f"chip-seconds: {classes}\nthey add up to {sum(classes.values())}, of {whole}")
    for figure in (sum(classes.values()), report["total_chip_seconds"]):
        if abs(figure - whole) > whole / 1000:
            yield f"report has {figure} chip-seconds, not {whole}"
    if has_sacct:
        slurms = _allocated_chip_seconds(sandbox, since)
        ours = Counter(
            {
                row["job"]: sum(row["chip_seconds"][name] for name in ALLOCATED)
                for row in report["rows"]
            }
        )
        print(f"allocated chip-seconds: report {ours.total()}, sacct {slurms.total()}")
        print("by job, more:", dict(ours - slurms), "less:", dict(slurms - ours))
        for job in _unsaved_jobs(sandbox):
            del ours[job], slurms[job]
        print(f"without jobs that a kill cost Slurm: report {ours.total()}, sacct {slurms.total()}")
        if abs(ours.total() - slurms.total()) > slurms.total() / 100:
            yield f"report has {ours.total()} allocated chip-seconds, and sacct {slurms.total()}"

    yield from _wrong_faults(sandbox, ledger, report)


def audit(sandbox: Sandbox, ledger: Ledger, since: int, has_sacct: bool) -> list[str]:
    deadline = time.monotonic() + _SETTLE_SECONDS
    while (found := list(_disagreements(sandbox, ledger, since, has_sacct))) and (
        time.monotonic() < deadline
    ):
        time.sleep(5)
    return found
