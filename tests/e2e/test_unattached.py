"""What a tracer that stayed attached would take from a target, the default leaves it."""

import os
import resource
import signal
import subprocess
import sys
from pathlib import Path

from harness import PATIENCE, STACKSNAP, Case, build, need, need_root
from live import STAY, Run, ask, is_traced


class Unattached(Case):
    def test_a_sleeper_is_never_attached_to(self):
        target = self.start(build("crowd.c"), 1, 0)
        target.wait_asleep()
        Run(self, "-p", target.pid).see("doze", times=3)
        self.assertFalse(is_traced(target.pid))

    def test_an_ignored_signal_does_not_end_a_timed_wait(self):
        script = """if True:
            import ctypes, os, select
            poller, event = select.epoll(), ctypes.create_string_buffer(16)
            poller.register(0, select.EPOLLIN)
            print("ready", flush=True)
            print(ctypes.CDLL(None).epoll_wait(poller.fileno(), event, 1, 3600_000), flush=True)"""
        run = Run(self, "-o", "-", "--", sys.executable, "-c", "import os; print(os.getpid(), flush=True)\n" + script)
        run.see("epoll_wait", times=3)
        for _ in range(5):
            os.kill(int(run.err.read_text().split()[0]), signal.SIGWINCH)
            run.see("epoll_wait", times=3)
        run.process.send()
        self.assertEqual(run.wait().stderr.split()[2], "1")

    def privileged(self, *mode):
        """What a set-user-ID program and one with a capability say, as a user's commands."""
        need_root()
        user, program, setuid, capable = self.as_nobody(STACKSNAP, need("id"), need("grep"))
        setuid.chmod(0o4755)
        subprocess.run([need("setcap"), "cap_net_bind_service+ep", capable], check=True)
        script = '"$0" -u; "$1" CapEff /proc/self/status; :'
        command = ["-F", 1, *mode, "--", "sh", "-c", script, setuid, capable]
        return self.stacksnap(*command, program=program, **user).stderr

    def test_privileges_are_kept(self):
        self.assertRegex(self.privileged(), r"^0\nCapEff:\s0*400\n")

    def test_staying_attached_warns_of_each_that_is_lost(self):
        stderr = self.privileged(STAY)
        for name in "id", "grep":
            self.assertRegex(stderr, f"/{name} is set-user-ID.*leave out {STAY}")


class AnyMode(Case):
    def test_a_core_dump_is_whole(self):
        pattern = Path("/proc/sys/kernel/core_pattern").read_text()
        if "|" in pattern or "/" in pattern or resource.getrlimit(resource.RLIMIT_CORE)[1] == 0:
            self.skipTest("cores are not written to the working folder")
        script = "import os; heap = b'x' * (64 << 20); os.abort()"
        unlimited = [need("prlimit"), "--core=unlimited"]
        for mode in [], [STAY], ["--stop-all"]:
            command = ["-F", 1000, "-o", os.devnull, *mode, "--", *unlimited, sys.executable, "-c", script]
            self.stacksnap(*command, cwd=self.dir, status=128 + signal.SIGABRT)
            (core,) = self.dir.iterdir()
            self.assertGreater(core.stat().st_size, 64 << 20, mode)
            core.unlink()

    def test_a_program_that_forbids_restart_syscall_lives(self):
        for mode in [], [STAY], ["--stop-all"]:
            target = self.start(build("sandboxed.c"))
            run = Run(self, "-p", target.pid, "-F", 2000, *mode)
            run.see("main", times=1500)
            target.stdin.close()
            self.assertEqual(target.wait(PATIENCE), 0, mode)

    def test_a_thread_that_felt_a_stop_is_not_stopped_again(self):
        target = self.start(build("busy_calls.c"), "control")
        run = Run(self, "-p", target.pid, "-F", 1000)
        run.see("main", times=2500)
        stats = run.end().stats
        self.assertLessEqual(stats["calls_unrepaired"], 1)
        self.assertLessEqual(ask(target)[1], 1)
