"""A site's own programs: the example, and ones that misbehave."""

import contextlib
import json
import os

import pytest

from harness import CHECKOUT, wait_until
from harness.emulator import world_of
from harness.fabric import Driver, hosts, inventory_of, slice_of

SUB_SLICE, SUPER_SLICE = slice_of("sub", "2x2x2"), slice_of("super", "4x4x8", 16)
CUBES = inventory_of(world_of(("tpu7x", 3)))
FIXED = [
    "Pod=p0 Generation=v5p Fabric=static",
    "Slice=s Pod=p0 Topology=2x2x2 Nodes=tpu[0000-0001]",
]


@pytest.fixture
def driver_for(tmp_path):
    """Takes the text of a shell script, and the inventory that it serves."""
    with contextlib.ExitStack() as stack:

        def make(script, inventory=CUBES):
            program = tmp_path / "program"
            program.write_text(f"#!/bin/sh\ncd {tmp_path}\n{script}\n")
            program.chmod(0o755)
            settings = f"Fabric=exec FabricProgram={program} StaticHealthProgram={program}"
            return stack.enter_context(Driver(tmp_path, [settings, *inventory]))

        yield make


def test_the_example_works(driver_for, tmp_path):
    fabric = driver_for(f'TPUSLICE_LEDGER=ledger exec {CHECKOUT}/etc/fabric-program.py "$@"')
    fabric.must("form", SUB_SLICE, SUPER_SLICE)
    seen = sorted(fabric.must("survey")["slices"], key=lambda each: each["owner"])
    assert seen == [{**each, "state": "active"} for each in (SUB_SLICE, SUPER_SLICE)]
    assert fabric.call("form", slice_of("other", "2x2x4"))["blamed"] == hosts(0, 2)

    fabric.must("report-fault", SUPER_SLICE)
    assert fabric.must("survey")["hosts"] == {"tpu0016": "unhealthy"}
    assert fabric.must("probe", SUPER_SLICE)["state"] == "failed"
    fabric.must("deform", SUB_SLICE, SUPER_SLICE)
    assert fabric.must("survey")["slices"] == []
    assert list(tmp_path.glob("state/operations/*")) == []


def test_the_request_is_as_documented(driver_for, tmp_path):
    driver_for("""cat >"$1"; echo '{"hosts":{},"slices":[]}'""").must("deform", SUB_SLICE)
    described = [{"node": host, "instance": host, "group": "c0"} for host in hosts(0, 2)]
    deform, survey = (json.loads((tmp_path / name).read_text()) for name in ("deform", "survey"))
    assert 0 < deform.pop("seconds") <= 120
    assert deform == {"version": 1, "slices": [{**SUB_SLICE, "pod": "p0", "hosts": described}]}
    assert (survey["pod"], survey["hosts"]) == ("p0", described)


def test_a_deform_waits_for_the_program_of_a_killed_form(driver_for, tmp_path):
    script = """
        echo "$1" >>started
        while [ "$1" = form ] && [ ! -e release ] && [ -e started ]; do sleep 0.05; done
        echo '{"hosts":{},"slices":[]}'
    """
    deformer, former = driver_for(script), driver_for(script)
    started = tmp_path / "started"
    former.send("form", SUB_SLICE, SUPER_SLICE)
    wait_until(lambda: started.exists() and started.read_text(), "the program")
    former.kill()
    early = deformer.call("deform", SUPER_SLICE, seconds=1)
    actions = started.read_text().split()
    (tmp_path / "release").touch()
    assert (early["status"], actions) == ("timeout", ["form"])
    deformer.must("deform", SUPER_SLICE)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo nonsense", "survey: its reply is garbled"),
        ("""echo '{"hosts":{},"sli'""", "survey: its reply is garbled"),
        ("echo []", "not a JSON object"),
        ("""echo '{"hosts":{}}'""", 'lacks the array "slices"'),
        ("""echo '{"error":"switch is down"}'""", "survey: switch is down"),
        ("yes", "over the limit of 1048576 bytes"),
        ("echo trace >&2; echo no route >&2; exit 7", "exited with status 7: no route"),
        ("kill -9 $$", "killed by signal 9"),
    ],
)
def test_a_bad_reply_is_explained_and_tells_nothing(driver_for, script, words):
    result = driver_for(script).call("survey")
    assert (result["status"], result["cubes"]) == ("io", {})
    assert words in result["error"]


def test_a_program_that_never_ends_is_killed(driver_for, tmp_path):
    fabric = driver_for("echo $$ >pid; exec sleep 1000")
    pid_file = tmp_path / "pid"

    def time_out():
        assert "did not finish in time" in fabric.call("survey", seconds=1)["error"]
        return pid_file.exists() and pid_file.read_text()

    assert not os.path.exists(f"/proc/{int(wait_until(time_out, 'the program to start'))}")


def test_a_program_can_blame_only_the_hosts_of_its_request(driver_for):
    fabric = driver_for("""
        [ "$1" = form ] && echo '{"error":"no light","blamed":["tpu0001","tpu0040","x",1]}' && exit
        echo '{"hosts":{},"slices":[]}'
    """)
    result = fabric.call("form", SUB_SLICE)
    assert (result["status"], result["blamed"]) == ("hardware", ["tpu0001"])


def test_a_failing_health_program_stops_no_job_on_a_fixed_slice(driver_for):
    fabric = driver_for("exit 1", FIXED)
    fabric.must("form", SUB_SLICE)
    assert fabric.call("probe", SUB_SLICE)["status"] == "io"


def test_fixed_slices_need_no_program(tmp_path):
    with Driver(tmp_path, FIXED) as fabric:
        fabric.must("form", SUB_SLICE)
        assert fabric.must("probe", SUB_SLICE)["state"] == "active"
        assert fabric.must("survey")["hosts"] == dict.fromkeys(hosts(0, 2), "unknown")
        assert fabric.call("report-fault", SUB_SLICE)["status"] == "never fits"
