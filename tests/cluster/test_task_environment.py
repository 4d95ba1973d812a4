"""What the tasks of a step are told, however the step is laid out."""

import json
import os
import pwd
import resource

import pytest

from harness import wait_until
from harness.tasks import SHOW, SHOW_LINE, column, environments, run_tasks

STRAY = {"MEGASCALE_NUM_SLICES": "3", "TPU_HOST_BOUNDS": "9,9,9", "TPU_VISIBLE_CHIPS": "3"}


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """As text, c0-h10-tpu sorts before c0-h8-tpu."""
    return make_sandbox(
        watch=False,
        host_format="c{cube}-h{host}-tpu",
        slurm_conf=["PropagateResourceLimits=MEMLOCK"],
    )


def allocate(sandbox, *options):
    """Returns the job, and the option that starts a step in it."""
    job = sandbox.sbatch(*options, script="echo started; sleep infinity")
    return job.wait_for_output("started"), f"--jobid={job}"


def test_ids_host_list_and_coordinator_agree_whatever_the_names(sandbox):
    _, step = allocate(sandbox, "--tpu-topology=4x4x4")
    tasks = run_tasks(sandbox, step, "-n16", env=STRAY)
    for task in tasks:
        assert task["TPU_WORKER_HOSTNAMES"].split(",") == sandbox.hosts
        assert sandbox.hosts[int(task["TPU_WORKER_ID"])] == task["SLURMD_NODENAME"]
        assert (task["TPU_HOST_BOUNDS"], task["MEGASCALE_NUM_SLICES"]) == ("2,2,4", "1")
        assert "TPU_VISIBLE_CHIPS" not in task
        assert not [name for name in task if name.startswith("SLURM_TPUSLICE_GRANT")]
    assert len(set(column(tasks, "JAX_COORDINATOR_ADDRESS"))) == 1


def test_the_coordinator_is_task_zeros_address_with_a_port_for_each_step(sandbox):
    job, step = allocate(sandbox, "--tpu-topology=2x2x2")
    first, second = job.hosts
    usual = sandbox.node(second)["NodeAddr"]

    def coordinator(*options, **run):
        [address] = set(
            column(run_tasks(sandbox, step, *options, **run), "JAX_COORDINATOR_ADDRESS")
        )
        return address.split(":")

    # Another spelling of the same address tells the two hosts apart.
    respelt = usual.replace(".0.", ".00.", 1)
    sandbox.run("scontrol", "update", f"NodeName={second}", f"NodeAddr={respelt}")
    in_order = coordinator("-n2")
    backwards = coordinator("-n2", "--distribution=arbitrary", f"--nodelist={second},{first}")
    assert (in_order[0], backwards[0]) == (usual, respelt)
    sandbox.run("scontrol", "update", f"NodeName={second}", f"NodeAddr={usual}")
    assert in_order[1] != backwards[1]
    assert coordinator("-n2", env={"JAX_COORDINATOR_PORT": "5000"}) == [usual, "5000"]
    assert coordinator("-n2", env={"JAX_COORDINATOR_ADDRESS": "mine:1"}) == ["mine", "1"]


def test_one_host_of_a_slice_runs_alone(sandbox):
    steps = f"{SHOW_LINE}\nsrun -N1 -n1 {SHOW_LINE}"
    output = sandbox.sbatch("--tpu-topology=2x2x4", script=steps, env=STRAY).wait_completed().output
    tasks = environments(output)
    assert column(tasks, "TPU_TOPOLOGY") == ["2x2x4", "2x2x1"]
    for task in tasks:
        assert (task["TPU_WORKER_HOSTNAMES"], task["TPU_WORKER_ID"]) == ("localhost", "0")
        assert (task["TPU_HOST_BOUNDS"], task["MEGASCALE_NUM_SLICES"]) == ("1,1,1", "1")


def test_several_hosts_that_are_no_slice_are_refused(sandbox):
    _, step = allocate(sandbox, "--tpu-topology=2x2x4")
    refused = sandbox.run("srun", step, "-N2", "-n2", "echo", "ran", check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "covers only part of a slice" in refused.stderr
    assert len(run_tasks(sandbox, step, "-N2", "-n2", "--tpu-framework=none")) == 2


def test_tasks_of_one_host_share_out_its_chips(sandbox):
    _, step = allocate(sandbox, "--tpu-topology=2x2x2")
    for per_host, chips in {1: [None], 2: ["0,1", "2,3"], 4: [*"0123"], 8: [*"01234567"]}.items():
        tasks = run_tasks(sandbox, step, f"-n{2 * per_host}")
        assert column(tasks, "TPU_VISIBLE_CHIPS") == chips * 2

    refused = sandbox.run("srun", step, "-n6", "-K0", *SHOW, check=False)
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.count("3 tasks cannot share a host's 4 chips") == 1
    assert len(run_tasks(sandbox, step, "-n6", "--tpu-framework=none")) == 6


def test_tasks_are_bound_next_to_their_chips(sandbox):
    cpus = [str(cpu) for cpu in sorted(os.sched_getaffinity(0))]
    if len(cpus) < 2:
        pytest.skip("needs two CPUs")
    low, high = " ".join(cpus[: len(cpus) // 2]), " ".join(cpus[len(cpus) // 2 :])
    _, step = allocate(sandbox, "--tpu-topology=2x2x1")
    assert column(run_tasks(sandbox, step, "-n1"), "cpus") == [" ".join(cpus)]
    assert column(run_tasks(sandbox, step, "-n4"), "cpus") == [low, low, high, high]


def test_steps_span_all_slices_or_one(sandbox):
    job, step = allocate(sandbox, "--tpu-topology=2x2x2", "--tpu-slices=2")
    slices = [sandbox.expand(granted["hosts"]) for granted in job.record["grant"]["slices"]]
    for task in run_tasks(sandbox, step, "-n4"):
        own = slices[int(task["MEGASCALE_SLICE_ID"])]
        assert own[int(task["TPU_WORKER_ID"])] == task["SLURMD_NODENAME"]
        assert task["TPU_WORKER_HOSTNAMES"] == ",".join(own)
        assert task["MEGASCALE_NUM_SLICES"] == "2"
        assert task["MEGASCALE_COORDINATOR_ADDRESS"] == slices[0][0]
    tasks = run_tasks(sandbox, step, "-N2", f"--nodelist={','.join(slices[1])}")
    assert column(tasks, "MEGASCALE_SLICE_ID") == ["0", "0"]
    assert column(tasks, "TPU_TOPOLOGY") == ["2x2x2", "2x2x2"]


def test_a_refused_step_leaves_the_job_usable(sandbox):
    job, step = allocate(sandbox, "--tpu-topology=2x2x2")
    refused = sandbox.run("srun", step, "--tpu-topology=2x2x4", "true", check=False)
    assert refused.returncode == 1
    assert f"job {job} has 2x2x2" in refused.stderr
    assert len(run_tasks(sandbox, step, "-n2", "--tpu-topology=2x2x2")) == 2


def test_a_forged_grant_fails_its_task_and_drains_nothing(sandbox):
    job, step = allocate(sandbox, "--tpu-topology=2x2x1")
    without_plugin = sandbox.work / "slurm.conf"
    without_plugin.write_text(f"Include {sandbox.dir / 'slurm.conf'}\n")
    [host], genuine = job.hosts, job["AdminComment"]
    for grant in [
        "garbage",
        genuine[:-9],
        genuine.replace(host, "elsewhere"),
        genuine.replace(host, "h[0-99999999999]"),
        genuine.replace("2x2x1", "256x256x256"),
    ]:
        env = {"SLURM_CONF": str(without_plugin), f"SLURM_TPUSLICE_GRANT_{job}": grant}
        result = sandbox.run("srun", step, "echo", "ran", env=env, check=False)
        assert (result.returncode, result.stdout) == (1, "")
        assert "the grant that came with this step is not valid" in result.stderr
    assert len(run_tasks(sandbox, step)) == 1
    job.cancel()
    wait_until(lambda: set(sandbox.node_states().values()) == {"idle"}, "idle hosts")


def test_each_user_gets_a_private_compilation_cache(sandbox, ordinary_user):
    top = sandbox.work / "caches"
    top.mkdir()
    top.chmod(0o1777)

    def cache_of(setting, **run):
        with sandbox.tpuslice_settings(f"CompilationCache={setting}"):
            result = sandbox.run("srun", "--tpu-topology=2x2x1", *SHOW, user=ordinary_user, **run)
        return environments(result.stdout)[0].get("JAX_COMPILATION_CACHE_DIR"), result.stderr

    assert cache_of(top)[0] == str(top / ordinary_user)
    made = (top / ordinary_user).stat()
    assert (made.st_uid, made.st_mode & 0o777) == (pwd.getpwnam(ordinary_user).pw_uid, 0o700)
    assert cache_of("gs://bucket/%u/jax")[0] == f"gs://bucket/{ordinary_user}/jax"
    assert cache_of(top, env={"JAX_COMPILATION_CACHE_DIR": "/mine"})[0] == "/mine"

    (top / f"{ordinary_user}.planted").symlink_to(top / ordinary_user)
    directory, messages = cache_of(top / "%u.planted")
    assert directory is None
    assert "there is no compilation cache" in messages


def test_the_submitters_limit_on_locked_memory_stays_behind(sandbox):
    """Field case 41."""
    hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
    if 0 <= hard <= 64 * 1024:
        pytest.skip("this machine allows no more")
    most = sandbox.output("sh", "-c", "ulimit -Hl")

    def submit(command):
        return sandbox.output("sh", "-c", f"ulimit -Sl 64; {command}")

    show = "sh -c 'ulimit -l'"
    assert submit(f"srun --partition=cpu {show}") == "64"
    assert submit(f"srun --tpu-topology=2x2x1 {show}") == most
    assert submit(f"srun --tpu-topology=2x2x1 --propagate=MEMLOCK {show}") == "64"
    submit(f'sbatch --tpu-topology=2x2x1 -o locked --wrap "ulimit -l; srun {show}"')
    wait_until(lambda: not sandbox.queue(), "the batch job")
    assert (sandbox.work / "locked").read_text().split() == [most, most]


def test_each_task_gets_the_chip_agent_that_its_slurmd_was_given(sandbox):
    name, host = "VBAR_CONTROL_SERVICE_URL", sandbox.hosts[0]
    url = f"unix://{sandbox.work}/vbar.sock"
    record = sandbox.dir / f"run/{host}.json"
    slurmd = json.loads(record.read_text())
    slurmd["env"][name] = url
    record.write_text(json.dumps(slurmd))
    started = sandbox.log(host).count("slurmd started on")
    sandbox.restart(host)
    wait_until(lambda: sandbox.log(host).count("slurmd started on") > started, "the new slurmd")

    show = f"echo $SLURMD_NODENAME=${name}"
    script = f"{show}; srun --export=ALL sh -c '{show}' | sort"
    job = sandbox.sbatch("--tpu-topology=2x2x2", f"--nodelist={host}", script=script)
    expected = [f"{host}={url}", f"{host}={url}", f"{sandbox.hosts[1]}="]
    assert job.wait_completed().output.split() == expected
    step = ("srun", "--tpu-topology=2x2x1", f"--nodelist={host}", "printenv", name)
    assert sandbox.output(*step, env={name: "127.0.0.1:1"}) == url


def test_pytorch_gets_the_layouts_that_it_can_use(sandbox):
    job, step = allocate(sandbox, "--tpu-topology=2x2x2", "--tpu-framework=torch-tpu")
    show = ("sh", "-c", "echo $RANK/$WORLD_SIZE $MASTER_ADDR $TORCH_TPU_TOPOLOGY")
    lines = sandbox.output("srun", step, "-n16", *show).splitlines()
    assert sorted(lines) == sorted(f"{rank}/16 {job.hosts[0]} 2,2,2,2" for rank in range(16))

    refused = sandbox.run(
        "srun", step, "-n8", "-K0", "--tpu-framework=torch-xla", *show, check=False
    )
    assert (refused.returncode, refused.stdout) == (1, "")
    assert refused.stderr.count("PyTorch/XLA takes one task on each host") == 1
