"""The training examples of docs/examples, on real JAX for CPU."""

import contextlib
import os
import re
import signal
import time
from pathlib import Path

import pytest

from harness import wait_until
from harness.attempts import story
from harness.elastic import EXAMPLES, example_steps, members, start_elastic_example, wait_for_slice
from harness.jax import own_job_ids

pytestmark = pytest.mark.conda

ROUNDING = 1e-4

ON_ONE_DEVICE = """
import json, sys, model

weights, losses = model.initial_weights(), []
for step in range(1, int(sys.argv[1]) + 1):
    weights, loss = model.train_step(weights, model.batch(step))
    losses.append(float(loss))
flat = [*weights["in"].ravel().tolist(), *weights["out"].tolist()]
print(json.dumps({"losses": losses, "weights": flat}))
"""

READ_CHECKPOINT = """
import json, sys, numpy
saved = numpy.load(sys.argv[1])
print(json.dumps([*saved["in"].ravel().tolist(), *saved["out"].tolist()]))
"""

# The model of pipeline.py, written plainly.
PIPELINE_ON_ONE_DEVICE = """
import json, jax, jax.numpy as jnp, pipeline

def loss(weights, inputs):
    rows = inputs
    for up, down in zip(weights["up"], weights["down"]):
        rows = rows + jnp.tanh(rows @ up) @ down
    return jnp.mean((rows - jnp.sin(inputs)) ** 2)

weights, losses = pipeline.initial_weights(4, 32), []
for step in range(1, 11):
    value, slopes = jax.value_and_grad(loss)(weights, pipeline.batch(step, 32))
    weights = {name: weights[name] - pipeline.LEARNING_RATE * slopes[name] for name in weights}
    losses.append(float(value))
print(json.dumps(losses))
"""

# The first attempt's data dries up at step 25, so that the fault comes at a known step.
RESUME_WITH_A_STALL = """
import os, threading, model, resume

def batch(step, real=model.batch):
    if step == 25 and "TPUSLICE_RESTART_REASON" not in os.environ:
        print("stalled", flush=True)
        threading.Event().wait()
    return real(step)

model.batch = batch
resume.main()
"""

# Neither task of the array renames its checkpoint until both have written theirs.
RESUME_IN_STEP = """
import os, pathlib, time, resume

def fsync(descriptor, real=os.fsync):
    pathlib.Path("written-" + os.environ["SLURM_ARRAY_TASK_ID"]).touch()
    while len(list(pathlib.Path().glob("written-*"))) < 2:
        time.sleep(0.1)
    real(descriptor)

os.fsync = fsync
resume.main()
"""

# Saves step 2 over step 1, killed one line later each time, numpy's and zipfile's lines included.
KILL_AT_EVERY_LINE = """
import itertools, json, os, pathlib, signal, sys, numpy, checkpoint

def save(step):
    checkpoint.save(path, step, {"in": numpy.full(5000, step), "out": numpy.full(5, step)})

def trace(frame, event, argument):
    if event == "line" and next(lines) == last_line:
        os.kill(os.getpid(), signal.SIGKILL)
    return trace

path, lines, found = pathlib.Path("killed/run.npz"), itertools.count(), []
path.parent.mkdir()
for last_line in itertools.count():
    save(1)
    if os.fork() == 0:
        sys.settrace(trace)
        save(2)
        os._exit(0)
    _, status = os.wait()
    step, weights = checkpoint.restore(path, {})
    found.append([step, *(numpy.unique(weights[name]).item() for name in ("in", "out"))])
    if not os.WIFSIGNALED(status):
        break
print(json.dumps(found))
"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(
        tpuslice_conf=["FallbackAfter=0", "Probation=0"], slurm_conf=[own_job_ids()]
    )


@pytest.fixture
def env(jax):
    return {**jax.env, "PYTHONPATH": str(EXAMPLES), "PYTHONDONTWRITEBYTECODE": "1"}


def undisturbed(sandbox, jax, env, steps):
    result = sandbox.json(jax.python, "-c", ON_ONE_DEVICE, steps, env=env)
    assert result["losses"][-1] < result["losses"][0]
    return result


def saved_weights(sandbox, jax, path):
    return pytest.approx(sandbox.json(jax.python, "-c", READ_CHECKPOINT, path), abs=1e-5)


def test_training_loses_a_host_and_ends_the_same_on_a_smaller_shape(sandbox, jax, env):
    sandbox.drain("tpu[0004-0015]")
    (sandbox.work / "stalling.py").write_text(RESUME_WITH_A_STALL)
    script = f"srun {jax.python} stalling.py --checkpoint=run.npz --steps=40; echo published"
    job = sandbox.sbatch("--tpu-topology=2x2x4", "--tpu-fallback=auto", script=script, env=env)
    job.wait_for_output("stalled", 4)
    sandbox.kill("tpu0003")
    expected = undisturbed(sandbox, jax, env, 40)["weights"]

    job.wait_for_output("step 40").wait_completed()
    starts = re.findall(r"starting after step (\d+) on (\S+)", job.output)
    assert starts == [("0", "2x2x4"), ("20", "2x2x2")]
    assert story(job) == [("2x2x4", "hardware"), ("2x2x2", "completed")]
    assert expected == saved_weights(sandbox, jax, "run.npz")
    assert re.findall("step 40|published", job.output) == ["step 40", "published"]


def test_tasks_of_an_array_keep_their_own_checkpoints(sandbox, jax, env):
    (sandbox.work / "in_step.py").write_text(RESUME_IN_STEP)
    options = "--checkpoint=sweep.$SLURM_ARRAY_TASK_ID --steps=$SLURM_ARRAY_TASK_ID"
    script = f"srun {jax.python} in_step.py {options}"
    array = sandbox.sbatch("--tpu-topology=2x2x1", "--array=3,6", script=script, env=env)
    wait_until(lambda: not sandbox.queue(), "the array to end")
    ended = sandbox.output("squeue", "--noheader", "--states=all", f"--jobs={array}", "-ro%T")
    assert ended.split() == ["COMPLETED"] * 2
    for steps in (3, 6):
        expected = undisturbed(sandbox, jax, env, steps)["weights"]
        assert expected == saved_weights(sandbox, jax, f"sweep.{steps}")
    assert sorted(path.name for path in sandbox.work.glob("sweep*")) == ["sweep.3", "sweep.6"]


def test_checkpoint_is_whole_after_a_kill_at_any_line(sandbox, jax, env):
    env |= {"SLURM_JOB_ID": "1", "OPENBLAS_NUM_THREADS": "1"}
    found = sandbox.json(jax.python, "-c", KILL_AT_EVERY_LINE, env=env, timeout=600)
    assert found == sorted(found) and set(map(tuple, found[:-1])) == {(1, 1, 1), (2, 2, 2)}
    assert [path.name for path in (sandbox.work / "killed").iterdir()] == ["run.npz"]


@pytest.mark.parametrize(
    "program", [("resume.py", "--checkpoint=long.npz"), ("multislice.py",)], ids=lambda p: p[0]
)
def test_long_training_on_two_processes_ends(sandbox, jax, env, program):
    name, *options = program
    script = f"srun {jax.python} {EXAMPLES / name} {' '.join(options)} --steps=700"
    job = sandbox.sbatch("--tpu-topology=2x2x1", "--tpu-slices=2", script=script, env=env)
    job.wait_for_output("step 700 ").wait_completed()


def test_tensors_are_split_within_slices_and_data_across_them(sandbox, jax, env):
    options = ("--tpu-topology=2x2x2", "--tpu-slices=2")
    program = (jax.python, EXAMPLES / "multislice.py", "--steps=10")
    output = sandbox.output("srun", *options, *program, env=env)
    layout = re.findall(r"slice (\d): row (\d), (\d+) hidden units", output)
    assert sorted(layout) == [("0", "0", "64")] * 2 + [("1", "1", "64")] * 2
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses == pytest.approx(undisturbed(sandbox, jax, env, 10)["losses"], rel=ROUNDING)


def test_a_model_is_split_over_a_pipeline_and_its_tensors(sandbox, jax, env):
    program = (jax.python, EXAMPLES / "pipeline.py", "--stages=4", "--width=32", "--steps=10")
    output = sandbox.output("srun", "--tpu-topology=2x2x4", *program, env=env)
    assert re.findall(r"holds (\d+) of (\d+)", output) == [("8192", "32768")] * 4
    expected = sandbox.json(jax.python, "-c", PIPELINE_ON_ONE_DEVICE, env=env)
    assert expected[-1] < expected[0] / 2
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses == pytest.approx(expected, rel=ROUNDING)


def test_the_pathways_client_trains_on_whatever_devices_it_is_given(sandbox, jax, env):
    (sandbox.work / "pathwaysutils.py").write_text("def initialize(): print('initialized')")
    env["PYTHONPATH"] += f":{sandbox.work}"
    output = sandbox.output(jax.python, EXAMPLES / "pathways_client.py", "--steps=5", env=env)
    losses = [float(loss) for loss in re.findall(r"loss (\S+) on 2 devices", output)]
    assert output.startswith("initialized")
    assert losses == pytest.approx(undisturbed(sandbox, jax, env, 5)["losses"], rel=ROUNDING)


def worker_of(sandbox, job_id):
    """The second process of that slice."""
    wanted = {f"SLURM_JOB_ID={job_id}", "SLURM_PROCID=1", f"SLURM_CONF={sandbox.env['SLURM_CONF']}"}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            variables = (process / "environ").read_text(errors="replace").split("\0")
            if wanted <= set(variables) and b"elastic_worker" in (process / "cmdline").read_bytes():
                return int(process.name)
    raise AssertionError(f"job {job_id} has no worker")


def test_elastic_training_survives_a_dead_host_a_frozen_slice_and_a_requeued_head(
    sandbox, jax, env
):
    sandbox.drain("tpu[0004-0015]")
    options = ("--tpu-topology=2x2x2", "--tpu-slices=1-2", "--tpu-watchdog=30")
    head = start_elastic_example(sandbox, jax, *options, checkpoint="survivor.npz")

    def wait_for_team(team):
        n_before = len(example_steps(head.output))
        wait_until(
            lambda: team in [slices for _, _, slices, _ in example_steps(head.output)[n_before:]],
            f"a step on the slices {team}",
        )

    wait_for_team([0, 1])
    before = members(head)
    sandbox.kill(before["slices"][0]["hosts"][1])
    wait_for_team([1])
    n_fetches = head.output.count("slice 0 has step")
    sandbox.resume("tpu[0004-0015]")
    head.wait_for_output("slice 0 has step", n_fetches + 1)
    wait_for_team([0, 1])

    sound, frozen = members(head)["slices"]
    assert members(head)["head"] == before["head"] and (sound["joins"], frozen["joins"]) == (2, 1)
    os.kill(worker_of(sandbox, frozen["job"]), signal.SIGSTOP)
    frozen_at = time.monotonic()
    wait_for_team([0])
    print(f"steps went on {time.monotonic() - frozen_at:.1f} s after the freeze")
    wait_for_slice(head, 1, state="running", joins=frozen["joins"] + 1)
    wait_for_team([0, 1])
    assert story(sandbox.job(frozen["job"]))[0] == ("2x2x2", "hang")
    assert members(head)["slices"][0] == sound

    sandbox.run("scontrol", "requeue", head)
    head.wait_for_output("ending after step").cut_requeue_delay()
    head.wait_for_output("starting after step", 2)
    wait_for_team([0, 1])
    head.cancel()
    head.wait_for_output("ending after step", 2)

    numbers, losses, _, pids = zip(*example_steps(head.output), strict=True)
    assert list(numbers) == list(range(1, len(numbers) + 1)) and len(set(pids)) == 2
    expected = undisturbed(sandbox, jax, env, len(numbers))
    assert list(losses) == pytest.approx(expected["losses"], rel=10 * ROUNDING)
    assert expected["weights"] == saved_weights(sandbox, jax, "survivor.npz")


def test_elastic_training_ends_with_its_last_step(sandbox, jax):
    head = start_elastic_example(sandbox, jax, "--tpu-topology=2x2x1", steps=3).wait_completed()
    assert [step for step, *_ in example_steps(head.output)] == [1, 2, 3]
    assert not list(sandbox.work.glob(f"tpuslice-{head}.*"))


def test_elastic_heads_in_one_directory_keep_their_own_workers(sandbox, jax):
    heads = [
        start_elastic_example(sandbox, jax, "--tpu-topology=2x2x1", f"--members=team.{number}")
        for number in (1, 2)
    ]
    for head in heads:
        head.wait_for_output("step 3 ")
    invitations = list(sandbox.work.glob("team.*invitation"))
    assert len({path.read_text() for path in invitations}) == 2
    assert {path.stat().st_mode & 0o777 for path in invitations} == {0o600}


def test_new_elastic_head_goes_on_from_the_checkpoint(sandbox, jax, env):
    for steps, numbers in ((3, [1, 2, 3]), (6, [4, 5, 6])):
        options = {"steps": steps, "checkpoint": "head.npz"}
        head = start_elastic_example(sandbox, jax, "--tpu-topology=2x2x1", **options)
        assert [step for step, *_ in example_steps(head.wait_completed().output)] == numbers
    assert undisturbed(sandbox, jax, env, 6)["weights"] == saved_weights(sandbox, jax, "head.npz")


def test_resume_saves_on_a_warning(sandbox, jax):
    saved = sandbox.work / "warned.npz"
    slowly = "import checkpoint, model, resume, time; checkpoint.EVERY = 10**9; real = model.batch"
    slowly += "\nmodel.batch = lambda step: time.sleep(0.05) or real(step); resume.main()"
    job = sandbox.sbatch(
        "--tpu-topology=2x2x2",
        script=f"srun {jax.python} -c '{slowly}' --checkpoint={saved} --steps=1000000",
        env=jax.env | {"PYTHONPATH": str(EXAMPLES)},
    )
    job.wait_for_output("starting after step 0")
    sandbox.run("tpuslice", "move", job)
    job.wait_for_output("starting after step", 2)
    stopped = re.search(r"stopped after step (\d+), on a warning", job.output)[1]
    assert f"starting after step {stopped} on" in job.output
