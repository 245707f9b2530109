"""However a run ends, everything is written and the target runs on."""

import fcntl
import os
import random
import signal
import subprocess
import time

from harness import PATIENCE, STACKSNAP, Case, build, state, threads, wait_for
from live import STAY, Run, ask, has_ended, is_traced, sampler_of


class Ending(Case):
    def assert_free(self, target):
        for tid in threads(target.pid):
            self.assertFalse(is_traced(tid))
            self.assertIn(state(tid), "RS")

    def test_signals(self):
        target = self.start(build("crowd.c"), 3, 1)
        for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            run = Run(self, "-p", target.pid, "--flush", "50ms")
            run.see("spin")
            profile = run.end(number)
            self.assertEqual(profile.count(), 5 * profile.stats["rounds"])
            self.assert_free(target)

    def test_a_signal_during_a_long_slot(self):
        target = self.start(build("crowd.c"), 1, 0)
        run = Run(self, "-p", target.pid, "-F", 0.001)
        wait_for(lambda: run.count("doze"), "the only round")
        self.assertEqual(run.end().stats["rounds"], 1)

    def test_closed_pipe(self):
        target = self.start(build("crowd.c"), 1, 1)
        run = Run(self, "-p", target.pid, "--flush", "end", STAY, stdout=subprocess.PIPE)
        wait_for(lambda: is_traced(target.pid), "the attach")
        run.process.stdout.close()
        run.wait()
        self.assert_free(target)

    def test_a_signal_while_stderr_is_a_full_pipe(self):
        target = self.start(build("crowd.c"), 1, 0)
        ends = os.pipe()
        for end in ends:
            self.addCleanup(os.close, end)
        os.write(ends[1], bytes(fcntl.fcntl(ends[1], fcntl.F_GETPIPE_SZ)))
        run = Run(self, "-p", target.pid, stderr=ends[1])
        run.see("doze")
        self.assertGreater(run.end(signal.SIGTERM).count("doze"), 0)

    def test_the_target_exits(self):
        for mode in (
            [],
            ["--no-follow"],
            ["--no-stop"],
            ["--no-stop", "-F", 0.001],
            ["--no-follow", "-t"],
        ):
            target = self.start(build("crowd.c"), 2, 0)
            chosen = threads(target.pid)[-1:] if "-t" in mode else []
            target.wait_asleep()
            run = Run(self, "-p", target.pid, *mode, *chosen)
            wait_for(lambda: run.count("doze"), "a round")
            target.send()
            profile = run.wait()
            self.assertEqual(profile.count(), profile.stats["samples"])
            self.assertEqual(target.wait(PATIENCE), 0)

    def test_killed_at_100_random_moments(self):
        target = self.start(build("restless.c"))
        moments = random.Random(1)
        for turn in range(100):
            run = self.spawn(STACKSNAP, "-p", target.pid, "-F", 2000, "-o", os.devnull, STAY)
            wait_for(lambda: is_traced(target.pid), "the attach")
            sampler = sampler_of(run.pid)
            time.sleep(moments.uniform(0, 0.01))
            os.kill(sampler if turn % 2 else run.pid, signal.SIGKILL)
            wait_for(lambda: has_ended(sampler) and not is_traced(target.pid), "its end")
            run.end()
            self.assertEqual(len(ask(target)), 1)

    def test_ctrl_z_lets_go_and_fg_goes_on(self):
        target = self.start(build("restless.c"))
        run = Run(self, "-p", target.pid, STAY, preexec_fn=os.setpgrp)
        for number in signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU:
            run.see("restless", times=5)
            run.process.send_signal(number)
            wait_for(lambda: state(run.process.pid) == "T", "the suspension")
            # The kernel lets go a moment after the tracer can be joined.
            wait_for(lambda: not is_traced(target.pid), "the detach")
            self.assertLess(ask(target), ask(target))
            run.process.send_signal(signal.SIGCONT)
            wait_for(lambda: is_traced(target.pid), "the new attach")
        run.see("restless", times=5)
        run.end()

    def test_sigstop_of_stacksnap_holds_up_no_target(self):
        target = self.start(build("restless.c"))
        for mode in [], [STAY]:
            run = Run(self, "-p", target.pid, *mode)
            run.see("restless")
            run.process.send_signal(signal.SIGSTOP)
            wait_for(lambda: state(run.process.pid) == "T", "the stop")
            goal = ask(target)[0] + 50
            wait_for(lambda: ask(target)[0] >= goal, "progress")
            run.process.send_signal(signal.SIGCONT)
            run.end()

    def test_a_reader_that_takes_nothing_costs_the_target_nothing(self):
        target = self.start(build("restless.c"))
        deep = self.start(build("crowd.c"), 0, 1, 5000)
        run = Run(self, "-p", f"{target.pid},{deep.pid}", "-F", 1000, STAY, stdout=subprocess.PIPE)
        wait_for(lambda: is_traced(target.pid), "the attach")

        # The queue is full when the spinner is no longer stopped.
        def stops():
            with open(f"/proc/{threads(deep.pid)[-1]}/status") as status:
                return [line for line in status if line.startswith("voluntary")]

        def undisturbed():
            before, goal = stops(), ask(target)[0] + 300
            wait_for(lambda: ask(target)[0] >= goal, "progress")
            return stops() == before

        wait_for(undisturbed, "a full queue")
        self.assertTrue(is_traced(target.pid))
        run.process.terminate()
        self.assertEqual(run.process.wait(PATIENCE), 1)
        self.assertIn("takes nothing", run.err.read_text())
        self.assert_free(deep)
