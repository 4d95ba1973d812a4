"""Slurm's own features and limits, where they meet forming and recovery."""

import json
import shutil

import pytest

from harness import wait_until
from harness.attempts import attempts, out_of_service, script, story, wait_for_tasks
from harness.stub_cluster import installation

SLURM_CONF = [
    "PriorityType=priority/multifactor",
    "PriorityWeightPartition=1000",
    "PartitionName=other Nodes=tpu[0000-0015]",
    "PrologFlags=Contain",
    "RebootProgram=/bin/true",
    "ScronParameters=enable",
]
RELEASE = installation().slurm_release
needs_scrontab = pytest.mark.skipif(
    not shutil.which("scrontab", path=installation().search_path),
    reason="this Slurm has no scrontab",
)
CHECKPOINTING = """srun bash -c '
    trap "echo saving; until [ -e saved ]; do sleep 0.1; done; exit" TERM
    echo "up on attempt $0"; while :; do sleep 0.2; done' $attempt"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(
        slurm_conf=SLURM_CONF,
        tpuslice_conf=[
            "Probation=0",
            "SurveyInterval=1",
            "DefaultFallback=auto",
            "FallbackAfter=0",
        ],
    )


def hold_forming(sandbox):
    sandbox.emulator.add_fault(kind="hold", body='"ACTIVATE"')


def wait_for_slice(sandbox, state):
    wait_until(lambda: [each["state"] for each in sandbox.slices()] == [state], f"{state} slice")


def await_surveys(sandbox):
    """Returns when the watcher has seen a fault on the last host come and go."""
    host = sandbox.hosts[-1]
    sandbox.fail(host)
    wait_until(lambda: host in out_of_service(sandbox), "a drain")
    sandbox.repair(host)
    wait_until(lambda: host not in out_of_service(sandbox), "a resume")


def test_a_host_whose_vm_is_back_before_its_slurmd_returns_to_service(sandbox):
    sandbox.kill("tpu0003")
    wait_until(lambda: "DOWN" in sandbox.node("tpu0003")["State"], "the host to be set down")
    sandbox.emulator.set_host("tpu0003", "healthy")
    await_surveys(sandbox)
    assert "DOWN" in sandbox.node("tpu0003")["State"]
    sandbox.repair("tpu0003")
    sandbox.run("srun", "--tpu-topology=2x2x1", "--nodelist=tpu0003", "true")


def test_a_mended_host_keeps_the_reboot_that_an_admin_ordered(sandbox):
    sandbox.fail("tpu0004")
    wait_until(lambda: "tpu0004" in out_of_service(sandbox), "the drain")
    sandbox.run("scontrol", "reboot", "tpu0004")
    wait_until(lambda: "REBOOT_ISSUED" in sandbox.node("tpu0004")["State"], "the reboot")
    sandbox.emulator.set_host("tpu0004", "healthy")
    await_surveys(sandbox)
    assert "REBOOT_ISSUED" in sandbox.node("tpu0004")["State"]
    sandbox.stop_daemon("tpu0004")
    sandbox.repair("tpu0004")
    sandbox.run("srun", "--tpu-topology=2x2x1", "--nodelist=tpu0004", "true")


def test_a_job_in_two_partitions_restarts_first_and_gets_its_priority_back(sandbox):
    options = ("--tpu-topology=4x4x4", "--tpu-fallback=none", "--partition=tpu,other")
    job = sandbox.sbatch(*options, "--nice=500", script=script(then="sleep infinity"))
    wait_for_tasks(job)
    priority = job["Priority"]
    rival = sandbox.sbatch(*options)
    sandbox.fail("tpu0005")
    wait_until(lambda: job.record.get("recovery", {}).get("phase") == "waiting", "the requeue")
    sandbox.repair("tpu0005")
    wait_until(lambda: "RUNNING" in (job.state, rival.state), "either job to start")
    assert (job.state, rival.state) == ("RUNNING", "PENDING")
    assert job["Priority"] == priority


def test_a_warning_spares_the_extern_step(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script(work=CHECKPOINTING))
    hosts = wait_for_tasks(job)
    sandbox.fail(hosts[1], "preempting")
    job.wait_for_output("saving", 2)
    await_surveys(sandbox)
    assert f"{job}.extern" in sandbox.output("squeue", "--steps", "--format=%i")
    (sandbox.work / "saved").touch()
    assert story(job.wait_completed()) == [("2x2x2", "spot"), ("2x2x2", "completed")]


def test_a_job_that_is_suspended_while_it_forms_runs_when_resumed(sandbox):
    hold_forming(sandbox)
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="echo ran")
    wait_for_slice(sandbox, "ACTIVATING")
    sandbox.run("scontrol", "suspend", job)
    await_surveys(sandbox)
    sandbox.emulator.clear_faults()
    wait_for_slice(sandbox, "ACTIVE")
    assert job.output == ""
    sandbox.run("scontrol", "resume", job)
    assert story(job.wait_completed()) == [("2x2x1", "completed")]
    assert job.output == "ran\n"


def test_a_partition_that_is_closed_while_a_job_forms_does_not_end_it(sandbox):
    hold_forming(sandbox)
    job = sandbox.sbatch("--tpu-topology=2x2x1", "--partition=other", script="true")
    wait_for_slice(sandbox, "ACTIVATING")
    sandbox.run("scontrol", "update", "PartitionName=other", "State=INACTIVE")
    try:
        sandbox.emulator.clear_faults()
        wait_until(lambda: attempts(job)[0]["cause"], "the attempt to end")
    finally:
        sandbox.run("scontrol", "update", "PartitionName=other", "State=UP")
    assert story(job) == [("2x2x1", "completed")]


def test_a_job_that_may_not_be_requeued_and_cannot_form_is_a_node_failure(sandbox):
    sandbox.emulator.add_fault(kind="status", status=400, body='"ACTIVATE"', count=-1)
    job = sandbox.sbatch("--tpu-topology=2x2x1", "--no-requeue", script="echo ran")
    assert (job.wait_ended().state, job.output) == ("NODE_FAIL", "")
    assert job["ExitCode"] != "0:0"


@needs_scrontab
def test_a_crontab_refuses_an_option_that_it_would_drop(sandbox):
    table = sandbox.work / "crontab"
    table.write_text("#SCRON --tpu-topology=2x2x2\n0 0 1 1 * true\n")
    refusal = sandbox.run("scrontab", table, input="n\n", check=False)
    assert "write --comment=tpu-topology=2x2x2" in refusal.stderr
    assert sandbox.queue() == []


@needs_scrontab
def test_a_crontab_job_that_loses_a_host_keeps_its_shape_and_its_next_time(sandbox):
    table = sandbox.work / "crontab"
    table.write_text("#SCRON --comment=tpu-topology=4x4x4\n* * * * * sleep infinity\n")
    sandbox.run("scrontab", table)
    try:
        (job,) = sandbox.queue()
        job.wait_for("RUNNING", seconds=130)
        sandbox.run("scontrol", "update", "NodeName=tpu0002", "State=DOWN", "Reason=test")
        job.wait_for("PENDING")
        await_surveys(sandbox)
        assert job["Reason"] == "BeginTime" and job["EligibleTime"].endswith(":00")
        assert job["NumNodes"].startswith("16") and "recovery" not in job.record
    finally:
        sandbox.run("scrontab", "-r")


def test_a_sites_long_extra_is_kept_beside_the_record(sandbox):
    extra = {"notes": "x" * 60000}
    sandbox.run("scontrol", "update", "NodeName=tpu0006", f"Extra={json.dumps(extra)}")
    sandbox.emulator.set_cube("c0", degraded=True)
    wait_until(lambda: "degraded" in sandbox.node("tpu0006")["Extra"], "the record")
    assert json.loads(sandbox.node("tpu0006")["Extra"])["notes"] == extra["notes"]


def test_a_heterogeneous_start_that_backfill_takes_back_is_no_fault(own_sandbox):
    """Backfill plans the second component on a spare cube, which is refused only at its start."""
    sandbox = own_sandbox(
        cubes=2,
        slurm_conf=["PartitionName=mixed Nodes=tpu0016,cpu0"],
        tpuslice_conf=["AllowPlainJobs=yes", "SpareCubes=1"],
    )
    job = sandbox.sbatch("--tpu-topology=2x2x1", ":", "--partition=mixed", "--nodelist=tpu0016")
    wait_until(lambda: attempts(job) and attempts(job)[0]["cause"], "the start to be taken back")
    assert story(job) == [("2x2x1", "requeued")]


def test_forming_does_not_use_up_the_time_that_a_script_has_to_start(own_sandbox, tmp_path):
    prolog = tmp_path / "prolog"
    prolog.write_text("#!/bin/sh\ntouch $0.ran; until [ -e $0.go ]; do sleep 0.1; done\n")
    prolog.chmod(0o755)
    # Slurm waits for 10 s more than it is told.
    sandbox = own_sandbox(
        slurm_conf=["BatchStartTimeout=1"], tpuslice_conf=[f"ChainProlog={prolog}"], form_seconds=12
    )
    job = sandbox.sbatch("--tpu-topology=2x2x1", "--nodelist=tpu0000", script="true")
    wait_until(prolog.with_suffix(".ran").exists, "the host's prolog")
    sandbox.drain("tpu0000")
    sandbox.resume("tpu0000")  # has it register
    wait_until(lambda: "NOT_RESPONDING" not in sandbox.node("tpu0000")["State"], "its answer")
    prolog.with_suffix(".go").touch()
    assert story(job.wait_completed()) == [("2x2x1", "completed")]


@pytest.mark.skipif(RELEASE < (23, 11), reason="no MaxBatchRequeue")
def test_max_batch_requeue_holds_no_job_that_tpuslice_restarts(own_sandbox):
    sandbox = own_sandbox(slurm_conf=["MaxBatchRequeue=2"], watch=False)
    sandbox.drain(",".join(sandbox.hosts[4:]))
    for host in sandbox.hosts[:3]:
        (sandbox.dir / "hosts" / host / "dev/vfio/8").unlink()
    sandbox.drain(sandbox.hosts[3])
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="true")
    wait_until(lambda: len(out_of_service(sandbox)) == 16, "three failed checks")
    sandbox.resume(sandbox.hosts[3])
    assert [cause for _, cause in story(job.wait_completed())] == ["hardware"] * 3 + ["completed"]


@pytest.mark.skipif(RELEASE < (25, 11), reason="no expedited requeue")
def test_expedited_restarts_are_counted_and_not_held_early(own_sandbox):
    sandbox = own_sandbox(
        slurm_conf=["SlurmctldParameters=enable_expedited_requeue"],
        tpuslice_conf=["MaxRecoveries=2", "FaultGrace=600"],
    )
    options = ("--tpu-topology=2x2x1", "--requeue=expedite")
    crashed = sandbox.sbatch(*options, script=script(work="false")).wait_for_output("attempt 0")
    wait_until(lambda: attempts(crashed)[0]["cause"], "its end")
    sandbox.fail(crashed.record["grant"]["slices"][0]["hosts"])
    assert story(crashed.wait_completed()) == [("2x2x1", "hardware"), ("2x2x1", "completed")]

    sandbox.emulator.add_fault(kind="status", status=400, body='"ACTIVATE"', count=-1)
    job = sandbox.sbatch(*options)
    wait_until(lambda: "held after 3 faults" in job["SystemComment"], "the hold")
    assert story(job) == [("2x2x1", "forming")] * 3


def test_a_job_that_leaves_within_its_grace_time_was_preempted(own_sandbox):
    sandbox = own_sandbox(
        slurm_conf=[
            "PreemptType=preempt/partition_prio",
            "PreemptMode=REQUEUE",
            "PartitionName=low Nodes=tpu[0000-0015] PriorityTier=0 GraceTime=600",
        ]
    )
    work = "srun sh -c 'echo up; exec sleep infinity'"
    job = sandbox.sbatch("--tpu-topology=2x2x1", "-plow", script=work).wait_for_output("up")
    sandbox.sbatch("--tpu-topology=4x4x4").wait_running()
    # Before 24.11, Slurm requeues no job whose script has ended.
    assert story(job) == [("2x2x1", "preempted" if RELEASE >= (24, 11) else "failed")]


def test_gang_scheduling_never_puts_two_jobs_on_one_host(own_sandbox):
    sandbox = own_sandbox(
        slurm_conf=[
            "PreemptType=preempt/partition_prio",
            "PreemptMode=SUSPEND,GANG",
            "SchedulerTimeSlice=5",
            "PartitionName=tpu Nodes=tpu[0000-0015] Default=YES OverSubscribe=FORCE:2",
            "PartitionName=urgent Nodes=tpu[0000-0015] PriorityTier=10 OverSubscribe=FORCE:2",
        ]
    )
    first = sandbox.sbatch("--tpu-topology=4x4x4").wait_running()
    others = [
        sandbox.sbatch("--tpu-topology=2x2x1", f"-p{p}", script="true") for p in ("tpu", "urgent")
    ]
    wait_until(lambda: all(job["SystemComment"] for job in others), "their reasons")
    assert [job.state for job in (first, *others)] == ["RUNNING", "PENDING", "PENDING"]
    first.cancel()
    assert [story(job.wait_completed()) for job in others] == [[("2x2x1", "completed")]] * 2
