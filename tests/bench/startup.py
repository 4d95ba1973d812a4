"""What tpuslice adds to the time of a job, with a fabric that forms at once.

Runs `srun --tpu-topology=8x8x8 true` and, on the same hosts under stock Slurm, `srun -N128 true`.
The two take turns, so that a change in the machine's load falls on both.
"""

import argparse
import math
import statistics
import time

from harness import Sandbox, wait_until
from tpuslice_sandbox.cluster import HOSTS_PER_CUBE

CHIPS_PER_HOST = 4


def seconds_for_job(sandbox: Sandbox, option: str) -> float:
    """Returns only once the cluster is at rest, so that one job's clean-up slows no other."""
    started = time.monotonic()
    sandbox.run("srun", option, "true")
    seconds = time.monotonic() - started
    wait_until(lambda: not sandbox.queue(), "the job's epilogs")
    if not sandbox.options.get("stock"):
        wait_until(lambda: not sandbox.slices(), "deforming")
    time.sleep(1.5)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--topology", default="8x8x8")
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    hosts = math.prod(map(int, arguments.topology.split("x"))) // CHIPS_PER_HOST
    cubes = math.ceil(hosts / HOSTS_PER_CUBE)

    with Sandbox(cubes=cubes, stock=True) as stock, Sandbox(cubes=cubes) as sliced:
        print(stock.output("srun", "--version"))
        runs = {f"-N{hosts}": stock, f"--tpu-topology={arguments.topology}": sliced}
        times: dict[str, list[float]] = {option: [] for option in runs}
        for _ in range(1 + arguments.rounds):
            for option, sandbox in runs.items():
                times[option].append(seconds_for_job(sandbox, option))

    medians = []
    for option, (_warm_up, *seconds) in times.items():
        medians.append(statistics.median(seconds))
        spread = f"{min(seconds):.2f} to {max(seconds):.2f} s in {len(seconds)} runs"
        print(f"{f'srun {option} true':<34} median {medians[-1]:.2f} s ({spread})")
    print(f"tpuslice adds {medians[1] - medians[0]:.2f} s ({medians[1] / medians[0]:.2f}x)")


if __name__ == "__main__":
    main()
