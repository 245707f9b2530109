"""Java's frames, names and locks, held against jstack and the targets' source."""

import hashlib
import os
import re
import signal
import subprocess
import unittest
from pathlib import Path

import harness
from harness import CACHE, TARGETS, need

# Without these a JVM leaves files in /tmp.
TIDY = ["-XX:-UsePerfData", "-Xmx256m"]


def jdks():
    """The folder with the programs of the default JDK, and of each in STACKSNAP_JDKS."""
    others = filter(None, os.environ.get("STACKSNAP_JDKS", "").split(":"))
    return [Path(need("javac")).resolve().parent, *(Path(home) / "bin" for home in others)]


def compiled(jdk, source):
    recipe = bytes(jdk) + (TARGETS / source).read_bytes()
    folder = CACHE / hashlib.sha256(recipe).hexdigest()[:16]
    if not folder.exists():
        partial = folder.with_name(f".{folder.name}.{os.getpid()}")
        partial.mkdir(parents=True)
        subprocess.run([jdk / "javac", "-d", partial, TARGETS / source], check=True)
        if not folder.exists():
            partial.rename(folder)
    return folder


def without_lambda_address(name):
    return re.sub(r"/\w+", "", name)


def jstack(jdk, pid):
    """From each Java thread's id to its name and its frames, each a name and a line or None."""
    command = [jdk / "jstack", "-J-Dfile.encoding=UTF-8", str(pid)]
    text = subprocess.run(command, check=True, capture_output=True).stdout.decode(errors="replace")
    found = {}
    for block in text.split("Found one Java-level deadlock")[0].split("\n\n"):
        if head := re.search(r'^"(.*)" #\d+ .*nid=(\w+)', block, re.MULTILINE):
            frames = re.findall(r"^\tat (\S+?)\(.*?(?::(\d+))?\)$", block, re.MULTILINE)
            stack = [(without_lambda_address(n), int(line) if line else None) for n, line in frames]
            found[int(head[2], 0)] = head[1], stack
    return found


def java_frames(record):
    return [(f["name"], f.get("line")) for f in record["frames"] if f.get("language") == "java"]


class Java(harness.Case):
    def each_jdk(self):
        harness.need_attach()
        if os.uname().machine != "x86_64":
            raise unittest.SkipTest("Java's frames are read on x86-64 only")
        return jdks()

    def start_java(self, jdk, main, *flags):
        folder = compiled(jdk, main + ".java")
        return self.start(jdk / "java", *TIDY, *flags, "-cp", folder, main, folder)

    def settled(self, target):
        """One round, by thread name, once the threads have gone back to sleep."""

        def look():
            profile = self.profile(target.pid, "--format", "jsonl", "--lines")
            named = {r["runtime_name"]: r for r in profile.records if "runtime_name" in r}
            ours = [r for r in named.values() if any("Parked" in f["name"] for f in r["frames"])]
            return len(ours) == 9 and all(r["wait"] for r in ours) and named

        return harness.wait_for(look, "the threads to sleep")

    def check_parked(self, jdk, *flags):
        target = self.start_java(jdk, "Parked", *flags)
        expected = jstack(jdk, target.pid)
        threads = self.settled(target)
        self.assertGreater(len(expected), 12)
        for record in threads.values():
            # Compiler threads come and go.
            name, stack = expected.get(record["tid"], (record["runtime_name"], []))
            self.assertEqual(java_frames(record), stack, name)
            self.assertTrue(record["complete"], record)
            if name.isascii():
                self.assertEqual(record["runtime_name"], name)

        auditor, teller = "auditor-ä日😀", "teller-of-the-first-counter"
        for waiter, on, holder, deadlock in [
            (teller, "monitor java.lang.Object", auditor, True),
            (auditor, "monitor Parked$Ledger", teller, True),
            ("left", "ReentrantLock", "right", True),
            ("right", "ReentrantLock", "left", True),
            ("patient", "ReentrantLock", "impatient", False),
            ("notified", "monitor java.lang.Object", "main", False),
        ]:
            wait = threads[waiter]["wait"]
            self.assertEqual(
                (wait.get("on"), wait.get("holder"), wait.get("deadlock", False)),
                (on, threads[holder]["tid"], deadlock),
                waiter,
            )
        self.assertEqual(threads["consumer"]["wait"], {"call": "futex"})
        target.end()

    def test_parked_threads_are_as_jstack_has_them(self):
        for jdk in self.each_jdk():
            with self.subTest(jdk):
                self.check_parked(jdk)

    def test_whatever_the_compiler_the_collector_and_the_pointers(self):
        jdk = self.each_jdk()[-1]
        for flags in [
            ["-Xint", "-XX:+UseSerialGC"],
            ["-Xbatch", "-XX:-TieredCompilation", "-XX:-UseCompressedOops"],
            ["-XX:TieredStopAtLevel=1", "-XX:+PreserveFramePointer", "-XX:+UseZGC"],
        ]:
            with self.subTest(flags):
                self.check_parked(jdk, *flags)

    def test_a_dump_opens_with_deadlocks_and_ends_with_the_jvms_own_threads(self):
        target = self.start_java(self.each_jdk()[0], "Parked")
        self.settled(target)

        # Some of the JVM's own threads wake on a timer, and one that is running is shown in full.
        def dump_at_rest():
            dump = self.stacksnap(target.pid).stdout
            return None if re.search(r"^\S.*: running", dump, re.MULTILINE) else dump

        dump = harness.wait_for(dump_at_rest, "a dump with no running thread")
        self.assertRegex(
            "\n".join(dump.splitlines()[:5]),
            r'Deadlock.*\n(  .*\n)*.*"teller-of-the-first-counter" waits for monitor .*"auditor-ä日😀"',
        )
        self.assertNotIn("libjvm", dump)
        self.assertRegex(dump, r'threads of the runtime\'s own, idle:\n(  .*\n){1,4}\Z')
        self.assertIn('"Reference Handler"', dump.split("runtime's own")[1])

        alone = self.stacksnap(target.pid, "-t", "^Reference Handler$").stdout
        self.assertIn("java.lang.ref.Reference", alone)
        native = self.stacksnap(target.pid, "--frames", "native").stdout
        self.assertNotIn("Parked.java", native)
        folded = self.profile("-p", target.pid, "-n", 1, "--lines", "-t", "consumer")
        self.assertEqual(
            folded.count("Parked.middle (Parked.java:62)_[j]", "Parked.inner (Parked.java:58)_[j]"), 1
        )

    def test_a_jvm_that_cannot_answer_is_read_all_the_same(self):
        target = self.start_java(self.each_jdk()[0], "Parked", "-XX:+DisableAttachMechanism")
        target.send_signal(signal.SIGSTOP)
        harness.wait_for(lambda: harness.state(target.pid) == "T", "the stop")
        self.assertIn("Parked.inner", self.stacksnap(target.pid).stdout)

    def test_a_perf_map_keeps_its_names_unless_frames_are_chosen(self):
        jdk = self.each_jdk()[0]
        target = self.start_java(jdk, "Parked", "-Xbatch")
        self.addCleanup(Path(f"/tmp/perf-{target.pid}.map").unlink, missing_ok=True)
        command = [jdk / "jcmd", str(target.pid), "Compiler.perfmap"]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        arguments = "-p", target.pid, "-n", 1, "-t", "consumer"
        self.assertRegex(self.stacksnap(*arguments).stdout, r";void Parked\.\w+\(.*\)_\[j\];")
        self.assertIn(";Parked.inner_[j];", self.stacksnap(*arguments, "--frames", "all").stdout)

    def test_javac_at_work_is_whole_and_named(self):
        for jdk in self.each_jdk():
            with self.subTest(jdk):
                sources = [TARGETS / "Parked.java", TARGETS / "Churn.java"]
                command = [jdk / "javac", "-J-XX:-UsePerfData", "-d", self.dir, *sources]
                profile = self.profile("-F", 500, "--on-cpu", "--", *command)
                stacks = profile.stacks.items()
                java = [(s, n) for s, n in stacks if any(f.endswith(("_[j]", "unread]")) for f in s)]
                flawed = {"[incomplete]", "[unknown]", "[java unread]"}
                whole = sum(n for stack, n in java if not flawed & set(stack))
                self.assertGreater(whole, 0.85 * sum(n for _, n in java), profile.stderr)
                self.assertGreater(profile.count("com.sun.tools.javac.Main.main_[j]"), 0.5 * whole)

    def test_code_that_has_gone_lends_its_name_to_no_other(self):
        flags = "-Xcomp", "-XX:CompileCommand=quiet", "-XX:CompileCommand=compileonly,*Mayfly*::*"
        for jdk in self.each_jdk():
            for how in ["-Xint"], flags:
                with self.subTest(jdk=jdk, how=how[0]):
                    target = self.start_java(jdk, "Churn", "-XX:+UseSerialGC", *how)
                    classes = set()

                    def enough():
                        arguments = "-p", target.pid, "-n", 200, "-F", 500, "--format", "jsonl"
                        for record in self.profile(*arguments).records:
                            for name, _ in java_frames(record):
                                own = record.get("runtime_name", "")
                                if name.endswith(".run") and "Mayfly" in name and "Mayfly" in own:
                                    self.assertEqual(name, f"Churn${own}.run")
                                    classes.add(name)
                        return len(classes) >= 15

                    harness.wait_for(enough, "samples of 15 classes")
                    target.end()
