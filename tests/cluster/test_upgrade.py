"""Upgrading from the release under a job in every state, by the steps of docs/install.md."""

import os
import re
import signal
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from harness import BUILD, CHECKOUT, wait_until
from harness.attempts import attempts, event_log, story, wait_for_tasks
from harness.elastic import members, submit_head, wait_for_slice
from harness.make import make
from harness.stub_cluster import installation

RELEASED = BUILD / "released"
# Whatever waits must still be waiting when the upgrade is over.
SETTINGS = ["CheckpointTime=1h", "SliceLinger=1h", "FallbackAfter=0", "MaxRecoveries=1"]
SETTINGS += ["Probation=0", "SurveyInterval=1"]

UNTIL_FINISH = "until [ -e finish ]; do sleep 0.5; done"
# Its second step is started by the new release, in an allocation that the old one may have made.
SCRIPT = f"""
    attempt=${{SLURM_RESTART_COUNT:-0}}
    echo "attempt $attempt on $TPU_TOPOLOGY"
    srun bash -c 'trap "echo warned; until [ -e saved ]; do sleep 0.5; done; exit 0" TERM
        echo "up on attempt $0"; {UNTIL_FINISH}' $attempt || exit
    [ -e finish ] && srun sh -c 'echo "worker $TPU_WORKER_ID finished on $TPU_TOPOLOGY"'
"""


def install(source, build, prefix):
    # --old-file: other tests are running what is built, so nothing may be built again.
    locations = (f"BUILD={build}", f"prefix={prefix}", f"plugindir={prefix}/lib/slurm")
    result = make("--old-file=all", "install", *locations, cwd=source)
    assert result.returncode == 0, result.stdout


@pytest.fixture
def machines():
    """Where the controller, and where every other machine, has the release installed."""
    if installation().slurm_release not in ((22, 5), (24, 11), (26, 5)):
        pytest.skip("the release to upgrade from does not build for this Slurm")
    if not RELEASED.exists() and not (CHECKOUT / ".git").exists():
        pytest.skip("a source archive lacks the release to upgrade from: see `make test-upgrade`")
    assert (RELEASED / "build/bin/tpuslice").exists(), "run `make released` first"
    with tempfile.TemporaryDirectory(prefix="tpuslice-") as name:
        os.chmod(name, 0o755)
        prefixes = Path(name, "controller"), Path(name, "nodes")
        for prefix in prefixes:
            install(RELEASED, "build", prefix)
        yield prefixes


def start_cluster(own_sandbox, controller, nodes):
    """A sandbox has one installation; this one's hosts and users get another."""
    sandbox = own_sandbox(prefix=controller, tpuslice_conf=SETTINGS)
    for name in ("prolog-node", "epilog-node", "health-check"):
        wrapper = sandbox.dir / "scripts" / name
        wrapper.write_text(wrapper.read_text().replace(str(controller), str(nodes)))
    (sandbox.dir / "plugstack.conf").write_text(f"required {nodes}/lib/slurm/spank_tpu.so\n")
    sandbox.env["PATH"] = f"{nodes}/bin:{sandbox.env['PATH']}"
    return sandbox


def state(job):
    fields = job.fields
    is_held = (fields["JobState"], fields["Priority"]) == ("PENDING", "0")
    return "HELD" if is_held else fields["JobState"]


def phase(job):
    return job.record.get("recovery", {}).get("phase")


def fail_between_surveys(sandbox, *fault):
    """The released watcher can read a host just before it breaks, and restart the job on it."""
    sandbox.stop_daemon("watch")
    sandbox.fail(*fault)
    sandbox.start_daemon("watch")


def fill(sandbox):
    """A job in each state. Hosts come into service one job at a time, so that none can move."""
    sandbox.drain("tpu[0000-0015]")
    jobs = {}

    def submit(name, hosts, shape, *options):
        sandbox.resume(hosts)
        jobs[name] = sandbox.sbatch(f"--tpu-topology={shape}", *options, script=SCRIPT)
        return jobs[name]

    warned = submit("warned", "tpu[0000-0001]", "2x2x2", "--tpu-fallback=auto", "--tpu-regrow")
    fail_between_surveys(sandbox, wait_for_tasks(warned)[0])
    wait_for_tasks(warned, attempt=1)
    sandbox.repair("tpu0000")
    warned.wait_for_output("warned\n")

    wait_for_tasks(submit("running", "tpu[0002-0003]", "2x2x2", "--tpu-fallback=none"))
    wait_for_tasks(submit("broken later", "tpu[0004-0005]", "2x2x2", "--tpu-fallback=auto"))

    sandbox.resume("tpu[0006-0007]")
    worker = f"--worker=echo up; {UNTIL_FINISH}"
    elastic = ("--tpu-topology=2x2x1", "--tpu-slices=1-2", worker)
    jobs["head"] = submit_head(sandbox, "elastic", *elastic, "sh", "-c", UNTIL_FINISH)
    members(jobs["head"], "--wait-for=2")

    held = submit("held", "tpu0008", "2x2x1")
    fail_between_surveys(sandbox, wait_for_tasks(held)[0])
    wait_until(lambda: phase(held) == "waiting", "a requeue")
    sandbox.repair("tpu0008")
    fail_between_surveys(sandbox, wait_for_tasks(held, attempt=1)[0])
    wait_until(lambda: state(held) == "HELD", "the job to be held")

    recovering = submit("recovering", "tpu[0012-0015]", "2x2x4", "--tpu-fallback=none")
    fail_between_surveys(sandbox, wait_for_tasks(recovering)[0])
    wait_until(lambda: phase(recovering) == "waiting", "a requeue")
    sandbox.drain("tpu[0013-0015]")

    sandbox.resume("tpu0009")
    ended = ("--tpu-topology=2x2x1", "--nodelist=tpu0009")
    jobs["ended"] = sandbox.sbatch(*ended, script="echo $TPUSLICE_NAME").wait_completed()
    wait_until(lambda: "warm" in sandbox.node("tpu0009").get("Extra", ""), "a warm slice")

    sandbox.emulator.add_fault(kind="hold", body='"ACTIVATE"')
    submit("forming", "tpu[0010-0011]", "2x2x2")
    wait_until(lambda: "ACTIVATING" in slices(sandbox).values(), "forming to begin")

    jobs["pending"] = sandbox.sbatch("--tpu-topology=2x4x4", script=SCRIPT)
    jobs["held by its user"] = sandbox.sbatch("--tpu-topology=2x2x1", "--hold", script=SCRIPT)
    return jobs


def slices(sandbox):
    return {each["owner"]: each["state"] for each in sandbox.slices()}


def states(jobs):
    return {name: (state(job), phase(job)) for name, job in jobs.items()}


def stop(sandbox, daemon):
    """As `systemctl stop` does."""
    process = sandbox.control.daemons.running(daemon)
    os.kill(process.pid, signal.SIGTERM)
    wait_until(lambda: not process.is_alive(), f"{daemon} to stop")


def upgrade_controller(sandbox, prefix):
    sandbox.run(BUILD / "bin/tpuslice", "check", "--offline")
    stop(sandbox, "watch")
    stop(sandbox, "slurmctld")
    install(CHECKOUT, BUILD, prefix)
    sandbox.start_daemon("slurmctld")
    sandbox.start_daemon("watch")
    plugin = "lib/slurm/libtpuslice_controller.so"
    maps = Path(f"/proc/{sandbox.control.daemons.running('slurmctld').pid}/maps").read_text()
    assert f"{prefix / plugin}\n" in maps
    assert (prefix / plugin).read_bytes() == (BUILD / plugin).read_bytes()


def upgrade_nodes(sandbox, prefix):
    def restart(host):
        stop(sandbox, host)
        sandbox.start_daemon(host)

    install(CHECKOUT, BUILD, prefix)
    # As in today's sandbox: the hosts share this machine's firewall.
    with sandbox.control.layout.tpuslice_conf.open("a") as settings:
        settings.write("TrustedNetwork=yes\n")
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(restart, sandbox.control.hosts))


def facts(job):
    """What history says of each attempt, without what it has yet to learn."""
    growing = ("ran_seconds", "lost_seconds")
    return [
        {key: value for key, value in attempt.items() if value and key not in growing}
        for attempt in attempts(job)
    ]


def hardware_faults(sandbox):
    metrics = sandbox.output("tpuslice", "metrics")
    return int(re.search(r'^\w+_total\{cause="hardware"\} (\d+)', metrics, re.M)[1])


def test_jobs_in_every_state_finish_across_an_upgrade(machines, own_sandbox):
    controller, nodes = machines
    sandbox = start_cluster(own_sandbox, controller, nodes)
    jobs = fill(sandbox)
    before = states(jobs)
    assert before == {
        "warned": ("RUNNING", "doomed"),
        "running": ("RUNNING", None),
        "broken later": ("RUNNING", None),
        "head": ("RUNNING", None),
        "held": ("HELD", "waiting"),
        "recovering": ("PENDING", "waiting"),
        "ended": ("COMPLETED", None),
        "forming": ("CONFIGURING", None),
        "pending": ("PENDING", None),
        "held by its user": ("HELD", None),
    }
    head = jobs.pop("head")
    del before["head"]
    old_facts = {name: facts(job) for name, job in jobs.items()}
    old_members = members(head)
    active = {owner for owner, status in slices(sandbox).items() if status == "ACTIVE"}
    assert hardware_faults(sandbox) == 4

    upgrade_controller(sandbox, controller)
    assert states(jobs) == before
    sandbox.emulator.clear_faults()
    # The new controller starts jobs on hosts that have the old release, and from its srun.
    wait_for_tasks(jobs["forming"])
    on_warm_slice = ("srun", "--tpu-topology=2x2x1", "printenv", "TPUSLICE_NAME")
    assert sandbox.output(*on_warm_slice) == jobs["ended"].output.strip()

    upgrade_nodes(sandbox, nodes)
    wait_until(
        lambda: sandbox.run("tpuslice", "check", check=False).returncode == 0, "a clean check"
    )
    assert states(jobs) == before | {"forming": ("RUNNING", None)}
    assert active <= slices(sandbox).keys()
    assert members(head) == old_members
    assert hardware_faults(sandbox) == 4

    # What the old release began, the new one carries on.
    (sandbox.work / "saved").touch()
    jobs["warned"].wait_for_output("up on attempt 2", 2)
    sandbox.fail("tpu0004")
    wait_for_tasks(jobs["broken later"], attempt=1)
    sandbox.run("scancel", old_members["slices"][1]["job"])
    wait_for_slice(head, 1, state="running", joins=2)
    assert members(head)["slices"][0] == old_members["slices"][0]
    (sandbox.work / "finish").touch()
    head.wait_completed()
    for host in ("tpu0004", "tpu0008", "tpu0012"):
        sandbox.repair(host)
    sandbox.resume("tpu[0013-0015]")
    sandbox.run("scontrol", "release", f"{jobs['held']},{jobs['held by its user']}")

    assert {name: story(job.wait_completed()) for name, job in jobs.items()} == {
        "warned": [("2x2x2", "hardware"), ("2x2x1", "regrow"), ("2x2x2", "completed")],
        "running": [("2x2x2", "completed")],
        "broken later": [("2x2x2", "hardware"), ("2x2x1", "completed")],
        "held": [("2x2x1", "hardware"), ("2x2x1", "hardware"), ("2x2x1", "completed")],
        "recovering": [("2x2x4", "hardware"), ("2x2x4", "completed")],
        "ended": [("2x2x1", "completed")],
        "forming": [("2x2x2", "completed")],
        "pending": [("2x4x4", "completed")],
        "held by its user": [("2x2x1", "completed")],
    }
    for name, job in jobs.items():
        new_facts = facts(job)
        for old, new in zip(old_facts[name], new_facts, strict=False):
            assert old.items() <= new.items(), name
        assert all(each["start"] <= each["ready"] <= each["end"] for each in new_facts), name
        if name != "ended":
            shape = new_facts[-1]["topology"]
            finished = sorted(re.findall(r"worker (\d+) finished on (\S+)", job.output))
            assert finished == [(str(worker), shape) for worker in range(len(job.hosts))], name

    conf = sandbox.dir / "tpuslice.conf"
    conf.write_text(conf.read_text().replace("SliceLinger=1h", "SliceLinger=0"))
    sandbox.run("scontrol", "reconfigure")
    wait_until(lambda: not sandbox.slices() and not sandbox.queue(), "every slice to go")
    assert sandbox.emulator.events()["violations"] == [], event_log(sandbox)
