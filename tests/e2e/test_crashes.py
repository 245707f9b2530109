"""What is said of a followed process that dies of a fault."""

import resource
import signal

import harness
from harness import build, need, parse_folded
from live import STAY
from naming import line_of


def without_cores():
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


class Crashes(harness.Case):
    def run_command(self, *command, status):
        return self.stacksnap("-q", STAY, "--", *command, status=status, preexec_fn=without_cores, cwd=self.dir)

    def test_each_fault_is_told_with_its_thread_and_its_stack(self):
        for how, number in [
            ("null", signal.SIGSEGV),
            ("abort", signal.SIGABRT),
            ("bus", signal.SIGBUS),
            ("illegal", signal.SIGILL),
            ("divide", signal.SIGFPE),
            ("abort-in-handler", signal.SIGABRT),
            ("sent-again", signal.SIGSEGV),
        ]:
            with self.subTest(how):
                result = self.run_command(build("crashes.c", "-g"), how, status=128 + number)
                told = rf'process \d+ "crashes" died of {number.name}, in thread \d+ "victim":\n'
                self.assertRegex(result.stderr, told + r"(.*\n)*.*go_wrong.*\n.* serve ")
                self.assertEqual(result.stderr.count("died of"), 1)
                self.assertTrue(all(s.startswith("stacksnap: ") for s in result.stderr.splitlines()))
                parse_folded(result.stdout)
                if how == "null":
                    self.assertRegex(result.stderr, rf"#0  go_wrong +crashes.c:{line_of('crashes.c', 'go_wrong')}\n")

    def test_the_default_says_how_to_get_the_stack(self):
        command = ["--", build("crashes.c", "-g"), "null"]
        result = self.stacksnap(*command, status=139, preexec_fn=without_cores, cwd=self.dir)
        self.assertRegex(result.stderr, f"died of SIGSEGV; .*{STAY}")

    def test_a_handled_fault_or_another_signal_is_no_crash(self):
        self.assertEqual(self.run_command(build("crashes.c", "-g"), "handled", status=0).stderr, "")
        self.assertEqual(self.run_command("sh", "-c", "kill -TERM $$", status=143).stderr, "")

    def test_children_that_crash_alike_get_one_stack(self):
        script = 'for i in 1 2 3; do "$0" null; done 2>/dev/null; exit 0'
        stderr = self.run_command("sh", "-c", script, build("crashes.c", "-g"), status=0).stderr
        self.assertEqual((stderr.count("died of SIGSEGV"), stderr.count("go_wrong")), (3, 1), stderr)

    def test_pythons_own_frames_are_in_it(self):
        script = "import ctypes\ndef peek(): ctypes.string_at(0)\npeek()"
        stderr = self.run_command(need("python3", "/usr/bin"), "-c", script, status=139).stderr
        self.assertRegex(stderr, r"died of SIGSEGV(.*\n)+.* peek +<string>")
