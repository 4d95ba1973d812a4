"""What tpuslice setup writes, and what check says of a slurm.conf. No cluster runs."""

import json
import os
import subprocess

import pytest

from harness import BUILD, CHECKOUT
from harness.stub_cluster import installation

HAS_LISTS = installation().slurm_release >= (24, 5)
INVENTORY = """Fabric=exec FabricProgram=/bin/true
Pod=p0 Generation=tpu7x
Cube=c0 Pod=p0 Nodes=tpu[00-15]
Cube=c1 Pod=p0 Nodes=tpu[16-31]
"""
PLAIN = f"""ClusterName=lab
SlurmctldHost=localhost
PluginDir={installation().plugin_dir}:{installation().slurm_plugin_dir}
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
ResumeTimeout=600
NodeName=tpu[00-31] CPUs=8
"""
RICH = PLAIN.replace("NodeName=tpu[00-31] CPUs=8\n", "") + (
    "jobsubmitplugins = require_timelimit,lua   # ours\n"
    "Prolog=/bin/tru[e]\n"
    "HealthCheckProgram=/bin/true\n"
    "HealthCheckInterval=30\n"
    "AccountingStorageType=accounting_storage/slurmdbd\n"
    "AccountingStorageTRES=gres/gpu\n"
    "GresTypes=gpu,nic\n"
    "NodeName=tpu[00-15] CPUs=8 \\\n    RealMemory=1000  # the first cube\n"
    "NodeName=tpu[16-31] Gres=nic:2 CPUs=8\n"
    "PartitionName=all Nodes=ALL \\\n    SelectTypeParameters=CR_Memory\n"
)


class Files:
    def __init__(self, directory):
        self.dir = directory / "etc"
        self.dir.mkdir()
        self.conf = self.dir / "slurm.conf"
        (self.dir / "tpuslice.conf").write_text(INVENTORY)
        # No daemon runs on this machine, and no job.
        (directory / "tools").mkdir()
        (directory / "tools/systemctl").symlink_to("/bin/false")
        (directory / "tools/squeue").symlink_to("/bin/true")
        path = f"{directory}/tools:{BUILD.resolve()}/bin:{os.environ['PATH']}"
        self.env = {"SLURM_CONF": str(self.conf), "PATH": path}

    def run(self, *argv):
        options = {"env": self.env, "cwd": self.dir.parent, "text": True, "capture_output": True}
        return subprocess.run(argv, check=False, **options)

    def setup(self, output, *options):
        result = self.run("tpuslice", "setup", "--json", "--output", output, *options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def switch(self, output, *options):
        plan = self.setup(output, *options)
        for step in plan["steps"]:
            command = step["command"].partition(" && ")[0]
            needs_slurmctld = command.endswith((" switch", " stop", " start", " restart"))
            if command.startswith("sh ") and not needs_slurmctld:
                result = self.run("sh", "-c", command)
                assert result.returncode == 0, result.stderr
        return " ".join(plan["notes"])

    def include_by_hand(self, before, after=""):
        fragment = (CHECKOUT / "etc/tpuslice.slurm.conf").read_text()
        (self.dir / "tpuslice.slurm.conf").write_text(fragment)
        self.conf.write_text(f"{before}Include tpuslice.slurm.conf\n{after}")

    def findings(self):
        report = json.loads(
            self.run("tpuslice", "check", "--json", "--slurm-conf", self.conf).stdout
        )
        return [f"{each['verdict']}: {each['message']}" for each in report["findings"]]

    def problems(self):
        return [each for each in self.findings() if not each.startswith("ok")]

    def contents(self):
        return {path.name: path.read_bytes() for path in self.dir.glob("*.conf")}


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)


@pytest.mark.parametrize("ending", ["\n", "\r\n"], ids=["lf", "crlf"])
def test_a_sites_lines_are_carried_over_and_come_back_byte_for_byte(files, ending):
    original = RICH.replace("\n", ending).encode()
    files.conf.write_bytes(original)
    files.conf.chmod(0o640)
    files.switch("it's on")
    conf, fragment = files.conf.read_text(), (files.dir / "tpuslice.slurm.conf").read_text()
    assert "= tpuslice_size,require_timelimit,lua,tpuslice   # ours" in conf
    assert "RealMemory=1000 Gres=tpuchip:4  # the first cube" in conf
    assert "Gres=nic:2,tpuchip:4 CPUs=8" in conf
    assert "GresTypes=gpu,nic,tpuchip" in conf and "TRES=gres/gpu,gres/tpuchip" in conf
    assert "HealthCheckInterval" not in fragment
    assert "NodeSet=pod_p0 Nodes=tpu[00-31]" in fragment
    assert "NodeSet=cube_c1 Nodes=tpu[16-31]" in fragment
    config = (files.dir / "tpuslice.conf").read_text()
    assert 'ChainHealthCheck="/bin/true"' in config
    assert ('ChainProlog="/bin/tru[e]"' in config) != HAS_LISTS
    assert files.problems() == []

    on = files.contents()
    files.switch("again")
    assert files.contents() == on
    files.switch("off", "--remove")
    assert files.conf.read_bytes() == original
    assert files.conf.stat().st_mode & 0o777 == 0o640
    assert (files.dir / "plugstack.conf").read_text() == ""


def test_setup_changes_nothing_and_its_diff_gives_the_new_file(files):
    files.conf.write_text(RICH)
    before = files.contents()
    files.setup("out")
    assert files.contents() == before
    assert "is not empty" in files.run("tpuslice", "setup", "--output", "out").stderr
    output = files.dir.parent / "out"
    assert files.run("patch", files.conf, output / "slurm.conf.diff").returncode == 0
    assert files.conf.read_text() == (output / "slurm.conf").read_text()


def test_the_script_refuses_a_file_that_has_changed_since(files):
    files.conf.write_text(PLAIN)
    files.setup("out")
    files.conf.write_text(PLAIN + "KillWait=5\n")
    before = files.contents()
    assert "is not as setup saw it" in files.run("sh", "out/apply.sh").stderr
    assert files.contents() == before


def test_a_site_with_no_tpuslice_conf_gets_one_to_fill_in(files):
    files.conf.write_text(PLAIN)
    (files.dir / "tpuslice.conf").unlink()
    assert "No pod is listed yet" in files.switch("out")
    assert [text.partition(" lists ")[2][:6] for text in files.problems()] == ["no pod"]


def test_what_the_site_has_come_to_use_outlasts_removal(files):
    files.conf.write_text(PLAIN + "AccountingStorageType=accounting_storage/slurmdbd\n")
    files.switch("on")
    with files.conf.open("a") as conf:
        conf.write('PartitionName=lab Nodes=cube_c1 TRESBillingWeights="CPU=0,GRES/tpuchip=1"\n')
    files.switch("off", "--remove")
    conf = files.conf.read_text()
    assert "NodeSet=cube_c1 Nodes=tpu[16-31]" in conf and "cube_c0" not in conf
    assert "GresTypes=tpuchip" in conf and "Gres=tpuchip:4" in conf
    assert "AccountingStorageTRES=gres/tpuchip" in conf


def test_an_installation_by_hand_is_removed_too(files):
    files.include_by_hand(PLAIN.replace("SelectType=", "#"), "JobSubmitPlugins=lua,tpuslice\n")
    (files.dir / "tpuslice.conf").write_text(INVENTORY + "ChainHealthCheck=/bin/true\n")
    files.switch("off", "--remove")
    lines = set(files.conf.read_text().splitlines()[PLAIN.count("\n") :])
    wanted = {"JobSubmitPlugins=lua", "HealthCheckProgram=/bin/true", "HealthCheckInterval=300"}
    assert lines - {"SelectType=select/cons_tres"} == wanted


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("JobRequeue=0", "does not recover from a fault"),
        ("HealthCheckProgram=/bin/true", "/bin/true stays off"),
        ("SlurmctldParameters=enable_configless", "gres/tpuchip is left out"),
        ("SlurmctldHost=second", "backup slurmctld"),
    ],
)
def test_setup_says_beforehand(files, line, said):
    files.conf.write_text(f"{PLAIN}{line}\n")
    assert said in " ".join(files.setup("out")["notes"])


@pytest.mark.parametrize(
    ("line", "cure"),
    [
        ("SelectType=select/linear", "make that change first"),
        ("PrologEpilogTimeout=45", "raise the one or lower the other"),
        ("PrEpPlugins=prep/mine", "add prep/script"),
        ("HealthCheckInterval=9\nHealthCheckProgram=nhc", "give its full path"),
    ],
)
def test_setup_refuses_with_the_cure_and_writes_nothing(files, line, cure):
    files.conf.write_text(f"{PLAIN}{line}\n")
    result = files.run("tpuslice", "setup", "--output", "out")
    assert result.returncode == 1 and cure in result.stderr
    assert not (files.dir.parent / "out").exists()


def test_check_names_each_line_that_the_include_overrides(files):
    theirs = ["JobSubmitPlugins=lua", "Prolog=/bin/true", "Epilog=/bin/true"]
    theirs += ["HealthCheckProgram=/bin/true", "HealthCheckInterval=30"]
    files.include_by_hand("".join(f"{line}\n" for line in theirs) + PLAIN)

    def verdicts(number):
        place = f" {files.conf}:{number}: "
        return [text.partition(":")[0] for text in files.findings() if place in text]

    chained = [] if HAS_LISTS else ["ok"]
    assert list(map(verdicts, range(1, 6))) == [["error"], chained, chained, ["ok"], ["warning"]]
    assert verdicts(9) == ["warning"]  # SelectType
    assert "JobSubmitPlugins=tpuslice_size,lua,tpuslice last" in "".join(files.problems())


@pytest.mark.parametrize(
    ("line", "verdict", "cure"),
    [
        ("JobSubmitPlugins=lua,tpuslice", "error", "tpuslice_size,lua,tpuslice"),
        ("JobSubmitPlugins=tpuslice,lua", "warning", "tpuslice_size,lua,tpuslice"),
        ("JobRequeue=0", "warning", "--requeue"),
        ("MaxNodeCount=100", "error", "select/tpuslice_cons_tres"),
        ("SelectTypeParameters=CR_Memory", "error", "CR_Core"),
        ("GresTypes=tpuchip AccountingStorageTRES=gres/tpuchip", "error", "Gres=tpuchip:4"),
    ],
)
def test_check_finds_a_setting_that_breaks_us(files, line, verdict, cure):
    files.include_by_hand(PLAIN.replace("SelectType=", "#"), f"{line}\n")
    (problem,) = files.problems()
    assert problem.startswith(verdict) and cure in problem


def test_a_site_may_leave_out_the_select_parameters(files):
    files.conf.write_text(PLAIN.replace("SelectTypeParameters=CR_Core\n", ""))
    files.switch("on")
    assert files.problems() == []


def test_check_accepts_a_plugin_that_limits_no_node_count(files):
    files.include_by_hand(PLAIN.replace("SelectType=", "#"), "JobSubmitPlugins=pbs,tpuslice\n")
    assert files.problems() == []


def test_check_wants_each_pod_below_one_switch(files):
    files.include_by_hand(PLAIN.replace("SelectType=", "#"), "TopologyPlugin=topology/tree\n")
    leaves = "SwitchName=s0 Nodes=tpu[00-06]\nSwitchName=s1 Nodes=tpu[07-31],cpu0\n"
    (files.dir / "topology.conf").write_text(leaves)
    assert ["put all of pod p0 below one" in text for text in files.problems()] == [True]
    (files.dir / "topology.conf").write_text(f"SwitchName=top Switches=s[0-1]\n{leaves}")
    assert files.problems() == []
