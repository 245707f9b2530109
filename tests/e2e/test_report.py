"""--format report on live targets, and --read of jsonl."""

import gzip
import json
import os
import re
import signal
import subprocess
import unittest
from pathlib import Path

import triage
from harness import STACKSNAP, build, need, need_attach, need_root, parse_folded, wait_for
from live import sampler_of
from servers import Postgres


def section(report, title):
    """The paragraph that starts with `title`, or an empty one."""
    return next((part for part in report.split("\n\n") if part.startswith(title)), "")


class Recording:
    """A report and the jsonl of the same run, by which a test knows how far it has got."""

    def __init__(self, case, *args):
        self.case, self.jsonl, self.err = case, case.dir / "run.jsonl", case.dir / "run.err"
        command = [STACKSNAP, "--flush", "50ms", "--format", "report", "-o", "-", "-o", self.jsonl]
        with self.err.open("w") as err:
            self.process = case.spawn(*command, *args, stderr=err)

    def round(self):
        text = self.jsonl.read_bytes()[-20000:] if self.jsonl.exists() else b""
        return max(map(int, re.findall(rb'"round":(\d+),', text)), default=0)

    def take(self, rounds):
        goal = self.round() + rounds
        wait_for(lambda: self.round() >= goal, f"{rounds} more rounds")

    def end(self):
        """The report, which the recording must give too."""
        self.process.send_signal(signal.SIGINT)
        report = self.process.stdout.read().decode()
        self.case.assertEqual(self.process.wait(), 0, self.err.read_text())
        again = self.case.stacksnap("--read", self.jsonl, "--format", "report")
        self.case.assertEqual(again.stdout, report)
        self.case.assertNotRegex(report, "_start|clone3|start_thread")
        return report


class Findings(triage.Case):
    def hold_up(self, how):
        target = self.start(build("stalls.c"), how)
        run = Recording(self, "-p", target.pid)
        run.take(60)
        target.send()
        return target, run

    def test_a_queue_is_told_as_it_ends_and_blamed_on_the_holder(self):
        target, run = self.hold_up("lock")
        target.expect("done")
        wait_for(lambda: "rebuild_index" in run.err.read_text(), "the stall on stderr")
        report = run.end()
        self.assertRegex(
            report,
            r'Stall at .*\n  4 threads "req-\*" waited for mutex table_lock, in serve > step_two\n'
            rf'  held by {target.pid} "housekeep", running in main > rebuild_index\n',
        )
        self.assertRegex(section(report, "Blocked"), r"its holder .* in main > rebuild_index")
        self.assertIn('3 threads "pool-*" in pool > park', section(report, "Idle"))
        self.assertEqual(report.count("janitor"), section(report, "Idle").count("janitor"))

    def test_a_loop_that_does_not_come_back(self):
        target, run = self.hold_up("loop")
        target.expect("done")
        run.take(10)
        found = re.search(
            r'for ([\d.]+) (m?s)\n.*"loop" did not come back to its event loop\n.*loop > slow_disk',
            run.end(),
        )
        self.assertGreater(float(found[1]) / (1000 if found[2] == "ms" else 1), 0.4)

    def test_a_wait_within_work_is_blocked_although_its_call_looks_idle(self):
        _, run = self.hold_up("within")
        run.take(50)
        report = run.end()
        self.assertIn("step_two > park", section(report, "Blocked"))
        self.assertIn("step_two > sleep", section(report, "Blocked"))
        self.assertNotIn("step_two", section(report, "Idle"))
        self.assertNotIn("pool", section(report, "Blocked"))

    def test_a_gap_in_our_own_rounds_is_no_stall(self):
        target = self.start(build("stalls.c"), "lock")
        run = Recording(self, "-p", target.pid, "--no-stop")
        run.take(40)
        os.kill(sampler_of(run.process.pid), signal.SIGSTOP)
        target.send()
        target.expect("done")
        os.kill(sampler_of(run.process.pid), signal.SIGCONT)
        run.take(20)
        report = run.end()
        self.assertNotRegex(report, r"(?i)\bstalls? (at|of)\b")
        self.assertIn("took no samples", report)

    def test_a_cpu_quota(self):
        need_root()
        target = self.one_busy_thread()
        v1 = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us").exists()
        group = Path("/sys/fs/cgroup", "cpu" if v1 else "", f"stacksnap-test-{os.getpid()}")
        try:
            group.mkdir()
            self.addCleanup(group.rmdir)
            self.addCleanup(target.end)
            (group / ("cpu.cfs_quota_us" if v1 else "cpu.max")).write_text("10000")
            (group / "cgroup.procs").write_text(str(target.pid))
        except OSError as error:
            raise unittest.SkipTest(f"no CPU quota can be set here: {error}")
        run = Recording(self, "-p", target.pid)
        run.take(180)
        report = run.end()
        self.assertIn("Starved of CPU", report)
        self.assertNotRegex(report, "(?i)stall")
        self.assertGreater(int(re.search(r"(\d+)% of it waiting for a CPU", report)[1]), 70)
        self.assertIn(f"{group.name} was throttled", report)

    def test_backends_behind_a_row_lock_are_blocked_and_its_holder_is_idle(self):
        need_attach()
        server = Postgres(self)
        psql = [server.tool("psql"), *server.address, "-qAt"]
        update = "begin; update pgbench_branches set bbalance = 1; select 'locked';"
        sessions = [self.spawn(*psql) for _ in range(3)]
        sessions[0].send(update)
        sessions[0].expect("locked")
        for session in sessions[1:]:
            session.send(update)
        count = [*psql, "-c", "select count(*) from pg_locks where not granted"]
        wait_for(lambda: subprocess.check_output(count).strip() == b"2", "two waiters")
        report = self.dump("-p", server.process.pid, "--tree", "-n", 20, "--format", "report")
        self.assertRegex(report, r"(1\.[89]|2\.\d) blocked")
        self.assertRegex(section(report, "Blocked"), r"(?s)a lock.*heap_update")
        self.assertIn("secure_read", section(report, "Idle"))

    def test_the_gil_is_blamed_on_its_holder(self):
        need_attach()
        script = (
            "import threading, time\n"
            "def tick():\n"
            "    while True: time.sleep(0.001)\n"
            "def hog():\n"
            "    while True: sum(range(100000))\n"
            "threading.Thread(target=tick).start()\n"
            "print('ready', flush=True)\n"
            "hog()\n"
        )
        run = Recording(self, "-p", self.start(need("/usr/bin/python3"), "-c", script).pid)
        run.take(60)
        self.assertRegex(section(run.end(), "Blocked"), r"the GIL, in tick\n.*its holder .* hog")


def record(number, tid=7, frames=("work", "main"), **more):
    """A line as the first release wrote it."""
    head = {"time": 1000 + number / 50, "round": number, "pid": 7, "tid": tid, "process": "app"}
    rest = {"thread": f"t-{tid}", "state": "running", "wait": None, "complete": True, **more}
    line = {**head, **rest, "frames": [{"name": name, "module": "app"} for name in frames]}
    return json.dumps(line, separators=(",", ":")) + "\n"


WAITER = {"state": "sleeping", "wait": {"call": "futex", "on": "mutex m", "holder": 7}}
OLD = "".join(record(n) + record(n, 8, ("take", "main"), **WAITER) for n in range(1, 51))
FOLDED = "app;main;take 50\napp;main;work 50\n"


class Reading(triage.Case):
    def read(self, content, *args, **options):
        path = self.dir / "in.jsonl"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return self.stacksnap("--read", path, *args, **options)

    def test_a_recording_gives_what_the_live_run_wrote(self):
        target = self.start(build("bank.cpp", "-g"), 3)
        triage.settle(target.pid)
        saved = self.dir / "saved.jsonl"
        for options in (("--format", "dump"), ("--by", "thread,state", "--why")):
            with self.subTest(options):
                live = self.dump("-p", target.pid, "-n", 3, "-o", "-", "-o", saved, *options)
                again = self.dump("--read", saved, *options)
                # A dump's title has the command line, which is not recorded.
                self.assertEqual(again.partition("(")[2], live.partition("(")[2])
                if "--by" in options:
                    self.assertEqual(parse_folded(again), parse_folded(live))
                recorded = saved.read_text().replace('"frequency":100,', "")
                self.assertTrue(self.dump("--read", saved, "--format", "jsonl") == recorded)

    def test_a_file_of_the_first_release(self):
        report = self.read(OLD, "--format", "report").stdout
        self.assertRegex(report, "(?s)2 threads, watched for 1.0 s.*1.0 running, 1.0 blocked and 0 idle")
        self.assertIn("no CPU times", report)
        self.assertRegex(report, r"mutex m, in main > take\n.*its holder .* in main > work")
        self.assertIn("100 samples at 50 Hz", self.read(OLD, "--format", "top").stdout)

    def test_every_way_of_saving_it_gives_the_same_profile(self):
        objects = map(json.loads, OLD.splitlines())
        for name, content in {
            "gzip": gzip.compress(OLD.encode()),
            "byte order mark and CRLF": "\ufeff" + OLD.replace("\n", "\r\n"),
            "UTF-16": OLD.encode("utf-16"),
            "2>&1": "stacksnap: a\n\n" + OLD.replace("\n", "\nstacksnap: b\n", 1),
            "other order and keys": "\n".join(json.dumps({**o, "x": 1}, sort_keys=True) for o in objects),
        }.items():
            with self.subTest(name):
                result = self.read(content, "-q")
                self.assertEqual((result.stdout, result.stderr), (FOLDED, ""))

    def test_a_path_keeps_the_method_that_called_a_driver(self):
        names = ["java.lang.Thread.run", "com.shop.Orders.loadRecent"]
        names += [f"org.postgresql.core.v3.QueryExecutorImpl.step{i}" for i in range(6)]
        names += ["java.net.Socket$SocketInputStream.read", "sun.nio.ch.NioSocketImpl$1.read"]
        line = json.loads(record(1, state="sleeping", wait={"call": "read", "on": "tcp 10.0.0.7:5432"}))
        line["frames"] = [{"name": name, "language": "java"} for name in reversed(names)]
        self.assertIn("Orders.loadRecent", self.read(json.dumps(line), "--format", "report").stdout)

    def test_recordings_that_are_joined_follow_one_another(self):
        joined = OLD + OLD.replace('"time":100', '"time":200')
        report = self.read(joined, "--format", "report").stdout
        self.assertRegex(report, r"(?s)for 2\.\d s\n.*1.0 running, 1.0 blocked")

    def test_a_last_line_cut_short_is_a_warning(self):
        result = self.read(OLD + record(51)[:-20])
        self.assertEqual(result.stdout, FOLDED)
        self.assertRegex(result.stderr, r"in.jsonl:101: .*cut short")

    def test_a_bad_line_gets_its_file_line_cause_and_remedy(self):
        for line, cause in {
            "main 3\n": "not one whole JSON object",
            record(2)[:-9] + "\n": "not one whole JSON object",
            record(2).replace('"tid":7,', ""): 'lacks "tid"',
            record(2, state="dozing"): '"state" is not running',
            record(2, wait="futex"): '"wait" is not an object',
            record(-2): '"round" is out of range',
        }.items():
            with self.subTest(cause):
                result = self.read(record(1) + line + record(3), status=1)
                self.assertRegex(result.stderr, f"in.jsonl:2: .*{cause}.*; leave the line out")

    def test_its_text_stays_clean(self):
        for name in ("folded", "report", "dump"):
            text = self.read(record(1, frames=("a\x1b[2J",), thread="\n"), "--format", name).stdout
            self.assertIn(r"a\x1b[2J", text)

    def test_folded_text_cannot_be_split_by_thread(self):
        self.assertIn("only stacks and counts", self.read(FOLDED, "--by", "thread", status=2).stderr)
