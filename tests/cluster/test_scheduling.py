"""Slurm's own scheduling features, on slices."""

import re
from datetime import datetime, timedelta

import pytest

from harness import wait_until

NODES = [
    "GresTypes=scratch",
    "PartitionName=first Nodes=tpu[0000-0015]",
    "PartitionName=last Nodes=tpu[0032-0047]",
]


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=3, slurm_conf=NODES, node_conf="Gres=scratch:1")


def start(sandbox, shape, *options):
    return sandbox.sbatch(f"--tpu-topology={shape}", *options).wait_running()


def update(sandbox, *settings, **run):
    return sandbox.run("scontrol", "update", *settings, **run)


def planned_start(job):
    return wait_until(lambda: job["StartTime"].removeprefix("Unknown"), "backfill's plan")


def estimate(sandbox, *options):
    answer = sandbox.run("sbatch", "--test-only", *options, "--wrap=true").stderr
    return re.search(r"to start at (\S+) .* on nodes (\S+)", answer).groups()


@pytest.mark.smoke
def test_start_estimates_wait_for_whole_cubes_not_for_enough_hosts(sandbox):
    short = start(sandbox, "2x2x1", "-t", "30", "-w", "tpu0000")
    medium = start(sandbox, "2x2x1", "-t", "60", "-w", "tpu0016")
    start(sandbox, "2x2x1", "-t", "90", "-w", "tpu0032")
    assert estimate(sandbox, "--tpu-topology=4x4x4") == (short["EndTime"], "tpu[0000-0015]")
    waiting = sandbox.sbatch("--tpu-topology=4x4x8", "-t", "10")
    assert planned_start(waiting) == medium["EndTime"]

    update(sandbox, f"JobId={medium}", "TimeLimit=45")
    wait_until(lambda: waiting["StartTime"] == medium["EndTime"], "the estimate to follow")


def test_a_whole_pod_job_is_not_delayed_by_a_stream_of_small_ones(sandbox):
    blocker = start(sandbox, "2x2x1", "-t", "60")
    whole = sandbox.sbatch("--tpu-topology=4x4x12", "-t", "60")
    assert planned_start(whole) == blocker["EndTime"]
    long = [sandbox.sbatch("--tpu-topology=2x2x2", "-t", "120") for _ in range(3)]
    for job in [sandbox.sbatch("--tpu-topology=2x2x2", "-t", "5", script="true") for _ in range(3)]:
        job.wait_completed()
    blocker.cancel()
    whole.wait_running()
    assert [job.state for job in long] == ["PENDING"] * 3


def test_a_fragmented_pod_is_explained(sandbox):
    blockers = [start(sandbox, "2x2x4", "-t", "60", "-w", host) for host in sandbox.hosts[::8]]
    job = sandbox.sbatch("--tpu-topology=4x4x4")
    comment = wait_until(lambda: job["SystemComment"], "the short reason")
    assert comment.startswith("needs 1 whole cube in p0, 0 free; 24 hosts are idle but fragmented")
    assert comment.endswith("2x2x4 would start now")

    answer = sandbox.json("tpuslice", "why", job, "--json")
    assert (answer["fragmented"], answer["would_start"]) == (True, "2x2x4")
    in_the_way = [obstacle["job"] for obstacle in answer["obstacles"]]
    assert sorted(in_the_way) == [int(blocker.id) for blocker in blockers[:2]]
    assert f"job {blockers[0]} holds c0 until" in sandbox.output("tpuslice", "why", job)

    sandbox.run("scancel", *in_the_way)
    assert "needs" not in job.wait_running()["SystemComment"]


def test_the_reason_names_a_drained_host_though_slurm_never_asks_the_plugin(sandbox):
    job = sandbox.sbatch("--hold", "--tpu-topology=4x4x12")
    sandbox.drain("tpu0019")
    sandbox.run("scontrol", "release", job)
    reason = "needs 3 whole cubes in p0, 2 free; c1 lacks tpu0019; 4x4x8 would start now"
    wait_until(lambda: job["SystemComment"] == reason, "the short reason")
    assert sandbox.json("tpuslice", "why", job, "--json")["summary"] == reason


def test_each_array_task_and_dependent_job_gets_its_own_slice(sandbox):
    script = "echo $TPUSLICE_NAME >> names"
    array = sandbox.sbatch("--array=1-5", "--tpu-topology=4x4x4", script=script)
    last = sandbox.sbatch(f"--dependency=afterok:{array}", "--tpu-topology=4x4x12", script=script)
    last.wait_completed()
    assert len(set((sandbox.work / "names").read_text().split())) == 6


def test_heterogeneous_components_start_together_on_separate_slices(sandbox):
    components = ("-p", "cpu", ":", "--tpu-topology=4x4x4", ":", "--tpu-topology=2x2x2")
    sandbox.sbatch(*components, "--wrap=sleep infinity", script="")

    def formed():
        return sorted(s["topology"] for s in sandbox.slices() if s["state"] == "ACTIVE")

    wait_until(lambda: formed() == ["2x2x2", "4x4x4"], "both slices")


def test_a_job_runs_in_whichever_of_its_partitions_has_a_slice(sandbox):
    start(sandbox, "2x2x1", "-p", "first")
    assert start(sandbox, "4x4x4", "-p", "first,last")["Partition"] == "last"


def test_features_and_weights_steer_placement(sandbox):
    update(sandbox, "NodeName=tpu[0032-0043]", "AvailableFeatures=fast", "ActiveFeatures=fast")
    update(sandbox, "NodeName=tpu[0000-0015]", "Weight=50")
    try:
        assert start(sandbox, "4x4x4")["NodeList"] == "tpu[0016-0031]"
        assert start(sandbox, "2x4x4", "-C", "fast")["NodeList"] == "tpu[0032-0039]"
        never = sandbox.run("sbatch", "--tpu-topology=4x4x4", "-Cfast", "--wrap=true", check=False)
        assert never.returncode != 0
    finally:
        update(sandbox, "NodeName=tpu[0000-0015]", "Weight=1")


def test_a_slice_is_found_among_the_hosts_that_have_the_gres(sandbox):
    update(sandbox, "NodeName=tpu0003,tpu0020", "Gres=scratch:0")
    assert start(sandbox, "4x4x4", "--gres=scratch:1")["NodeList"] == "tpu[0032-0047]"


def test_reservations_are_kept_and_served(sandbox):
    def reserve(name, *settings):
        sandbox.run("scontrol", "create", "reservation", f"Reservation={name}", *settings)

    soon = (datetime.now() + timedelta(hours=1)).strftime("%Y-%m-%dT%H:%M")
    reserve("work", "Nodes=tpu[0000-0015]", "Start=now", "Duration=60", "Accounts=none")
    reserve("fix", "Nodes=tpu0020", f"Start={soon}", "Duration=60", "Accounts=none", "Flags=MAINT")
    try:
        long = start(sandbox, "4x4x4", "-t", "120")
        assert long["NodeList"] == "tpu[0032-0047]"
        assert start(sandbox, "4x4x4", "-t", "10")["NodeList"] == "tpu[0016-0031]"
        inside = start(sandbox, "4x4x4", "-t", "10", "--reservation=work", "--account=none")
        assert inside["NodeList"] == "tpu[0000-0015]"
    finally:
        sandbox.cancel_all()
        for name in ("work", "fix"):
            sandbox.run("scontrol", "delete", f"Reservation={name}")


def test_a_reservation_by_node_count_works_on_tpu_hosts(sandbox):
    settings = ("NodeCnt=3", "Start=now", "Duration=5", "Accounts=none", "PartitionName=tpu")
    sandbox.run("scontrol", "create", "reservation", "Reservation=three", *settings)
    try:
        assert "NodeCnt=3 " in sandbox.output("scontrol", "show", "reservation", "three")
    finally:
        sandbox.run("scontrol", "delete", "Reservation=three")


def test_a_pending_job_changes_shape_through_its_comment(sandbox):
    script = "echo $SLURM_JOB_NUM_NODES $SLURM_NTASKS; srun printenv TPU_TOPOLOGY"
    job = sandbox.sbatch("--hold", "--tpu-topology=4x4x8", "--ntasks-per-node=2", script=script)
    for setting in ("NumNodes=3", "NumTasks=4", "Partition=first", "Comment=tpu-topology=8x8x8"):
        assert update(sandbox, f"JobId={job}", setting, check=False).returncode != 0
    update(sandbox, f"JobId={job}", "Comment=tpu-topology=2x2x4")
    sandbox.run("scontrol", "release", job)
    assert job.wait_completed().output.split() == ["4", "8", *["2x2x4"] * 8]


def test_only_its_owner_may_change_a_jobs_shape(sandbox, ordinary_user):
    theirs = sandbox.sbatch("--hold", "--tpu-topology=2x2x1")
    own = sandbox.sbatch("--hold", "--tpu-topology=2x2x1", user=ordinary_user)
    for job in theirs, own:
        change = (f"JobId={job}", "Comment=tpu-topology=2x2x2")
        update(sandbox, *change, user=ordinary_user, check=False)
    assert "=2x2x1 " in theirs.record["request"]
    assert "=2x2x2 " in own.record["request"]


def test_a_restart_or_reconfigure_books_no_host_twice(sandbox):
    first = start(sandbox, "4x4x4")
    sandbox.restart("slurmctld")
    second = start(sandbox, "2x4x4")
    sandbox.run("scontrol", "reconfigure")
    third = start(sandbox, "4x4x4")
    assert len({*first.hosts, *second.hosts, *third.hosts}) == 40
    assert first.state == second.state == "RUNNING"
