"""No target waits long for us, whatever it is like. `make bench` has the times."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

from awkward import Mount, plugins
from harness import STACKSNAP, Case, build, has_chain, parse_folded, state, threads, wait_for
from live import STAY, Run, ask, is_traced, sampler_of


def bytes_read(run):
    """By its tracer, which here is nearly all stacks."""
    for task in Path(f"/proc/{sampler_of(run.pid)}/task").iterdir():
        if (task / "comm").read_text() == "tracer\n":
            return int((task / "io").read_text().split()[1])
    return 0


def keeps_singing(canary):
    raised = ask(canary)[0]
    wait_for(lambda: ask(canary)[0] > raised + 50, "signals to be delivered")


class Stacks(Case):
    def test_a_fiber_is_whole_and_its_copies_stay_in_proportion(self):
        for kilobytes in 40, 600:
            target = self.start(build("fibers.c"), 1, kilobytes, "spin")
            run = Run(self, "-p", target.pid, "-F", 300)
            run.see("fiber_entry", "descend", times=100)
            read, counted = bytes_read(run.process), run.count("at_bottom")
            run.see("fiber_entry", "descend", times=50)
            read = bytes_read(run.process) - read
            profile = run.end()
            self.assertLess(read / (profile.count("at_bottom") - counted), 4096 * kilobytes)
            if kilobytes == 40:
                self.assertEqual(profile.stats["incomplete"], {})
            target.end()

    def test_a_dump_has_every_deep_stack_whole(self):
        for mode in ["spin"], ["nap"], ["spin", "home"], ["nap", "home"]:
            with self.subTest(mode):
                target = self.start(build("fibers.c"), 12, 3000, *mode)
                dump = self.profile(target.pid)
                self.assertEqual((dump.stats["samples"], dump.stats["incomplete"]), (13, {}))
                self.assertIn("fiber_entry", dump.stdout)
                target.end()

    def test_a_stack_past_the_budget_is_cut_and_marked(self):
        target = self.start(build("fibers.c"), 1, 12000, "nap", "home")
        profile = self.profile("-p", target.pid, "-n", 1)
        self.assertEqual(profile.stats["incomplete"], {"copy_cut": 1})
        self.assertEqual(profile.count("descend", "at_bottom"), 1)

    def test_the_queue_is_bounded_within_a_round(self):
        target = self.start(build("fibers.c"), 40, 3000, "nap", "home")
        # Nobody reads, so the worker stops at the first few of these 120 MB.
        run = self.spawn(STACKSNAP, "-p", target.pid, "--format", "jsonl", "-qd", 2, "--no-follow")
        most = 0

        def tracer_has_ended():
            nonlocal most
            try:
                now = bytes_read(run)
            except OSError:
                now = 0
            most = max(most, now)
            return most > 0 and now == 0

        wait_for(tracer_has_ended, "the end of sampling")
        peak = Path(f"/proc/{sampler_of(run.pid)}/status").read_text().split("VmHWM:")[1].split()[0]
        sanitized = "asan" in str(STACKSNAP) or "tsan" in str(STACKSNAP)
        self.assertLess(int(peak), 400_000 if sanitized else 100_000)
        records = [json.loads(line) for line in run.stdout.read().splitlines()]
        first = [record for record in records if record.get("round") == 1]
        self.assertEqual(len(first), 41)


class Tables(Case):
    def test_names_are_right_among_many_mappings_as_plugins_come_and_go(self):
        target = self.start(build("canary.c", "-ldl"), "mappings", 30000, *plugins())
        run = Run(self, "-p", target.pid, "-F", 300)
        for _ in range(3):
            run.see("sing_in_first", "in_one", "sing", times=20)
            run.see("sing_in_second", "in_two", "sing", times=20)
        profile = run.end()
        wrong = profile.count("sing_in_first", "in_two") + profile.count("sing_in_second", "in_one")
        self.assertEqual(wrong, 0)

    def test_every_deadlock_of_many_is_marked(self):
        target = self.start(build("canary.c", "-ldl"), "deadlocks", 200)
        target.wait_asleep(but=1)

        def marked():
            records = self.profile("-p", target.pid, "-n", 1, "--format", "jsonl").records
            return sum((record["wait"] or {}).get("deadlock", False) for record in records)

        wait_for(lambda: marked() == 400, "all 400 threads to be marked")


class SilentMount(Case):
    def check(self, as_user):
        canary = build("canary.c", "-ldl")
        user, stacksnap, local = self.as_nobody(STACKSNAP, canary)
        user = user if as_user else {}
        mount = Mount(self, canary)
        remote = self.start(mount.path / "canary", "none", 0, **user)
        healthy = self.start(local, "none", 0, **user)
        keeps_singing(remote)
        mount.hang()

        pids = f"{remote.pid},{healthy.pid}"
        run = self.spawn(stacksnap, "-p", pids, "--by", "pid", STAY, stderr=subprocess.PIPE, **user)
        wait_for(lambda: is_traced(healthy.pid), "the attach")
        keeps_singing(healthy)
        keeps_singing(remote)
        self.assertIn(f"the mount {mount.path} (fuse", run.stderr.readline().decode())
        run.send_signal(signal.SIGINT)
        stacks = parse_folded(run.stdout.read().decode())
        self.assertEqual(run.wait(), 0)
        self.assertTrue(any(has_chain(stack, "main", "sing") for stack in stacks))
        self.assertTrue(any(str(remote.pid) in stack[0] for stack in stacks))

        dump = self.stacksnap(remote.pid, program=stacksnap, **user)
        self.assertIn("does not answer", dump.stderr)
        self.assertIn("poll", dump.stdout + self.stacksnap("-p", remote.pid, "-n", 20).stdout)

    def test_as_root(self):
        self.check(as_user=False)

    def test_as_a_user(self):
        self.check(as_user=True)

    def beside_a_locked_map(self):
        mount = Mount(self, Path(__file__))
        stuck = self.start(build("locks_its_map.c"), mount.path / Path(__file__).name)
        healthy = self.start(build("canary.c", "-ldl"), "none", 0)
        mount.hang()

        def lock():
            stuck.send()
            wait_for(lambda: all(state(tid) == "D" for tid in threads(stuck.pid)), "the lock")

        return f"{stuck.pid},{healthy.pid}", healthy, lock

    def test_a_process_whose_map_is_locked_is_counted_unread(self):
        pids, _, lock = self.beside_a_locked_map()
        lock()
        # A check for leaks would wait for our thread that hangs on the lock.
        unchecked = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        profile = self.profile("-p", pids, "-n", 20, "--format", "jsonl", env=unchecked)
        self.assertIn("is locked by a thread that is stuck", profile.stderr)
        self.assertEqual(profile.stats["samples"], 60)
        self.assertEqual(profile.stats["incomplete"]["unreadable"], 40)

    def test_a_map_that_is_locked_under_us_holds_nobody_for_good(self):
        pids, healthy, lock = self.beside_a_locked_map()
        run = Run(self, "-p", pids, STAY)
        run.see("sing")
        lock()
        keeps_singing(healthy)
        wait_for(lambda: "locked" in run.err.read_text(), "the warning")
        self.assertGreater(run.end().count("sing"), 0)


class LongestWait(Case):
    def test_a_wait_at_a_signal_is_reported_with_its_cause(self):
        target = self.start(build("canary.c", "-ldl"), "none", 0)
        run = Run(self, "-p", target.pid, "-F", 1, STAY)
        wait_for(lambda: is_traced(target.pid), "the attach")
        run.see("main")
        os.kill(run.sampler, signal.SIGSTOP)
        wait_for(lambda: state(run.sampler) == "T" and state(target.pid) == "t", "the wait")
        since = time.monotonic()
        wait_for(lambda: time.monotonic() - since > 0.05, "it to grow long")
        os.kill(run.sampler, signal.SIGCONT)
        keeps_singing(target)
        profile = run.end()
        self.assertGreater(profile.stats["longest_wait_us"], 50_000)
        self.assertRegex(profile.stderr, rf"thread {target.pid} was held for up to .* ms at .*, because")

    def test_nobody_waits_for_a_tracer_that_stops_nobody(self):
        target = self.start(build("canary.c", "-ldl"), "none", 0)
        profile = self.profile("-p", target.pid, "-n", 20, "--no-stop")
        self.assertEqual(profile.stats["longest_wait_us"], 0)
        self.assertIn("no thread was paused", profile.stderr)
