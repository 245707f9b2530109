"""Among other people's files and limits: none of them can turn us against anything."""

import ctypes
import os
import struct
import subprocess
import threading
from pathlib import Path

from harness import NOBODY, STACKSNAP, TARGETS, Case, build, need, need_root, wait_for
from live import Run
from naming import NamingCase, run


class Outputs(Case):
    def test_a_folder_that_is_swapped_during_the_run_does_not_move_the_file(self):
        theirs, victim = self.dir / "theirs", self.dir / "victim"
        theirs.mkdir()
        victim.mkdir()
        (victim / "out.svg").write_text("precious")
        target = self.start(build("crowd.c"), 1, 0)
        sampling = Run(self, "-p", target.pid, "-o", "-", "-o", theirs / "out.svg")
        sampling.see("main")
        theirs.rename(self.dir / "moved")
        theirs.symlink_to(victim)
        sampling.end()
        self.assertEqual((victim / "out.svg").read_text(), "precious")
        self.assertIn("<svg", (self.dir / "moved" / "out.svg").read_text())

    def test_a_link_that_is_swapped_in_never_gives_a_file_away(self):
        need_root()
        victim, out, link = self.dir / "victim", self.dir / "out", self.dir / "link"
        (self.dir / "in").write_text("main 1\n")
        exchange = ctypes.CDLL(None).renameat2
        done = threading.Event()

        def swap():
            while not done.is_set():
                exchange(-100, bytes(out), -100, bytes(link), 2)

        for _ in range(100):
            for path in victim, out, link:
                path.unlink(missing_ok=True)
            victim.touch()
            out.touch()
            os.chown(out, NOBODY, NOBODY)
            link.symlink_to(victim)
            done.clear()
            swapper = threading.Thread(target=swap)
            swapper.start()
            subprocess.run([STACKSNAP, "--read", self.dir / "in", "-o", out], capture_output=True)
            done.set()
            swapper.join()
            self.assertEqual(victim.stat().st_uid, 0)


class Files(NamingCase):
    def test_a_dwo_file_is_sought_in_the_targets_root_alone(self):
        need_root()
        jail = self.dir / "jail"
        inside = jail / self.dir.relative_to("/")
        inside.mkdir(parents=True)
        run("g++", "-O2", "-g", "-gsplit-dwarf", "-c", TARGETS / "inlined.cpp", cwd=self.dir)
        run("g++", "-static", "inlined.o", "-o", jail / "inlined", cwd=self.dir)
        target = self.asleep(need("chroot"), jail, "/inlined")

        def inlines():
            return "count_coins" in self.sample(target, "--inline").stdout

        self.assertFalse(inlines())
        dwo = inside / "inlined.dwo"
        for way_out in self.dir / "inlined.dwo", Path("../" * 20, *self.dir.parts[1:], "inlined.dwo"):
            dwo.symlink_to(way_out)
            self.assertFalse(inlines())
            dwo.unlink()
        os.mkfifo(dwo)
        self.assertFalse(inlines())
        (self.dir / "inlined.dwo").replace(dwo)
        self.assertTrue(inlines())

    def claim(self, program, name, size):
        """Moves a section to the start of a hole of that size."""
        with program.open("r+b") as file:
            image = file.read()
            (table,) = struct.unpack_from("Q", image, 40)
            count, names_index = struct.unpack_from("HH", image, 60)
            (names,) = struct.unpack_from("Q", image, table + 64 * names_index + 24)
            for header in range(table, table + 64 * count, 64):
                if image.startswith(name + b"\0", names + struct.unpack_from("I", image, header)[0]):
                    file.seek(header + 24)
                    file.write(struct.pack("QQ", len(image), size))
            file.truncate(len(image) + size)

    def test_a_module_past_its_budget_loses_its_names_and_no_more(self):
        for name in b".symtab", b".strtab", b".eh_frame", b".debug_info":
            with self.subTest(name):
                program = self.copy(build("inlined.cpp", "-g"), name.decode()[1:])
                self.claim(program, name, 3 << 30)
                profile = self.sample(self.asleep(program), "--lines")
                self.assertIn(f"the tables of {program} are larger", profile.stderr)
                self.assertIn("read", profile.stdout)


class Limits(Case):
    def tracer_of(self, sampling):
        tasks = Path(f"/proc/{sampling.sampler}/task").iterdir()
        return next(int(task.name) for task in tasks if (task / "comm").read_text() == "tracer\n")

    def test_a_limit_on_real_time_does_not_kill_us(self):
        need_root()
        target = self.start(build("crowd.c"), 300, 2 * os.cpu_count())
        limited = [need("prlimit"), "--rttime=0"]
        sampling = Run(self, "-p", target.pid, "-F", 1000, wrapper=limited)
        sampling.see("main", times=200)
        self.assertNotEqual(os.sched_getscheduler(self.tracer_of(sampling)) & 0xFF, os.SCHED_FIFO)
        sampling.end()

    def test_timers_are_exact_whenever_we_are_not_real_time(self):
        need_root()
        crowd = self.start(build("crowd.c"), 0, 2 * os.cpu_count())
        target = self.start(build("crowd.c"), 1, 0)
        sampling = Run(self, "-p", target.pid)
        sampling.see("main", times=5)
        tracer = self.tracer_of(sampling)
        crowd.end()
        slack, rounds = Path(f"/proc/{tracer}/timerslack_ns"), sampling.count("main")
        # A machine that stays busy keeps us real-time, where there is no slack at all.
        wait_for(lambda: slack.read_text() != "0\n" or sampling.count("main") > rounds + 300, "calm")
        sampling.see("main", times=2)
        self.assertIn(slack.read_text(), ("0\n", "1\n"))
