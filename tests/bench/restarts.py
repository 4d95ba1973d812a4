"""How long a job stands still on a fabric that takes 37 s to form and 20 s to deform.

Each time runs until the script of a 2x2x4 job starts again. The fabric's own time to form is the
peer of the first; the other two should not depend on the fabric at all.
"""

import argparse
import re
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from harness import Job, Sandbox, wait_until

FORM_SECONDS, DEFORM_SECONDS = 37, 20
SCHEDULING = ["SchedulerParameters=bf_interval=30", "MessageTimeout=10"]
SCRIPT = """
    date "+started ${SLURM_RESTART_COUNT:-0} at %s.%N"
    srun sh -c 'trap "date \\"+exited at %s.%N\\"; exit" TERM; echo up
        until [ $SLURM_PROCID = 1 ] && rm crash.$SLURM_JOB_ID 2>/dev/null; do sleep 0.1; done
        exit 1'
"""


def stamp(job: Job, words: str) -> float:
    found = wait_until(lambda: re.findall(rf"{words} at (\S+)\n", job.output), words)
    return float(found[-1])


def measure(sandbox: Sandbox, kind: str, rounds: int) -> list[float]:
    job = sandbox.sbatch("--tpu-topology=2x2x4", f"--tpu-max-restarts={rounds}", script=SCRIPT)
    seconds = []
    for attempt in range(1, rounds + 1):
        job.wait_for_output("up\n", 4 * attempt)
        time.sleep(3)
        began = time.time()
        if kind == "chip fault":
            sandbox.control.fail(job.hosts[1], "chip")
        elif kind == "a rank crashes":
            (sandbox.work / f"crash.{job}").touch()
        else:
            sandbox.run("tpuslice", "move", job)
        restarted = stamp(job, f"started {attempt}")
        seconds.append(restarted - (stamp(job, "exited") if kind.startswith("move") else began))
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds
    kinds = ("chip fault", "a rank crashes", "move, from the job's exit")
    with (
        Sandbox(
            cubes=2, form_seconds=FORM_SECONDS, deform_seconds=DEFORM_SECONDS, slurm_conf=SCHEDULING
        ) as sandbox,
        ThreadPoolExecutor(len(kinds)) as pool,
    ):
        for kind, seconds in zip(
            kinds, pool.map(lambda kind: measure(sandbox, kind, rounds), kinds), strict=True
        ):
            median, runs = statistics.median(seconds), " ".join(f"{each:.1f}" for each in seconds)
            print(
                f"{kind:<26} median {median:5.1f} s ({runs}), {median / FORM_SECONDS:.2f}x forming"
            )


if __name__ == "__main__":
    main()
