"""Bad input gets one line, with the cause and the remedy, and the right exit status."""

import os
import platform
import subprocess
import unittest
from pathlib import Path

from harness import STACKSNAP, Case, build, need, need_root, state, wait_for
from live import STAY, Run, is_traced


class Usage(Case):
    def refused(self, status, pattern, *args, **options):
        result = self.stacksnap(*args, status=status, **options)
        self.assertFalse(result.stdout)
        self.assertRegex(result.stderr, r"\Astacksnap: [^\n]*\n\Z")
        self.assertRegex(result.stderr, pattern)

    def test_wrong_usage(self):
        for pattern, *args in [
            ("nothing to sample",),
            ("-p is empty.*pidof", "-p", ""),
            ("-p is empty", "-p", " , "),
            ("'abc' is not a process id", "-p", "1,abc"),
            ("'0' is not a process id", "-p", "0"),
            ("'-5' is not a process id", "-p", "-5"),
            ("is not a process id", "-p", "4294967297"),
            ("put -- before a command", "make"),
            ("put -- before a command", "make", "-j8"),
            ("the same place", "-p", os.getpid(), "-o", "x.json", "--stats", "./x.json"),
            ("-n: '0'", "-p", 1, "-n", 0),
            ("--rounds: '1.5'", "-p", 1, "--rounds=1.5"),
            ("-n: '9{20}'", "-p", 1, "-n", "9" * 20),
            ("-F: 'nan'", "-p", 1, "-F", "nan"),
            ("-F: '0'.*from 0.0001", "-p", 1, "-F", 0),
            ("-F: '1e9'", "-p", 1, "-F", "1e9"),
            ("-d: '5x'.*500ms", "-p", 1, "-d", "5x"),
            ("-d: '0'", "-p", 1, "-d", 0),
            ("--flush: '-1'", "-p", 1, "--flush", "-1"),
            ("--by: 'none'", "-p", 1, "--by", "pid,none"),
            ("--format: 'xml'.*folded", "-p", 1, "--format", "xml"),
            ("--unwinder: 'gdb'", "-p", 1, "--unwinder", "gdb"),
            ("-t: .* not a regular expression", "-p", 1, "-t", "("),
            ("unknown option --bogus", "--bogus=1"),
            ("unknown option -Z", "-qZ"),
            ("-n needs a value", "-p", 1, "-n"),
            ("--tree takes no value", "--tree=yes"),
            ("no command after --", "--"),
            ("choose one", "-p", 1, "--", "true"),
            ("choose one", "-p", 1, "--stop-all", "--no-stop"),
            ("--on-cpu and --off-cpu", "-p", 1, "--on-cpu", "--off-cpu"),
            ("-n is for a live process", "--read", "x", "-n", 1),
            ("--between: '5'.*FROM,TO", "-p", 1, "--between", 5),
            ("--between: '5,2'.*above FROM", "-p", 1, "--between", "5,2"),
            ("before --between begins", "-p", 1, "--between", "5,", "-d", 2),
            ("--last: '0'", "-p", 1, "--last", 0),
            ("--name: '' is not a name", "--name", ""),
            ("do not go with a command", "--name", "^$", "--", "true"),
            ("--name is for a live process", "--read", "x", "--name", "^$"),
            ("single -o", "-p", 1, "--format", "svg", "-o", "a", "-o", "b"),
            (r"'\\x1b\[2J\\x0a'", "-p", 1, "-n", "\x1b[2J\n"),
        ]:
            with self.subTest(args=args):
                self.refused(2, pattern, *args, cwd=self.dir)

    def test_help_and_version(self):
        lines = self.stacksnap("--help").stdout.splitlines()
        self.assertEqual(lines[0], "Examples:")
        self.assertLessEqual(len(lines), 45)
        self.assertLessEqual(max(map(len, lines)), 80)
        self.assertRegex(self.stacksnap("-V").stdout, r"\Astacksnap \d+\.\d+\.\d+\n\Z")

    def test_hints(self):
        def said(*args):
            result = self.stacksnap("-q", "--read", "-", *args, input="a;fun 1\n", cwd=self.dir)
            return result.stderr

        for name in "x.png", "x.HTML":
            self.assertRegex(said("-o", name), f"{name} gets folded text.*-o x.svg")
            self.assertEqual((self.dir / name).read_text(), "a;fun 1\n")
        self.assertEqual(said("-o", "x.html", "--format", "svg"), "")
        self.assertRegex(said("--focus", "[futex]"), r"character class.*'\\\[futex\]'")
        self.assertEqual(said("--focus", r"\[futex]", "--ignore", "[A-Z]", "--focus", "[fg]un"), "")

    def test_a_core_file(self):
        # An ELF header whose type is ET_CORE.
        header = b"\x7fELF\2\1\1".ljust(16, b"\0") + b"\4".ljust(48, b"\0")
        (self.dir / "core.7").write_bytes(header)
        self.refused(2, "reads no cores.*gdb.*eu-stack --core core.7", "core.7", cwd=self.dir)

    def test_missing_symbols_are_told_of_by_their_share(self):
        stripped = self.start(build("crowd.c", "-s"), 2, 0)
        for sleepers, wanted in (0, "in 75% of the samples most of the program's frames have no name, since symbols are missing in crowd"), (40, None):
            named = self.start(build("crowd.c", name="named"), sleepers, 0)
            stripped.wait_asleep()
            named.wait_asleep()
            said = self.stacksnap("-p", f"{stripped.pid},{named.pid}", "-n", 2).stderr
            self.assertIn(wanted, said) if wanted else self.assertNotIn("symbols", said)

    def test_no_such_process(self):
        self.refused(1, "no such process: 2147483647", "-p", 2**31 - 1)

    def test_a_proc_of_another_pid_namespace(self):
        need_root()
        wrapper = (need("unshare"), "--pid", "--fork")
        self.refused(1, "another PID namespace.*--mount-proc", "-p", 2, wrapper=wrapper)
        self.refused(125, "another PID namespace", "--", "true", wrapper=wrapper)

    def test_an_empty_profile_is_explained(self):
        target = self.start(build("crowd.c"), 1, 0)
        target.wait_asleep()
        for remedy, *args in ("leave out --on-cpu", "--on-cpu"), ("left nothing", "--focus", "^$"):
            self.assertIn(remedy, self.stacksnap("-p", target.pid, "-n", 2, *args).stderr)
        run = Run(self, "-p", target.pid, "-t", 10)
        wait_for(lambda: "no thread matches '10' so far" in run.err.read_text(), "the warning")

    def test_a_dump_of_a_target_that_exits_at_once(self):
        # The moment between attaching and reading is short, so it takes many tries to hit.
        for i in range(80):
            target = self.spawn("sleep", f"{i % 20 / 2000:.4f}")
            result = subprocess.run([STACKSNAP, str(target.pid)], capture_output=True)
            self.assertEqual(result.returncode, 0 if result.stdout else 1, result.stderr)

    def test_zombie(self):
        child = self.spawn("true")
        wait_for(lambda: state(child.pid) == "Z", "a zombie")
        self.refused(1, f"zombie.*parent, {os.getpid()}", "-p", child.pid)

    def test_kernel_thread(self):
        if not Path("/proc/2/comm").exists() or Path("/proc/2/comm").read_text() != "kthreadd\n":
            raise unittest.SkipTest("no kernel thread is visible here")
        self.refused(1, "kernel thread", "-p", 2)

    def test_itself(self):
        self.refused(1, "stacksnap itself", wrapper=("sh", "-c", 'exec "$0" -p $$'))

    def test_32_bit(self):
        if platform.machine() != "x86_64":
            raise unittest.SkipTest("the 32-bit target is for x86")
        source, program = self.dir / "pause.s", self.dir / "pause32"
        source.write_text(".globl _start\n_start: mov $29, %eax\nint $0x80\njmp _start\n")
        subprocess.run(
            [need("cc"), "-m32", "-nostdlib", "-static", source, "-o", program], check=True
        )
        try:
            target = self.spawn(program)
        except OSError:
            raise unittest.SkipTest("this kernel runs no 32-bit programs") from None
        target.wait_asleep()
        self.refused(1, "32-bit", "-p", target.pid)
        # As a child, it is counted and marked.
        run = Run(self, "--", program)
        run.see("pause32", "[incomplete]", "[unknown]")
        run.process.terminate()
        self.assertIn("unreadable", run.wait(128 + 15).stats["incomplete"])

    def test_an_output_that_cannot_be_opened_is_found_first(self):
        for option in "-o", "--stats":
            self.refused(1, "missing/out.*No such file", "-p", 2**31 - 1, option, "missing/out")
        self.refused(125, "missing/out", "-o", "missing/out", "--", "touch", self.dir / "ran")
        self.assertFalse((self.dir / "ran").exists())

    def test_full_disk(self):
        target = self.start(build("crowd.c"), 1, 0)
        self.refused(1, "No space left", "-p", target.pid, "--flush", 0, "-o", "/dev/full")
        self.assertFalse(is_traced(target.pid))

    def test_a_failed_run_leaves_an_earlier_profile(self):
        earlier = self.dir / "earlier.folded"
        earlier.write_text("main 1\n")
        self.refused(1, "no such process", "-p", 2**31 - 1, "-o", earlier)
        self.assertEqual(earlier.read_text(), "main 1\n")

    def test_staying_attached_contradicts_those_that_do_not(self):
        for option in "--perf", "--no-stop", "--no-follow":
            self.refused(2, f"{STAY} and {option} contradict", "-p", 1, STAY, option)

    def test_running_out_of_memory_is_explained(self):
        if "asan" in str(STACKSNAP) or "tsan" in str(STACKSNAP):
            return  # a sanitizer needs far more address space than this, and has its own message
        (self.dir / "in").write_text("".join(f"{'x' * 200}{i} 1\n" for i in range(300_000)))
        limited = [need("prlimit"), "--data=30000000"]
        result = self.stacksnap("--read", self.dir / "in", wrapper=limited, status=1)
        self.assertRegex(result.stderr, "out of memory; .")

    def test_another_tracer(self):
        target = self.start(build("crowd.c"), 1, 0)
        other = Run(self, "-p", target.pid, STAY)
        other.see("doze")
        pattern = rf"already traced by {other.sampler} \(snap-sampler\).*--no-stop"
        self.refused(1, pattern, "-p", target.pid, "-n", 5)
        self.assertEqual(self.profile("-p", target.pid, "-n", 5, "--no-stop").count("doze"), 5)

    def test_two_runs_side_by_side(self):
        target = self.start(build("crowd.c"), 0, 1)
        other = Run(self, "-p", target.pid, "-F", 1000)
        other.see("crowd")
        for _ in range(10):
            self.assertNotIn("traced", self.profile("-p", target.pid, "-n", 50, "-F", 1000).stderr)

    def test_another_user(self):
        need_root()
        target = self.start(build("crowd.c"), 1, 0)
        user, program = self.as_nobody(STACKSNAP)
        for mode in [], ["--no-stop"]:
            self.refused(1, "another user.*sudo", "-p", target.pid, *mode, program=program, **user)

    def test_not_dumpable(self):
        user, program, denied = self.as_nobody(STACKSNAP, build("denied.c"))
        target = self.start(denied, "nondumpable", **user)
        self.refused(1, "not dumpable.*sudo", "-p", target.pid, program=program, **user)

    def test_root_without_the_capability(self):
        need_root()
        target = self.start(build("crowd.c"), 1, 0)
        wrapper = (need("setpriv"), "--bounding-set", "-sys_ptrace")
        self.refused(1, "CAP_SYS_PTRACE.*container", "-p", target.pid, wrapper=wrapper)

    def test_seccomp(self):
        target = self.start(build("crowd.c"), 1, 1)
        wrapper = (build("denied.c"), "ptrace")
        env = {**os.environ, "ASAN_OPTIONS": "detect_leaks=0"}
        self.refused(1, "seccomp|Yama", "-p", target.pid, "-n", 5, STAY, wrapper=wrapper, env=env)
        # Sleepers can still be read.
        profile = self.profile("-p", target.pid, "-n", 5, wrapper=(*wrapper, wrapper[0], "perf_event_open"), env=env)
        self.assertRegex(profile.stderr, "seccomp|Yama")
        self.assertEqual((profile.count("doze"), profile.count("[running]")), (5, 5))
