"""A script's own frames, on every Python that STACKSNAP_PYTHONS names and on the system's."""

import functools
import os
import re
import subprocess
import unittest
from pathlib import Path

from harness import TARGETS, Case, build, has_chain, need, need_root, threads, wait_for
from live import Run, switches

SCRIPT = TARGETS / "scripted.py"
SYSTEM = "/usr/bin/python3"
OTHERS = [path for path in os.environ.get("STACKSNAP_PYTHONS", "").split(":") if path]


@functools.cache
def about(python):
    """Its minor version, and whether it has a GIL."""
    ask = "import sys; print(sys.version_info[1], int(getattr(sys, '_is_gil_enabled', lambda: 1)()))"
    return tuple(map(int, subprocess.check_output([python, "-c", ask]).split()))


def on_each_python(test):
    @functools.wraps(test)
    def run(self):
        for python in need(SYSTEM), *OTHERS:
            with self.subTest(python):
                self.python, (self.minor, self.has_gil) = python, about(python)
                try:
                    test(self)
                finally:
                    for process in self.started:
                        process.end()

    return run


def ours(name):
    return f"{name} (scripted.py)"


def script_frames(record):
    return [frame for frame in record["frames"] if frame.get("language") == "python"]


class PythonCase(Case):
    python, minor = SYSTEM, 11

    def setUp(self):
        super().setUp()
        self.started = []

    def script(self, *args, wrapper=()):
        self.started.append(self.start(*wrapper, need(self.python), SCRIPT, *args))
        return self.started[-1]

    def still(self):
        target = self.script("still")
        wait_for(lambda: self.look(target.pid).stdout.count("recurse") == 41, "the recursion")
        target.wait_asleep()
        return target

    def look(self, pid, *args):
        return self.profile("-p", pid, "-n", 1, *args)

    def method(self, name):
        return ours(f"Cart.{name}" if self.minor >= 11 else name)


class Frames(PythonCase):
    def test_there_are_other_versions(self):
        if not OTHERS:
            raise unittest.SkipTest("STACKSNAP_PYTHONS names no other Python")
        self.assertLessEqual({8, 15}, {about(python)[0] for python in OTHERS})

    @on_each_python
    def test_functions_and_lines_are_faulthandlers(self):
        target = self.still()
        records = self.look(target.pid, "--format", "jsonl", "--lines").records
        till = next(record for record in records if record["runtime_name"] == "till")
        found = [(f["file"], f["line"], f["name"].split(".")[-1]) for f in script_frames(till)]
        target.send()
        told = "\n".join(iter(target.line, "end"))
        block = next(part for part in told.split("\n\n") if "recurse" in part)
        wanted = re.findall(r'File ".*/(.*)", line (\d+) in (.*)', block)
        self.assertEqual(found, [(file, int(line), name) for file, line, name in wanted])

    @on_each_python
    def test_a_callback_stands_inside_the_c_function_that_calls_it(self):
        target = self.still()
        (stack,) = self.look(target.pid, "-t", "till", "--frames", "app").stacks
        kept = [name for name in stack if name.endswith(".py)") or name.startswith("qsort")]
        at = kept.index(self.method("total"))
        self.assertRegex(kept[at + 1], "^qsort")
        self.assertEqual(kept[at + 2], self.method("compare"))
        self.assertRegex(stack[1], r"_bootstrap \(threading.py\)")
        self.assertRegex(stack[-1], "sleep|select")
        self.assertFalse([name for name in stack if re.match("_?Py(Eval|Object)", name)])

    @on_each_python
    def test_names_beyond_ascii(self):
        profile = self.look(self.still().pid, "--by", "thread", "-t", "Kässe")
        (stack,) = profile.stacks
        self.assertEqual(stack[0], "Kässe-名")
        self.assertIn("größe_名 (/läden/𝄞.py)", stack)

    @on_each_python
    def test_sleepers_are_reused_and_not_woken(self):
        target = self.still()
        before = list(map(switches, threads(target.pid)))
        profile = self.profile("-p", target.pid, "-n", 20)
        self.assertEqual(profile.count(ours("prices")), 20)
        self.assertEqual(profile.stats["samples_reused"], 3 * 19)
        self.assertEqual(list(map(switches, threads(target.pid))), before)

    @on_each_python
    def test_code_that_is_compiled_and_dropped_keeps_its_own_name_and_line(self):
        run = Run(self, "-p", self.script("fleeting").pid, "-F", 2000, "--lines", "--frames", "app")
        pattern = re.compile(r"f(\d\d) \(file(\d\d)(?::(\d+))?\)")
        wait_for(lambda: len(set(pattern.findall(run.out.read_text()))) > 20, "many functions")
        for stack in run.end().stacks:
            self.assertLessEqual(len(set(re.findall(r"\(file(\d\d)", ";".join(stack)))), 1, stack)
            for name, file, line in pattern.findall(";".join(stack)):
                self.assertEqual(name, file)
                self.assertIn(int(line or int(name) + 1) - int(name), (1, 2))

    @on_each_python
    def test_no_stack_is_impossible_in_a_loop_of_calls(self):
        run = Run(self, "-p", self.script("calls").pid, "-F", 2000)
        run.see(ours("calls"), times=400)
        profile = run.end()
        turn = [ours(name) for name in ("rock", "paper", "scissors", "stone")]
        for stack in profile.stacks:
            names = [name for name in stack if name.endswith(".py)")]
            if ours("ready") not in names and "[python unread]" not in stack:
                self.assertEqual(names, ([ours("<module>"), ours("calls")] + turn * 8)[: max(2, len(names))])
        self.assertEqual(profile.count("[python unread]"), profile.stats["samples_script_unread"])
        self.assertLess(profile.share("[python unread]"), 0.05)

    @on_each_python
    def test_a_coroutine_that_handles_what_was_thrown_into_it(self):
        target = self.script("thrown")
        target.wait_asleep()
        (stack,) = self.look(target.pid, "--frames", "app").stacks
        names = [name.split(" (")[0].split(".")[-1] for name in stack if "scripted" in name]
        wanted = {8: ["thrown", "query"], 9: ["handle", "query"]}
        wanted = wanted.get(self.minor, ["thrown", "route", "handle", "query"])
        self.assertEqual(names[-len(wanted) :], wanted)
        self.assertEqual("[python unread]" in stack, self.minor == 9)

    def test_each_choice_of_frames_and_each_format(self):
        pid = self.still().pid

        def shows(*options):
            text = self.look(pid, *options).stdout
            return "prices" in text, "_PyEval_EvalFrameDefault" in text

        for name in "folded", "jsonl", "speedscope":
            self.assertEqual(shows("--format", name), (True, True), name)
        for name in "dump", "top", "svg":
            self.assertEqual(shows("--format", name), (True, False), name)
            self.assertEqual(shows("--format", name, "--frames", "all"), (True, True), name)
        self.assertEqual(shows("--frames", "native"), (False, True))
        folded = self.look(pid, "--focus", "^prices$", "--collapse-recursion", "--lines").stdout
        self.assertEqual(folded.count("recurse (scripted.py:"), 1)
        self.assertEqual(self.stacksnap("--read", "-", input=folded).stdout, folded)
        self.look(pid, "-o", self.dir / "out.pb.gz")
        self.assertIn(b"prices (scripted.py)", subprocess.check_output(["zcat", self.dir / "out.pb.gz"]))


class Places(PythonCase):
    @on_each_python
    def test_forked_workers(self):
        target = self.script("prefork")
        target.expect("ready")
        target.expect("ready")
        wait_for(lambda: self.look(target.pid, "--tree").count(ours("worker")) == 6, "six threads")

    def test_short_scripts_under_make(self):
        recipe = f"all: 1 2 3 4 5 6\n%:\n\t{need(SYSTEM)} {SCRIPT} brief\n"
        profile = self.profile("-F", 1000, "--", need("make"), "-sj2", "-f-", input=recipe)
        self.assertGreater(profile.count(ours("brief")), 6)
        self.assertLess(profile.stats["samples_script_unread"], profile.count() / 20)

    @on_each_python
    def test_in_a_pid_namespace(self):
        need_root()
        outer = self.script("still", wrapper=[need("unshare"), "-pf", "--mount-proc"])
        wait_for(lambda: self.look(outer.pid, "--tree", "-t", "till").count(ours("prices")), "it")

    def test_libpython_that_another_program_loads_later(self):
        ask = "import sysconfig as s; print(s.get_config_var('LIBDIR'), s.get_config_var('INSTSONAME'), sep='/')"
        library = subprocess.check_output([need(SYSTEM), "-c", ask], text=True).strip()
        if not Path(library).exists():
            raise unittest.SkipTest("libpython is not installed")
        target = self.start(build("embeds_python.c", "-ldl"), library, SCRIPT, "still")
        run = Run(self, "-p", target.pid, "--frames", "app")
        run.see("main")
        target.send()
        run.see("host_runs_script", ours("<module>"), ours("still"))
        run.see(ours("prices"), ours("recurse"))

    def test_an_unknown_version_is_not_guessed_at(self):
        target = self.start(build("future_python.c", "-rdynamic"))
        target.wait_asleep()
        profile = self.look(target.pid)
        self.assertEqual(profile.count("_PyEval_EvalFrameDefault", "[python unread]"), 1)
        self.assertIn("Python 3.99 is not a version", profile.stderr)


class Gil(PythonCase):
    @on_each_python
    def test_a_waiter_and_the_holder(self):
        if not self.has_gil:
            return
        target = self.script("gil")
        waits = rf'"wants": sleeping in futex, on GIL held by {target.pid} "MainThread"'
        dump = wait_for(lambda: re.search(waits, self.stacksnap(target.pid).stdout), "the wait")
        self.assertRegex(dump.string, r"(?s)MainThread.: sleeping in p\w+\n.* hog +scripted.py:")
        run = Run(self, "-p", target.pid, "--why")
        run.see("[futex: GIL]", times=5)
        run.end()

    @on_each_python
    def test_a_cycle_through_a_mutex_is_a_deadlock(self):
        if not self.has_gil:
            return
        target = self.script("deadlock")
        dump = wait_for(lambda: re.search("Deadlock", self.stacksnap(target.pid).stdout), "it")
        self.assertIn(f'"holds-mutex" waits for the GIL, held by thread {target.pid}', dump.string)
        self.assertRegex(dump.string, r'"MainThread" waits for a mutex, held by thread \d+ "holds-mutex"')

    def test_taking_turns_is_no_deadlock(self):
        spin = "import threading as t\ndef f():\n while 1: pass\nfor _ in 'abc': t.Thread(target=f).start()"
        profile = self.profile("-n", 100, "--format", "jsonl", "--", "timeout", "2", SYSTEM, "-c", spin, status=124)
        waits = [record["wait"] for record in profile.records if record["wait"]]
        self.assertTrue(any(wait.get("on") == "GIL" for wait in waits))
        self.assertFalse(any(wait.get("deadlock") for wait in waits))


class Tasks(PythonCase):
    @on_each_python
    def test_a_dump_groups_them_by_what_they_await(self):
        dump = self.stacksnap(self.script("tasks").pid)
        if self.minor < 11:
            return self.assertIn("tasks are not shown", dump.stderr)
        chain = r"30 tasks: .*\n.* Event.wait +asyncio/locks.py:\d+\n.*fetch .*\n.*__await__ .*\n.*rows .*\n.*handle "
        self.assertRegex(dump.stdout, chain)

    @on_each_python
    def test_a_profile_counts_them_only_if_asked_while_others_come_and_go(self):
        if self.minor < 11:
            return
        pid = self.script("tasks", "churn").pid
        profile = self.profile("-p", pid, "-n", 30, "--tasks")
        chain = ["[task]", *(ours(f"tasks.<locals>.{name}") for name in ("handle", "rows", "Reply.__await__", "fetch"))]
        self.assertEqual(profile.count(*chain), 30 * 30)
        self.assertEqual(profile.count("[task]"), profile.stats["task_samples"])
        plain = self.profile("-p", pid, "-n", 3, "--format", "jsonl")
        self.assertEqual([record["tid"] for record in plain.records], [pid] * 3)
        self.assertFalse(any(has_chain(stack, "[task]") for stack in self.look(pid).stacks))


class Hidden(Case):
    def advice(self, *command):
        return self.profile("-F", 500, "--", *command).stderr

    def test_perl(self):
        self.assertIn("Perl's subs are hidden", self.advice(need("perl"), "-e", "1 for 1..1e7"))
