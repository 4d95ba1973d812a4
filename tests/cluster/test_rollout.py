"""Turning tpuslice on and off under running jobs, by the steps of docs/install.md."""

import re
from concurrent.futures import ThreadPoolExecutor

from harness import wait_until

# Runs a new step each time that it is told to, so a broken cluster shows in the job's output.
STEPPING = """
echo ready
for turn in 1 2; do
    until [ -e go-$turn ]; do sleep 0.2; done
    srun true && echo "step $turn"
done
"""


def restart_slurm(sandbox):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(sandbox.restart, sandbox.control.hosts))
    sandbox.restart("slurmctld")


def selector(sandbox):
    return re.search(r"SelectType += (\S+)", sandbox.output("scontrol", "show", "config"))[1]


def take_turn(sandbox, jobs, turn):
    (sandbox.work / f"go-{turn}").touch()
    for job in jobs:
        job.wait_for_output(f"step {turn}")


def test_jobs_survive_turning_it_off_and_on(own_sandbox):
    sandbox = own_sandbox()
    slurm_conf, plugstack = sandbox.dir / "slurm.conf", sandbox.dir / "plugstack.conf"
    on = {slurm_conf: slurm_conf.read_text(), plugstack: plugstack.read_text()}
    cpu_job = sandbox.sbatch("-p", "cpu", "-N2", script=STEPPING).wait_for_output("ready")
    sandbox.sbatch("--tpu-topology=2x2x2", script="true").wait_completed()
    wait_until(lambda: not sandbox.slices(), "deforming")

    sandbox.stop_daemon("watch")
    slurm_conf.write_text(re.sub("Include .*", "SelectType=select/cons_tres", on[slurm_conf]))
    plugstack.write_text("")
    restart_slurm(sandbox)
    assert selector(sandbox) == "select/cons_tres"
    three_hosts = sandbox.sbatch("-w", "tpu[0000-0002]", script=STEPPING)
    pending = sandbox.sbatch("-p", "cpu", "--exclusive", script="true")
    shapeless = sandbox.sbatch("--hold", "-N4", script="true")
    take_turn(sandbox, [cpu_job, three_hosts], 1)

    for path, text in on.items():
        path.write_text(text)
    restart_slurm(sandbox)
    sandbox.start_daemon("watch")
    assert selector(sandbox) == "select/tpuslice"
    sliced = sandbox.sbatch("--tpu-topology=2x4x4", script="true").wait_completed()
    assert sliced.hosts == sandbox.hosts[8:]
    sandbox.run("scontrol", "release", shapeless)
    wait_until(lambda: shapeless["Reason"] == "BadConstraints", "the job with no shape to be held")
    sandbox.run("scontrol", "update", f"JobId={shapeless}", "Comment=tpu-topology=2x2x4")
    sandbox.run("scontrol", "release", shapeless)
    take_turn(sandbox, [cpu_job, three_hosts], 2)
    for job in (cpu_job, three_hosts, pending, shapeless):
        assert job.wait_completed()["Restarts"] == "0"
