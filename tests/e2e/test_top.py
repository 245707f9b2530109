"""top: what it leads with, its views and keys, and the terminal that it leaves."""

import fcntl
import os
import pty
import resource
import select
import signal
import struct
import termios

import harness
import recordings


class InAPipe(harness.Case):
    def rows(self, *args):
        result = self.stacksnap("--read", "-", "--format", "top", *args, input=recordings.server())
        return [line.split() for line in result.stdout.splitlines()[1:]]

    def test_the_programs_active_functions_lead_and_the_columns_stay(self):
        heading, *rows = self.rows()
        self.assertEqual(heading, ["SELF", "TOTAL", "RUNNING", "WAITING", "FUNCTION"])
        self.assertEqual([row[-1] for row in rows[:3]], ["render", "store", "wait_for_job"])
        self.assertIn(["80.0%", "80.0%", "-", "3.2", "s", "pthread_cond_wait"], rows)

    def test_by_chooses_the_rows(self):
        self.assertEqual(self.rows("--by", "thread")[1][-2:], ["req-0", "(10)"])
        self.assertEqual([row[-1] for row in self.rows("--by", "pool")], ["POOL", "req-*", "pool-*"])
        self.assertEqual(self.rows("--by", "process")[1][-2:], ["server", "(10)"])


class InTheReport(harness.Case):
    def test_processes_are_ranked_where_there_are_several(self):
        def report(text):
            return self.stacksnap("--read", "-", "--format", "report", input=text).stdout

        self.assertNotIn("Processes", report(recordings.server()))
        two = recordings.server().replace('"pid": 10, "tid": 10', '"pid": 9, "tid": 9')
        ranking = r"Processes.*\n +50%  server \(9\), mostly in serve > render\n +50%  server \(10\)"
        self.assertRegex(report(two), ranking)


class OnATerminal(harness.Case):
    def setUp(self):
        super().setUp()
        self.screen, self.device = pty.openpty()
        self.addCleanup(os.close, self.screen)
        self.addCleanup(os.close, self.device)
        fcntl.ioctl(self.device, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
        self.mode = termios.tcgetattr(self.device)

    def top(self, *args):
        def apart():
            # Unlike a session of its own, this lets SIGTSTP stop it.
            os.setpgid(0, 0)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))

        streams = dict.fromkeys(["stdin", "stdout", "stderr"], self.device)
        command = [harness.STACKSNAP, "--format", "top", "--flush", "20ms", *args]
        return self.spawn(*command, **streams, env={**os.environ, "TERM": "xterm"}, preexec_fn=apart)

    def read_until(self, wanted):
        text = b""
        while wanted.encode() not in text:
            self.assertTrue(select.select([self.screen], [], [], harness.PATIENCE)[0], text)
            text += os.read(self.screen, 4096)
            self.assertLess(len(text), 5_000_000, f"no {wanted} in {text[-2000:]}")
        return text.decode(errors="replace")

    def until_end(self, process):
        def ended():
            while select.select([self.screen], [], [], 0)[0]:
                os.read(self.screen, 4096)
            return process.poll() is not None

        harness.wait_for(ended, "stacksnap to end")
        return process.returncode

    def test_it_says_what_each_function_waits_for_and_puts_the_idle_last(self):
        (self.dir / "in").write_text(recordings.server())
        self.top("--read", self.dir / "in")
        self.assertRegex(
            self.read_until("read from"),
            r"(?s)80.0% is idle.* 50.0% [^\n]*store +waits for mutex table_lock"
            r".*\n  idle [^\n]*wait_for_job +waits in pthread_cond_wait",
        )

    def test_keys_choose_the_view_and_q_ends_it(self):
        top = self.top("-p", self.start(harness.build("pictured.c")).pid, "--by", "process")
        self.read_until("[p processes]")
        for key, wanted in {b"t": "waiter (", b"f": "FUNCTION"}.items():
            os.write(self.screen, key)
            self.read_until(wanted)
        os.write(self.screen, b"q")
        self.assertEqual(self.until_end(top), 0)
        self.assertEqual(termios.tcgetattr(self.device), self.mode)

    def test_the_mode_comes_back_at_any_signal(self):
        target = self.start(harness.build("pictured.c"))
        is_changed = lambda: termios.tcgetattr(self.device) != self.mode
        for number in signal.SIGTERM, signal.SIGUSR1, signal.SIGABRT, signal.SIGRTMIN:
            with self.subTest(number):
                top = self.top("-p", target.pid)
                self.read_until("q quit")
                self.assertTrue(is_changed())
                top.send_signal(number)
                self.assertEqual(self.until_end(top), 0 if number == signal.SIGTERM else -number)
                self.assertFalse(is_changed())
        top = self.top("-p", target.pid)
        self.read_until("q quit")
        top.send_signal(signal.SIGTSTP)
        harness.wait_for(lambda: harness.state(top.pid) == "T", "stacksnap to stop")
        self.assertFalse(is_changed())
        top.send_signal(signal.SIGCONT)
        harness.wait_for(is_changed, "the keys to be read again")

    def test_a_command_keeps_its_stdin(self):
        top = self.top("--", "sh", "-c", 'read line; test "$line" = quit')
        self.assertNotIn("q quit", self.read_until("FUNCTION"))
        self.assertEqual(termios.tcgetattr(self.device), self.mode)
        os.write(self.screen, b"quit\n")
        self.assertEqual(self.until_end(top), 0)
