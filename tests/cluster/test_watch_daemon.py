"""The watcher as a daemon: what it notices by itself, and what it lives through."""

import re
import resource

import pytest

from harness import wait_until
from harness.fabric import slice_of
from harness.watching import by_hand, heartbeat, owners, reasons, state_file, wait_for_reasons

UP = "echo up; sleep infinity"


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """The timeouts leave it to the watcher to notice a dead host, and a fault under a job."""
    return make_sandbox(
        cubes=2, slurm_conf=["SlurmdTimeout=3600"], tpuslice_conf=["SurveyInterval=1"]
    )


@pytest.fixture(autouse=True)
def active_watcher(sandbox):
    pid = sandbox.control.daemons.running("watch").pid
    wait_until(lambda: heartbeat(sandbox).get("pid") == pid, "the watcher to be active")


def break_and_repair(sandbox, host):
    sandbox.fail(host)
    wait_for_reasons(sandbox, {host: "tpuslice: chip error"})
    sandbox.repair(host)
    wait_for_reasons(sandbox, {})


def reconfigure(sandbox, text):
    before = sandbox.log("watch").count("took up the new configuration")
    (sandbox.dir / "tpuslice.conf").write_text(text)
    sandbox.run("scontrol", "reconfigure")
    wait_until(lambda: sandbox.log("watch").count("took up the new") > before, "the watcher")


@pytest.mark.smoke
def test_dead_host_is_set_down_and_comes_back(sandbox):
    sandbox.kill("tpu0005")
    wait_until(lambda: "DOWN" in sandbox.node("tpu0005")["State"], "the host to be down")
    assert reasons(sandbox) == {"tpu0005": "tpuslice: missing VM"}
    sandbox.repair("tpu0005")
    wait_until(lambda: sandbox.node_states()["tpu0005"] == "idle", "the host to be back")
    assert wait_until(lambda: heartbeat(sandbox).get("resumes"), "the heartbeat") >= 1


def test_running_slice_is_watched_between_surveys(sandbox):
    """Also shows that the watcher follows `scontrol reconfigure`."""
    original = (sandbox.dir / "tpuslice.conf").read_text()
    reconfigure(sandbox, original.replace("SurveyInterval=1", "SurveyInterval=3600"))
    try:
        job = sandbox.sbatch("--tpu-topology=4x4x8", script=UP).wait_for_output("up")
        sandbox.fail("tpu0030", "link")
        ending = f"job {job}: ending attempt 0: link error on tpu0030"
        wait_until(lambda: ending in sandbox.log("watch"), "the fault to be seen")
        assert reasons(sandbox) == {"tpu0030": "tpuslice: link error"}
    finally:
        sandbox.cancel_all()
        reconfigure(sandbox, original)


def test_slice_deformed_under_a_job_ends_its_attempt(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", "-w", "tpu0000", script=UP).wait_for_output("up")
    (owner,) = owners(sandbox)
    by_hand(sandbox, "deform", slice_of(owner, "2x2x2"))
    job.wait_for_output("up", 2)
    assert "it is no longer formed" in sandbox.log("watch")
    assert reasons(sandbox) == {}


def test_second_watcher_waits_and_takes_over(sandbox):
    refused = sandbox.run("tpuslice", "watch", "--once", check=False)
    assert (refused.returncode, refused.stderr) == (1, "tpuslice: another watcher is active\n")
    second = sandbox.start("tpuslice", "watch")
    assert second.stderr.readline() == "another watcher is active; waiting\n"
    sandbox.stop_daemon("watch")
    wait_until(lambda: heartbeat(sandbox).get("pid") == second.pid, "the second to take over")
    break_and_repair(sandbox, "tpu0006")
    second.terminate()
    assert second.wait() == 0


def test_outlives_slurmctld_and_removes_nothing_meanwhile(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", "-w", "tpu0000", script=UP).wait_for_output("up")
    formed = owners(sandbox)
    # libslurm tries for as long as MessageTimeout says before a call fails.
    impatient = sandbox.work / "slurm.conf"
    settings = (sandbox.dir / "slurm.conf").read_text()
    impatient.write_text(re.sub(r"MessageTimeout=\d+", "MessageTimeout=2", settings))
    sandbox.stop_daemon("watch")
    watcher = sandbox.start("tpuslice", "watch", env={"SLURM_CONF": str(impatient)})
    wait_until(lambda: heartbeat(sandbox).get("pid") == watcher.pid, "the watcher")
    sandbox.restart("slurmctld")
    sandbox.stop_daemon("slurmctld")
    sandbox.fail("tpu0020")
    wait_until(lambda: "slurm" in heartbeat(sandbox).get("troubles", {}), "the watcher to notice")
    sandbox.start_daemon("slurmctld")
    wait_for_reasons(sandbox, {"tpu0020": "tpuslice: chip error"})
    assert (owners(sandbox), job.state, job["Restarts"]) == (formed, "RUNNING", "0")


def test_works_while_no_file_can_be_written(sandbox):
    pid = sandbox.control.daemons.running("watch").pid
    limits = resource.prlimit(pid, resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, limits[1]))
    history = state_file(sandbox, "faults.json")
    try:
        break_and_repair(sandbox, "tpu0009")
        assert not history.exists() or "tpu0009" not in history.read_text()
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
    wait_until(lambda: history.exists() and "tpu0009" in history.read_text(), "the history")
