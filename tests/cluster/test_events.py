"""The event log on a live cluster: events, NotifyProgram, report, and the history of hosts."""

import csv
import getpass
import io
import json
import re
import time

import pytest

from harness import wait_until
from harness.attempts import event_log
from harness.watching import reasons, state_file, wait_for_reasons

UP = "echo up; sleep infinity"
ME = getpass.getuser()


@pytest.fixture(scope="module")
def notified(tmp_path_factory):
    """The program keeps what it gets. It fails or hangs while a file of that name exists."""
    directory = tmp_path_factory.mktemp("notify")
    (directory / "program").write_text(
        f"#!/bin/sh\ncd {directory}\ncat >>got\nwhile [ -e hang ]; do sleep 0.1; done\n"
        "[ ! -e fail ] || { echo no pager >&2; exit 3; }\n"
    )
    (directory / "program").chmod(0o755)
    (directory / "got").touch()
    return directory


@pytest.fixture(scope="module")
def sandbox(make_sandbox, notified):
    settings = ["FallbackAfter=0 Probation=0 MaxRecoveries=1", f"NotifyProgram={notified}/program"]
    return make_sandbox(tpuslice_conf=settings)


def events(sandbox, *options):
    lines = sandbox.output("tpuslice", "events", "--json", *options).splitlines()
    return [json.loads(line) for line in lines]


def wait_for_event(sandbox, kind, *options, count=1):
    def found():
        return events(sandbox, f"--kind={kind}", *options)

    wait_until(lambda: len(found()) >= count, f"the event {kind}")
    return found()[-1]


def report(sandbox, *options):
    return sandbox.json("tpuslice", "report", "--json", *options)


def test_a_fault_is_told_from_the_host_to_the_fallback_and_charged_to_the_host(sandbox):
    options = ("--tpu-topology=4x4x4", "--tpu-fallback=auto", "--account=vision")
    job = sandbox.sbatch(*options, script=UP).wait_for_output("up")
    wait_until(lambda: report(sandbox)["chip_seconds"]["computing"], "a second of computing")
    sandbox.fail("tpu0003")
    job.wait_for_output("up", 2)
    assert wait_for_event(sandbox, "fallback", f"--job={job}")["detail"] == (
        "fell back from 4x4x4 to 2x4x4"
    )
    wait_until(lambda: report(sandbox)["chip_seconds"]["broken"], "a broken second")
    job.cancel()
    wait_for_event(sandbox, "end", f"--job={job}", count=2)
    wait_for_event(sandbox, "deform", f"--job={job}", count=2)

    told = events(sandbox, f"--job={job}")
    kinds = [event["kind"] for event in told if event["kind"] not in ("fault", "drain", "note")]
    assert sorted(kinds) == sorted(
        ["start", "interrupt", "restart", "fallback", *2 * ["form", "deform", "end"]]
    )
    assert {(event["user"], event["account"]) for event in told} == {(ME, "vision")}
    assert [event["cause"] for event in told if event["kind"] == "end"] == ["hardware", "cancelled"]

    sandbox.repair("tpu0003")
    wait_for_event(sandbox, "return", "--host=tpu0003")
    history = sandbox.json("tpuslice", "history", "tpu0003", "--json")
    assert [event["kind"] for event in history["events"]] == ["drain", "fault", "resume", "return"]
    assert (history["faults"], history["jobs_hit"]) == (1, 1) and history["broken_chip_seconds"]
    assert "c0 has had 1 fault," in sandbox.output("tpuslice", "history", "c0")
    assert sandbox.output("tpuslice", "history", "tpu0004") == "tpu0004 has had 0 faults."
    assert 'host_faults{host="tpu0003",cause="chip error"} 1' in sandbox.output(
        "tpuslice", "metrics"
    )

    whole = report(sandbox)
    assert sum(whole["chip_seconds"].values()) == 64 * (whole["until"] - whole["since"])
    (team,) = (row for row in whole["rows"] if row["account"] == "vision")
    attempts = sandbox.json("tpuslice", "history", job, "--json")["chip_seconds"]
    assert team["chip_seconds"]["computing"] == attempts["computing"]
    assert team["interrupts"] == 1


def test_drains_holds_and_moves_name_who_ordered_them(sandbox):
    sandbox.run("tpuslice", "drain", "tpu0008", env={"SUDO_USER": "ada"})
    assert events(sandbox, "--host=tpu0008", "--kind=drain")[-1]["by"] == (
        "ada" if ME == "root" else ME
    )
    sandbox.drain("tpu[0009-0010]", "new fans")
    drain = wait_for_event(sandbox, "drain", "--host=tpu0010")
    assert (drain["by"], drain["hosts"]) == (ME, "tpu[0009-0010]") and "new fans" in drain["detail"]

    job = sandbox.sbatch("--tpu-topology=2x2x1", "--hold", script=UP)
    assert wait_for_event(sandbox, "hold", f"--job={job}")["by"] == ME
    sandbox.run("scontrol", "release", job)
    wait_for_event(sandbox, "release", f"--job={job}")
    sandbox.run("tpuslice", "move", job.wait_for_output("up"))
    assert wait_for_event(sandbox, "move", f"--job={job}")["by"] == ME


def test_a_job_that_tpuslice_holds_is_an_event_and_a_metric(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x1", "--exclude=tpu[0000-0011]", script=UP)
    for count in (1, 2):
        sandbox.fail(job.wait_for_output("up", count).hosts[0])
    assert wait_for_event(sandbox, "hold", f"--job={job}")["by"] == "slurmctld"
    assert "\ntpuslice_jobs_held_after_start 1\n" in sandbox.output("tpuslice", "metrics")


def test_a_fault_that_the_host_finds_itself_counts(sandbox):
    sandbox.drain("tpu0006", "tpuslice: host check: 3 of 4 chips")
    wait_for_event(sandbox, "fault", "--host=tpu0006")
    (host,) = (host for host in report(sandbox)["hosts"] if host["host"] == "tpu0006")
    assert host["causes"] == {"host check": 1}
    faults = state_file(sandbox, "faults.json")
    wait_until(lambda: faults.exists() and '"tpu0006"' in faults.read_text(), "the saved fault")


def test_time_with_no_watcher_is_unknown_and_its_jobs_are_told_once(sandbox):
    before = events(sandbox, "--kind=start,restart,end,fault")
    unknown = report(sandbox)["chip_seconds"]["unknown"]
    sandbox.stop_daemon("watch")
    job = sandbox.sbatch("--tpu-topology=2x2x2", script="sleep 2").wait_completed()
    sandbox.start_daemon("watch")
    wait_for_event(sandbox, "end", f"--job={job}")

    def identities(told):
        return [(e["kind"], e.get("job"), e.get("start"), e.get("hosts")) for e in told]

    after = identities(events(sandbox, "--kind=start,restart,end,fault"))
    assert len(set(after)) == len(after) >= len(before) + 2
    by_job = report(sandbox, "--by=job")
    assert by_job["chip_seconds"]["unknown"] >= unknown + 2 * 56
    (row,) = (row for row in by_job["rows"] if row["job"] == int(job.id))
    assert row["chip_seconds"]["computing"] >= 2 * 8


def test_notify_program_gets_every_event_and_holds_nothing_up(sandbox, notified):
    def got():
        return [json.loads(line) for line in (notified / "got").read_text().splitlines()]

    (notified / "hang").touch()
    sandbox.run("srun", "--tpu-topology=2x2x1", "true")
    sandbox.fail("tpu0007")
    wait_for_reasons(sandbox, {"tpu0007": "tpuslice: chip error"})
    (notified / "fail").touch()
    (notified / "hang").unlink()
    assert "NotifyProgram" in wait_for_event(sandbox, "notify")["detail"]
    (notified / "fail").unlink()
    sandbox.repair("tpu0007")
    wait_until(lambda: "NotifyProgram works again" in event_log(sandbox), "the program's return")

    def is_level():
        return got() == [event for event in events(sandbox) if event["kind"] != "notify"]

    wait_until(is_level, "the program to have had every event, once")


def test_follow_goes_on_across_a_rotation(sandbox):
    follower = sandbox.start("tpuslice", "events", "--follow", "--json", "--host=tpu0001")
    for reason in ("before", "full", "after"):
        if reason == "full":
            with state_file(sandbox, "events.log").open("a") as log:
                log.write(("#" * 1023 + "\n") * 8192)
        sandbox.run("tpuslice", "drain", "tpu0001", f"--reason={reason}")
        assert any(f"({reason})" in json.loads(line)["detail"] for line in follower.stdout)
    assert "(before)" not in event_log(sandbox) and "(after)" in event_log(sandbox)


def test_names_and_reasons_stay_text(sandbox):
    name = '=cmd|"<script>x</script>",\u202e\u2028\tend'
    job = sandbox.sbatch("--tpu-topology=2x2x1", f"--job-name={name}", script=UP)
    job.wait_for_output("up")
    sandbox.run("tpuslice", "report-fault", "tpu0015", "--reason=<img src=x>")
    wait_for_event(sandbox, "fault", "--host=tpu0015")

    def table():
        return list(
            csv.reader(io.StringIO(sandbox.output("tpuslice", "report", "--by=job", "--csv")))
        )

    wait_until(lambda: any(row[0] == job.id for row in table()), "the job's row")
    (row,) = (row for row in table() if row[0] == job.id)
    assert row[1] == "'" + '=cmd|"<script>x</script>",???????end' and len(row) == len(table()[0])
    page = sandbox.output("tpuslice", "report", "--by=job", "--html")
    assert "&#60;script&#62;" in page and "&#60;img src=x&#62;" in page
    assert not re.search("<script|<img", page)


def test_a_name_is_cut_between_characters_and_cannot_turn_a_view(sandbox):
    names = ["学習" * 60, "a\u202eb\u2028c"]
    for name in names:
        sandbox.sbatch("--tpu-topology=2x2x1", f"--job-name={name}").wait_running()
    for view in (["map", "c0"], ["map", "--html"]):
        shown = sandbox.output("tpuslice", *view)
        assert f"({'学習' * 5})" in shown and not re.search("[\u202e\u2028\ufffd]", shown)


def test_a_cube_that_drains_shows_its_job(sandbox):
    job = sandbox.sbatch("--tpu-topology=2x2x2", script=UP).wait_for_output("up")
    answer = sandbox.json("tpuslice", "drain", "c0", "--json")
    assert answer["drained"] == "tpu[0000-0015]"
    assert [(each["job"], each["moves"]) for each in answer["jobs"]] == [(int(job.id), False)]
    hosts = sandbox.json("tpuslice", "status", "--json")["pods"][0]["hosts"]
    assert (hosts["running"], hosts["out"]) == (2, 14)
    assert 'hosts{tpu_pod="p0",state="running"} 2\n' in sandbox.output("tpuslice", "metrics")
    assert f"{job} (" in sandbox.output("tpuslice", "map", "c0")


def test_a_cube_comes_back_without_the_hosts_that_were_out_before(sandbox):
    sandbox.fail("tpu0002")
    wait_for_reasons(sandbox, {"tpu0002": "tpuslice: chip error"})
    sandbox.run("tpuslice", "report-fault", "tpu0004", "--reason", "wrong sums")
    sandbox.run("tpuslice", "drain", "tpu0005", "--reason", "fan")
    before = reasons(sandbox)
    sandbox.run("tpuslice", "drain", "c0")
    sandbox.run("tpuslice", "drain", "c0", "--reason", "cables")
    answer = sandbox.json("tpuslice", "resume", "c0", "--json")
    assert answer["resumed"] == "tpu[0000-0001,0003,0006-0015]"
    assert {each["host"]: each["reason"] for each in answer["left"]} == before == reasons(sandbox)
    assert sandbox.json("tpuslice", "resume", "c0", "--json")["resumed"] == ""


def test_history_reads_every_record_that_it_is_given(sandbox):
    jobs = [sandbox.sbatch("--tpu-topology=2x2x1", script="true") for _ in range(9)]
    lines = [json.dumps({"tpuslice": job.wait_completed().record}) for job in jobs]
    text = "\r\n\r\n".join(lines) + "\na site's own comment\n"
    shown = sandbox.output("tpuslice", "history", "-", input=text)
    assert re.findall(r"(?m)^Job (\d+):", shown) == [job.id for job in jobs]
    damaged = "\n".join([lines[0], lines[1][:40], lines[2]])
    result = sandbox.run("tpuslice", "history", "-", "--json", input=damaged, check=False)
    assert result.returncode == 1 and "line 2" in result.stderr
    assert [str(json.loads(line)["job"]) for line in result.stdout.splitlines()] == [
        jobs[0].id,
        jobs[2].id,
    ]


def test_watch_prints_json(sandbox):
    lines = sandbox.output("tpuslice", "watch", "--report-only", "--once", "--json").splitlines()
    first = json.loads(lines[0])
    assert first["detail"].startswith("watching 1 cube") and abs(first["time"] - time.time()) < 600


@pytest.mark.parametrize("command", [["events"], ["report"], ["history", "tpu0003"]])
def test_the_log_is_for_admins(sandbox, ordinary_user, command):
    result = sandbox.run("tpuslice", *command, user=ordinary_user, check=False)
    assert (result.returncode, result.stdout) == (1, "") and "as root or SlurmUser" in result.stderr
