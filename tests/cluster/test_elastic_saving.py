"""A head's command gets one SIGTERM, and keeps its slices while it saves."""

import sys

import pytest

from harness import wait_until
from harness.elastic import members, submit_head

# It saves for as long as the test wants.
SAVER = """
import os, pathlib, signal, sys, time
if sys.argv[1:]:
    os.setpgid(0, 0)
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
print("began", flush=True)
while not pathlib.Path("saved-" + os.environ["SLURM_JOB_ID"]).exists():
    if signal.sigtimedwait([signal.SIGTERM], 0.1):
        print("got it", flush=True)
print("has saved", flush=True)
"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(slurm_conf=["KillWait=300"], tpuslice_conf=["CheckpointTime=20"])


def start(sandbox, *argv):
    options = ("--tpu-topology=2x2x1", "--time=10", "--worker=exec sleep infinity")
    return submit_head(sandbox, "elastic", *options, sys.executable, "-c", SAVER, *argv)


def slice_of(head):
    return head.sandbox.job(members(head.wait_for_output("began"))["slices"][0]["job"])


def end_in(head, seconds):
    # Slurm refuses a time that has passed when the request arrives.
    shorten = ("scontrol", "update", f"JobId={head}", f"EndTime=now+{seconds}")
    wait_until(lambda: not head.sandbox.run(*shorten, check=False).returncode, "a shorter limit")


def let_the_watcher_pass(sandbox):
    for _ in range(3):
        stray = sandbox.sbatch("--partition=cpu", "--hold", "--comment=tpuslice-head=v1:99999:0:1")
        stray.wait_for("CANCELLED")


def test_however_the_head_is_ended(sandbox):
    endings = [
        ("CANCELLED", [], lambda head: head.cancel()),
        ("CANCELLED", ["own group"], lambda head: head.cancel()),
        ("FAILED", [], lambda head: sandbox.run("scancel", "--batch", "--signal=TERM", head)),
        ("PENDING", [], lambda head: sandbox.run("scontrol", "requeuehold", head)),
    ]
    heads = [start(sandbox, *argv) for _, argv, _ in endings]
    slices = [slice_of(head) for head in heads]
    for head, (_, _, end) in zip(heads, endings, strict=True):
        end(head)
        head.wait_for_output("got it")
    let_the_watcher_pass(sandbox)
    assert [job.state for job in slices] == ["RUNNING"] * len(heads)
    for head in heads:
        (sandbox.work / f"saved-{head}").touch()
    for head, job, (state, _, _) in zip(heads, slices, endings, strict=True):
        job.wait_for("CANCELLED")
        assert head.wait_for(state).output.count("got it") == 1 and "has saved" in head.output


def test_the_signal_comes_before_the_time_limit_and_saving_has_a_limit_too(sandbox):
    timed, endless = start(sandbox), start(sandbox)
    timed_slice, endless_slice = slice_of(timed), slice_of(endless)
    endless.cancel()
    end_in(timed, 22)
    timed.wait_for_output("got it")
    let_the_watcher_pass(sandbox)
    assert (timed.state, timed_slice.state) == ("RUNNING", "RUNNING")
    (sandbox.work / f"saved-{timed}").touch()
    timed_slice.wait_for("CANCELLED")
    endless_slice.wait_for("CANCELLED")
    assert "has saved" not in endless.wait_for("CANCELLED").output
    assert timed.wait_for("TIMEOUT").output.count("got it") == 1
