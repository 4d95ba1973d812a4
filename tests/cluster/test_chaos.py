"""A short chaos run, and proof that its checker can object."""

import os
import subprocess
import sys
import time

import pytest

from chaos.checker import Checker, Ledger, Submission, overlapping_slices
from chaos.disk import namespace_prefix
from chaos.workload import job_script
from harness import CHECKOUT, wait_until
from harness.fabric import slice_of
from harness.watching import by_hand


def test_nothing_is_lost_or_leaked_in_a_storm_of_faults():
    path = os.pathsep.join(str(CHECKOUT / part) for part in ("tools/sandbox", "tests/cluster"))
    run = subprocess.run(
        [sys.executable, "-m", "chaos", "--seed=1", "--jobs=60", "--faults=16", "--cubes=2"],
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stdout + run.stderr
    assert "60 jobs, 16 faults" in run.stdout
    if not namespace_prefix():
        pytest.skip("passed, but with no full disk: this machine allows no mount namespace")
    assert "fill_disk" in run.stdout


def test_checker_objects_to_each_kind_of_harm(own_sandbox):
    sandbox = own_sandbox(watch=False)
    ledger = Ledger()
    checker = Checker(sandbox, ledger)

    def submit(name, script):
        ledger.jobs[name] = Submission()
        options = ("--tpu-topology=2x2x1", "--nodelist=tpu0000", f"--job-name={name}")
        return sandbox.sbatch(*options, script=script)

    work = job_script(sandbox, 0)
    submit("sound", work).wait_completed()
    wait_until(lambda: not checker.check_rest(), "the sandbox to rest")
    assert checker.check_past() == []

    bare = submit("bare", f"echo up; until [ -e go ]; do sleep 0.1; done; {work}").wait_for_output(
        "up"
    )
    by_hand(sandbox, "deform", slice_of(sandbox.slices()[0]["owner"], "2x2x1"))
    (sandbox.work / "go").touch()
    bare.wait_completed()

    again = submit("again", f"({work}); echo up; ((SLURM_RESTART_COUNT)) || sleep infinity")
    sandbox.run("scontrol", "requeue", again.wait_for_output("up"))
    again.cut_requeue_delay()
    again.wait_completed()
    submit("lost", "exit 1").wait_ended()
    sandbox.emulator.configure(lag_seconds=3600)
    sandbox.fail("tpu0000")
    submit("heedless", job_script(sandbox, 0, crash_status=0)).wait_completed()
    sandbox.repair("tpu0000")
    submit("twice", f"({work}); {work}").wait_completed()
    ledger.jobs["forgotten"] = Submission(time=time.time() + 100)
    ledger.jobs["unsaved"] = Submission(time=time.time() + 108)
    ledger.controller_kills.append(time.time() + 110)
    by_hand(sandbox, "form", slice_of("stray", "2x2x1", first_host=8))
    sandbox.drain("tpu0009", "no reason")

    assert set(checker.check_past()) == {
        "a task of job bare ran unformed on tpu0000: []",
        "job again was restarted with no fault on its hosts",
        "job lost is lost: it is FAILED 1",
        "job heedless was not restarted after a task of it had crashed",
        "job twice was restarted with no fault on its hosts",
        "the script of job twice ran 2 times as restart 0",
        "job forgotten is lost: it is unknown to Slurm",
    }
    assert [each.partition(" [")[0] for each in checker.check_now()] == [
        "sound tpu0009 was drained: no reason"
    ]
    assert {"slice stray has leaked", "healthy tpu0009 is drained: no reason"} <= {
        objection.partition(" [")[0] for objection in checker.check_rest()
    }


def test_checker_objects_to_a_host_in_two_slices():
    slices = [slice_of("a", "2x2x2"), slice_of("b", "2x2x1", first_host=1)]
    assert list(overlapping_slices(slices)) == ["tpu0001 is in both slice a and slice b"]
