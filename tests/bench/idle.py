"""Crowds of idle threads beside a busy neighbour: what they cost, and whether wakes are seen."""

import json
import os
import time

from harness import Case
from live import ask
from measure import cost, neighbour, repeated, program, row_of_ways, sample, spread, ways
from truth import seen


def idle(case: Case) -> None:
    neighbour(case)
    stats = case.dir / "stats.json"
    outputs: list[tuple[str, list[object]]] = [
        ("", []),
        (", with `--why`", ["--why"]),
        (", with `-o x.svg`", ["-o", case.dir / "x.svg"]),
        (", with the report", ["--format", "report"]),
    ]
    for what, threads, variants in [
        ("1,000 sleepers and a spinner", ["sleeper", 1000, "busy", 1], outputs),
        ("1,000 pool threads, of which 100 a second wake", ["pool", 1000, "feeder", 1], outputs[:1]),
        ("10,000 sleepers", ["sleeper", 10000], outputs[:1]),
    ]:
        target = case.start(program("workload.c"), *threads)
        target.wait_asleep(but=1)
        beside = ""
        if "busy" in threads:
            bare = [program("bare_stop.c"), max(map(int, os.listdir(f"/proc/{target.pid}/task"))), 300]
            shares = repeated(lambda: (run := cost(*bare, target.pid)).cpu * 100 / run.wall)
            beside = f"the bare loop with the process's clock {spread(shares)}"
        for variant, options in variants:
            figures = []
            for way in ways():
                command = ["-d", 10, *options, *way, "--stats", stats]
                runs, missed = [], 0
                for _ in range(1 if way else 3):
                    runs.append(sample(target.pid, *command))
                    missed = max(missed, json.loads(stats.read_text())["rounds_missed"])
                share = spread([100 * run.cpu / run.wall for run in runs], "%")
                figures.append(f"{share}; at most {missed} of 1,000 rounds missed")
            row_of_ways(f"Share of a core at 100 Hz, {what}{variant}", figures, "" if variant else beside)
        target.end()


def wakes(case: Case) -> None:
    neighbour(case)
    for what, threads, seconds in [
        ("400 jobs of 200 µs a second, for 1,000 pool threads", ["pool", 1000, "feeder", 4], 60),
        ("10 jobs of 30 ms a second, for the same", ["slow_pool", 1000, "slow_feeder", 1], 20),
        ("One thread among 1,000 sleepers, for 30 ms in 2.6 s", ["sleeper", 1000, "rare", 1], 20),
    ]:
        target = case.start(program("workload.c"), *threads)
        figures = []
        for way in ways():
            before, started = ask(target)[1], time.monotonic_ns()
            profile = case.profile("-p", target.pid, "-d", seconds, "--flush", "end", *way)
            truth = 100 * (ask(target)[1] - before) / (time.monotonic_ns() - started)
            figures.append(f"{seen(profile, 'part_1'):.2f}%, by the clock {truth:.2f}")
        row_of_ways(what, figures)
        target.end()
