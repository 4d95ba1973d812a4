"""slurmctld restarts, or is reconfigured, at each stage of a slice's life."""

import contextlib
import dataclasses

import pytest

from harness import wait_until
from harness.accounting import add_to_slurm_conf
from harness.attempts import script, story, wait_for_tasks
from harness.machines import terminate
from harness.stub_cluster import installation

IDLE = {"idle", "planned"}


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(tpuslice_conf=["Probation=0"])


def states(sandbox):
    return sorted(each["state"] for each in sandbox.slices())


@pytest.mark.parametrize("how", ["restart", "reconfigure"])
def test_no_slice_is_leaked_or_booked_twice(sandbox, how):
    sandbox.drain(",".join(sandbox.hosts[8:]))
    running = sandbox.sbatch("--tpu-topology=2x2x2", script=script())
    waiting = sandbox.sbatch("--tpu-topology=2x2x2", "--tpu-fallback=none", script=script())
    deforming = sandbox.sbatch("--tpu-topology=2x2x2", script="echo up; sleep infinity")
    deforming.wait_for_output("up")
    running_hosts, waiting_hosts = wait_for_tasks(running), wait_for_tasks(waiting)
    sandbox.emulator.add_fault(kind="hold", body='"ACTIVATE"')
    forming = sandbox.sbatch("--tpu-topology=2x2x2", script="echo up; sleep infinity")
    wait_until(lambda: "ACTIVATING" in states(sandbox), "forming to begin")
    sandbox.fail(waiting_hosts[0])
    wait_until(lambda: waiting.record.get("recovery", {}).get("phase") == "waiting", "a requeue")
    wait_until(lambda: waiting_hosts not in [s["hosts"] for s in sandbox.slices()], "its deform")
    sandbox.emulator.add_fault(kind="hold", body='"DEACTIVATE"')
    freed = deforming.hosts
    deforming.cancel()
    wait_until(lambda: {sandbox.node_states()[host] for host in freed} <= IDLE, "its tasks to end")
    assert deforming.state == "COMPLETING"

    if how == "restart":
        sandbox.restart("slurmctld")
        sandbox.emulator.clear_faults()
    else:
        reconfigure = sandbox.start("scontrol", "reconfigure")
        wait_until(lambda: "Reconfiguration Request" in sandbox.log(), "slurmctld to begin")
        sandbox.emulator.clear_faults()
        assert reconfigure.wait() == 0

    assert story(forming.wait_for_output("up")) == [("2x2x2", "")]
    assert story(waiting.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
    wait_until(lambda: states(sandbox) == ["ACTIVE"] * 2, "only the running jobs' slices")
    assert sorted(each["hosts"] for each in sandbox.slices()) == sorted(
        [running_hosts, forming.hosts]
    )
    sandbox.fail(running_hosts[1])
    assert story(running.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]


def test_hosts_take_jobs_after_a_reconfigure_during_both_epilogs(own_sandbox):
    sandbox = own_sandbox(slurm_conf=["SchedulerType=sched/builtin"])  # backfill can hide it
    request = ("--tpu-topology=2x2x1", "--nodelist=tpu0000")
    lingering = "trap '' TERM; echo up; until [ -e release ]; do sleep 0.1; done"
    job = sandbox.sbatch(*request, script=lingering).wait_for_output("up")
    sandbox.emulator.add_fault(kind="hold", method="POST", body="DEACTIVATE")
    job.cancel()
    job.wait_for("COMPLETING")
    sandbox.run("scontrol", "reconfigure")
    (sandbox.work / "release").touch()
    sandbox.emulator.clear_faults()
    for _ in range(2):
        sandbox.sbatch(*request, script="true").wait_completed()


@contextlib.contextmanager
def reconfigure_that_succeeds(sandbox):
    yield
    sandbox.run("scontrol", "reconfigure")


@contextlib.contextmanager
def reconfigure_that_fails(sandbox):
    """Only a slurmctld in the background goes on when its successor does not start."""
    if installation().slurm_release < (23, 11):
        pytest.skip("this Slurm does not outlive a reconfigure that fails")
    terminate(sandbox.control, "slurmctld")
    daemon = sandbox.control.daemons.recorded("slurmctld")
    sandbox.control.daemons.start(dataclasses.replace(daemon, argv=daemon.argv[:1]))
    wait_until(lambda: not sandbox.run("scontrol", "ping", check=False).returncode, "slurmctld")
    yield
    add_to_slurm_conf(sandbox, ["SchedulerType=sched/nothing"])
    assert sandbox.run("scontrol", "reconfigure", check=False).returncode


RECONFIGURES = [reconfigure_that_succeeds, reconfigure_that_fails]


@pytest.mark.parametrize("reconfigure", RECONFIGURES)
@pytest.mark.parametrize("priority", ["basic", "multifactor"])
def test_slurmctld_survives_a_reconfigure_during_a_requeued_jobs_epilog(
    own_sandbox, priority, reconfigure
):
    sandbox = own_sandbox(slurm_conf=[f"PriorityType=priority/{priority}"])
    with reconfigure(sandbox):
        job = sandbox.sbatch("--tpu-topology=2x2x1", script="echo up; sleep infinity")
        (host,) = job.wait_for_output("up").hosts
        sandbox.emulator.add_fault(kind="hold", method="POST", body="DEACTIVATE")
        sandbox.run("scontrol", "requeue", str(job))
        wait_until(lambda: sandbox.node_states()[host] in IDLE, "its tasks to end")
        assert job.state == "COMPLETING"
    sandbox.emulator.clear_faults()
    job.wait_for("PENDING")


@pytest.mark.parametrize("reconfigure", RECONFIGURES)
@pytest.mark.parametrize(
    "command", [("sbatch", "--wait", "--wrap"), ("srun", "sh", "-c")], ids=["sbatch", "srun"]
)
def test_a_cpu_job_runs_after_a_whole_prolog_though_a_reconfigure_cut_it_off(
    own_sandbox, tmp_path, command, reconfigure
):
    prolog = tmp_path / "prolog"
    staging = "touch began; until [ -e go ]; do sleep 0.1; done; touch staged"
    prolog.write_text(f"#!/bin/sh\ncd {tmp_path}; {staging}\n")
    prolog.chmod(0o755)
    sandbox = own_sandbox(
        slurm_conf=["PrologFlags=Alloc"], tpuslice_conf=[f"ChainPrologSlurmctld={prolog}"]
    )
    with reconfigure(sandbox):
        user = sandbox.start(command[0], "-pcpu", *command[1:], f"test -e {tmp_path}/staged")
        wait_until((tmp_path / "began").exists, "the prolog")
        (job,) = sandbox.queue()
    (tmp_path / "go").touch()
    wait_until(lambda: user.poll() is not None, "the job to end")
    assert user.returncode == 0
    assert job.wait_completed()["Restarts"] == "0"
