"""The --tpu-* options of sbatch, srun and salloc, and where they must not reach."""

import pytest

from harness import wait_until
from harness.tasks import SHOW, SHOW_LINE, column, environments, run_tasks

STEP = f"srun {SHOW_LINE}"
OPTIONS = ("topology", "type", "slices", "fallback", "regrow", "health", "framework")


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(watch=False)


def tasks_of(job):
    return environments(job.wait_completed().output)


def assert_whole_slice(tasks, topology, n_hosts):
    hosts = column(tasks, "SLURMD_NODENAME")
    assert len(set(hosts)) == n_hosts
    assert column(tasks, "TPU_TOPOLOGY") == [topology] * n_hosts
    assert column(tasks, "TPU_WORKER_HOSTNAMES") == [",".join(hosts)] * n_hosts
    assert column(tasks, "TPU_WORKER_ID") == [str(worker) for worker in range(n_hosts)]


def tpu_variables(task):
    """But for those that Slurm has labelled with the component that they belong to."""
    ours = ("TPU", "MEGASCALE", "JAX_COORDINATOR")
    return [name for name in task if name.startswith(ours) and "_GROUP_" not in name]


@pytest.mark.parametrize("command", ["sbatch", "srun", "salloc"])
def test_help_shows_every_option(sandbox, command):
    text = sandbox.output(command, "--help")
    assert [option for option in OPTIONS if f"--tpu-{option}" not in text] == []


@pytest.mark.parametrize("command", ["sbatch", "srun", "salloc"])
def test_a_bad_request_is_refused_in_one_line(sandbox, command):
    twin = f"{command.upper()}_TPU_SLICES"
    for options, env, words in [
        (["--tpu-topology=8x4x4"], {}, "did you mean 4x4x8?"),
        (["--tpu-topology=4x4x99999999999"], {}, "did you mean 4x4x256?"),
        (["--tpu-type=tpu7x", "--tpu-topology=8x8"], {}, "did you mean 4x4x4?"),
        (["--tpu-topology=2x2x1"], {twin: "3-2"}, f"{twin}: --tpu-slices: the range runs"),
    ]:
        program = "--wrap=true" if command == "sbatch" else "true"
        result = sandbox.run(command, *options, program, env=env, check=False)
        assert result.returncode == 1
        [line] = result.stderr.splitlines()
        assert words in line
    assert sandbox.queue() == []


@pytest.mark.smoke
def test_every_way_of_asking_gives_the_same_slice(sandbox):
    option = "--tpu-topology=2x2x2"
    jobs = [
        sandbox.sbatch(option, script=STEP),
        sandbox.sbatch(script=f"#SBATCH {option}\n{STEP}"),
        sandbox.sbatch(script=STEP, env={"SBATCH_TPU_TOPOLOGY": "2 × 2 X 2"}),
        sandbox.sbatch("--comment=tpu-topology=2x2x2", script=STEP),
        sandbox.sbatch("--tpu-type=tpu7x-16", script=STEP),
    ]
    commands = [
        sandbox.start("srun", option, *SHOW),
        sandbox.start("srun", *SHOW, env={"SRUN_TPU_TOPOLOGY": "2x2x2"}),
        sandbox.start("salloc", option, "srun", *SHOW),
        sandbox.start("salloc", "srun", *SHOW, env={"SALLOC_TPU_TOPOLOGY": "2x2x2"}),
    ]
    results = [tasks_of(job) for job in jobs]
    results += [environments(command.communicate()[0]) for command in commands]
    for tasks in results:
        assert_whole_slice(tasks, "2x2x2", 2)
        assert column(tasks, "TPU_ACCELERATOR_TYPE") == ["tpu7x-16"] * 2


def test_any_option_beats_a_twin(sandbox):
    for option, twin in [
        ("--tpu-topology=2x2x2", {"SBATCH_TPU_TOPOLOGY": "nonsense"}),
        ("--tpu-type=tpu7x-16", {"SBATCH_TPU_TOPOLOGY": "2x2x4"}),
        ("--tpu-topology=2x2x2", {"SBATCH_TPU_TYPE": "tpu7x-128"}),
    ]:
        job = sandbox.sbatch("--hold", script=f"#SBATCH {option}\ntrue", env=twin)
        assert "tpu-topology=2x2x2" in job.record["request"]


def test_the_environment_survives_a_narrow_export(sandbox):
    # Such a script does not inherit the sandbox's PATH.
    script = f". {sandbox.dir / 'env'}\n{STEP}"
    jobs = [
        sandbox.sbatch("--tpu-topology=2x2x4", f"--export={kept}", script=script)
        for kept in ("NONE", "A=1")
    ]
    for job in jobs:
        tasks = tasks_of(job)
        assert_whole_slice(tasks, "2x2x4", 4)
        assert column(tasks, "TPU_HOST_BOUNDS") == ["1,1,4"] * 4
        assert column(tasks, "TPUSLICE_REQUESTED_TOPOLOGY") == ["2x2x4"] * 4


@pytest.mark.smoke
def test_tasks_per_node_needs_no_node_count(sandbox):
    options = ("--tpu-topology=2x2x4", "--ntasks-per-node=2")
    job = sandbox.sbatch(*options, script=STEP)
    for tasks in [
        run_tasks(sandbox, *options),
        environments(sandbox.output("salloc", *options, "srun", *SHOW)),
        tasks_of(job),
    ]:
        assert column(tasks, "TPU_WORKER_ID") == list("00112233")


def test_tasks_per_node_with_a_range_of_slices(sandbox):
    options = ("--tpu-topology=2x2x2", "--tpu-slices=1-2", "--ntasks-per-node=2")
    tasks = environments(sandbox.output("salloc", *options, "srun", *SHOW))
    assert column(tasks, "TPU_VISIBLE_CHIPS") == ["0,1", "2,3"] * 4
    assert "use sbatch or salloc" in sandbox.run("srun", *options, "true", check=False).stderr


def test_a_node_count_of_the_users_own_is_still_judged(sandbox):
    options = ("--nodes=1", "--ntasks-per-node=1", "--tpu-topology=2x2x4")
    result = sandbox.run("srun", *options, "true", check=False)
    assert result.returncode != 0
    assert "4 hosts" in result.stderr


def test_an_option_stays_in_its_component(sandbox):
    tpu, cpu = ["--tpu-topology=2x2x2"], ["--partition=cpu", "--nodes=1"]
    both = f"srun --het-group=0,1 {SHOW_LINE}"
    in_script = f"#SBATCH {tpu[0]}\n#SBATCH hetjob\n#SBATCH {' '.join(cpu)}\n{both}"
    jobs = [
        sandbox.sbatch(script=in_script),
        sandbox.sbatch(*cpu, ":", *tpu, script=both),
        sandbox.sbatch(":", *cpu, script=both, env={"SBATCH_TPU_TOPOLOGY": "2x2x2"}),
    ]
    outputs = [
        sandbox.output("srun", *tpu, ":", *cpu, *SHOW),
        sandbox.output("salloc", *tpu, ":", *cpu, "bash", "-c", both),
    ]
    for job in jobs:
        log = sandbox.work / f"slurm-{job}.out"
        wait_until(lambda log=log: log.exists() and log.read_text().count(" cpus=") == 3, str(log))
        outputs.append(log.read_text())
    for output in outputs:
        tasks = environments(output)
        [on_cpu] = [task for task in tasks if task["SLURMD_NODENAME"].startswith("cpu")]
        assert tpu_variables(on_cpu) == []
        assert_whole_slice([task for task in tasks if task is not on_cpu], "2x2x2", 2)


def test_a_nested_job_does_not_inherit_the_slice(sandbox):
    (sandbox.work / "child").write_text(f"#!/bin/bash\n{STEP}\n")
    submit = "sbatch --parsable --partition=cpu child\nsbatch --parsable --tpu-type=tpu7x-16 child"
    from_task = f"srun -n4 --ntasks-per-node=1 bash -c '[ $SLURM_PROCID != 0 ] || {{ {submit}; }}'"
    parent = sandbox.sbatch(
        "--ntasks-per-node=2",
        "--tpu-framework=torch-xla",
        script=f"{submit}\n{from_task}",
        env={"SBATCH_TPU_TOPOLOGY": "2x2x4"},
    )
    children = [sandbox.job(job_id) for job_id in parent.wait_completed().output.split()]
    assert len(children) == 4
    for on_cpu, on_tpu in (children[:2], children[2:]):
        [task] = tasks_of(on_cpu)
        assert (on_cpu.record, tpu_variables(task)) == ({}, [])
        tasks = tasks_of(on_tpu)
        assert_whole_slice(tasks, "2x2x2", 2)
        assert column(tasks, "PJRT_DEVICE") == [None, None]


def test_the_arguments_of_the_program_are_not_sruns(sandbox):
    request = ("--tpu-topology=2x2x1", "--tpu-slices=1-2")
    lines = sandbox.output("srun", *request, "echo", "--ntasks-per-node=4").splitlines()
    assert set(lines) == {"--ntasks-per-node=4"}


def test_tasks_per_node_on_a_host_of_eight_chips(own_sandbox):
    sandbox = own_sandbox(watch=False)
    host = sandbox.output("sinfo", "--noheader", "--Node", "--partition=cpu", "-o%N").split()[0]
    with sandbox.tpuslice_settings(
        "CheckHosts=no BindTasks=no",
        "Pod=eight Generation=v6e Fabric=static ChipsPerHost=8",
        f"Slice=s Pod=eight Topology=2x4 Nodes={host}",
    ):
        sandbox.restart("slurmctld")
        options = ("--partition=cpu", "--tpu-topology=2x4", "--ntasks-per-node=8", "--overcommit")
        ranks = sandbox.output("srun", *options, "printenv", "SLURM_PROCID").split()
        assert sorted(ranks) == list("01234567")


@pytest.mark.parametrize("comment", ['{"checked_by":"tpuslice"}', '{"tpuslice":{"seen":true}}'])
def test_a_cpu_job_runs_whatever_its_admin_comment_says_of_tpuslice(sandbox, comment):
    job = sandbox.sbatch("--partition=cpu", "--hold", script="true")
    sandbox.run("scontrol", "update", f"JobId={job}", f"AdminComment={comment}")
    sandbox.run("scontrol", "release", job)
    assert job.wait_completed()["AdminComment"].strip() == comment
