"""Rounds: every thread is counted once in each, by the cheapest way that is sound."""

import collections
import os
import pty
import unittest
from pathlib import Path

from harness import Case, build, need, need_root, state, threads, wait_for
from live import FEW_FILES, Run, is_traced, switches


def by_root(profile):
    counts = collections.Counter()
    for stack, count in profile.stacks.items():
        counts[stack[0]] += count
    return counts


class Rounds(Case):
    def crowd(self, sleepers, spinners, *depth):
        target = self.start(build("crowd.c"), sleepers, spinners, *depth)
        target.wait_asleep(but=spinners)
        return target

    def test_each_thread_is_counted_once_and_no_sleeper_wakes(self):
        target = self.crowd(200, 1)
        everyone = threads(target.pid)
        before = {tid: switches(tid) for tid in everyone if state(tid) == "S"}
        profile = self.profile("-p", target.pid, "-n", 100, "--by", "tid")

        self.assertEqual(by_root(profile), {f"tid-{tid}": 100 for tid in everyone})
        self.assertEqual(profile.count("sleeper", "doze"), 200 * 100)
        self.assertEqual(profile.count("spinner", "spin"), 100)
        self.assertEqual(len(before), 201)
        self.assertEqual({tid: switches(tid) for tid in before}, before)
        stats = profile.stats
        self.assertEqual((stats["incomplete"], stats["lost"]), ({}, {}))
        self.assertEqual((stats["rounds"], stats["threads"], stats["samples"]), (100, 202, 20200))
        self.assertEqual(stats["samples_peeked"], 201)
        self.assertEqual(stats["samples_stopped"] + stats["samples_reused"], 20200 - 201)
        self.assertGreater(stats["pause_us"]["p50"], 0)
        self.assertIn("20200 samples of 202 threads, 100 rounds", profile.stderr)

    def test_more_busy_threads_than_cpus_are_each_counted_once(self):
        target = self.crowd(0, 12)
        profile = self.profile("-p", target.pid, "-n", 50, "--by", "tid")
        self.assertEqual(by_root(profile), {f"tid-{tid}": 50 for tid in threads(target.pid)})
        self.assertEqual(profile.count("spinner", "spin"), 12 * 50)

    def test_2000_threads_with_64_descriptors(self):
        target = self.crowd(2000, 1)
        profile = self.profile("-p", target.pid, "-n", 5, wrapper=FEW_FILES)
        self.assertEqual(profile.count("sleeper", "doze"), 2000 * 5)
        self.assertEqual(profile.count("spinner", "spin"), 5)
        self.assertEqual((profile.stats["incomplete"], profile.stats["lost"]), ({}, {}))

    def test_many_processes_with_64_descriptors(self):
        pids = [self.crowd(1, 0).pid for _ in range(50)]
        profile = self.profile("-p", " ".join(map(str, pids)), "-n", 3, wrapper=FEW_FILES)
        self.assertEqual(profile.count("sleeper", "doze"), 50 * 3)
        self.assertEqual(profile.stats["incomplete"], {})

    def follow_phases(self, target, run):
        run.see("first_sleep", times=20)
        target.send()
        run.see("moved")
        run.see("second_sleep", times=20)
        target.send()
        run.see("last_spin", times=20)
        profile = run.end()
        self.assertEqual(profile.count(), profile.stats["rounds"] * len(threads(target.pid)))
        return profile

    def test_an_idle_thread_that_wakes_in_a_crowd_is_noticed(self):
        target = self.start(build("phases.c"), 100)
        target.wait_asleep()
        self.follow_phases(target, Run(self, "-p", target.pid, "--by", "thread"))

    def test_computing_between_calls_gets_its_true_share(self):
        target = self.start(build("chatty.c"), 5, 1)
        truth = float(target.line())
        schedstat = Path(f"/proc/{target.pid}/schedstat")
        before = schedstat.read_text().split()
        profile = self.profile("-p", target.pid, "-n", 1500, "-F", 500)
        ran, queued, _ = (int(now) - int(then) for now, then in zip(schedstat.read_text().split(), before))
        # Stops from another CPU would give it about a tenth. A thread that loses its CPU to a
        # wake-up mostly does so in a call, and then really waits there.
        self.assertGreater(profile.share("compute"), truth - 0.05 - min(queued / (ran + queued), 0.25))

    def test_stops_that_come_too_late_for_brief_work_are_counted(self):
        target = self.start(build("pool.c"), 1, 50)
        target.send()
        run = ["-p", target.pid, "-n", 1000, "-F", 2000, "-o", os.devnull]
        wait_for(lambda: self.profile(*run).stats["stops_late"] > 0, "a late stop")

    def test_a_forbidden_cpu_is_warned_of(self):
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) < 2:
            raise unittest.SkipTest("needs two CPUs")
        target = self.start(need("taskset"), "-c", cpus[0], build("chatty.c"), 0.2, 1)
        profile = self.profile("-p", target.pid, "-n", 100, wrapper=("taskset", "-c", cpus[1]))
        self.assertIn("cpuset", profile.stderr)
        self.assertEqual(profile.count(), 100)

    def test_root_frames(self):
        target = self.crowd(0, 0)
        pid = target.pid
        by = "state,tid,thread,pid,command,process"
        (stack,) = self.profile("-p", pid, "-n", 2, "--by", by).stacks
        command = f"{target.args[0]} 0 0"
        self.assertEqual(
            stack[:6], ("sleeping", f"tid-{pid}", "crowd", f"pid-{pid}", command, "crowd")
        )
        (bare,) = self.profile("-p", pid, "-n", 2, "--by", "none").stacks
        self.assertEqual(bare, stack[6:])

    def test_flushes_are_deltas(self):
        pid = self.crowd(2, 0).pid
        every = self.profile("-p", pid, "-n", 5, "--flush", 0).stdout.splitlines()
        once = self.profile("-p", pid, "-n", 5, "--flush", "end").stdout.splitlines()
        self.assertEqual(sorted(int(line.split()[-1]) for line in every), [1] * 5 + [2] * 5)
        self.assertEqual([int(line.split()[-1]) for line in once], [5, 10])
        self.assertEqual(once, sorted(once))

    def test_every_slot_of_a_duration_is_a_round_or_missed(self):
        pid = self.crowd(1, 1).pid
        for frequency in 50, 100000:
            profile = self.profile("-p", pid, "-d", "400ms", "-F", frequency)
            slots = profile.stats["rounds"] + profile.stats["rounds_missed"]
            self.assertAlmostEqual(slots, 0.4 * frequency, delta=2)
            self.assertEqual(profile.count("doze"), profile.stats["rounds"])
        self.assertRegex(profile.stderr, r"rounds missed .* try -F [0-9]")

    def test_several_pids_and_a_thread_id(self):
        one, two = self.crowd(1, 0), self.crowd(2, 0)
        pids = f"{threads(one.pid)[-1]},{one.pid}\n{two.pid} "
        profile = self.profile("-p", pids, "-p", 2**31 - 1, "-n", 4, "--by", "pid", "-q")
        self.assertEqual(by_root(profile), {f"pid-{one.pid}": 8, f"pid-{two.pid}": 12})
        self.assertRegex(profile.stderr, r"\Astacksnap: no such process: 2147483647;.*\n\Z")

    def test_a_terminal_gets_a_progress_line(self):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        env = {**os.environ, "TERM": "xterm"}
        run = Run(self, "-p", self.crowd(1, 0).pid, "--flush", "1s", stderr=theirs, env=env)
        os.close(theirs)
        os.set_blocking(ours, False)
        shown = bytearray()

        def has_progress():
            try:
                shown.extend(os.read(ours, 4096))
            except BlockingIOError:
                pass
            return b"Ctrl-C ends" in shown

        wait_for(has_progress, "a progress line")
        run.end()

    def test_no_follow_holds_no_sleeper(self):
        target = self.crowd(1, 1)
        run = Run(self, "-p", target.pid, "--no-follow")
        run.see("spinner", "spin", times=10)
        self.assertFalse(is_traced(target.pid))
        profile = run.end()
        self.assertEqual(profile.count("spinner", "spin"), profile.stats["rounds"])

    def test_no_stop_never_stops(self):
        target = self.crowd(1, 1)
        before = [switches(tid)[0] for tid in threads(target.pid)]
        profile = self.profile("-p", target.pid, "-n", 20, "--no-stop")
        self.assertEqual(profile.stacks["crowd", "[running]"], 20)
        self.assertEqual(profile.count("doze"), 20)
        self.assertEqual(profile.stats["samples_running_unseen"], 20)
        self.assertEqual([switches(tid)[0] for tid in threads(target.pid)], before)

    def test_stop_all_stops_sleepers_too(self):
        target = self.crowd(5, 1)
        before = switches(target.pid)[0]
        profile = self.profile("-p", target.pid, "-n", 10, "--stop-all", "--by", "state")
        self.assertEqual(profile.count("sleeper", "doze"), 50)
        self.assertEqual(profile.count("spinner", "spin"), 10)
        self.assertGreaterEqual(by_root(profile)["sleeping"], 6)
        self.assertGreater(switches(target.pid)[0], before)

    def test_without_the_calls_of_newer_kernels(self):
        target = self.crowd(1, 1, 20000)
        for call in "ioctl", "sched_setattr":
            profile = self.profile("-p", target.pid, "-n", 3, wrapper=(build("denied.c"), call))
            self.assertEqual(profile.count("spinner", *["spin"] * 20001), 3)
            self.assertEqual(profile.stats["incomplete"], {})

    def test_with_zeros_in_schedstat(self):
        need_root()
        target = self.start(build("phases.c"))
        target.wait_asleep()
        zeros = self.dir / "zeros"
        zeros.write_text("0 0 0\n")
        script = f"for f in /proc/{target.pid}/task/*/schedstat; do mount --bind {zeros} $f; done"
        wrapper = (need("unshare"), "-m", "sh", "-ec", script + '; exec "$@"', "sh")
        run = Run(self, "-p", target.pid, "--by", "thread", wrapper=wrapper)
        self.assertGreater(self.follow_phases(target, run).stats["samples_reused"], 40)
