"""What the watcher costs on a large cluster, and how soon it sees a fault under a job there.

slurmctld, the prolog and the emulator are real; one stub answers for all nodes.
"""

import argparse
import contextlib
import itertools
import json
import random
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from harness import BUILD, wait_until
from harness.emulator import bare_emulator
from harness.fabric import compute_settings
from harness.stub_cluster import CUBES_PER_POD, TPUSLICE, StubCluster, Submission
from tpuslice_sandbox.cluster import HOSTS_PER_CUBE
from tpuslice_sandbox.emulator import PROJECT, ZONE, Emulator

JOB_HOSTS = (4, 16, 128, 1024)
# The fabric client may send a burst after a rest; this is long enough for it to be spent.
SETTLE_SECONDS = 10


def world(n_pods: int, cubes_per_pod: int) -> dict[str, object]:
    def cube(index: int) -> dict[str, object]:
        numbers = range(index * HOSTS_PER_CUBE, (index + 1) * HOSTS_PER_CUBE)
        return {"name": f"c{index}", "hosts": [f"h{number:05}" for number in numbers]}

    pods = [
        {
            "name": f"p{pod}",
            "generation": "tpu7x",
            "cubes": [cube(pod * cubes_per_pod + index) for index in range(cubes_per_pod)],
        }
        for pod in range(n_pods)
    ]
    return {"project": PROJECT, "zone": ZONE, "pods": pods}


@contextlib.contextmanager
def large_cluster(
    n_pods: int,
    *settings: str,
    cubes_per_pod: int = CUBES_PER_POD,
    scheduler: str = "batch_sched_delay=0",
) -> Iterator[tuple[StubCluster, Emulator]]:
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        emulator = stack.enter_context(bare_emulator(directory, world(n_pods, cubes_per_pod)))
        scripts = {name: directory / name for name in ("prolog", "epilog")}
        for script in scripts.values():
            script.touch(0o755)
        cluster = StubCluster(
            TPUSLICE,
            n_pods * cubes_per_pod,
            scheduler=scheduler,
            slurm_conf=[f"{name}Slurmctld={script}" for name, script in scripts.items()],
            fabric=[*compute_settings(directory, emulator), *settings],
        )
        stack.enter_context(cluster)
        for name, script in scripts.items():
            program = BUILD / f"libexec/tpuslice/{name}-controller"
            script.write_text(f"#!/bin/sh\nSLURM_CONF={cluster.env['SLURM_CONF']} exec {program}\n")
        yield cluster, emulator


def count_active(emulator: Emulator) -> int:
    return sum(found["state"] == "ACTIVE" for found in emulator.slices())


def cpu_seconds(pid: int) -> float:
    return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0]) / 1e9


def peak_megabytes(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def controller_load(cluster: StubCluster, seconds: float) -> float:
    before = cluster.cpu_seconds
    time.sleep(seconds)
    return (cluster.cpu_seconds - before) / seconds


def measure_steady(cluster: StubCluster, emulator: Emulator, pid: int, seconds: float) -> None:
    requests, cpu, started = emulator.events()["requests"], cpu_seconds(pid), time.monotonic()
    load = controller_load(cluster, seconds)
    requests = emulator.events()["requests"] - requests
    elapsed = time.monotonic() - started
    beat = json.loads((cluster.dir / "state/tpuslice/heartbeat.json").read_text())
    print(f"slurmctld with the watcher:    {load:.1%} of a core")
    print(f"watcher:                       {(cpu_seconds(pid) - cpu) / elapsed:.1%} of a core")
    print(f"requests to the fabric:        {requests / elapsed:.1f} a second")
    age = beat["time"] - beat["start_time"]
    print(f"longest without a look:        {beat.get('stalest', 0)} s of the watcher's {age} s")


def seconds_to_see(emulator: Emulator, log: Path, host: str) -> float:
    started = time.monotonic()
    emulator.set_host(host, "link")
    while f"link error on {host}" not in log.read_text():
        if time.monotonic() > started + 300:
            raise SystemExit(f"the fault on {host} was not seen:\n{log.read_text()}")
        time.sleep(0.01)
    return time.monotonic() - started


def measure_detection(emulator: Emulator, log: Path, rounds: int) -> None:
    dice, slices = random.Random(1), emulator.slices()
    for size in JOB_HOSTS:
        times = []
        for found in [found for found in slices if len(found["hosts"]) == size][:rounds]:
            time.sleep(dice.uniform(5, 6))
            times.append(seconds_to_see(emulator, log, dice.choice(found["hosts"])))
        print(f"fault under {size:>4} hosts seen in: {statistics.median(times):.2f} s (median)")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=10)
    parser.add_argument("--jobs", type=int, default=20, help="running, of four sizes in turn")
    parser.add_argument("--rate", type=int, default=50, help="FabricRequestRate")
    parser.add_argument("--seconds", type=int, default=60, help="of each steady measurement")
    parser.add_argument("--rounds", type=int, default=3, help="faults under each size of job")
    options = parser.parse_args()

    with large_cluster(options.pods, f"FabricRequestRate={options.rate}") as (cluster, emulator):
        sizes = itertools.islice(itertools.cycle(JOB_HOSTS), options.jobs)
        cluster.submit(Submission(size, 600) for size in sizes)
        wait_until(
            lambda: count_active(emulator) == int(options.jobs),
            "the jobs' slices",
        )
        print(f"{cluster.hosts} hosts, {options.jobs} jobs, FabricRequestRate={options.rate}")
        time.sleep(SETTLE_SECONDS)
        load = controller_load(cluster, options.seconds)
        print(f"slurmctld without the watcher: {load:.1%} of a core", flush=True)

        log = cluster.dir / "watch.log"
        with log.open("w") as output:
            command = [str(BUILD / "bin/tpuslice"), "watch"]
            watcher = subprocess.Popen(command, env=cluster.env, stderr=output)
        try:
            time.sleep(SETTLE_SECONDS)
            measure_steady(cluster, emulator, watcher.pid, options.seconds)
            measure_detection(emulator, log, options.rounds)
            print(f"watcher's peak memory:         {peak_megabytes(watcher.pid):.0f} MB")
        finally:
            watcher.kill()
            watcher.wait()


if __name__ == "__main__":
    main()
