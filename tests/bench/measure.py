"""What the benchmarks share: running a tool, and printing a row of medians."""

import collections
import dataclasses
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from harness import STACKSNAP, Case, Process, build

HERE = Path(__file__).resolve().parent
REPEATS = 3


def program(source: str) -> Path:
    return build(HERE / source)


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, then the least and the greatest; of many values, the quartiles instead."""
    if len(values) == 1:
        return f"{number(values[0])}{unit}"
    low, high = min(values), max(values)
    if len(values) > 8:
        low, _, high = statistics.quantiles(values)
    return f"{number(statistics.median(values))}{unit} ({number(low)} to {number(high)})"


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def row(what: str, ours: str, beside: str = "", by_perf: str = "") -> None:
    print(f"| {what} | {ours} | {by_perf} | {beside} |", flush=True)


def repeated(measure: Callable[[], float], times: int = REPEATS) -> list[float]:
    return [measure() for _ in range(times)]


@dataclasses.dataclass
class Cost:
    wall: float
    cpu: float
    peak_mb: float


def cost(*command: object) -> Cost:
    """Runs a command to its end, with its output thrown away."""
    started = time.monotonic()
    child = Process(
        *command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    assert child.returncode == 0, f"{command} failed"
    wall = time.monotonic() - started
    return Cost(wall, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def sample(pid: int, *options: object) -> Cost:
    return cost(STACKSNAP, "-p", pid, *options)


def stack_dumpers(pid: int) -> dict[str, list[object]]:
    """The peers that print stacks once, and so sample by being run in a loop."""
    commands: dict[str, list[object]] = {
        "eu-stack": ["eu-stack", "-p", pid],
        "gdb": ["gdb", "-nx", "-batch", "-p", pid, "-ex", "thread apply all bt"],
        "pstack": ["pstack", pid],
    }
    return {name: command for name, command in commands.items() if shutil.which(name)}


def perf_works() -> bool:
    probe = ["perf", "record", "-e", "cpu-clock", "-o", os.devnull, "true"]
    return bool(shutil.which("perf")) and subprocess.run(probe, capture_output=True).returncode == 0


def ways() -> list[list[str]]:
    """The options for each way to capture that is allowed here."""
    allowed = subprocess.run([STACKSNAP, "--perf", "--", "true"], capture_output=True).returncode == 0
    return [[], ["--perf"]] if allowed else [[]]


def row_of_ways(what: str, figures: Sequence[str], beside: str = "") -> None:
    row(what, figures[0], beside, *figures[1:])


def neighbour(case: Case) -> Process:
    """Another program, which keeps a CPU busy."""
    return case.start(build("crowd.c"), 0, 1)


def perf_record(case: Case, pid: int | str, seconds: float, hertz: int, unwind: str) -> list[object]:
    options = ["-N", "-B", "-e", "cpu-clock", "-F", hertz, "--call-graph", unwind, "-p", pid]
    return ["perf", "record", *options, "-o", case.dir / "perf.data", "sleep", seconds]


def perf_stacks(case: Case, pid: int, seconds: float) -> collections.Counter[tuple[str, ...]]:
    """Each sample's thread id, then its frames from the innermost; the kernel's end in _[k]."""
    cost(*perf_record(case, pid, seconds, 1999, "fp"))
    script = ["perf", "script", "-i", case.dir / "perf.data", "-F", "tid,ip,sym"]
    stacks: collections.Counter[tuple[str, ...]] = collections.Counter()
    for block in subprocess.run(script, capture_output=True, text=True).stdout.split("\n\n"):
        frames = re.findall(r"^\s+([0-9a-f]+) (\S+)", block.strip(), re.M)
        names = [name + ("_[k]" if len(address) == 16 else "") for address, name in frames]
        if names:
            stacks[(block.split()[0], *names)] += 1
    return stacks
