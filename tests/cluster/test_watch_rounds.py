"""What one round of the watcher does. `watch --once` makes it plain when a round is over."""

import time

import pytest

from harness import wait_until
from harness.fabric import hosts, slice_of
from harness.watching import by_hand, node_records, owners, reasons, state_file


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=2, watch=False, tpuslice_conf=["Probation=3600", "MaxAutoDrain=100%"])


@pytest.fixture(autouse=True)
def clean_past(sandbox):
    watch(sandbox)
    state_file(sandbox, "faults.json").unlink(missing_ok=True)


@pytest.fixture(scope="module")
def own_tag(sandbox):
    """Makes the owner tag of a job that Slurm does not know."""
    name = sandbox.output("srun", "--tpu-topology=2x2x1", "printenv", "TPUSLICE_NAME")
    wait_until(lambda: not sandbox.queue(), "the epilog")
    return lambda job_id: f"{name.rpartition('-j')[0]}-j{job_id}-r0-s0"


def watch(sandbox, *options, check=True):
    return sandbox.run("tpuslice", "watch", "--once", *options, check=check)


@pytest.mark.smoke
def test_drains_exactly_the_broken_hosts_and_resumes_them(sandbox):
    faults = {
        "tpu0001": ("chip", "chip error"),
        "tpu0002": ("hbm", "HBM error"),
        "tpu0007": ("link", "link error"),
        "tpu0016": ("stopped", "missing VM"),
        "tpu0020": ("missing", "missing VM"),
        "tpu0031": ("preempting", "Spot preemption"),
    }
    for host, (fault, _) in faults.items():
        sandbox.emulator.set_host(host, fault)
    assert "set down tpu[0016,0020]: tpuslice: missing VM" in watch(sandbox).stderr
    assert reasons(sandbox) == {host: f"tpuslice: {name}" for host, (_, name) in faults.items()}

    for host in faults:
        sandbox.emulator.set_host(host, "healthy")
    watch(sandbox)
    assert sorted(reasons(sandbox)) == ["tpu0016", "tpu0020"]  # down, and yet to answer
    wait_until(lambda: watch(sandbox) and not reasons(sandbox), "a round after their answer")


def test_second_fault_earns_a_probation_that_an_admin_can_end(sandbox):
    for _ in range(2):
        for state in ("chip", "healthy"):
            sandbox.emulator.set_host("tpu0003", state)
            watch(sandbox)
    watch(sandbox)
    assert reasons(sandbox)["tpu0003"].startswith("tpuslice: probation (until 2")

    sandbox.run("tpuslice", "resume", "tpu0003")
    watch(sandbox)
    assert reasons(sandbox) == {}


def test_damaged_fault_history_is_replaced(sandbox):
    state_file(sandbox, "faults.json").write_text('{"v":1,"hosts":{"tpu0')
    sandbox.fail("tpu0003")
    assert "earlier faults are forgotten" in watch(sandbox).stderr
    assert list(reasons(sandbox)) == ["tpu0003"]
    assert "forgotten" not in watch(sandbox).stderr


def test_admins_drain_outlasts_a_fault_and_its_repair(sandbox):
    sandbox.drain("tpu0001", "bad fan")
    sandbox.run("tpuslice", "drain", "tpu0002", "--reason", "new cables")
    sandbox.run("tpuslice", "report-fault", "tpu0003")
    expected = {
        "tpu0001": "bad fan",
        "tpu0002": "tpuslice: drained by an admin (new cables)",
        "tpu0003": "tpuslice: reported faulty",
    }
    for state in ("healthy", "chip", "stopped", "healthy"):
        for host in expected:
            sandbox.emulator.set_host(host, state)
        watch(sandbox)
        assert reasons(sandbox) == expected


def test_admins_drain_during_a_survey_is_not_undone(sandbox):
    sandbox.drain("tpu0003", "tpuslice: chip error")
    sandbox.emulator.configure(latency_ms=1000)
    before = sandbox.emulator.events()["requests"]
    watcher = sandbox.start("tpuslice", "watch", "--once")
    wait_until(lambda: sandbox.emulator.events()["requests"] > before, "the survey to begin")
    sandbox.drain("tpu0003", "bad fan")
    sandbox.emulator.configure(latency_ms=0)
    assert watcher.wait() == 0
    assert reasons(sandbox) == {"tpu0003": "bad fan"}


def test_partial_cube_serves_sub_slices_and_gains_its_hosts(sandbox):
    for host in hosts(4, 28):
        sandbox.emulator.set_host(host, "missing")
    watch(sandbox)
    assert sorted(reasons(sandbox)) == hosts(4, 28)
    whole = sandbox.sbatch("--tpu-topology=4x4x4", script="true")
    assert sandbox.sbatch("--tpu-topology=2x2x4", script="true").wait_completed()
    assert whole.state == "PENDING"

    for host in hosts(4, 12):
        sandbox.emulator.set_host(host, "healthy")
    wait_until(lambda: watch(sandbox) and sorted(reasons(sandbox)) == hosts(16, 16), "the resume")
    assert whole.wait_completed().hosts == hosts(0, 16)


def test_records_keep_the_sites_text_and_go_with_their_cause(sandbox):
    sandbox.run("scontrol", "update", "NodeName=tpu0016", "Extra=rack 7")
    sandbox.emulator.set_cube("c1", degraded=True)
    sandbox.emulator.set_host("tpu0001", "maintenance", seconds=7 * 86400)
    watch(sandbox)
    records = node_records(sandbox)
    assert records.pop("tpu0001")["end_time"] > time.time() + 6 * 86400
    assert records == {host: {"degraded": True} for host in hosts(16, 16)}
    assert reasons(sandbox) == {}

    sandbox.emulator.set_cube("c1", degraded=False)
    sandbox.emulator.set_host("tpu0001", "healthy")
    watch(sandbox)
    assert node_records(sandbox) == {}
    assert sandbox.node("tpu0016")["Extra"] == "rack 7"
    sandbox.run("scontrol", "update", "NodeName=tpu0016", "Extra=")


def test_near_maintenance_drains_but_ends_no_job_that_finishes_in_time(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", "--time=5", script="echo up; sleep infinity")
    host = job.wait_for_output("up").hosts[0]
    sandbox.emulator.set_host(host, "maintenance", seconds=600)
    assert "ending attempt" not in watch(sandbox).stderr
    assert reasons(sandbox)[host].startswith("tpuslice: maintenance (from 2")


def test_hand_made_slice_is_left_alone_and_its_cube_avoided(sandbox):
    foreign = slice_of("by-hand", "2x2x2", first_host=2)
    by_hand(sandbox, "form", foreign)
    watch(sandbox)
    assert node_records(sandbox) == {host: {"foreign": True} for host in foreign["hosts"]}
    whole = sandbox.sbatch("--tpu-topology=4x4x4", script="true").wait_completed()
    assert (whole.hosts, whole["Restarts"]) == (hosts(16, 16), "0")
    assert "by-hand" in owners(sandbox)

    by_hand(sandbox, "deform", foreign)
    watch(sandbox)
    assert node_records(sandbox) == {}


def test_removes_this_clusters_orphans_and_nothing_else(sandbox, own_tag):
    job = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0000", script="echo up; sleep infinity")
    job.wait_for_output("up")
    others = slice_of("ts1-lab7-b6b99f05-j9002-r0-s0", "2x2x2", first_host=2)
    orphans = [slice_of(own_tag(9000), "2x2x4", 4), slice_of(own_tag(9001), "4x4x4", 16)]
    by_hand(sandbox, "form", others, *orphans)
    policies = "/compute/beta/projects/sandbox/regions/us-central1/resourcePolicies"
    policy = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "4x4x8"}
    sandbox.emulator.request("POST", policies, {"name": own_tag(9003), "workloadPolicy": policy})
    wait_until(lambda: len(owners(sandbox)) == 5, "the lone policy")

    watch(sandbox)
    assert owners(sandbox) == {own_tag(job.id), others["owner"]}
    by_hand(sandbox, "deform", others)


def test_report_only_changes_nothing(sandbox, own_tag):
    job = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0000", script="echo up; sleep infinity")
    job.wait_for_output("up")
    by_hand(sandbox, "form", slice_of(own_tag(9000), "2x2x4", 4))
    sandbox.fail("tpu0000")
    sandbox.emulator.set_cube("c1", degraded=True)
    state = state_file(sandbox, "")
    before = {path: path.stat().st_mtime_ns for path in state.rglob("*")}

    report = watch(sandbox, "--report-only").stderr
    assert "would drain tpu0000: tpuslice: chip error" in report
    assert "would mark tpu[0016-0031]: degraded" in report
    assert f"would end the attempt of job {job}: chip error" in report
    assert f"would deform {own_tag(9000)}" in report
    assert (reasons(sandbox), node_records(sandbox)) == ({}, {})
    assert (job.state, job["Restarts"], len(owners(sandbox))) == ("RUNNING", "0", 2)
    assert {path: path.stat().st_mtime_ns for path in state.rglob("*")} == before
    watch(sandbox)


@pytest.mark.parametrize(
    "fault",
    [{"kind": "status", "status": 429}, {"kind": "status", "status": 404}, {"kind": "garbled"}],
)
def test_unanswered_health_read_changes_nothing(sandbox, fault):
    job = sandbox.sbatch("--tpu-topology=4x4x4", script="echo up; sleep infinity")
    job.wait_for_output("up")
    sandbox.drain("tpu[0003,0019]", "tpuslice: chip error")
    sandbox.emulator.add_fault(method="GET", path="/instanceGroupManagers/", count=-1, **fault)
    result = watch(sandbox, check=False)
    assert (result.returncode, "ending attempt" in result.stderr) == (1, False)
    assert "fabric trouble" in result.stderr
    assert sorted(reasons(sandbox)) == ["tpu0003", "tpu0019"]
    assert (job.state, job["Restarts"]) == ("RUNNING", "0")


def test_jobs_go_on_when_every_cube_is_degraded(sandbox):
    job = sandbox.sbatch("--tpu-topology=4x4x4", script="echo up; sleep infinity")
    job.wait_for_output("up")
    for cube in ("c0", "c1"):
        sandbox.emulator.set_cube(cube, degraded=True)
    watch(sandbox)
    assert (len(node_records(sandbox)), reasons(sandbox)) == (32, {})
    sandbox.sbatch("--tpu-topology=4x4x4", script="true").wait_completed()
    assert (job.state, job["Restarts"]) == ("RUNNING", "0")


def test_ordinary_user_can_only_report(sandbox, ordinary_user):
    result = sandbox.run("tpuslice", "watch", user=ordinary_user, check=False)
    assert result.returncode == 1
    assert "only root and SlurmUser" in result.stderr
