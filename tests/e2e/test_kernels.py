"""Old kernels, gVisor, and a part of root's rights."""

import ctypes
import os
import resource
import shlex
import signal
from pathlib import Path

from harness import STACKSNAP, Case, Profile, build, need, need_root, state, threads, wait_for
from live import STAY, Run

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WALL = 0x40000000


def ptrace(request, tid):
    assert ctypes.CDLL(None).ptrace(request, tid, None, None) == 0


class OldKernels(Case):
    """Under this personality, uname gives a version of 2.6."""

    def setUp(self):
        super().setUp()
        self.old = [need("setarch"), "--uname-2.6"]

    def test_an_exec_does_not_need_the_tracer(self):
        target = self.start(build("exec_among_spinners.c"), build("crowd.c"), 2, 0)
        run = Run(self, "-p", target.pid, STAY, wrapper=self.old)
        run.see("spinner", times=6)
        # There a read of /proc would hold the tracer until the exec is over. Here we do.
        tasks = Path(f"/proc/{run.sampler}/task").iterdir()
        tracer = next(int(t.name) for t in tasks if (t / "comm").read_text() == "tracer\n")

        def hold_while_the_target_runs():
            ptrace(PTRACE_SEIZE, tracer)
            ptrace(PTRACE_INTERRUPT, tracer)
            os.waitpid(tracer, WALL)
            if state(target.pid) == "S":
                return True
            ptrace(PTRACE_DETACH, tracer)
            return False

        wait_for(hold_while_the_target_runs, "a sleeping main thread")
        try:
            target.send()
            wait_for(lambda: threads(target.pid) == [target.pid], "the exec")
        finally:
            ptrace(PTRACE_DETACH, tracer)
        run.see("sleeper", "doze", times=4)
        target.send()
        run.wait()

    def test_a_crash_is_still_told(self):
        result = self.stacksnap(
            "-q", STAY, "--", build("crashes.c", "-g"), "null", wrapper=self.old, cwd=self.dir,
            status=128 + signal.SIGSEGV,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_CORE, (0, 0)),
        )  # fmt: skip
        self.assertIn("SIGSEGV", result.stderr)


class Gvisor(Case):
    def runsc(self):
        """A sandbox that has our files and no network. All in it ends with its first process."""
        need_root()
        return [need("runsc"), "--network=none", "--ignore-cgroups", "--root", self.dir, "do"]

    def sandboxed(self, *args, target=None, rounds=5, asleep=0):
        """Samples `target`, or a sleeper and a spinner."""
        command = shlex.join(map(str, target or [build("crowd.c"), 1, 1]))
        script = f"""coproc {{ eval "exec $0"; }}; read -ru "$COPROC"
            until (($(cat /proc/$COPROC_PID/task/*/stat | grep -c ') S ') >= {asleep})); do :; done
            "$@" -p "$COPROC_PID"; exit"""
        wrapper = [*self.runsc(), "bash", "-c", script, command]
        return Profile(self.stacksnap(*args, "-n", rounds, wrapper=wrapper), None)

    def test_stop_all_gets_every_stack(self):
        profile = self.sandboxed("--stop-all")
        self.assertEqual(profile.count("sleeper", "doze"), 5, profile.stdout)
        self.assertEqual(profile.count("spinner", "spin"), 5, profile.stdout)
        self.assertEqual(profile.count("main"), 5, profile.stdout)
        self.assertEqual(profile.count("[incomplete]"), 0, profile.stdout)

    def test_the_default_wakes_no_sleeper_and_says_what_would(self):
        profile = self.sandboxed(asleep=2)
        self.assertEqual(profile.count("spinner", "spin"), 5, profile.stdout)
        self.assertEqual(profile.count("doze"), 0)
        self.assertRegex(profile.stderr, "--stop-all gets their stacks.*EINTR")
        self.assertNotIn("32-bit", profile.stderr)

    def test_a_thread_that_was_just_resumed_is_no_sleeper(self):
        crowd = [build("crowd.c"), 0, 4]
        profile = self.sandboxed("-F", 5000, target=crowd, rounds=60)
        self.assertEqual(profile.count("spinner", "spin"), 4 * 60, profile.stdout)

    def test_python_frames(self):
        code = "import time\ndef tick():\n print(flush=True)\n while True: time.time()\ntick()"
        profile = self.sandboxed("--stop-all", target=[need("/usr/bin/python3"), "-c", code])
        self.assertEqual(profile.count("[incomplete]"), 0, profile.stdout)
        self.assertEqual(profile.stdout.count(";tick"), profile.stdout.count("\n"), profile.stdout)
        self.assertEqual(profile.count(), 5)

    def test_an_ignored_signal_cuts_no_write(self):
        code = """if True:
            import os, signal
            out, into = os.pipe()
            if os.fork() == 0:
                while os.read(out, 1 << 16):
                    os.kill(os.getppid(), signal.SIGWINCH)
            print("wrote", os.write(into, bytes(4000000)))"""
        command = ["--off-cpu", "--", need("/usr/bin/python3"), "-c", code]
        self.assertIn("wrote 4000000", self.stacksnap(*command, wrapper=self.runsc()).stderr)


class Capabilities(Case):
    def test_the_one_that_is_missing_is_named(self):
        need_root()
        user, program = self.as_nobody(build("crowd.c"))
        target = self.start(program, 1, 0, **user)

        def sample(capabilities, status):
            only = [need("setpriv"), f"--bounding-set=-all{capabilities}", "--inh-caps=-all"]
            copy = self.as_nobody(STACKSNAP)[1]
            args = ["-p", target.pid, "-n", 2]
            return self.stacksnap(*args, wrapper=only, program=copy, status=status)

        self.assertIn("without CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH", sample("", 1).stderr)
        self.assertIn("needs CAP_DAC_READ_SEARCH", sample(",+sys_ptrace", 1).stderr)
        self.assertIn("without CAP_SYS_PTRACE,", sample(",+dac_read_search", 1).stderr)
        self.assertIn("sleeper;doze", sample(",+sys_ptrace,+dac_read_search", 0).stdout)
