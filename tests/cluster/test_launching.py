"""What launchers and people at a shell do: nested jobs, a step for each host, counts of one."""

import os
import pty
import select
import shlex

import pytest

from harness import wait_until
from harness.jax import own_job_ids
from harness.paths import CHECKOUT
from harness.tasks import SHOW, SHOW_LINE, column, environments

EACH_HOST = "for host in $(scontrol show hostnames); do srun -N1 -n1 -w $host {} & done; wait"
JAX_SUM = """
import os, jax
from jax.experimental import multihost_utils
names = {"num_processes": "TPUSLICE_NUM_PROCESSES", "process_id": "TPUSLICE_PROCESS_ID"}
jax.distributed.initialize(**{k: int(os.environ[v]) for k, v in names.items() if v in os.environ})
print(f"processes: {len(multihost_utils.process_allgather(jax.process_index()))}", flush=True)
"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(slurm_conf=[own_job_ids()])


class Terminal:
    """A command on a pseudo-terminal."""

    def __init__(self, sandbox, *argv, env=None):
        self.master, slave = pty.openpty()
        self.process = sandbox.start(*argv, stdin=slave, stdout=slave, stderr=slave, env=env)
        os.close(slave)
        self.shown = ""

    def type(self, line):
        os.write(self.master, f"{line}\n".encode())

    def expect(self, text, count=1):
        def has_come():
            while select.select([self.master], [], [], 0)[0]:
                self.shown += os.read(self.master, 65536).decode().replace("\r", "")
            return self.shown.count(text) >= count

        try:
            wait_until(has_come, f"{text!r} {count}x")
        finally:
            print(self.shown)

    def leave(self):
        self.type("exit")
        wait_until(lambda: self.process.poll() is not None, "the shell to end")
        os.close(self.master)


def test_a_job_from_a_task_that_dropped_slurms_variables_inherits_nothing(sandbox):
    (sandbox.work / "child.sh").write_text(f"#!/bin/bash\nsrun {SHOW_LINE}\n")
    (sandbox.work / "launcher.sh").write_text(
        '[ "$TPU_WORKER_ID" = 1 ] || exit 0\n'
        "for name in ${!SLURM*}; do [ $name = SLURM_CONF ] || unset $name; done\n"
        "sbatch --parsable --tpu-topology=2x2x1 child.sh\n"
        "sbatch --parsable --partition=cpu child.sh\n"
    )
    parent = sandbox.sbatch("--tpu-topology=2x2x2", script="srun bash launcher.sh")
    children = [sandbox.job(word) for word in parent.wait_completed().output.split()]
    [on_tpu], [on_cpu] = (environments(child.wait_completed().output) for child in children)
    assert on_tpu["JAX_COORDINATOR_ADDRESS"].startswith("127.0.0.1:")
    assert on_tpu["JAX_COORDINATOR_BIND_ADDRESS"] == on_tpu["JAX_COORDINATOR_ADDRESS"]
    assert (on_tpu["TPU_WORKER_ID"], on_tpu["TPU_WORKER_HOSTNAMES"]) == ("0", "localhost")
    assert [name for name in on_cpu if name.startswith(("TPU", "JAX", "MEGASCALE"))] == []


def test_a_step_on_one_host_says_that_it_stands_alone(sandbox):
    script = EACH_HOST.format(SHOW_LINE)
    output = sandbox.sbatch("--tpu-topology=2x2x2", script=script).wait_completed().output
    assert column(environments(output), "TPU_TOPOLOGY") == ["2x2x1"] * 2
    assert output.count("so it is a 2x2x1 of its own; TPUSLICE_JOIN_STEPS=yes") == 2
    quiet = sandbox.sbatch("--tpu-topology=2x2x2", script="TPUSLICE_JOIN_STEPS=no srun -N1 true")
    assert quiet.wait_completed().output == ""
    wrong = sandbox.sbatch("--tpu-topology=2x2x2", script="TPUSLICE_JOIN_STEPS=all srun -N1 true")
    assert 'TPUSLICE_JOIN_STEPS is "all"; write yes or no' in wrong.wait_ended().output


@pytest.mark.parametrize("slices", [1, 2])
def test_a_step_for_each_host_gets_what_one_step_on_all_would(sandbox, slices):
    script = f"srun {SHOW_LINE}; echo APART; export TPUSLICE_JOIN_STEPS=yes\n"
    job = sandbox.sbatch(
        "--tpu-topology=2x2x2",
        f"--tpu-slices={slices}",
        script=script + EACH_HOST.format(SHOW_LINE),
    )
    together, apart = (
        sorted(environments(part), key=lambda task: task["SLURMD_NODENAME"])
        for part in job.wait_completed().output.split("APART")
    )
    assert len(apart) == 2 * slices
    for name in together[0]:
        if name.startswith(("TPU_", "MEGASCALE_")):
            assert column(apart, name) == column(together, name), name
    assert len(set(column(apart, "JAX_COORDINATOR_ADDRESS"))) == 1
    assert sorted(column(apart, "TPUSLICE_PROCESS_ID")) == [str(n) for n in range(2 * slices)]


@pytest.mark.conda
def test_jax_forms_one_runtime_from_a_step_for_each_host(sandbox, jax):
    script = EACH_HOST.format(shlex.join([str(jax.python), "-c", JAX_SUM]))
    env = {**jax.env, "TPUSLICE_JOIN_STEPS": "yes"}
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script, env=env)
    assert job.wait_completed().output.count("processes: 2") == 2


@pytest.mark.parametrize(
    ("counts", "n_tasks"),
    [
        (["--nodes=1"], 2),
        (["-n", "1"], 2),
        (["--nodes=1", "--ntasks=1", "--cpus-per-task=4"], 2),
        (["--nodes=1", "--ntasks-per-node=4"], 8),
        (["--nodes=1", "--ntasks=2"], 4),
    ],
)
def test_a_launchers_count_of_one_can_give_way_to_the_shape(sandbox, counts, n_tasks):
    options = ["--tpu-topology=2x2x2", *counts]
    refused = sandbox.run("sbatch", *options, "--wrap=true", check=False)
    assert "TPUSLICE_IGNORE_COUNTS=yes" in refused.stderr
    env = {"TPUSLICE_IGNORE_COUNTS": "yes"}
    job = sandbox.sbatch(*options, script=f"srun {SHOW_LINE}", env=env).wait_completed()
    assert column(environments(job.output), "TPU_TOPOLOGY") == ["2x2x2"] * n_tasks


def test_any_other_count_must_still_fit_the_shape(sandbox):
    command = ("sbatch", "--tpu-topology=2x2x4", "--nodes=3", "--wrap=true")
    refused = sandbox.run(*command, env={"TPUSLICE_IGNORE_COUNTS": "yes"}, check=False)
    assert "2x2x4 has 4 hosts, but --nodes=3" in refused.stderr


def test_a_shell_on_a_slice_says_how_to_reach_the_other_hosts(sandbox):
    shell = Terminal(sandbox, "srun", "--tpu-topology=2x2x2", "--pty", "bash", "--norc")
    shell.expect("`srun PROGRAM` runs on all of them")
    shell.type("echo own=$TPU_TOPOLOGY/$TPU_WORKER_HOSTNAMES")
    shell.expect("own=2x2x1/localhost")
    shell.type("srun sh -c 'echo all=$TPU_TOPOLOGY/$SLURM_NTASKS'; echo status=$?")
    shell.expect("all=2x2x2/2", 2)
    shell.expect("status=0")
    other = sandbox.queue()[0].hosts[1]
    shell.type(f"srun -N1 -n1 -w {other} --pty bash --norc; echo back=$?")
    shell.expect(f"this shell is on {other}")
    shell.type("exit")
    shell.expect("back=0")
    shell.leave()


def test_a_program_under_pty_still_has_the_whole_slice(sandbox):
    command = ("sh", "-c", "echo shape=$TPU_TOPOLOGY; read line || true")
    terminal = Terminal(sandbox, "srun", "--tpu-topology=2x2x2", "--pty", *command)
    terminal.expect("shape=2x2x2")
    terminal.leave()


@pytest.mark.conda
def test_jax_starts_in_a_shell_and_in_its_srun(sandbox, jax):
    (sandbox.work / "sum.py").write_text(JAX_SUM)
    shell = Terminal(
        sandbox, "srun", "--tpu-topology=2x2x2", "--pty", "bash", "--norc", env=jax.env
    )
    shell.expect("this shell is on")
    shell.type(f"{jax.python} sum.py; srun {jax.python} sum.py; echo status=$?")
    shell.expect("processes: 1")
    shell.expect("processes: 2", 2)
    shell.expect("status=0")
    shell.leave()


def test_a_shell_beside_a_running_job_leaves_it_alone(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script="srun sh -c 'echo up; sleep infinity'")
    host = job.wait_for_output("up", 2).hosts[1]
    beside = ("srun", f"--jobid={job}", "--overlap")
    shell = Terminal(sandbox, *beside, "-N1", "-n1", "-w", host, "--pty", "bash", "--norc")
    shell.expect(f"this shell is on {host}")
    shell.leave()
    hosts = column(environments(sandbox.output(*beside, *SHOW)), "SLURMD_NODENAME")
    assert (hosts, job.state, job["Restarts"]) == (job.hosts, "RUNNING", "0")


@pytest.mark.conda
def test_stacks_and_a_profile_are_taken_from_every_host(sandbox, jax):
    (sandbox.work / "train.py").write_text(
        "import time\ndef one_step():\n    time.sleep(1e6)\n"
        "print('up', flush=True)\nwhile True:\n    one_step()\n"
    )
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=f"srun {jax.python} train.py")
    job.wait_for_output("up", 2)
    path = f"{jax.python.parent}:{sandbox.env['PATH']}"
    script = CHECKOUT / "docs/examples/spy.sh"
    stacks = sandbox.output(script, job, "dump", env={"PATH": path})
    for host in job.hosts:
        assert f"{host}:     one_step (train.py" in stacks
    record = ("record", "--idle", "--duration=1", "--output=profile-HOST-PID.svg")
    sandbox.run(script, job, *record, env={"PATH": path})
    profiles = list(sandbox.work.glob("profile-*.svg"))
    assert len(profiles) == 2
    assert all("one_step" in profile.read_text() for profile in profiles)
