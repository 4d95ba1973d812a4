"""What only Fabric=gke must do, on a real kube-apiserver with the minimal Slice definition."""

import contextlib
import shutil
import subprocess
import time

import pytest

from harness import BUILD, wait_until
from harness.fabric import hosts, slice_of
from harness.gke import GkeRig
from tpuslice_sandbox.gke.clients import NODES, SLICES

pytestmark = pytest.mark.conda

JOB = slice_of("job", "2x2x2")
ROLE = "/apis/rbac.authorization.k8s.io/v1/clusterroles/tpuslice"
FINALIZERS = ["accelerator.gke.io/slice-finalizer"]


@pytest.fixture(scope="module")
def make_rig(tmp_path_factory):
    with GkeRig.factory(tmp_path_factory.mktemp("gke"), googles_crd=False) as make:
        yield make


@pytest.fixture
def rig(make_rig, tmp_path, request):
    with contextlib.ExitStack() as stack:
        yield make_rig(tmp_path, stack, n_cubes=getattr(request, "param", 1))


@pytest.fixture
def manual_rig(rig):
    """The test plays the slice controller."""
    rig.stop_controller()
    return rig


def read_slice(rig):
    return rig.kubernetes.call("GET", f"{SLICES}/job", ignore=404)


def set_reason(rig, reason, message=""):
    conditions = [
        {"type": "NodeLabeled", "status": "True", "reason": "NodeLabelIsAdded"},
        {"type": "Ready", "reason": reason, "message": message},
    ]
    rig.kubernetes.call("PATCH", f"{SLICES}/job/status", {"status": {"conditions": conditions}})


def set_finalizers(rig, finalizers):
    rig.kubernetes.call("PATCH", f"{SLICES}/job", {"metadata": {"finalizers": finalizers}})


def start_forming(rig):
    former = rig.driver()
    former.send("form", JOB)
    wait_until(lambda: read_slice(rig), "the Slice")
    return former


def restart_apiserver(rig):
    rig.gke.daemons.kill("kube-apiserver")
    rig.gke.daemons.start_again("kube-apiserver")

    # It serves an administrator before it has read anyone else's rights.
    wait_until(lambda: rig.driver().call("survey")["status"] == "ok", "kube-apiserver")


def test_every_ready_reason_has_its_meaning(manual_rig):
    former, prober = start_forming(manual_rig), manual_rig.driver()

    def state_of(reason):
        set_reason(manual_rig, reason)
        return prober.must("probe", JOB)["state"]

    assert prober.must("probe", JOB)["state"] == "forming"
    for reason in ["SliceNotCreated", "INACTIVE", "INCOMPLETE", "ACTIVATING"]:
        assert state_of(reason) == "forming"
    for reason in ["SliceHealthProbeFailed", "MMIGHealthProbeFailed", "UNKNOWN", "NewNextYear"]:
        assert state_of(reason) == "unknown"
    assert not former.has_answered()
    assert state_of("ACTIVE_DEGRADED") == "degraded"
    assert former.receive()["status"] == "ok"
    assert state_of("ACTIVE") == "active"
    assert state_of("DEACTIVATING") == "deforming"
    for reason in ["FAILED", "SliceCreationFailed", "PreflightError", "MMIGNotFound"]:
        assert state_of(reason) == "failed"


def test_hosts_are_not_free_until_the_finalizer_has_gone(manual_rig):
    fabric = start_forming(manual_rig)
    set_finalizers(manual_rig, FINALIZERS)
    set_reason(manual_rig, "ACTIVE")
    assert fabric.receive()["status"] == "ok"

    def time_out():
        result = fabric.call("deform", JOB, seconds=1)
        assert result["status"] == "timeout"
        return result["error"] == "Slice job was not deleted in time (ACTIVE)"

    wait_until(time_out, "a deform that gets as far as waiting")
    assert read_slice(manual_rig)["metadata"]["finalizers"] == FINALIZERS
    (seen,) = fabric.must("survey")["slices"]
    assert (seen["state"], seen["hosts"]) == ("deforming", JOB["hosts"])

    old_uid = read_slice(manual_rig)["metadata"]["uid"]
    fabric.send("form", JOB)
    set_finalizers(manual_rig, None)
    assert wait_until(lambda: read_slice(manual_rig), "a new Slice")["metadata"]["uid"] != old_uid
    set_reason(manual_rig, "ACTIVE")
    assert fabric.receive()["status"] == "ok"


def test_a_slice_that_is_deleted_while_forming_blames_no_host(manual_rig):
    former = start_forming(manual_rig)
    manual_rig.kubernetes.call("DELETE", f"{SLICES}/job")
    result = former.receive()
    assert (result["error"], result["blamed"]) == ("Slice job was deleted while it was forming", [])


def test_forming_outlasts_a_restart_of_the_api_server(manual_rig):
    former = start_forming(manual_rig)
    created = read_slice(manual_rig)["metadata"]["uid"]
    restart_apiserver(manual_rig)
    set_reason(manual_rig, "ACTIVE")
    # Cut off before its first look, it reports an outage, and the prolog calls it again.
    if (result := former.receive())["status"] == "unavailable":
        result = former.call("form", JOB)
    assert (result["status"], read_slice(manual_rig)["metadata"]["uid"]) == ("ok", created)


@pytest.mark.parametrize("rig", [2], indirect=True)
def test_a_fabric_that_refuses_every_cube_blames_none(rig):
    rig.emulator.add_fault(kind="operation-error", method="PATCH", count=-1, message="No quota")
    fabric, wanted = rig.driver(), slice_of("job", "4x4x8")
    result = fabric.call("form", wanted)
    assert (result["status"], result["blamed"]) == ("unavailable", [])
    assert "SliceCreationFailed" in result["error"]
    assert "No quota" in result["error"]

    # The controller goes on trying, since the Slice asks it to.
    rig.emulator.clear_faults()
    wait_until(lambda: fabric.must("probe", wanted)["state"] == "active", "the controller's retry")
    fabric.must("deform", wanted)


@pytest.mark.parametrize("rig", [2], indirect=True)
def test_an_attach_that_fails_once_blames_no_cube(rig):
    rig.emulator.add_fault(kind="operation-error", method="PATCH", path="Managers/c1")
    rig.driver().must("form", slice_of("job", "4x4x8"))


def relabel(rig, hosts, states):
    """`states` has each shape's state, or None to take the label off."""
    labels = {
        f"cloud.google.com/gke-tpu-partition-{shape}-state": states[shape] for shape in states
    }
    for host in hosts:
        rig.kubernetes.call("PATCH", f"{NODES}/{host}", {"metadata": {"labels": labels}})


def test_health_is_read_without_sub_slicing_and_incomplete_labels_condemn_nobody(rig):
    fabric, cube = rig.driver(), slice_of("job", "4x4x4")["hosts"]
    smaller = ["2x2x1", "2x2x2", "2x2x4", "2x4x4"]
    relabel(rig, cube, dict.fromkeys(smaller))
    assert fabric.must("survey")["hosts"] == {}

    relabel(rig, cube, {"4x4x4": "UNHEALTHY"})
    survey = fabric.must("survey")
    assert (survey["hosts"], survey["cubes"]["c0"]["unfit from"]) == ({}, 16)

    relabel(rig, cube, dict.fromkeys([*smaller, "4x4x4"], "INCOMPLETE"))
    assert fabric.must("survey")["hosts"] == dict.fromkeys(cube, "unknown")


def test_a_list_with_none_of_a_cubes_nodes_says_nothing_of_them(rig):
    elsewhere = {"metadata": {"labels": {"cloud.google.com/gke-nodepool": "another"}}}
    for host in hosts(0, 16):
        rig.kubernetes.call("PATCH", f"{NODES}/{host}", elsewhere)
    assert "not found" not in rig.driver().call("survey")["hosts"].values()


def test_an_inventory_in_the_wrong_order_is_refused(rig):
    order = rig.world["pods"][0]["cubes"][0]["hosts"]
    order[1], order[2] = order[2], order[1]
    result = rig.driver().call("form", {**JOB, "hosts": order[:2]})
    assert "tpu0000 and tpu0002 are not in one partition" in result["error"]
    assert not read_slice(rig)


def test_notices_and_absences_are_read_from_the_nodes(rig):
    soonest = int(time.time()) + 600
    rig.emulator.set_host("tpu0001", "maintenance", seconds=86400)
    rig.emulator.set_host("tpu0002", "maintenance", seconds=600)
    latest = time.time() + 601
    rig.emulator.set_host("tpu0003", "preempting")
    rig.emulator.set_host("tpu0004", "missing")
    silent = {"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}
    rig.kubernetes.call("PATCH", f"{NODES}/tpu0005/status", silent)

    survey = rig.driver().must("survey")
    expected = ["maintenance", "maintenance", "preempting", "not found", "unknown"]
    assert survey["hosts"] == dict(zip(hosts(1, 5), expected, strict=True))
    assert soonest <= survey["cubes"]["c0"]["maintenance"] <= latest
    assert rig.driver().call("form", slice_of("job", "2x2x2", 4))["blamed"] == ["tpu0004"]


def test_a_slice_of_unknown_partitions_is_a_remnant(rig):
    spec = {"type": "tpu7x", "topology": "2x2x1", "partitionIds": ["gone"]}
    resource = {"apiVersion": "accelerator.gke.io/v1beta1", "kind": "Slice", "spec": spec}
    rig.kubernetes.call("POST", SLICES, {**resource, "metadata": {"name": "job"}})
    fabric = rig.driver()
    assert fabric.must("survey")["slices"] == []
    (remnant,) = fabric.must("survey", remnants=True)["slices"]
    assert (remnant["owner"], remnant["hosts"]) == ("job", [])
    fabric.must("deform", JOB)
    assert not read_slice(rig)


def test_the_service_account_is_verified_and_can_rotate(rig):
    account = rig.directory / "account"
    shutil.copytree(rig.gke.account, account)
    (account / "token").touch(0o600)
    (account / "token").write_text("expired-secret")
    fabric = rig.driver(f"GkeServiceAccount={account}")
    refused = fabric.call("survey")
    assert "HTTP 401" in refused["error"]
    assert "expired-secret" not in refused["error"]
    assert refused["cubes"] == {}
    shutil.copy(rig.gke.account / "token", account)
    fabric.must("survey")

    request = "req -x509 -newkey ed25519 -nodes -subj /CN=other -keyout other.key -out ca.crt"
    subprocess.run(["openssl", *request.split()], cwd=account, check=True, capture_output=True)
    assert "certificate" in rig.driver(f"GkeServiceAccount={account}").call("survey")["error"]


@pytest.mark.parametrize("rig", [17], indirect=True)
def test_discovery_reads_more_than_a_page_of_nodes(rig):
    rig.kubernetes.call("POST", NODES, {"metadata": {"name": "without-tpus"}})
    rig.emulator.request("POST", "/emulator/hosts/tpu0001", {"instance": "a-spare"})
    config = rig.directory / "site.conf"
    config.write_text("\n".join(["Fabric=gke", *rig.settings]))
    found = subprocess.check_output([BUILD / "bin/tpuslice", "discover", "--config", config])
    assert [line for line in found.decode().splitlines() if not line.startswith("#")] == [
        "Pod=p0 Generation=tpu7x",
        "Cube=c0 Pod=p0 Nodes=a-spare,tpu[0000,0002-0015]",
        *(f"Cube=c{n} Pod=p0 Nodes=tpu[{16 * n:04}-{16 * n + 15:04}]" for n in range(1, 17)),
    ]


@contextlib.contextmanager
def only_watching_nodes(rig):
    slices, nodes = rig.kubernetes.call("GET", ROLE)["rules"]
    rig.kubernetes.call("PATCH", ROLE, {"rules": [slices, {**nodes, "verbs": ["watch"]}]})
    try:
        wait_until(lambda: "HTTP 403" in rig.driver().call("survey")["error"], "the new rights")
        yield
    finally:
        rig.kubernetes.call("PATCH", ROLE, {"rules": [slices, nodes]})


@pytest.mark.parametrize("rig", [17], indirect=True)
def test_many_nodes_are_listed_once_and_then_watched(rig):
    fabric = rig.driver()

    def wait_for_hosts(expected):
        def seen():
            survey = fabric.call("survey")
            return survey["status"] == "ok" and survey["hosts"] == expected

        wait_until(seen, f"the hosts {expected}")

    assert fabric.must("survey")["hosts"] == {}
    with only_watching_nodes(rig):
        rig.emulator.set_host("tpu0000", "chip")
        rig.emulator.set_host("tpu0271", "missing")
        wait_for_hosts({"tpu0000": "unhealthy", "tpu0271": "not found"})

    # A new server no longer has the changes that the watch would go on from.
    rig.emulator.set_host("tpu0000", "healthy")
    restart_apiserver(rig)
    wait_for_hosts({"tpu0271": "not found"})
