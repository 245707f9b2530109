"""What reading the runtimes costs, and how much of a busy one is seen whole."""

import shutil

import test_go
import test_java
from harness import STACKSNAP, TARGETS, Case, need
from measure import cost, number, repeated, row, sample, spread

SECONDS = 3


def go(case: Case) -> None:
    program = test_go.build(test_go.compilers()[-1], ["goroutines.go"], "-ldflags=-s -w")
    pid = case.start(program, 100_000).pid
    dumps = [cost(STACKSNAP, pid) for _ in range(5)]
    walls, peaks = [dump.wall for dump in dumps], [dump.peak_mb for dump in dumps]
    row("A dump of 100,000 goroutines", f"{spread(walls, ' s')}; {spread(peaks, ' MB')}")

    def share(*options: str) -> list[float]:
        return repeated(lambda: 100 * sample(pid, "-d", SECONDS, *options).cpu / SECONDS)

    row("CPU for them with --tasks", spread(share("--tasks"), "%"), f"without {spread(share())}")


def report(case: Case) -> None:
    program = test_go.build(test_go.compilers()[-1], ["goroutines.go"], "-ldflags=-s -w")
    # Several processes, since one may not have so many descriptors.
    sockets = """if True:
        import os, resource, socket, time
        resource.setrlimit(resource.RLIMIT_NOFILE, (11_000, 11_000))
        for i in range(10):
            done, tell = os.pipe()
            if os.fork() == 0:
                server = socket.create_server((f"127.0.0.{i + 2}", 0))
                kept = [(socket.create_connection(server.getsockname()), server.accept()) for _ in range(5000)]
                os.write(tell, b".")
                server.accept()
            os.read(done, 1)
        print("ready", flush=True)
        time.sleep(1e6)"""
    for what, command in ("goroutines", [program, 100_000]), ("sockets", [need("python3"), "-c", sockets]):
        target = case.start(*command)
        runs = [cost(STACKSNAP, "-r", target.pid, "-d", 10) for _ in range(3)]
        row(f"Share of a core for a report on 100,000 {what}", spread([100 * run.cpu / run.wall for run in runs], "%"))
        target.end()


def scripts(case: Case) -> None:
    for tool, program in ("php", "scripted.php"), ("node", "scripted.js"), ("ruby", "scripted.rb"):
        target = case.start(need(tool), TARGETS / program, "work", cwd=case.dir)
        options = ["-p", target.pid, "-d", 10]
        ours, native = case.profile(*options), case.profile(*options, "--frames", "native")
        pauses = [number(profile.stats["pause_us"]["p50"]) for profile in (ours, native)]
        shares = [number(10 * profile.stats["cpu_seconds"]) for profile in (ours, native)]
        faulty = ours.stats["samples_script_unread"] + sum(ours.stats["incomplete"].values())
        beside = f"with --frames native {pauses[1]} µs; {shares[1]}%"
        if tool == "ruby" and shutil.which("rbspy"):
            files = ["--file", case.dir / "rbspy.svg", "--raw-file", case.dir / "rbspy.raw"]
            spy = cost("rbspy", "record", "--silent", "--pid", target.pid, "--duration", 10, *files)
            beside += f"; rbspy {number(10 * spy.cpu)}%"
        row(
            f"{tool}: pause; share of a core; samples unread or incomplete",
            f"{pauses[0]} µs; {shares[0]}%; {faulty} of {ours.stats['samples_stopped']}",
            beside,
        )
        target.end()


def java(case: Case) -> None:
    model = (TARGETS / "Parked.java").read_text()
    sources = [case.dir / f"Parked{index}.java" for index in range(1000)]
    for source in sources:
        source.write_text(model.replace("Parked", source.stem))
    for jdk in test_java.jdks():
        command = [jdk / "javac", "-J-XX:-UsePerfData", "-d", case.dir, *sources]
        ours = case.profile("--on-cpu", "--", *command)
        native = case.profile("--on-cpu", "--frames", "native", "--", *command)
        counts = {True: 0, False: 0}
        for stack, count in ours.stacks.items():
            if any(frame.endswith(("_[j]", "unread]")) for frame in stack):
                counts[not any(frame[0] == "[" or "?" in frame for frame in stack)] += count
        whole = 100 * counts[True] / (counts[True] + counts[False])
        pauses = [number(profile.stats["pause_us"]["p50"]) for profile in (ours, native)]
        row(
            f"javac of {jdk.parent.name}: Java samples whole and named; pause",
            f"{whole:.1f}% of {sum(counts.values())}; {pauses[0]} µs",
            f"with --frames native {pauses[1]} µs",
        )
