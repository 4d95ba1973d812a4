"""Reads the manual's transcripts, and holds what a sandbox prints against them."""

import re
from dataclasses import dataclass
from pathlib import Path

from tpuslice_sandbox import SandboxError
from tpuslice_sandbox.waiting import wait_until

from .sandbox import Sandbox

# These change nothing, and so are asked again until the cluster has got that far.
_ASKS = re.compile(
    r"(cat|grep|sinfo|squeue|tpuslice (status|map|why|history|events|report|members))( |$)"
)
# Times, shares and process ids differ between runs.
_VARIES = re.compile(
    r"\d{4}-\d\d-\d\dT[\d:]+Z?|(?:\d+:)+\d\d|\d+\.\d+%?|(?<=  )0(?= +\d+\.\d+%)"
    r"|(?<=timelimit=)\d+|\d+m\b|\d+ (?:minutes?|s)\b"
)


@dataclass(frozen=True)
class Exchange:
    command: str
    output: str  # in which "..." stands for any text

    def matches(self, printed: str) -> bool:
        def squeezed(text: str) -> str:
            return re.sub(r"\s+", "", _VARIES.sub("#", text))

        pattern = ".*".join(re.escape(squeezed(part)) for part in self.output.split("..."))
        return bool(re.fullmatch(pattern, squeezed(printed)))


def exchanges(page: Path) -> list[Exchange]:
    found = []
    for block in re.findall(r"(?ms)^```(?:console)?\n(\$ .*?)^```", page.read_text()):
        for exchange in re.split(r"(?m)^\$ ", block.replace("\\\n", ""))[1:]:
            command, _, output = exchange.partition("\n")
            found.append(Exchange(command, output))
    return found


def replay(sandbox: Sandbox, exchange: Exchange) -> None:
    printed = ""

    def is_as_shown() -> bool:
        nonlocal printed
        line = f"exec 2>&1; {exchange.command}"
        printed = sandbox.run("bash", "-c", line, check=False, env={"COLUMNS": "80"}).stdout
        return exchange.matches(printed)

    try:
        if _ASKS.match(exchange.command):
            wait_until(is_as_shown, "the manual's output")
        elif not is_as_shown():
            raise SandboxError("that is not the manual's output")
    except SandboxError as error:
        raise SandboxError(f"$ {exchange.command}\n{printed}\n{error}") from None
