"""A blocking transfer that we cut short is finished, however the run ends."""

import contextlib
import os
import re
import select
import signal
import socket
import struct
import subprocess
import sys
import tty
import unittest
import zlib
from pathlib import Path

from harness import PATIENCE, STACKSNAP, Case, build, need_perf, state, wait_for
from live import STAY, Run, ask, has_ended, is_traced

SIZE = 3_000_000
DATA = bytes(65 + (i + i // 251) % 53 for i in range(251 * 53)) * 226
DATA = DATA[:SIZE]


def tcp_pair():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
        near = socket.create_connection(listener.getsockname())
        near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
        return listener.accept()[0], near


def terminal():
    master, slave = os.openpty()
    tty.setraw(slave)
    return master, slave


MEDIA = {
    "pipe": os.pipe,
    "terminal": terminal,
    "unix": lambda: [end.detach() for end in socket.socketpair()],
    "datagram": lambda: [end.detach() for end in socket.socketpair(type=socket.SOCK_DGRAM)],
    "tcp": lambda: [end.detach() for end in tcp_pair()],
}


class Link:
    """A target, and our end of what it transfers over. We stay attached, so a test can cut it."""

    def __init__(self, case, call, medium, *options, timeout=0, restore_target_signals=True, **popen):
        self.case = case
        self.ours, theirs = MEDIA[medium]()
        case.addCleanup(self.close)
        if timeout:
            with socket.socket(fileno=os.dup(theirs)) as end:
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, struct.pack("ll", timeout, 0))
        (case.dir / "data").write_bytes(DATA)
        with (case.dir / "data").open() as source:
            files = theirs, source.fileno()
            inherits = {"pass_fds": files, "restore_signals": restore_target_signals}
            self.target = case.start(build("transfers.c"), call, *files, **inherits)
        os.close(theirs)
        self.run = Run(case, "-p", self.target.pid, STAY, *options, **popen)
        wait_for(lambda: is_traced(self.target.pid), "the attach")
        self.received = b""

    def close(self):
        with contextlib.suppress(OSError):
            os.close(self.ours)
        self.ours = -1

    def asleep_in(self):
        text = Path(f"/proc/{self.target.pid}/syscall").read_text()
        return text if state(self.target.pid) == "S" and text != "running\n" else None

    def begin(self):
        idle = wait_for(self.asleep_in, "sleep")
        self.target.send()
        wait_for(lambda: self.asleep_in() not in (None, idle), "the call to block")

    def cut(self, number=signal.SIGWINCH):
        """With an ignored signal, which wakes only a traced thread."""
        self.target.send_signal(number)
        status = Path(f"/proc/{self.target.pid}/status")
        wait_for(lambda: "ShdPnd:\t0000000000000000" in status.read_text(), "the signal")
        wait_for(self.asleep_in, "the call to block again")

    def read(self, up_to):
        while len(self.received) < up_to:
            assert select.select([self.ours], [], [], PATIENCE)[0], "the stream has dried up"
            self.received += os.read(self.ours, up_to - len(self.received))

    def write(self, data):
        while data:
            data = data[os.write(self.ours, data) :]

    def answer(self):
        result, intact, checksum = map(int, self.target.line().split())
        self.case.assertTrue(intact, "its registers or its vector have changed")
        return result, checksum

    def check_whole(self):
        self.read(SIZE)
        self.case.assertEqual(self.answer()[0], SIZE)
        self.case.assertEqual(zlib.adler32(self.received), zlib.adler32(DATA))

    def check_true_count(self):
        count, _ = self.answer()
        self.case.assertTrue(0 < count < SIZE)
        self.read(count)
        self.case.assertEqual(self.received, DATA[:count])
        self.case.assertEqual(select.select([self.ours], [], [], 0)[0], [])


class Finishing(Case):
    def test_each_kind_of_write_is_whole(self):
        for call, medium in [
            ("write", "pipe"),
            ("write", "terminal"),
            ("write", "tcp"),
            ("writev", "pipe"),
            ("writev", "unix"),
            ("pwritev2", "pipe"),
            ("sendto", "unix"),
            ("sendmsg", "tcp"),
            ("sendfile", "tcp"),
        ]:
            with self.subTest(call=call, medium=medium):
                link = Link(self, call, medium)
                link.begin()
                for part in 300_000, 1_500_000, 2_100_000, SIZE:
                    link.cut()
                    link.read(part)
                self.assertEqual(link.answer()[0], SIZE)
                self.assertEqual(zlib.adler32(link.received), zlib.adler32(DATA))
                stats = link.run.end().stats
                self.assertEqual((stats["calls_finished"], stats["calls_unrepaired"]), (1, 0))

    def test_a_receive_with_waitall_is_whole(self):
        for call, medium in ("recvfrom", "tcp"), ("recvmsg", "unix"):
            with self.subTest(call):
                link = Link(self, call, medium)
                link.begin()
                for start in range(0, SIZE, 1_000_000):
                    link.cut()
                    link.write(DATA[start : start + 1_000_000])
                self.assertEqual(link.answer(), (SIZE, zlib.adler32(DATA)))
                self.assertEqual(link.run.end().stats["calls_finished"], 1)

    def test_recvmmsg_gets_every_message(self):
        link = Link(self, "recvmmsg", "datagram")
        link.begin()
        for byte in b"abcd":
            link.cut()
            link.write(bytes([byte]))
        self.assertEqual(link.answer(), (4, zlib.adler32(b"abcd")))

    def test_io_uring_waits_for_its_completion(self):
        link = Link(self, "io_uring_enter", "unix")
        link.target.send()

        def waits():
            if select.select([link.target.stdout], [], [], 0)[0]:
                raise unittest.SkipTest("io_uring is not available")
            return (link.asleep_in() or "").startswith("426 ")

        wait_for(waits, "the wait")
        link.cut()
        link.cut()
        link.write(b"x")
        self.assertEqual(link.answer()[0], 1)
        self.assertEqual(link.run.end().stats["calls_finished"], 1)

    def test_io_getevents_gets_as_many_as_it_waits_for(self):
        link = Link(self, "io_getevents", "unix")
        link.begin()
        link.cut()
        link.cut()
        link.write(b"x")
        self.assertEqual(link.answer()[0], 2)

    def test_an_ignored_sigpipe_from_kill_ends_no_write(self):
        link = Link(self, "write", "pipe", restore_target_signals=False)
        link.begin()
        for _ in range(3):
            link.cut(signal.SIGPIPE)
        link.check_whole()

    def test_what_cannot_be_finished_is_said_at_once(self):
        # A stop of ours could otherwise cut it before the signal does.
        link = Link(self, "recvmsg+control", "unix", "--off-cpu")
        link.begin()
        link.write(DATA[:1_000_000])
        link.cut()
        self.assertLess(link.answer()[0], SIZE)
        said = rf"recvmsg in thread {link.target.pid} .* data is lost; leaving out {STAY}"
        wait_for(lambda: "recvmsg" in link.run.err.read_text(), "the warning")
        self.assertRegex(link.run.err.read_text(), said)
        self.assertEqual(link.run.end().stats["calls_unrepaired"], 1)

    def test_a_busy_sibling_is_not_made_to_take_the_signals_of_a_writer(self):
        script = "\n".join([
            "import os, sys, threading, zlib",
            "def spin():",
            "    while True: zlib.compress(bytes(9999999))",
            "threading.Thread(target=spin, daemon=True).start()",
            "print('ready', flush=True)",
            "while True: os.write(1, bytes(999999))",
        ])  # fmt: skip
        target = self.start(sys.executable, "-c", script)
        run = Run(self, "-p", target.pid, "--frames", "native", "--by", "tid", STAY, wrapper=(build("denied.c"), "perf_event_open"))
        run.see("write", times=3)
        target.send_signal(signal.SIGWINCH)

        def sibling_is_left_alone():
            os.read(target.stdout.fileno(), 1 << 20)
            target.send_signal(signal.SIGWINCH)
            unseen = {stack[0] for stack in run.stacks() if "[running]" in stack}
            return unseen - {f"tid-{target.pid}"} or "from now on" in run.err.read_text()

        wait_for(sibling_is_left_alone, "the sibling to be left alone")

    def test_unbuffered_python_loses_nothing(self):
        script = "for _ in range(10): print('a' * 3999999)"
        finished = 0
        for turn in range(200):
            options = ["-F", 1000, "-o", os.devnull, *([STAY] if turn % 2 else [])]
            profile = self.profile(*options, "--", sys.executable, "-u", "-c", script)
            self.assertEqual(len(profile.stdout), 40_000_000)
            self.assertLessEqual(profile.stats["calls_finished"], 2 + profile.stats["elapsed_seconds"])
            finished += profile.stats["calls_finished"]
            if turn >= 3 and finished > 0:
                return
        self.fail("no stop ever cut a write")

    def test_a_look_loses_nothing_of_a_write_whose_reader_then_pauses(self):
        size = 200_000_000
        script = f"import sys; sys.stdout.buffer.write(bytes({size}))"
        for _ in range(3):
            target = self.spawn(sys.executable, "-u", "-c", script)
            received = len(target.stdout.read(65536))
            look = self.spawn(STACKSNAP, "-q", target.pid, stdout=subprocess.DEVNULL)
            while look.poll() is None and received < size // 2:
                received += len(target.stdout.read(65536))
            self.assertEqual(look.wait(PATIENCE), 0)
            while block := target.stdout.read(1 << 20):
                received += len(block)
            self.assertEqual(received, size)

    def test_a_writer_is_left_alone_and_then_sampled_again(self):
        script = "import os\nprint('ready', flush=True); input(); os.write(1, b'a' * 999999 + b'\\n')\nwhile True: pass"
        target = self.start(sys.executable, "-c", script)
        run = Run(self, "-p", target.pid)
        target.send()
        wait_for(lambda: select.select([target.stdout], [], [], 0)[0], "the write")
        run.see("write", times=3)
        received = 0
        while received < 1_000_000:
            received += len(target.stdout.read(1 << 20))
        run.see("_PyEval_EvalFrameDefault", times=200)
        self.assertGreater(run.end().stats["samples_stopped"], 0)

    def test_a_thread_that_is_left_alone_gets_its_stack_from_perf_events(self):
        need_perf()
        target = self.spawn("sh", "-c", "exec dd if=/dev/zero bs=4M | cat >/dev/null")
        stats = self.profile("-p", target.pid, "--tree", "-n", 300).stats
        self.assertGreater(stats["samples_perf"], 50)
        self.assertLess(stats["samples_running_unseen"], stats["samples_perf"] / 20)


class Endings(Case):
    """In the middle of a repair."""

    def in_repair(self, call="writev", medium="pipe", *options, **more):
        link = Link(self, call, medium, *options, **more)
        link.begin()
        link.cut()
        link.read(500_000)
        wait_for(link.asleep_in, "the call to block again")
        return link

    def check_finished_behind_us(self, link, end, status=0):
        """The user has their prompt before the reader goes on, and nothing of ours stays after."""
        sampler = link.run.sampler
        end()
        self.assertEqual(link.run.process.wait(PATIENCE), status)
        self.assertFalse(has_ended(sampler))
        link.check_whole()
        wait_for(lambda: has_ended(sampler), "the sampler's end")
        wait_for(lambda: not is_traced(link.target.pid), "the detach")

    def test_ctrl_c(self):
        for call, medium in ("write", "pipe"), ("sendmsg", "unix"):
            link = self.in_repair(call, medium)
            self.check_finished_behind_us(link, lambda: os.killpg(link.run.process.pid, signal.SIGINT))
            profile = link.run.wait()
            self.assertIn("stays behind to finish", profile.stderr)
            self.assertEqual(profile.stats["calls_unrepaired"], 0)

    def test_a_signal_that_kills_us(self):
        for number in signal.SIGUSR1, signal.SIGKILL:
            link = self.in_repair(stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
            run = link.run.process
            self.check_finished_behind_us(link, lambda: (os.killpg(run.pid, number), run.stdout.read()), -number)

    def test_ctrl_z(self):
        link = self.in_repair(preexec_fn=os.setpgrp)
        link.run.process.send_signal(signal.SIGTSTP)
        wait_for(lambda: state(link.run.process.pid) == "T", "the suspension")
        link.check_whole()

    def test_the_end_of_a_duration(self):
        link = self.in_repair("writev", "pipe", "-d", 3, stdout=subprocess.PIPE)
        self.check_finished_behind_us(link, link.run.process.stdout.read)

    def test_our_reader_leaves(self):
        link = self.in_repair(stdout=subprocess.PIPE)
        self.check_finished_behind_us(link, link.run.process.stdout.close)

    def test_a_real_signal(self):
        link = self.in_repair()
        link.target.send_signal(signal.SIGUSR1)
        link.check_true_count()
        self.assertEqual(link.run.end().stats["calls_unrepaired"], 0)

    def test_a_timeout(self):
        link = self.in_repair("sendmsg", "unix", timeout=2)
        link.check_true_count()
        self.assertEqual(link.run.end().stats["calls_unrepaired"], 0)

    def test_a_broken_pipe_kills_it_as_it_would_alone(self):
        link = self.in_repair()
        link.close()
        self.assertEqual(link.target.wait(PATIENCE), -signal.SIGPIPE)

    def test_a_broken_socket_gives_a_count_and_no_signal_as_it_would_alone(self):
        link = self.in_repair("write", "unix")
        link.cut()
        link.close()
        self.assertTrue(500_000 <= link.answer()[0] < SIZE)
        self.assertEqual(link.received, DATA[:500_000])
        link.run.end()
        self.assertIsNone(link.target.poll())


class Ptrace(Case):
    def traced_its_child(self, flags, *mode):
        target = self.start(build("traces_child.c", *flags))
        run = Run(self, "-p", target.pid, *mode)
        run.see("main")
        return [ask(target) for _ in range(5)], run.end().stderr

    def test_a_program_that_imports_it_keeps_its_children(self):
        for mode in [], [STAY]:
            answers, stderr = self.traced_its_child([], *mode)
            self.assertEqual(answers, [[1]] * 5)
            self.assertEqual("uses ptrace" in stderr, bool(mode))

    def test_another_is_warned_of(self):
        self.assertRegex(self.traced_its_child(["-DRAW"], STAY)[1], f"traced by its parent.* {STAY}")
