"""One trace, rigid and bending, on a real slurmctld and in the simulator.

slurmctld, the prolog, the epilog, the watcher and the emulator are real. One stub answers for all
nodes, so nothing runs: this program counts each job's work, and cancels the job when it is done.
"""

import argparse
import contextlib
import itertools
import json
import math
import random
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from watch import large_cluster

from harness import BUILD
from harness.stub_cluster import StubCluster
from tpuslice_sandbox.cluster import HOSTS_PER_CUBE

# Those of the simulator's mixes, up to a quarter of the pod.
SIZE_WEIGHTS = {1: 9.2, 2: 4.7, 4: 6.4, 8: 8.9, 16: 13.9, 32: 17.5, 64: 11.7}
MEDIAN_SECONDS, SIGMA, LONGEST_SECONDS = 10, 0.8, 80
RESTART_SECONDS = 1
POLL_SECONDS = 0.3
FEWEST_STARTS = 500
SETTINGS = ("CheckpointTime=1", "ProgressTime=1", "FabricRequestRate=1000")
SCHEDULER = "batch_sched_delay=0,sched_interval=1,bf_interval=1,bf_resolution=1,bf_window=10"


class Traced(NamedTuple):
    submitted: int
    seconds: int
    hosts: int
    minutes: int


@dataclass
class Replayed:
    host_seconds_left: float
    attempt: int = -1
    works_from: float = 0


class Outcome(NamedTuple):
    utilisation: float
    n_started: int
    n_restarts: int


def draw_trace(options: argparse.Namespace) -> list[Traced]:
    """In the simulator's order, so that every second job is the same in both."""
    rng = random.Random(options.seed)
    drawn = []
    for hosts in rng.choices(list(SIZE_WEIGHTS), list(SIZE_WEIGHTS.values()), k=options.jobs):
        seconds = min(max(rng.lognormvariate(math.log(MEDIAN_SECONDS), SIGMA), 4), LONGEST_SECONDS)
        drawn.append((round(seconds), hosts))
    offered = options.load / 100 * options.cubes * HOSTS_PER_CUBE
    span = sum(seconds * hosts for seconds, hosts in drawn) / offered
    times = [0, *sorted(round(rng.uniform(0, span)) for _ in drawn[1:])]
    return sorted(
        Traced(at, seconds, hosts, math.ceil((2 * seconds + 20) / 60))
        for at, (seconds, hosts) in zip(times, drawn, strict=True)
    )


def simulate(trace: list[Traced], options: argparse.Namespace, seed: int) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as directory:
        jobs, faults = Path(directory, "jobs.csv"), Path(directory, "faults.csv")
        jobs.write_text(
            "submission_time,duration,hosts,time_limit\n"
            + "".join(f"{j.submitted},{j.seconds},{j.hosts},{60 * j.minutes}\n" for j in trace)
        )
        faults.write_text(
            "node_id,event_time,event_type\n"
            + "".join(f"n{node},0,fault_start\n" for node in range(options.broken))
        )
        command = [
            *(f"{BUILD}/bin/tpuslice", "simulate", str(jobs), "--json", "--what-if"),
            *(f"--cubes={options.cubes}", f"--restart={RESTART_SECONDS}", "--policies=tpuslice"),
            *(f"--faults={faults}", f"--fault-hosts={options.cubes * HOSTS_PER_CUBE}"),
            f"--seed={seed}",
        ]
        rows = json.loads(subprocess.check_output(command))["what_if"]
    return {row["name"]: row["utilisation_percent"] for row in rows}


def seed_that_spreads_the_faults(options: argparse.Namespace) -> int:
    """The simulator scatters them at random. Jobs of one cube show how many cubes are whole."""
    probe = [Traced(0, 2000, HOSTS_PER_CUBE, 60)] * options.cubes + [Traced(1000, 1, 1, 1)]
    return next(
        seed
        for seed in itertools.count(1)
        if round(simulate(probe, options, seed)["rigid"] / 100 * options.cubes)
        == options.cubes - options.broken
    )


@contextlib.contextmanager
def watched_cluster(cubes: int, n_broken: int) -> Iterator[StubCluster]:
    with large_cluster(1, *SETTINGS, cubes_per_pod=cubes, scheduler=SCHEDULER) as (cluster, _):
        hosts = ",".join(f"h{cube * HOSTS_PER_CUBE:05}" for cube in range(n_broken))
        cluster.output("scontrol", "update", f"NodeName={hosts}", "State=DRAIN", "Reason=broken")
        quiet = subprocess.DEVNULL
        command = [f"{BUILD}/bin/tpuslice", "watch"]
        with subprocess.Popen(command, env=cluster.env, stderr=quiet) as watcher:
            try:
                yield cluster
            finally:
                watcher.kill()


def submit(cluster: StubCluster, job: Traced, bends: bool) -> str:
    least = math.ceil(job.hosts / 2) if bends else job.hosts
    return cluster.output(
        *("sbatch", "--parsable", "--wrap=true", "--output=/dev/null", f"--time={job.minutes}"),
        f"--nodes={least}-{job.hosts}",
        *["--comment=tpu-regrow tpu-movable"] * bends,
    ).strip()


def running_jobs(cluster: StubCluster) -> Iterator[tuple[str, int, int]]:
    for line in cluster.output("squeue", "-h", "-tR", "-OJobID,NumNodes,RestartCnt").splitlines():
        job_id, hosts, attempt = line.split()
        yield job_id, int(hosts), int(attempt)


def replay(trace: list[Traced], cubes: int, n_broken: int, bending: bool) -> Outcome:
    """Until the last job has arrived, as the simulator measures."""
    jobs: dict[str, Replayed] = {}
    useful = before = 0.0
    with watched_cluster(cubes, n_broken) as cluster:
        start = time.monotonic()
        while (now := time.monotonic() - start) < trace[-1].submitted:
            while trace[len(jobs)].submitted <= now:
                job = trace[len(jobs)]
                bends = bending and len(jobs) % 2 == 1
                jobs[submit(cluster, job, bends)] = Replayed(job.seconds * job.hosts)
            done = []
            for job_id, hosts, attempt in running_jobs(cluster):
                each = jobs[job_id]
                if attempt != each.attempt:
                    each.attempt = attempt
                    each.works_from = now + RESTART_SECONDS * bool(attempt)
                work = hosts * max(now - max(before, each.works_from), 0)
                work = min(work, each.host_seconds_left)
                each.host_seconds_left -= work
                useful += work
                if not each.host_seconds_left:
                    done.append(job_id)
            if done:
                cluster.output("scancel", "--quiet", *done)
            before = now
            time.sleep(POLL_SECONDS)
    return Outcome(
        100 * useful / (cubes * HOSTS_PER_CUBE * before),
        sum(each.attempt >= 0 for each in jobs.values()),
        sum(max(each.attempt, 0) for each in jobs.values()),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=800)
    parser.add_argument("--cubes", type=int, default=24)
    parser.add_argument("--broken", type=int, default=6, help="cubes with a host down throughout")
    parser.add_argument("--load", type=int, default=95, help="percent of the pod that is offered")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--simulate-only", action="store_true")
    options = parser.parse_args()

    trace = draw_trace(options)
    simulated = simulate(trace, options, seed_that_spreads_the_faults(options))
    promised = simulated["both"] - simulated["rigid"]
    print(f"{len(trace)} jobs on {options.cubes} cubes in {trace[-1].submitted} s; half bend")
    print(f"simulated: {simulated['rigid']:.1f}% rigid, {simulated['both']:.1f}% bending")
    if options.simulate_only:
        return
    # Side by side, so that a change in the machine's load falls on both.
    with ThreadPoolExecutor() as pool:
        rigid, bent = pool.map(
            lambda bends: replay(trace, options.cubes, options.broken, bends), (False, True)
        )
    for name, outcome in (("rigid", rigid), ("bending", bent)):
        print(
            f"slurmctld, {name}: {outcome.utilisation:.1f}%;"
            f" {outcome.n_started} jobs started, {outcome.n_restarts} restarts"
        )
    gain = bent.utilisation - rigid.utilisation
    enough = min(rigid.n_started, bent.n_started) >= FEWEST_STARTS
    verdict = "met" if enough and gain >= 2 / 3 * promised > 0 else "MISSED"
    print(
        f"=> {verdict}: over {FEWEST_STARTS} jobs, two thirds of the simulated gain of"
        f" {promised:.1f} points: {gain:.1f}"
    )


if __name__ == "__main__":
    main()
