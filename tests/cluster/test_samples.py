"""The samples of the first release that only a running program reads."""

import contextlib
import fcntl
import json
import shutil

import pytest

from harness import CHECKOUT
from harness.fabric import slice_of
from harness.rigs import ExecRig, Rig

SAMPLES = CHECKOUT / "tests/upgrade/samples-35d7acf"
OWNER = (SAMPLES / "owner.txt").read_text().strip()
SLICE = slice_of(OWNER, "2x2x4")


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


def leave_in_flight(driver, name):
    (driver.state / "operations").mkdir()
    return shutil.copy(SAMPLES / "operations" / name, driver.state / "operations")


def test_deform_repeats_the_requests_that_the_release_noted(tmp_path, stack):
    rig = Rig(tmp_path, stack)
    driver = rig.driver()
    with open(leave_in_flight(driver, f"{OWNER}.json")) as note:
        [request] = json.load(note)["requests"]
    # Only the first request is held, so only a repeat with its requestId has to wait.
    rig.emulator.add_fault(kind="hold", method=request["method"])
    path = f"/compute/beta{request['path']}"
    rig.emulator.request(request["method"], path, json.loads(request["body"]))

    assert "may still be in flight" in driver.call("deform", SLICE, seconds=3)["error"]
    rig.release()
    driver.must("deform", SLICE)
    assert not list(driver.state.glob("operations/*")) and not rig.formed()


def test_deform_waits_for_the_program_that_the_release_started(tmp_path, stack):
    driver = ExecRig(tmp_path, stack).driver()
    with open(leave_in_flight(driver, f"{OWNER}.request")) as request:
        fcntl.flock(request, fcntl.LOCK_EX)
        assert "is still running" in driver.call("deform", SLICE, seconds=1)["error"]
    driver.must("deform", SLICE)
    assert not list(driver.state.glob("operations/*"))


def test_members_shows_all_that_the_release_listed(own_sandbox):
    path = SAMPLES / "members.json"
    listed = json.loads(path.read_text())
    sandbox = own_sandbox(slurm_conf=[f"FirstJobId={listed['head']['job']}"])
    sandbox.sbatch("--partition=cpu").wait_running()

    assert sandbox.json("tpuslice", "members", f"--members={path}", "--json") == listed
    rows = sandbox.output("tpuslice", "members", f"--members={path}").splitlines()[2:]
    assert [row.split()[:4] for row in rows] == [
        [str(each[key]) for key in ("id", "state", "job", "joins")] for each in listed["slices"]
    ]
