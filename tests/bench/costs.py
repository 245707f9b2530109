"""What sampling costs: the target's pause and throughput, and our own CPU and memory."""

import json
import os
import shutil
import signal
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, STACKSNAP, Case, Process, build, need, state, status, wait_for
from live import ask, sampler_of
from measure import REPEATS, cost, number, perf_record, perf_works, program, repeated, row, sample
from measure import HERE, neighbour, row_of_ways, spread, stack_dumpers, ways
from servers import Postgres, Redis
from triage import family


def crowd(case: Case, sleepers: int, spinners: int, frames: int = 0) -> Process:
    target = case.start(build("crowd.c"), sleepers, spinners, frames)
    target.wait_asleep(but=spinners)
    return target


def pause(case: Case) -> None:
    def felt(target: Process, *command: object) -> list[float]:
        ask(target)
        cost(*command)
        return sorted(ns / 1000 for ns in ask(target))

    def figures(runs: list[list[float]]) -> str:
        everything = sorted(sum(runs, []))
        medians = [statistics.median(run) for run in runs]
        return f"{spread(medians, ' µs')}, p99 {number(everything[len(everything) * 99 // 100])}"

    neighbour(case)
    for what, frames, calls in [
        ("Pause of a running thread, beside 1,000 sleepers", 1, 0),
        ("The same with 200 frames", 200, 0),
        ("The same, stopped from its own CPU", 1, 1),
    ]:
        target = case.start(program("pauses.c"), 1000, frames, calls)
        target.wait_asleep(but=1)
        ours, limit, local = [], [], []
        for _ in range(REPEATS):
            ours.append(felt(target, STACKSNAP, "-p", target.pid, "-n", 250))
            limit.append(felt(target, program("bare_stop.c"), target.pid, 250))
            if calls:
                local.append(felt(target, program("bare_stop.c"), target.pid, 150, "local"))
        beside = [f"limit {figures(limit)}"]
        beside += [f"the bare loop from that CPU {figures(local)}"] if calls else []
        row(what, figures(ours), "; ".join(beside))
        if frames == 1:
            looks = {"": [STACKSNAP, "-p", target.pid, "-n", 1], **stack_dumpers(target.pid)}
            once = [
                f"{name} {spread(repeated(lambda: sum(felt(target, *command)), 7), ' µs')}".strip()
                for name, command in looks.items()
            ]
            row("The same in one look, by a run of its own", once[0], "; ".join(once[1:]))
        target.end()


def cpu(case: Case) -> None:
    target = crowd(case, 1000, 1)
    pid = target.pid
    peers = stack_dumpers(pid)
    spinner = max(map(int, os.listdir(f"/proc/{pid}/task")))
    other = neighbour(case)
    once = [
        f"{name} {spread(repeated(lambda: cost(*command).cpu * 1000))}"
        for name, command in peers.items()
    ]
    ours = repeated(lambda: sample(pid, "-n", 1).cpu * 1000)
    what = "CPU of one look at 1,000 sleepers and a spinner, by a run of its own"
    row(what, spread(ours, " ms"), "; ".join(once))

    rounds = [repeated(lambda: sample(pid, "-n", 200, *way).cpu / 200 * 1000) for way in ways()]
    bare = repeated(lambda: cost(program("bare_stop.c"), spinner, 100).cpu * 10)
    beside = [f"limit {spread(bare)}"]
    if perf_works():
        perf = repeated(lambda: cost(*perf_record(case, pid, 2, 100, "dwarf")).cpu / 200 * 1000)
        beside.append(f"perf {spread(perf)}, without sleepers or unwinding")
    figures = [spread(each, " ms") for each in rounds]
    row_of_ways("CPU per round over 200 rounds", figures, "; ".join(beside))

    dump = repeated(lambda: cost(STACKSNAP, pid).wall * 1000)
    eu_stack = repeated(lambda: cost(*peers["eu-stack"]).wall * 1000) if "eu-stack" in peers else []
    row(
        "Time for one dump of those 1,000 threads",
        spread(dump, " ms"),
        f"eu-stack {spread(eu_stack)}" if eu_stack else "",
    )
    target.end()

    def share(server: int) -> list[str]:
        runs = [[sample(server, "-d", 3, *way) for _ in range(REPEATS)] for way in ways()]
        return [spread([100 * run.cpu / run.wall for run in each], "%") for each in runs]

    server = case.start(program("workload.c"), "server", 20)
    reads = [cost(program("bare_peek.c"), server.pid, 200) for _ in range(REPEATS)]
    what = "Share of a core at 100 Hz, 20 threads that each wake 50 times a second"
    row_of_ways(
        what,
        share(server.pid),
        f"the reads of /proc alone {spread([100 * run.cpu / run.wall for run in reads])}",
    )
    server.end()
    other.end()
    redis = Redis(case)
    redis.load()
    row_of_ways("The same for redis under load", share(redis.process.pid))


def lost_throughput(case: Case, progress: Callable[[], int], pairs: int, *args: object) -> str:
    """In short windows by turns, with stacksnap suspended in every other, so that drift cancels."""
    run = case.spawn(STACKSNAP, "-q", "-o", os.devnull, *args, preexec_fn=os.setpgrp)

    def switch(sampling: bool) -> None:
        run.send_signal(signal.SIGCONT if sampling else signal.SIGTSTP)
        wait_for(lambda: (state(run.pid) == "T") != sampling, "stacksnap")

    return loss_by_turns(run, switch, progress, pairs)


def lost_to_perf(case: Case, progress: Callable[[], int], pairs: int, *pids: int) -> str:
    if not perf_works():
        return ""
    os.mkfifo(control := case.dir / f"control-{pids[0]}")
    command = perf_record(case, ",".join(map(str, pids)), 0, 100, "dwarf")[:-2]
    run = case.spawn(*command, "-q", "--control", f"fifo:{control}", stderr=subprocess.DEVNULL)
    with control.open("w", buffering=1) as pipe:

        def switch(sampling: bool) -> None:
            print("enable" if sampling else "disable", file=pipe)

        return f"perf record {loss_by_turns(run, switch, progress, pairs)}"


def loss_by_turns(
    run: Process, switch: Callable[[bool], None], progress: Callable[[], int], pairs: int
) -> str:
    def rate(sampling: bool) -> float:
        switch(sampling)
        # Attaching again is no part of the steady cost.
        time.sleep(0.1 if sampling else 0.03)
        before, started = progress(), time.monotonic()
        time.sleep(0.1)
        return (progress() - before) / (time.monotonic() - started)

    time.sleep(1)
    rates = [rate(window % 2 == 1) for window in range(2 * pairs + 1)]
    run.end()
    losses = [100 - 200 * rates[i] / (rates[i - 1] + rates[i + 1]) for i in range(1, 2 * pairs, 2)]
    low, median, high = statistics.quantiles(losses)
    # The median's standard error, from the quartiles, which a stall of the host does not move.
    return f"{median:.1f}% ± {0.93 * (high - low) / pairs**0.5:.1f}"


def packets() -> int:
    return int(Path("/sys/class/net/lo/statistics/rx_packets").read_text())


def postgres(case: Case) -> None:
    server = Postgres(case)
    server.load("-S", "-c", 4)
    options = ["-p", server.process.pid, "--tree"]
    losses = [lost_throughput(case, packets, 250, *options, *way) for way in ways()]
    beside = lost_to_perf(case, packets, 250, *family(server.process.pid))
    row_of_ways("Throughput lost by postgres under pgbench", losses, beside)


def throughput(case: Case) -> None:
    redis = Redis(case)
    client = redis.load()
    losses = [lost_throughput(case, packets, 100, "-p", redis.process.pid, *way) for way in ways()]
    row_of_ways("Throughput lost by redis at 100 Hz", losses, lost_to_perf(case, packets, 100, redis.process.pid))
    client.end()

    for threads in 40, 500:
        busy = case.start(program("workload.c"), "busy", threads)
        if threads == 40:
            losses = [lost_throughput(case, lambda: ask(busy)[0], 100, "-p", busy.pid, *way) for way in ways()]
            row_of_ways("Throughput lost by 40 busy threads", losses)
        stats = case.profile("-p", busy.pid, "-d", 10, "-o", os.devnull).stats
        row(
            f"{threads} busy threads: rounds missed; rate of each; our share of a core",
            f"{stats['rounds_missed']} of 1,000; {100 / stats['active_weight']:.3g} Hz; {10 * stats['cpu_seconds']:.1f}%",
        )
        busy.end()


def transfers(case: Case) -> None:
    """Threads that must not be stopped."""
    (case.dir / "large").write_bytes(os.urandom(1 << 20) * 256)
    for name, command in {
        "tar": "tar cf - large | cat >/dev/null",
        "cp": "cp --reflink=never large copy",
        "dd": "dd if=/dev/zero bs=1M count=1000 status=none | cat >/dev/null",
    }.items():
        script = f"cd {case.dir}; for i in 1 2 3 4 5 6 7 8 9 10; do {command}; done"
        profile = case.profile("--on-cpu", "--", "sh", "-c", script)
        unseen = profile.count(name, "[running]")
        row(f"Running samples of {name} with no stack", f"{unseen} of {profile.count(name)}")


def missed(case: Case, pid: int, hertz: int) -> float:
    stats = case.profile("-p", pid, "-d", 2, "-F", hertz, "-o", os.devnull).stats
    return 100 * stats["rounds_missed"] / (stats["rounds"] + stats["rounds_missed"])


def rate(case: Case) -> None:
    for what, target, threads, rates in [
        (
            "Highest rate held on one busy thread",
            lambda: crowd(case, 0, 1),
            1,
            (5000, 10000, 15000),
        ),
        ("The same on 1,000 idle threads", lambda: crowd(case, 999, 0), 1000, (400, 2000, 5000)),
    ]:
        process = target()
        tried = {hertz: repeated(lambda: missed(case, process.pid, hertz)) for hertz in rates}
        held = max((hertz for hertz in rates if statistics.median(tried[hertz]) < 1), default=0)
        beside = "; ".join(f"{spread(tried[hertz], '%')} missed at {hertz:,} Hz" for hertz in rates)
        row(what, f"{held * threads:,} samples/s", beside)
        process.end()


def start(case: Case) -> None:
    node = case.start(need("node"), "-e", "console.log('ready'); setTimeout(() => {}, 1e6)")
    ours = repeated(lambda: sample(node.pid, "-n", 1).wall * 1000, 7)
    dumpers = stack_dumpers(node.pid).items()
    peers = [
        f"{name} {spread(repeated(lambda: cost(*command).wall * 1000))}"
        for name, command in dumpers
    ]
    row("Start to exit, `-n 1` on node", spread(ours, " ms"), "; ".join(peers))


def memory(case: Case) -> None:
    def watch(pid: int, moments: list[float], *options: object) -> list[float]:
        """The peak resident size in MB, at so many seconds after the start."""
        run = case.spawn(STACKSNAP, "-q", "-p", pid, "-o", os.devnull, *options)
        sampler = sampler_of(run.pid)
        started, peaks = time.monotonic(), []
        for moment in moments:
            time.sleep(max(0, started + moment - time.monotonic()))
            peaks.append(int(status(sampler)["VmHWM"].split()[0]) / 1024)
        run.end()
        return peaks

    for sleepers in 1000, 10000:
        target = crowd(case, sleepers, 1)
        row(
            f"Peak memory at {sleepers:,} threads",
            spread(repeated(lambda: watch(target.pid, [1.5])[0]), " MB"),
        )
        target.end()
    target = case.start(program("workload.c"), "wanderer", 1)
    peaks = ", ".join(map(number, watch(target.pid, [5, 10, 20], "-F", 2000)))
    row("The same after 5, 10 and 20 s of 2,000 new stacks a second", f"{peaks} MB")


def growth(case: Case) -> None:
    def spent(*shapes: tuple[int, ...]) -> list[float]:
        targets = [crowd(case, *shape) for shape in shapes]
        pids = ",".join(str(target.pid) for target in targets)
        times = repeated(lambda: cost(STACKSNAP, "-p", pids, "-n", 100).cpu)
        for target in targets:
            target.end()
        return times

    for what, small, large in [
        ("1,000 to 10,000 threads", [(1000, 1)], [(10000, 1)]),
        ("1,000 to 10,000 frames", [(0, 1, 1000)], [(0, 1, 10000)]),
        ("30 to 300 processes", [(1, 0)] * 30, [(1, 0)] * 300),
    ]:
        base = statistics.median(spent(*small))
        row(f"Growth of CPU from {what}", spread([time / base for time in spent(*large)], " times"))


def python(case: Case) -> None:
    spy = shutil.which("py-spy")
    for others in "idle", "busy":
        target = case.start(need("/usr/bin/python3"), HERE / "threads.py", others)
        record = [spy, "record", "-p", target.pid, "-d", 2, "-f", "raw", "--idle"]
        tools = {"ours": [STACKSNAP, "-p", target.pid, "-d", 2, "--lines"]}
        tools.update({"py-spy": record, "py-spy --native": [*record, "--native"]} if spy else {})

        def gaps() -> list[float]:
            target.send_signal(signal.SIGUSR1)
            return [int(word) / 1000 for word in target.line().split()]

        pauses: dict[str, list[float]] = {name: [] for name in tools}
        costs: dict[str, list[float]] = {name: [] for name in tools}
        for _ in range(REPEATS):
            for name, command in tools.items():
                gaps()
                cpu_ms, rounds = rounds_cost(case, command)
                pauses[name].append(statistics.median(gaps() or [0]))
                costs[name].append(cpu_ms / rounds)
        what = f"Python, 21 threads 30 frames deep, 20 of them {others}"
        rows = [("CPU per round", costs, " ms")]
        # Among busy threads, a wait for the GIL cannot be told from a pause.
        rows += [("pause of the running one", pauses, " µs")] if others == "idle" else []
        for title, figures, unit in rows:
            beside = [f"{name} {spread(values)}" for name, values in figures.items()][1:]
            row(f"{what}: {title}", spread(figures["ours"], unit), "; ".join(beside))
        target.end()


def rounds_cost(case: Case, command: list[object]) -> tuple[float, float]:
    """The CPU milliseconds of a profiler that writes folded stacks, and its rounds of 21 threads."""
    folded = case.dir / "python.folded"
    spent = cost(*command, "-o", folded).cpu * 1000
    return spent, sum(int(line.split()[-1]) for line in folded.read_text().splitlines()) / 21


def make(case: Case) -> None:
    sources = sorted((ROOT / "src" / "os").glob("*.cpp"))[:4]
    objects = [case.dir / source.relative_to(ROOT).with_suffix(".o") for source in sources]
    command = [need("make"), "-j2", "-B", "-C", ROOT, f"BUILD={case.dir}", "CXX=g++", *objects]
    clean = ["env", "-u", "MAKEFLAGS", "-u", "MAKELEVEL"]
    stats = case.dir / "stats.json"
    follow = [STACKSNAP, "--stats", stats, "--"]
    runs = [cost(*clean, *(follow if turn % 2 else []), *command) for turn in range(11)]
    times = [run.wall for run in runs]
    slowdowns = [200 * times[i] / (times[i - 1] + times[i + 1]) - 100 for i in range(1, 10, 2)]
    ours = 100 * json.loads(stats.read_text())["cpu_seconds"] / runs[-2].cpu
    row(
        "Slowdown of `make -j2` when followed",
        spread(slowdowns, "%"),
        f"our CPU is {ours:.1f}% of the whole",
    )


def read(case: Case) -> None:
    saved = case.dir / "million.folded"
    with saved.open("w") as file:
        for line in range(1_000_000):
            path = line * 7919 % 20000
            frames = [f"function_{depth}_{path >> depth}" for depth in range(14, -1, -1)]
            print(";".join(["server", "main", *frames]), 1 + line % 7, file=file)
    ours = repeated(lambda: cost(STACKSNAP, "--read", saved, "--format", "svg").wall)
    script = shutil.which(
        "flamegraph.pl", path=f"{os.environ['PATH']}:/usr/share/perl5/Devel/NYTProf"
    )
    beside = f"flamegraph.pl {number(cost(script, saved).wall)}, run once" if script else ""
    row("`--read` of 1 million lines to SVG", spread(ours, " s"), beside)
