"""The training examples of docs/examples, on real JAX for CPU."""

import re

import pytest

from harness import wait_until
from harness.attempts import story
from harness.elastic import EXAMPLES, example_steps, members, start_elastic_example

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
import json, numpy
saved = numpy.load("run.npz")
print(json.dumps([*saved["in"].ravel().tolist(), *saved["out"].tolist()]))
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


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(tpuslice_conf=["FallbackAfter=0", "Probation=0"])


@pytest.fixture
def env(jax):
    return {**jax.env, "PYTHONPATH": str(EXAMPLES), "PYTHONDONTWRITEBYTECODE": "1"}


def undisturbed(sandbox, jax, env, steps):
    result = sandbox.json(jax.python, "-c", ON_ONE_DEVICE, steps, env=env)
    assert result["losses"][-1] < result["losses"][0]
    return result


def test_training_loses_a_host_and_ends_the_same_on_a_smaller_shape(sandbox, jax, env):
    sandbox.drain("tpu[0004-0015]")
    (sandbox.work / "stalling.py").write_text(RESUME_WITH_A_STALL)
    script = f"srun {jax.python} stalling.py --checkpoint=run.npz --steps=40"
    job = sandbox.sbatch("--tpu-topology=2x2x4", script=script, env=env)
    job.wait_for_output("stalled", 4)
    sandbox.kill("tpu0003")
    expected = undisturbed(sandbox, jax, env, 40)["weights"]

    job.wait_for_output("step 40").wait_completed()
    starts = re.findall(r"starting after step (\d+) on (\S+)", job.output)
    assert starts == [("0", "2x2x4"), ("20", "2x2x2")]
    assert story(job) == [("2x2x4", "hardware"), ("2x2x2", "completed")]
    assert sandbox.json(jax.python, "-c", READ_CHECKPOINT) == pytest.approx(expected, abs=1e-5)


def test_tensors_are_split_within_slices_and_data_across_them(sandbox, jax, env):
    options = ("--tpu-topology=2x2x2", "--tpu-slices=2")
    program = (jax.python, EXAMPLES / "multislice.py", "--steps=10")
    output = sandbox.output("srun", *options, *program, env=env)
    layout = re.findall(r"slice (\d): row (\d), (\d+) hidden units", output)
    assert sorted(layout) == [("0", "0", "64")] * 2 + [("1", "1", "64")] * 2
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", output)]
    assert losses == pytest.approx(undisturbed(sandbox, jax, env, 10)["losses"], rel=ROUNDING)


def test_elastic_training_goes_on_without_a_killed_slice_and_takes_it_back(sandbox, jax, env):
    sandbox.drain("tpu[0004-0015]")
    head = start_elastic_example(sandbox, jax, "--tpu-topology=2x2x2", "--tpu-slices=1-2")

    def wait_for_team(team):
        def latest():
            return [slices for _, _, slices, _ in example_steps(head.output[-10000:])[-1:]]

        wait_until(lambda: latest() == [team], f"a step on the slices {team}")

    wait_for_team([0, 1])
    before = members(head)
    sandbox.kill(before["slices"][0]["hosts"][1])
    wait_for_team([1])
    sandbox.resume("tpu[0004-0005]")
    wait_for_team([0, 1])
    after = members(head)
    head.cancel()
    assert after["head"] == before["head"]
    assert [entry["joins"] for entry in after["slices"]] == [2, 1]

    numbers, losses, _, pids = zip(*example_steps(head.output), strict=True)
    assert list(numbers) == list(range(1, len(numbers) + 1)) and len(set(pids)) == 1
    expected = undisturbed(sandbox, jax, env, len(numbers))["losses"]
    assert list(losses) == pytest.approx(expected, rel=10 * ROUNDING)


def test_elastic_training_ends_with_its_last_step(sandbox, jax):
    head = start_elastic_example(sandbox, jax, "--tpu-topology=2x2x1", steps=3).wait_completed()
    assert [step for step, *_ in example_steps(head.output)] == [1, 2, 3]
    assert not list(sandbox.work.glob(f"tpuslice-{head}.*"))
