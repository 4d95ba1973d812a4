"""What slurmctld refuses, whoever sends it."""

import json

import pytest

from harness import BUILD


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=2, watch=False)


def refusal(sandbox, *argv, **run):
    before = sandbox.output("squeue", "-h", "-t", "all", "-o", "%i")
    result = sandbox.run(*argv, check=False, **run)
    assert result.returncode != 0
    assert sandbox.output("squeue", "-h", "-t", "all", "-o", "%i") == before
    [line] = [line for line in result.stderr.splitlines() if "tpuslice:" in line]
    return line


@pytest.mark.parametrize(
    ("shape", "mend"),
    [
        ("8x8", "4x4x4"),
        ("8x4x4", "did you mean 4x4x8"),
        ("3x3x3", "2x4x4"),
        ("0x4x4", "x4x4"),
        ("4x4x99999999999", "4x4x"),
        ("8x8x8", "the nearest that fits is --tpu-topology=4x4x8"),
        ("$(reboot)\x1b[2J", "as in 2x2x4"),
    ],
)
@pytest.mark.parametrize("spelling", ["--tpu-topology={}", "--comment=tpu-topology={}"])
def test_a_bad_shape_gets_one_line_with_the_nearest_request(sandbox, spelling, shape, mend):
    line = refusal(sandbox, "sbatch", spelling.format(shape), "--wrap=true")
    assert mend in line.split("tpuslice:")[1]
    assert "\x1b" not in line


def test_the_limit_on_a_comment_is_that_of_the_manual(sandbox):
    longest = "tpu-slices=1".ljust(1024 - len("tpu-topology=2x2x2")) + "tpu-topology=2x2x2"
    job = sandbox.sbatch(f"--comment={longest}", script="sleep 1d").wait_for("RUNNING")
    assert len(job.hosts) == 2
    too_long = sandbox.run("sbatch", f"--comment={longest} ", "--wrap=true", check=False)
    assert "too long" in too_long.stderr


@pytest.mark.smoke
@pytest.mark.parametrize("command", ["sbatch", "srun", "salloc"])
def test_a_launcher_that_always_asks_for_one_node_is_told_both_numbers(sandbox, command):
    program = "--wrap=true" if command == "sbatch" else "true"
    options = ["--nodes=1", "--ntasks-per-node=1", "--tpu-topology=2x2x4"]
    line = refusal(sandbox, command, *options, program)
    assert "2x2x4 has 4 hosts, but --nodes=1 was given" in line
    assert "--nodes=4" in line


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-N3"], "use --nodes=2 (2x2x2) or --nodes=4 (2x2x4)"),
        ([], "partition tpu has only TPU hosts"),
        (["--tpu-topology=2x2x1", "-p", "cpu"], "partition cpu has no TPU hosts"),
        (["--tpu-topology=2x2x1", "-p", "nowhere"], "no partition 'nowhere'"),
        (["--tpu-topology=2x2x4", "-n", "2"], "each needs a task"),
        (["--tpu-type=v5p-8"], "has no v5p"),
        (["--tpu-topology=4x4x4", "--exclude=tpu0000,tpu0016"], "--exclude leaves"),
        (["--tpu-topology=2x2x2", "--nodelist=tpu0001,tpu0002"], "--nodelist"),
        (["--tpu-topology=4x4x8", "--contiguous"], "drop --contiguous"),
        (["--tpu-topology=2x2x2", "--nodelist=cpu0"], "a host without TPUs"),
        (["--tpu-topology=2x2x1", "-m", "arbitrary", "-w", "tpu0000"], "drop --distribution"),
    ],
)
def test_what_can_never_run_is_refused(sandbox, options, cause):
    assert cause in refusal(sandbox, "sbatch", *options, "--wrap=true")


@pytest.mark.smoke
def test_a_list_of_node_counts_is_refused_but_a_range_is_not(sandbox):
    request = ("--tpu-topology=2x2x2", "--tpu-slices=1-20")
    result = sandbox.run("sbatch", *request, "--nodes=2,40", "--wrap=true", check=False)
    assert result.returncode != 0
    # Slurm 22.05 has no such lists.
    assert "takes no list" in result.stderr or "not a valid node count" in result.stderr
    assert len(sandbox.sbatch(*request, "--nodes=2-4").wait_running().hosts) == 4


@pytest.mark.parametrize(
    "settings",
    [
        ["NumTasks=16"],
        ["ReqNodeList=cpu0"],
        ["Comment=tpu-topology=2x2x4", "NumTasks=16"],
        ["Comment=tpu-topology=2x2x4", "TasksPerNode=1"],
        ["Comment=tpu-topology=2x2x4", "OverSubscribe=yes"],
        ["Comment=tpu-topology=2x2x4", "Contiguous=yes"],
    ],
    ids=" ".join,
)
def test_an_update_that_spoils_the_slice_is_refused_and_changes_nothing(sandbox, settings):
    job = sandbox.sbatch("--hold", "--tpu-topology=2x2x2", "--ntasks-per-node=2")
    before = job.record, job["NumNodes"], job["NumTasks"]
    assert sandbox.run("scontrol", "update", f"JobId={job}", *settings, check=False).returncode
    assert (job.record, job["NumNodes"], job["NumTasks"]) == before


def test_a_node_range_beside_a_new_shape_does_not_widen_it(sandbox):
    job = sandbox.sbatch("--hold", "--tpu-topology=2x2x1")
    sandbox.run("scontrol", "update", f"JobId={job}", "Comment=tpu-topology=2x2x4", "NumNodes=1-9")
    assert job["NumNodes"] in ("4", "4-4")


def test_a_huge_task_count_does_not_wrap_around_with_a_new_shape(sandbox):
    job = sandbox.sbatch("--hold", "--tpu-topology=2x2x1", "--overcommit", f"--ntasks={2**30}")
    sandbox.run("scontrol", "update", f"JobId={job}", "Comment=tpu-topology=2x2x4")
    assert int(job["NumTasks"]) >= 2**30


def test_tasks_per_node_without_spank_cannot_crash_the_controller(sandbox):
    options = ["--comment=tpu-topology=2x2x4", "--ntasks-per-node=2"]
    result = sandbox.run("srun", *options, "printenv", "SLURM_PROCID", check=False)
    assert len(result.stdout.split()) == 8 or "--nodes=4" in result.stderr
    short = ("--comment=tpu-topology=2x2x2", "--ntasks-per-node=2", "printenv", "SLURM_PROCID")
    result = sandbox.run("srun", *short, check=False)
    assert len(result.stdout.split()) == 4 or "--nodes=2" in result.stderr
    job = sandbox.sbatch(*options, script="srun printenv SLURM_PROCID")
    assert len(job.wait_completed().output.split()) == 8


@pytest.mark.parametrize(
    "forged",
    ["tpu-topology=3x3x3", "tpu-slices=-1", "%n%n\x01", "tpu-fallback=" + "2x2x1," * 9000],
    ids=["illegal", "negative", "garbled", "endless"],
)
def test_a_forged_request_that_skips_spank_is_refused(sandbox, forged):
    assert refusal(
        sandbox, BUILD / "tests/submitter", f"TPUSLICE_REQUEST={forged}", input="tpu 1 5"
    )
    assert set(sandbox.node_states().values()) == {"idle"}


def test_an_admin_comment_cannot_replace_the_record(sandbox):
    job = sandbox.sbatch("--hold", "--tpu-topology=2x2x2")
    record = job.record
    forged = json.dumps({"site": 1, "tpuslice": {**record, "host_chips": 8}})
    sandbox.run("scontrol", "update", f"JobId={job}", f"AdminComment={forged}")
    assert json.loads(job["AdminComment"]) == {"site": 1, "tpuslice": record}
