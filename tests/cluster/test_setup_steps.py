"""Turning tpuslice on and off under a site's running jobs, by the steps that setup prints."""

import os
import re

import pytest

from harness import wait_until
from harness.machines import configless, follow_steps, restart_slurm, terminate
from harness.stub_cluster import installation

SMALL_NODES = "NodeName=DEFAULT CPUs=1 RealMemory=1000"
STEPPING = """
set -e
until [ -e done ]; do
    srun --overlap true
    echo step
    sleep 0.3
done
"""
LUA = """
function slurm_job_submit(job, partitions, uid)
    if job.min_nodes ~= slurm.NO_VAL and job.min_nodes > 4 then return slurm.ERROR end
    return slurm.SUCCESS
end
function slurm_job_modify(update, job, partitions, uid) return slurm.SUCCESS end
"""
SCRIPTS = {
    "Prolog": "prolog.d/*",
    "Epilog": "epilog",
    "PrologSlurmctld": "before",
    "EpilogSlurmctld": "after",
    "HealthCheckProgram": "health",
}


class Site:
    """A sandbox as it was before tpuslice, with a filter and scripts of its own."""

    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.dir = sandbox.dir / "site"
        (self.dir / "prolog.d").mkdir(parents=True)
        for name in ("prolog.d/10", "prolog.d/20", "epilog", "before", "after", "health"):
            (self.dir / name).write_text(
                f'#!/bin/sh\necho "{name} $SLURM_JOB_ID" >>{self.dir}/ran\n'
            )
            (self.dir / name).chmod(0o755)
        (self.dir / "ran").touch()
        (sandbox.dir / "job_submit.lua").write_text(LUA)
        (sandbox.dir / "tpuslice.conf").rename(self.dir / "inventory.conf")
        (sandbox.dir / "tpuslice.slurm.conf").unlink()
        (sandbox.dir / "plugstack.conf").write_text("# none yet\n")
        theirs = [
            "SelectType=select/cons_tres",
            "JobSubmitPlugins=lua # limits",
            "HealthCheckInterval=5",
            *(f"{key}={self.dir / name}" for key, name in SCRIPTS.items()),
        ]
        conf = sandbox.dir / "slurm.conf"
        text = re.sub("Include .*", "\n".join(theirs), conf.read_text())
        # It would hide a host that is drained for reporting too little.
        conf.write_text(text.replace("SlurmdParameters=config_overrides\n", ""))
        terminate(sandbox.control, "watch")
        restart_slurm(sandbox)

    def files(self):
        return [(self.sandbox.dir / name).read_text() for name in ("slurm.conf", "plugstack.conf")]

    def nudge(self):
        """An srun that reached a new slurmctld before its nodes did sleeps until a step ends."""
        for job in self.sandbox.queue("--states=RUNNING"):
            self.sandbox.run("srun", f"--jobid={job}", "--overlap", "-I1", "true", check=False)

    def wait_for_a_step(self, job):
        before = job.output.count("step\n")

        def has_stepped():
            assert job.state == "RUNNING", job.output
            return job.output.count("step\n") > before or self.nudge()

        wait_until(has_stepped, f"another step of job {job}")

    def switch(self, stepping, *options):
        before = self.files()
        printed = self.sandbox.output("tpuslice", "setup", *options)
        assert self.files() == before
        for command in follow_steps(self.sandbox, printed):
            if command.endswith("prepare") and "--remove" in options:
                assert "spank_tpu.so leaving" in self.files()[1]
            if not command.endswith((" stop", "apply.sh'")):
                for job in stepping:
                    self.wait_for_a_step(job)
        shown = self.sandbox.output("scontrol", "show", "config")
        return re.search(r"SelectType += (\S+)", shown)[1]

    def assert_all_applies(self, *request):
        assert self.sandbox.run("sbatch", "-N8", "--wrap=true", check=False).returncode
        (self.dir / "ran").write_text("")
        job = self.sandbox.sbatch(*request, script="srun true").wait_completed()
        expected = [f"{name} {job}" for name in ("before", "prolog.d/20", "prolog.d/10")]

        def ran():
            return (self.dir / "ran").read_text().splitlines()

        wait_until(
            lambda: {f"after {job}", f"epilog {job}", "health "} <= set(ran()), "the scripts"
        )
        own = [line for line in ran() if line.endswith(f" {job}")]
        assert own[:3] == expected and len(own) == 5


@pytest.mark.smoke
def test_no_job_is_lost_by_turning_it_on_and_off(own_sandbox):
    sandbox = own_sandbox(slurm_conf=[SMALL_NODES])
    site = Site(sandbox)
    original = site.files()
    stepping = [
        sandbox.sbatch("-p", "cpu", "-w", "cpu0", script=STEPPING),
        sandbox.sbatch("-w", "tpu[0000-0002]", "--exclusive", script=STEPPING),
    ]
    for job in stepping:
        job.wait_for_output("step")
    waiting = [
        sandbox.sbatch("-p", "cpu", "-w", "cpu0", script="srun true"),
        sandbox.sbatch("-w", "tpu[0000-0002]", script="srun true"),
    ]
    # These start one after the other, all through both switches.
    flowing = sandbox.sbatch(
        "-p", "cpu", "-w", "cpu1", "--array=1-200", script="[ -e done ] || srun sleep 1"
    )

    inventory = site.dir / "inventory.conf"
    assert site.switch(stepping, "--output=on", f"--config={inventory}") == "select/tpuslice"
    site.assert_all_applies("--tpu-topology=2x2x1")
    assert sandbox.run("sbatch", "--tpu-topology=2x4x4", "--wrap=true", check=False).returncode
    assert sandbox.node("tpu0015")["Gres"] == "tpuchip:4"
    wait_until(lambda: " 0 warnings" in sandbox.output("tpuslice", "check", check=False), "check")
    assert sandbox.output("tpuslice", "check").endswith("0 errors, 0 warnings")

    assert site.switch(stepping, "--output=off", "--remove") == "select/cons_tres"
    assert site.files() == original
    site.assert_all_applies("-w", "tpu0015")

    # scancel lists the pending tasks before it cancels them, and one could start between.
    sandbox.run("scontrol", "update", "PartitionName=cpu", "State=DOWN")
    sandbox.run("scancel", "--state=PENDING", flowing)
    sandbox.run("scontrol", "update", "PartitionName=cpu", "State=UP")
    (sandbox.work / "done").touch()
    wait_until(lambda: not sandbox.queue() or site.nudge(), "the queue to empty")
    for job in (*stepping, *waiting):
        assert job.wait_completed()["Restarts"] == "0"
    everything = sandbox.output("scontrol", "--oneliner", "show", "job")
    started = [line for line in everything.splitlines() if "BatchHost=cpu1" in line]
    assert len(started) > 3
    assert all("JobState=COMPLETED" in line for line in started)
    assert set(re.findall(r"Restarts=(\d+)", everything)) == {"0"}
    assert sandbox.output("sinfo", "--noheader", "--list-reasons") == ""

    # As if the packages were gone.
    conf = sandbox.dir / "slurm.conf"
    conf.write_text(re.sub(r"PluginDir=[^:\n]*:", "PluginDir=", conf.read_text()))
    terminate(sandbox.control, "slurmctld")
    sandbox.start_daemon("slurmctld")
    assert stepping[0].state == "COMPLETED"


@pytest.mark.parametrize("flags", [[], ["ReconfigFlags=KeepPartState"]], ids=["plain", "kept"])
def test_the_switch_waits_for_a_job_that_is_starting_and_restores_partitions(own_sandbox, flags):
    sandbox = own_sandbox(slurm_conf=[SMALL_NODES, *flags])
    site = Site(sandbox)
    log = sandbox.control.layout.log("slurmctld")
    # It ends at the worst moment: as slurmctld begins to stop.
    (site.dir / "before").write_text(
        f"#!/bin/bash\ngrep -qm1 'Terminate signal' <(timeout -s9 5 tail -n0 -f {log})\nexit 0\n"
    )
    sandbox.run("scontrol", "update", "PartitionName=tpu", "State=DRAIN")
    # The switch removes it.
    sandbox.run("scontrol", "create", "PartitionName=ad-hoc", "Nodes=cpu0")
    options = ("--output=on", f"--config={site.dir / 'inventory.conf'}")
    steps = follow_steps(sandbox, sandbox.output("tpuslice", "setup", *options))
    next(steps)
    job = sandbox.sbatch("-p", "cpu", script="true").wait_for("CONFIGURING")
    assert list(steps)
    assert job.wait_completed()["Restarts"] == "0"
    states = sandbox.output("sinfo", "--noheader", "--format=%R %a").splitlines()
    assert sorted(states) == ["cpu up", "tpu drain"]


@pytest.mark.skipif(os.getuid() != 0, reason="mounts need root")
def test_the_steps_for_configless_nodes_keep_the_queue(own_sandbox):
    sandbox = own_sandbox(slurm_conf=[SMALL_NODES, "SlurmctldParameters=enable_configless"])
    site = Site(sandbox)
    with configless(sandbox, *sandbox.control.hosts):
        is_safe = installation().slurm_release >= (23, 11)
        stepping = [sandbox.sbatch("-p", "cpu", script=STEPPING)] if is_safe else []
        for job in stepping:
            job.wait_for_output("step")
        held = sandbox.sbatch("-p", "cpu", "--hold", script="srun true")
        inventory = site.dir / "inventory.conf"
        assert site.switch(stepping, "--output=on", f"--config={inventory}") == "select/tpuslice"
        wait_until((sandbox.dir / "spool/tpu0015/conf-cache/tpuslice.conf").exists, "the files")
        site.assert_all_applies("--tpu-topology=2x2x1")
        (sandbox.work / "done").touch()
        sandbox.run("scontrol", "release", held)
        wait_until(lambda: not sandbox.queue() or site.nudge(), "the queue to empty")
        assert all(job.wait_completed()["Restarts"] == "0" for job in (*stepping, held))
        assert sandbox.output("sinfo", "--noheader", "--list-reasons") == ""
