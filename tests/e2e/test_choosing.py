"""Choosing what is counted: by idleness, state and time, and processes by name or cgroup."""

import json
import os
import re
import shutil
import signal
import subprocess
import unittest
import uuid
from pathlib import Path

from harness import (
    STACKSNAP,
    Case,
    build,
    need,
    need_attach,
    need_root,
    parse_folded,
    state,
    wait_for,
)
from live import STAY, Run, is_traced, switches

EPOCH = 1_700_000_000


def line(round_, *frames, tid=10, wait=None, thread="main", epoch=EPOCH, **more):
    """One of a recording at 10 Hz. The frames are outermost first."""
    record = {"time": epoch + (round_ - 1) / 10, "round": round_, "pid": 10, "tid": tid,
              "process": "shop", "thread": thread, "state": "sleeping" if wait else "running",
              "wait": wait, "complete": True, **more,
              "frames": [{"name": name} for name in reversed(frames)]}  # fmt: skip
    return json.dumps(record) + "\n"


class Saved(Case):
    def read(self, text, *args, **options):
        return self.stacksnap("--read", "-", *args, input=text, **options)

    def counts(self, text, *args):
        stacks = parse_folded(self.read(text, *args).stdout)
        return {";".join(stack): count for stack, count in stacks.items()}

    def seconds(self, epoch=EPOCH):
        """Four of them, each in a function of its own."""
        return "".join(line(n + 1, f"second{n // 10}", epoch=epoch) for n in range(40))

    def test_windows(self):
        for args, wanted in [
            (["--between", "0.95,2450ms"], {1: 10, 2: 5}),
            (["--between", ",0.25"], {0: 3}),
            (["--between", "3.65,"], {3: 3}),
            (["--last", "1.25"], {2: 3, 3: 10}),
            (["--last", "1h"], {0: 10, 1: 10, 2: 10, 3: 10}),
            (["--between", ",2.05", "--last", "0.3"], {1: 2, 2: 1}),
        ]:
            wanted = {f"shop;second{second}": count for second, count in wanted.items()}
            self.assertEqual(self.counts(self.seconds(), *args), wanted, args)

    def test_each_recording_is_cut_by_its_own_clock(self):
        both = self.seconds() + self.seconds(EPOCH - 5000)
        self.assertEqual(self.counts(both, "--between", ",0.25"), {"shop;second0": 6})
        self.assertEqual(self.counts(both, "--last", "0.25"), {"shop;second3": 6})

    def test_the_run_is_as_long_as_its_window(self):
        for window in ("--between", "0.95,2.95"), ("--last", "1.99"):
            for name in "top", "svg", "report":
                text = self.read(self.seconds(), *window, "--format", name).stdout
                self.assertRegex(text, r"(over|for) (2\.0|1\.99|2\.00) s", name)

    def test_an_empty_window(self):
        result = self.read(self.seconds(), "--between", "5,6", status=1)
        self.assertRegex(result.stderr, "no samples.*lasts 3.9")

    def test_folded_text_is_refused(self):
        for option in ["--last", 1], ["--between", "1,2"], ["--active"], ["--on-cpu"]:
            result = self.read("main;work 3\n", *option, status=2)
            self.assertRegex(result.stderr, f"{option[0]} .*FILE.jsonl")

    def test_states(self):
        folded = "shop;running;work 3\nshop;sleeping;running 4\nshop;stopped;work 5\n"
        self.assertEqual(self.counts(folded, "--on-cpu"), {"shop;running;work": 3})
        self.assertEqual(sum(self.counts(folded, "--off-cpu").values()), 9)
        jsonl = line(1, "work") + line(2, "rest", wait={"call": "pause"})
        self.assertEqual(self.counts(jsonl, "--on-cpu"), {"shop;work": 1})
        self.assertEqual(self.counts(jsonl, "--off-cpu"), {"shop;rest": 1})

    def test_active_goes_by_a_threads_past(self):
        poll, home = {"call": "epoll_wait"}, ("main", "loop", "await_client")
        within = ("main", "loop", "run", "update", "row", "sleep_on_latch")
        past = "".join(line(n, *home, wait=poll) for n in range(1, 4))
        self.assertEqual(self.counts(line(4, *within, wait=poll), "--active"), {})
        result = self.read(past + line(4, *within, wait=poll), "--active")
        self.assertEqual(result.stdout, f"shop;{';'.join(within)} 1\n")
        self.assertIn("dropped 3 samples", result.stderr)
        # Also a past that the window leaves out.
        text = past + line(4, *within, wait=poll)
        self.assertEqual(len(self.counts(text, "--active", "--between", "0.25,")), 1)

    def test_active_keeps_tasks_that_are_blocked(self):
        ways = ["chan receive", "chan send", "sync.Mutex.Lock", "select", "IO wait"]
        text = "".join(line(1, "main.loop", tid=0, wait={"call": way}) for way in ways)
        kept = {stack.split(";")[-1] for stack in self.counts(text, "--active", "--why")}
        self.assertEqual(kept, {"[chan send]", "[sync.Mutex.Lock]", "[IO wait]"})

    def test_by_pool(self):
        names = ["worker-1", "worker-22", "log"]
        text = "".join(line(1, "f", tid=11 + i, thread=name) for i, name in enumerate(names))
        self.assertEqual(self.counts(text, "--by", "pool"), {"worker-*;f": 2, "log;f": 1})


class Live(Case):
    def test_active(self):
        target = self.start(build("crowd.c"), 5, 1)
        target.wait_asleep(but=1)
        profile = self.profile("-p", target.pid, "-n", 10, "--active")
        self.assertEqual((profile.count("spin"), profile.count()), (10, 10))
        self.assertIn("--active dropped 60 idle samples", profile.stderr)
        self.assertEqual(profile.stats["samples_filtered"], 60)

    def test_between_ends_the_run(self):
        target = self.start(build("crowd.c"), 0, 0)
        profile = self.profile("-p", target.pid, "--between", "0.3,0.6", "--format", "jsonl")
        times = [record["time"] for record in profile.records]
        self.assertLess(max(times) - min(times), 0.3)
        self.assertGreater(profile.records[0]["round"], 1)

    def test_last_keeps_its_stacks_when_the_table_is_emptied(self):
        need_attach()
        # Each descent is a new stack of 300 frames, and ends in a function named for its first.
        script = """if True:
            import random, time
            def left(n, end): return random.choice((left, right))(n - 1, end) if n else end()
            def right(n, end): return random.choice((left, right))(n - 1, end) if n else end()
            def from_left(): time.sleep(0.001)
            def from_right(): time.sleep(0.001)
            print("ready", flush=True)
            while True: left(300, from_left), right(300, from_right)
        """
        target = self.start(need("/usr/bin/python3"), "-c", script)
        profile = self.profile("-p", target.pid, "-F", 400, "-n", 900, "--last", 1.5, "--frames",
                               "app")  # fmt: skip
        names = [[frame.split()[0] for frame in stack] for stack in profile.stacks]
        whole = [stack for stack in names if {"from_left", "from_right"} & set(stack)]
        self.assertGreater(len(whole), 10)
        for stack in whole:
            self.assertEqual(stack[303], f"from_{stack[2]}")

    def test_last_is_written_when_the_target_dies(self):
        target = self.start(build("crowd.c"), 0, 1)
        spinner = max(map(int, os.listdir(f"/proc/{target.pid}/task")))
        run = Run(self, "-p", target.pid, "--last", "0.5", "-F", 50, "-o", "-", "-o",
                  self.dir / "end.jsonl")  # fmt: skip
        wait_for(lambda: switches(spinner)[0] > 70, "more stops than the window has rounds")
        self.assertEqual(run.out.read_text(), "")
        target.kill()
        profile = run.wait()
        records = list(map(json.loads, (self.dir / "end.jsonl").read_text().splitlines()))
        self.assertEqual(profile.count(), len(records))
        self.assertLessEqual(records[-1]["time"] - records[0]["time"], 0.501)
        self.assertGreaterEqual(records[-1]["round"], profile.stats["rounds"] - 2)
        self.assertGreater(profile.count("spin"), 0)


class Searching(Case):
    def setUp(self):
        super().setUp()
        self.name = "s" + uuid.uuid4().hex[:10]

    def named(self, suffix, name=None):
        path = shutil.copy(build("crowd.c"), self.dir / ((name or self.name) + suffix))
        return self.start(path, 0, 0)


class ByName(Searching):
    def test_newcomers_beside_a_pid(self):
        first, given = self.named("a"), self.named("", "given")
        self.named("", "bystander")
        run = Run(self, "--name", f"^{self.name}", "-p", given.pid, STAY)
        run.see(self.name + "a")
        self.assertEqual((is_traced(first.pid), is_traced(given.pid)), (False, True))
        first.end()
        given.end()
        self.named("b")
        run.see(self.name + "b")
        roots = {stack[0] for stack in run.end().stacks}
        self.assertEqual(roots, {"given", self.name + "a", self.name + "b"})

    def test_by_command_line_but_never_our_own(self):
        self.start(build("crowd.c"), 0, 0, 0, self.name)
        # The pattern is in the command lines of the shell, of timeout and of the last grep.
        # So it is in that of a copy of the shell, as each command is until its exec.
        script = f"""(sleep 60; true) >/dev/null 2>&1 &
                     timeout 60 "$0" --name {self.name} -n 30 | cat | grep -v {self.name}; echo"""
        shell = self.spawn("sh", "-c", script, STACKSNAP, stderr=subprocess.DEVNULL)
        self.assertEqual({text.split(";")[0] for text in iter(shell.line, "")}, {"crowd"})

    def test_no_match(self):
        result = self.stacksnap("--name", self.name, "-n", 3, status=1)
        self.assertRegex(result.stderr.splitlines()[-1], f"no process matches '{self.name}'; ")

    def test_waits_for_the_first_and_with_last_ends_with_it(self):
        run = Run(self, "--name", self.name, "--last", "1m")
        wait_for(lambda: "still waiting" in run.err.read_text(), "the warning")
        target = self.start(shutil.copy(build("crowd.c"), self.dir / self.name), 0, 1)
        spinner = max(map(int, os.listdir(f"/proc/{target.pid}/task")))
        wait_for(lambda: switches(spinner)[0] > 10, "some stops")
        target.end()
        self.assertGreater(run.wait().count(self.name), 0)

    def test_stays_brief_after_a_suspension(self):
        target, given = self.named(""), self.named("", "given")
        run = Run(self, "--name", self.name, "-p", given.pid, STAY, preexec_fn=os.setpgrp)
        run.see(self.name)
        run.process.send_signal(signal.SIGTSTP)
        wait_for(lambda: state(run.process.pid) == "T", "the suspension")
        run.process.send_signal(signal.SIGCONT)
        run.see(self.name, times=10)
        self.assertEqual((is_traced(target.pid), is_traced(given.pid)), (False, True))
        self.assertEqual(run.end().stats["processes"], 2)


class ByCgroup(Searching):
    def make(self, group):
        try:
            group.mkdir()
        except OSError as error:
            raise unittest.SkipTest(f"no cgroup can be made here: {error}") from None
        self.addCleanup(group.rmdir)
        return group

    def check(self, mount_pattern):
        need_root()
        mount = re.search(mount_pattern, Path("/proc/mounts").read_text(), re.MULTILINE)
        if not mount:
            self.skipTest("this version of cgroups is not mounted")
        top = self.make(Path(mount[1], self.name))
        twins = [self.make(self.make(top / side) / f"{self.name}.x") for side in "ab"]
        inside, later = self.named("", "inside"), self.named("", "later")
        (top / "cgroup.procs").write_text(str(inside.pid))
        for spelling in top, f"{top}/":
            profile = self.profile("--cgroup", spelling, "-n", 1)
            self.assertEqual([stack[0] for stack in profile.stacks], ["inside"])
        run = Run(self, "--cgroup", self.name)
        run.see("inside")
        (twins[0] / "cgroup.procs").write_text(str(later.pid))
        run.see("later")
        self.assertEqual(run.end().stats["processes"], 2)

        result = self.stacksnap("--cgroup", twins[0].name, status=1)
        self.assertRegex(result.stderr, "2 cgroups.*/a/.*/b/.*whole path")
        result = self.stacksnap("--cgroup", f"b/{twins[1].name}", "-n", 1, status=1)
        self.assertIn("no process is in cgroup", result.stderr)

    def test_v1(self):
        self.check(r"^\S+ (\S+) cgroup \S*\bpids\b")

    def test_v2(self):
        self.check(r"^\S+ (\S+) cgroup2 ")

    def test_no_such_cgroup(self):
        self.assertRegex(self.stacksnap("--cgroup", self.name, status=1).stderr, "no.* cgroup")
