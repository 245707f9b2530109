"""Whether the profile is true: shares against the target's own clock, with perf's beside them."""

import collections
import os
import re
import time
from pathlib import Path

from harness import Case, Process, Profile, build
from live import ask
from measure import perf_stacks, perf_works, program, row, row_of_ways, ways
from servers import Redis

CALLS = {"read", "write", "writev", "epoll_wait", "epoll_ctl", "open", "open64", "close", "getpid"}


def timed(case: Case, target: Process, *options: object) -> tuple[Profile, list[float]]:
    """A profile, and the percentage of its time that the target says each part took."""
    before, started = ask(target), time.monotonic_ns()
    profile = case.profile("-p", target.pid, *options)
    after, took = ask(target), time.monotonic_ns() - started
    return profile, [100 * (end - start) / took for start, end in zip(before, after)][1:]


def seen(profile: Profile, function: str) -> float:
    return 100 * profile.count(function) / profile.stats["rounds"]


def listed(shares: list[float], digits: int = 1) -> str:
    return ", ".join(f"{share:.{digits}f}" for share in shares)


def perf_shares(case: Case, pid: int, functions: list[str]) -> list[float]:
    """Of running time, by the innermost frame."""
    stacks = perf_stacks(case, pid, 1.5)
    return [
        100 * sum(n for s, n in stacks.items() if s[1] == name) / stacks.total()
        for name in functions
    ]


def cycle(case: Case) -> None:
    target = case.start(program("workload.c"), "cycle", 1)
    figures = []
    for way in ways():
        profile, truth = timed(case, target, "-n", 3000, *way)
        ours = [seen(profile, "part_1"), seen(profile, "part_2")]
        figures.append(f"{listed([*ours, 100 - sum(ours)])}%")
    beside = f"clock {listed([*truth[:2], 100 - sum(truth)])}"
    if perf_works():
        beside += (
            f"; perf {listed(perf_shares(case, target.pid, ['part_1', 'part_2']))} of running time"
        )
    row_of_ways("Work, work and sleep in a 10 ms cycle, at 100 Hz", figures, beside)


def queue(case: Case) -> None:
    """The cycle waits for its CPU both after it wakes and after it is preempted."""
    one_cpu = ["taskset", "-c", max(os.sched_getaffinity(0))]
    target = case.start(*one_cpu, program("workload.c"), "cycle", 1, "busy", 1)
    figures = []
    for way in ways():
        profile, truth = timed(case, target, "-n", 3000, "-F", 200, *way)
        ours = [seen(profile, "part_1"), seen(profile, "part_2")]
        figures.append(f"{listed(ours)}%, by the clock {listed(truth[:2])}")
    row_of_ways("The work of that cycle, on one CPU with a spinner", figures)


def equal(case: Case) -> None:
    target = case.start(program("workload.c"), "busy", 40)

    def extremes(counts: collections.Counter[str]) -> str:
        shares = [100 * count / counts.total() for count in counts.values()]
        return f"{min(shares):.2f} to {max(shares):.2f}"

    figures = []
    for way in ways():
        ours: collections.Counter[str] = collections.Counter()
        profile = case.profile("-p", target.pid, "-n", 300, "--by", "tid", "--on-cpu", *way)
        for stack, count in profile.stacks.items():
            ours[stack[0]] += count
        figures.append(f"{extremes(ours)}%")
    perf: collections.Counter[str] = collections.Counter()
    for stack, count in perf_stacks(case, target.pid, 3).items() if perf_works() else []:
        perf[stack[0]] += count
    row_of_ways(
        "Share of each of 40 equal threads",
        figures,
        "due 2.50" + (f"; perf {extremes(perf)}" if perf else ""),
    )


def calls(case: Case) -> None:
    for threads in 1, 8:
        ours: list[list[float]] = [[] for _ in ways()]
        truth, perf = [], []
        for gap in 5, 20, 100:
            target = case.start(build("chatty.c"), gap, threads)
            truth.append(100 * float(target.line()))
            for shares, way in zip(ours, ways()):
                profile = case.profile("-p", target.pid, "-d", 3, "-F", 500, *way)
                shares.append(100 * profile.share("compute"))
            perf += perf_shares(case, target.pid, ["compute"]) if perf_works() else []
            target.end()
        what = (
            f"Computing between calls every 5, 20 and 100 µs, {threads} thread{'s' * (threads > 1)}"
        )
        row_of_ways(
            what,
            [f"{listed(shares)}%" for shares in ours],
            f"clock {listed(truth)}" + (f"; perf {listed(perf)}" if perf else ""),
        )


def ladder(case: Case) -> None:
    target = case.start(program("workload.c"), "ladder", 1)
    runs = [timed(case, target, "-n", 5000, "-F", 1000, *way) for way in ways()]
    names = [f"part_{n}" for n in range(1, 11)]
    beside = f"clock {listed(runs[0][1])}"
    if perf_works():
        beside += f"; perf {listed(perf_shares(case, target.pid, names))}"
    row_of_ways(
        "Ten functions at 1:2:…:10, 5,000 rounds",
        [f"{listed([seen(profile, name) for name in names])}%" for profile, _ in runs],
        beside,
    )


def waker(case: Case) -> None:
    for what, busy in ("an idle", 0), ("a full", 2):
        target = case.start(program("workload.c"), "waker", 1, "sleeper", 100, "busy", busy)
        # On a full machine a stop sends it to the back of the queue, which its own clock counts.
        before, started = ask(target)[1], time.monotonic_ns()
        time.sleep(2)
        alone = 100 * (ask(target)[1] - before) / (time.monotonic_ns() - started)
        runs = [timed(case, target, "-n", 10000, "-F", 1000, *way) for way in ways()]
        meanwhile = listed([truth[0] for _, truth in runs], 2)
        error = (alone * 100 / 10000) ** 0.5
        row_of_ways(
            f"A thread that wakes rarely for 200 µs, on {what} machine",
            [f"{seen(profile, 'part_1'):.2f}%" for profile, _ in runs],
            f"clock {alone:.2f} alone, {meanwhile} meanwhile; the sampling error is {error:.2f}",
        )
        target.end()


def children(case: Case) -> None:
    figures = []
    for way in ways():
        profile = case.profile("-F", 500, *way, "--", build("brood.c"), 1000, 5000)
        rate = profile.stats["rounds"] / profile.stats["elapsed_seconds"]
        worked = float(profile.stderr.splitlines()[0])
        figures.append(f"{100 * profile.count('child_work') / rate / worked:.1f}%")
    row_of_ways("1,000 children of 5 ms: the part of their work that is seen", figures, "100 is due")


def plain_name(frame: str) -> str:
    """The same for both tools: perf prefers other aliases, and has no name for stripped code."""
    if "+0x" in frame or frame == "[unknown]":
        return "(unnamed)"
    return re.sub(r"^_*(GI_+)?(libc_|vdso_)?|@.*", "", frame)


def redis(case: Case) -> None:
    server = Redis(case)
    pid = server.process.pid

    def awake_ns() -> int:
        return sum(map(int, Path(f"/proc/{pid}/schedstat").read_text().split()[:2]))

    for what, options in [
        ("pipelined", ["-P", 16]),
        ("not pipelined", []),
        ("one request in flight", ["-c", 1]),
    ]:
        client = server.load(*options)
        time.sleep(0.5)
        asleep, accounted, runs = [], [], []
        for way in ways():
            before, started = awake_ns(), time.monotonic_ns()
            profile = case.profile("-p", pid, "-t", pid, "-d", 6, "-F", 500, "--by", "state", *way)
            accounted.append(100 - 100 * (awake_ns() - before) / (time.monotonic_ns() - started))
            asleep.append(f"{seen(profile, 'sleeping'):.1f}%")
            runs.append(collections.Counter[str]())
            for stack, count in profile.stacks.items():
                runs[-1][plain_name(stack[-1])] += count if stack[0] == "running" else 0
        row_of_ways(f"redis, {what}: asleep", asleep, f"kernel's accounting {listed(accounted)}")

        perf: collections.Counter[str] = collections.Counter()
        for stack, count in perf_stacks(case, pid, 3).items() if perf_works() else []:
            user = [frame for frame in stack[1:] if not frame.endswith("_[k]")]
            perf[plain_name(user[0]) if user else "(unnamed)"] += count
        client.end()
        if not perf:
            continue

        def share(counts: collections.Counter[str], *names: str) -> float:
            return 100 * sum(counts[name] for name in names) / counts.total()

        row_of_ways(
            f"redis, {what}: running time in calls",
            [f"{share(ours, *CALLS):.1f}%" for ours in runs],
            f"perf {share(perf, *CALLS):.1f}",
        )
        hottest = [name for name, _ in perf.most_common(10)]
        figures = []
        for ours in runs:
            shared = len({name for name, _ in ours.most_common(10)} & set(hottest))
            gap, name = max((abs(share(ours, name) - share(perf, name)), name) for name in hottest)
            figures.append(f"{shared} among ours; the largest gap is {gap:.1f} points, in {name}")
        row_of_ways(f"redis, {what}: perf's ten hottest functions", figures)
