"""How long status and map take on a real slurmctld with 23,040 hosts, beside sinfo and squeue.

All cubes but one are cloud nodes that never boot: jobs hold them, and nothing runs there.
"""

import argparse
import re
import statistics
import time
from pathlib import Path

from harness import Sandbox, reserve_ports, wait_until

POD_CUBES = 144
SHAPES = ("2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8")
COMMANDS = (("sinfo",), ("squeue",), ("tpuslice", "status"), ("tpuslice", "map"))


def append(path: Path, lines: list[str]) -> None:
    path.write_text(path.read_text() + "\n".join(lines) + "\n")


def add_pods(sandbox: Sandbox, pods: int, closed_port: int) -> None:
    cubes = [f"h[{16 * cube:05}-{16 * cube + 15:05}]" for cube in range(pods * POD_CUBES)]
    address = f"NodeAddr={','.join(['127.0.0.1'] * 16)} Port={closed_port}"
    append(
        sandbox.dir / "slurm.conf",
        [f"NodeName={hosts} {address} State=CLOUD" for hosts in cubes]
        + [f"PartitionName=big Nodes=h[00000-{16 * len(cubes) - 1:05}]"],
    )
    append(
        sandbox.dir / "tpuslice.conf",
        [f"Pod=b{pod} Generation=tpu7x" for pod in range(pods)]
        + [f"Cube=b{n} Pod=b{n // POD_CUBES} Nodes={hosts}" for n, hosts in enumerate(cubes)],
    )
    # The emulator knows nothing of these pods.
    fragment = sandbox.dir / "tpuslice.slurm.conf"
    fragment.write_text(re.sub(r"(?m)^\w+Slurmctld=.*\n", "", fragment.read_text()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pods", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=9)
    arguments = parser.parse_args()
    cloud = ["SuspendProgram=/bin/true", "ResumeProgram=/bin/true", "PrivateData=cloud"]
    cloud += ["SuspendTime=60000", "ResumeTimeout=60000", "SlurmdTimeout=0"]
    lease = reserve_ports(1)
    jobs_per_shape = 20 * arguments.pods

    with Sandbox(watch=False, slurm_conf=cloud) as sandbox:
        sandbox.stop_daemon("slurmctld")
        add_pods(sandbox, arguments.pods, lease.ports[0])
        sandbox.start_daemon("slurmctld")
        for shape in SHAPES:
            sandbox.sbatch(
                "-pbig", f"--tpu-topology={shape}", f"--array=1-{jobs_per_shape}", "-t60"
            )
        wait_until(lambda: not sandbox.queue("--states=PENDING"), "the jobs to start")
        print(sandbox.output("sinfo", "--version"), f"with {len(sandbox.queue())} jobs")
        print(sandbox.output("tpuslice", "status"), end="\n\n")
        times: dict[tuple[str, ...], list[float]] = {command: [] for command in COMMANDS}
        for _ in range(arguments.rounds):
            for command, seconds in times.items():
                started = time.monotonic()
                sandbox.run(*command)
                seconds.append(time.monotonic() - started)
        sandbox.stop_daemon("slurmctld")

    sinfo = statistics.median(times[COMMANDS[0]])
    for command, seconds in times.items():
        median = statistics.median(seconds)
        print(f"{' '.join(command):<16} median {median:.3f} s ({median / sinfo:.2f}x sinfo)")


if __name__ == "__main__":
    main()
