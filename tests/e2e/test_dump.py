"""The dump, which is for people, and jsonl, which is for scripts."""

import os
import pty
import re
import subprocess
import time

from harness import TARGETS, build, need
from triage import Case, family, settle, settle_around_busy, tids


def line_of(source, text):
    lines = (TARGETS / source).read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if text in line)


class Dump(Case):
    def bank(self, workers):
        target = self.start(build("bank.cpp", "-g"), workers)
        settle(target.pid)
        return target.pid

    def test_a_thousand_threads_fit_on_two_screens_with_the_idle_last(self):
        pid = self.bank(1000)
        dump = self.dump(pid)
        title, deadlock, *blocks = dump.split("\n\n")
        self.assertRegex(title, rf"^Process {pid}: \S+/bank 1000 \(1005 threads, \d stacks\)$")
        self.assertRegex(deadlock, "^Deadlock")
        self.assertRegex(blocks[0], r'^Thread \d+ "(teller|guard|auditor)": sleeping in futex')
        self.assertRegex(blocks[-1], r'^1000 threads "worker-\*" \(.*\): sleeping in futex\n')
        self.assertLess(len(dump.splitlines()), 100)

    def test_lines_and_inlined_functions(self):
        dump = self.dump(self.bank(0))
        self.assertRegex(dump, rf"bank::transfer +bank.cpp:{line_of('bank.cpp', 'second(to)')}\n")
        self.assertRegex(dump, r"std::mutex::lock +\S+:\d+ \(inlined\)\n")

    def test_running_threads_come_before_idle_ones(self):
        first = self.dump(self.one_busy_thread().pid).split("\n\n")[1]
        self.assertRegex(first, r'^Thread \d+ "busy": running\n  #0  compute')

    def test_many_waits_on_one_stack_are_cut_short_but_counted(self):
        fifos = [self.dir / f"fifo-{number}" for number in range(50)]
        for fifo in fifos:
            os.mkfifo(fifo)
        dump = self.dump(self.sleep_in(*(f"opener=open:{fifo}" for fifo in fifos)).pid)
        rest = re.search(r'(\d+) threads "opener" .*other waits', dump)
        self.assertEqual(dump.count(f"on {self.dir}/fifo-") + int(rest[1]), 50)
        self.assertLess(len(dump.splitlines()), 40)

    def test_deep_recursion_is_shown_once(self):
        dump = self.dump("-t", "deep", self.sleep_in("deep=descend:500").pid)
        self.assertRegex(dump, r"descend .*\n +\.+ the last frame 500 more times\n.+ make_call")

    def test_several_rounds_add_up(self):
        dump = self.dump("-n", 7, self.sleep_in("idle=sleep", "idle=sleep").pid)
        self.assertIn("(3 threads, 2 stacks, 7 rounds)", dump)
        self.assertRegex(dump, r'2 threads "idle" \(.*\), 14 samples: sleeping in')

    def test_root_frames_and_why_change_nothing(self):
        pid = self.sleep_in("one=sleep", "two=sleep").pid
        self.assertEqual(self.dump("--by", "tid", "--why", pid), self.dump(pid))

    def test_a_tree_has_a_section_for_each_process(self):
        target = self.start(build("held_locks.c"), "orphans")
        pids = family(target.pid)
        settle(*pids)
        sections = re.findall(r"^Process (\d+): ", self.dump("--tree", target.pid), re.MULTILINE)
        self.assertCountEqual(map(int, sections), pids)
        self.assertEqual(len(pids), 2)

    def test_beside_another_tracer(self):
        strace = [need("strace"), "-qq", "-f", "-o", os.devnull]
        calls = ["busy=compute", "idle=sleep", "ready", "line"]
        traced = self.start(*strace, build("sleep_in.c"), *calls)
        pid = family(traced.pid)[1]
        settle_around_busy(pid)
        result = self.stacksnap(pid)
        self.assertIn("--no-stop", result.stderr)
        self.assertRegex(result.stdout, r'"busy": running\n  #0  \[running\]\n')
        self.assertRegex(result.stdout, r'"idle": sleeping in clock_nanosleep\n(.+\n)+.*make_call')

    def on_terminal(self, pid, **environment):
        ours, theirs = pty.openpty()
        self.addCleanup(os.close, ours)
        self.addCleanup(os.close, theirs)
        inherited = {key: value for key, value in os.environ.items() if key != "NO_COLOR"}
        self.stacksnap(pid, stdout=theirs, env={**inherited, "TERM": "xterm", **environment})
        os.write(theirs, b"\0")
        text = b""
        while not text.endswith(b"\0"):
            text += os.read(ours, 65536)
        return text[:-1].decode().replace("\r\n", "\n")

    def test_colour_only_on_a_terminal_that_wants_it(self):
        pid = self.sleep_in().pid
        plain, coloured = self.dump(pid), self.on_terminal(pid)
        self.assertNotEqual(coloured, plain)
        self.assertEqual(re.sub("\033\\[[0-9;]*m", "", coloured), plain)
        self.assertEqual(self.on_terminal(pid, NO_COLOR="1"), plain)

    def test_a_targets_text_cannot_drive_the_terminal(self):
        path = self.dir / '\033[2J"\n'
        self.sleep_in(f"flock:{path}")
        pid = self.sleep_in(f"\033]0;x\a=flock:{path}").pid
        dump = self.dump(pid)
        self.assertNotRegex(dump, "[\033\a]")
        shown = f'{self.dir}/\\x1b[2J"\\x0a'
        self.assertIn(f"on {shown}", dump)
        self.assertEqual(self.waits(pid)["\\x1b]0;x\\x07"]["on"], shown)


class Jsonl(Case):
    def test_one_object_for_each_thread_in_each_round(self):
        pid = self.one_busy_thread().pid
        started = time.time()
        records = self.records("-p", pid, "-n", 3, "--why", "--by", "thread", "--flush", 0)
        expected = [(n, name, tid) for name, tid in tids(pid).items() for n in (1, 2, 3)]
        self.assertCountEqual([(r["round"], r["thread"], r["tid"]) for r in records], expected)
        keys = "time round pid tid process thread state wait complete frames".split()
        later_keys = "wait_details frequency cgroup ran_ns queued_ns survey ended_call errno".split()
        for record in records:
            self.assertEqual([key for key in record if key not in later_keys], keys)
            self.assertTrue(started - 1 <= record["time"] <= time.time())
            self.assertEqual((record["pid"], record["process"]), (pid, "sleep_in"))
            self.assertIs(record["complete"], True)
            busy = record["thread"] == "busy"
            self.assertEqual(record["state"], "running" if busy else "sleeping")
            self.assertEqual(record["wait"] is None, busy)
            self.assertTrue(all("module" in frame for frame in record["frames"]), record)

    def test_addr2line_agrees_with_a_frame(self):
        program = build("bank.cpp", "-g")
        target = self.start(program)
        settle(target.pid)
        (record,) = self.records("-t", "teller", "--lines", target.pid)
        frame = next(frame for frame in record["frames"] if frame["name"] == "bank::transfer")
        self.assertEqual(frame["module"], "bank")
        self.assertEqual(frame["line"], line_of("bank.cpp", "second(to)"))
        self.assertEqual(os.path.basename(frame["file"]), "bank.cpp")
        command = [need("addr2line"), "-fiCe", program, frame["address"]]
        self.assertIn("bank::transfer(", subprocess.check_output(command, text=True))
