"""However a head ends, so do its slices: the one that runs and the one that is pending."""

import os
import signal
from pathlib import Path

import pytest

from harness import wait_until
from harness.elastic import members

HEAD = """
    tpuslice elastic --tpu-topology=2x2x1 --tpu-slices=1-2 --worker='exec sleep infinity' \\
        sh -c 'echo $$ >command-$SLURM_JOB_ID; echo started; exec sleep infinity'
"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox()


def start_head(sandbox, script=HEAD):
    """Returns the head's job, its process id and the jobs of its slices."""
    sandbox.drain("tpu[0001-0015]")
    head = sandbox.sbatch("--partition=cpu", script=script).wait_for_output("started")
    seen = members(head)
    assert sorted(entry["state"] for entry in seen["slices"]) == ["pending", "running"]
    return head, seen["head"]["pid"], [sandbox.job(entry["job"]) for entry in seen["slices"]]


def require_ended(sandbox, slices):
    for job in slices:
        job.wait_for("CANCELLED")
    wait_until(lambda: not sandbox.queue("--partition=tpu"), "no slice to be queued")


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/cmdline").read_text() != ""
    except OSError:
        return False


def test_scancel(sandbox):
    head, _, slices = start_head(sandbox)
    head.cancel()
    require_ended(sandbox, slices)


def test_sigkill_while_the_script_goes_on(sandbox):
    head, pid, slices = start_head(sandbox, HEAD + "sleep infinity")
    command = int((sandbox.work / f"command-{head}").read_text())
    assert is_alive(command)
    os.kill(pid, signal.SIGKILL)
    require_ended(sandbox, slices)
    wait_until(lambda: not is_alive(command), "the command to end")
    assert head.state == "RUNNING"
    assert "no running head" in sandbox.run("tpuslice", "members", head, check=False).stderr


def test_death_of_its_node_after_a_restart_of_slurmctld(sandbox):
    head, _, slices = start_head(sandbox)
    [node] = head.hosts
    sandbox.restart("slurmctld")
    sandbox.kill(node)
    # As Slurm would after SlurmdTimeout. It requeues the head, so that job has not even ended.
    sandbox.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=dead")
    require_ended(sandbox, slices)
    line = f"cancelled job {slices[1]}, since its head has ended"
    wait_until(lambda: line in sandbox.log("watch"), line)
    assert sandbox.run("tpuslice", "members", head, check=False).returncode == 1


def test_time_limit(sandbox):
    head, _, slices = start_head(sandbox)
    # Slurm refuses a time that has passed when the request arrives.
    shorten = ("scontrol", "update", f"JobId={head}", "EndTime=now+2")
    wait_until(lambda: sandbox.run(*shorten, check=False).returncode == 0, "a shorter limit")
    head.wait_for("TIMEOUT")
    require_ended(sandbox, slices)


def test_a_comment_ties_a_job_to_its_own_user_s_head_only(sandbox, ordinary_user):
    head = sandbox.sbatch("--partition=cpu").wait_running()
    options = ("--tpu-topology=2x2x1", "--hold", f"--comment=tpuslice-head=v1:{head}:0:1")
    own = sandbox.sbatch(*options)
    sandbox.sbatch(*options, user=ordinary_user).wait_for("CANCELLED")
    assert (head.state, own.state) == ("RUNNING", "PENDING")


def test_a_dead_node_frees_the_slices_before_slurm_notices_and_a_dead_slurmd_does_not(sandbox):
    head, pid, slices = start_head(sandbox)
    [node] = head.hosts
    sandbox.stop_daemon(node)
    # Each question and each answer is an update. An unanswered question is not asked again.
    update = f"_slurm_rpc_update_job: complete JobId={slices[0]} "
    wait_until(lambda: sandbox.log().count(update) >= 16, "the head to answer eight times")
    assert [job.state for job in slices] == ["RUNNING", "PENDING"] and is_alive(pid)

    sandbox.start_daemon(node)
    sandbox.kill(node)
    require_ended(sandbox, slices)
    assert head.state == "RUNNING"
    assert "neither its head nor the head's node answers" in sandbox.log("watch")
    sandbox.run("scontrol", "update", f"NodeName={node}", "State=DOWN", "Reason=dead")
