"""What every back end must do. A new one joins with a Rig and a row in RIGS."""

import contextlib

import pytest

from harness import wait_until
from harness.fabric import hosts, slice_of
from harness.gke import GkeRig
from harness.rigs import SLICES, ExecRig, Rig, StaticRig

RIGS = [
    pytest.param(Rig, id="compute"),
    pytest.param(StaticRig, id="static"),
    pytest.param(ExecRig, id="exec"),
    pytest.param(GkeRig, id="gke", marks=pytest.mark.conda),
]

SUB_SLICE, SUPER_SLICE = SLICES[2], SLICES[-1]
both_kinds = pytest.mark.parametrize("wanted", [SUB_SLICE, SUPER_SLICE], ids=["sub", "super"])


@pytest.fixture(scope="module", params=RIGS)
def make_rig(request, tmp_path_factory):
    with request.param.factory(tmp_path_factory.mktemp("shared")) as make:
        yield make


@pytest.fixture
def rig(make_rig, tmp_path):
    with contextlib.ExitStack() as stack:
        made = make_rig(tmp_path, stack)
        yield made
        assert made.emulator.events()["violations"] == []


@pytest.fixture
def forming_rig(rig):
    if not rig.forms_slices:
        pytest.skip("this back end has nothing to form")
    return rig


def summary(slices):
    return sorted((each["owner"], each["topology"], sorted(each["hosts"])) for each in slices)


def test_forming_goes_on_when_no_note_can_be_written(forming_rig):
    fabric = forming_rig.driver()
    # Not fill_disk: a fabric program would inherit that limit.
    (fabric.state / "operations").symlink_to("nowhere")
    fabric.must("form", *SLICES)
    assert summary(forming_rig.formed().values()) == summary(SLICES)
    fabric.must("deform", *SLICES)
    assert forming_rig.formed() == {}


def test_slices_of_every_size_form_and_deform_together(rig):
    fabric = rig.driver()
    expected = summary(SLICES) if rig.forms_slices else []

    fabric.must("form", *SLICES)
    assert summary(rig.formed().values()) == expected
    assert all(found["state"] == "ACTIVE" for found in rig.formed().values())
    assert summary(fabric.must("survey")["slices"]) == expected
    assert {fabric.must("probe", each)["state"] for each in SLICES} == {"active"}

    fabric.must("deform", *SLICES)
    assert rig.formed() == {}
    assert fabric.must("survey", remnants=True)["slices"] == []


@both_kinds
def test_every_call_can_be_repeated_by_another_process(rig, wanted):
    rig.driver().must("deform", wanted)
    for _ in range(2):
        for _ in range(2):
            rig.driver().must("form", wanted)
            assert list(rig.formed()) == [wanted["owner"]] * rig.forms_slices
        for _ in range(2):
            rig.driver().must("deform", wanted)
            assert rig.formed() == {}


def test_hosts_that_are_no_slice_are_refused(rig):
    result = rig.driver().call("form", slice_of("askew", "2x2x4", 2))
    assert result["status"] == "bad input"
    assert rig.formed() == {}


@both_kinds
def test_a_deform_after_a_killed_form_leaves_nothing(forming_rig, wanted):
    former, deformer = forming_rig.driver(), forming_rig.driver()
    forming_rig.hold_forming()
    former.send("form", wanted)
    wait_until(forming_rig.is_holding, "the form to be under way")
    former.kill()

    early = deformer.call("deform", wanted, seconds=1)
    forming_rig.release()
    if early["status"] != "ok":
        deformer.must("deform", wanted)
    assert forming_rig.formed() == {}
    assert deformer.must("probe", wanted)["state"] == "absent"


def test_a_cube_that_cannot_join_is_blamed_and_the_rest_released(forming_rig):
    forming_rig.refuse_cube("c2")
    result = forming_rig.driver().call("form", SUB_SLICE, slice_of("three-cubes", "4x4x12", 16))
    assert result["status"] == "hardware"
    assert result["blamed"]
    assert set(result["blamed"]) <= set(hosts(32, 16))
    assert forming_rig.formed() == {}


@both_kinds
def test_a_broken_host_is_blamed_alone(rig, wanted):
    broken = wanted["hosts"][2]
    rig.emulator.set_host(broken, "chip")
    result = rig.driver().call("form", wanted)
    assert (result["status"], result["blamed"]) == ("hardware", [broken])
    assert f"host {broken} " in result["error"]
    assert rig.formed() == {}


@pytest.mark.parametrize("topology", ["2x2x4", "2x4x4", "4x4x8"])
def test_a_foreign_slice_is_in_the_way_and_left_alone(forming_rig, topology):
    fabric = forming_rig.driver()
    foreign, wanted = slice_of("by-hand", "2x2x4", 32), slice_of("job", topology, 32)
    fabric.must("form", foreign)

    result = fabric.call("form", wanted)
    assert (result["status"], result["blamed"]) == ("conflict", foreign["hosts"])
    assert "by-hand" in result["error"]
    fabric.must("deform", wanted)
    assert summary(forming_rig.formed().values()) == summary([foreign])
    assert fabric.must("probe", foreign)["state"] == "active"


@both_kinds
def test_a_fault_fails_the_slice_which_can_still_be_deformed(rig, wanted):
    fabric = rig.driver()
    fabric.must("form", wanted)
    rig.emulator.set_host(wanted["hosts"][1], "stopped")
    wait_until(lambda: fabric.must("probe", wanted)["state"] == "failed", "the slice to fail")
    fabric.must("deform", wanted)
    assert rig.formed() == {}


def test_the_survey_follows_the_health_of_hosts(rig):
    fabric = rig.driver()
    assert fabric.must("survey")["hosts"] == {}

    faults = {"tpu0003": "chip", "tpu0009": "hbm", "tpu0017": "link", "tpu0040": "stopped"}
    for host, fault in faults.items():
        rig.emulator.set_host(host, fault)
    wait_until(lambda: fabric.must("survey")["hosts"].keys() == faults.keys(), "the faults")
    for host, state in fabric.must("survey")["hosts"].items():
        assert state == rig.reported_as(faults[host])

    for host in faults:
        rig.emulator.set_host(host, "healthy")
    wait_until(lambda: fabric.must("survey")["hosts"] == {}, "the repairs")


def test_a_degraded_cube_is_reported_and_still_forms(forming_rig):
    fabric = forming_rig.driver()
    forming_rig.emulator.set_cube("c2", degraded=True)

    def degraded():
        return [name for name, cube in fabric.must("survey")["cubes"].items() if cube["degraded"]]

    assert wait_until(degraded, "a degraded cube") == ["c2"]
    fabric.must("form", SUPER_SLICE)
    assert fabric.must("probe", SUPER_SLICE)["state"] == "degraded"
