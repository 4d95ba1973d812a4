"""Fabric=compute against an emulator that is slow, rate-limited, broken or garbling."""

import contextlib
import http.client
import json
import re
import time

import pytest

from harness import wait_until
from harness.emulator import bare_emulator
from harness.fabric import hosts, slice_of
from harness.rigs import Rig

SUB_SLICE, SUPER_SLICE = slice_of("sub", "2x2x4", 4), slice_of("super", "4x4x8", 16)
both_kinds = pytest.mark.parametrize("wanted", [SUB_SLICE, SUPER_SLICE], ids=["sub", "super"])
ACTIVATE = {"method": "POST", "body": '"ACTIVATE"'}
REGION = "/compute/beta/projects/sandbox/regions/us-central1"


class RecordingRig(Rig):
    def start(self):
        self.record = self.directory / "traffic"
        emulator = bare_emulator(self.directory, self.world, f"--record={self.record}")
        self.emulator = self.stack.enter_context(emulator)

    def traffic(self, part_of_path=""):
        exchanges = map(json.loads, self.record.read_text().splitlines())
        return [each for each in exchanges if part_of_path in each["path"]]

    def events(self, kind):
        return [each for each in self.emulator.events()["events"] if each["kind"] == kind]

    def notes(self):
        return list(self.directory.glob("state/operations/*"))


@pytest.fixture
def rig(tmp_path):
    with contextlib.ExitStack() as stack:
        made = RecordingRig(tmp_path, stack)
        yield made
        assert made.emulator.events()["violations"] == []


def kill_while_forming(rig, wanted):
    former = rig.driver()
    rig.hold_forming()
    former.send("form", wanted)
    wait_until(rig.is_holding, "the form to be under way")
    former.kill()


@both_kinds
def test_slow_forming_is_waited_for_with_few_requests(rig, wanted):
    rig.emulator.configure(form_seconds=2, deform_seconds=0.5)
    fabric = rig.driver()
    fabric.must("form", wanted)
    assert rig.formed()[wanted["owner"]]["state"] == "ACTIVE"
    assert len(rig.traffic()) < 100  # polling every 10 ms would take 200
    fabric.must("deform", wanted)
    assert (rig.formed(), rig.notes()) == ({}, [])


def test_all_cubes_are_attached_before_any_is_waited_for(rig):
    rig.hold_forming()
    fabric = rig.driver()
    fabric.send("form", slice_of("pod", "4x8x8"))
    wait_until(lambda: len(rig.events("fault")) == 4, "four attaches in flight")
    rig.release()
    assert fabric.receive()["status"] == "ok"


def test_an_inventory_out_of_tree_order_forms_nothing(rig):
    rig.world["pods"][0]["cubes"][0]["hosts"][3:5] = ["tpu0004", "tpu0003"]
    wanted = {**SUB_SLICE, "hosts": ["tpu0003", *hosts(5, 3)]}
    result = rig.driver().call("form", wanted)
    assert (result["status"], result["blamed"]) == ("bad input", [])
    assert "discover --drift" in result["error"]
    assert rig.events("mutation") == []


@both_kinds
def test_a_deform_waits_for_the_operation_of_a_killed_form_even_on_a_full_disk(rig, wanted):
    kill_while_forming(rig, wanted)
    deformer = rig.driver()
    deformer.fill_disk()
    result = deformer.call("deform", wanted, seconds=1)
    assert result["status"] == "timeout"
    assert "may still be in flight" in result["error"]

    rig.release()
    deformer.must("deform", wanted)
    assert (rig.formed(), rig.notes()) == ({}, [])


def test_a_form_that_had_no_room_for_its_note_is_not_overtaken(rig):
    rig.emulator.configure(form_seconds=4)
    former, deformer = rig.driver(), rig.driver()
    former.fill_disk()
    deformer.fill_disk()
    former.send("form", SUB_SLICE, seconds=600)
    wait_until(rig.formed, "the request")
    former.kill()
    deformer.must("deform", SUB_SLICE)
    assert (rig.formed(), rig.emulator.events()["violations"]) == ({}, [])


def test_a_request_that_arrives_after_its_deform_does_nothing(rig):
    former = rig.driver()
    rig.emulator.add_fault(kind="status", status=429, retry_after=300, **ACTIVATE)
    former.send("form", SUB_SLICE, seconds=600)
    wait_until(lambda: rig.events("fault"), "the request")
    former.kill()
    (late,) = json.loads(rig.notes()[0].read_text())["requests"]

    rig.driver().must("deform", SUB_SLICE)
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", rig.emulator.port)) as network:
        bearer = {"Authorization": f"Bearer {rig.emulator.token}"}
        network.request("POST", f"/compute/beta{late['path']}", late["body"], bearer)
        assert network.getresponse().status == 200
    assert rig.formed() == {}


def test_a_killed_forms_note_outlasts_a_fabric_that_refuses_to_answer(rig):
    kill_while_forming(rig, SUB_SLICE)
    (note,) = rig.notes()
    rig.emulator.clear_faults()
    rig.emulator.add_fault(kind="status", status=403, reason="forbidden", count=-1, **ACTIVATE)
    assert "may still be in flight" in rig.driver().call("deform", SUB_SLICE)["error"]
    assert rig.notes() == [note]


def test_a_damaged_note_stops_the_deform_and_is_named(rig):
    kill_while_forming(rig, SUB_SLICE)
    (note,) = rig.notes()
    note.write_text('{"version":2,"requests":[]}')
    assert f"{note} is damaged" in rig.driver().call("deform", SUB_SLICE)["error"]


def test_a_killed_deforms_detach_is_not_doubled(rig):
    """A second detach would finish first, and leave the first to hit the cube's next slice."""
    killed, heir = rig.driver(), rig.driver()
    killed.must("form", SUPER_SLICE)
    rig.emulator.add_fault(kind="hold", method="PATCH")
    killed.send("deform", SUPER_SLICE)
    wait_until(rig.is_holding, "the detach")
    killed.kill()

    assert heir.call("deform", SUPER_SLICE, seconds=1)["status"] == "timeout"
    rig.release()
    heir.must("deform", SUPER_SLICE)
    assert rig.formed() == {}


@both_kinds
@pytest.mark.parametrize("kind", ["lost-reply", "garbled", "truncated", "oversized"])
def test_a_spoilt_reply_is_asked_for_again_and_nothing_is_done_twice(rig, wanted, kind):
    rig.emulator.add_fault(kind=kind, method="POST")
    rig.emulator.add_fault(kind=kind, method="GET", path="getAvailable")
    rig.driver().must("form", wanted)
    assert len(rig.events("fault")) == 2
    assert len(rig.events("mutation")) == (1 if wanted is SUB_SLICE else 4)


@pytest.mark.parametrize(
    ("kind", "words"),
    [
        ("garbled", "the reply is garbled"),
        ("truncated", "cut short"),
        ("oversized", "over the limit of 1048576 bytes"),
        ("endless", "the reply did not end in time"),
    ],
)
def test_replies_that_stay_spoilt_give_a_clear_error_and_lose_nothing(rig, kind, words):
    fabric = rig.driver()
    fabric.must("form", SUB_SLICE)
    rig.emulator.add_fault(kind=kind, path="c0/getAvailable", count=-1)

    def survey_error():
        return fabric.call("survey", seconds=2 if kind == "endless" else 120)["error"]

    wait_until(lambda: words in survey_error(), f"an error that says '{words}'")
    assert fabric.call("deform", SUB_SLICE, seconds=1)["status"] != "ok"
    assert list(rig.formed()) == ["sub"]
    rig.emulator.clear_faults()
    fabric.must("deform", SUB_SLICE)


@pytest.mark.parametrize(
    "refusal",
    [{"status": 429}, {"status": 403, "reason": "rateLimitExceeded"}, {"status": 503}],
    ids=lambda refusal: str(refusal["status"]),
)
def test_passing_refusals_are_retried_with_the_same_request_id(rig, refusal):
    rig.emulator.add_fault(kind="status", count=2, **refusal, **ACTIVATE)
    rig.driver().must("form", SUB_SLICE)
    tries = rig.traffic("configureAccelerator")
    assert [each["status"] for each in tries] == [refusal["status"]] * 2 + [200]
    assert len({json.dumps(each["query"]) for each in tries}) == 1


def test_retry_after_is_honoured(rig):
    rig.emulator.add_fault(kind="status", status=429, retry_after=1, **ACTIVATE)
    fabric, started = rig.driver(), time.monotonic()
    fabric.must("form", SUB_SLICE)
    assert time.monotonic() - started >= 1


def test_a_missing_permission_is_an_outage_and_is_not_asked_for_again(rig):
    rig.emulator.add_fault(kind="status", status=403, reason="forbidden", path="c0/", count=-1)
    result = rig.driver().call("form", SUB_SLICE)
    assert (result["status"], result["blamed"]) == ("unavailable", [])
    assert "HTTP 403" in result["error"]
    assert len(rig.events("fault")) == 1


def test_an_attach_that_fails_once_is_repeated_alone(rig):
    rig.emulator.add_fault(kind="operation-error", reason="INTERNAL_ERROR", path="Managers/c2")
    rig.driver().must("form", SUPER_SLICE)
    attaches = [each["path"][-2:] for each in rig.events("mutation") if each["method"] == "PATCH"]
    assert sorted(attaches) == ["c1", "c2", "c2"]


@both_kinds
@pytest.mark.parametrize("lie", [{"kind": "empty"}, {"kind": "partial"}, {"status": 404}], ids=str)
def test_a_lie_blames_no_host_and_leaks_no_slice(rig, wanted, lie):
    fabric = rig.driver()
    for skip in range(6):
        rig.emulator.add_fault(method="GET", skip=skip, **lie)
        while (result := fabric.call("form", wanted))["status"] != "ok":
            assert (result["status"], result["blamed"]) == ("unavailable", [])
        rig.emulator.clear_faults()
        rig.emulator.add_fault(
            method="GET", skip=skip, path="getAvailable" * ("kind" in lie), **lie
        )
        if fabric.call("deform", wanted)["status"] != "ok":
            fabric.must("deform", wanted)
        rig.emulator.clear_faults()
        assert rig.formed() == {}


@pytest.mark.parametrize(("path", "size"), [("getAvailable", 1 << 20), ("multiMigs", 16 << 20)])
def test_a_swollen_reply_is_refused_by_its_size_and_not_parsed(rig, path, size):
    fabric = rig.driver()
    rig.emulator.add_fault(kind="swollen", path=path, bytes=size)
    error = fabric.call("survey", remnants=True)["error"]
    assert re.search(rf"the reply of {str(size)[:4]}\d+ bytes has \d+ objects", error), error


def test_a_link_between_hosts_makes_their_cube_unfit_and_no_host_broken(rig):
    rig.emulator.set_host("tpu0020", "cube-link")
    fabric = rig.driver()
    survey = fabric.must("survey")
    assert (survey["hosts"], survey["cubes"]["c1"]["unfit from"]) == ({}, 16)
    result = fabric.call("form", SUPER_SLICE)
    assert (result["status"], result["blamed"]) == ("never fits", hosts(16, 16))
    fabric.must("form", slice_of("half", "2x4x4", 16))


def test_a_survey_without_the_right_to_list_vms_reads_them_one_by_one(rig):
    rig.emulator.add_fault(status=403, reason="forbidden", path="/instances")
    rig.emulator.set_host("tpu0020", "maintenance")
    rig.emulator.set_host("tpu0040", "hbm")
    assert rig.driver().must("survey")["hosts"] == {"tpu0020": "maintenance", "tpu0040": "hbm"}


def test_a_failed_operation_is_repeated_under_a_new_request_id(rig):
    fabric = rig.driver()
    fabric.must("form", SUB_SLICE, SUPER_SLICE)
    rig.emulator.add_fault(kind="operation-error", body="DEACTIVATE")
    rig.emulator.add_fault(kind="operation-error", method="PATCH")
    fabric.must("deform", SUB_SLICE, SUPER_SLICE)
    assert (len(rig.events("fault")), rig.formed()) == (2, {})


@both_kinds
def test_a_fabric_that_fails_everything_blames_no_host(rig, wanted):
    for match in (ACTIVATE, {"method": "PATCH"}):
        rig.emulator.add_fault(kind="operation-error", reason="INTERNAL_ERROR", count=-1, **match)
    fabric = rig.driver()
    result = fabric.call("form", wanted)
    assert (result["status"], result["blamed"]) == ("unavailable", [])
    assert "INTERNAL_ERROR" in result["error"]
    fabric.must("deform", wanted)
    assert (rig.formed(), rig.notes()) == ({}, [])


def test_a_cube_that_only_ever_answers_500_is_blamed_and_the_rest_released(rig):
    rig.emulator.add_fault(kind="status", status=500, method="PATCH", path="/c2", count=-1)
    result = rig.driver().call("form", slice_of("pod", "4x8x8"))
    assert (result["status"], result["blamed"]) == ("hardware", hosts(32, 16))
    assert (rig.formed(), rig.notes()) == ({}, [])


def test_members_and_remnants_are_read_past_the_first_page(rig):
    rig.emulator.configure(page_size=1)
    fabric, pod = rig.driver(), slice_of("pod", "4x8x8")
    fabric.must("form", pod)
    for name in ("lone-a", "lone-b"):
        workload = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": "4x4x8"}
        policy = {"name": name, "workloadPolicy": workload}
        rig.emulator.request("POST", f"{REGION}/resourcePolicies", policy)

    seen = fabric.must("survey", remnants=True)["slices"]
    assert {each["owner"]: len(each["hosts"]) for each in seen} == {
        "pod": 64,
        "lone-a": 0,
        "lone-b": 0,
    }
    fabric.must("deform", pod, slice_of("lone-a", "4x4x8"), slice_of("lone-b", "4x4x8"))
    assert rig.formed() == {}


def test_a_survey_costs_one_request_a_cube_once_it_knows_their_vms(rig):
    fabric = rig.driver()
    fabric.must("form", SUB_SLICE)
    rig.emulator.set_host("tpu0020", "hbm")
    first = fabric.must("survey")
    n_earlier = len(rig.traffic())
    assert fabric.must("survey") == first
    paths = [each["path"] for each in rig.traffic()[n_earlier:] if "reserv" not in each["path"]]
    assert [path.rpartition("/")[2] for path in paths] == ["getAvailableAcceleratorTopologies"] * 4


def test_surveys_keep_to_the_request_rate(rig):
    fabric, started = rig.driver("FabricRequestRate=5"), time.monotonic()
    while len(rig.traffic()) < 5 * 5 + 8:  # a burst of five seconds, and over a second more
        fabric.must("survey")
    assert time.monotonic() - started >= 1


def test_a_cube_that_does_not_answer_spoils_only_itself(rig):
    rig.emulator.set_host("tpu0020", "link")
    rig.emulator.add_fault(kind="status", status=429, path="c0/", count=-1)
    result = rig.driver().call("survey")
    assert (result["status"], list(result["cubes"])) == ("unavailable", ["c1", "c2", "c3"])
    assert result["hosts"] == {"tpu0020": "link"}


def test_notices_of_maintenance_and_preemption_are_seen(rig):
    fabric = rig.driver()
    before = int(time.time())
    rig.emulator.set_host("tpu0020", "maintenance", seconds=7200)
    rig.emulator.set_host("tpu0040", "preempting")
    survey = fabric.must("survey")
    assert survey["hosts"] == {"tpu0020": "maintenance", "tpu0040": "preempting"}
    assert before <= survey["cubes"]["c1"]["maintenance"] - 7200 <= time.time() + 1

    rig.emulator.set_host("tpu0020", "healthy")
    wait_until(lambda: not fabric.must("survey")["cubes"]["c1"]["maintenance"], "its end")


def test_a_survey_needs_no_right_to_read_reservations(rig):
    rig.emulator.add_fault(kind="status", status=403, reason="forbidden", path="reserv", count=-1)
    assert len(rig.driver().must("survey")["cubes"]) == 4


def test_a_slice_that_lost_a_vm_is_seen_on_all_its_hosts(rig):
    fabric = rig.driver()
    fabric.must("form", SUB_SLICE)
    rig.emulator.set_host("tpu0004", "missing")
    survey = fabric.must("survey")
    assert survey["hosts"] == {"tpu0004": "missing"}
    assert survey["slices"] == [{**SUB_SLICE, "state": "failed"}]


def test_a_missing_vm_is_no_witness_against_one_that_is_wrongly_not_found(rig):
    rig.emulator.set_host("tpu0004", "missing")
    rig.emulator.add_fault(method="GET", count=-1, status=404, path="/instances")
    assert rig.driver().must("survey")["hosts"]["tpu0009"] == "not found"


def test_a_reported_fault_takes_the_vm_down(rig):
    fabric = rig.driver()
    fabric.must("report-fault", SUB_SLICE)
    assert fabric.must("survey")["hosts"] == {"tpu0004": "missing"}
