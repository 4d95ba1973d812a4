"""Times `tpuslice report` on a made-up log of a 144-cube pod, and on one ten times as long.

The peer is awk, adding up one field of the same files. The log's writer keeps its own books, which
the report must match to the second.
"""

import argparse
import calendar
import heapq
import json
import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

from harness import BUILD

CUBES = 144
HOSTS = 16 * CUBES
MONTH = 30 * 86400
START = calendar.timegm((2026, 1, 5, 0, 0, 0))
FILE_BYTES = 8 << 20
TEAMS = ["pretrain", "vision", "speech", "rl", "evals", "interp"]
SHAPES = {1: "2x2x1", 2: "2x2x2", 4: "2x2x4", 8: "2x4x4", 16: "4x4x4", 64: "4x8x8", 256: "8x8x16"}
# Each lane of hosts runs one job after another: its size, how many lanes, and a job's mean seconds.
LANES = [(256, 4, 90000), (64, 10, 20000), (16, 24, 5000), (8, 12, 3000), (4, 16, 2200)]
LANES += [(2, 24, 1100), (1, 48, 560)]
CAUSES = ["chip error", "HBM error", "link error", "missing VM", "host check"]


def host_list(first: int, count: int) -> str:
    return f"tpu{first:04}" if count == 1 else f"tpu[{first:04}-{first + count - 1:04}]"


class Log:
    """Writes lines in the order of their times, into files as the product rotates them."""

    def __init__(self, directory: Path) -> None:
        self.count = 0
        self._directory = directory
        self._queue: list[tuple[int, int, str]] = []
        self._lines: list[str] = []
        self._size = 0

    def add(self, when: int, words: str, kind: str, fields: str) -> None:
        self.count += 1
        heapq.heappush(self._queue, (when, self.count, f"{words}\tv=1\tkind={kind}\t{fields}\n"))

    def write_until(self, until: float) -> None:
        while self._queue and self._queue[0][0] < until:
            when, _, text = heapq.heappop(self._queue)
            moment = time.gmtime(when)
            self._lines.append(time.strftime("%Y-%m-%dT%H:%M:%SZ ", moment) + text)
            self._size += len(self._lines[-1])
            if self._size >= FILE_BYTES:
                os.utime(
                    self.save(time.strftime("events.log.%Y%m%dT%H%M%SZ", moment)), (when, when)
                )

    def save(self, name: str) -> Path:
        (self._directory / name).write_text("".join(self._lines))
        self._lines, self._size = [], 0
        return self._directory / name


class Pod:
    def __init__(self, log: Log, until: int) -> None:
        self.books: Counter[str] = Counter()
        self._log = log
        self._until = until
        self._dice = random.Random(1)
        self._n_jobs = 0
        self._broken: dict[int, tuple[int, str]] = {}  # until when, and why
        self._demand = "idle_no_demand"

    def _state(self, when: int, hosts: str, name: str, cause: str = "") -> None:
        fields = (
            f"at={when}\thosts={hosts}\t{cause and f'cause={cause}' + chr(9)}class={name}\tchips=4"
        )
        self._log.add(when, f"watch: hosts without a job count as {name}", "state", fields)

    def take_census(self, when: int) -> None:
        self._demand = "idle_jobs_wait" if self._dice.random() < 0.6 else "idle_no_demand"
        self._log.add(when, "watch: the inventory", "census", f"at={when}\tchips={4 * HOSTS}")
        self._state(when, host_list(0, HOSTS), self._demand)
        self._broken = {host: out for host, out in self._broken.items() if out[0] > when}
        for host, (_, cause) in self._broken.items():
            self._state(when, host_list(host, 1), "broken", cause)

    def _break(self, host: int, when: int) -> int:
        name, cause = host_list(host, 1), self._dice.choice(CAUSES)
        back = when + self._dice.randint(600, 14400)
        words = f"watch: fault on {name}: tpuslice: {cause}"
        self._log.add(when, words, "fault", f"hosts={name}\tcause={cause}")
        self._state(when, name, "broken", cause)
        self._log.add(back, f"watch: {name} back in service", "return", f"hosts={name}")
        self._state(back, name, self._demand)
        self._broken[host] = (back, cause)
        self.books["faults"] += 1
        return back

    def run_job(self, first: int, size: int, mean: int, start: int) -> int:
        """Returns when the lane is free again."""
        dice = self._dice
        self._n_jobs += 1
        job, hosts, shape = f"job {self._n_jobs}", host_list(first, size), SHAPES[size]
        team = TEAMS[min(int(dice.expovariate(1.5 if size > 16 else 0.4)), len(TEAMS) - 1)]
        owner = f"user={team}{dice.randrange(30)}\taccount={team}\tname=run-{self._n_jobs}"
        after = ""
        for restart in range(4):
            ready = start + dice.randint(20, 60 + size)
            end = ready + 900 * (size > 8) + int(dice.expovariate(1 / mean)) + 1
            if end + 20000 > self._until:
                return self._until
            chance = (end - ready) * size / 1.2e7 if restart < 3 else 0
            cause = "hardware" if dice.random() < min(chance, 0.6) else "completed"
            cause = "hang" if size > 8 and restart < 3 and dice.random() < 0.05 else cause
            hung = 900 * (cause == "hang")
            begun = f"{owner}\thosts={hosts}\tshape={shape}\trestart={restart}\tstart={start}"
            ended = f"{begun}\tready={ready}\tend={end}\thung={hung}\tcause={cause}{after}"
            tag = f"ts1-lab-5c1e07aa-j{self._n_jobs}-r{restart}-s0"
            add = self._log.add
            add(start, f"watch: {job}: started attempt {restart}: {shape}", "start", begun + after)
            add(ready, f"prolog: {job}: formed {tag}: {shape} on {hosts}", "form", begun + after)
            add(end, f"watch: {job}: attempt {restart} ended: {cause}", "end", ended)
            add(end + 12, f"epilog: {job}: deformed {tag} in 12.0 s: {cause}", "deform", ended)
            self.books["restarting" if restart else "forming"] += 4 * size * (ready - start)
            self.books["computing"] += 4 * size * (end - hung - ready)
            self.books["hung"] += 4 * size * hung
            start, after = end + 12, f"\tafter={cause}"
            if cause == "hardware":
                start = self._break(first + int(dice.random() ** 3 * size), end)
            if cause == "completed":
                break
        at_night = (start - START) % 86400 < 7 * 3600 or (start - START) // 86400 % 7 > 4
        return start + int(dice.expovariate((3 if at_night else 25) / mean))


def write_log(directory: Path, seconds: int) -> tuple[int, Counter[str]]:
    log = Log(directory)
    pod = Pod(log, START + seconds)
    sizes = [(size, mean) for size, count, mean in LANES for _ in range(count)]
    lanes = [(START, sum(each for each, _ in sizes[:n]), *lane) for n, lane in enumerate(sizes)]
    for census in range(START, START + seconds, 6 * 3600):
        pod.take_census(census)
        while lanes[0][0] < census + 6 * 3600:
            free, first, size, mean = lanes[0]
            heapq.heapreplace(lanes, (pod.run_job(first, size, mean, free), first, size, mean))
        log.write_until(census)
    pod.take_census(START + seconds)
    log.write_until(float("inf"))
    log.save("events.log")
    return log.count, pod.books


def measure(*argv: object) -> tuple[float, float, float, bytes]:
    """The best of three: seconds on the clock and of CPU, megabytes, and the output."""
    runs = []
    for _ in range(3):
        started = time.monotonic()
        # A child's peak would include this process's own; time's child starts small.
        command = ["/usr/bin/time", "--format=%U %S %M", *map(str, argv)]
        result = subprocess.run(command, capture_output=True, check=True)
        user, system, kilobytes = map(float, result.stderr.split())
        runs.append((user + system, time.monotonic() - started, kilobytes / 1000, result.stdout))
    return min(run[1] for run in runs), min(runs)[0], min(runs)[2], runs[0][3]


def report(directory: Path, seconds: int) -> list[object]:
    since, until = (time.strftime("%FT%TZ", time.gmtime(t)) for t in (START, START + seconds))
    period = [f"--since={since}", f"--until={until}"]
    return [BUILD / "bin/tpuslice", "report", f"--log={directory}", *period]


def bench(months: int) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        n_events, books = write_log(directory, months * MONTH)
        wall, cpu, megabytes, output = measure(*report(directory, months * MONTH), "--json")
        files = sorted(directory.iterdir())
        _, peer, _, _ = measure("awk", "-F\t", "{ n[$3]++ } END { print length(n) }", *files)
    found = json.loads(output)
    figures = found["chip_seconds"] | {"faults": found["faults"]}
    assert {key: figures[key] for key in books} == books, (figures, books)
    assert sum(found["chip_seconds"].values()) == 4 * HOSTS * months * MONTH
    print(
        f"{months:6}  {n_events:10,}  {wall:7.2f}  {cpu:5.2f}  {megabytes:5.0f}  {cpu / peer:9.2f}",
        flush=True,
    )
    return cpu, megabytes


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--months", type=int, default=10, help="of the longer log")
    parser.add_argument("--html", type=Path, metavar="FILE", help="only write a week's page")
    arguments = parser.parse_args()
    if arguments.html:
        with tempfile.TemporaryDirectory() as name:
            write_log(Path(name), 14 * 86400)
            command = [*map(str, report(Path(name), 7 * 86400)), "--html"]
            arguments.html.write_bytes(subprocess.check_output(command))
        return
    print("months      events  seconds    CPU     MB  CPU / awk")
    short, long = bench(1), bench(arguments.months)
    cpu, memory = long[0] / short[0], long[1] / short[1]
    print(f"the longer takes {cpu:.1f} times the CPU, and {memory:.1f} times the memory")


if __name__ == "__main__":
    main()
