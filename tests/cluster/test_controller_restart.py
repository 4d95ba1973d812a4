"""slurmctld restarts, or is reconfigured, at each stage of a slice's life."""

import pytest

from harness import wait_until
from harness.attempts import script, story, wait_for_tasks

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


@pytest.mark.parametrize("priority", ["basic", "multifactor"])
def test_slurmctld_survives_a_reconfigure_during_a_requeued_jobs_epilog(own_sandbox, priority):
    sandbox = own_sandbox(slurm_conf=[f"PriorityType=priority/{priority}"])
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="echo up; sleep infinity")
    (host,) = job.wait_for_output("up").hosts
    sandbox.emulator.add_fault(kind="hold", method="POST", body="DEACTIVATE")
    sandbox.run("scontrol", "requeue", str(job))
    wait_until(lambda: sandbox.node_states()[host] in IDLE, "its tasks to end")
    assert job.state == "COMPLETING"
    sandbox.run("scontrol", "reconfigure")
    sandbox.emulator.clear_faults()
    job.wait_for("PENDING")


def test_a_cpu_job_whose_prolog_a_reconfigure_cuts_off_still_runs(own_sandbox, tmp_path):
    prolog = tmp_path / "prolog"
    prolog.write_text(
        f"#!/bin/sh\ncd {tmp_path}; touch began; until [ -e go ]; do sleep 0.1; done\n"
    )
    prolog.chmod(0o755)
    sandbox = own_sandbox(tpuslice_conf=[f"ChainPrologSlurmctld={prolog}"])
    job = sandbox.sbatch("--partition=cpu", script="true")
    wait_until((tmp_path / "began").exists, "the prolog")
    sandbox.run("scontrol", "reconfigure")
    (tmp_path / "go").touch()
    assert job.wait_completed()["Restarts"] == "0"
