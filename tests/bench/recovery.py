"""The time from a fault until the job's script runs again, beside stock Slurm.

The job runs an `srun` whose tasks ignore SIGTERM, and forming takes no time. Slurm's scheduling
parameters are its defaults. Stock Slurm cannot see a chip fault, so it gets the best case: the host
is set DOWN the instant that it breaks or dies.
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
SCRIPT = f"""
    attempt=${{SLURM_RESTART_COUNT:-0}}
    ((attempt == 0)) || exec date "+restarted at %s.%N"
    {DEAF_TASKS}
"""


def start(sandbox: Sandbox, option: str, n_hosts: int) -> Job:
    job = sandbox.sbatch(option, "--exclusive", "--open-mode=append", script=SCRIPT)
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
    job = start(sandbox, f"--tpu-topology={topology}", n_hosts)
    hosts = job.hosts
    idle = ",".join(sorted(set(sandbox.hosts) - set(hosts)))
    if fault == "fallback":
        sandbox.drain(idle)
    time.sleep(3)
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


def measure_stock(cubes: int, n_hosts: int, dies: bool, victim: int) -> float:
    with Sandbox(cubes=cubes, stock=True, slurm_conf=DEFAULT_SCHEDULING) as sandbox:
        job = start(sandbox, f"--nodes={n_hosts}", n_hosts)
        host = job.hosts[victim]

        def fault() -> None:
            if dies:
                sandbox.control.kill(host)
            sandbox.drain(host)
            sandbox.run("scontrol", "update", f"NodeName={host}", "State=DOWN", "Reason=fault")

        seconds = seconds_until_restart(job, fault)
        assert host in out_of_service(sandbox)
        return seconds


def report(name: str, seconds: list[float]) -> float:
    median = statistics.median(seconds)
    runs = " ".join(f"{each:.1f}" for each in seconds)
    print(f"{name:<28} median {median:6.1f} s  ({runs})", flush=True)
    return median


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topology", default="4x4x8")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--stock-rounds", type=int, default=1, help="minutes each; 0 for none")
    arguments = parser.parse_args()
    n_hosts = math.prod(map(int, arguments.topology.split("x"))) // CHIPS_PER_HOST
    cubes = math.ceil(n_hosts / HOSTS_PER_CUBE) + 1

    def victims(count: int) -> list[int]:
        """Spread over the job, the batch host first: a host's place in Slurm's trees matters."""
        return [turn * n_hosts // count for turn in range(count)]

    # Stock Slurm only waits, so it can do that meanwhile.
    with ThreadPoolExecutor(2) as pool:
        stock = {
            fault: [
                pool.submit(measure_stock, cubes, n_hosts, fault == "host death", victim)
                for victim in victims(arguments.stock_rounds)
            ]
            for fault in ("chip fault", "host death")
        }
        medians = {}
        with Sandbox(
            cubes=cubes, slurm_conf=DEFAULT_SCHEDULING, tpuslice_conf=["Probation=0"]
        ) as sandbox:
            print(f"{sandbox.output('srun', '--version')}, {arguments.topology}, {n_hosts} hosts")
            for fault in ("chip fault", "link fault", "host death", "fallback"):
                runs = [
                    measure(sandbox, arguments.topology, n_hosts, fault, victim)
                    for victim in victims(arguments.rounds)
                ]
                medians[fault] = report(f"tpuslice, {fault}", runs)
        for fault, futures in stock.items():
            if futures:
                median = report(f"stock Slurm, {fault}", [each.result() for each in futures])
                print(f"{'':<28} {median / medians[fault]:.0f}x as long")


if __name__ == "__main__":
    main()
