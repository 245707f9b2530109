"""Real programs, with eu-stack as the oracle for their stacks."""

import re
import signal
import subprocess
import sys
import urllib.request

from harness import ROOT, Case, need, need_attach, wait_for
from live import Run, switches
from servers import Nginx, Postgres, Redis


class RealPrograms(Case):
    def setUp(self):
        super().setUp()
        need_attach()

    def oracle(self, pid):
        """For each thread, its frames from the innermost as addresses within their page."""
        result = subprocess.run(
            [need("eu-stack"), "-q", "-n0", "-p", str(pid)], capture_output=True
        )
        stacks = {}
        for block in result.stdout.decode().split("TID ")[1:]:
            frames = re.findall(r"^#\d+ +0x(\w+)", block, re.M)
            stacks[int(block.partition(":")[0])] = [int(address, 16) % 4096 for address in frames]
        return stacks

    def same_frames_as_eu_stack(self, pid):
        def agree():
            records = self.profile("-p", pid, "-n", 1, "--format=jsonl", "--frames=native").records
            self.ours = {
                record["tid"]: [int(frame["address"], 16) % 4096 for frame in record["frames"]]
                for record in records
                if record["complete"] and not any("?" in f["name"] for f in record["frames"])
            }
            self.theirs = self.oracle(pid)
            return self.ours.keys() == self.theirs.keys() and all(
                len(self.ours[tid]) == len(frames)
                # A frame may be placed at its call, or just after it.
                and all((a - b) % 4096 <= 1 for a, b in zip(frames, self.ours[tid]))
                for tid, frames in self.theirs.items()
            )

        # A thread may be awake for one of the two looks.
        if not any(agree() for _ in range(20)):
            self.assertEqual(self.ours, self.theirs)

    def test_sleeping_redis(self):
        self.same_frames_as_eu_stack(Redis(self).process.pid)

    def test_sleeping_nginx(self):
        nginx = Nginx(self)
        for pid in nginx.process.pid, *nginx.workers():
            self.same_frames_as_eu_stack(pid)

    def test_sleeping_python(self):
        script = "import threading as t; t.Timer(999, id).start(); print('ready'); input()"
        self.same_frames_as_eu_stack(self.start(sys.executable, "-uc", script).pid)

    def test_sleeping_node(self):
        script = "console.log('ready'); setTimeout(() => {}, 1e6)"
        self.same_frames_as_eu_stack(self.start(need("node"), "-e", script).pid)

    def test_sleeping_bash(self):
        self.same_frames_as_eu_stack(self.start(need("bash"), "-c", "echo ready; read; :").pid)

    def test_redis_under_load_is_drawn_by_flamegraph_pl(self):
        flamegraph = need("flamegraph.pl", "/usr/share/perl5/Devel/NYTProf")
        redis = Redis(self)
        redis.load("-P", 16)
        run = Run(self, "-p", redis.process.pid)
        run.see("processCommand", times=10)
        profile = run.end()
        self.assertLess(sum(profile.stats["incomplete"].values()), 0.02 * profile.count())
        svg = subprocess.check_output([flamegraph], input=profile.stdout, text=True)
        self.assertIn(f"all ({profile.count():,} samples", svg)
        self.assertIn("aeMain", svg)

    def test_nginx_goes_through_a_reload(self):
        nginx = Nginx(self)
        old = nginx.workers()
        wait_for(lambda: all(switches(pid)[0] > 0 for pid in old), "the workers to sleep")
        run = Run(self, "-p", nginx.process.pid, "--tree", "--by", "pid", "-F", 1000)
        fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
        for _ in range(200):
            self.assertEqual(fetch(f"http://127.0.0.1:{nginx.port}/").read(), b"hello")
        for pid in old:
            run.see(f"pid-{pid}")
        self.assertNotRegex(nginx.log.read_text(), r"\[(info|warn|error|crit|alert|emerg)\]")

        nginx.process.send_signal(signal.SIGHUP)
        wait_for(lambda: len(nginx.workers() - old) == 2 == len(nginx.workers()), "the reload")
        for pid in nginx.workers():
            run.see(f"pid-{pid}")
        run.end()
        self.assertNotRegex(nginx.log.read_text(), r"\[(info|warn|error|crit|alert|emerg)\]")

    def test_new_postgres_backends_are_picked_up(self):
        postgres = Postgres(self)
        run = Run(self, "-p", postgres.process.pid, "--tree", "--by", "command")
        run.see("CheckpointerMain")
        client = postgres.load("-c", 2, "-C")
        run.see("PostgresMain", times=20)
        roots = {stack[0] for stack in run.end().stacks}
        self.assertIn("postgres: checkpointer", roots)
        self.assertTrue(any("127.0.0.1" in root for root in roots), roots)
        self.assertIsNone(client.poll())

    def test_a_build_has_the_same_result(self):
        source = ROOT / "tests" / "targets" / "crowd.c"
        (self.dir / "Makefile").write_text(
            f"all: $(TO)1 $(TO)2\n$(TO)%: ; cc -O2 -pthread -D_GNU_SOURCE {source} -o $@\n"
        )
        command = [need("make"), "-j2", "-C", self.dir]
        subprocess.run([*command, "TO=alone"], check=True, stdout=subprocess.DEVNULL)
        profile = self.profile("-F", 2000, "--", *command, "TO=sampled")
        self.assertLessEqual({"make", "cc1", "as", "ld"}, {stack[0] for stack in profile.stacks})
        self.assertEqual((self.dir / "alone1").read_bytes(), (self.dir / "sampled1").read_bytes())
