"""The emulator over plain HTTP: it must be as strict and as awkward as the real API."""

import contextlib
import http.client
import json
import subprocess
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from urllib.parse import urlencode

import pytest

from harness import BUILD, wait_until
from harness.emulator import bare_emulator, world_of

ZONE = "/compute/beta/projects/sandbox/zones/us-central1-a"
REGION = "/compute/beta/projects/sandbox/regions/us-central1"
GROUPS = f"{ZONE}/instanceGroupManagers"
NEVER = 86400


class Api:
    """A Compute Engine client that shares nothing with the product's."""

    def __init__(self, emulator):
        self.emulator = emulator

    @contextlib.contextmanager
    def open(self, method, path, body=None, token=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.emulator.port, timeout=180)
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        with contextlib.closing(connection):
            headers = {"Authorization": f"Bearer {token or self.emulator.token}"}
            connection.request(method, path, text, headers)
            yield connection.getresponse()

    def send(self, method, path, body=None, token=None):
        with self.open(method, path, body, token) as reply:
            return reply.status, json.load(reply)

    def get(self, path):
        return self.emulator.request("GET", path)

    def pages(self, path, method="GET", **query):
        while True:
            page = self.emulator.request(method, f"{path}?{urlencode(query)}")
            yield page
            if "nextPageToken" not in page:
                return
            query["pageToken"] = page["nextPageToken"]

    def poll(self, operation):
        return self.get(operation["selfLink"].removeprefix("https://www.googleapis.com"))

    def change(self, method, path, body=None):
        """The error of a refused request or of a failed operation, else None."""
        status, reply = self.send(method, path, body)
        if status != 200:
            return f"{status} {reply['error']['message']}"
        assert reply["status"] != "DONE"
        operation = self.poll(reply)
        if "error" not in operation:
            return None
        assert operation["status"] == "DONE"
        message = operation["error"]["errors"][0]["message"]
        return f"operation {operation['httpErrorStatusCode']} {message}"

    def partition_id(self, host, shape):
        place = self.get(f"{ZONE}/instances/tpu{host:04}")["resourceStatus"]["physicalHostTopology"]
        return place["additionalAttributes"]["acceleratorTopologyIds"][shape]

    def partitions(self, cube):
        reply = self.get(f"{GROUPS}/c{cube}/getAvailableAcceleratorTopologies")
        return reply["acceleratorTopologiesInfo"]

    def partition(self, host, shape):
        return self.partitions(host // 16)[self.partition_id(host, shape)]

    def order(self, action, host, shape, owner, query=""):
        orders = {self.partition_id(host, shape): {"action": action, "externalId": owner}}
        path = f"{GROUPS}/c{host // 16}/configureAcceleratorTopologies{query}"
        return "POST", path, {"acceleratorTopologyConfigurations": orders}

    def activate(self, host, shape, owner):
        return self.change(*self.order("ACTIVATE", host, shape, owner))

    def deactivate(self, host, shape, owner):
        return self.change(*self.order("DEACTIVATE", host, shape, owner))

    def add_policy(self, name, shape, query=""):
        workload = {"type": "HIGH_THROUGHPUT", "acceleratorTopology": shape}
        body = {"name": name, "workloadPolicy": workload}
        return self.change("POST", f"{REGION}/resourcePolicies{query}", body)

    def form(self, name, shape, cubes):
        assert self.add_policy(name, shape) is None
        policy = f"projects/sandbox/regions/us-central1/resourcePolicies/{name}"
        body = {"name": name, "resourcePolicies": {"workloadPolicy": policy}}
        assert self.change("POST", f"{REGION}/multiMigs", body) is None
        return [self.attach(cube, name) for cube in cubes]

    def attach(self, cube, name):
        link = name and f"projects/sandbox/regions/us-central1/multiMigs/{name}"
        return self.change("PATCH", f"{GROUPS}/c{cube}", {"multiMig": link})

    def detach(self, cube):
        return self.attach(cube, None)

    def topology(self, name):
        return self.get(f"{REGION}/multiMigs/{name}")["status"]["appliedAcceleratorTopologies"][0]

    def state(self, name):
        return self.topology(name)["acceleratorTopologyState"]

    def members(self, name):
        items = self.get(f"{REGION}/multiMigs/{name}/multiMigMembers").get("items", [])
        return sorted(item["status"]["instanceGroupManager"].split("/")[-1] for item in items)

    def states(self):
        return {entry["owner"]: entry["state"] for entry in self.emulator.slices()}

    def violations(self):
        return self.emulator.events()["violations"]


@pytest.fixture
def emulator(tmp_path):
    """c0-c2 and c3 are two pods of cubes; c4-c7 are one flat pod."""
    with bare_emulator(tmp_path, world_of(("tpu7x", 3), ("tpu7x", 1), ("v6e", 4))) as started:
        yield started


@pytest.fixture
def api(emulator):
    return Api(emulator)


@pytest.mark.parametrize("path", [f"{GROUPS}/c0", "/emulator/slices"])
def test_a_wrong_token_is_refused(api, path):
    status, reply = api.send("GET", path, token="guess")
    assert (status, reply["error"]["errors"][0]["reason"]) == (401, "authError")


@pytest.mark.parametrize(
    ("method", "path", "body", "status"),
    [
        ("GET", f"{GROUPS}/c99", None, 404),
        ("GET", f"{GROUPS}/{'c' * 500}", None, 404),
        ("GET", "/compute/v1/projects/sandbox/regions/us-central1/multiMigs", None, 404),
        ("GET", f"{GROUPS}?maxResults=501", None, 400),
        ("GET", f"{GROUPS}?pageToken=1", None, 400),
        ("PATCH", f"{GROUPS}/c0", "{", 400),
        ("PATCH", f"{GROUPS}/c0", {}, 400),
        ("PATCH", f"{GROUPS}/c0", {"multiMig": ""}, 400),
        ("PATCH", f"{GROUPS}/c0", {"multiMig": None, "description": "x" * 100000}, 400),
        ("PATCH", f"{GROUPS}/c0?requestId={uuid.UUID(int=0)}", {"multiMig": None}, 400),
        ("POST", f"{GROUPS}/c0/configureAcceleratorTopologies", None, 400),
        ("POST", f"{REGION}/multiMigs", {"name": "Job_1"}, 400),
        ("POST", "/emulator/hosts/tpu0000", {"state": "smoking"}, 400),
        ("POST", "/emulator/settings", {"form_seconds": -1}, 400),
        ("POST", "/emulator/faults", {"kind": "gremlins"}, 400),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_bad_request_is_refused(api, method, path, body, status):
    assert api.send(method, path, body)[0] == status


def test_a_bad_world_is_reported(tmp_path):
    world = world_of(("tpu7x", 2))
    world["pods"][0]["cubes"][1]["hosts"][0] = "tpu0000"
    (tmp_path / "world").write_text(json.dumps(world))
    arguments = ["--world", "world", "--token-file", "token", "--port-file", "port"]
    result = subprocess.run(
        [BUILD / "bin/tpuslice-emulator", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1
    assert "world: the name 'tpu0000' is used twice" in result.stderr


@pytest.mark.parametrize(
    ("cube", "shapes"),
    [(0, ["2x2x1", "2x2x2", "2x2x4", "2x4x4", "4x4x4"]), (4, ["2x2", "2x4", "4x4", "4x8", "8x8"])],
)
def test_partitions_make_a_tree_of_opaque_ids(api, cube, shapes):
    partitions = api.partitions(cube)
    assert len(partitions) == 31
    assert not any("acceleratorTopologyState" in entry for entry in partitions.values())
    for level, shape in enumerate(shapes):
        ids = [api.partition_id(cube * 16 + host, shape) for host in range(16)]
        assert ids == [ids[host >> level << level] for host in range(16)]
        assert len(set(ids)) == 16 >> level
        assert {partitions[key]["acceleratorTopology"] for key in ids} == {shape}
        parent = api.partition_id(cube * 16, shapes[level + 1]) if level < 4 else None
        assert partitions[ids[0]].get("parent") == parent


def test_a_subslice_forms_and_deforms_by_the_first_poll(api, emulator):
    operation = api.send(*api.order("ACTIVATE", 5, "2x2x2", "job"))[1]
    assert api.poll(operation)["status"] == "DONE"
    state = api.partition(4, "2x2x2")["acceleratorTopologyState"]
    assert state == {"currentState": "ACTIVE", "externalId": "job"}
    assert emulator.slices() == [
        {"owner": "job", "topology": "2x2x2", "state": "ACTIVE", "hosts": ["tpu0004", "tpu0005"]}
    ]
    assert api.deactivate(5, "2x2x2", "other").startswith("operation 412")
    assert api.deactivate(5, "2x2x2", "job") is None
    assert api.partition(4, "2x2x2")["acceleratorTopologyState"] == {"currentState": "INACTIVE"}
    assert emulator.slices() == []


def test_overlaps_are_refused(api):
    assert api.activate(4, "2x2x2", "first") is None
    for host, shape in [(4, "2x2x2"), (5, "2x2x1"), (0, "2x4x4")]:
        assert "external id 'first'" in api.activate(host, shape, "second")
    assert api.activate(6, "2x2x2", "beside") is None
    assert api.activate(16, "4x4x4", "whole").startswith("400")
    in_use, attached = api.form("big", "4x4x8", [0, 1])
    assert "has an active sub slice" in in_use
    assert attached is None
    assert (api.state("big"), api.members("big")) == ("INCOMPLETE", ["c1"])
    assert "attached to multi-MIG 'big'" in api.activate(16, "2x2x1", "inside")
    assert "attached to multi-MIG 'big'" in api.form("rival", "4x4x4", [1])[0]


def test_an_operation_is_done_before_its_slice_is_active(api, emulator):
    emulator.configure(form_seconds=0.4)
    operation = api.send(*api.order("ACTIVATE", 0, "2x2x1", "job"))[1]
    waited = emulator.request("POST", f"{ZONE}/operations/{operation['name']}/wait")
    assert waited["status"] == "DONE"
    wait_until(lambda: api.states() == {"job": "ACTIVE"}, "the slice")
    events = [event.get("state", event["kind"]) for event in emulator.events()["events"]]
    assert events == ["mutation", "ACTIVATING", "done", "ACTIVE"]
    assert api.send("GET", f"{REGION}/operations/{operation['name']}")[0] == 404


def test_a_deactivate_that_overtakes_its_activate_is_lost(api, emulator):
    emulator.add_fault(kind="hold")
    operation = api.send(*api.order("ACTIVATE", 0, "2x2x1", "job"))[1]
    assert api.poll(operation)["status"] == "PENDING"
    assert "acceleratorTopologyState" not in api.partition(0, "2x2x1")
    assert api.states() == {"job": "ACTIVATING"}
    assert api.deactivate(0, "2x2x1", "job") is None
    emulator.clear_faults()
    assert api.states() == {"job": "ACTIVE"}
    assert api.violations() == ["DEACTIVATE of job overtook its ACTIVATE"]


def test_a_detach_that_overtakes_its_attach_is_noted(api, emulator):
    emulator.add_fault(kind="hold", method="PATCH")
    api.form("job", "4x4x4", [0])
    assert api.detach(0) is None
    emulator.clear_faults()
    assert api.states() == {"job": "ACTIVE"}
    assert api.violations() == ["the detach of c0 overtook its attach"]


def test_a_request_id_is_served_once_even_if_it_failed(api, emulator):
    emulator.add_fault(kind="operation-error", reason="QUOTA_EXCEEDED")
    query = f"?requestId={uuid.uuid4()}"
    first = api.send(*api.order("ACTIVATE", 0, "2x2x1", "job", query))[1]
    again = api.send(*api.order("ACTIVATE", 0, "2x2x1", "job", query))[1]
    assert again["name"] == first["name"]
    assert again["error"]["errors"][0]["code"] == "QUOTA_EXCEEDED"
    assert (api.states(), api.violations()) == ({}, [])
    api.send(*api.order("ACTIVATE", 1, "2x2x1", "other", query))
    assert api.states() == {}
    assert "another request had used its requestId" in api.violations()[0]


def test_a_superslice_forms_and_deforms(api, emulator):
    assert api.form("job", "4x4x8", [2, 0]) == [None, None]
    assert (api.state("job"), api.members("job")) == ("ACTIVE", ["c0", "c2"])
    assert emulator.slices()[0]["hosts"] == [f"tpu{n:04}" for n in [*range(16), *range(32, 48)]]
    assert api.add_policy("job", "4x4x8").startswith("409")
    assert api.change("DELETE", f"{REGION}/multiMigs/job").startswith("400")
    assert api.change("DELETE", f"{REGION}/resourcePolicies/job").startswith("400")
    assert [api.detach(0), api.detach(2)] == [None, None]
    assert api.change("DELETE", f"{REGION}/multiMigs/job") is None
    assert api.states() == {"job": "INCOMPLETE"}
    assert api.change("DELETE", f"{REGION}/resourcePolicies/job") is None
    assert api.change("DELETE", f"{REGION}/resourcePolicies/job").startswith("404")
    assert (api.states(), api.violations()) == ({}, [])
    assert "items" not in api.get(f"{REGION}/multiMigs")


def test_only_the_pivot_may_leave_while_deactivating(api, emulator):
    api.form("job", "4x4x8", [0, 1])
    emulator.configure(deform_seconds=NEVER)
    assert api.detach(1) is None
    assert api.state("job") == "DEACTIVATING"
    assert api.detach(0).startswith("operation 412")
    assert api.violations() == ["c0 was detached from job before the pivot c1 had left"]


def test_only_legal_shapes_get_a_policy(api):
    for shape in ["4x4x4", "4x4x12", "4x4x256", "16x24x24", "8x8", "8x16", "16x16"]:
        assert api.add_policy(f"s{shape}", shape) is None
    illegal = ["4x8x4", "2x4x4", "4x4x6", "16x24x28", "4x4", "16x8", "4x4x4x4", "4x4x04", "4x4x"]
    for shape in [*illegal, "", "4x4x99999999999999999996"]:
        assert api.add_policy("job", shape).startswith("400"), shape


@pytest.mark.parametrize(
    ("shape", "cubes", "refusal"),
    [
        ("4x4x8", [0, 3], "cannot be joined"),
        ("4x4x4", [0, 1], "has all 1 members"),
        ("4x4x4", [4], "not supported"),
        ("8x8", [0], "not supported"),
        ("8x16", [5, 6], "cannot be joined"),
        ("8x16", [7, 6], None),
        ("16x16", [4, 5, 6, 7], None),
    ],
)
def test_members_must_make_the_shape(api, shape, cubes, refusal):
    *accepted, last = api.form("job", shape, cubes)
    assert not any(accepted)
    if refusal:
        assert refusal in last
    else:
        assert (last, api.state("job")) == (None, "ACTIVE")


@pytest.mark.parametrize(
    ("state", "instances", "status", "code"),
    [
        ("chip", "ALL_HEALTHY", "RUNNING", "TPU_CHIP_ERROR"),
        ("hbm", "ALL_HEALTHY", "RUNNING", "TPU_HBM_ERROR"),
        ("link", "ALL_HEALTHY", "RUNNING", "ICI_LINK_ERROR"),
        ("stopped", "UNHEALTHY_OR_MISSING", "TERMINATED", "INSTANCE_NOT_RUNNING"),
        ("missing", "UNHEALTHY_OR_MISSING", None, "INSTANCE_MISSING"),
    ],
)
def test_a_fault_fails_its_slice_for_good(api, emulator, state, instances, status, code):
    api.activate(0, "2x2x2", "hit")
    api.activate(2, "2x2x2", "spared")
    api.form("big", "4x4x8", [1, 2])
    emulator.set_host("tpu0001", state)
    emulator.set_host("tpu0040", state)
    partition = api.partition(0, "2x2x2")
    assert partition["acceleratorTopologyHealth"] == "UNHEALTHY"
    assert partition["instancesHealth"] == instances
    (error,) = partition["acceleratorTopologyState"]["error"]["errors"]
    assert (error["code"], error["message"].split()[1]) == (code, "'tpu0001'")
    assert "'tpu0040'" in json.dumps(api.topology("big")["acceleratorTopologyStateLastCheck"])
    listed = emulator.request("POST", f"{GROUPS}/c0/listManagedInstances")["managedInstances"]
    assert {vm["name"]: vm["instanceStatus"] for vm in listed}.get("tpu0001") == status

    emulator.set_host("tpu0001", "healthy")
    emulator.set_host("tpu0040", "healthy")
    assert api.states() == {"hit": "FAILED", "spared": "ACTIVE", "big": "FAILED"}
    assert "FAILED" in api.activate(0, "2x2x2", "hit")
    emulator.configure(deform_seconds=NEVER)
    assert [api.detach(1), api.detach(2), api.members("big")] == [None, None, ["c1", "c2"]]


def test_a_lagging_fabric_shows_a_fault_late_and_its_repair_as_late(api, emulator):
    api.activate(0, "2x2x2", "hit")
    emulator.configure(lag_seconds=NEVER)
    emulator.set_host("tpu0001", "chip")
    assert [(each["state"], each["broken"]) for each in emulator.slices()] == [("ACTIVE", True)]
    assert api.partition(0, "2x2x2")["acceleratorTopologyHealth"] == "HEALTHY"

    emulator.configure(lag_seconds=0.1)
    emulator.set_host("tpu0001", "hbm")
    emulator.set_host("tpu0001", "healthy")
    wait_until(lambda: api.states() == {"hit": "FAILED"}, "the fault to show")
    wait_until(lambda: api.partition(0, "2x2x2")["acceleratorTopologyHealth"] == "HEALTHY", "it")


def test_a_link_between_hosts_shows_on_the_whole_cube_alone(api, emulator):
    api.activate(0, "2x4x4", "half")
    api.form("whole", "4x4x4", [1])
    for host in ("tpu0001", "tpu0017"):
        emulator.set_host(host, "cube-link")
    assert api.states() == {"half": "ACTIVE", "whole": "FAILED"}
    unwell = [p for p in api.partitions(0).values() if p["acceleratorTopologyHealth"] != "HEALTHY"]
    assert [partition["acceleratorTopology"] for partition in unwell] == ["4x4x4"]


def test_reads_past_the_quota_are_refused_and_changes_are_not(api, emulator):
    emulator.configure(read_quota=2, quota_seconds=1e9)
    replies = [api.send("GET", f"{GROUPS}/c0") for _ in range(3)]
    assert [status for status, _ in replies] == [200, 200, 403]
    assert replies[2][1]["error"]["errors"][0]["reason"] == "rateLimitExceeded"
    assert api.send("PATCH", f"{GROUPS}/c0", {"multiMig": None})[0] == 200
    assert emulator.events()["refused_reads"] == 1
    emulator.configure(quota_seconds=0.001)
    wait_until(lambda: api.send("GET", f"{GROUPS}/c0")[0] == 200, "the quota to refill")


def test_odd_replies_are_empty_partial_or_an_error(api, emulator):
    emulator.configure(odd_share=0.5, seed=1)
    path = f"{GROUPS}/c0/getAvailableAcceleratorTopologies"
    replies = [api.send("GET", path) for _ in range(60)]
    seen = {(status, len(body.get("acceleratorTopologiesInfo", ()))) for status, body in replies}
    assert seen == {(200, 31), (200, 15), (200, 0), (503, 0)}


def test_forming_on_bad_hosts_fails(api, emulator):
    emulator.set_host("tpu0001", "chip")
    emulator.set_host("tpu0017", "missing")
    assert api.form("broken", "4x4x4", [0]) == [None]
    assert api.state("broken") == "FAILED"
    assert "'tpu0017' is missing" in api.activate(16, "2x2x2", "short")
    assert len(api.partitions(1)) == 30
    assert api.partition(16, "2x2x2")["acceleratorTopologyState"] == {"currentState": "INCOMPLETE"}


def test_a_degraded_cube_keeps_its_slice_usable(api, emulator):
    api.form("job", "4x4x4", [0])
    emulator.set_cube("c0", degraded=True)
    health = [entry["acceleratorTopologyHealth"] for entry in api.partitions(0).values()]
    assert (api.state("job"), health.count("DEGRADED")) == ("ACTIVE_DEGRADED", 1)
    emulator.set_cube("c0", degraded=False)
    assert api.state("job") == "ACTIVE"


def test_notices_show_a_time_and_break_nothing(api, emulator):
    api.form("job", "4x4x4", [0])
    before = int(time.time())
    emulator.set_host("tpu0000", "maintenance", seconds=7200)
    emulator.set_host("tpu0001", "preempting")
    after = time.time()
    planned, preempted = (api.get(f"{ZONE}/instances/tpu000{n}") for n in (0, 1))
    for text, notice in [
        (planned["resourceStatus"]["upcomingMaintenance"]["windowStartTime"], 7200),
        (preempted["resourceStatus"]["scheduling"]["terminationTimestamp"], 30),
    ]:
        assert before <= datetime.fromisoformat(text).timestamp() - notice <= after
    assert (preempted["status"], api.state("job")) == ("PENDING_STOP", "ACTIVE")


def test_a_reported_host_is_taken_away_and_can_be_replaced(api, emulator):
    api.activate(0, "2x2x1", "job")
    report = {"disruptionSchedule": "IMMEDIATE", "faultReasons": [{"behavior": "CHIP_ERROR"}]}
    assert api.change("POST", f"{ZONE}/instances/tpu0000/reportHostAsFaulty", report) is None
    old = api.get(f"{ZONE}/instances/tpu0000")
    assert (old["status"], api.states()) == ("REPAIRING", {"job": "FAILED"})
    emulator.request("POST", "/emulator/hosts/tpu0000", {"instance": "fresh"})
    assert api.send("GET", f"{ZONE}/instances/tpu0000")[0] == 404
    new = api.get(f"{ZONE}/instances/fresh")
    assert (new["status"], new["resourceStatus"]) == ("RUNNING", old["resourceStatus"])


def test_reservations_lead_to_the_hosts(api, emulator):
    emulator.set_host("tpu0017", "chip")
    (reservation,) = api.get(f"{ZONE}/reservations")["items"]
    blocks = f"{ZONE}/reservations/{reservation['name']}/reservationBlocks"
    assert sorted(block["name"] for block in api.get(blocks)["items"]) == ["p0", "p1", "p2"]
    cubes = {cube["name"]: cube for cube in api.get(f"{blocks}/p0/reservationSubBlocks")["items"]}
    assert [cubes[f"c{n}"]["healthInfo"]["healthyHostCount"] for n in range(3)] == [16, 15, 16]
    place = api.get(f"{ZONE}/instances/tpu0017")["resourceStatus"]["physicalHostTopology"]
    assert place["subblock"] == cubes["c1"]["physicalTopology"]["subBlock"]
    assert place["block"] == api.get(f"{blocks}/p0")["resource"]["physicalTopology"]["block"]


def test_lists_come_in_pages_and_in_no_useful_order(api, emulator):
    assert [len(page["items"]) for page in api.pages(GROUPS, maxResults=3)] == [3, 3, 2]
    emulator.configure(page_size=5)
    pages = list(api.pages(f"{GROUPS}/c0/listManagedInstances", "POST"))
    names = [vm["name"] for page in pages for vm in page["managedInstances"]]
    assert len(pages) == 4
    assert names != sorted(names) == [f"tpu{n:04}" for n in range(16)]


def test_a_fault_hits_only_what_it_names(api, emulator):
    emulator.add_fault(method="GET", path="/c1", skip=1, count=2, status=429, retry_after=7)
    assert [api.send("GET", f"{GROUPS}/c{n}")[0] for n in (1, 0, 1)] == [200, 200, 429]
    with api.open("GET", f"{GROUPS}/c1") as reply:
        assert reply.getheader("Retry-After") == "7"
        assert json.load(reply)["error"]["errors"][0]["reason"] == "rateLimitExceeded"
    assert api.send("GET", f"{GROUPS}/c1")[0] == 200


@pytest.mark.parametrize(
    ("kind", "symptom"),
    [
        ("lost-reply", ConnectionError),
        ("garbled", ValueError),
        ("truncated", http.client.IncompleteRead),
    ],
)
def test_a_spoilt_reply_hides_a_change_that_happened(api, emulator, kind, symptom):
    emulator.add_fault(kind=kind, method="POST")
    with pytest.raises(symptom):
        api.activate(0, "2x2x1", "job")
    assert api.states() == {"job": "ACTIVE"}


@pytest.mark.parametrize(("kind", "n_bytes"), [("oversized", 4 << 20), ("endless", 3)])
def test_a_reply_can_go_on_and_on(api, emulator, kind, n_bytes):
    emulator.add_fault(kind=kind)
    with api.open("GET", f"{GROUPS}/c0") as reply:
        assert len(reply.read(n_bytes)) == n_bytes
        assert not reply.isclosed()


def test_latency_does_not_queue_requests(api, emulator):
    emulator.configure(latency_ms=NEVER * 1000)
    with contextlib.ExitStack() as connections:
        for _ in range(144):
            connection = http.client.HTTPConnection("127.0.0.1", emulator.port)
            connections.callback(connection.close)
            connection.request("GET", GROUPS, headers={"Authorization": f"Bearer {emulator.token}"})
        wait_until(lambda: emulator.events()["requests"] == 144, "all to be in progress")
        emulator.configure(latency_ms=0)
        assert api.send("GET", GROUPS)[0] == 200


@pytest.mark.parametrize("name", ["world", "token"])
def test_the_port_replaces_no_input(tmp_path, name):
    inputs = {"world": json.dumps(world_of(("tpu7x", 1))), "token": "sesame\n"}
    for each, text in inputs.items():
        (tmp_path / each).write_text(text)
    files = ["--world=world", "--token-file=token", f"--port-file={name}"]
    with subprocess.Popen([BUILD / "bin/tpuslice-emulator", *files], cwd=tmp_path) as process:
        path = tmp_path / name
        wait_until(lambda: process.poll() or path.read_text() != inputs[name], "the emulator")
        process.terminate()
    assert (process.returncode, path.read_text()) == (1, inputs[name])


def test_ten_full_pods(tmp_path):
    with bare_emulator(tmp_path, world_of(*[("tpu7x", 144)] * 10)) as emulator:
        api = Api(emulator)
        assert [len(page["items"]) for page in api.pages(GROUPS)] == [500, 500, 440]
        api.form("pod", "16x24x24", [])
        with ThreadPoolExecutor(144) as threads:
            assert not any(threads.map(api.attach, range(1296, 1440), ["pod"] * 144))
        (formed,) = emulator.slices()
        assert (formed["state"], len(formed["hosts"])) == ("ACTIVE", 2304)
