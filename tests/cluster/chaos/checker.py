"""Judges a run by what the emulator, Slurm's own commands and the tasks saw.

It reads none of tpuslice's records or logs, and calls none of its code.
"""

import itertools
import json
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from harness import Sandbox

Json = Mapping[str, Any]

FORMED = ("ACTIVE", "ACTIVE_DEGRADED")
OWN_FAILURE = 3
# slurmctld saves a change within five seconds, as its clock counts them, and takes a moment to.
UNSAVED_SECONDS = 7
# For how long after its repair a host may still be drained: by a reading that was under way.
STALE_SECONDS = 10


@dataclass
class Submission:
    """What was done with a job, and so what must become of it."""

    fails: bool = False
    time: float = -math.inf
    cancel_time: float = math.inf

    def fair_endings(self) -> set[str]:
        natural = f"FAILED {OWN_FAILURE}" if self.fails else "COMPLETED 0"
        return {natural, "CANCELLED"} if self.cancel_time < math.inf else {natural}


@dataclass
class Blow:
    """A fault that may end running jobs: those on `hosts`."""

    start: float
    hosts: set[str]
    end: float = math.inf
    hits_cube: bool = False
    took_out: bool = False  # a host that was seen in service just before


@dataclass
class Ledger:
    """Jobs go by name: the id of one that slurmctld has forgotten is given out again."""

    jobs: dict[str, Submission] = field(default_factory=dict)
    blows: list[Blow] = field(default_factory=list)
    controller_kills: list[float] = field(default_factory=list)
    missed_faults: list[str] = field(default_factory=list)

    def may_be_unsaved(self, change_time: float) -> bool:
        return any(-1 < kill - change_time < UNSAVED_SECONDS for kill in self.controller_kills)


@dataclass
class Attempt:
    """One run of a job's script, as its tasks and the emulator saw it."""

    job: str
    restart: int
    sightings: list[Json]
    ordered_at: float  # its first slice began to form
    formed_at: float  # all its slices had been active; infinite if they never were

    @property
    def first_look(self) -> float:
        return float(min(seen["time"] for seen in self.sightings))

    @property
    def hosts(self) -> set[str]:
        return {host for seen in self.sightings for host in seen["hosts"].split()}


def attempts_in(sightings: Iterable[Json], events: Iterable[Json]) -> list[Attempt]:
    """Each job's are adjacent, and in order."""
    ordered_at: dict[str, float] = {}
    formed_at: dict[str, float] = {}
    for event in (event for event in events if event["kind"] == "state"):
        ordered_at.setdefault(event["owner"], event["time"])
        if event["state"] in FORMED:
            formed_at.setdefault(event["owner"], event["time"])
    groups = defaultdict(list)
    for seen in sightings:
        groups[seen["job"], seen["run"], seen["restart"]].append(seen)
    return [
        Attempt(
            job,
            restart,
            group,
            min(ordered_at.get(seen["owner"], math.inf) for seen in group),
            max(formed_at.get(seen["owner"], math.inf) for seen in group),
        )
        for (job, _, restart), group in sorted(groups.items())
    ]


def doubly_used(holders: Iterable[tuple[str, Iterable[str]]]) -> Iterator[str]:
    holder_of: dict[str, str] = {}
    for holder, hosts in holders:
        for host in hosts:
            if host in holder_of:
                yield f"{host} is in both {holder_of[host]} and {holder}"
            holder_of[host] = holder


def overlapping_slices(slices: Iterable[Json]) -> Iterator[str]:
    return doubly_used((f"slice {found['owner']}", found["hosts"]) for found in slices)


class Checker:
    def __init__(self, sandbox: Sandbox, ledger: Ledger) -> None:
        self._sandbox = sandbox
        self._ledger = ledger
        self._out_of_service: set[str] = set()
        self._drains: set[tuple[str, str]] = set()
        self._looked_at = time.time()
        self._expanded: dict[str, list[str]] = {}
        self.sightings_dir = sandbox.work / "sightings"
        self.sightings_dir.mkdir(exist_ok=True)
        self._runs_dir = sandbox.work / "runs"
        self._runs_dir.mkdir(exist_ok=True)

    def check_now(self) -> list[str]:
        """What must hold at every moment."""
        running = self._squeue("RUNNING,CONFIGURING", "JobID", "NodeList")
        jobs = ((f"job {job}", self._expand(hosts)) for job, hosts in running)
        slices = self._sandbox.slices()
        return [*overlapping_slices(slices), *doubly_used(jobs), *self._needless_drains()]

    def check_rest(self) -> list[str]:
        """What must come to hold once every fault is mended and the jobs have had their time."""
        states = self._sandbox.node_states()
        return [
            *(f"job {job} is {state}" for job, state in self._squeue("", "JobID", "State")),
            *(f"slice {found['owner']} has leaked" for found in self._sandbox.slices()),
            *(
                f"healthy {host} is {states[host]}: {self._sandbox.node(host).get('Reason')}"
                for host in self._sandbox.hosts
                if states[host] != "idle"
            ),
        ]

    def check_past(self) -> list[str]:
        """What the records of the emulator, of Slurm and of the tasks must show."""
        journal = self._sandbox.emulator.events()
        sightings = self.sightings()
        attempts = attempts_in(sightings, journal["events"])
        return [
            *(f"the fabric's rules were broken: {broken}" for broken in journal["violations"]),
            *self._ledger.missed_faults,
            *self._lost_jobs(sightings),
            *self._ignored_crashes(attempts),
            *(objection for each in attempts for objection in self._unformed_tasks(each)),
            *self._needless_restarts(attempts),
            *self._repeated_runs(),
        ]

    def sightings(self) -> list[Json]:
        """A task that was killed while writing leaves half a file."""
        texts = (path.read_text() for path in self.sightings_dir.iterdir())
        return [json.loads(text) for text in texts if text.endswith("}\n")]

    def _needless_drains(self) -> Iterator[str]:
        """Each drain is judged once: a slurmctld that was killed may bring back an old one."""
        asked_at = time.time()
        listing = self._sandbox.output("sinfo", "--noheader", "--Node", "--format=%N|%T|%H|%E")
        rows = [line.split("|", 3) for line in listing.splitlines()]
        out = {row[0]: row[2:] for row in rows if row[1].startswith(("drain", "down"))}
        for host, (since, reason) in out.items():
            is_new = host not in self._out_of_service and (host, since) not in self._drains
            if is_new and not any(
                host in blow.hosts and blow.end + STALE_SECONDS > self._looked_at
                for blow in self._ledger.blows
            ):
                yield f"sound {host} was drained: {reason}"
            self._drains.add((host, since))
        if out or self._sandbox.control.daemons.running("slurmctld"):
            self._out_of_service, self._looked_at = set(out), asked_at

    def _ignored_crashes(self, attempts: list[Attempt]) -> Iterator[str]:
        for job, last in {attempt.job: attempt for attempt in attempts}.items():
            if self._ledger.jobs[job].cancel_time == math.inf and any(
                found["owner"] == seen["owner"] and found.get("broken")
                for seen in last.sightings
                for found in seen["slices"]
            ):
                yield f"job {job} was not restarted after a task of it had crashed"

    def _lost_jobs(self, sightings: list[Json]) -> Iterator[str]:
        endings = {
            job: state if state == "CANCELLED" else f"{state} {_exit_status(status)}"
            for job, state, status in self._squeue("all", "Name", "State", "exit_code")
        }
        n_sightings = Counter(seen["job"] for seen in sightings)
        for job, submission in self._ledger.jobs.items():
            if job not in endings and self._ledger.may_be_unsaved(submission.time):
                continue
            ending = endings.get(job, "unknown to Slurm")
            if ending not in submission.fair_endings():
                yield f"job {job} is lost: it is {ending}"
            elif ending != "CANCELLED" and not n_sightings[job]:
                yield f"job {job} is lost: it ended without a task"

    def _unformed_tasks(self, attempt: Attempt) -> Iterator[str]:
        """A task may outlive its slice only while its job is being ended for a cause."""
        for seen in attempt.sightings:
            yield from overlapping_slices(seen["slices"])
            around = [found for found in seen["slices"] if seen["host"] in found["hosts"]]
            if any(_is_formed_for(seen, found) for found in around):
                continue
            if attempt.formed_at > seen["time"] or not self._was_hit(attempt, seen["time"]):
                yield f"a task of job {attempt.job} ran unformed on {seen['host']}: {around}"

    def _needless_restarts(self, attempts: list[Attempt]) -> Iterator[str]:
        """Neither a job's own failure nor trouble with the fabric's API may restart it."""
        for attempt, following in itertools.pairwise(attempts):
            if attempt.job == following.job and not self._was_hit(attempt, following.first_look):
                yield f"job {attempt.job} was restarted with no fault on its hosts"

    def _repeated_runs(self) -> Iterator[str]:
        counts = Counter(tuple(run.name.split("+")[:2]) for run in self._runs_dir.iterdir())
        for (job, restart), count in counts.items():
            if count > 1:
                yield f"the script of job {job} ran {count} times as restart {restart}"

    def _was_hit(self, attempt: Attempt, by: float) -> bool:
        """Slurm ends the tasks of an allocation that it had not saved, as it does a job's."""
        since, hosts = attempt.ordered_at, attempt.hosts
        return (
            self._ledger.jobs[attempt.job].cancel_time <= by
            or self._ledger.may_be_unsaved(since)
            or any(
                blow.start <= by and blow.end >= since and blow.hosts & hosts
                for blow in self._ledger.blows
            )
        )

    def _squeue(self, states: str, *fields: str) -> list[list[str]]:
        columns = ",".join(f"{name}:400" for name in fields)
        chosen = ["--partition=tpu", *([f"--states={states}"] if states else [])]
        listing = self._sandbox.output("squeue", "--noheader", f"--Format={columns}", *chosen)
        return [line.split() for line in listing.splitlines()]

    def _expand(self, hostlist: str) -> list[str]:
        if hostlist not in self._expanded:
            self._expanded[hostlist] = self._sandbox.expand(hostlist)
        return self._expanded[hostlist]


def _is_formed_for(seen: Json, found: Json) -> bool:
    same = (found["owner"], found["topology"]) == (seen["owner"], seen["topology"])
    return same and found["state"] in FORMED


def _exit_status(shown: str) -> int:
    """squeue shows STATUS:SIGNAL, or in older releases the wait status."""
    status, colon, _ = shown.partition(":")
    return int(status) if colon else int(status) >> 8
