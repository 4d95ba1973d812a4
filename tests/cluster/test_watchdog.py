"""Hangs are noticed on the hosts, and work of any kind is left alone."""

import pytest

from harness import wait_until
from harness.attempts import attempts, story

WATCHED = ("--tpu-topology=2x2x2", "--tpu-watchdog=3")
LAST_RANK = "[[ $SLURM_PROCID == 1 ]] || exec sleep 9; for i in {1..9}; do sleep 1; %s; done"


def probes(job):
    """How many steps the job has had beside its own."""
    job.wait_for_output("next step ")
    return int(job.output.split("next step ")[1].split()[0]) - 1


def test_a_hung_job_fails_and_frees_its_slice(sandbox, ordinary_user):
    job = sandbox.sbatch(
        *WATCHED, script="srun sh -c 'echo up; sleep infinity'; echo went on", user=ordinary_user
    )
    assert job.wait_ended().state == "FAILED"
    assert job["ExitCode"] == "124:0"
    assert "is hung: no output or heartbeat for 3 s" in job.output
    assert "went on" not in job.output
    assert story(job) == [("2x2x2", "hang")]
    assert attempts(job)[0]["hung_seconds"] >= 3
    wait_until(lambda: not sandbox.slices(), "the slice to go")


def test_an_srun_job_and_a_script_without_steps_are_watched_too(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x1", "--tpu-watchdog=2s", script="sleep infinity")
    result = sandbox.run("srun", *WATCHED, "sleep", "infinity", check=False)
    assert result.returncode != 0
    assert "no output or heartbeat for 3 s" in result.stderr
    assert story(job.wait_ended()) == [("2x2x1", "hang")]


def test_any_sign_of_work_on_any_host_keeps_the_job(sandbox, ordinary_user):
    ways = {
        "output": ("", "echo work"),
        "heartbeat": ("", "touch $TPUSLICE_HEARTBEAT"),
        "own file": ("--output=rank%t.%j.log", "echo work"),
        "written by slurmstepd": ("--label --output=rank%t.%j.log", "echo work >&2"),
        "thrown away by srun": ("--output=/dev/null --label", "echo work"),
        "redirected": ("", "exec >>own.$SLURM_JOB_ID; echo work"),
    }
    jobs = {
        way: sandbox.sbatch(
            *WATCHED, script=f"srun {options} bash -c '{LAST_RANK % work}'", user=ordinary_user
        )
        for way, (options, work) in ways.items()
    }
    ends = {way: story(job.wait_ended()) for way, job in jobs.items()}
    assert ends == {way: [("2x2x2", "completed")] for way in ways}


def test_silence_below_the_time_is_not_touched_and_asks_nobody(sandbox):
    job = sandbox.sbatch(
        "--tpu-topology=2x2x4",
        "--tpu-watchdog=14",
        script="""
            srun sh -c 'sleep 8; [ $SLURM_PROCID != 0 ] || echo compiled; sleep 8'
            srun -N1 sh -c 'echo next step $SLURM_STEP_ID'
        """,
    )
    assert probes(job) == 0
    job.wait_completed()


def test_time_spent_suspended_is_no_silence(sandbox):
    job = sandbox.sbatch(
        *WATCHED, script="srun sh -c 'until [ -e go.$SLURM_JOB_ID ]; do echo up; sleep 1; done'"
    )
    job.wait_for_output("up", 2)
    sandbox.run("scontrol", "suspend", job)
    witness = sandbox.sbatch("--partition=cpu", script="sleep 7")
    witness.wait_completed()
    sandbox.run("scontrol", "resume", job)
    job.wait_for_output("up", job.output.count("up") + 6)
    (sandbox.work / f"go.{job}").touch()
    assert story(job.wait_completed()) == [("2x2x2", "completed")]


def test_the_sites_default_is_for_batch_jobs_that_say_nothing(own_sandbox):
    sandbox = own_sandbox(tpuslice_conf=["DefaultWatchdog=2"])
    shape = "--tpu-topology=2x2x1"
    silent = sandbox.sbatch(shape, script="sleep infinity")
    exempt = sandbox.sbatch(shape, "--tpu-watchdog=none", script="sleep 6")
    sandbox.run("srun", shape, "sleep", "6")
    assert story(silent.wait_ended()) == [("2x2x1", "hang")]
    exempt.wait_completed()


TRAINING = """
import os, sys, time
import jax
from jax.experimental.multihost_utils import sync_global_devices

def misbehave(when):
    first = os.environ.get("SLURM_RESTART_COUNT", "0") == "0"
    if first and os.environ["SLURM_PROCID"] == "1" and sys.argv[1].endswith(when):
        if sys.argv[1].startswith("raise"):
            raise RuntimeError("a bug")
        time.sleep(1e6)

misbehave("start")
jax.distributed.initialize()
for step in range(6):
    print(f"step {step}", flush=True)
    misbehave(f"step{step}")
    sync_global_devices(str(step))
"""


@pytest.mark.conda
@pytest.mark.parametrize(
    ("trouble", "cause"),
    [("raise-start", "crash"), ("raise-step3", "hang"), ("sleep-step3", "hang")],
)
def test_a_jax_rank_that_raises_or_sleeps_costs_a_restart_in_place(sandbox, jax, trouble, cause):
    (sandbox.work / "train.py").write_text(TRAINING)
    job = sandbox.sbatch(
        "--tpu-topology=2x2x2",
        "--tpu-watchdog=20",
        "--tpu-max-restarts=1",
        script=f"srun {jax.python} train.py {trouble}",
        env=jax.env,
    )
    assert story(job.wait_completed()) == [("2x2x2", cause), ("2x2x2", "completed")]
    if cause == "hang":
        assert f"rank 0 on {job.hosts[0]}:" in job.output
        assert "sync_global_devices (" in job.output
    if trouble == "sleep-step3":
        assert "misbehave (train.py:11)" in job.output


@pytest.mark.conda
def test_equal_stacks_are_grouped_and_the_odd_rank_is_named(sandbox, jax):
    program = """
import os, time
def load_data(): time.sleep(1e6)
def all_reduce(): time.sleep(1e6)
load_data() if os.environ["SLURM_PROCID"] == "2" else all_reduce()
"""
    (sandbox.work / "odd.py").write_text(program)
    job = sandbox.sbatch(
        "--tpu-topology=2x2x4", "--tpu-watchdog=3", script=f"srun {jax.python} odd.py"
    )
    hosts = job.wait_ended().hosts
    odd, others = job.output.split("\nrank")[1:3]
    assert odd.startswith(f" 2 on {hosts[2]}:") and "load_data (odd.py:3)" in odd
    assert others.startswith("s [0-1,3] on ") and others.count("all_reduce (odd.py:4)") == 1
    assert f"rank 2 on {hosts[2]} stands out" in attempts(job)[0]["detail"]


def test_it_goes_on_without_py_spy(sandbox):
    job = sandbox.sbatch(
        *WATCHED,
        script="PATH=/usr/bin $(which srun) /usr/bin/python3 -c 'import time; time.sleep(999)'",
    )
    assert story(job.wait_ended()) == [("2x2x2", "hang")]
    assert "py-spy is not on the PATH" in job.output


def test_another_users_file_in_the_heartbeats_place_changes_nothing(sandbox, ordinary_user):
    options = ("--tpu-topology=2x2x1", "--nodelist=tpu0009")
    path = sandbox.output("srun", *options, "printenv", "TPUSLICE_HEARTBEAT", user=ordinary_user)
    sandbox.run("sh", "-c", 'rm -f "$0"; mkdir -p "$0/planted"', path)
    job = sandbox.sbatch(*options, "--tpu-watchdog=2", user=ordinary_user)
    assert story(job.wait_ended()) == [("2x2x1", "hang")]


def test_a_later_component_of_a_heterogeneous_job_is_watched(sandbox):
    job = sandbox.sbatch(
        "--partition=cpu", ":", *WATCHED, script="srun --het-group=1 sleep infinity"
    )
    wait_until(lambda: not sandbox.queue(), "the job to end")
    assert story(sandbox.job(int(job.id) + 1)) == [("2x2x2", "hang")]
