"""Who holds the locks of runtimes, and runtimes within other programs, on each version that is there."""

import glob
import os
import re
import subprocess
import sys
import unittest

import test_go
import test_java
from harness import CACHE, ROOT, TARGETS, build, need, wait_for
from test_python import SYSTEM, PythonCase, on_each_python

sys.path.append(str(ROOT / "tests" / "incidents"))

from stage import PROGRAMS  # noqa: E402


class Dumps(PythonCase):
    def dump_with(self, target, pattern):
        def look():
            return re.search(pattern, self.stacksnap("--tree", target.pid).stdout, re.DOTALL | re.MULTILINE)

        return wait_for(look, pattern).string


class Python(Dumps):
    def shop(self, mode):
        self.started.append(self.start(self.python, "-Wignore", PROGRAMS / "shop.py", mode, cwd=self.dir))
        return self.started[-1]

    def host(self, mode):
        """None for a build that has no library."""

        def setting(name):
            ask = f"import sysconfig; print(sysconfig.get_config_var({name!r}))"
            return subprocess.check_output([self.python, "-c", ask], text=True).strip()

        if not os.path.exists(f"{setting('INCLUDEPY')}/Python.h"):
            raise unittest.SkipTest("libpython3-dev is not installed")
        if self.python != SYSTEM and not glob.glob(f"{setting('LIBDIR')}/libpython3.*.so"):
            return None
        if self.python == SYSTEM:
            # Static, and with no exports.
            flags = ["-no-pie", "-s" if mode == "fork" else "-g", f"{setting('LIBPL')}/{setting('LIBRARY')}", "-lz", "-lexpat"]
        else:
            flags = [f"-L{setting('LIBDIR')}", f"-Wl,-rpath,{setting('LIBDIR')}", f"-lpython{setting('LDVERSION')}"]
        home = {**os.environ, "PYTHONHOME": setting("prefix")}
        self.started.append(self.start(build("hosts_python.cpp", *flags), mode, env=home))
        return self.started[-1]

    @on_each_python
    def test_deadlocks_of_each_kind_of_lock(self):
        for mode, waits in {
            "deadlock": r'"transfer" waits for a Lock, held by thread \d+ "refund"',
            "logging_deadlock": r'"checkout" waits for an RLock, held by thread \d+ "audit"',
            "own_lock": "waits for a Lock, held by itself",
            "join_with_lock": r'waits for a thread to end; that is thread \d+ "flush"',
            "full_queue": "pipe, which is full",
        }.items():
            self.dump_with(self.shop(mode), rf"^Deadlock.*{waits}")

    @on_each_python
    def test_a_lock_that_was_held_across_a_fork(self):
        self.dump_with(self.shop("forked_lock"), "for a Lock.*when this process was forked")

    @on_each_python
    def test_the_lock_of_a_buffered_file(self):
        self.dump_with(self.shop("buffered_file"), r'on the lock of a buffered file held by \d+ "export"')

    @on_each_python
    def test_a_host_that_forks_without_telling_it(self):
        if host := self.host("fork"):
            self.assertNotIn("unread", self.dump_with(host, r"handler +<string>:2"))

    @on_each_python
    def test_the_gil_against_the_guard_of_a_static(self):
        if host := self.has_gil and self.host("guard"):
            self.dump_with(host, r"(Deadlock|Probably a deadlock).*waits for the GIL")

    def test_a_long_name_beyond_ascii_is_whole(self):
        script = "import threading as t; t.Thread(target=input, args=['ready\\n'], name='работник-один').start()"
        for python in os.environ.get("STACKSNAP_PYTHONS", SYSTEM).split(":")[-2:]:
            self.dump_with(self.start(need(python), "-u", "-c", script), '"работник-один"')

    def test_cythons_functions_have_their_own_names(self):
        source = "class Cart:\n  def total(self):\n    print('ready', flush=True); __import__('os').read(0, 1)\n"
        (self.dir / "shop.pyx").write_text(source)
        subprocess.run([need("cython3"), "-3", "shop.pyx"], cwd=self.dir, check=True)
        headers = f"-I/usr/include/python3.{subprocess.getoutput(f'{SYSTEM} -V').split('.')[1]}"
        subprocess.run([need("cc"), "-shared", "-fPIC", headers, "shop.c", "-o", "shop.so"], cwd=self.dir, check=True)
        target = self.start(SYSTEM, "-c", "import shop; shop.Cart().total()", cwd=self.dir)
        self.assertNotIn("__pyx_p", self.dump_with(target, r"shop\.Cart\.total"))

    def test_parked_greenlets_are_tasks(self):
        if subprocess.run([need(SYSTEM), "-c", "import gevent"], capture_output=True).returncode != 0:
            raise unittest.SkipTest("python3-gevent is not installed")
        script = """if True:
            import gevent
            def handle_order(): gevent.sleep(600)
            orders = [gevent.spawn(handle_order) for _ in range(5)]
            gevent.idle(); print("ready", flush=True); gevent.wait(orders)"""
        self.dump_with(self.start(SYSTEM, "-c", script), r"5 tasks: parked greenlet\n.* handle_order +<string>:3")


class Java(Dumps, test_java.Java):
    def shop(self, jdk, mode, *flags):
        folder = test_java.compiled(jdk, PROGRAMS / "Shop.java")
        return self.start(jdk / "java", *test_java.TIDY, *flags, "-cp", folder, "Shop", mode, 0)

    def test_a_deadlock_is_jstacks_under_every_collector_at_work(self):
        for jdk in self.each_jdk():
            for collector in "Serial", "Parallel", "G1", "Z", "Shenandoah":
                with self.subTest(jdk=jdk, collector=collector):
                    target = self.shop(jdk, "littered deadlock", f"-XX:+Use{collector}GC")
                    self.dump_with(target, "\nDeadlock")
                    dumps = [self.stacksnap(target.pid).stdout for _ in range(5)]
                    found = [dump for dump in dumps if re.search(r"\nDeadlock.*monitor Shop\$Cache", dump, re.DOTALL)]
                    self.assertGreaterEqual(len(found), 4, dumps)
                    theirs = subprocess.check_output([jdk / "jstack", str(target.pid)], text=True)
                    self.assertEqual(
                        set(re.findall(r'"(\w+)" waits for .*, held by thread \d+ "(\w+)"', found[0])),
                        set(re.findall(r'^"(\w+)":\n  waiting .*\n.*held by "(\w+)"', theirs, re.MULTILINE)),
                    )
                    target.end()

    def test_a_shutdown_hook_and_class_initialisers(self):
        for jdk in self.each_jdk():
            self.dump_with(self.shop(jdk, "hook"), r'\nDeadlock.*that is thread \d+ "flusher"')
            self.dump_with(self.shop(jdk, "classes"), r"\nProbably a deadlock.*<clinit>")


class Go(Dumps):
    def built(self, go, mode):
        environment = {**os.environ, "GOCACHE": str(CACHE / "go"), "CGO_ENABLED": "1", "CC": "cc"}
        environment.pop("GOROOT", None)
        command = [go, "build", f"-buildmode={mode}", "-o", self.dir / mode, TARGETS / "guest.go"]
        subprocess.run(command, check=True, env=environment)
        return self.dir / mode

    def test_goroutines_in_a_library_and_in_a_plugin(self):
        go = test_go.compilers()[0]
        load = "import ctypes, sys; ctypes.CDLL(sys.argv[1]).Run()"
        for command in [need(SYSTEM), "-c", load, self.built(go, "c-shared")], [self.built(go, "exe"), self.built(go, "plugin")]:
            self.dump_with(self.start(*command), r"1 goroutine: chan receive[^\n]*\n  #0  \S+\.waitAsGuest +guest.go:14")
