"""What spank_tpu adds to the start of a step, in time and in RPCs to slurmctld.

Runs steps in one allocation with the plugin and, turn about, with an empty plugstack.conf.
The hosts have the 224 CPUs of a tpu7x machine, and tpuslice.conf lists ten full pods.
"""

import argparse
import collections
import re
import shutil
import statistics
import sys
import time

from harness import Sandbox
from tpuslice_sandbox.cluster import HOSTS_PER_CUBE
from tpuslice_sandbox.synthetic_hosts import MACHINES, write_sysfs

HOST_CPUS = 224
PODS, CUBES_PER_POD = 10, 144
STEPS = [(1, 1), (1, 2), (1, 8), (16, 1)]  # hosts, tasks on each
# A process keeps its CPU clock across exec, so this counts all that the plugin did in the task.
SHOW_CPU_TIME = [sys.executable, "-S", "-c", "import time; print(time.process_time())"]
RPC_LINE = re.compile(r"^\s*(\w+)\s+\(\s*\d+\) count:(\d+)", re.M)


def large_inventory() -> list[str]:
    lines = []
    for pod in range(PODS):
        lines.append(f"Pod=far{pod} Generation=tpu7x")
        for cube in range(CUBES_PER_POD):
            name = f"far{pod}-{cube}"
            lines.append(f"Cube={name} Pod=far{pod} Nodes={name}-[0-{HOSTS_PER_CUBE - 1}]")
    return lines


def rpc_counts(sandbox: Sandbox) -> collections.Counter[str]:
    by_type = sandbox.output("sdiag").partition("statistics by user")[0]
    return collections.Counter({name: int(count) for name, count in RPC_LINE.findall(by_type)})


def summary(what: str, samples: dict[str, list[float]]) -> str:
    without, with_plugin = (statistics.median(samples[name]) for name in ("without", "with"))
    cost = f"{with_plugin - without:+.1f} ms, {with_plugin / without:.2f}x"
    return f"  {what:<18}{without:6.1f} ms, with the plugin {with_plugin:6.1f} ms ({cost})"


def compare(sandbox: Sandbox, srun: list[str], rounds: int) -> None:
    plugstack = sandbox.dir / "plugstack.conf"
    variants = {"without": "", "with": plugstack.read_text()}
    step_ms: dict[str, list[float]] = {name: [] for name in variants}
    task_ms: dict[str, list[float]] = {name: [] for name in variants}
    rpcs = {}
    for _ in range(rounds):
        for name, text in variants.items():
            plugstack.write_text(text)
            before = rpc_counts(sandbox)
            started = time.monotonic()
            output = sandbox.output(*srun, *SHOW_CPU_TIME)
            step_ms[name].append(1000 * (time.monotonic() - started))
            task_ms[name] += [1000 * float(seconds) for seconds in output.split()]
            rpcs[name] = rpc_counts(sandbox) - before
    added = rpcs["with"] - rpcs["without"]
    # Slurm itself sends a varying number of these.
    del added["REQUEST_STEP_COMPLETE"]
    print(summary("the whole step", step_ms))
    print(summary("CPU of each task", task_ms))
    print(f"  RPCs added: {added.total()} ({', '.join(sorted(added))})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=21)
    rounds = parser.parse_args().rounds

    with Sandbox(watch=False, slurm_conf=["HealthCheckInterval=0"]) as sandbox:
        sysfs = (sandbox.dir / "hosts" / sandbox.hosts[0] / "sys").resolve()
        shutil.rmtree(sysfs)
        write_sysfs(sysfs, MACHINES["tpu7x"], range(HOST_CPUS))
        job = sandbox.sbatch("--tpu-topology=4x4x4", script="srun true; echo up; sleep infinity")
        job.wait_for_output("up")
        print(sandbox.output("srun", "--version"), f"; medians of {rounds} runs", sep="")
        with sandbox.tpuslice_settings(f"CompilationCache={sandbox.work}", *large_inventory()):
            for hosts, per_host in STEPS:
                layout = [f"-N{hosts}", f"-n{hosts * per_host}"]
                print("srun", *layout)
                compare(sandbox, ["srun", f"--jobid={job}", *layout], rounds)


if __name__ == "__main__":
    main()
