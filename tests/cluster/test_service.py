"""tpuslice drain, resume and report-fault."""

import pytest

from harness import wait_until
from harness.attempts import event_log
from harness.fabric import hosts
from harness.watching import reasons

UP = "echo up; sleep infinity"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    unknown = ["Pod=old Generation=v6e Fabric=static", "Slice=s0 Pod=old Topology=2x2 Nodes=old0"]
    return make_sandbox(watch=False, tpuslice_conf=unknown)


def instance_status(sandbox, host):
    path = f"/compute/beta/projects/sandbox/zones/us-central1-a/instances/{host}"
    return sandbox.emulator.request("GET", path)["status"]


def test_cube_is_drained_and_resumed_around_others_drains(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0000", script=UP).wait_for_output("up")
    sandbox.drain("tpu0015", "bad fan")
    reason = "tpuslice: drained by an admin (new cables)"
    assert sandbox.output("tpuslice", "drain", "c0", "--reason=new cables").splitlines() == [
        "left tpu0015 as it is: bad fan",
        f"drained tpu[0000-0014]: {reason}",
        f"job {job} on tpu0000 runs on, until it ends",
    ]
    assert reasons(sandbox) == {**dict.fromkeys(hosts(0, 15), reason), "tpu0015": "bad fan"}

    sandbox.run("tpuslice", "resume", "c0")
    assert reasons(sandbox) == {"tpu0015": "bad fan"}
    assert sandbox.output("tpuslice", "resume", "tpu[0014-0015]") == "resumed tpu0015"
    assert sandbox.output("tpuslice", "resume", "c0") == "nothing to resume"
    assert (job.state, job["Restarts"]) == ("RUNNING", "0")


def test_reported_fault_moves_the_job_and_reaches_the_fabric_only_if_asked(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=UP).wait_for_output("up")
    host = job.hosts[1]
    output = sandbox.output("tpuslice", "report-fault", host, "--reason", "wrong sums")
    assert f"job {job}: ending attempt 0: reported faulty on {host} (wrong sums)" in output
    assert host not in job.wait_for_output("up", 2).hosts
    assert instance_status(sandbox, host) == "RUNNING"

    sandbox.run("tpuslice", "report-fault", host, "--to-fabric")
    assert instance_status(sandbox, host) == "REPAIRING"
    assert reasons(sandbox) == {host: "tpuslice: reported faulty"}


def test_a_report_to_the_fabric_returns_when_it_is_accepted(sandbox):
    sandbox.emulator.configure(report_seconds=660)
    report = ("tpuslice", "report-fault", "tpu[0001-0003]", "--to-fabric")
    assert sandbox.run(*report, "--behavior=slow", check=False).returncode == 2
    output = sandbox.output(*report, "--behavior=corruption")
    sent = [each for each in sandbox.emulator.events()["events"] if each["kind"] == "mutation"][-3:]
    assert {each["body"]["faultReasons"][0]["behavior"] for each in sent} == {
        "SILENT_DATA_CORRUPTION"
    }
    assert all(each["operation"] in output for each in sent) and "3 to 14 days" in output


def test_a_cube_s_fault_keeps_the_reason_of_another_drain(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0015", script=UP).wait_for_output("up")
    sandbox.drain("tpu0015", "bad fan")
    assert f"job {job}: ending attempt 0" in sandbox.output("tpuslice", "report-fault", "c0")
    sandbox.run("tpuslice", "resume", "c0")
    assert reasons(sandbox) == {"tpu0015": "bad fan"}


@pytest.mark.parametrize("subcommand", ["drain", "resume"])
def test_a_host_that_slurm_does_not_know_is_an_error(sandbox, subcommand):
    result = sandbox.run("tpuslice", subcommand, "old0", check=False)
    assert result.returncode == 1 and "Slurm does not know old0" in result.stderr


@pytest.mark.parametrize("name", ["tpu0016", "cpu0", "c1", "", "tpu[0-", "tpu[0-99999999]"])
def test_one_bad_name_changes_nothing(sandbox, name):
    result = sandbox.run("tpuslice", "drain", "tpu0000", name, check=False)
    assert (result.returncode, len(result.stderr.splitlines())) == (1, 1)
    assert reasons(sandbox) == {}


def test_ordinary_user_is_refused(sandbox, ordinary_user):
    command = ("tpuslice", "report-fault", "tpu0000", "--to-fabric")
    result = sandbox.run(*command, user=ordinary_user, check=False)
    assert result.returncode == 1
    assert "cannot drain tpu0000" in result.stderr
    assert (reasons(sandbox), instance_status(sandbox, "tpu0000")) == ({}, "RUNNING")


def test_a_fault_that_a_cubes_drain_hid_for_a_while_counts_once(own_sandbox):
    sandbox = own_sandbox()

    def events(kind):
        return sandbox.output("tpuslice", "events", f"--kind={kind}", "--json").splitlines()

    def wait_for_class(name):
        wait_until(lambda: f"class={name}" in latest_state(), f"the host to count as {name}")

    def latest_state():
        lines = [line for line in event_log(sandbox).splitlines() if "count as" in line]
        return next(
            (line for line in reversed(lines) if "tpu0003" in line or "0000-0015" in line), ""
        )

    sandbox.fail("tpu0003")
    wait_for_class("broken")
    sandbox.run("tpuslice", "drain", "c0")
    wait_for_class("maintenance")
    sandbox.run("tpuslice", "resume", "c0")
    wait_for_class("broken")
    assert len(events("fault")) == 1
