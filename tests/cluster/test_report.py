"""tpuslice report and events on logs that are written by hand, with no cluster."""

import json
import os
import subprocess
import time

import pytest

from harness import BUILD

T0 = 1_700_000_000
RELEASED_LINES = """\
2023-11-14T22:00:02Z prolog: job 12: formed ts1-lab-5c1e07aa-j12-r0-s0 in 41.2 s: 2x2x2 on t[8-9]
2023-11-14T22:10:00Z watch: drained t9: tpuslice: chip error
2023-11-14T22:10:01Z watch: job 12: ending attempt 0: chip error on t9
2023-11-14T22:10:09Z epilog: job 12: deformed ts1-lab-5c1e07aa-j12-r0-s0 in 12.0 s: chip error on t9
2023-11-14T22:11:00Z watch: fabric trouble is over
"""


def stamp(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(T0 + seconds))


def line(seconds, kind, job=0, **fields):
    times = {key: T0 + fields[key] for key in ("at", "start", "ready", "end") if key in fields}
    text = "".join(f"\t{key}={value}" for key, value in (fields | times).items())
    return f"{stamp(seconds)} watch: {f'job {job}: ' * bool(job)}x: y\tv=1\tkind={kind}{text}\n"


def state(seconds, name, hosts="t[8-11]", **fields):
    return line(seconds, "state", hosts=hosts, chips=4, **{"class": name}, **fields)


def census(seconds, hosts="t[8-11]", chips=16):
    return line(seconds, "census", chips=chips) + state(seconds, "idle_no_demand", hosts)


def tpuslice(directory, command, *options, check=True):
    argv = [BUILD / "bin/tpuslice", command, f"--log={directory}", *options]
    return subprocess.run(argv, capture_output=True, text=True, check=check)


def report(directory, *lines, since=0, until=1000, by="account"):
    (directory / "events.log").write_text("".join(lines))
    period = (f"--since={stamp(since)}", f"--until={stamp(until)}")
    found = json.loads(tpuslice(directory, "report", *period, f"--by={by}", "--json").stdout)
    assert sum(found["chip_seconds"].values()) == found["total_chip_seconds"]
    found["classes"] = {name: value for name, value in found["chip_seconds"].items() if value}
    return found


FIRST = {"job": 1, "user": "ada", "account": "a", "hosts": "t[9-10]", "start": 100}
SECOND = FIRST | {"hosts": "t[8,10]", "restart": 1, "start": 450, "after": "hardware"}
STORY = [
    census(0),
    line(100, "start", **FIRST),
    line(400, "fault", hosts="t9", cause="chip error"),
    state(400, "broken", "t9", cause="chip error"),
    line(401, "end", **FIRST, ready=120, end=400, cause="hardware"),
    line(410, "deform", **FIRST, ready=120, end=400, cause="hardware"),
    state(410, "kept", "t10", job=1, user="ada", account="a", cause="for a restart"),
    line(450, "restart", **SECOND),
    state(450, "idle_no_demand", "t10"),
    state(500, "maintenance", "t11"),
    line(800, "end", **SECOND, ready=480, end=800, hung=60, cause="hang"),
    state(800, "idle_jobs_wait", "t8,t10"),
    line(950, "gap", at=900),
    census(1000),
]
CLASSES = {
    "computing": 8 * 280 + 8 * 260,
    "forming": 8 * 20,
    "restarting": 8 * 30,
    "hung": 8 * 60,
    "idle_no_demand": 4 * (450 + 100 + 100 + 500),
    "idle_jobs_wait": 8 * 100,
    "kept": 4 * 50,
    "broken": 4 * 500,
    "maintenance": 4 * 400,
    "unknown": 16 * 100,
}


def test_each_second_is_in_one_class_and_a_fault_has_its_cost(tmp_path):
    found = report(tmp_path, *STORY)
    assert found["classes"] == CLASSES
    (team,) = (row for row in found["rows"] if row["account"] == "a")
    assert (team["chip_seconds"]["kept"], team["interrupts"]) == (200, 2)
    (host,) = found["hosts"]
    assert (host["host"], host["causes"], host["jobs_hit"]) == ("t9", {"chip error": 1}, 1)
    assert (host["jobs_lost_chip_seconds"], host["broken_chip_seconds"]) == (8 * 80, 2000)


def test_a_fault_in_an_attempts_first_second_has_hit_it(tmp_path):
    fault = line(100, "fault", hosts="t9", cause="chip error")
    end = line(100, "end", **FIRST, ready=100, end=100, cause="hardware")
    (host,) = report(tmp_path, census(0), line(100, "start", **FIRST), fault, end)["hosts"]
    assert host["jobs_hit"] == 1


def test_two_periods_add_up_to_the_whole(tmp_path):
    for cut in (110, 400, 405, 770):
        parts = [report(tmp_path, *STORY, **part) for part in ({"until": cut}, {"since": cut})]
        assert {name: sum(p["chip_seconds"][name] for p in parts) for name in CLASSES} == CLASSES
        assert sum(part["faults"] for part in parts) == 1


def test_late_repeated_and_damaged_lines_change_nothing(tmp_path):
    attempts = [each for each in STORY if "\tstart=" in each]
    others = [each for each in STORY if each not in attempts]
    junk = ["\0\0\n", "2023-13-45T99:00:00Z x: y\n", line(5, "start", hosts="t[0-99999999999]")]
    lines = [RELEASED_LINES, *others, *junk, *attempts, *attempts, "2023-11-14T22:1"]
    assert report(tmp_path, *lines)["classes"] == CLASSES
    crlf = [each.replace("\n", "\r\n") for each in STORY]
    assert report(tmp_path, *crlf)["classes"] == CLASSES


def test_an_attempt_with_no_end_lasts_until_a_census_leaves_it_out(tmp_path):
    job = FIRST | {"ready": 100}
    lines = [census(0), line(100, "start", **job), census(300), line(300, "running", **job)]
    assert report(tmp_path, *lines, census(600), census(1000))["classes"]["computing"] == 8 * 500


def test_time_before_the_log_is_unknown_and_the_inventory_may_change(tmp_path):
    lines = [census(200), census(600, "t[8-9]", 8), census(1000, "t[8-9]", 8)]
    assert report(tmp_path, *lines)["classes"] == {"unknown": 3200, "idle_no_demand": 6400 + 3200}


def test_a_log_of_the_first_release_opens_beside_older_files(tmp_path):
    lines = RELEASED_LINES.splitlines(keepends=True)
    names = ["events.log.20231114T220002Z", "events.log.1", "events.log"]
    for name, part in zip(names, (lines[:1], lines[1:3], lines[3:]), strict=True):
        (tmp_path / name).write_text("".join(part))
    os.utime(tmp_path / names[0], (T0, T0))

    def kinds(*options):
        output = tpuslice(tmp_path, "events", "--json", *options).stdout
        return [json.loads(each)["kind"] for each in output.splitlines()]

    assert kinds() == ["form", "drain", "interrupt", "deform", "note"]
    assert kinds("--job=12") == ["form", "interrupt", "deform"]
    assert kinds("--host=t9") == ["form", "drain"]
    assert kinds("--since=2023-11-14T22:10:01Z", "--until=2023-11-14T22:10:09Z") == kinds()[2:4]
    refused = tpuslice(tmp_path, "report", check=False)
    assert refused.returncode == 1 and "start tpuslice-watch" in refused.stderr


@pytest.mark.parametrize(
    "argv",
    [
        ["report", "--by=team"],
        ["report", "--html", "--csv"],
        ["report", "--since=soon"],
        ["report", "--since=now+1hour"],
        ["events", "--since=now", "--until=now-1hour"],
        ["events", "--kind=faults"],
    ],
)
def test_bad_usage_is_refused(tmp_path, argv):
    result = tpuslice(tmp_path, *argv, check=False)
    assert (result.returncode, result.stdout) == (2, "") and result.stderr
