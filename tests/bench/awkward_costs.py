"""The longest that an awkward target waits, by its own clock, and how often a writer is repaired."""

import os
import subprocess
import sys
import time

from awkward import Mount, plugins
from harness import STACKSNAP, Case, Process, build
from live import ask
from measure import REPEATS, cost, number, row, spread

SECONDS = 3


def longest_wait(case: Case, what: str, target: Process, *args: object) -> None:
    """Runs stacksnap, and then leaves the target alone for as long, by turns."""
    felt, alone, reported = [], [], []
    for _ in range(REPEATS):
        ask(target)
        started = time.monotonic()
        stats = case.profile(*args, stdout=subprocess.DEVNULL).stats
        felt.append(ask(target)[-1] / 1000)
        reported.append(stats["longest_wait_us"] / 1000)
        time.sleep(time.monotonic() - started)
        alone.append(ask(target)[-1] / 1000)
    row(what, spread(felt, " ms"), f"alone {spread(alone)}; our summary {spread(reported)}")


def canary(case: Case, *args: object) -> Process:
    return case.start(build("canary.c", "-ldl"), *args)


def fibers(case: Case) -> None:
    padding = case.dir / "padding.s"
    with padding.open("w") as file:
        print('.section .note.GNU-stack,"",@progbits\n.text', file=file)
        for index in range(400_000):
            name = f"_ZN6server7handler11serve{index:06}Ev"
            print(f".globl {name}\n.type {name},@function\n{name}: ret\n.size {name},1", file=file)
    program = build("fibers.c", padding)

    def peak(target: Process) -> float:
        return cost(STACKSNAP, "-p", target.pid, "-d", SECONDS).peak_mb

    symbols = peak(shallow := case.start(program, 1, 1, "spin", "home"))
    shallow.end()
    for count in 1, 32:
        target = case.start(program, count, 40, "spin")
        what = f"Longest gap with fibers 40 KB deep and 400,000 symbols: {count} spinning"
        longest_wait(case, what, target, "-p", target.pid, "-d", SECONDS)
        row("Our peak memory there", f"{number(peak(target))} MB", f"with no fiber {number(symbols)}")
        target.end()
    program.unlink()

    target = case.start(build("fibers.c"), 64, 3000, "spin")
    longest_wait(case, "Longest gap in a dump of 64 fibers, 3 MB deep", target, target.pid)


def tables(case: Case) -> None:
    for kind, count in ("sockets", 20000), ("locks", 50000), ("descriptors", 100000), ("deadlocks", 255):
        target = canary(case, kind, count)
        for option in "--why", "--format=jsonl":
            what = f"Longest signal beside {count:,} {kind}, with {option}"
            longest_wait(case, what, target, "-p", target.pid, "-d", SECONDS, option)
        target.end()


def tree(case: Case) -> None:
    target = canary(case, "children", 2000)
    what = "Longest signal of the parent of 2,000 children, with --tree"
    longest_wait(case, what, target, "-p", target.pid, "--tree", "-d", SECONDS)


def mappings(case: Case) -> None:
    target = canary(case, "mappings", 60000, *plugins())
    what = "Longest signal beside 60,000 mappings, as plug-ins come and go"
    longest_wait(case, what, target, "-p", target.pid, "-d", SECONDS)


def mount(case: Case) -> None:
    silent = Mount(case, build("canary.c", "-ldl"))
    remote = case.start(silent.path / "canary", "none", 0)
    ask(remote)
    healthy = canary(case, "none", 0)
    silent.hang()
    args = "-p", f"{remote.pid},{healthy.pid}", "-d", SECONDS
    longest_wait(case, "Longest signal beside a program on a silent mount", healthy, *args)
    row(f"The length of that run of {SECONDS} s", f"{number(cost(STACKSNAP, *args).wall)} s")


def repairs(case: Case) -> None:
    for size in 200_000, 4_000_000:
        script = f"import os\nwhile True: assert os.write(1, bytes({size})) == {size}"
        writer = case.spawn(sys.executable, "-c", script)
        reader = case.spawn("cat", stdin=writer.stdout, stdout=subprocess.DEVNULL)
        counts = []
        for hertz in 100, 1000:
            stats = case.profile("-p", writer.pid, "-d", 10, "-F", hertz, "-o", os.devnull).stats
            counts.append(f"{stats['calls_finished']} at {hertz:,} Hz")
        whole = "every write was whole" if writer.poll() is None else "A WRITE WAS SHORT"
        row(f"Repairs in 10 s of writes of {size:,} bytes to a pipe", "; ".join(counts), whole)
        writer.end()
        reader.end()
