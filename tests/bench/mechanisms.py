"""What each of the sampler's mechanisms is worth: one figure with it, and without it.

The product has no switches for them. So a copy of the source is built in which each has one.
"""

import dataclasses
import os
import re
import shutil
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from harness import ROOT, STACKSNAP, Case, Process, Profile, build
from live import ask
from measure import neighbour, program, row, spread
from servers import Postgres
from truth import seen

Sample = Callable[..., Profile]
# It starts its load, and gives the function that takes one figure.
Setting = Callable[[Case], Callable[[Sample], float]]


def pause(calls: int) -> Setting:
    def start(case: Case) -> Callable[[Sample], float]:
        neighbour(case)
        target = case.start(program("pauses.c"), 1000, 1, calls)

        def figure(sample: Sample) -> float:
            ask(target)
            sample(target.pid, "-n", 150)
            return statistics.median(ask(target)) / 1000

        return figure

    return start


def workload(case: Case, *threads: object) -> Process:
    return case.start(program("workload.c"), *threads)


def work_seen(seconds: int, hertz: int, neighbours: int, *threads: object) -> Setting:
    def start(case: Case) -> Callable[[Sample], float]:
        for _ in range(neighbours):
            neighbour(case)
        target = workload(case, *threads)

        def figure(sample: Sample) -> float:
            before, started = ask(target)[1], time.monotonic_ns()
            profile = sample(target.pid, "-d", seconds, "-F", hertz)
            truth = (ask(target)[1] - before) / (time.monotonic_ns() - started)
            return seen(profile, "part_1") / truth

        return figure

    return start


def share_of_core(profile: Profile) -> float:
    return 100 * profile.stats["cpu_seconds"] / profile.stats["elapsed_seconds"]


def cpu_for_sleepers(case: Case) -> Callable[[Sample], float]:
    neighbour(case)
    target = workload(case, "sleeper", 2000, "busy", 1)
    return lambda sample: share_of_core(sample(target.pid, "-d", 3))


def cpu_for_busy(case: Case) -> Callable[[Sample], float]:
    target = workload(case, "busy", 500)
    return lambda sample: share_of_core(sample(target.pid, "-d", 4))


def cpu_for_postgres(case: Case) -> Callable[[Sample], float]:
    server = Postgres(case)
    server.load("-S", "-c", 4)
    return lambda sample: share_of_core(sample(server.process.pid, "--tree", "-d", 3))


def computing(case: Case) -> Callable[[Sample], float]:
    target = case.start(build("chatty.c"), 5, 1)
    return lambda sample: 100 * sample(target.pid, "-d", 1, "-F", 500).share("compute")


@dataclasses.dataclass
class Mechanism:
    what: str
    file: str
    code: str  # which is replaced by the next line while it is off
    without: str
    figure: str
    setting: Setting


POOL = 5, 100, 1, "pool", 1000, "feeder", 16
POOL_SEEN = "% of a pool's brief work that is seen"

MECHANISMS = [
    Mechanism("Polling for a stop", "sampler/dispatcher.cpp", "Clock::now() - asked_at < kQuickStop", "false", "µs of pause", pause(0)),
    Mechanism("A trial copy before a stop", "sampler/capturer.cpp", "stack.sp == 0", "true", "µs of pause", pause(0)),
    Mechanism("Leaving a stopped thread's CPU", "sampler/rounds.cpp", "quiet_threads >= kWorthAMove", "false", "µs of pause from its own CPU", pause(1)),
    Mechanism("Stops from the thread's own CPU", "sampler/local_stops.cpp", "dispatcher_.skid(thread).prone()", "false", "% in computing", computing),
    Mechanism("Real-time priority", "os/scheduler.cpp", "limit.rlim_cur == RLIM_INFINITY", "false", POOL_SEEN, work_seen(*POOL)),
    Mechanism("The round's budget", "sampler/watchlist.cpp", "budget_.stride(active)", "1", "% of a core for 500 busy threads", cpu_for_busy),
    Mechanism("The process's clock", "sampler/policy.cpp", "now_.quiet < kFewestForClock", "true", "% of a core for 2,000 sleepers", cpu_for_sleepers),
    Mechanism("Adding up held samples", "app/worker.cpp", "only_counts(options)", "false", "% of a core for 2,000 sleepers", cpu_for_sleepers),
    Mechanism("No check of the maps without a fault", "targets/code_map.cpp", "occasion.faults != 0", "false", "% of a core for postgres", cpu_for_postgres),
    Mechanism("Rests between spurts of looks", "sampler/watchlist.cpp", "plan.frequency <= 200", "false", POOL_SEEN, work_seen(*POOL)),
    Mechanism("A few resting threads stay active", "sampler/policy.cpp", "now_.active > kKeptActive", "true", "% of a rare wake that is seen", work_seen(11, 500, 1, "sleeper", 1000, "rare", 4)),
    Mechanism("Threads that come and go are seen first", "sampler/rounds.cpp", "!activities[*thread].always_busy()", "false", "% of a waker's work that is seen", work_seen(4, 500, 0, "busy", 2, "waker", 8)),
]  # fmt: skip


def build_with_switches(folder: Path) -> Path:
    shutil.copytree(ROOT / "src", folder / "src")
    for name in "Makefile", "tests":
        (folder / name).symlink_to(ROOT / name)
    objects = Path(STACKSNAP).parent / "src"
    if objects.exists():
        shutil.copytree(objects, folder / "build/src")
    for number, mechanism in enumerate(MECHANISMS):
        path = folder / "src" / mechanism.file
        is_off = f'[] {{ static const bool off = getenv("OFF_{number}"); return off; }}()'
        text, found = re.subn(
            r"\s+".join(map(re.escape, mechanism.code.split())),
            f"({is_off} ? {mechanism.without} : ({mechanism.code}))",
            path.read_text(),
        )
        assert found == 1, f"{mechanism.file} has '{mechanism.code}' {found} times"
        path.write_text(text)
    subprocess.run(["make", "-s", "-C", folder], env={**os.environ, "MAKEFLAGS": f"-j{os.cpu_count()}"}, check=True)
    return folder / "build/stacksnap"


def mechanisms(builder: Case) -> None:
    switched = build_with_switches(builder.dir)
    for number, mechanism in enumerate(MECHANISMS):
        if not re.search(os.environ.get("MECHANISMS", ""), mechanism.what):
            continue
        case = Case()
        case.setUp()
        try:
            figure = mechanism.setting(case)
            figures: list[list[float]] = [[], []]
            for off in [0, 1, 1, 0] * 4:
                env = {**os.environ, **({f"OFF_{number}": "1"} if off else {})}

                def sample(pid: int, *args: object) -> Profile:
                    return case.profile("-p", pid, *args, program=switched, env=env)

                figures[off].append(figure(sample))
            row(f"{mechanism.what}: {mechanism.figure}", spread(figures[0]), f"without it {spread(figures[1])}")
        finally:
            case.doCleanups()
