"""No line after an interrupted step runs, and the job that restarts finishes its work once."""

import pytest

from harness import wait_until
from harness.attempts import story
from harness.trainer import PUBLISH, Trainer

HEAD = ("--partition=cpu", ":")
# The options before the slice's, and how a step reaches the slice.
KINDS = {
    "batch": ((), "srun"),
    "array": (("--array=3",), "srun"),
    "het": (HEAD, "srun --het-group=1"),
}
SCRIPTS = {
    "plain": f"set -e; srun ./train; {PUBLISH}",
    "traps": f"trap 'echo x >>published' TERM; trap '{PUBLISH}' EXIT; srun ./train & wait",
    "subshell": f"(trap : TERM; srun ./train; {PUBLISH}) & wait",
    "inner script": f"timeout 1h bash -c 'srun ./train | cat; {PUBLISH}'",
    "polling": f"srun ./train & until [[ -e ckpt.0 ]]; do sleep 0.1; done; wait; {PUBLISH}",
    "python": f"#!/usr/bin/python3\nimport os\nos.system('srun ./train')\nos.system('{PUBLISH}')",
    "no step": f"trap : TERM; ./train; {PUBLISH}",
}


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """With this CheckpointTime, a move ends only because the checkpoint has been written."""
    settings = ["Probation=0", "CheckpointTime=1h", "FallbackAfter=0"]
    return make_sandbox(cubes=2, tpuslice_conf=settings)


def slice_of(job, kind):
    return job.sandbox.job(f"{job}+1") if kind == "het" else job


def submit(sandbox, kind, *options, first=""):
    before, srun = KINDS[kind]
    trainer = Trainer(sandbox)
    script = f"set -e; {first}\n{srun} ./train; {PUBLISH}"
    return sandbox.sbatch(*before, *options, script=script, cwd=trainer.dir), trainer


def assert_published_once(job, trainer):
    job.wait_completed()
    assert trainer.published == ["20"]
    assert "resumed from 6" in job.output


@pytest.mark.parametrize("fault", ["preempting", "chip"])
def test_no_style_of_script_runs_on(sandbox, fault):
    runs = {}
    for style, script in SCRIPTS.items():
        trainer = Trainer(sandbox)
        job = sandbox.sbatch("--tpu-topology=2x2x1", script=script, cwd=trainer.dir)
        runs[style] = job, trainer
    for job, trainer in runs.values():
        trainer.wait_for_tasks(1)
        sandbox.fail(job.hosts[0], fault)
    for job, _ in runs.values():
        job.wait_completed()
    assert {style: run[1].published for style, run in runs.items()} == {s: ["20"] for s in runs}
    resumed = {style for style, (job, _) in runs.items() if "resumed from 6" in job.output}
    assert resumed == (set(runs) if fault == "preempting" else set())


@pytest.mark.parametrize("script", ["exec srun ./train", "exec python3 train.py"])
def test_a_script_that_became_its_program_still_saves(sandbox, script):
    trainer = Trainer(sandbox)
    (trainer.dir / "train.py").write_text(
        "import signal, subprocess\n"
        "signal.signal(signal.SIGTERM, lambda *_: None)\n"
        "subprocess.run('./train')\n"
        "print('python ends')\n"
    )
    job = sandbox.sbatch("--tpu-topology=2x2x1", script=script, cwd=trainer.dir)
    trainer.wait_for_tasks(1)
    sandbox.fail(job.hosts[0], "preempting")
    assert story(job.wait_completed()) == [("2x2x1", "spot"), ("2x2x1", "completed")]
    assert "saved at 6" in job.output and "resumed from 6" in job.output
    assert job.output.count("python ends") == (2 if "python" in script else 0)


def test_tasks_that_finish_inside_the_notice_leave_one_row(sandbox):
    trainer = Trainer(sandbox)
    script = "srun env --ignore-signal=TERM ./train USR2; echo row >>published"
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=script, cwd=trainer.dir)
    trainer.wait_for_tasks(2)
    sandbox.fail(job.hosts[1], "preempting")
    job.wait_for_output("the job is stopped in")
    (trainer.dir / "finish").touch()
    assert story(job.wait_completed()) == [("2x2x2", "spot"), ("2x2x2", "completed")]
    assert trainer.published == ["row"]


@pytest.mark.parametrize("kind", ["batch", "het"])
def test_a_script_that_asks_for_the_signal_runs_on_and_still_restarts(sandbox, kind):
    before, srun = KINDS[kind]
    trainer = Trainer(sandbox)
    script = f"""
        trap 'touch finish; wait; {srun} --ntasks=1 true && echo saved >>published; exit 0' USR1
        {srun} ./train & wait
        echo finished >>published
    """
    options = ("--signal=B:USR1", *before, "--tpu-topology=2x2x1")
    job = sandbox.sbatch(*options, script=script, cwd=trainer.dir)
    trainer.wait_for_tasks(1)
    sandbox.fail(slice_of(job, kind).hosts[0], "preempting")
    wait_until(lambda: "finished" in trainer.published, "the second attempt")
    assert trainer.published == ["saved", "finished"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_spot_notice(sandbox, kind):
    job, trainer = submit(sandbox, kind, "--tpu-topology=2x2x2")
    after = sandbox.sbatch(
        "--partition=cpu", f"--dependency=afterok:{job}", script="cat published", cwd=trainer.dir
    )
    trainer.wait_for_tasks(2)
    sandbox.fail(slice_of(job, kind).hosts[1], "preempting")
    assert_published_once(job, trainer)
    assert after.wait_completed().output == "20\n"


@pytest.mark.parametrize("kind", KINDS)
def test_a_regrow(sandbox, kind):
    sandbox.drain(",".join(sandbox.hosts[2:]))
    options = ("--tpu-topology=2x2x2", "--tpu-fallback=auto", "--tpu-regrow")
    first = "((${SLURM_RESTART_COUNT:-0})) || { echo waiting; sleep infinity; }"
    job, trainer = submit(sandbox, kind, *options, first=first)
    job.wait_for_output("waiting")
    sandbox.fail(sandbox.hosts[1])
    trainer.wait_for_tasks(1)
    (trainer.dir / "up.1").touch()
    sandbox.repair(sandbox.hosts[1])
    assert_published_once(job, trainer)
    assert [cause for _, cause in story(slice_of(job, kind))] == ["hardware", "regrow", "completed"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_degraded_cube(sandbox, kind):
    job, trainer = submit(sandbox, kind, "--tpu-topology=4x4x4", "--tpu-health=healthy")
    trainer.wait_for_tasks(16)
    cube = slice_of(job, kind).record["grant"]["slices"][0]["cubes"]
    sandbox.emulator.set_cube(cube, degraded=True)
    assert_published_once(job, trainer)
    sandbox.emulator.set_cube(cube, degraded=False)
    wait_until(lambda: "degraded" not in sandbox.output("scontrol", "show", "node"), "its repair")


def test_sbatch_waits_through_a_restart(sandbox):
    trainer = Trainer(sandbox)
    options = ("--wait", "--tpu-topology=2x2x1", f"--wrap=srun ./train; {PUBLISH}")
    user = sandbox.start("sbatch", *options, cwd=trainer.dir)
    trainer.wait_for_tasks(1)
    sandbox.fail(sandbox.queue()[0].hosts[0], "preempting")
    wait_until(lambda: user.poll() is not None, "sbatch to return")
    assert (user.returncode, trainer.published) == (0, ["20"])


def test_a_sound_script_is_left_alone(sandbox):
    script = """
        (until grep -q '^State:.T' /proc/$$/status; do sleep 0.1; done; sleep 1; kill -CONT $$) &
        kill -STOP $$
        srun false || echo "srun said $?"
        srun true && echo done
    """
    job = sandbox.sbatch("--tpu-topology=2x2x1", script=script).wait_completed()
    assert "srun said 1\ndone\n" in job.output
