"""The target's calls, signals and job control behave as they do alone."""

import ctypes
import os
import signal
from pathlib import Path

from harness import PATIENCE, STACKSNAP, Case, build, need, need_root, state, threads, wait_for
from live import STAY, Run, ask, is_traced


class Harmless(Case):
    def test_sleepers_are_not_disturbed(self):
        for mode in [], [STAY]:
            target = self.start(build("undisturbed.c"))
            target.wait_asleep()
            run = Run(self, "-p", target.pid, "-F", 1000, *mode)
            run.see("in_timed_recv", times=200)
            target.send()
            results = [target.line() for _ in range(8)]
            self.assertEqual([line for line in results if not line.endswith(" ok")], [])
            self.assertEqual(target.wait(PATIENCE), 0)
            run.wait()

    def busy(self, kind, *mode, rounds=600):
        target = self.start(build("busy_calls.c"), kind)
        run = Run(self, "-p", target.pid, "-F", 1000, *mode)
        run.see("main")
        calls, _ = ask(target)
        run.see("main", times=rounds)
        wait_for(lambda: ask(target)[0] > calls + 1, "progress")
        return target, run

    def test_a_busy_epoll_loop_sees_no_eintr(self):
        for mode in [], [STAY]:
            target, run = self.busy("epoll", *mode)
            self.assertGreater(run.end().stats["samples_stopped"], 10)
            self.assertEqual(ask(target)[1], 0)

    def test_nor_does_a_loop_that_drains_a_terminal(self):
        target, run = self.busy("tcdrain")
        self.assertGreater(run.end().count("tcdrain"), 100)
        self.assertEqual(ask(target)[1], 0)

    def test_getrandom_is_never_short(self):
        for mode in [], [STAY]:
            target, run = self.busy("getrandom", *mode, rounds=200)
            self.assertGreater(run.end().count("getrandom"), 100)
            self.assertEqual(ask(target)[1], 0)

    def test_nor_is_getrandom_short_after_the_last_round(self):
        target = self.start(build("busy_calls.c"), "getrandom")
        for mode in [["-n", 1], ["-n", 2]] * 10:
            self.stacksnap("-p", target.pid, *mode)
        calls, _ = ask(target)
        wait_for(lambda: ask(target)[0] > calls, "progress")
        self.assertEqual(ask(target)[1], 0)

    def test_a_waitall_reader_is_spared_once_seen(self):
        target, run = self.busy("waitall", rounds=300)
        stats = run.end().stats
        self.assertGreater(stats["samples_perf"] + stats["samples_running_unseen"], 0)
        self.assertLessEqual(ask(target)[1], 1)

    def test_an_ignored_signal_does_not_end_a_wait(self):
        target = self.start(build("busy_calls.c"), "ignored")
        run = Run(self, "-p", target.pid, STAY)
        for _ in range(5):
            run.see("wait_for_ever", times=2)
            self.assertEqual(ask(target), [0, 0])

    def test_dd_copies_every_byte(self):
        for device, count in ("zero", 100), ("urandom", 6):
            command = ["dd", f"if=/dev/{device}", "of=/dev/null", "bs=16M", f"count={count}"]
            profile = self.profile("-F", 1000, "--", *command, env={**os.environ, "LC_ALL": "C"})
            self.assertIn(f"{count}+0 records in", profile.stderr)
            self.assertGreater(profile.count("read"), 0)

    def test_an_ignored_signal_does_not_cut_a_read_short(self):
        for mode in [], [STAY]:
            self.check_reads_under_signals(*mode)

    def check_reads_under_signals(self, *mode):
        target, run = self.busy("getrandom", "-F", 20, *mode, rounds=1)
        reader = threads(target.pid)[-1]
        # More of them than one read may be made again.
        for _ in range(40):
            calls, _ = ask(target)
            ctypes.CDLL(None).tgkill(target.pid, reader, signal.SIGWINCH)
            wait_for(lambda: ask(target)[0] > calls + 1, "progress")
        run.end()
        self.assertEqual(ask(target)[1], 0)
        target.end()

    def test_programs_with_a_leak_check_pass(self):
        for flags in ["address"], ["address", "-static-libasan"], ["leak"]:
            program = build("brood.c", f"-fsanitize={flags[0]}", *flags[1:])
            for work in 0, 30000:
                with self.subTest(flags=flags, work=work):
                    command = ["sh", "-c", f'"$0" child {work} >/dev/null; exit $?', program]
                    profile = self.profile("-F", 500, "--", *command)
            self.assertGreater(profile.count("child_work"), 0)

    def test_signals_and_exit_statuses_arrive(self):
        target = self.start(build("restless.c"))
        run = Run(self, "-p", target.pid, "-F", 1000, STAY)
        run.see("restless")
        goal = ask(target)[0] + 300
        wait_for(lambda: ask(target)[0] >= goal, "progress")
        self.assertGreaterEqual(run.end().stats["processes"], 300)

    def test_a_stopped_target_stays_stopped_and_job_control_works(self):
        for mode in [], [STAY]:
            self.check_job_control(*mode)

    def check_job_control(self, *mode):
        target = self.start(build("crowd.c"), 1, 1)

        def send(number, report):
            target.send_signal(number)
            wait_for(lambda: os.waitid(os.P_PID, target.pid, report | os.WNOHANG), "the report")

        def all_in(letters):
            return all(state(tid) in letters for tid in threads(target.pid))

        send(signal.SIGSTOP, os.WSTOPPED)
        run = Run(self, "-p", target.pid, "--by", "state", *mode)
        for _ in range(2):
            run.see("stopped", times=30)
            self.assertTrue(all_in("tT"))
            send(signal.SIGCONT, os.WCONTINUED)
            run.see("running", times=5)
            send(signal.SIGSTOP, os.WSTOPPED)
        run.see("stopped", times=30)
        profile = run.end()
        wait_for(lambda: all_in("T"), "the stop to hold")
        self.assertEqual(profile.count("spinner", "spin"), profile.stats["rounds"])


class OddStates(Case):
    def odd(self, *args):
        return self.start(build("odd_state.c"), *args)

    def test_a_vfork_parent(self):
        for mode in [], ["--stop-all"], [STAY]:
            target = self.odd("vfork")
            wait_for(lambda: state(target.pid) == "D", "D state")
            profile = self.profile("-p", target.pid, "-n", 20, *mode)
            self.assertEqual(profile.count("main", "vfork_parent"), 20)
            self.assertEqual(profile.count("spinner"), 20, (mode, profile.stdout, profile.stderr))
            target.send()
            target.expect("released")
            target.end()

    def test_a_frozen_cgroup(self):
        need_root()
        for root, name, frozen, thawed in [
            ("/sys/fs/cgroup", "cgroup.freeze", "1", "0"),
            ("/sys/fs/cgroup/unified", "cgroup.freeze", "1", "0"),
            ("/sys/fs/cgroup/freezer", "freezer.state", "FROZEN", "THAWED"),
        ]:
            if Path(root, "cgroup.procs").exists() and os.access(root, os.W_OK):
                self.frozen = self.freeze(Path(root, self.dir.name), name, frozen, thawed)
        if not hasattr(self, "frozen"):
            self.skipTest("no writable cgroup file system")

    def freeze(self, group, name, frozen, thawed):
        group.mkdir()
        self.addCleanup(group.rmdir)
        target, other = self.start(build("crowd.c"), 1, 1), self.odd("plain")
        self.addCleanup((group / name).write_text, thawed)
        (group / "cgroup.procs").write_text(str(target.pid))
        run = Run(self, "-p", f"{target.pid},{other.pid}")
        run.see("spin")
        (group / name).write_text(frozen)
        target.wait_asleep()
        run.see("spin", times=20)
        profile = run.end()
        self.assertEqual(profile.count("spinner"), 2 * profile.stats["rounds"])
        self.assertEqual(self.profile("-p", target.pid, "-n", 5).count("spin"), 5)
        (group / name).write_text(thawed)
        wait_for(lambda: state(threads(target.pid)[-1]) == "R", "the thaw")
        target.end()
        other.end()

    def test_a_main_thread_that_has_exited(self):
        target = self.odd("main-exits")
        wait_for(lambda: state(target.pid) == "Z", "the main thread's exit")
        for mode in [], [STAY]:
            profile = self.profile("-p", target.pid, "-n", 10, *mode)
            self.assertEqual((profile.count("spinner"), profile.count()), (10, 10))
            self.assertEqual(profile.stats["incomplete"], {})

    def test_exec_from_another_thread(self):
        for mode in [], [STAY], ["--no-stop"]:
            target = self.odd("thread-exec", build("crowd.c"), 2, 0)
            run = Run(self, "-p", target.pid, *mode)
            run.see("exec_at_word", times=3)
            target.send()
            run.see("sleeper", "doze", times=10)
            for stack in run.end().stacks:
                self.assertNotIn("exec_at_word" if stack[0] == "crowd" else "doze", stack)

    def test_exec_during_the_attach(self):
        target = self.odd("exec-loop")
        for mode in [[STAY]] * 15 + [[]] * 5:
            run = Run(self, "-p", target.pid, "-F", 500, "--by", "tid", *mode)
            run.see()
            # One life has 22 threads.
            wait_for(lambda: len({stack[0] for stack in run.stacks()}) > 50, "further lives")
            run.end()
        self.assertIsNone(target.poll())

    def test_a_namespaces_init_dies_of_its_crash(self):
        need_root()
        command = [need("unshare"), "-pf", build("odd_state.c"), "crash"]
        self.stacksnap(STAY, "--", *command, status=128 + signal.SIGSEGV, cwd=self.dir)

    def test_a_worker_of_io_uring(self):
        target = self.spawn(build("odd_state.c"), "uring")
        if target.line() != "ready" or len(threads(target.pid)) != 3:
            self.skipTest("this kernel gives io_uring no thread in the process")
        for mode in [], [STAY]:
            profile = self.profile("-p", target.pid, "-n", 10, *mode)
            self.assertEqual((profile.count("[kernel]"), profile.stats["threads"]), (10, 3))

    def test_thread_churn(self):
        target = self.odd("churn")
        run = Run(self, "-p", target.pid, "-F", 500)
        run.see("mayfly", times=20)
        profile = run.end()
        self.assertEqual(profile.count("spinner"), profile.stats["rounds"])
        self.assertFalse(is_traced(target.pid))

    def test_no_thread_slips_through_the_attach(self):
        target = self.odd("relay")
        for mode in [[], [STAY]] * 5:
            run = Run(self, "-p", target.pid, "-F", 1000, *mode)
            run.see("relay", times=10)
            run.end()
