"""How much sooner a stream of same-shape jobs starts with warm slices than without.

Both sandboxes run side by side. The first job of each must form its slice, and is left out.
"""

import argparse
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Sandbox


def waits_for_start(linger: int, arguments: argparse.Namespace) -> list[float]:
    """Each job is submitted as soon as the last has returned."""
    waits = []
    settings = [f"SliceLinger={linger}"]
    with Sandbox(form_seconds=arguments.form_seconds, tpuslice_conf=settings) as sandbox:
        for _ in range(1 + arguments.jobs):
            submitted = time.time()
            starts = sandbox.output("srun", "--tpu-topology=4x4x4", "date", "+%s.%N").split()
            waits.append(max(map(float, starts)) - submitted)
    return waits[1:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--form-seconds", type=float, default=37)
    parser.add_argument("--jobs", type=int, default=5)
    arguments = parser.parse_args()
    with ThreadPoolExecutor() as pool:
        runs = {linger: pool.submit(waits_for_start, linger, arguments) for linger in (0, 600)}
    medians = {linger: statistics.median(run.result()) for linger, run in runs.items()}
    for linger, median in medians.items():
        print(f"SliceLinger={linger}: every task runs after {median:.2f} s (median)")
    print(f"warm slices start {medians[0] / medians[600]:.0f}x sooner")


if __name__ == "__main__":
    main()
