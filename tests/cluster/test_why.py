"""`tpuslice why`, held against what Slurm then does."""

import os
import random
import shlex

import pytest

from harness import wait_until

SHAPES = ["2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4", "4x4x8"]
SEEDS = range(int(os.environ.get("TPUSLICE_WHY_SEEDS", "3")))


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(cubes=2)


@pytest.fixture
def reserve(sandbox):
    names = []

    def create(name, hosts, start="now", user="daemon"):
        settings = [f"ReservationName={name}", f"Nodes={hosts}", f"StartTime={start}"]
        settings += ["Duration=600", f"Users={user}", "Flags=IGNORE_JOBS"]
        sandbox.run("scontrol", "create", "reservation", *settings)
        names.append(name)

    yield create
    sandbox.cancel_all()
    for name in names:
        sandbox.run("scontrol", "delete", f"ReservationName={name}")


def submit(sandbox, shape, *options):
    return sandbox.sbatch(f"--tpu-topology={shape}", *options)


def why(sandbox, *job):
    return sandbox.json("tpuslice", "why", *job, "--json")


def follow(sandbox, advice):
    sandbox.run(*shlex.split(advice["command"]))


def await_backfill(sandbox):
    """Returns once a whole cycle has seen the queue as it is now."""

    def n_cycles():
        backfill = sandbox.output("sdiag").partition("Backfilling stats")[2]
        return int(backfill.partition("Total cycles:")[2].split()[0])

    before = n_cycles()

    def has_run_twice():
        # Backfill rests while nothing changes.
        sandbox.run("scontrol", "update", "PartitionName=cpu", "State=UP")
        return n_cycles() >= before + 2

    wait_until(has_run_twice, "backfill")


def test_a_job_behind_a_larger_one_is_told_the_limit_that_starts_it(sandbox):
    submit(sandbox, "4x4x4", "-t", "10").wait_running()
    first = submit(sandbox, "4x4x8", "-t", "60")
    job = submit(sandbox, "4x4x4", "-t", "60", "--comment=sweep 7, lr=3e-4")
    answer = why(sandbox, job)
    assert f"job {first} comes first" in answer["summary"]
    assert "would_start" not in answer
    assert not answer["fragmented"]
    wait_until(lambda: "it would start now with a time limit of" in job["SystemComment"], "advice")

    [advice] = why(sandbox, job)["advice"]
    minutes = advice["time_limit_minutes"]
    assert 5 <= minutes < 10
    sandbox.run("scontrol", "update", "job", job, f"timelimit={minutes + 2}")
    sandbox.run("scontrol", "update", "job", job, "comment=tpu-topology=2x4x4")
    await_backfill(sandbox)
    assert job.state == "PENDING"
    assert job["NumNodes"] in ("8", "8-8")
    assert sandbox.output("squeue", "-hj", job, "-o%k") == "sweep 7, lr=3e-4"
    follow(sandbox, *why(sandbox, job)["advice"])
    job.wait_running()


def test_an_array_is_named_as_squeue_names_it_and_its_limit_is_the_blocker(sandbox):
    array = submit(sandbox, "2x2x4", "--array=0-7%4", "-t", "60")
    wait_until(lambda: len(sandbox.queue("--states=RUNNING")) == 4, "four tasks")
    text = sandbox.output("tpuslice", "why", f"{array}_6")
    assert text.startswith(f"job {array}_[4-7%4] is pending")
    assert f"array {array} is at its limit of 4 running tasks" in text
    assert "fragmented" not in text and "would start" not in text
    assert sandbox.output("tpuslice", "why", f"{array}_2") == f"job {array}_2 is running"
    assert f"={array}_2 (" in sandbox.output("tpuslice", "map", env={"COLUMNS": "300"})
    whole = submit(sandbox, "4x4x8")
    assert f"job {array}_2 holds" in why(sandbox, whole)["summary"]
    whole.cancel()

    rows = [row.split()[:2] for row in sandbox.output("tpuslice", "history", array).splitlines()]
    assert rows[1:] == [
        *([f"{array}_{task}", "RUNNING"] for task in range(4)),
        [f"{array}_[4-7%4]", "PENDING"],
    ]
    tasks = sandbox.json("tpuslice", "history", array, "--json")["tasks"]
    assert sum(task["count"] for task in tasks) == 8
    assert len(sandbox.json("tpuslice", "history", f"{array}_2", "--json")["attempts"]) == 1

    follow(sandbox, *why(sandbox, f"{array}_6")["advice"])
    wait_until(lambda: len(sandbox.queue("--states=RUNNING")) == 5, "a fifth task")


def test_a_job_that_waits_for_no_host_is_promised_nothing(sandbox):
    running = submit(sandbox, "2x2x1").wait_running()
    held = submit(sandbox, "4x4x8", "--hold")
    for job, cause in (
        (held, "hold"),
        (submit(sandbox, "4x4x8", f"--dependency=afterok:{running}"), "dependency"),
        (submit(sandbox, "4x4x8", "--begin=now+1hour"), "begin_time"),
    ):
        assert why(sandbox, job)["waits_for"] == cause
        assert "would start" not in sandbox.output("tpuslice", "why", job)
    follow(sandbox, *why(sandbox, held)["advice"])
    assert "4x4x4 would start now" in why(sandbox, held)["summary"]


def test_a_reservation_is_not_called_fragmentation(sandbox, reserve):
    reserve("lab", "tpu0000")
    reserve("repairs", "tpu0016", start="now+20minutes")
    job = submit(sandbox, "4x4x4", "-t", "60")
    summary = why(sandbox, job)["summary"]
    assert "reservation lab holds c0 until" in summary
    assert "reservation repairs holds c1 from" in summary
    limit, shape = why(sandbox, job)["advice"]
    assert (17 <= limit["time_limit_minutes"] < 20, shape["topology"]) == (True, "2x4x4")
    assert "fragmented" not in summary
    follow(sandbox, limit)
    job.wait_running()


def test_a_cube_that_is_kept_for_recovery_is_seen_by_why_status_and_map(sandbox):
    owner = submit(sandbox, "4x4x8", "-t", "60").wait_running()
    sandbox.fail("tpu0031")
    owner.wait_for("PENDING")

    def hosts():
        return sandbox.json("tpuslice", "status", "--json")["pods"][0]["hosts"]

    wait_until(lambda: hosts()["kept"] >= 16, "the kept hosts")
    assert f"c0 {'^' * 16}" in sandbox.output("tpuslice", "map")
    shapes = sandbox.json("tpuslice", "status", "--json")["shapes"]
    assert [shape["free"] for shape in shapes if shape["topology"] == "4x4x4"] == [0]
    job = submit(sandbox, "4x4x4", "-t", "60")
    assert f"job {owner} has claimed c0" in why(sandbox, job)["summary"]


def test_why_with_no_job_names_the_jobs_that_split_the_cubes(sandbox):
    assert sandbox.output("tpuslice", "why").startswith("No TPU job waits.")
    small = [submit(sandbox, "2x2x1").wait_running()]
    fence = ("ReservationName=fence", "Nodes=tpu[0001-0015]", "Users=daemon", "StartTime=now")
    sandbox.run("scontrol", "create", "reservation", *fence, "Duration=60")
    small.append(submit(sandbox, "2x2x1").wait_running())
    sandbox.run("scontrol", "delete", fence[0])
    waiting = [submit(sandbox, "4x4x4") for _ in range(3)]
    text = sandbox.output("tpuslice", "why")
    assert "3 jobs of 48 hosts in all wait for hosts" in text
    assert "p0: 30 of 32 hosts are idle; 30 of them in split cubes" in text
    for cube, job in enumerate(small):
        assert f"c{cube} has 15 idle; job {job} (sbatch) 2x2x1, no time limit" in text

    remedy = why(sandbox)["remedy"]
    [command] = remedy["commands"]
    assert (remedy["hosts"], command in text) == (16, True)
    sandbox.run(*shlex.split(command))
    waiting[0].wait_running()
    for job in small:
        job.wait_running()


def test_only_an_admin_chooses_where_a_job_moves(sandbox, ordinary_user):
    job = sandbox.sbatch("--tpu-topology=2x2x1", user=ordinary_user).wait_running()
    move = ("tpuslice", "move", job, "--to")
    assert "denied" in sandbox.run(*move, "tpu0020", user=ordinary_user, check=False).stderr
    assert "no such hosts are free" in sandbox.run(*move, "nowhere", check=False).stderr
    assert "hold" not in job.record


def test_why_with_no_job_names_the_host_to_repair(sandbox):
    sandbox.drain("tpu0020", "bad fan")
    job = submit(sandbox, "4x4x8")
    assert "c1 has 15 idle; tpu0020 is drained (bad fan)" in sandbox.output("tpuslice", "why")
    assert why(sandbox)["remedy"] == {
        "hosts": 32,
        "needs_repair": True,
        "commands": ["tpuslice resume tpu0020"],
    }
    sandbox.run("tpuslice", "resume", "tpu0020")
    job.wait_running()


def make_cluster(sandbox, reserve, rng):
    """Drained and reserved hosts, running jobs and a queue. Returns all the jobs."""
    for host in rng.sample(sandbox.hosts, rng.choice([0, 0, 1, 2])):
        sandbox.drain(host)
    for number, host in enumerate(rng.sample(sandbox.hosts, rng.choice([0, 1, 2]))):
        reserve(f"r{number}", host, rng.choice(["now", "now+15minutes", "now+2hours"]))
    jobs = []
    for shape in rng.choices(SHAPES[:4], k=rng.randint(1, 3)):
        options = ["-t", rng.choice([10, 30, 90])]
        if rng.random() < 0.5:
            options.append(rng.choice(["--exclude=tpu[0000-0015]", "--exclude=tpu[0016-0031]"]))
        jobs.append(submit(sandbox, shape, *options))
    for shape in rng.choices(SHAPES[2:], weights=[1, 2, 3, 3], k=rng.randint(4, 7)):
        options = [f"--time={rng.choice([20, 60, 240, 0])}", f"--nice={rng.choice([0, 0, 500])}"]
        jobs.append(submit(sandbox, shape, *options, *rng.choice([[], [], [], ["--hold"]])))
    return jobs


def wait_until_settled(sandbox):
    """Whatever `why` finds nothing in the way of must start."""

    def is_settled():
        if sandbox.queue("--states=COMPLETING,CONFIGURING"):
            return False
        answers = [why(sandbox, job) for job in sandbox.queue("--states=PENDING")]
        return all(a["pending"] and "free now" not in a["summary"] for a in answers)

    wait_until(is_settled, "the jobs that can start to start")


def start_by(sandbox, job, advice):
    print(sandbox.output("squeue", "-o%i %T %D %l %S %N %Y %Q"), why(sandbox, job), sep="\n")
    follow(sandbox, advice)
    job.wait_running().cancel()


@pytest.mark.parametrize("seed", SEEDS)
def test_each_piece_of_advice_starts_the_job(sandbox, reserve, seed):
    rng = random.Random(seed)
    jobs = make_cluster(sandbox, reserve, rng)
    n_followed = 0
    # From the back, so that each job meets the whole queue ahead of it.
    for job in reversed(jobs):
        wait_until_settled(sandbox)
        answer = why(sandbox, job)
        if answer.get("waits_for") != "hosts" or not answer["advice"]:
            continue
        options = [f"--time={job['TimeLimit']}", f"--nice={job['Nice']}"]
        start_by(sandbox, job, answer["advice"][0])
        n_followed += 1
        if len(answer["advice"]) > 1:
            # The same request again, for the other piece.
            twin = submit(sandbox, answer["topology"], *options)
            wait_until_settled(sandbox)
            for advice in why(sandbox, twin).get("advice", [])[-1:]:
                start_by(sandbox, twin, advice)
                n_followed += 1
            twin.cancel()
    print(f"followed {n_followed} pieces of advice")
    assert n_followed or seed >= 3, "the seeds of the ordinary run must each give advice"
