"""tpuslice selftest: it passes on a sound fabric, and names each belief that is broken."""

import contextlib
import json
import os
import shutil
import signal
import stat

import pytest

from harness import CHECKOUT, wait_until
from harness.gke import gke_options
from harness.jax import DEVICES_PER_PROCESS, own_job_ids

LOW_PARTITION = "PartitionName=low Nodes=tpu[0000-0047] PriorityTier=0"
SUB_SLICES = ["2x2x1", "2x2x2", "2x2x4", "2x4x4"]

# A network of local sockets, on which each host has ports of its own.
NETWORK = """
import os, socket

def open_socket(action, host, port):
    made = socket.socket(socket.AF_UNIX)
    action(made, f"\\0{os.environ['HOSTS_DIR']}/{host}:{port}")
    return made

def serve(address):
    server = open_socket(socket.socket.bind, os.environ["SLURMD_NODENAME"], address[1])
    server.listen()
    return server

def call(address, seconds):
    if address[0] in os.environ["UNKNOWN_HOSTS"]:
        raise socket.gaierror("no such name")
    return open_socket(socket.socket.connect, *address)

os.environ["SLURM_LAUNCH_NODE_IPADDR"] = "elsewhere"
socket.create_server, socket.create_connection = serve, call
"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    """With no watcher, only selftest and its jobs speak to the fabric."""
    return make_sandbox(cubes=3, watch=False, slurm_conf=[LOW_PARTITION, own_job_ids()])


def without_jax(sandbox):
    """Whatever this machine's python3 has, this one has no package."""
    python = sandbox.work / "bin/python3"
    if not python.exists():
        python.parent.mkdir()
        python.write_text('#!/bin/sh\nexec /usr/bin/python3 -S "$@"\n')
        python.chmod(0o755)
    return {"PATH": f"{python.parent}:{sandbox.env['PATH']}", "PYTHONPATH": ""}


def with_stand_in(sandbox, flaws="", unknown_hosts=""):
    modules = sandbox.work / "modules"
    modules.mkdir(exist_ok=True)
    shutil.copy(CHECKOUT / "tests/cluster/harness/jax_stand_in.py", modules / "jax.py")
    (modules / "sitecustomize.py").write_text(NETWORK)
    programs = modules / "bin"
    if not programs.exists():
        programs.mkdir()
        (programs / "python3").symlink_to("/usr/bin/python3")
    return {
        "PATH": f"{programs}:{sandbox.env['PATH']}",
        "PYTHONPATH": str(modules),
        "JAX_PLATFORMS": "",
        "HOSTS_DIR": str(sandbox.dir / "hosts"),
        "FLAWS": flaws,
        "UNKNOWN_HOSTS": unknown_hosts,
    }


class Report(dict):
    """The checks by name."""

    def __init__(self, status, output):
        super().__init__({check["name"]: check for check in json.loads(output)["checks"]})
        assert status == bool(self.having("fail"))

    def having(self, result):
        return {name: each["detail"] for name, each in self.items() if each["result"] == result}


def selftest(sandbox, *options, env=None):
    env = env or without_jax(sandbox)
    result = sandbox.run("tpuslice", "selftest", "--json", *options, env=env, check=False)
    assert result.stdout, result.stderr
    return Report(result.returncode, result.stdout)


def start_and_wait_in(sandbox, shape, host):
    """Returns selftest, and the file whose removal lets that host's task go on."""
    env = with_stand_in(sandbox, f"wait-{shape}")
    waiting = sandbox.dir / "hosts" / host / "tmp/waiting"
    waiting.unlink(missing_ok=True)
    process = sandbox.start("tpuslice", "selftest", "--cubes=c0", "--json", env=env)
    wait_until(waiting.exists, "the step")
    return process, waiting


@contextlib.contextmanager
def in_force(sandbox, setting):
    def reconfigure(is_set):
        sandbox.run("scontrol", "reconfigure")
        kept = sandbox.dir / "state/tpuslice/tpuslice.conf"
        wait_until(lambda: (setting in kept.read_text()) == is_set, "the new configuration")

    try:
        with sandbox.tpuslice_settings(setting):
            reconfigure(True)
            yield
    finally:
        reconfigure(False)


def require_a_pass(sandbox, report, shapes):
    assert report.having("fail") == {}
    steps = {f"{step}-{shape}" for step in ("form", "read", "deform") for shape in shapes}
    others = {"hosts", "list", "tree", "pod", "health", "chips", "time-outs", "quota", "requests"}
    assert steps | others <= report.having("pass").keys()
    assert sandbox.slices() == []


def exchanges_in(sandbox, record):
    *exchanges, report = map(json.loads, record.read_text().splitlines())
    assert report["checks"] and stat.S_IMODE(record.stat().st_mode) == 0o600
    assert {each["by"] for each in exchanges} == {"selftest", "prolog", "epilog"}
    assert sandbox.emulator.token not in record.read_text()
    return exchanges


def test_it_passes_beside_a_job_that_it_leaves_alone(sandbox):
    other = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0016", script="echo up; sleep 9999")
    other.wait_for_output("up")
    env = with_stand_in(sandbox) | {"SBATCH_ARRAY_INX": "1-2", "SLURM_NTASKS": "3"}
    report = selftest(sandbox, "--cubes=c0,c2", env=env)

    assert [each["hosts"] for each in sandbox.slices()] == [["tpu0016"]]
    assert other.output.split() == ["up"]
    other.cancel()
    wait_until(lambda: not sandbox.slices(), "its slice to go")
    require_a_pass(sandbox, report, [*SUB_SLICES, "4x4x4", "4x4x8", "slices"])
    assert report.having("skipped").keys() == {"busy-chip"}
    assert report["form-4x4x8"]["detail"].endswith("tpu[0000-0015,0032-0047]")
    assert report["collective-4x4x8"]["detail"].startswith("128 tpu devices")


def test_the_record_has_every_exchange_and_no_credential(sandbox, tmp_path):
    sandbox.emulator.add_fault(path="/instances", message=f"bad {sandbox.emulator.token}")
    report = selftest(sandbox, "--cubes=c[0-2]", f"--record={tmp_path / 'record'}")
    require_a_pass(sandbox, report, ["4x4x8", "4x4x12"])
    assert "no JAX" in report.having("skipped")["collective-4x4x12"]

    exchanges = exchanges_in(sandbox, tmp_path / "record")
    assert any("ACTIVATE" in str(each.get("request")) for each in exchanges)
    replies = str([each.get("reply") for each in exchanges])
    assert "bad (withheld)" in replies and "acceleratorTopologyIds" in replies
    assert "ssh-keys" not in replies


@pytest.mark.conda
def test_it_passes_on_gke(own_sandbox, tmp_path):
    gke = own_sandbox(cubes=2, **gke_options())
    report = selftest(gke, f"--record={tmp_path / 'record'}")
    require_a_pass(gke, report, [*SUB_SLICES, "4x4x4", "4x4x8", "slices"])
    watched = [each for each in exchanges_in(gke, tmp_path / "record") if "watch=" in each["url"]]
    assert "'name': 'ts1-" in str([each.get("reply") for each in watched])
    (token,) = (path for path in gke.dir.glob("*/**/token") if path.with_name("ca.crt").exists())
    assert token.read_text().strip() not in (tmp_path / "record").read_text()


@pytest.mark.conda
def test_the_collective_runs_on_real_jax(sandbox, jax):
    probe = (jax.python, CHECKOUT / "tools/tpuslice/selftest/probe.py", "collective", "-", "-", 0)
    output = sandbox.output("srun", "--tpu-topology=2x2x2", *probe, env=jax.env)
    assert output.count(f"tpuslice-selftest pass {2 * DEVICES_PER_PROCESS} cpu devices") == 2


def refuse(**rule):
    return lambda emulator: emulator.add_fault(**{"count": -1, "message": "Nay", **rule})


def warp(cube, how):
    return lambda emulator: emulator.request("POST", f"/emulator/cubes/{cube}", {how: True})


def spoil(host, state):
    return lambda emulator: emulator.set_host(host, state)


@pytest.mark.parametrize(
    ("line", "sabotage", "words"),
    [
        ("list", refuse(path="listManagedInstances", status=400), "Nay"),
        ("tree", warp("c1", "tangled"), "are not one cube"),
        ("pod", warp("c1", "stray"), "c1: it is in pod p1, not p0"),
        ("health", spoil("tpu0031", "hbm"), "tpu0031"),
        ("permissions", refuse(path="reservations", status=403), "/reservations"),
        ("quota", refuse(status=403, reason="rateLimitExceeded", count=1), "FabricRequestRate"),
    ],
)
def test_a_broken_belief_about_reading_fails_its_own_line(sandbox, line, sabotage, words):
    sandbox.drain("tpu[0016-0031]")  # which saves the time of the jobs
    sabotage(sandbox.emulator)
    failed = selftest(sandbox, "--cubes=c1").having("fail")
    assert failed.keys() == {"hosts", line}
    assert words in failed[line]


@pytest.mark.parametrize(
    ("line", "cubes", "sabotage", "words"),
    [
        ("form-4x4x4", "c0", spoil("tpu0015", "cube-link"), "ended"),
        ("form-4x4x8", "c0,c2", refuse(path="Policies", body="4x4x8", status=400), "MaxCubes"),
    ],
)
def test_a_slice_that_does_not_form_fails_its_own_line(sandbox, line, cubes, sabotage, words):
    sabotage(sandbox.emulator)
    failed = selftest(sandbox, f"--cubes={cubes}").having("fail")
    assert failed.keys() - {"health", "hosts"} == {line}
    assert words in failed[line]
    assert sandbox.slices() == []
    sandbox.repair("tpu0015")
    sandbox.run("tpuslice", "watch", "--once")  # which takes the cube's mark off


def test_no_job_is_tried_on_a_fabric_that_does_not_answer(sandbox):
    refuse(status=403)(sandbox.emulator)
    result = sandbox.run("tpuslice", "selftest", check=False)
    failed = [line.split()[1] for line in result.stdout.splitlines() if line.startswith("fail")]
    assert (result.returncode, failed) == (1, ["list", "health", "permissions"])
    assert "form-" not in result.stdout and result.stdout.endswith("3 failed, 0 skipped\n")


def test_a_slice_that_cannot_be_deformed_is_named_and_not_built_upon(sandbox):
    refuse(method="DELETE", path="multiMigs", status=400)(sandbox.emulator)
    report = selftest(sandbox, "--cubes=c0")
    assert report.having("fail").keys() == {"deform-4x4x4"}
    assert "still on its hosts" in report.having("skipped")["form-slices"]

    sandbox.emulator.clear_faults()
    sandbox.start("tpuslice", "watch")
    wait_until(lambda: not sandbox.slices(), "the watcher to remove it")


def test_deforming_that_nears_its_time_out_fails(sandbox):
    sandbox.drain("tpu[0000-0013]")
    sandbox.emulator.configure(deform_seconds=1.1)
    with in_force(sandbox, "DeformTimeout=2"):
        report = selftest(sandbox, "--cubes=c0")
    assert "or DeformTimeout" in report.having("fail")["time-outs"]
    assert "tpu0000 is out of service" in report.having("fail")["hosts"]
    assert "out of service" in report.having("skipped")["form-4x4x4"]


def test_warm_slices_are_not_left(sandbox):
    with in_force(sandbox, "SliceLinger=3600"):
        require_a_pass(sandbox, selftest(sandbox, "--cubes=c0"), [*SUB_SLICES, "4x4x4"])


def test_a_host_without_its_chips_fails(sandbox):
    chip = sandbox.dir / "hosts/tpu0014/dev/vfio/8"
    chip.rename(chip.with_name("away"))
    try:
        failed = selftest(sandbox, "--cubes=c0").having("fail")
    finally:
        chip.with_name("away").rename(chip)
    assert "tpu0014" in failed["chips"] and "no device file" in failed["chips"]


def test_each_flaw_of_the_runtime_fails_its_own_line(sandbox):
    flaws = "lockless litter split cpu-2x4x4 sum-4x4x4"
    group = sandbox.dir / "hosts/tpu0014/dev/vfio/99"
    group.symlink_to(os.devnull)
    try:
        report = selftest(sandbox, "--cubes=c0", env=with_stand_in(sandbox, flaws, "tpu0003"))
    finally:
        group.unlink()
    expected = {
        "busy-chip": "opened twice",
        "kill": "libtpu_lockfile",
        "tasks-4": "sees 1 chips, not 8",
        "leftovers": "tmp/dump",
        "network": "tpu0003:8471: no such name",
        "collective-2x4x4": "runs on cpu",
        "collective-4x4x4": "64 ones add up to 63",
    }
    failed = report.having("fail")
    assert failed.keys() == expected.keys()
    assert [name for name, words in expected.items() if words not in failed[name]] == []


def test_a_slice_that_fails_a_step_that_crashes_and_a_job_that_comes_between(sandbox):
    process, waiting = start_and_wait_in(sandbox, "2x4x4 crash-2x2x2", "tpu0000")
    gates = [waiting.parents[2] / host / "tmp/waiting" for host in sandbox.hosts[:8]]
    wait_until(lambda: all(gate.exists() for gate in gates), "every task")
    other = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0015").wait_running()
    sandbox.emulator.set_host("tpu0007", "link")
    sandbox.emulator.set_host("tpu0007", "healthy")
    for gate in gates:
        gate.unlink()
    output = process.communicate()[0]
    report = Report(process.returncode, output)
    assert report.having("fail").keys() == {"read-2x4x4", "collective-2x2x2", "collective-slices"}
    assert "tasks-2" in report.having("skipped")
    assert "another job has taken tpu0015" in report.having("skipped")["form-4x4x4"]
    assert other.state == "RUNNING"


def test_ctrl_c_leaves_nothing_and_a_second_selftest_is_refused(sandbox):
    process, _ = start_and_wait_in(sandbox, "2x4x4", "tpu0000")
    second = sandbox.run("tpuslice", "selftest", "--cubes=c1", check=False)
    assert second.returncode == 1 and "another selftest" in second.stderr

    os.killpg(process.pid, signal.SIGINT)
    output = process.communicate()[0]
    report = Report(process.returncode, output)
    assert (sandbox.slices(), sandbox.queue()) == ([], [])
    assert report.having("fail").keys() == {"complete"}
    assert report.having("skipped")["form-4x4x4"] == "interrupted"


def test_a_waiting_job_shows_its_comment_and_goes_when_selftest_is_killed(sandbox):
    sandbox.drain("tpu[0000-0013]")
    sandbox.emulator.add_fault(kind="hold", path="configureAcceleratorTopologies")
    with (sandbox.work / "errors").open("w") as errors:
        process = sandbox.start("tpuslice", "selftest", "--cubes=c0", stderr=errors)
    (job,) = wait_until(lambda: sandbox.queue("--states=CONFIGURING"), "the job")
    shown = f"Job {job}: tpuslice: forming 2x2x1"
    wait_until(lambda: shown in (sandbox.work / "errors").read_text(), "the comment")

    assert job["Partition"] == "low"

    process.kill()
    wait_until(lambda: not sandbox.queue("--states=CONFIGURING"), "the job to be cancelled")
    sandbox.emulator.clear_faults()
    process.communicate()  # its other processes hold the pipe
    assert (sandbox.slices(), sandbox.queue()) == ([], [])


def test_refusals_change_nothing(sandbox, ordinary_user):
    job = sandbox.sbatch("--tpu-topology=2x2x1", "-w", "tpu0003", script="echo up; sleep 9999")
    job.wait_for_output("up")
    (sandbox.work / "mine").write_text("mine")
    for options, user, words in [
        ([], "", f"job {job} wants TPUs; name cubes that nobody needs, with --cubes"),
        (["--cubes=c[0-1]"], "", "tpu0003 of c0 is in use"),
        (["--cubes=c1,c7"], "", "no cube is named c7"),
        (["--cubes="], "", "with --cubes"),
        (["--cubes=c1", "--record=mine"], "", "cannot create mine"),
        (["--cubes=c1"], ordinary_user, "needs root or SlurmUser"),
    ]:
        result = sandbox.run("tpuslice", "selftest", *options, user=user, check=False)
        assert (result.returncode, result.stdout) == (1, "") and words in result.stderr, options
    assert (sandbox.work / "mine").read_text() == "mine"

    kept = sandbox.dir / "state/tpuslice/selftest.jsonl"
    namesake = ("--tpu-topology=2x2x1", "--job-name=tpuslice-selftest", "true")
    sandbox.run("srun", *namesake, user=ordinary_user)
    assert kept.read_text() == ""


def test_only_cubes_of_one_pod_that_can_be_sliced_are_taken(own_sandbox):
    mixed = own_sandbox(pods=3, fabric="compute,compute,static", watch=False)
    fixed = mixed.json("tpuslice", "map", "--json")["pods"][2]["cubes"][0]["name"]
    for cubes, words in [("c0,c1", "one pod at a time"), (fixed, "is a fixed slice")]:
        result = mixed.run("tpuslice", "selftest", f"--cubes={cubes}", check=False)
        assert result.returncode == 1 and words in result.stderr
