"""A job that is interrupted and cannot restart has failed, whatever its tasks returned."""

import pytest

from harness import wait_until
from harness.accounting import add_to_slurm_conf
from harness.trainer import PUBLISH, Trainer

SLICE = "--tpu-topology=2x2x2"
HET = ("--partition=cpu", ":", SLICE)
BATCH = ("sbatch", "--wait", "--no-requeue")
WORK = f"srun ./train; {PUBLISH}"
HET_WORK = f"srun --het-group=1 ./train; {PUBLISH}"
COMMANDS = {
    "sbatch": (*BATCH, SLICE, f"--wrap={WORK}"),
    "sbatch with B:": (
        *(*BATCH, SLICE, "--signal=B:USR1"),
        "--wrap=trap 'exit 0' USR1; srun ./train & wait",
    ),
    "array": (*BATCH, SLICE, "--array=5", f"--wrap={WORK}"),
    "het sbatch": (*BATCH, f"--wrap={HET_WORK}", *HET),
    "srun": ("srun", SLICE, "./train"),
    "het srun": ("srun", "--partition=cpu", "true", ":", SLICE, "./train"),
    "salloc": ("salloc", SLICE, "bash", "-c", WORK),
    "het salloc": ("salloc", *HET, "bash", "-c", HET_WORK),
}


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    sandbox = make_sandbox(tpuslice_conf=["Probation=0"])
    # sbatch --wait then asks often. slurmctld is not told, or it could purge a job as it completes.
    add_to_slurm_conf(sandbox, ["MinJobAge=15"])
    return sandbox


def start(sandbox, command):
    """The command's process, its trainer, its job, and the job that depends on that."""
    trainer = Trainer(sandbox)
    user = sandbox.start(*command, cwd=trainer.dir)
    trainer.wait_for_tasks(2)
    job = sandbox.job(min(int(job.id) for job in sandbox.queue()))
    after = sandbox.sbatch("--partition=cpu", f"--dependency=afterok:{job}", script="true")
    return user, trainer, job, after


def tpu_hosts(sandbox):
    return [host for host in sandbox.hosts if sandbox.node_states()[host] == "allocated"]


def assert_failed(user, trainer, job, after):
    assert job.wait_ended().state == "NODE_FAIL"
    wait_until(lambda: user.poll() is not None, "the command to return")
    assert user.returncode != 0
    wait_until(lambda: after["Reason"] == "DependencyNeverSatisfied", "its dependant to give up")
    assert trainer.published == []


@pytest.mark.parametrize("fault", ["preempting", "chip"])
@pytest.mark.parametrize("command", COMMANDS)
def test_it_ends_as_a_node_failure(sandbox, command, fault):
    user, trainer, job, after = start(sandbox, COMMANDS[command])
    sandbox.fail(tpu_hosts(sandbox)[1], fault)
    assert_failed(user, trainer, job, after)
    saved = fault == "preempting" and "B:" not in command
    assert trainer.checkpoints == (["6", "6"] if saved else [])


@pytest.mark.parametrize("victim", [0, 1], ids=["batch host", "worker"])
def test_so_does_one_whose_host_dies(sandbox, victim):
    user, trainer, job, after = start(sandbox, COMMANDS["sbatch"])
    sandbox.kill(job.hosts[victim])
    assert_failed(user, trainer, job, after)


def test_srun_says_why_it_fails_though_its_tasks_did_not(sandbox):
    user, _, job, _ = start(sandbox, COMMANDS["srun"])
    host = job.hosts[0]
    sandbox.fail(host, "preempting")
    assert f"tpuslice: job {job} was interrupted: " in user.communicate()[1]


def test_a_job_that_cannot_restart_is_not_moved(own_sandbox):
    sandbox = own_sandbox(cubes=2)
    trainer = Trainer(sandbox)
    options = ("--tpu-topology=4x4x4", "--tpu-health=healthy", "--tpu-regrow")
    user = sandbox.start("salloc", *options, "bash", "-c", WORK, cwd=trainer.dir)
    trainer.wait_for_tasks(16)
    (job,) = sandbox.queue()
    sandbox.emulator.set_cube(job.record["grant"]["slices"][0]["cubes"], degraded=True)
    wait_until(lambda: "degraded" in sandbox.node(job.hosts[0]).get("Extra", ""), "the watcher")
    (trainer.dir / "finish").touch()
    user.communicate()
    assert (user.returncode, trainer.published) == (0, ["20"])
