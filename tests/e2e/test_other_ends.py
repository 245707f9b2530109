"""Who is at the other end of a pipe or a local connection, and the chains that a dump opens with."""

import re
import sys
from pathlib import Path

import harness
import triage
from harness import status, wait_for
from live import Run, switches
from servers import Postgres
from triage import family, settle

FILL = 'os.write(1, b"ready\\n"); os.write(out, bytes(1 << 24))'


def named(root, name):
    """The process of that name among `root` and its descendants, once there is one."""

    def find():
        for pid in family(root):
            try:
                if status(pid)["Name"] == name:
                    return pid
            except OSError:
                continue

    return wait_for(find, name)


class OtherEnds(triage.Case):
    def setUp(self):
        super().setUp()
        harness.need_attach()

    def python(self, script, processes=2):
        target = self.start(sys.executable, "-c", "import os, signal, socket, time\n" + script)
        wait_for(lambda: len(family(target.pid)) == processes, "its children")
        settle(*family(target.pid))
        return family(target.pid)

    def opening(self, *args):
        return "\n".join(self.dump(*args).splitlines()[:12])

    def test_a_parent_that_waits_for_a_child_which_writes_to_it_is_deadlocked(self):
        script = f"_, out = os.pipe()\nif os.fork() == 0: {FILL}\nos.wait()"
        parent, child = self.python(script)
        before = switches(child)
        links = [f"{parent} .* for a child to end; .* {child} ", f"{child} .* to write to a pipe.* {parent} "]
        for arguments in ["--tree", parent], [parent], [child]:
            with self.subTest(arguments):
                for link in links:
                    self.assertRegex(self.opening(*arguments), f"Deadlock.*\n(  .*\n)*  process {link}")
        self.assertEqual(switches(child), before)
        last = self.records("-p", parent, "--tree", "-n", 1)
        self.assertEqual({r["tid"]: (r["wait"]["holder"], r["wait"]["deadlock"]) for r in last}, {parent: (child, True), child: (parent, True)})

    def test_it_is_none_while_anybody_could_end_it(self):
        fork = f"_, out = os.pipe()\nif (first := os.fork()) == 0: {FILL}\n"
        for name, script, count in [
            ("another reader", fork + "if os.fork() == 0: time.sleep(600)\nos.waitpid(first, 0)", 3),
            ("another thread", fork + "import _thread; _thread.start_new_thread(time.sleep, (600,))\nos.wait()", 2),
            ("an alarm", fork + "signal.signal(signal.SIGALRM, print); signal.alarm(600)\nos.wait()", 2),
        ]:  # fmt: skip
            with self.subTest(name):
                parent, child, *_ = self.python(script, count)
                dump = self.dump("--tree", parent)
                self.assertNotIn("Deadlock", dump)
                self.assertRegex(dump, rf'{child} ".*",\s+which .* to write to a pipe')

    def test_a_deadlock_that_forms_during_a_run_is_found(self):
        script = f"_, out = os.pipe()\nif os.fork() == 0: {FILL}\nos.read(0, 1)\nos.wait()"
        target = self.start(sys.executable, "-c", "import os\n" + script)
        run = Run(self, "-p", target.pid, "--tree", "--format", "jsonl")
        wait_for(lambda: '"round":3,' in run.out.read_text(), "rounds")
        self.assertNotIn("deadlock", run.out.read_text())
        target.send()
        for pid in family(target.pid):
            wait_for(lambda: re.search(f'"tid":{pid},.*"deadlock":true', run.out.read_text()), "it")

    def test_a_pipeline_whose_last_stage_does_not_read(self):
        shell = self.spawn("sh", "-c", "yes | cat | sleep 600").pid
        yes, cat, sleep = (named(shell, name) for name in ("yes", "cat", "sleep"))
        settle(shell, yes, cat, sleep)
        chain = rf'(?s){yes} "yes" .* to write to a pipe.*{cat} "cat",.* to write.*{sleep} "sleep", which .*sle'
        for arguments in ["--tree", shell], [shell], [yes]:
            self.assertRegex(self.opening(*arguments), chain)
        self.assertIn(f"{sleep} was not sampled. Next: stacksnap -r {sleep}", self.opening(yes))

    def test_a_substitution_whose_pipe_a_daemon_has_inherited(self):
        script = 'x=$(sh -c "sleep 600 & echo \\$! >&2") 2>&1'
        shell = self.spawn("sh", "-c", f"exec 2>&1; {script}")
        daemon = int(shell.line())
        wait_for(lambda: status(daemon)["Name"] == "sleep" and len(family(shell.pid)) <= 2, "it")
        wait_for(lambda: daemon not in family(shell.pid), "the daemon to be orphaned")
        settle(shell.pid, daemon)
        before = switches(daemon)
        self.assertRegex(
            self.opening("--tree", shell.pid),
            f'{shell.pid} "sh" .* for input from a pipe\n.*\n.* {daemon} "sleep", .*\n  {daemon} was not sampled',
        )
        self.assertEqual(switches(daemon), before)

    def test_fifos_and_connections_accepted_or_not(self):
        fifo, path = self.dir / "fifo", self.dir / "socket"
        serve = "server = socket.socket({0}); server.bind({1}); server.listen(); at = server.getsockname()\n"
        connect = "if os.fork():\n server.close(); end = socket.socket({0}); end.connect(at); print('ready', flush=True); end.recv(1)\n"
        cases = {"fifo": f"os.mkfifo('{fifo}')\nif os.fork(): end = open('{fifo}'); print('ready', flush=True); end.read()\nend = open('{fifo}', 'w')\n"}  # fmt: skip
        for kind, address in ("socket.AF_INET", "('127.0.0.1', 0)"), ("socket.AF_UNIX", f"'{path}' + str(os.getpid())"):  # fmt: skip
            cases[kind] = (serve + connect).format(kind, address)
            cases[kind + " accepted"] = cases[kind] + "kept = server.accept(); server.close()\n"
        for name, script in cases.items():
            with self.subTest(name):
                client, server = self.python(script + "time.sleep(600)")
                (record,) = self.records(client)
                self.assertEqual(record["wait"].get("holder"), server)

    def test_two_that_write_to_each_other_and_never_read(self):
        for pair in [
            "a, b = socket.socketpair()",
            "s = socket.create_server(('127.0.0.1', 0)); a = socket.create_connection(s.getsockname()); b = s.accept()[0]",
        ]:  # fmt: skip
            with self.subTest(pair):
                script = "\nif os.fork(): a, b = b, a; print('ready', flush=True)\nb.close(); a.sendall(bytes(1 << 27))"
                parent, _ = self.python(pair + script)
                wait_for(lambda: "Deadlock" in self.opening(parent), "the deadlock")

    def test_busy_pipelines_are_never_deadlocked(self):
        echo = "import os\na, b = os.pipe(); c, d = os.pipe()\nif os.fork(): a, d = c, b; os.write(d, b'x')\nwhile True: os.write(d, os.read(a, 1))"
        script = f'"{sys.executable}" -c "$0" & while :; do x=$(seq 30000 | sort | cat); done'
        shell = self.spawn("sh", "-c", script, echo)
        for _ in range(25):
            self.assertNotIn("Deadlock", self.dump("--tree", shell.pid))

    def test_postgres_opens_with_its_queue_and_shows_equal_backends_once(self):
        server = Postgres(self)

        def session(*statements):
            client = self.spawn(server.tool("psql"), *server.address, "-qAt")
            client.send("".join(s + ";" for s in statements))
            return client

        update = "update pgbench_branches set bbalance = 1"
        session("begin", update, "select 'held'").expect("held")
        for _ in range(6):
            session(update)
            session("select 'here'").expect("here")

        def titles():
            return [Path(f"/proc/{pid}/cmdline").read_text() for pid in family(server.process.pid)]

        wait_for(lambda: sum("waiting" in title for title in titles()) == 6, "the queue")
        dump = wait_for(lambda: (d := self.dump("--tree", server.process.pid)).count("ProcSleep") == 2 and d, "sleep")
        self.assertRegex(dump, r'(?s)\d processes "postgres" [^\n]* a lock.*idle in transaction')
        self.assertLess(dump.index("ProcSleep"), dump.index("secure_read"))
        self.assertEqual(dump.count("secure_read"), 1)
