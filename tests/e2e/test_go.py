"""Goroutines, held against Go's own SIGQUIT dump, and stacks that cross to C and back."""

import collections
import hashlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

import harness
from harness import CACHE, TARGETS, need
from live import Run
from naming import line_of


def compilers():
    """The default go command, and each in STACKSNAP_OTHER_GO."""
    return [need("go"), *filter(None, os.environ.get("STACKSNAP_OTHER_GO", "").split(":"))]


def build(go, sources, *flags):
    recipe = repr([go, flags]).encode() + b"".join((TARGETS / s).read_bytes() for s in sources)
    program = CACHE / hashlib.sha256(recipe).hexdigest()[:16] / Path(sources[0]).stem
    if not program.exists():
        cgo = str(int(len(sources) > 1))
        environment = {**os.environ, "GOCACHE": str(CACHE / "go"), "CGO_ENABLED": cgo, "CC": "cc"}
        environment.pop("GOROOT", None)
        with tempfile.TemporaryDirectory() as folder:
            for source in sources:
                shutil.copy(TARGETS / source, folder)
            Path(folder, "go.mod").write_text("module target\ngo 1.19\n")
            partial = program.with_name(f".{program.name}.{os.getpid()}")
            command = [go, "build", "-buildvcs=false", *flags, "-o", partial]
            subprocess.run(command, check=True, cwd=folder, env=environment)
        partial.rename(program)
    return program


def own_dump(text):
    """Counts the goroutines of a SIGQUIT dump by their state and their frames, with lines."""
    groups = collections.Counter()
    for block in text.split("\n\n"):
        head = re.search(r"^goroutine [1-9]\d* .*?\[(.*?)(,.*)?\]:$", block, re.MULTILINE)
        if head and head[1] not in ("running", "syscall"):
            calls = block[head.end() :].split("\ncreated by ")[0]
            frames = re.findall(r"^(\S+)\(.*\)\n\t.*:(\d+)", calls, re.MULTILINE)
            groups[head[1], tuple((name, int(line)) for name, line in frames)] += 1
    return groups


def our_dump(records):
    groups = collections.Counter()
    for record in records:
        if record["tid"] == 0 and record["wait"]["call"] not in ("running", "syscall"):
            frames = tuple((frame["name"], frame.get("line")) for frame in record["frames"])
            groups[record["wait"]["call"], frames] += 1
    return groups


class Go(harness.Case):
    def setUp(self):
        super().setUp()
        harness.need_attach()

    def start_parked(self, count, go=None, *flags):
        program = build(go or compilers()[-1], ["goroutines.go"], *flags)
        with open(self.dir / "stderr", "w") as stderr:
            target = self.start(program, count, stderr=stderr)
        target.wait_asleep()
        return target

    def test_goroutines_are_as_gos_own_dump_has_them(self):
        for go in compilers():
            for flags in [], ["-ldflags=-s -w"], ["-buildmode=pie", "-ldflags=-s -w"]:
                with self.subTest(go=go, flags=flags):
                    target = self.start_parked(50, go, *flags)
                    options = "--tasks", "--inline", "--lines", "--format", "jsonl"
                    ours = our_dump(self.profile(target.pid, *options).records)
                    target.send_signal(signal.SIGQUIT)
                    target.wait(harness.PATIENCE)
                    theirs = own_dump((self.dir / "stderr").read_text())
                    # The scavenger goes back and forth between two kinds of rest.
                    for groups in ours, theirs:
                        for key in [key for key in groups if "bgscavenge" in str(key)]:
                            del groups[key]
                    self.assertEqual(ours, theirs)
                    self.assertGreater(sum(theirs.values()), 55)

    def test_a_dump_groups_them_with_what_matters_first_and_stops_nothing(self):
        profile = self.profile(self.start_parked(5000).pid, "--no-stop")
        headings = [line for line in profile.stdout.splitlines() if re.match(r"\d.* goroutines?(:| of the)", line)]
        self.assertRegex(headings[0], r"^3 goroutines: (sync.Mutex.Lock|semacquire), started by")
        creator = rf"main.lookUp \(goroutines.go:{line_of('goroutines.go', 'lookUp')}\)"
        self.assertRegex(headings[1], f"^5,000 goroutines: chan send, started by {creator}")
        self.assertRegex(profile.stdout, r"5,000 goroutines.*\n  #0  main.leak +goroutines.go:17")
        self.assertRegex(headings[-1], "^[0-9]+ goroutines of the runtime's own: .*finalizer wait")
        self.assertNotIn("runtime.gopark", profile.stdout)

    def test_a_dump_says_how_long_they_have_waited_and_never_longer(self):
        def waited(creator):
            pattern = rf"started by {creator} .*; waiting for at least ([\d.]+) (m?)s"
            match = re.search(pattern, self.stacksnap(target.pid).stdout)
            return float(match[1]) / (1000 if match[2] else 1) if match else 0

        for go in compilers():
            target = self.start_parked(1, go)
            harness.wait_for(lambda: waited("main.lookUp") > 0.5, "half a second")
            # The runtime stamps this one with the time of the collection before its birth.
            born = time.monotonic()
            target.send()
            target.expect("ready")
            claimed = harness.wait_for(lambda: waited("main.comeLate"), "its time")
            self.assertLess(claimed, time.monotonic() - born + 0.05)

    def test_a_profile_counts_them_only_if_asked_and_weights_a_fair_part_of_many(self):
        target = self.start_parked(20)
        self.assertEqual(self.profile("-p", target.pid, "-n", 5).count("[task]"), 0)
        few = self.profile("-p", target.pid, "-n", 5, "--tasks", "--why")
        self.assertEqual((few.count("runtime.gopark", "[chan send]"), few.count("main.book")), (100, 15))
        self.assertEqual(few.stats["task_weight"], 1)
        only = self.profile("-p", target.pid, "-n", 5, "--tasks", "--focus", "main.book")
        self.assertEqual((only.count("main.book"), "left nothing" in only.stderr), (15, False))

        target = self.start_parked(2000)
        weight = self.profile("-p", target.pid, "-n", 2, "--tasks").stats["task_weight"]
        self.assertGreater(weight, 5)
        many = self.profile("-p", target.pid, "-n", weight, "--tasks", "--why")
        self.assertEqual((many.count("[chan send]"), many.count("main.book")), (2000 * weight, 3 * weight))
        self.assertIn(f"tasks took turns, at {100 / weight:.3g} Hz", many.stderr)

    def test_a_stack_crosses_to_c_and_back_and_to_the_threads_own(self):
        if os.uname().machine != "x86_64":
            raise unittest.SkipTest("switches of stacks are crossed on x86-64 only")
        there = ["runtime.goexit", "main.handleRequest", "runtime.asmcgocall", "c_outer"]
        back = ["runtime.cgocallback", "main.goInner"]
        cases = {
            "nap": [*there, *back, "runtime.asmcgocall", "c_nap", "pause"],
            "spin": [*there, *back, "runtime.asmcgocall", "c_spin"],
            "system": [*there, *back, "main.takeStock", "runtime.systemstack", "runtime.readmemstats_m"],
            "thread": ["c_thread", *back, "runtime.asmcgocall", "c_nap"],
        }
        for go in compilers():
            program = build(go, ["calls_c.go", "calls_go.c"])
            for how, chain in cases.items():
                with self.subTest(go=go, how=how):
                    target = self.start(program, how)

                    def innermost():
                        stacks = self.profile("-p", target.pid, "-n", 50, "-F", 500).stacks
                        if how == "thread":
                            stacks = [stack for stack in stacks if "main.main" not in stack]
                        return [stack for stack in stacks if chain[-1] in stack]

                    for stack in harness.wait_for(innermost, chain[-1]):
                        rest = iter(stack)
                        self.assertTrue(all(frame in rest for frame in chain), stack)
                        self.assertNotIn("[incomplete]", stack)
                    target.end()

    def test_perf_marks_the_stack_that_it_cannot_cross_to(self):
        harness.need_perf()
        for sources, how, inner in [
            (["calls_c.go", "calls_go.c"], "system", "runtime.readmemstats_m"),
            (["reads_clock.go"], "", "clock_gettime"),
        ]:
            with self.subTest(inner):
                target = self.start(build(compilers()[0], sources), how)
                run = Run(self, "-p", target.pid, "--perf", "-F", 500)
                run.see(inner, times=20)
                for stack in run.end().stacks:
                    if inner in stack:
                        self.assertTrue({"runtime.goexit", "[incomplete]"} & set(stack), stack)
                target.end()

    def test_a_call_into_c_that_cannot_be_crossed_is_incomplete(self):
        target = self.start(build(compilers()[0], ["calls_c.go", "calls_go.c"]), "nap")
        target.wait_asleep()
        profile = self.profile("-p", target.pid, "-n", 1, "--frames", "native")
        self.assertEqual(profile.count("[incomplete]", "runtime.asmcgocall", "c_nap"), 1)

    def test_a_runtime_that_is_not_understood_is_said_to_be(self):
        program = self.dir / "future"
        original = build(compilers()[0], ["goroutines.go"]).read_bytes()
        program.write_bytes(original.replace(b"\x0catomicstatus", b"\x0cfuturestatus"))
        program.chmod(0o755)
        result = self.stacksnap(self.start(program, 1).pid)
        self.assertIn("runtime of a Go program is not understood", result.stderr)
        self.assertNotRegex(result.stdout, r"\d goroutine")
        self.assertRegex(result.stdout, r"Not seen:\n  the runtime of a Go program")
