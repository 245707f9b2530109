"""Where outputs go: files, links, devices, pipes and terminals, and what a failure leaves."""

import array
import fcntl
import os
import pty
import resource
import stat
import termios

import harness

PROFILE = "".join(f"main;function_{i:05} 1\n" for i in range(10000))


class OutputFiles(harness.Case):
    def setUp(self):
        super().setUp()
        (self.dir / "in").write_text(PROFILE)
        self.old = self.dir / "old"
        self.old.write_text("earlier 1\n")

    def convert(self, *args, **options):
        return self.stacksnap("--read", "in", *args, cwd=self.dir, **options)

    def assert_profile(self, text):
        self.assertTrue(text == PROFILE, text[:200])

    def assert_untouched(self):
        self.assertEqual(self.old.read_text(), "earlier 1\n")
        self.assertEqual(sorted(os.listdir(self.dir)), ["in", "old"])

    def test_bad_input_leaves_an_earlier_file_and_no_other(self):
        (self.dir / "in").write_text(PROFILE + "bad\n")
        self.convert("-o", "old", "-o", "new.svg", status=1)
        self.assert_untouched()

    def test_so_does_a_failure_of_another_output(self):
        result = self.convert("-o", "old", "-o", "/dev/full", status=1)
        self.assertIn("cannot write /dev/full: No space left", result.stderr)
        self.assert_untouched()

    def test_so_does_a_write_that_fails_half_way(self):
        def limit():
            resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

        result = self.convert("-o", "old", status=1, preexec_fn=limit)
        self.assertIn("cannot write old: File too large", result.stderr)
        self.assert_untouched()

    def test_an_output_that_cannot_be_opened(self):
        for path, cause in {"none/a": "No such file", ".": "Is a directory"}.items():
            self.assertIn(cause, self.convert("-o", "old", "-o", path, status=1).stderr)
        self.assert_untouched()

    def test_two_outputs_may_not_share_a_place(self):
        for first, second in ("old", "./old"), ("new", self.dir / "new"), ("-", "/dev/stdout"):
            self.assertIn("same place", self.convert("-o", first, "-o", second, status=2).stderr)
        self.assert_untouched()
        self.convert("-o", "/dev/null", "-o", "/dev/null")

    def test_an_input_may_be_the_output(self):
        self.convert("old", "-o", "old")
        self.assert_profile(self.old.read_text().removeprefix("earlier 1\n"))
        self.assertTrue(self.old.read_text().startswith("earlier 1\n"))

    def test_links_stay_links_and_a_file_keeps_its_mode(self):
        self.old.chmod(0o600)
        (self.dir / "sub").mkdir()
        (self.dir / "sub/link").symlink_to("../old")
        (self.dir / "dangling").symlink_to("sub/new")
        self.convert("-o", "sub/link", "-o", "dangling", umask=0o027)
        for link in "sub/link", "dangling":
            self.assertTrue((self.dir / link).is_symlink())
        for path, mode in (self.old, 0o600), (self.dir / "sub/new", 0o640):
            self.assert_profile(path.read_text())
            self.assertEqual(stat.S_IMODE(path.stat().st_mode), mode)

    def test_a_file_that_cannot_be_renamed_over_is_written_in_place(self):
        user, program = self.as_nobody(harness.STACKSNAP)
        self.addCleanup(self.dir.chmod, 0o777)
        self.old.chmod(0o666)
        for mode in 0o555, 0o1777:
            self.old.write_text(PROFILE * 2)
            self.dir.chmod(mode)
            self.convert("-o", "old", program=program, **user)
            self.assert_profile(self.old.read_text())
            self.assertEqual(sorted(os.listdir(self.dir)), ["in", "old", program.name])

    def test_a_file_that_is_read_only_is_refused(self):
        user, program = self.as_nobody(harness.STACKSNAP)
        self.old.chmod(0o444)
        result = self.convert("-o", "old", program=program, status=1, **user)
        self.assertIn("Permission denied", result.stderr)

    def test_dev_stdout_appends_where_stdout_does(self):
        with self.old.open("a") as stdout:
            self.convert("-o", "/dev/stdout", stdout=stdout)
        self.assertTrue(self.old.read_text() == "earlier 1\n" + PROFILE)

    def test_a_named_pipe(self):
        os.mkfifo(self.dir / "pipe")
        process = self.spawn(harness.STACKSNAP, "-q", "--read", "in", "-o", "pipe", cwd=self.dir)
        self.assert_profile((self.dir / "pipe").read_text())
        self.assertEqual(process.wait(harness.PATIENCE), 0)
        self.assertTrue((self.dir / "pipe").is_fifo())

    def test_a_closed_pipe_silences_only_its_own_output(self):
        reader, writer = os.pipe()
        os.close(reader)
        self.addCleanup(os.close, writer)
        self.convert("-o", "-", "-o", "old", stdout=writer)
        self.assert_profile(self.old.read_text())

    def test_a_full_non_blocking_pipe_holds_whole_lines_and_loses_none(self):
        reader, writer = os.pipe()
        os.set_blocking(writer, False)
        fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
        process = self.spawn(harness.STACKSNAP, "-q", "--read", "in", cwd=self.dir, stdout=writer)
        os.close(writer)
        with open(reader, "rb", buffering=0) as pipe:
            pieces = list(iter(lambda: pipe.read(1 << 20), b""))
        self.assertTrue(all(piece.endswith(b"\n") for piece in pieces))
        self.assert_profile(b"".join(pieces).decode())
        self.assertEqual(process.wait(harness.PATIENCE), 0)

    def test_a_live_stream_grows_under_its_name_and_a_kill_leaves_nothing_else(self):
        target = self.start(harness.build("pictured.c"))
        outputs = ["-o", "old", "-o", "new.svg", "--flush", "0"]
        process = self.spawn(harness.STACKSNAP, "-p", target.pid, *outputs, cwd=self.dir)
        harness.wait_for(lambda: self.old.read_text().count(";compute ") > 1, "two flushes")
        self.assertNotIn("earlier", self.old.read_text())
        process.end()
        try:
            os.close(os.open(self.dir, os.O_TMPFILE | os.O_RDWR))
        except OSError:
            self.skipTest("this file system has no files without a name")
        self.assertEqual(sorted(os.listdir(self.dir)), ["in", "old"])

    def terminal(self, rows, columns):
        screen, device = pty.openpty()
        self.addCleanup(os.close, screen)
        self.addCleanup(os.close, device)
        fcntl.ioctl(device, termios.TIOCSWINSZ, array.array("H", [rows, columns, 0, 0]))
        return screen, device

    def test_pprof_is_refused_on_a_terminal(self):
        result = self.convert("--format", "pprof", stdout=self.terminal(24, 80)[1], status=2)
        self.assertIn("terminal", result.stderr)

    def test_top_fits_its_window_and_changes_no_mode(self):
        screen, device = self.terminal(10, 24)
        before = termios.tcgetattr(device)
        self.convert("--format", "top", stdout=device, env={**os.environ, "TERM": "xterm"})
        text = ""
        while not text.endswith("\x1b[J"):
            text += os.read(screen, 4096).decode()
        lines = text.replace("\x1b[K", "").replace("\x1b[J", "").strip("\r\n").split("\r\n")
        self.assertEqual((len(lines), max(map(len, lines))), (8, 23))
        self.assertNotIn("\x1b", "".join(lines))
        self.assertEqual(termios.tcgetattr(device), before)

    def test_top_is_drawn_over_itself_at_each_flush(self):
        target = self.start(harness.build("pictured.c"))
        screen, device = self.terminal(5, 80)
        args = ["-q", "-p", target.pid, "-n", 3, "--flush", "0", "--format", "top"]
        self.stacksnap(*args, stdout=device, env={**os.environ, "TERM": "xterm"})
        os.write(device, b"END")
        text = ""
        while not text.endswith("END"):
            text += os.read(screen, 4096).decode()
        tables = text.split("\x1b[4A")
        self.assertGreaterEqual(len(tables), 3)
        self.assertEqual({table.count("\n") for table in tables}, {4})
        self.assertIn("6 samples", tables[-1])
