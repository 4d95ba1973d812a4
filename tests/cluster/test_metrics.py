"""tpuslice metrics, and the alerts and dashboard that read them."""

import json
import re
import shutil
import subprocess

import pytest

from harness import BUILD, CHECKOUT, wait_until
from harness.attempts import event_log

MONITORING = CHECKOUT / "etc/monitoring"
METRIC_NAME = re.compile(r"tpuslice_[a-z_]+")


@pytest.fixture(scope="module")
def sandbox(make_sandbox):
    return make_sandbox(tpuslice_conf=["FallbackAfter=0", "Probation=0"])


@pytest.fixture
def promtool():
    program = shutil.which("promtool") or shutil.which(CHECKOUT / "build/tools/promtool")
    if not program:
        pytest.skip("promtool is missing; `make test` unpacks it from Debian's package")

    def run(*argv, text=""):
        result = subprocess.run(
            [program, *argv], input=text, capture_output=True, text=True, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr

    return run


def metrics(sandbox):
    lines = sandbox.output("tpuslice", "metrics").splitlines()
    samples = (line.removeprefix("tpuslice_").rsplit(" ", 1) for line in lines if line[0] != "#")
    return {name: float(value) for name, value in samples}


def dashboard_queries():
    panels = json.loads((MONITORING / "dashboard.json").read_text())["panels"]
    return [target["expr"] for panel in panels for target in panel["targets"]]


def test_a_fault_and_its_fallback_are_counted(sandbox):
    before = metrics(sandbox)
    assert before['slices_free{tpu_pod="p0",generation="tpu7x",shape="4x4x4"}'] == 1
    job = sandbox.sbatch(
        "--tpu-topology=4x4x4", "--tpu-fallback=auto", script="echo started; sleep infinity"
    )
    job.wait_for_output("started")
    assert metrics(sandbox)["goodput_ratio"] == 1

    sandbox.fail("tpu0003")
    wait_until(lambda: metrics(sandbox)['job_chips{state="running"}'] == 32, "the fallback")

    now = metrics(sandbox)
    assert now["goodput_ratio"] == 0.5 and now["fallback_chips"] == 32
    assert now['hosts_out{tpu_pod="p0",cause="chip error"}'] == 1
    assert now['hosts_stranded{tpu_pod="p0"}'] == 7
    assert now['slices_free{tpu_pod="p0",generation="tpu7x",shape="2x2x4"}'] == 1
    expected = {
        "slices_formed_total": 2,
        'form_seconds_bucket{le="+Inf"}': 2,
        "deform_seconds_count": 1,
        "recovery_seconds_count": 1,
        "fallbacks_total": 1,
        'attempts_total{cause="hardware"}': 1,
    }
    deformed = "deform_seconds_count"
    wait_until(lambda: metrics(sandbox)[deformed] > before[deformed], "the old slice to be counted")
    now = metrics(sandbox)
    assert {name: now[name] - before[name] for name in expected} == expected


def test_jobs_that_end_together_are_all_counted(sandbox):
    completed = 'attempts_total{cause="completed"}'
    before = metrics(sandbox)[completed]
    sandbox.sbatch("--tpu-topology=2x2x1", "--array=1-12", script="true")
    wait_until(lambda: not sandbox.queue(), "the jobs to end")
    wait_until(lambda: metrics(sandbox)[completed] == before + 12, "12 attempts to be counted")


def test_no_other_user_can_open_and_so_lock_what_the_prolog_locks(sandbox):
    sandbox.run("srun", "--tpu-topology=2x2x1", "true")
    for name in ("totals.json", "slices.lock", "events.log"):
        assert (sandbox.dir / "state/tpuslice" / name).stat().st_mode & 0o077 == 0


def test_the_file_passes_promtool(sandbox, promtool):
    path = sandbox.work / "tpuslice.prom"
    assert sandbox.output("tpuslice", "metrics", "--output", path) == ""
    assert path.stat().st_mode & 0o777 == 0o644
    assert "tpuslice_hosts{" in path.read_text()
    promtool("check", "metrics", text=path.read_text())


def test_output_replaces_only_metrics_and_keeps_a_link_and_a_mode(sandbox):
    config, link, target = (sandbox.work / name for name in ("site.conf", "link", "target"))
    config.write_text("Fabric=compute\n")
    refused = sandbox.run("tpuslice", "metrics", "--output", config, check=False)
    assert (refused.returncode, config.read_text()) == (1, "Fabric=compute\n")

    target.touch(0o640)
    link.symlink_to(target)
    for options in (["--json"], [], []):
        sandbox.run("tpuslice", "metrics", *options, "--output", link)
    assert link.is_symlink() and "tpuslice_hosts{" in target.read_text()
    assert target.stat().st_mode & 0o777 == 0o640


def test_alerts_dashboard_and_manual_name_real_metrics(sandbox):
    names = {sample["name"] for sample in sandbox.json("tpuslice", "metrics", "--json")}
    # The faults have no sample while there are none.
    names |= set(re.findall(r"# TYPE (\w+) gauge", sandbox.output("tpuslice", "metrics")))
    queries = (MONITORING / "alerts.yml").read_text() + " ".join(dashboard_queries())
    assert set(METRIC_NAME.findall(queries)) <= names
    families = {re.sub("_(bucket|sum|count)$", "", name) for name in names}
    assert set(METRIC_NAME.findall((CHECKOUT / "docs/monitoring.md").read_text())) == families


def test_alerts_fire_and_dashboard_queries_parse(promtool, tmp_path):
    promtool("test", "rules", CHECKOUT / "tests/cluster/alerts_test.yml")
    rules = [{"record": f"q{n}", "expr": query} for n, query in enumerate(dashboard_queries())]
    (tmp_path / "rules").write_text(json.dumps({"groups": [{"name": "panels", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "rules")


def test_an_epilog_that_runs_again_counts_nothing_twice(sandbox):
    totals = sandbox.dir / "state/tpuslice/totals.json"
    job = sandbox.sbatch("--tpu-topology=2x2x1", script="true").wait_completed()
    wait_until(lambda: not sandbox.queue(), "the epilog")
    before = totals.read_text()
    assert '"completed":' in before
    variables = {"SLURM_JOB_ID": job.id, "SPANK_TPUSLICE_GRANTED": "1"}
    deforms = event_log(sandbox).count("deformed")
    sandbox.run(BUILD / "libexec/tpuslice/epilog-controller", env=variables)
    assert event_log(sandbox).count("deformed") == deforms + 1
    assert totals.read_text() == before


def test_two_small_jobs_that_keep_a_pod_idle_fire_an_alert(own_sandbox, promtool, tmp_path):
    sandbox = own_sandbox(cubes=2, watch=False)
    for host in ("tpu0000", "tpu0016"):
        sandbox.sbatch("--tpu-topology=2x2x1", f"--nodelist={host}").wait_running()
    for _ in range(3):
        sandbox.sbatch("--tpu-topology=4x4x4")
    wait_until(lambda: metrics(sandbox)['queue_longest_wait_seconds{size="cube"}'], "a wait")
    now = metrics(sandbox)
    assert now['chips_idle_jobs_wait{tpu_pod="p0"}'] == 120
    assert now['cubes_whole{tpu_pod="p0"}'] == 0

    series = [{"series": f"tpuslice_{name}", "values": f"{now[name]}+0x70"} for name in now]
    alerts = ["TpusliceChipsIdleWhileJobsWait", "TpusliceFewWholeCubes"]
    check = {
        "expr": 'count by (alertname) (ALERTS{alertstate="firing",tpu_pod="p0"})',
        "eval_time": "65m",
        "exp_samples": [{"labels": f'{{alertname="{name}"}}', "value": 1} for name in alerts],
    }
    case = {"interval": "1m", "input_series": series, "promql_expr_test": [check]}
    rules = [str(MONITORING / "alerts.yml")]
    (tmp_path / "case").write_text(json.dumps({"rule_files": rules, "tests": [case]}))
    promtool("test", "rules", tmp_path / "case")


def test_each_alert_has_a_test_and_a_paragraph():
    names = re.findall(r"alert: (\w+)", (MONITORING / "alerts.yml").read_text())
    tests = (CHECKOUT / "tests/cluster/alerts_test.yml").read_text()
    manual = (CHECKOUT / "docs/monitoring.md").read_text()
    assert names and [name for name in names if f'"{name}"' not in tests] == []
    assert [name for name in names if f"**{name}**" not in manual] == []
