"""What docs/security.md says that an ordinary user cannot do. SlurmUser is not root here."""

import functools
import json
import pwd

import pytest

from harness import wait_until
from harness.attempts import out_of_service, story

CUBE = "--tpu-topology=4x4x4"
HOST = "--tpu-topology=2x2x1"
FAULT = 'AdminComment=tpuslice-patch:{"v":1,"event":"hardware"}'
ABOVE_ANY_COMPUTED_PRIORITY = 0xFFFF0000


@pytest.fixture(scope="module")
def sandbox(make_sandbox, slurm_user):
    """One cube for jobs and one spare. Priorities are small, so that a recovery's stands out."""
    slurm_conf = ["PriorityType=priority/multifactor"]
    settings = ["SpareCubes=1", "Probation=0"]
    return make_sandbox(
        cubes=2, slurm_user=slurm_user, slurm_conf=slurm_conf, tpuslice_conf=settings
    )


@pytest.fixture
def user(sandbox, ordinary_user):
    """Runs a command as the user, whatever its exit status."""
    return functools.partial(sandbox.run, user=ordinary_user, check=False)


@pytest.fixture
def submit(sandbox, ordinary_user):
    return functools.partial(sandbox.sbatch, user=ordinary_user)


def is_denied(result):
    said = (result.stdout + result.stderr).lower()
    return result.returncode != 0 and any(
        cause in said for cause in ("denied", "invalid user", "root or slurmuser")
    )


def is_recovering(job):
    has_priority = int(job["Priority"]) > ABOVE_ANY_COMPUTED_PRIORITY
    return has_priority or "hold" in job.record or "phase" in job.record.get("recovery", {})


def test_cannot_read_the_token_or_write_what_the_controller_reads(sandbox, user, submit):
    token = (sandbox.dir / "token").read_text().strip()
    job = submit(HOST, script="srun env").wait_completed()
    assert "TPU_WORKER_ID" in job.output and token not in job.output + str(job.fields)
    assert is_denied(user("cat", sandbox.dir / "token"))
    assert is_denied(user("tpuslice", "discover"))
    for command in ("check",), ("check", "--print"), ("watch", "--report-only", "--once"):
        result = user("tpuslice", *command)
        assert token not in result.stdout + result.stderr

    search = ("grep", "-rlsF", "--devices=skip", "-f-", sandbox.dir)
    assert str(sandbox.dir / "token") in sandbox.output(*search, input=token, check=False).split()
    assert user(*search, input=token).stdout == ""
    trusted = [sandbox.dir / "state", *sandbox.dir.glob("*.conf")]
    assert user("find", *trusted, "-writable").stdout == ""
    assert is_denied(user("cat", sandbox.dir / "state/tpuslice/events.log"))


def test_cannot_forge_a_grant(sandbox, user, submit):
    theirs = sandbox.sbatch(HOST).wait_running()
    forged = json.dumps({"tpuslice": theirs.record}, separators=(",", ":"))
    own = submit("--hold", HOST)
    assert is_denied(user("scontrol", "update", f"JobId={own}", f"AdminComment={forged}"))
    assert "grant" not in own.record

    env = {f"SLURM_TPUSLICE_GRANT_{int(own.id) + 1}": forged, "SPANK_TPUSLICE_GRANTED": "1"}
    plain = submit("--partition=cpu", script="true", env=env).wait_ended()
    assert "the grant that came with this step is not valid" in plain.output
    assert plain.hosts[0].startswith("cpu") and plain.record == {}
    assert [formed["hosts"] for formed in sandbox.slices()] == [theirs.hosts]


def test_cannot_touch_another_jobs_slice(sandbox, user, submit):
    theirs = sandbox.sbatch(HOST).wait_running()
    (host,), before = theirs.hosts, sandbox.slices()
    for change in FAULT, "Comment=tpu-topology=2x2x2", "NumNodes=2":
        assert is_denied(user("scontrol", "update", f"JobId={theirs}", change)), change
    assert is_denied(user("scontrol", "requeue", theirs))
    assert is_denied(user("srun", f"--jobid={theirs}", "--overlap", "true"))
    for script in "prolog-controller", "epilog-controller":
        user("tpuslice", script, env={"SLURM_JOB_ID": theirs.id, "SPANK_TPUSLICE_GRANTED": "1"})

    intruder = submit(HOST, "--oversubscribe", f"--nodelist={host}")
    wait_until(lambda: f"job {theirs} holds" in intruder["SystemComment"], "its reason to wait")
    assert (theirs.state, theirs["Restarts"], sandbox.slices()) == ("RUNNING", "0", before)


def test_cannot_take_a_host_out_of_service(sandbox, user, submit, ordinary_user):
    host = "tpu0003"
    assert is_denied(user("tpuslice", "drain", host))
    assert is_denied(user("tpuslice", "report-fault", host, "--to-fabric", "--reason=mine"))
    assert is_denied(user("scontrol", "update", f"NodeName={host}", "Extra=degraded"))

    precious = sandbox.work / "precious"
    precious.write_text("kept")
    lock = sandbox.dir / "hosts/$SLURMD_NODENAME/tmp/libtpu_lockfile"
    leftovers = [f"ln -s {precious} {lock}", f"mkdir -p {lock}/a; chmod 0 {lock}", f"mkfifo {lock}"]
    jobs = [submit(HOST, script=f"set -e; {leftover}") for leftover in leftovers]
    failing = [
        submit(HOST, script="srun --overcommit --ntasks=3 true"),
        submit(HOST, script="true", env={"SLURM_TPUSLICE_REFUSAL": "made up"}),
        submit(HOST, "--output=/nonexistent/out", script="true"),
    ]
    for job in jobs:
        job.wait_completed()
    for job in failing:
        assert job.wait_ended().state == "FAILED" and job["Restarts"] == "0"
    wait_until(lambda: not sandbox.queue(), "the epilogs")
    assert out_of_service(sandbox) == set() and precious.read_text() == "kept"
    uid = pwd.getpwnam(ordinary_user).pw_uid
    assert not [f for f in sandbox.dir.glob("hosts/*/tmp/*_lockfile") if f.lstat().st_uid == uid]


def test_cannot_claim_a_spare_cube_or_start_a_recovery(sandbox, user, submit):
    first = submit(HOST, script="echo started; sleep infinity").wait_for_output("started")
    spare_host = "tpu0016" if first.hosts[0] < "tpu0016" else "tpu0000"
    for greedy in submit(CUBE), submit(HOST, f"--nodelist={spare_host}"):
        wait_until(lambda job=greedy: "spare" in job["SystemComment"], "its reason to wait")
        greedy.cancel()

    assert is_denied(user("scontrol", "update", f"JobId={first}", FAULT))
    sandbox.emulator.add_fault(kind="hold", body='"ACTIVATE"')
    forming = submit(HOST).wait_for("CONFIGURING")
    for job in first, forming:
        user("scontrol", "requeue", job, check=True)
    sandbox.emulator.clear_faults()
    for job in first, forming:
        assert story(job.wait_for("PENDING")) == [("2x2x1", "requeued")]
        assert not is_recovering(job)


def test_cannot_carry_a_recovery_over_to_a_larger_request(sandbox, user, submit):
    # Bound to the host that breaks, the job stays in the queue as a recovering one.
    job = submit(HOST, "--nodelist=tpu0000", script="echo started; sleep infinity")
    job.wait_for_output("started")
    sandbox.fail("tpu0000")
    wait_until(lambda: job.record.get("recovery", {}).get("phase") == "waiting", "the recovery")
    assert int(job["Priority"]) > ABOVE_ANY_COMPUTED_PRIORITY

    larger = ("Comment=tpu-topology=4x4x4", "ReqNodeList=")
    user("scontrol", "update", f"JobId={job}", *larger, check=True)
    assert not is_recovering(job)
    wait_until(lambda: "spare" in job["SystemComment"], "its reason to wait")
