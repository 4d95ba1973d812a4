"""The time from a fault until the job's script runs again, beside stock Slurm.

The job runs an `srun` whose tasks ignore SIGTERM, and forming takes no time but on the
realistic fabric. Slurm's scheduling
parameters are its defaults. Stock Slurm cannot see a chip fault, so the host is set DOWN for it the
instant that it breaks or dies. It runs with its defaults, and at its best: with KillWait=1 and an
expedited requeue, which Slurm has since 25.11.
"""

import argparse
import math
import re
import statistics
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from harness import Job, Sandbox, wait_until
from harness.attempts import DEAF_TASKS, out_of_service, story
from tpuslice_sandbox.cluster import HOSTS_PER_CUBE

CHIPS_PER_HOST = 4
STOCK_DEADLINE_SECONDS = 600
DEFAULT_SCHEDULING = ["SchedulerParameters=bf_interval=30", "MessageTimeout=10"]
EXPEDITING = ["SlurmctldParameters=enable_expedited_requeue", "KillWait=1"]
FIRST_TO_EXPEDITE = (25, 11)
SETTLING_SECONDS = 3
STOCK_FAULTS = ("chip fault", "host death")
SCRIPT = f"""
    attempt=${{SLURM_RESTART_COUNT:-0}}
    ((attempt == 0)) || exec date "+restarted at %s.%N"
    {DEAF_TASKS}
"""


def start(sandbox: Sandbox, n_hosts: int, *options: str) -> Job:
    job = sandbox.sbatch(*options, "--exclusive", "--open-mode=append", script=SCRIPT)
    return job.wait_for_output("up on attempt 0", n_hosts)


def seconds_until_restart(job: Job, fault: Callable[[], None]) -> float:
    began = time.time()
    fault()
    found = wait_until(
        lambda: re.search(r"restarted at (\S+)\n", job.output),
        "the restart",
        STOCK_DEADLINE_SECONDS,
    )
    assert found
    return float(found[1]) - began


def measure(sandbox: Sandbox, topology: str, n_hosts: int, fault: str, victim: int) -> float:
    job = start(sandbox, n_hosts, f"--tpu-topology={topology}", "--tpu-fallback=auto")
    hosts = job.hosts
    idle = ",".join(sorted(set(sandbox.hosts) - set(hosts)))
    if fault == "fallback":
        sandbox.drain(idle)
    time.sleep(SETTLING_SECONDS)
    if fault == "host death":
        seconds = seconds_until_restart(job, lambda: sandbox.control.kill(hosts[victim]))
    else:
        part = "link" if fault == "link fault" else "chip"
        seconds = seconds_until_restart(job, lambda: sandbox.control.fail(hosts[victim], part))
    granted = job.wait_completed().record["grant"]["topology"]
    assert [cause for _, cause in story(job)] == ["hardware", "completed"]
    assert (granted != topology) == (fault == "fallback"), f"the job restarted on {granted}"
    sandbox.repair(hosts[victim])
    if fault == "fallback":
        sandbox.resume(idle)
    wait_until(lambda: set(sandbox.node_states().values()) == {"idle"}, "every host to be back")
    return seconds


def measure_stock(cubes: int, n_hosts: int, fault_name: str, victim: int, *, best: bool) -> float:
    settings = DEFAULT_SCHEDULING + (EXPEDITING if best else [])
    with Sandbox(cubes=cubes, stock=True, slurm_conf=settings) as sandbox:
        requeue = "--requeue=expedite" if best else "--requeue"
        job = start(sandbox, n_hosts, f"--nodes={n_hosts}", requeue)
        host = job.hosts[victim]
        time.sleep(SETTLING_SECONDS)

        def fault() -> None:
            if fault_name == "host death":
                sandbox.control.kill(host)
            sandbox.drain(host)
            sandbox.run("scontrol", "update", f"NodeName={host}", "State=DOWN", "Reason=fault")

        seconds = seconds_until_restart(job, fault)
        assert host in out_of_service(sandbox)
        return seconds


def report(name: str, seconds: list[float], ours: float | None = None) -> float:
    median = statistics.median(seconds)
    runs = " ".join(f"{each:.1f}" for each in seconds)
    ratio = f"  {median / ours:.1f}x tpuslice's" if ours else ""
    print(f"{name:<32} median {median:6.1f} s  ({runs}){ratio}", flush=True)
    return median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topology", default="4x4x8")
    parser.add_argument(
        "--rounds", type=int, default=5, help="of tpuslice, and of stock at its best"
    )
    parser.add_argument(
        "--stock-rounds", type=int, default=1, help="with its defaults: minutes each; 0 for none"
    )
    parser.add_argument(
        "--realistic-rounds", type=int, default=1, help="at Google's speed: minutes each"
    )
    arguments = parser.parse_args()
    n_hosts = math.prod(map(int, arguments.topology.split("x"))) // CHIPS_PER_HOST
    cubes = math.ceil(n_hosts / HOSTS_PER_CUBE) + 1

    def victims(count: int) -> list[int]:
        """Spread over the job, the batch host first: a host's place in Slurm's trees matters."""
        return [turn * n_hosts // count for turn in range(count)]

    ours = {}
    with Sandbox(
        cubes=cubes, slurm_conf=DEFAULT_SCHEDULING, tpuslice_conf=["Probation=0"]
    ) as sandbox:
        version = sandbox.output("srun", "--version")
        print(f"{version}, {arguments.topology}, {n_hosts} hosts")
        for fault in ("chip fault", "link fault", "host death", "fallback"):
            runs = [
                measure(sandbox, arguments.topology, n_hosts, fault, victim)
                for victim in victims(arguments.rounds)
            ]
            ours[fault] = report(f"tpuslice, {fault}", runs)

    if arguments.realistic_rounds:
        with Sandbox(cubes=cubes, realistic=1.0, slurm_conf=DEFAULT_SCHEDULING) as sandbox:
            runs = [
                measure(sandbox, arguments.topology, n_hosts, "chip fault", victim)
                for victim in victims(arguments.realistic_rounds)
            ]
            report("realistic fabric, chip fault", runs)

    if tuple(map(int, re.findall(r"\d+", version))) < FIRST_TO_EXPEDITE:
        print("stock at its best: not measured, since this Slurm has no expedited requeue")
    else:
        for fault in STOCK_FAULTS:
            runs = [
                measure_stock(cubes, n_hosts, fault, victim, best=True)
                for victim in victims(arguments.rounds)
            ]
            report(f"stock at its best, {fault}", runs, ours[fault])

    # With its defaults stock Slurm mostly waits, so these runs can share the machine.
    with ThreadPoolExecutor(len(STOCK_FAULTS)) as pool:
        waiting = {
            fault: [
                pool.submit(measure_stock, cubes, n_hosts, fault, victim, best=False)
                for victim in victims(arguments.stock_rounds)
            ]
            for fault in STOCK_FAULTS
        }
        for fault, futures in waiting.items():
            if futures:
                runs = [each.result() for each in futures]
                report(f"stock by default, {fault}", runs, ours[fault])


if __name__ == "__main__":
    main()
