"""Jobs that bend: ranges and lists of shapes, regrowing, and moves that free a cube."""

import pytest

from harness import wait_until
from harness.attempts import attempts, event_log, script, story, wait_for_tasks
from harness.watching import node_records

SAVER = """srun sh -c 'trap "echo saved; exit" TERM; echo "up on attempt $0"
    sleep 999 & wait' $attempt"""
COUNT_TASKS = 'echo "$TPU_TOPOLOGY: $(srun printenv TPU_WORKER_ID | sort -u | wc -l) workers"'


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(
        cubes=3,
        slurm_conf=[
            "PreemptType=preempt/partition_prio",
            "PreemptMode=CANCEL",
            "PartitionName=urgent Nodes=tpu[0000-0047] PriorityTier=10",
            "PartitionName=narrow Nodes=tpu[0000-0047] MaxNodes=4",
        ],
        tpuslice_conf=["FallbackAfter=0", "Probation=0"],
    )


def hold(sandbox, shape, host, *options):
    return sandbox.sbatch(f"--tpu-topology={shape}", "-w", host, *options).wait_running()


def saver(sandbox, shape, *options, until=1):
    job = sandbox.sbatch(
        f"--tpu-topology={shape}", *options, script=script(work=SAVER, until=until)
    )
    wait_for_tasks(job)
    return job


def bring_back(sandbox, hosts):
    """Until a resumed host has answered, Slurm offers it to no job."""
    sandbox.resume(hosts)
    wait_until(lambda: not sandbox.output("sinfo", "--dead", "-h", "-o%N"), "the hosts to answer")


@pytest.mark.smoke
def test_a_range_of_nodes_gets_the_largest_slice_that_is_free(sandbox):
    assert (
        " on nodes tpu[0000-0031] "
        in sandbox.run("sbatch", "--test-only", "-N16-32", "--wrap=true").stderr
    )
    first = sandbox.sbatch("-N16-32").wait_running()
    second = sandbox.sbatch("-N16-32", script=COUNT_TASKS).wait_completed()
    assert (len(first.hosts), story(first)) == (32, [("4x4x8", "")])
    assert "4x4x4: 16 workers" in second.output


@pytest.mark.parametrize(
    ("options", "outcome"),
    [
        ("--tpu-topology=2x2x1-2x2x4", "2x2x4: 4 workers"),
        ("--tpu-topology=2x2x1,8x8x8,2x2x2", "2x2x2: 2 workers"),
        ("--comment=tpu-topology=2x2x1-2x2x4 --ntasks-per-node=1", "2x2x4: 4 workers"),
        ("-N1-4 --ntasks-per-node=1", "2x2x4: 4 workers"),
        ("--tpu-topology=2x2x1-4x4x4 --partition=narrow", "2x2x4: 4 workers"),
        ("--tpu-topology=2x2x2-4x4x4 --use-min-nodes", "2x2x2: 2 workers"),
    ],
)
def test_every_host_of_the_shape_that_was_chosen_gets_a_task(sandbox, options, outcome):
    assert outcome in sandbox.sbatch(*options.split(), script=COUNT_TASKS).wait_completed().output


def test_srun_takes_a_list_with_a_shape_that_the_cluster_lacks(sandbox):
    output = sandbox.output("srun", "--tpu-topology=8x8x8,2x2x2", "printenv", "TPU_TOPOLOGY")
    assert output.split() == ["2x2x2"] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--tpu-topology=8x8x8-4x4x4", "runs backwards; did you mean 4x4x4-8x8x8?"),
        ("--tpu-topology=2x2x1-2x2x2,2x2x4", "one range, or a list of shapes, not both"),
        ("--tpu-topology=4x4x4-", '"" is not a shape'),
        ("--tpu-topology=2x2x1-2x2x4 -n4", "use --ntasks-per-node instead of --ntasks"),
        ("--tpu-topology=2x2x1 --tpu-movable --no-requeue", "needs sbatch without --no-requeue"),
        ("--tpu-topology=2x2x1 --tpu-movable : --tpu-topology=2x2x1", "no heterogeneous job"),
    ],
)
def test_a_range_that_cannot_be_is_refused_with_the_cause(sandbox, options, message):
    assert message in sandbox.run("sbatch", "--wrap=true", *options.split(), check=False).stderr


def test_a_range_is_planned_for_its_earliest_start_and_preempts_only_for_its_least(sandbox):
    holders = [hold(sandbox, "2x2x1", f"tpu00{16 * i:02}", f"-t{20 * (3 - i)}") for i in range(3)]
    waiting = sandbox.sbatch("--tpu-topology=4x4x4-4x4x12", "-t5")
    wait_until(lambda: waiting.fields.get("SchedNodeList") == "tpu[0032-0047]", "backfill's plan")
    waiting.cancel()

    urgent = sandbox.sbatch("-p", "urgent", "--tpu-topology=4x4x4-4x4x12").wait_running()
    assert len(urgent.hosts) == 16
    assert [job.state for job in holders].count("RUNNING") == 2


def test_a_range_regrows_step_by_step_unless_it_has_too_little_time_left(sandbox):
    sandbox.drain("tpu[0008-0047]")
    try:
        holders = [hold(sandbox, "2x2x1", f"tpu000{host}") for host in (1, 3, 5, 7)]
        brief = saver(sandbox, "2x2x1-2x2x2", "--tpu-regrow", "-t20", "-w", "tpu0006")
        job = saver(sandbox, "2x2x1-2x2x4", "--tpu-regrow", "-w", "tpu0000", until=2)
        holders[3].cancel()
        holders[0].cancel()
        wait_for_tasks(job, 1)
        holders[1].cancel()
        job.wait_completed()
    finally:
        sandbox.resume("tpu[0008-0047]")
    assert story(job) == [("2x2x1", "regrow"), ("2x2x2", "regrow"), ("2x2x4", "completed")]
    assert job.output.count("saved") == 3
    assert story(brief) == [("2x2x1", "")]


def test_after_a_fault_and_after_a_requeue_a_range_takes_what_is_free(sandbox):
    others = "tpu[0004-0047]"
    job = saver(sandbox, "2x2x1-2x2x4", f"--exclude={others}", until=2)
    sandbox.fail("tpu0003")
    assert wait_for_tasks(job, 1) == ["tpu0000", "tpu0001"]
    blocker = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0000")
    sandbox.run("scontrol", "requeuehold", job)
    blocker.wait_running()
    job.cut_requeue_delay()
    sandbox.run("scontrol", "release", job)
    assert [shape for shape, _ in story(job.wait_completed())] == ["2x2x4", "2x2x2", "2x2x1"]
    sandbox.repair("tpu0003")
    wait_until(lambda: sandbox.node_states()["tpu0003"] == "idle", "the host to return")


def test_a_fault_does_not_let_a_range_jump_the_queue_for_more_than_it_had(sandbox):
    sandbox.drain("tpu[0002-0047]")
    job = saver(sandbox, "2x2x1-4x4x8")
    bring_back(sandbox, "tpu[0002-0047]")
    sandbox.fail("tpu0001")
    assert story(job.wait_completed()) == [("2x2x2", "hardware"), ("2x2x2", "completed")]
    sandbox.repair("tpu0001")
    wait_until(lambda: sandbox.node_states()["tpu0001"] == "idle", "the host to return")


def test_the_fewest_chips_are_moved_to_free_a_cube_and_nobody_is_blamed(sandbox):
    staying = hold(sandbox, "2x2x1", "tpu0000")
    larger = saver(sandbox, "2x2x4", "--tpu-movable", "--exclude=tpu[0000-0015,0032-0047]")
    sandbox.drain("tpu[0000-0031]")
    # Its range would let it take the very cube that it leaves.
    sandbox.drain("tpu[0034-0047]")
    smaller = saver(sandbox, "2x2x2,4x4x4", "--tpu-movable", until=2)
    bring_back(sandbox, "tpu[0000-0031,0034-0047]")

    waiting = sandbox.sbatch("--tpu-topology=4x4x4").wait_running()
    assert waiting["NodeList"] == "tpu[0032-0047]"
    assert f"job {waiting}: clearing tpu[0032-0047] for it" in event_log(sandbox)
    assert len(wait_for_tasks(smaller, 1)) == smaller.output.count("saved") == 2
    assert story(smaller) == [("2x2x2", "move"), ("2x2x2", "")]
    assert attempts(smaller)[0]["detail"] == "making room for a larger job"
    assert (story(staying), story(larger)) == ([("2x2x1", "")], [("2x2x4", "")])
    assert not any(node_records(sandbox).get(host, {}).get("strikes") for host in waiting.hosts)


def test_nobody_is_moved_in_vain_or_against_its_will(sandbox):
    unwilling = [hold(sandbox, "2x2x1", host) for host in ("tpu0000", "tpu0016")]
    sandbox.drain("tpu[0000-0031]")
    willing = saver(sandbox, "2x2x1", "--tpu-movable")
    bring_back(sandbox, "tpu[0000-0031]")
    first = sandbox.sbatch("--tpu-topology=4x4x8")
    second = sandbox.sbatch("--tpu-topology=4x4x4")
    for job in (first, second):
        wait_until(lambda job=job: "needs" in job.fields.get("SystemComment", ""), "a reason")
    assert "hold" not in willing.record and story(willing) == [("2x2x1", "")]

    first.cancel()
    second.wait_running()
    assert [story(job) for job in unwilling] == [[("2x2x1", "")]] * 2
