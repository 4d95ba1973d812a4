"""Faults that the fabric shows only after the tasks have died of them."""

import pytest

from harness import wait_until
from harness.attempts import attempts, event_log, script, story
from harness.watching import node_records

CRASH = "srun sh -c 'exit 1'"
CRASH_THROUGH_A_PIPE = f"{CRASH} 2>&1 | tee -a log"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """No test waits for this FaultGrace: each ends it with a fault."""
    return make_sandbox(tpuslice_conf=["FaultGrace=600", "Probation=0"])


def crash(sandbox, work, *options):
    """Returns the job and its hosts, once its epilog is waiting for the fabric's word."""
    options = ("--tpu-topology=2x2x2", "--nodelist=tpu[0000-0001]", *options)
    job = sandbox.sbatch(*options, script=script(work=work, then="srun true"))
    wait_until(lambda: "freed" in node_records(sandbox).get("tpu0001", {}), "the epilog")
    return job


def after(sandbox, job):
    return sandbox.sbatch("--partition=cpu", f"--dependency=afterok:{job}", script="true")


def fail_until_seen(sandbox, job):
    sandbox.fail("tpu0001")
    wait_until(lambda: attempts(job)[0]["cause"] == "hardware", "the verdict")
    sandbox.repair("tpu0001")


@pytest.mark.parametrize("work", [CRASH, CRASH_THROUGH_A_PIPE], ids=["fails", "exits with 0"])
def test_a_late_fault_restarts_the_job_and_its_dependants_wait(sandbox, work):
    job = crash(sandbox, work)
    successor = after(sandbox, job)
    sandbox.sbatch("--partition=cpu", script="true").wait_completed()
    assert successor.state == "PENDING"

    fail_until_seen(sandbox, job)
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
    assert attempts(job)[0]["detail"] == "chip error on tpu0001"
    successor.wait_completed()


def test_a_job_that_cannot_restart_is_not_left_completed(sandbox):
    job = crash(sandbox, CRASH_THROUGH_A_PIPE, "--no-requeue")
    successor = after(sandbox, job)
    fail_until_seen(sandbox, job)
    assert job.wait_ended().state == "NODE_FAIL"
    wait_until(lambda: successor["Reason"] == "DependencyNeverSatisfied", "Slurm's verdict")


def test_the_hosts_serve_other_jobs_meanwhile(sandbox):
    job = crash(sandbox, CRASH)
    sandbox.sbatch("--tpu-topology=4x4x4", script="srun true").wait_completed()
    assert job.state == "COMPLETING"
    fail_until_seen(sandbox, job)
    job.wait_completed()


def test_a_spot_notice_after_the_end_explains_no_failure(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["FaultGrace=15", "SurveyInterval=1"])
    job = crash(sandbox, CRASH_THROUGH_A_PIPE)
    sandbox.fail("tpu0001", "preempting")
    assert story(job.wait_completed()) == [("2x2x2", "completed")]
    assert "Spot preemption" in event_log(sandbox)


def test_a_job_that_fails_by_itself_stays_failed(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["FaultGrace=1"])
    failed = sandbox.sbatch("--tpu-topology=2x2x2", script=CRASH)
    tolerant = sandbox.sbatch("--tpu-topology=2x2x2", script=CRASH_THROUGH_A_PIPE)
    after(sandbox, tolerant).wait_completed()
    assert story(failed.wait_ended()) == [("2x2x2", "failed")]
    assert "ending attempt" not in event_log(sandbox)
    assert node_records(sandbox) == {}


def test_a_lagging_fabric_is_waited_for(own_sandbox):
    sandbox = own_sandbox(lag_seconds=3, watch=False, tpuslice_conf=["FaultGrace=600"])
    work = "until [[ -e crash ]]; do sleep 0.1; done; exit 1"
    job = sandbox.sbatch("--tpu-topology=4x4x4", script=script(work=work))
    sandbox.fail(job.wait_for_output("attempt 0").hosts[3], "cube-link")
    (sandbox.work / "crash").touch()
    wait_until(lambda: attempts(job)[0]["cause"] == "hardware", "the verdict")
    wait_until(lambda: node_records(sandbox).get("tpu0000") == {"unfit_from": 16}, "the mark")
    job.wait_for("PENDING")
