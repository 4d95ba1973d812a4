"""Twenty elastic and ordinary jobs, with faults, on a pod that is too small for them."""

import random
import re
from collections import defaultdict

import pytest

from harness import wait_until
from harness.elastic import submit_head

SEED = 15
FIELDS = ",".join(f"{name}:|" for name in ("State", "RestartCnt", "NodeList", "Comment"))


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(tpuslice_conf=["Probation=0", "SurveyInterval=1", "MaxAutoDrain=100%"])


def submit(sandbox, dice, is_elastic):
    """The job, and its minimum if it is a head."""
    topology, hosts = dice.choice([("2x2x2", 2), ("2x2x4", 4), ("2x2x4", 4)])
    work = f"sleep {dice.randint(1, 3)}"
    minimum = dice.randint(2, min(4, 12 // hosts))
    if not is_elastic:
        return sandbox.sbatch(f"--tpu-topology={topology}", "--time=9", script=f"srun {work}"), None
    options = (f"--tpu-topology={topology}", f"--tpu-slices={minimum}-{minimum + 1}", "--time=20")
    argv = (*options, "--head-options=--mem=100", "--worker=exec sleep infinity")
    # A head must not come and go while the test is busy with a fault.
    once_seen = f"until [ -e seen-$SLURM_JOB_ID ]; do sleep 0.1; done; {work}"
    return submit_head(sandbox, "elastic", *argv, "sh", "-c", once_seen), minimum


def slices_by_head(sandbox):
    """One look at the queue: each slice's state, restart count, hosts and record."""
    found = defaultdict(list)
    for line in sandbox.output("squeue", "-h", "-O", f"{FIELDS},admin_comment:").splitlines():
        state, restarts, hosts, comment, record = line.split("|", 4)
        if tie := re.fullmatch(r"tpuslice-head=v2:(\d+):0:\d+:(?!gate).*", comment):
            found[tie[1]].append((state, int(restarts), hosts, record))
    return found


def test_all_finish_and_no_minimum_starts_in_part(sandbox):
    dice = random.Random(SEED)
    wall = sandbox.sbatch("--tpu-topology=4x4x4").wait_running()
    jobs = [submit(sandbox, dice, number % 2 == 0) for number in range(20)]
    minimums = {job.id: minimum for job, minimum in jobs if minimum}
    faults = [dice.choice([sandbox.fail, sandbox.kill]) for _ in range(4)]
    started, broken, hit = set(), [], []
    wall.cancel()

    def is_over():
        for head, slices in slices_by_head(sandbox).items():
            holding = [hosts for state, _, hosts, _ in slices if state != "PENDING" and hosts]
            if head not in started and len(holding) >= minimums[head]:
                started.add(head)
                (sandbox.work / f"seen-{head}").touch()
                if faults and not broken and len(started) % 2:
                    broken.append(sandbox.expand(holding[0])[-1])
                    hit.append(head)
                    faults.pop()(broken[0])
            elif head not in started and holding:
                # Slurm starts them one by one, so the rest may be about to.
                kept = sum(
                    state == "PENDING" and '"hold"' in record for state, *_, record in slices
                )
                assert len(holding) + kept >= minimums[head], (
                    f"{slices}\n{sandbox.job(head).output}"
                )
        if broken and re.match("drain|down", sandbox.node_states()[broken[0]]):
            sandbox.repair(broken.pop())
        return not sandbox.queue() and not broken

    wait_until(is_over, "all jobs to end", 900)
    assert [job.state for job, _ in jobs] == ["COMPLETED"] * 20
    assert started == set(minimums) and len(hit) >= 3
