"""tpuslice discover: the inventory from the fabric, its drift, and changes under running jobs."""

import itertools
import json
import random
import subprocess

import pytest

from harness import BUILD, wait_until
from harness.emulator import bare_emulator, world_of
from harness.fabric import Driver, compute_settings, hosts

TREE = {"2x2x2": 2, "2x2x4": 4, "2x4x4": 8}
STATIC_POD = "Pod=old Generation=v6e Fabric=static\nSlice=s0 Pod=old Topology=2x2 Nodes=old0\n"


class Site:
    """A tpuslice.conf that includes its inventory, which starts empty."""

    def __init__(self, directory, emulator, *inventory):
        self.emulator = emulator
        self.inventory, self.config = directory / "inventory.conf", directory / "site.conf"
        self.lines = [*compute_settings(directory, emulator), f"Include {self.inventory}"]
        self.config.write_text("\n".join(self.lines))
        self.inventory.write_text("\n".join(inventory))

    def discover(self, *options, status=0):
        command = [BUILD / "bin/tpuslice", "discover", "--config", self.config, *options]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == status, result.stderr
        return result

    def update(self):
        self.discover("--inventory", self.inventory)
        return settings_of(self.inventory.read_text())

    def drift(self):
        drift = json.loads(self.discover("--json").stdout)["drift"]
        self.discover("--drift", status=1 if drift else 0)
        return [(each["kind"], each["cube"]) for each in drift]


def settings_of(text):
    return [line for line in text.splitlines() if not line.startswith("#")]


@pytest.fixture
def site(tmp_path):
    with bare_emulator(tmp_path, world_of(("tpu7x", 2), ("v6e", 1))) as emulator:
        yield Site(tmp_path, emulator)


def test_a_new_site_gets_its_inventory_and_node_lines(site, tmp_path):
    site.emulator.configure(page_size=5)
    inventory = [
        "Pod=p0 Generation=tpu7x",
        "Cube=c0 Pod=p0 Nodes=tpu[0000-0015]",
        "Cube=c1 Pod=p0 Nodes=tpu[0016-0031]",
        "Pod=p1 Generation=v6e",
        "Cube=c2 Pod=p1 Nodes=tpu[0032-0047]",
    ]
    assert settings_of(site.discover().stdout) == inventory

    result = site.discover("--inventory", site.inventory, "--nodes", tmp_path / "nodes.conf")
    assert "found 48 hosts" in result.stderr
    assert settings_of(site.inventory.read_text()) == inventory
    assert settings_of((tmp_path / "nodes.conf").read_text()) == [
        f"NodeName=tpu[{first:04}-{first + 15:04}]" for first in (0, 16, 32)
    ]
    assert site.drift() == []


def test_hosts_come_in_tree_order_whatever_their_names(tmp_path):
    names = [f"vm-{letter}" for letter in "abcdefghijklmnop"]
    random.Random(1).shuffle(names)
    world = world_of(("tpu7x", 1))
    world["pods"][0]["cubes"][0]["hosts"] = names
    with bare_emulator(tmp_path, world) as emulator:
        by_name = f"Cube=c0 Pod=p0 Nodes={','.join(sorted(names))}"
        site = Site(tmp_path, emulator, "Pod=p0 Generation=tpu7x", by_name)
        assert site.drift() == [("reordered", "c0")]
        found = site.update()[1].partition("Nodes=")[2].split(",")
        assert site.drift() == []

        with Driver(tmp_path, site.lines) as fabric:
            for topology, size in TREE.items():
                runs = [found[first : first + size] for first in range(0, 16, size)]
                wanted = [{"owner": run[0], "topology": topology, "hosts": run} for run in runs]
                fabric.must("form", *wanted)
                formed = {each["owner"]: set(each["hosts"]) for each in emulator.slices()}
                assert formed == {run[0]: set(run) for run in runs}
                fabric.must("deform", *wanted)


def test_the_sites_names_order_and_settings_are_kept(site):
    inventory = [
        "Pod=big Generation=tpu7x MaxCubes=32",
        "Cube=left Pod=big Nodes=n[0-15] InstanceGroup=c1 Instances=tpu[0024-0031,0016-0023]",
        "Cube=c0 Pod=big Nodes=tpu[0000-0015] EndTime=2099-01-01T00:00:00Z",
        "Pod=small Generation=v6e",
        "Cube=c2 Pod=small Nodes=tpu[0032-0047] Spot=yes",
    ]
    site.inventory.write_text("\n".join(inventory))
    assert site.drift() == []
    assert site.update() == inventory


def test_a_pod_s_own_settings_stay_on_it_and_so_cover_a_new_cube(site):
    pod = "Pod=p0 Generation=tpu7x Spot=yes EndTime=2099-01-01T00:00:00Z"
    cubes = ["Cube=c0 Pod=p0 Nodes=tpu[0000-0015]", "Cube=c1 Pod=p0 Nodes=tpu[0016-0031]"]
    site.inventory.write_text(f"{pod}\n{cubes[0]}\n")
    assert site.update()[:3] == [pod, *cubes]


@pytest.mark.parametrize(
    ("name", "old", "new", "line"),
    [
        ("inventory.conf", "Pod=p1 G", f"{STATIC_POD}Pod=p1 G", 5),
        ("inventory.conf", "Pod=p1 G", "SpareCubes=1\nPod=p1 G", 5),
        ("inventory.conf", "Pod=p1 G", "Include empty.conf\nPod=p1 G", 5),
        ("inventory.conf", "0015]", "0015] # by the door", 3),
        ("nodes.conf", "0031]", "0031] Gres=tpu:4 Weight=5", 3),
        ("nodes.conf", "0031]", "0031]\nNodeName=cpu[0-3]", 4),
        ("nodes.conf", "tpu[0000-0015]", "tpu0000 NodeHostname=alias", 2),
    ],
    ids=["static pod", "setting", "include", "comment", "node settings", "node", "host name"],
)
def test_an_admin_s_line_is_not_lost(site, tmp_path, name, old, new, line):
    paths = [site.inventory, tmp_path / "nodes.conf"]
    options = ("--inventory", paths[0], "--nodes", paths[1])
    site.discover(*options)
    (tmp_path / "empty.conf").touch()
    (tmp_path / name).write_text((tmp_path / name).read_text().replace(old, new))
    before = [path.read_text() for path in paths]
    site.emulator.request("POST", "/emulator/hosts/tpu0033", {"instance": "a-spare"})
    assert f"{name}:{line}: this " in site.discover(*options, status=1).stderr
    assert [path.read_text() for path in paths] == before


@pytest.mark.parametrize("option", ["--inventory", "--nodes"])
def test_a_file_that_is_named_by_mistake_survives(site, tmp_path, option):
    other = tmp_path / "other-cluster.conf"
    other.write_text("Pod=p0 Generation=tpu7x MaxCubes=1\nCube=c0 Pod=p0 Nodes=tpu[0000-0015]\n")
    (tmp_path / "binary").write_bytes(b"\0data")
    site.update()
    for path in (site.config, other, tmp_path / "binary"):
        before = path.read_bytes()
        assert str(path) in site.discover(option, path, status=1).stderr
        assert path.read_bytes() == before


def test_its_own_files_follow_the_fabric_and_keep_their_links_and_modes(site, tmp_path):
    nodes, target = tmp_path / "nodes.conf", tmp_path / "managed.conf"
    target.touch(0o600)
    nodes.symlink_to(target)
    for vm in ("tpu0002", "a-spare", "b-spare"):
        if vm != "tpu0002":
            site.emulator.request("POST", "/emulator/hosts/tpu0002", {"instance": vm})
        site.discover("--inventory", site.inventory, "--nodes", nodes)
    for host in hosts(32, 16):
        site.emulator.set_host(host, "missing")
    site.discover("--inventory", site.inventory, "--nodes", nodes)
    assert settings_of(target.read_text()) == [
        "NodeName=tpu0002 NodeHostname=b-spare",
        "NodeName=tpu[0000-0001,0003-0015]",
        "NodeName=tpu[0016-0031]",
    ]
    assert nodes.is_symlink() and target.stat().st_mode & 0o777 == 0o600


def test_vms_of_static_and_exec_pods_are_not_drafted_a_second_time(site):
    by_hand = [
        "FabricProgram=/bin/true",
        "Pod=own Generation=tpu7x Fabric=exec",
        "Cube=mine Pod=own Nodes=-,tpu[0017-0031]",
        "Pod=old Generation=v6e Fabric=static",
        "Slice=s0 Pod=old Topology=8x8 Nodes=old[0-15] Instances=tpu[0032-0047]",
    ]
    site.config.write_text("\n".join([*site.lines, *by_hand]))
    assert site.update() == ["Pod=p0 Generation=tpu7x", "Cube=c0 Pod=p0 Nodes=tpu[0000-0015]"]
    assert site.drift() == []


def test_a_replaced_vm_keeps_its_node_and_a_missing_one_its_place(site):
    site.update()
    site.emulator.request("POST", "/emulator/hosts/tpu0002", {"instance": "a-spare"})
    site.emulator.set_host("tpu0016", "missing")
    assert site.drift() == [("replaced", "c0"), ("missing", "c1")]
    assert "tpu0002 is now the VM a-spare" in site.discover("--drift", status=1).stdout

    assert site.update()[1:3] == [
        "Cube=c0 Pod=p0 Nodes=tpu[0000-0015] Instances=tpu[0000-0001],a-spare,tpu[0003-0015]",
        "Cube=c1 Pod=p0 Nodes=tpu[0016-0031]",
    ]
    nodes = json.loads(site.discover("--json").stdout)["nodes"]
    assert "NodeName=tpu0002 NodeHostname=a-spare\n" in nodes


def test_absent_hosts_spot_and_end_times_are_written(tmp_path):
    world = world_of(("tpu7x", 1))
    world["pods"][0] |= {"spot": True, "end_time": "2099-01-01T00:00:00Z"}
    world["pods"][0]["cubes"][0]["hosts"][14:] = ["-", "-"]
    with bare_emulator(tmp_path, world) as emulator:
        site = Site(tmp_path, emulator)
        assert site.update()[1] == (
            "Cube=c0 Pod=p0 Nodes=tpu[0000-0013],-,- Spot=yes EndTime=2099-01-01T00:00:00Z"
        )
        emulator.request("POST", "/emulator/hosts/tpu0013", {"state": "missing"})
        assert site.drift() == [("missing", "c0")]


def test_a_failed_or_empty_listing_leaves_the_inventory_alone(site):
    before = site.update()
    site.emulator.add_fault(kind="status", status=403, reason="forbidden", path="c1/listManaged")
    assert "HTTP 403" in site.discover("--inventory", site.inventory, status=1).stderr

    for host in hosts(0, 48):
        site.emulator.set_host(host, "missing")
    assert "lists no TPU hosts" in site.discover("--inventory", site.inventory, status=1).stderr
    assert settings_of(site.inventory.read_text()) == before


def test_a_large_listing_shows_progress(tmp_path):
    with bare_emulator(tmp_path, world_of(("tpu7x", 40))) as emulator:
        result = Site(tmp_path, emulator).discover()
    assert "256 hosts so far" in result.stderr
    assert len(settings_of(result.stdout)) == 41


def test_cubes_come_and_go_and_a_vm_is_replaced_while_a_job_runs(own_sandbox):
    sandbox = own_sandbox(cubes=3)
    config, inventory = sandbox.dir / "tpuslice.conf", sandbox.dir / "inventory.conf"
    lines = config.read_text().splitlines()
    described = [line for line in lines if line.startswith(("Pod=", "Cube="))]
    settings = [line for line in lines if line not in described]
    stamps = itertools.count(600)

    def apply():
        stamp = f"FormTimeout={next(stamps)}"  # shows when this version is in force
        config.write_text("\n".join([*settings, f"Include {inventory}", stamp]))
        sandbox.run("scontrol", "reconfigure")
        in_force = sandbox.dir / "state/tpuslice/tpuslice.conf"
        wait_until(lambda: stamp in in_force.read_text(), "the new inventory")

    def rediscover():
        changes = sandbox.output("tpuslice", "discover", "--inventory", inventory)
        apply()
        return [line.split()[:2] for line in changes.splitlines()]

    inventory.write_text("\n".join(described[:-1]))
    apply()
    running = sandbox.sbatch("--tpu-topology=4x4x4", "--nodelist=tpu[0016-0031]")
    running.wait_running()
    wait_until(lambda: [each["state"] for each in sandbox.slices()] == ["ACTIVE"], "its slice")

    for host in hosts(0, 16):
        sandbox.emulator.set_host(host, "missing")
    assert rediscover() == [["added", "c2:"], ["removed", "c0:"]]
    sandbox.run("srun", "--tpu-topology=4x4x4", "true")

    sandbox.emulator.request("POST", "/emulator/hosts/tpu0033", {"instance": "spare"})
    assert rediscover() == [["replaced", "c2:"]]
    on_new_vm = sandbox.sbatch("--tpu-topology=2x2x2", "--nodelist=tpu0033", script="srun true")
    on_new_vm.wait_completed()
    assert (running.state, running["Restarts"]) == ("RUNNING", "0")
    running.cancel()
    wait_until(lambda: not sandbox.slices(), "every slice to be deformed")
    assert sandbox.emulator.events()["violations"] == []
