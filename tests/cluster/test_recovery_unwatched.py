"""Recovery by the prolog, the epilog and slurmctld alone, while the watcher is down."""

import pytest

from harness import wait_until
from harness.attempts import attempts, event_log, out_of_service, script, story, wait_for_tasks

CRASH_ON_DEMAND = "until [[ -e crash-$SLURM_JOB_ID ]]; do sleep 0.1; done; exit 3"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=3, watch=False, slurm_conf=["KillWait=900"])


def crash(job):
    (job.sandbox.work / f"crash-{job}").touch()


def start_crashing(sandbox, *options, work=CRASH_ON_DEMAND):
    job = sandbox.sbatch("--tpu-topology=2x2x2", *options, script=script(work=work))
    return job.wait_for_output("attempt 0")


def test_the_epilog_requeues_a_crash_only_if_the_slice_had_failed(sandbox):
    victim, culprit = start_crashing(sandbox), start_crashing(sandbox)
    unwilling = start_crashing(sandbox, "--no-requeue")
    cancelled = start_crashing(sandbox)
    successor = sandbox.sbatch("--partition=cpu", f"--dependency=afterok:{victim}", script="true")
    broken = {job: job.hosts[1] for job in (victim, unwilling, cancelled)}
    for host in broken.values():
        sandbox.fail(host)
    cancelled.cancel()
    # Nothing looks at the hosts of a cancelled job, so the victim could restart on them.
    cancelled.wait_ended()
    sandbox.drain(broken[cancelled])
    for job in (victim, culprit, unwilling):
        crash(job)

    assert story(victim.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
    assert f"chip error on {broken[victim]}" in victim.output
    assert sandbox.node(broken[victim])["Reason"].startswith("tpuslice: chip error")
    successor.wait_completed()
    for job, state in ((culprit, "FAILED"), (unwilling, "FAILED"), (cancelled, "CANCELLED")):
        assert (job.wait_ended().state, job["Restarts"]) == (state, "0")


def test_a_crashed_job_is_not_lost_to_a_few_unanswered_reads(sandbox):
    job = start_crashing(sandbox)
    sandbox.fail(job.hosts[1])
    sandbox.emulator.add_fault(kind="status", method="GET", path="getAvailable", count=8)
    crash(job)
    wait_until(lambda: f"job {job}: deformed" in event_log(sandbox), "the epilog")
    assert job["Restarts"] == "1"


def test_a_node_that_slurm_loses_restarts_the_job(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--no-kill", script=script())
    lost = wait_for_tasks(job)[1]
    sandbox.control.daemons.kill_with_descendants(lost)
    sandbox.drain(lost)
    sandbox.run("scontrol", "update", f"NodeName={lost}", "State=DOWN", "Reason=no answer")
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
    assert lost in attempts(job)[0]["detail"]


def test_a_cube_that_fails_to_join_is_avoided_and_the_others_released(sandbox):
    broken = sandbox.hosts[19]
    sandbox.fail(broken, "link")
    job = sandbox.sbatch("--tpu-topology=4x4x8", script="echo started; sleep infinity")
    job.wait_for_output("started")
    assert story(job) == [("4x4x8", "hardware"), ("4x4x8", "")]
    assert out_of_service(sandbox) == {broken}
    (formed,) = sandbox.slices()
    assert sorted(formed["hosts"]) == sandbox.hosts[:16] + sandbox.hosts[32:]


def test_a_job_that_has_never_run_waits_for_its_full_shape(sandbox):
    sandbox.drain(",".join(sandbox.hosts[2:]))
    sandbox.fail(sandbox.hosts[0])
    job = sandbox.sbatch("--tpu-topology=2x2x2", script="true")
    wait_until(lambda: job.record.get("recovery", {}).get("phase") == "waiting", "the requeue")
    sandbox.resume(",".join(sandbox.hosts[2:4]))
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]


def test_forming_that_times_out_is_tried_again(own_sandbox):
    sandbox = own_sandbox(watch=False, tpuslice_conf=["FormTimeout=1", "MaxRecoveries=1000"])
    sandbox.emulator.add_fault(kind="hold", body='"ACTIVATE"')
    job = sandbox.sbatch("--tpu-topology=2x2x2", script="true")
    wait_until(lambda: job["Restarts"] != "0", "the requeue")
    sandbox.emulator.clear_faults()
    assert story(job.wait_completed())[0] == ("2x2x2", "forming")
    wait_until(lambda: not sandbox.slices(), "deforming")
    assert out_of_service(sandbox) == set()


@pytest.mark.parametrize("victim", [0, 1], ids=["batch host", "worker"])
def test_a_host_that_fails_its_check_is_swapped_without_a_hold(sandbox, victim):
    sandbox.drain(",".join(sandbox.hosts[2:]))
    device = sandbox.dir / "hosts" / sandbox.hosts[victim] / "dev/vfio/8"
    away = device.rename(sandbox.work / "device")
    try:
        job = sandbox.sbatch("--tpu-topology=2x2x2", "--tpu-fallback=none", script="srun true")
        wait_until(lambda: job["Restarts"] == "1", "the requeue")
        sandbox.resume(",".join(sandbox.hosts[2:4]))
        assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
    finally:
        away.rename(device)
    assert attempts(job)[0]["detail"].startswith(f"{sandbox.hosts[victim]} failed its host check")
