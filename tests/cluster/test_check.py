"""tpuslice check. Most faults are made in a copy of the files, as on one machine of many."""

import json
import re
import shutil

import pytest

from harness import BUILD, wait_until


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    made = make_sandbox()
    wait_until(lambda: "watcher" not in problems(made), "the watcher's first heartbeat")
    return made


class Machine:
    """A private copy of the sandbox's configuration files."""

    def __init__(self, sandbox, directory):
        self.dir = directory
        self.env = {"SLURM_CONF": str(directory / "slurm.conf")}
        self.env["TPUSLICE_CONF"] = str(directory / "tpuslice.conf")
        for path in sandbox.dir.glob("*.conf"):
            shutil.copy(path, directory)
        self.edit("slurm.conf", r"Include \S*/", "Include ")

    def edit(self, name, pattern, replacement):
        text, count = re.subn(pattern, replacement, (self.dir / name).read_text(), flags=re.M)
        assert count
        (self.dir / name).write_text(text)

    def append(self, name, line):
        self.edit(name, r"\Z", line + "\n")


@pytest.fixture
def machine(sandbox, tmp_path):
    return Machine(sandbox, tmp_path)


def problems(sandbox, *options, **run):
    """Each subject's findings other than ok, as one text."""
    result = sandbox.run("tpuslice", "check", "--json", *options, check=False, **run)
    assert result.stdout, result
    report = json.loads(result.stdout)
    assert result.returncode == (1 if report["errors"] else 0)
    found = {}
    for finding in report["findings"]:
        if finding["verdict"] != "ok":
            line = f"{finding['verdict']}: {finding['message']}\n"
            found[finding["subject"]] = found.get(finding["subject"], "") + line
    return found


@pytest.mark.smoke
def test_a_sound_cluster_is_clean(sandbox):
    lines = sandbox.output("tpuslice", "check").splitlines()
    assert lines[-1] == "0 errors, 0 warnings"
    assert len(lines) == 10 and all(line.startswith("ok ") for line in lines[:-1])


def test_the_advice_for_a_drained_host_shows_its_whole_reason(sandbox):
    sandbox.run("tpuslice", "drain", "tpu0001", "--reason=new cables")
    [advice] = re.findall(r"out of service; (.*) says why", problems(sandbox)["hosts"])
    assert "(new cables)" in sandbox.output("sh", "-c", advice)


def test_an_ordinary_user_gets_what_needs_no_credentials(sandbox, ordinary_user):
    found = problems(sandbox, user=ordinary_user)
    assert found["fabric"].startswith("skipped: it needs root or SlurmUser")
    assert all(text.startswith("skipped") for text in found.values()) and "hosts" not in found


def test_missing_and_overridden_lines_of_slurm_conf_are_named(sandbox, machine):
    machine.edit("tpuslice.slurm.conf", r"^EpilogSlurmctld=.*", "")
    machine.append("slurm.conf", "jobsubmitplugins=lua,not_tpuslice # mine")
    machine.append("slurm.conf", "HealthCheckProgram=/usr/sbin/nhc")
    machine.append("slurm.conf", "SelectType=select/cons_tres")
    machine.append("slurm.conf", "PrologEpilogTimeout=400")

    found = problems(sandbox, env=machine.env)

    assert "SelectType is select/cons_tres" in found["slurm.conf"]
    assert "JobSubmitPlugins lacks tpuslice" in found["slurm.conf"]
    assert "error: EpilogSlurmctld is not" in found["slurm.conf"]
    assert "as ChainHealthCheck" in found["slurm.conf"]
    assert found["slurm.conf"].count("error: ") == 4
    assert "PrologEpilogTimeout=400 kills a script that FormTimeout" in found["time-outs"]
    assert "DeformTimeout" not in found["time-outs"]


def test_a_slurm_upgrade_is_named_before_any_restart(sandbox, machine):
    built = re.search(r"Slurm (\d+)\.(\d+)\.(\d+)", sandbox.output("tpuslice", "--version"))
    major, minor, patch = map(int, built.groups())
    source = f"const unsigned plugin_version = {major << 16 | minor << 8 | patch + 1};"
    upgraded = machine.dir / "select_cons_tres.so"
    sandbox.run("cc", "-shared", "-xc", "-o", upgraded, "-", input=source)
    machine.edit("slurm.conf", "^PluginDir=", f"PluginDir={machine.dir}:")

    found = problems(sandbox, env=machine.env)

    mismatch = f"is built for {built[0]}, but Slurm {major}.{minor:02}.{patch + 1} is installed"
    assert f"select_tpuslice.so {mismatch}" in found["plugins"]
    assert f"job_submit_tpuslice.so {mismatch}" in found["plugins"]
    assert "spank_tpu.so" not in found["plugins"]  # Slurm takes any patch level of that
    assert found["slurmctld"].startswith("skipped")

    upgraded.write_bytes(upgraded.read_bytes()[:200])
    assert "is not a Slurm plugin" in problems(sandbox, env=machine.env)["plugins"]


def test_plugstack_is_followed_through_its_includes(sandbox, machine):
    (machine.dir / "plugstack.conf").write_text("# required spank_tpu.so\ninclude plug.d/*.conf\n")
    assert "spank_tpu.so is not in" in problems(sandbox, env=machine.env)["plugins"]
    (machine.dir / "plug.d").mkdir()
    (machine.dir / "plug.d/tpu.conf").write_text("optional\tspank_tpu.so\n")
    assert "plugins" not in problems(sandbox, env=machine.env)


def test_a_host_without_the_spank_plugin_is_named(sandbox, machine):
    health_check = BUILD / "libexec/tpuslice/health-check"
    host = {"SLURMD_NODENAME": "tpu0005"}
    (machine.dir / "plugstack.conf").unlink()
    sandbox.run(health_check, env=machine.env | host, check=False)

    assert problems(sandbox)["hosts"].startswith("error: tpu0005: the SPANK plugin is missing")

    sandbox.run(health_check, env=host)
    wait_until(lambda: "hosts" not in problems(sandbox), "the mended host to be back")


def test_a_host_is_not_drained_while_tpuslice_is_being_turned_off(sandbox, machine):
    machine.append("slurm.conf", "SelectType=select/cons_tres")
    (machine.dir / "plugstack.conf").unlink()
    health_check = BUILD / "libexec/tpuslice/health-check"
    sandbox.run(health_check, env=machine.env | {"SLURMD_NODENAME": "tpu0005"})
    assert sandbox.node_states()["tpu0005"] == "idle"


def test_an_inventory_that_disagrees_with_slurm_or_the_fabric(sandbox, machine):
    machine.edit("tpuslice.conf", r"Nodes=\S*", "Nodes=tpu[0008,0001-0007,0000,0009-0015]")
    found = problems(sandbox, env=machine.env)
    assert "error: c0 reordered" in found["fabric"]
    assert "differs from the configuration in force" in found["slurmctld"]

    machine.edit("tpuslice.conf", r"Nodes=\S*", "Nodes=tpu[0000-0014],x Instances=tpu[0000-0015]")
    found = problems(sandbox, "--config", machine.dir / "tpuslice.conf")
    assert list(found) == ["hosts"]
    assert found["hosts"].startswith("error: x: in tpuslice.conf but not in Slurm")


def test_bad_credentials_and_a_script_that_cannot_run(sandbox, machine):
    token = machine.dir / "token"
    token.write_text("not-the-token\n")
    token.chmod(0o600)
    machine.edit("tpuslice.conf", r"TokenFile=\S*", f"TokenFile={token}")
    machine.append("tpuslice.conf", f"ChainPrologSlurmctld={token}")

    found = problems(sandbox, env=machine.env)

    assert f"ChainPrologSlurmctld {token} cannot be run" in found["files"]
    assert found["fabric"].startswith("error") and "401" in found["fabric"]
    assert "not-the-token" not in str(found)


def test_a_stopped_watcher_and_the_fault_that_it_misses(sandbox):
    sandbox.stop_daemon("watch")
    sandbox.fail("tpu0002")
    path = sandbox.dir / "state/tpuslice/heartbeat.json"
    beat = json.loads(path.read_text())
    path.write_text(json.dumps(beat | {"time": beat["time"] - 600}))

    found = problems(sandbox)

    assert found["watcher"].startswith("error: it has stopped")
    assert found["fabric"] == "warning: tpu0002: the fabric reports a fault\n"
    assert "tpuslice_watcher_up 0" in sandbox.output("tpuslice", "metrics")
    sandbox.start_daemon("watch")
    wait_until(lambda: "watcher" not in problems(sandbox), "the watcher to be seen again")


def test_a_script_of_the_site_that_ours_has_replaced_is_judged(sandbox, machine, tmp_path):
    script = tmp_path / "nhc"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o777)
    machine.edit("slurm.conf", r"\A", f"HealthCheckProgram={script}\n")
    found = problems(sandbox, env=machine.env)
    assert f"error: ChainHealthCheck is refused: any user can write {script}" in found["files"]
    script.chmod(0o755)
    assert "files" not in problems(sandbox, env=machine.env)
    assert "slurm.conf" not in problems(sandbox, env=machine.env)


def test_every_script_of_a_pattern_is_judged(sandbox, machine, tmp_path):
    (tmp_path / "prolog.d").mkdir()
    machine.append("tpuslice.conf", f"ChainProlog={tmp_path}/prolog.d/*")
    assert problems(sandbox, env=machine.env)["files"].startswith("warning: ChainProlog")
    on_a_node = machine.env | {"SLURMD_NODENAME": "cpu0"}
    assert problems(sandbox, env=on_a_node)["files"].startswith("error: ChainProlog")
    for name, mode in {"good": 0o755, "notes": 0o644, "open": 0o777}.items():
        (tmp_path / "prolog.d" / name).touch()
        (tmp_path / "prolog.d" / name).chmod(mode)
    found = problems(sandbox, env=machine.env)["files"]
    assert "prolog.d/notes cannot be run" in found and "can write" in found
    assert found.count("error") == 2
