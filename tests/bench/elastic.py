"""How long training stands still after a fault: elastic, and as one job that restarts.

Both run the examples on real JAX for CPU, on three one-host slices of which one breaks. The time is
from the fault until the first step, or checkpoint, on the other two.
"""

import argparse
import statistics
import time
from collections.abc import Callable

from harness import Job, Sandbox, wait_until
from harness.elastic import EXAMPLES, example_steps, members, start_elastic_example
from harness.jax import Jax, jax_for_cpu

OPTIONS = ("--tpu-topology=2x2x1", "--tpu-slices=2-3")

Fault = Callable[[Sandbox, str], None]
FAULTS: dict[str, Fault] = {"a host dies": Sandbox.kill, "a chip fails": Sandbox.fail}


def tail(job: Job) -> Callable[[], str]:
    """Reads the output without asking Slurm each time."""
    path = job.sandbox.work / f"slurm-{job}.out"
    return lambda: path.read_text()[-10000:] if path.exists() else ""


def elastic(sandbox: Sandbox, jax: Jax, fault: Fault) -> tuple[float, str]:
    head = start_elastic_example(sandbox, jax, *OPTIONS)
    output = tail(head)

    def team_is(team: list[int]) -> bool:
        return [step[2] for step in example_steps(output())[-1:]] == [team]

    wait_until(lambda: team_is([0, 1, 2]), "a step on three slices")
    host = members(head)["slices"][2]["hosts"][0]
    started = time.monotonic()
    fault(sandbox, host)
    wait_until(lambda: team_is([0, 1]), "a step on two slices")
    return time.monotonic() - started, host


def restarting(sandbox: Sandbox, jax: Jax, fault: Fault) -> tuple[float, str]:
    program = f"{EXAMPLES / 'resume.py'} --checkpoint=$SLURM_JOB_ID.npz --steps=1000000000"
    script = f"srun {jax.python} -B {program}"
    job = sandbox.sbatch(*OPTIONS, "--tpu-fallback=auto", script=script, env=jax.env)
    host = job.wait_for_output("step 10 ").hosts[-1]
    started = time.monotonic()
    fault(sandbox, host)
    wait_until(lambda: "loss" in job.output.partition("tpuslice: restart")[2], "a new checkpoint")
    return time.monotonic() - started, host


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    rounds = parser.parse_args().rounds

    # KillWait only shortens the cancelling between runs: JAX outlives SIGTERM.
    sandbox = Sandbox(slurm_conf=["KillWait=2"], tpuslice_conf=["Probation=0", "FallbackAfter=0"])
    with sandbox, jax_for_cpu() as jax:
        sandbox.drain("tpu[0003-0015]")

        def measure(run: Callable[[Sandbox, Jax, Fault], tuple[float, str]], fault: Fault) -> float:
            wait_until(lambda: list(sandbox.node_states().values()).count("idle") == 5, "repairs")
            seconds, host = run(sandbox, jax, fault)
            sandbox.cancel_all()
            sandbox.repair(host)
            return seconds

        for name, fault in FAULTS.items():
            times = [(measure(elastic, fault), measure(restarting, fault)) for _ in range(rounds)]
            live, restarted = (statistics.median(column) for column in zip(*times, strict=True))
            print(
                f"{name:<12}  elastic {live:4.1f} s (at worst {max(times)[0]:.1f} s),"
                f" restarting {restarted:4.1f} s: {restarted / live:.1f}x",
                flush=True,
            )


if __name__ == "__main__":
    main()
