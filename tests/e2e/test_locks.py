"""Who holds a lock, and which threads are deadlocked."""

import fcntl
import os
import signal

from harness import build, need, need_attach, need_root, state, threads, wait_for
from triage import Case, family, settle, tids, wchan

PID_NAMESPACE = "--pid", "--fork", "--mount-proc"
CYCLE = {"teller": "guard", "guard": "auditor", "auditor": "teller"}


class Deadlocks(Case):
    def check_bank(self, pid, named=True):
        settle(pid)
        ids, waits = tids(pid), self.waits(pid)
        locks = {"teller": "vault", "guard": "journal", "auditor": "ledger"}
        dump = self.dump(pid)
        for waiter, holder in CYCLE.items():
            on = f"mutex bank::{locks[waiter]}" if named else "mutex"
            wait = {"call": "futex", "on": on, "holder": ids[holder], "deadlock": True}
            self.assertEqual(waits[waiter], wait)
            line = f'{ids[waiter]} "{waiter}" waits for (a )?{on}.*, held by thread {ids[holder]} "{holder}"'
            self.assertRegex(dump.split("\n\n")[1], line)
        for bystander in "reporter", "bank":
            self.assertEqual(waits[bystander]["holder"], ids["teller"])
            self.assertNotIn("deadlock", waits[bystander])
        self.assertEqual(dump.split("\n\n")[1].count("held by"), len(CYCLE))

    def test_three_way_however_it_was_built(self):
        for flags in ["-O0", "-g"], ["-g"], ["-s"]:
            with self.subTest(flags):
                target = self.start(build("bank.cpp", *flags))
                self.check_bank(target.pid, named="-s" not in flags)

    def test_ids_are_translated_out_of_a_pid_namespace(self):
        bank = build("bank.cpp", "-g")
        target = self.start(*self.unshare(*PID_NAMESPACE), bank)
        self.check_bank(family(target.pid)[1])

    def test_a_stopped_process_is_still_deadlocked(self):
        target = self.start(build("bank.cpp", "-g"))
        settle(target.pid)
        target.send_signal(signal.SIGSTOP)
        wait_for(lambda: all(state(tid) == "T" for tid in threads(target.pid)), "the stop")
        self.check_bank(target.pid)

    def test_also_when_every_thread_is_stopped_for_the_dump(self):
        target = self.start(build("bank.cpp", "-g"))
        settle(target.pid)
        self.assertIn("Deadlock", self.dump("--stop-all", "-n", 5, target.pid))

    def test_every_round_has_it(self):
        target = self.start(build("bank.cpp", "-g"))
        settle(target.pid)
        stuck = [r for r in self.records("-p", target.pid, "-n", 5) if r["wait"].get("deadlock")]
        self.assertCountEqual([r["thread"] for r in stuck], 5 * list(CYCLE))

    def test_self_rwlock_and_join_but_not_a_timed_lock(self):
        target = self.start(build("held_locks.c"), "cycles")
        settle(target.pid)
        ids, waits = tids(target.pid), self.waits(target.pid)
        stuck = {name: wait["holder"] for name, wait in waits.items() if wait.get("deadlock")}
        pairs = [("self", "self"), ("reader", "writer"), ("joiner", "joined")]
        self.assertEqual(stuck, {a: ids[b] for pair in pairs for a, b in (pair, pair[::-1])})
        self.assertEqual(waits["impatient"]["holder"], ids["patient"])
        self.assertEqual(self.dump(target.pid).count("Deadlock"), 3)

    def test_a_long_cycle(self):
        target = self.start(build("held_locks.c"), "ring", 100)
        settle(target.pid)
        self.assertRegex(self.dump(target.pid), r'(  thread \d+ "ring" waits for a mutex.*\n.*\n){8}  and 92 more')

    def test_contention_is_no_deadlock(self):
        target = self.start(build("held_locks.c"), "busy")
        for mode in [], ["--stop-all"]:
            with self.subTest(mode):
                records = self.records("-p", target.pid, "-n", 200, "-F", 500, *mode)
                waits = [record["wait"] or {} for record in records]
                self.assertGreater(sum("holder" in wait for wait in waits), 50)
                self.assertEqual([wait for wait in waits if wait.get("deadlock")], [])


class Holders(Case):
    def check_kinds(self, pid, named=True):
        def everybody_waits():
            child = family(pid)[1]
            settle(pid, child)
            return "futex" in wchan(child)

        wait_for(everybody_waits, "the child to block")
        mutexes = "normal recursive errorcheck adaptive robust inheriting retaken".split()
        held = {name: f"mutex {name}" for name in mutexes}
        held.update(timed="mutex normal", reader="rwlock written", writer="rwlock written")
        held.update(on_heap="mutex", shared="mutex", joiner="thread")
        owner = tids(pid)["owner"]
        expected = {name: {"on": on, "holder": owner} for name, on in held.items()}
        expected["after_readers"] = {"on": "rwlock read_only"}
        for wait in expected.values() if not named else ():
            wait["on"] = wait["on"].split()[0]
        expected.update(condition={}, semaphore={}, barrier={}, stdio={}, lookalike={})
        waits = self.waits("--tree", pid)
        del waits["owner"]
        self.assertEqual(waits, {name: {"call": "futex", **w} for name, w in expected.items()})

    def test_every_kind_of_lock(self):
        self.check_kinds(self.start(build("held_locks.c"), "kinds").pid)

    def test_every_kind_without_any_symbol(self):
        target = self.start(build("held_locks.c", "-static", "-s"), "kinds")
        self.check_kinds(target.pid, named=False)

    def test_every_kind_in_a_pid_namespace(self):
        unshare = self.unshare(*PID_NAMESPACE)
        self.check_kinds(family(self.start(*unshare, build("held_locks.c"), "kinds").pid)[1])

    def test_owners_that_are_not_there(self):
        target = self.start(build("held_locks.c"), "orphans")
        settle(*family(target.pid))
        dump = self.dump("--tree", target.pid)
        self.assertRegex(dump, r'"orphan": .* mutex normal held by \d+, which has exited')
        self.assertRegex(dump, f'"forked": .* mutex first held by {target.pid} .* was forked')
        self.assertNotIn("Deadlock", dump)

    def test_an_exited_owner_in_a_pid_namespace_has_no_id(self):
        unshare = self.unshare(*PID_NAMESPACE)
        pid = family(self.start(*unshare, build("held_locks.c"), "orphans").pid)[1]
        settle(pid)
        self.assertIn("mutex normal held by a thread that has exited", self.dump(pid))
        self.assertNotIn("holder", self.waits(pid)["orphan"])


class FileLocks(Case):
    def blocked(self, *targets):
        """Lets each target go on to its second lock, and waits until it sleeps there."""
        for target in targets:
            target.send()
        settle(*(target.pid for target in targets))

    def test_the_holder_of_each_kind(self):
        for kind, call in ("flock", "flock"), ("posix", "fcntl"), ("ofd", "fcntl"):
            with self.subTest(kind):
                path = self.dir / kind
                holder = self.sleep_in(f"{kind}:{path}")
                waiter = self.sleep_in(f"waiter={kind}:{path}")
                wait = {"call": call, "on": str(path), "holder": holder.pid}
                self.assertEqual(self.waits(waiter.pid)["waiter"], wait)
                self.assertIn(f'held by process {holder.pid} "sleep_in"', self.dump(waiter.pid))

    def test_the_holder_of_the_byte_that_is_wanted(self):
        path = self.dir / "table"
        holders = [self.sleep_in(f"posix:{path}@{byte}") for byte in range(3)]
        waiter = self.sleep_in(*(f"{byte}=ofd:{path}@{byte}" for byte in range(3)))
        waits = self.waits(waiter.pid)
        self.assertEqual([waits[str(b)]["holder"] for b in range(3)], [h.pid for h in holders])

    def test_a_lock_that_flock_1_took_for_a_shell(self):
        path = self.dir / "lock"
        script = f"exec 9>{path}; {need('flock')} 9; exec {build('sleep_in.c')} ready line"
        shell = self.start("sh", "-c", script)
        waiter = self.sleep_in(f"waiter=flock:{path}")
        self.assertEqual(self.waits(waiter.pid)["waiter"]["holder"], shell.pid)

    def crossed(self, kind, *extra):
        a, b = f"{kind}:{self.dir}/{kind}-a", f"{kind}:{self.dir}/{kind}-b"
        pair = self.sleep_in(a, "ready", "line", b), self.sleep_in(*extra, b, "ready", "line", a)
        self.blocked(*pair)
        return [target.pid for target in pair]

    def test_a_cycle_across_processes(self):
        for kind in "flock", "ofd":
            with self.subTest(kind):
                one, other = self.crossed(kind)
                waits = {record["pid"]: record["wait"] for record in self.records(one, other)}
                found = {pid: (wait["holder"], wait.get("deadlock")) for pid, wait in waits.items()}
                self.assertEqual(found, {one: (other, True), other: (one, True)})
                self.assertEqual(self.dump(one, other).count("Deadlock"), 1)

    def test_no_deadlock_while_another_thread_could_let_go(self):
        dump = self.dump(*self.crossed("flock", "spare=sleep"))
        self.assertEqual(dump.count("held by process"), 2)
        self.assertNotIn("Deadlock", dump)

    def locked_out(self, *command, processes):
        """The dump of a command that ends up waiting for the lock which flock(1) holds for it."""
        need_attach()
        parent = self.spawn(*command, cwd=self.dir)

        def stuck():
            dump = self.dump("--tree", parent.pid)
            whole = dump.count(": sleeping in") == processes and "in flock" in dump
            return whole and dump

        wait_for(stuck, "the wait for the lock")
        settle(*family(parent.pid))
        return self.dump("--tree", parent.pid)

    def test_no_deadlock_if_a_timer_will_end_the_wait(self):
        dump = self.locked_out(
            need("flock"), "lock", "flock", "-w", 9999, "lock", "true", processes=2
        )
        self.assertIn("held by process", dump)
        self.assertNotIn("Deadlock", dump)

    def test_no_deadlock_while_another_process_shares_the_lock(self):
        script = "sleep 9999 & exec flock lock true"
        dump = self.locked_out(need("flock"), "lock", "sh", "-c", script, processes=3)
        self.assertIn("held by process", dump)
        self.assertNotIn("Deadlock", dump)

    def test_a_cycle_through_nested_pid_namespaces(self):
        need_root()
        unshare = need("unshare"), "--pid", "--fork"
        command = *unshare, need("flock"), "lock", *unshare, "flock", "lock", "true"
        self.assertIn("Deadlock", self.locked_out(*command, processes=4))

    def test_a_parent_that_waits_for_the_child_it_locks_out(self):
        need_attach()
        path = self.dir / "lock"
        child = [build("sleep_in.c"), "ready", f"flock:{path}"]
        parent = self.start(need("flock"), "--close", path, *child)
        settle(*family(parent.pid))
        records = self.records("--tree", parent.pid)
        self.assertEqual([record["wait"]["deadlock"] for record in records], [True, True])

    def test_a_lock_passes_to_the_process_that_inherits_its_file(self):
        path = self.dir / "lock"
        with open(path, "w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            waiter = self.sleep_in(f"waiter=flock:{path}")
            self.assertEqual(self.waits(waiter.pid)["waiter"]["holder"], os.getpid())
            heir = self.sleep_in("ready", "line", ("read", file))
        self.assertEqual(self.waits(waiter.pid)["waiter"]["holder"], heir.pid)
