"""PHP, node and Ruby, on the system's build and on each in STACKSNAP_PHPS, _NODES and _RUBYS."""

import functools
import json
import os
import re
import subprocess

from harness import TARGETS, Case, need, need_attach, wait_for


def on_each_build(test):
    @functools.wraps(test)
    def run(self):
        need_attach()
        others = os.environ.get(f"STACKSNAP_{self.tool.upper()}S", "").split(":")
        for build in [need(self.tool), *filter(None, others)]:
            with self.subTest(build):
                test(self, build)
            self.doCleanups()
            self.setUp()

    return run


class Scripted(Case):
    tool = program = language = None

    def run_as(self, build, mode, *flags):
        return self.start(build, *flags, TARGETS / self.program, mode, cwd=self.dir)

    def sample(self, target, rounds, *options):
        records = self.profile("-p", target.pid, "-F", 500, "-n", rounds, "--format", "jsonl", *options).records
        target.end()
        return records

    def own(self, record):
        """The frames of the script, innermost first."""
        return [frame for frame in record["frames"] if frame.get("language") == self.language]

    def nested(self, build, *flags):
        """The runtime's own backtrace of a sleeper, and our sample of it."""
        target = self.run_as(build, "nest", *flags)
        oracle = json.loads(target.line())
        target.wait_asleep()
        run = self.profile("-p", target.pid, "-n", 1, "--lines", "--format", "jsonl")
        (record,) = [record for record in run.records if record["tid"] == target.pid]
        self.assertTrue(record["complete"])
        self.assertIn("no thread was paused", run.stderr)
        return oracle, record

    def check_named(self, records, *functions):
        """Of the running samples of the script's thread, 99% are whole and named."""
        busiest = max({r["tid"] for r in records}, key=lambda tid: sum(r["tid"] == tid and r["state"] == "running" and bool(self.own(r)) for r in records))
        running = [r for r in records if r["tid"] == busiest and r["state"] == "running" and r["frames"][0]["name"] != "[running]"]
        faulty = [r for r in running if not r["complete"] or any(" unread]" in f["name"] for f in r["frames"])]
        self.assertGreater(len(running), 200)
        self.assertLessEqual(len(faulty), len(running) / 100, [f["name"] for f in faulty[0]["frames"]] if faulty else "")
        seen = {re.split("[#.]", frame["name"])[-1] for record in running for frame in self.own(record)}
        self.assertLessEqual(set(functions), seen)

    def check_no_wrong_name(self, records):
        """All that is made in one turn has that turn's number, and no turn comes twice."""
        turns = []
        for record in records:
            text = " ".join(f"{frame['name']} {frame.get('file')}" for frame in self.own(record))
            numbers = set(map(int, re.findall(r"(?:gen|inner|outer)(\d+)", text)))
            self.assertLessEqual(len(numbers), 1, text)
            turns += numbers
        self.assertGreater(len(set(turns)), 20)
        self.assertEqual(turns, sorted(turns))


class Php(Scripted):
    tool, program, language = "php", "scripted.php", "php"

    @on_each_build
    def test_frames_are_those_of_its_own_backtrace_and_in_order_among_the_native_ones(self, build):
        oracle, record = self.nested(build)
        called, *ours = self.own(record)
        self.assertEqual(called["name"], "fgets")
        names = [re.sub(r"\{closure.*", "{closure}", "::".join(filter(None, [c.get("class"), c["function"]]))) for c in oracle]
        self.assertEqual([frame["name"] for frame in ours], [*names, "{main}"])
        self.assertEqual([frame.get("line") for frame in ours[1:]], [call.get("line") for call in oracle])
        order = " ".join(frame["name"] for frame in record["frames"])
        self.assertRegex(order, r"rows .*zend_generator_resume .*lookUp .*zend_call_function .*array_map .*zend_execute ")

    @on_each_build
    def test_a_workload_is_named(self, build):
        self.check_named(self.sample(self.run_as(build, "work"), 600), "fib", "usort", "{closure}")

    def test_a_workload_is_named_under_the_jit(self):
        need_attach()
        for mode in "tracing", "function":
            flags = ["-dopcache.enable_cli=1", "-dopcache.jit_buffer_size=16M", f"-dopcache.jit={mode}"]
            self.check_named(self.sample(self.run_as(need("php"), "work", *flags), 600), "fib", "usort")

    @on_each_build
    def test_no_wrong_name_where_addresses_are_used_again(self, build):
        self.check_no_wrong_name(self.sample(self.run_as(build, "churn"), 300))


class Node(Scripted):
    tool, program, language = "node", "scripted.js", "javascript"

    @on_each_build
    def test_frames_are_those_of_its_own_backtrace_in_every_tier(self, build):
        has_maglev = subprocess.run([build, "--no-maglev", "-v"], capture_output=True).returncode == 0
        turbofan = ["--no-maglev" if has_maglev else "--opt"]
        for tier in [*turbofan, "--no-sparkplug", "--no-opt"], [*turbofan, "--always-sparkplug", "--no-opt"], turbofan, []:
            oracle, record = self.nested(build, *tier)
            theirs = [(name, line) for name, file, line in oracle if str(file).endswith(self.program)]
            ours = [(f["name"], f["line"]) for f in self.own(record) if f.get("file") == self.program]
            self.assertEqual([name for name, _ in ours], [name or "(anonymous)" for name, _ in theirs], tier)
            # Some releases of node 24 keep no positions for Maglev's code.
            if tier:
                self.assertEqual([line for _, line in ours], [line for _, line in theirs], tier)

    @on_each_build
    def test_a_workload_is_named_on_the_main_thread_and_on_a_worker(self, build):
        for mode in "work", "worker":
            self.check_named(self.sample(self.run_as(build, mode), 600), "fib", "work", "repeat")

    @on_each_build
    def test_an_inlined_function_has_its_frame(self, build):
        records = self.sample(self.run_as(build, "sum"), 400, "--lines")
        late = [[(f["name"], f["line"]) for f in self.own(r)[:2]] for r in records if r["round"] > 200]
        self.assertGreater(late.count([("square", 42), ("sum", 47)]), 20)

    @on_each_build
    def test_no_wrong_name_where_code_is_made_and_collected(self, build):
        target = self.run_as(build, "churn", "--expose-gc")
        self.check_no_wrong_name(self.sample(target, 500))

    def test_a_perf_map_keeps_its_names_unless_frames_are_asked_for(self):
        target = self.run_as(need("node"), "sum", "--perf-basic-prof")
        self.addCleanup(os.unlink, f"/tmp/perf-{target.pid}.map")
        wait_for(lambda: re.search(r"\*sum .*_\[j\]", self.stacksnap("-p", target.pid, "-n", 20).stdout), "its name")
        self.assertIn("sum (scripted.js)", self.stacksnap("-p", target.pid, "-n", 50, "--frames", "app").stdout)


class Ruby(Scripted):
    tool, program, language = "ruby", "scripted.rb", "ruby"

    @on_each_build
    def test_frames_are_those_of_its_own_backtrace_and_in_order_among_the_native_ones(self, build):
        def bare(label):
            return re.sub(r"[A-Z][\w:]*[#.]", "", label)

        oracle, record = self.nested(build)
        called, *ours = self.own(record)
        self.assertEqual(bare(called["name"]), "sleep")
        self.assertEqual([bare(frame["name"]) for frame in ours], [bare(label) for label, _, _ in oracle])
        for frame, (label, _, line) in zip(ours, oracle):
            if frame.get("file") == self.program:
                self.assertEqual(frame["line"], line)
            if label in ("Cart#total", "Cart.price"):
                self.assertEqual(frame["name"], label)
        order = " ".join(bare(frame["name"]) for frame in record["frames"])
        self.assertRegex(order, r"rest .*rb_ary_each .*sort_by .*rb_catch\w* .*price .*<main> .*ruby_run_node")

    @on_each_build
    def test_a_workload_is_named_with_and_without_the_jit_and_after_a_fork(self, build):
        has_jit = not subprocess.run([build, "--yjit", "-e1"], capture_output=True).stderr
        for flags in [[], ["--yjit"]][: 1 + has_jit]:
            self.check_named(self.sample(self.run_as(build, "work", *flags), 600), "fib", "sort_by")
        self.check_named(self.sample(self.run_as(build, "fork"), 600, "--tree"), "fib")

    @on_each_build
    def test_no_wrong_name_where_code_is_made_and_compacted(self, build):
        self.check_no_wrong_name(self.sample(self.run_as(build, "churn"), 500))

    @on_each_build
    def test_a_deadlock_of_a_mutex_and_a_monitor_and_a_join(self, build):
        target = self.run_as(build, "deadlock")
        dump = wait_for(lambda: "Deadlock" in (text := self.stacksnap(target.pid).stdout) and text, "it")
        self.assertRegex(dump, r'"credit" waits for a Mutex, held by thread \d+ "debit-of-the-first-account"')
        wait_for(lambda: re.search(rf'Thread {target.pid} .*joining thread \d+ "debit', self.stacksnap(target.pid).stdout), "the join")

    @on_each_build
    def test_waiters_for_the_gvl_name_a_holder_that_runs(self, build):
        records = self.sample(self.run_as(build, "threads"), 300)
        states = {(r["round"], r["tid"]): r["state"] for r in records}
        waits = [r for r in records if (r["wait"] or {}).get("on") == "GVL"]
        self.assertGreater(len(waits), 300)
        right = [r for r in waits if states.get((r["round"], r["wait"].get("holder"))) == "running"]
        self.assertGreater(len(right), 0.9 * len(waits))
