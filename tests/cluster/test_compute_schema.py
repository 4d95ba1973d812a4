"""The Compute client and the emulator agree with Google's description, not only with each other."""

import json
import subprocess

import pytest

from harness import BUILD, SHARED_DATA
from harness.discovery import Description
from harness.emulator import bare_emulator, world_of
from harness.fabric import Driver, compute_settings, inventory_of, slice_of

DOCUMENT = SHARED_DATA / "compute-beta-slicing.discovery.json"
ZONE = "/compute/beta/projects/sandbox/zones/us-central1-a"
BLOCKS = f"{ZONE}/reservations/reservation/reservationBlocks"

pytestmark = pytest.mark.skipif(
    not DOCUMENT.exists(), reason=f"Google's discovery document is not at {DOCUMENT}"
)


@pytest.fixture(scope="module")
def description():
    return Description(DOCUMENT)


def use_every_call(fabric, emulator):
    slices = [slice_of("sub", "2x2x4"), slice_of("super", "4x4x8", 16)]
    emulator.configure(page_size=1, form_seconds=0.2, deform_seconds=0.2)
    emulator.set_cube("c1", degraded=True)
    fabric.must("form", *slices)
    fabric.must("survey", remnants=True)
    emulator.configure(page_size=7)
    subprocess.run([BUILD / "bin/tpuslice", "discover", "--config", fabric.config], check=True)
    states = ["chip", "hbm", "link", "stopped", "missing", "maintenance", "preempting"]
    for number, state in enumerate(states):
        emulator.set_host(f"tpu{number:04}", state)
    fabric.must("report-fault", slices[1])
    fabric.must("survey")
    assert [fabric.must("probe", each)["state"] for each in slices] == ["failed", "failed"]
    fabric.must("deform", *slices)
    emulator.add_fault(kind="operation-error", count=-1)
    assert fabric.call("form", slice_of("refused", "2x2x1", 15))["status"] != "ok"


def ask_for_the_rest(emulator):
    """So that every method of the emulator replies, whether the client needs it or not."""
    for path in [
        f"{ZONE}/instanceGroupManagers/c0",
        f"{BLOCKS}/p0",
        f"{BLOCKS}/p0/reservationSubBlocks/c0",
        "/compute/beta/projects/sandbox/regions/us-central1/resourcePolicies/provision-only-4x4x4",
    ]:
        emulator.request("GET", path)
    emulator.request("POST", f"{ZONE}/instanceGroupManagers/c0/listManagedInstances")
    scopes = {}
    for event in emulator.events()["events"]:
        if event["kind"] == "mutation":
            scopes["/".join(event["path"].split("/")[:7])] = event["operation"]
    for scope, operation in scopes.items():
        emulator.request("GET", f"{scope}/operations/{operation}")
        emulator.request("POST", f"{scope}/operations/{operation}/wait")


@pytest.fixture(scope="module")
def traffic(tmp_path_factory):
    directory, world = tmp_path_factory.mktemp("traffic"), world_of(("tpu7x", 3))
    world["pods"][0] |= {"spot": True, "end_time": "2099-01-01T00:00:00Z"}
    with bare_emulator(directory, world, f"--record={directory}/traffic") as emulator:
        lines = [*compute_settings(directory, emulator), *inventory_of(world)]
        with Driver(directory, lines) as fabric:
            use_every_call(fabric, emulator)
        ask_for_the_rest(emulator)
    return [json.loads(line) for line in (directory / "traffic").read_text().splitlines()]


def test_every_request_and_reply_is_valid(description, traffic):
    assert {problem for exchange in traffic for problem in description.problems(exchange)} == set()


def test_the_traffic_covers_every_method_of_the_emulator(description, traffic):
    served = {description.method_of(each)[0]["id"] for each in traffic if each["status"] == 200}
    assert len(served) == 27, sorted(served)


@pytest.mark.parametrize(
    ("path_end", "old", "new", "problem"),
    [
        ("configureAcceleratorTopologies", '"ACTIVATE"', '"ENABLE"', "'ENABLE' is not allowed"),
        ("configureAcceleratorTopologies", '"externalId"', '"owner"', "owner: no such field"),
        ("configureAcceleratorTopologies", '"requestId"', '"id"', "no such query parameter"),
        ("configureAcceleratorTopologies", '"POST"', '"PUT"', "no such method"),
        ("configureAcceleratorTopologies", '"request"', '"other"', "the body is missing"),
        ("configureAcceleratorTopologies", '"progress": 0', '"progress": "0"', "is not allowed"),
        ("configureAcceleratorTopologies", "compute#operation", "operation", "is not allowed"),
        ("multiMigs", '"request": {', '"request": {"selfLink": "", ', "is output only"),
        ("multiMigs", '"name": "super"', '"name": "Super"', "'Super' is not allowed"),
        ("AvailableAcceleratorTopologies", '"HEALTHY"', '"FINE"', "'FINE' is not allowed"),
        ("AvailableAcceleratorTopologies", '"errorTimestamp": "', '"errorTimestamp": "x', "'x"),
    ],
)
def test_a_slip_is_caught(description, traffic, path_end, old, new, problem):
    texts = (json.dumps(each) for each in traffic if each["path"].endswith(path_end))
    spoilt = next(text for text in texts if old in text).replace(old, new)
    assert problem in "\n".join(description.problems(json.loads(spoilt)))
