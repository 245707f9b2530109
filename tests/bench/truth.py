"""Whether the profile is true: shares against the target's own clock, with perf's beside them."""

import collections
import re
import time
from pathlib import Path

from harness import Case, Process, Profile, build
from live import ask
from measure import perf_stacks, perf_works, program, row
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
    profile, truth = timed(case, target, "-n", 3000)
    ours = [seen(profile, "part_1"), seen(profile, "part_2")]
    beside = f"clock {listed([*truth[:2], 100 - sum(truth)])}"
    if perf_works():
        beside += (
            f"; perf {listed(perf_shares(case, target.pid, ['part_1', 'part_2']))} of running time"
        )
    row(
        "Work, work and sleep in a 10 ms cycle, at 100 Hz",
        f"{listed([*ours, 100 - sum(ours)])}%",
        beside,
    )


def equal(case: Case) -> None:
    target = case.start(program("workload.c"), "busy", 40)

    def extremes(counts: collections.Counter[str]) -> str:
        shares = [100 * count / counts.total() for count in counts.values()]
        return f"{min(shares):.2f} to {max(shares):.2f}"

    ours: collections.Counter[str] = collections.Counter()
    for stack, count in case.profile(
        "-p", target.pid, "-n", 300, "--by", "tid", "--on-cpu"
    ).stacks.items():
        ours[stack[0]] += count
    perf: collections.Counter[str] = collections.Counter()
    for stack, count in perf_stacks(case, target.pid, 3).items() if perf_works() else []:
        perf[stack[0]] += count
    row(
        "Share of each of 40 equal threads",
        f"{extremes(ours)}%",
        "due 2.50" + (f"; perf {extremes(perf)}" if perf else ""),
    )


def calls(case: Case) -> None:
    for threads in 1, 8:
        ours, truth, perf = [], [], []
        for gap in 5, 20, 100:
            target = case.start(build("chatty.c"), gap, threads)
            truth.append(100 * float(target.line()))
            ours.append(100 * case.profile("-p", target.pid, "-d", 3, "-F", 500).share("compute"))
            perf += perf_shares(case, target.pid, ["compute"]) if perf_works() else []
            target.end()
        what = (
            f"Computing between calls every 5, 20 and 100 µs, {threads} thread{'s' * (threads > 1)}"
        )
        row(
            what,
            f"{listed(ours)}%",
            f"clock {listed(truth)}" + (f"; perf {listed(perf)}" if perf else ""),
        )


def ladder(case: Case) -> None:
    target = case.start(program("workload.c"), "ladder", 1)
    profile, truth = timed(case, target, "-n", 5000, "-F", 1000)
    names = [f"part_{n}" for n in range(1, 11)]
    beside = f"clock {listed(truth)}"
    if perf_works():
        beside += f"; perf {listed(perf_shares(case, target.pid, names))}"
    row(
        "Ten functions at 1:2:…:10, 5,000 rounds",
        f"{listed([seen(profile, name) for name in names])}%",
        beside,
    )


def waker(case: Case) -> None:
    for what, busy in ("an idle", 0), ("a full", 2):
        target = case.start(program("workload.c"), "waker", 1, "sleeper", 100, "busy", busy)
        # On a full machine a stop sends it to the back of the queue, which its own clock counts.
        before, started = ask(target)[1], time.monotonic_ns()
        time.sleep(2)
        alone = 100 * (ask(target)[1] - before) / (time.monotonic_ns() - started)
        profile, truth = timed(case, target, "-n", 10000, "-F", 1000)
        error = (truth[0] * 100 / 10000) ** 0.5
        beside = (
            f"clock {alone:.2f} alone, {truth[0]:.2f} meanwhile; the sampling error is {error:.2f}"
        )
        row(
            f"A thread that wakes rarely for 200 µs, on {what} machine",
            f"{seen(profile, 'part_1'):.2f}%",
            beside,
        )
        target.end()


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
        before, started = awake_ns(), time.monotonic_ns()
        profile = case.profile("-p", pid, "-t", pid, "-d", 6, "-F", 500, "--by", "state")
        asleep = 100 - 100 * (awake_ns() - before) / (time.monotonic_ns() - started)
        row(
            f"redis, {what}: asleep",
            f"{seen(profile, 'sleeping'):.1f}%",
            f"kernel's accounting {asleep:.1f}",
        )

        ours: collections.Counter[str] = collections.Counter()
        for stack, count in profile.stacks.items():
            ours[plain_name(stack[-1])] += count if stack[0] == "running" else 0
        perf: collections.Counter[str] = collections.Counter()
        for stack, count in perf_stacks(case, pid, 3).items() if perf_works() else []:
            user = [frame for frame in stack[1:] if not frame.endswith("_[k]")]
            perf[plain_name(user[0]) if user else "(unnamed)"] += count
        client.end()
        if not perf:
            continue

        def share(counts: collections.Counter[str], *names: str) -> float:
            return 100 * sum(counts[name] for name in names) / counts.total()

        row(
            f"redis, {what}: running time in calls",
            f"{share(ours, *CALLS):.1f}%",
            f"perf {share(perf, *CALLS):.1f}",
        )
        hottest = [name for name, _ in perf.most_common(10)]
        shared = len({name for name, _ in ours.most_common(10)} & set(hottest))
        gap, name = max((abs(share(ours, name) - share(perf, name)), name) for name in hottest)
        row(
            f"redis, {what}: perf's ten hottest functions",
            f"{shared} among ours",
            f"the largest gap is {gap:.1f} points, in {name}",
        )
