"""A head overwrites and removes only the files that a head wrote."""

import json
import os
import signal
import stat
import sys
from pathlib import Path

import pytest

from harness import CHECKOUT, wait_until
from harness.elastic import leased_ports, members, submit_head

STAND_IN = CHECKOUT / "tests/cluster/harness/pathways_stand_in.py"
ELASTIC = "tpuslice elastic --tpu-topology=2x2x1 --worker='exec sleep infinity'"
THEIRS = '{"v": 1, "team": ["red", "blue"]}\n'
UNTETHERED = """# tpuslice pathways, version 1
export JAX_PLATFORMS='proxy'
export XCLOUD_ENVIRONMENT='GCP'
export JAX_BACKEND_TARGET='grpc://127.0.0.1:1'
"""


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    settings = [
        f"PathwaysLauncher='{sys.executable} -I {STAND_IN} %i'",
        "PathwaysServerImage=server",
        "PathwaysProxyImage=proxy",
        "PathwaysScratch=gs://example-bucket/scratch",
    ]
    return make_sandbox(watch=False, tpuslice_conf=settings)


@pytest.fixture
def pathways():
    with leased_ports(3) as (proxy, manager, worker):
        ports = f"--proxy-port={proxy} --manager-port={manager} --worker-port={worker}"
        yield f"tpuslice pathways --tpu-topology=2x2x1 {ports}"


def start(sandbox, script):
    return sandbox.sbatch("--partition=cpu", "--open-mode=append", script=script)


@pytest.mark.parametrize(
    ("option", "name", "text"),
    [
        ("--members", "team.json", THEIRS),
        ("--env-file", ".env", "SECRET=1\n"),
        ("--env-file", "grown.env", UNTETHERED + "export SECRET=1\n"),
    ],
    ids=["members", "env-file", "env-file with a line more"],
)
def test_a_user_s_file_survives(sandbox, pathways, option, name, text):
    path = sandbox.work / name
    path.write_text(text)
    command = f"{pathways} {option}={name} true"
    head = start(sandbox, command).wait_ended()
    assert path.read_text() == text
    assert head.state == "FAILED" and f"{name} exists, and no head wrote it" in head.output

    at_login = sandbox.run("sh", "-c", command, check=False)
    assert (at_login.returncode, at_login.stdout) == (1, "")
    assert f"{name} exists" in at_login.stderr and path.read_text() == text


def test_a_link_survives(sandbox):
    (sandbox.work / "link").symlink_to("nowhere")
    start(sandbox, f"{ELASTIC} --members=link true").wait_ended()
    assert (sandbox.work / "link").readlink() == Path("nowhere")


def test_a_file_that_takes_the_place_of_the_head_s_survives(sandbox):
    command = """
        slice=$(squeue -h -p tpu -o %A)
        echo mine >later.json
        scancel $slice
        until grep -q 'no head wrote it' slurm-$SLURM_JOB_ID.out; do sleep 0.1; done
    """
    options = ("--tpu-topology=2x2x1", "--worker=exec sleep infinity", "--members=later.json")
    submit_head(sandbox, "elastic", *options, "sh", "-c", command).wait_completed()
    assert (sandbox.work / "later.json").read_text() == "mine\n"


def test_the_umask_holds(sandbox, pathways):
    command = f"umask 077; {pathways} --parsable --members=m.json --env-file=e.env"
    sandbox.job(sandbox.output("sh", "-c", command)).wait_for_output("Pathways is ready")
    modes = [stat.S_IMODE((sandbox.work / name).stat().st_mode) for name in ("m.json", "e.env")]
    assert modes == [0o600, 0o600]


def test_a_running_head_s_file_is_not_taken(sandbox):
    first = start(sandbox, f"{ELASTIC} --members=shared.json")
    members(first, "--members=shared.json", "--wait-for=1")
    second = start(sandbox, f"{ELASTIC} --members=shared.json true").wait_ended()
    assert json.loads((sandbox.work / "shared.json").read_text())["head"]["job"] == int(first.id)
    assert second.state == "FAILED" and f"a head in job {first} keeps" in second.output


def test_a_head_uses_the_paths_where_an_ended_one_left_its_files(sandbox, pathways):
    """It is started again by its script, then by a requeue, and then as a new job."""
    paths = [sandbox.work / "left.json", sandbox.work / "left.env"]
    paths[1].write_text(UNTETHERED)
    command = f"{pathways} --members=left.json --env-file=left.env"
    wait = "until [ -e again ]; do sleep 0.1; done; rm again"
    # Without the exec, Slurm kills the head as soon as the shell has died of its signal.
    head = start(sandbox, f"((SLURM_RESTART_COUNT)) || {{ {command}; {wait}; }}; exec {command}")

    def leave_files(count, end):
        head.wait_for_output("Pathways is ready", count)
        texts = [path.read_text() for path in paths]
        assert f"v1:{head}:" in texts[1]
        end(json.loads(texts[0])["head"]["pid"])
        wait_until(lambda: not any(path.exists() for path in paths), "the files to go")
        for path, text in zip(paths, texts, strict=True):
            path.write_text(text)

    leave_files(1, lambda pid: os.kill(pid, signal.SIGTERM))
    (sandbox.work / "again").touch()
    leave_files(2, lambda _: sandbox.run("scontrol", "requeuehold", head))
    head.cut_requeue_delay()
    sandbox.run("scontrol", "release", head)
    leave_files(3, lambda _: head.cancel())
    sandbox.cancel_all()
    start(sandbox, f"{command} true").wait_completed()
    assert not any(path.exists() for path in paths)
