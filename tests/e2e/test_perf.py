"""--perf: running threads from the CPUs' clock events, with no stop and no attach."""

import collections
import json
import os
import signal
import unittest
from pathlib import Path

from harness import STACKSNAP, Case, build, need, need_perf, state, threads, wait_for
from live import Run, is_traced, switches


class PerfCase(Case):
    def setUp(self):
        super().setUp()
        need_perf()

    def crowd(self, sleepers, spinners, *depth, wrapper=()):
        target = self.start(*wrapper, build("crowd.c"), sleepers, spinners, *depth)
        if not wrapper:
            target.wait_asleep(but=spinners)
        return target


class Sampling(PerfCase):
    def test_each_thread_is_counted_once_and_none_is_touched(self):
        target = self.crowd(50, 1)
        stranger = self.start(build("chatty.c"), 5, 1)
        everyone = threads(target.pid)
        before = [switches(tid)[0] for tid in everyone]
        run = Run(self, "-p", target.pid, "--perf", "--by", "tid")
        run.see("spinner", "spin", times=50)
        self.assertFalse(any(map(is_traced, everyone)))
        profile = run.end()

        counts = collections.Counter()
        for stack, count in profile.stacks.items():
            counts[stack[0]] += count
        stats = profile.stats
        self.assertEqual(counts, {f"tid-{tid}": stats["rounds"] for tid in everyone})
        self.assertEqual(profile.count("sleeper", "doze"), 50 * stats["rounds"])
        self.assertEqual([switches(tid)[0] for tid in everyone], before)
        self.assertEqual((stats["samples_stopped"], stats["incomplete"], stats["lost"]), (0, {}, {}))
        self.assertGreater(stats["samples_perf"], 0)
        self.assertIsNone(stranger.poll())

    def test_no_stop_is_prepared_or_warned_of(self):
        rally = """if True:
            import os, socket
            for end in socket.socketpair():
                if os.fork() == 0:
                    end.send(b".")
                    while end.send(end.recv(1)): pass
            print("ready", flush=True)
            os.wait()"""
        cpus = sorted(os.sched_getaffinity(0))
        if len(cpus) < 2:
            self.skipTest("it needs two CPUs")
        # A visit to their CPU would be refused, and the summary would say so.
        target = self.start(need("taskset"), "-c", cpus[0], need("python3"), "-c", rally)
        for way in "--perf", "--no-stop":
            options = "-p", target.pid, "--tree", way, "--by", "state", "-n", 50
            profile = self.profile(*options, wrapper=["taskset", "-c", cpus[1]])
            self.assertGreater(profile.count("running"), 0)
            self.assertNotIn("from another CPU", profile.stderr)

    def test_the_wait_for_a_cpu_is_counted(self):
        spinners = 3 * len(os.sched_getaffinity(0))
        profile = self.profile("-p", self.crowd(0, spinners).pid, "--perf", "-n", 200, "--by", "state")
        self.assertEqual(profile.count("running"), spinners * 200)
        self.assertGreater(profile.count("spinner", "spin"), spinners * 100)
        self.assertGreater(profile.stats["samples_borrowed"], spinners * 50)
        self.assertIn("waited for a CPU", profile.stderr)

    def test_a_preemption_is_not_taken_for_the_sleep_before_the_work(self):
        one_cpu = [need("taskset"), "-c", max(os.sched_getaffinity(0))]
        jsonl = self.dir / "out.jsonl"
        for _ in range(3):
            target = self.start(*one_cpu, build("pool.c"), 1, 0)
            run = Run(self, "-p", target.pid, "--perf", "-o", "-", "-o", jsonl)
            run.see("worker")
            target.send()
            run.see("work", times=15)
            rival = self.crowd(0, 1, wrapper=one_cpu)
            run.see("work", times=15)
            run.end()
            rival.kill()
            target.kill()
            records = sorted(map(json.loads, jsonl.read_text().splitlines()), key=lambda record: record["round"])
            first = next(r for r in records if any(frame["name"] == "work" for frame in r["frames"]))
            later = [r for r in records if r["tid"] == first["tid"] and r["round"] > first["round"] + 5]
            self.assertEqual({r["state"] for r in later}, {"running"})

    def test_on_cpu_puts_the_wait_after_a_wake_in_the_call_that_slept(self):
        one_cpu = [need("taskset"), "-c", max(os.sched_getaffinity(0))]
        self.crowd(0, 4, wrapper=one_cpu)
        script = "import time\nprint('ready', flush=True)\nwhile True: time.sleep(0.02)"
        target = self.start(*one_cpu, need("chrt"), "-i", 0, need("/usr/bin/python3"), "-c", script)
        run = Run(self, "-p", target.pid, "--perf", "--on-cpu", "-F", 500, "--by", "state")
        run.see("running", times=100)
        run.see("clock_nanosleep", times=50)
        profile = run.end()
        self.assertEqual(profile.count("running"), profile.count())
        self.assertEqual(profile.stats["samples"], profile.count())

    def test_computing_between_calls_gets_its_true_share(self):
        target = self.start(build("chatty.c"), 5, 1)
        truth = float(target.line())
        profile = self.profile("-p", target.pid, "--perf", "-n", 1500, "-F", 500)
        self.assertGreater(profile.share("compute"), truth - 0.15)

    def test_every_slot_of_a_duration_is_a_round_or_missed(self):
        stats = self.profile("-p", self.crowd(1, 1).pid, "--perf", "-d", 1, "-F", 200).stats
        self.assertAlmostEqual(stats["rounds"] + stats["rounds_missed"], 200, delta=5)

    def test_one_look_waits_for_the_stacks_of_threads_that_queue(self):
        spinners = 2 * len(os.sched_getaffinity(0))
        target = self.crowd(0, spinners)

        def look():
            profile = self.profile("-p", target.pid, "--perf", "-n", 1)
            self.assertEqual(profile.count(), spinners + 1)
            return profile.count("spinner", "spin") == spinners

        wait_for(look, "a look with every stack")

    def test_the_first_round_does_not_wait_for_a_slow_rate(self):
        profile = self.profile("-p", self.crowd(1, 0).pid, "--perf", "-F", 0.001, "-n", 1)
        self.assertEqual(profile.count("sleeper", "doze"), 1)

    def test_beside_another_tracer(self):
        strace = self.crowd(1, 1, wrapper=[need("strace"), "-qq", "-f", "-o", os.devnull])
        pid = int(Path(f"/proc/{strace.pid}/task/{strace.pid}/children").read_text())
        self.assertIn("--perf", self.stacksnap("-p", pid, "-n", 2, status=1).stderr)
        run = Run(self, "-p", pid, "--perf")
        run.see("spinner", "spin", times=5)
        run.see("sleeper", "doze")
        run.end()

    def test_kernel_frames_of_a_running_thread(self):
        target = self.spawn("dd", "if=/dev/zero", "of=/dev/null", "bs=1M")
        run = Run(self, "-p", target.pid, "--perf", "-k", "--on-cpu")
        run.see("vfs_read_[k]", times=5)
        for stack in run.end().stacks:
            if "vfs_read_[k]" in stack:
                self.assertRegex(";".join(stack), r"read;[^;]+_\[k\];.*vfs_read_\[k\]")

    def test_a_stack_deeper_than_the_copy_is_marked(self):
        run = Run(self, "-p", self.crowd(0, 1, 20000).pid, "--perf", "--on-cpu")
        run.see("[incomplete]", *["spin"] * 1000, times=3)
        profile = run.end()
        self.assertEqual(profile.count("spinner"), 0)
        self.assertEqual(list(profile.stats["incomplete"]), ["copy_cut"])
        self.assertIn("64 KB", profile.stderr)

    def test_python_frames_are_read_while_they_stand_still(self):
        script = """if True:
            import threading, time
            def napper(): time.sleep(1e6)
            threading.Thread(target=napper).start()
            print("ready", flush=True)
            while True: pass"""
        target = self.start(need("/usr/bin/python3"), "-c", script)
        run = Run(self, "-p", target.pid, "--perf")
        run.see("<module> (<string>)", times=5)
        run.see("napper (<string>)")
        self.assertEqual(run.end().stats["samples_stopped"], 0)

    def test_python_frames_never_join_the_native_ones_of_another_moment(self):
        script = """if True:
            import math, zlib
            def packs(): zlib.crc32(bytes(20000))
            def counts(): math.factorial(800)
            print("ready", flush=True)
            while True: packs(); counts()"""
        target = self.start(need("/usr/bin/python3"), "-c", script)
        profile = self.profile("-p", target.pid, "--perf", "-n", 1000, "-F", 1000)
        summing = [stack for stack in profile.stacks if any(f.startswith("crc32") for f in stack)]
        self.assertTrue(summing)
        for stack in summing:
            self.assertTrue({"packs (<string>)", "[python unread]"} & set(stack), stack)


class Children(PerfCase):
    def test_short_lived_ones_get_the_time_that_they_worked(self):
        profile = self.profile("--perf", "-F", 500, "--", build("brood.c"), 300, 5000)
        stats = profile.stats
        worked = float(profile.stderr.splitlines()[0]) * stats["rounds"] / stats["elapsed_seconds"]
        # One that only ever waits for a CPU at a round has no stack.
        seen, unseen = profile.count("main", "child_work"), stats["samples_running_unseen"]
        self.assertLess(seen, 1.25 * worked)
        self.assertGreater(seen + unseen, 0.8 * worked)
        self.assertGreater(seen, 0.4 * worked)
        if stats["perf_records_lost"] == 0:
            self.assertEqual(stats["processes"], 301)
        self.assertLess(sum(stats["incomplete"].values()), 0.02 * stats["samples"], profile.stdout)

    def test_forks_of_python_have_its_mark(self):
        script = """if True:
            import os, time
            while True:
                if os.fork() == 0:
                    end = time.process_time() + 0.005
                    while time.process_time() < end: pass
                    os._exit(0)
                os.wait()"""
        run = Run(self, "--perf", "--on-cpu", "-F", 500, "--", need("/usr/bin/python3"), "-c", script)

        def working():
            stacks = run.stacks().items()
            return {s: n for s, n in stacks if {"PyRun_StringFlags", "clock_gettime"} <= set(s)}

        wait_for(lambda: sum(working().values()) >= 20, "its children")
        run.process.terminate()
        run.wait(128 + signal.SIGTERM)
        self.assertEqual([stack for stack in working() if "[python unread]" not in stack], [])

    def test_no_follow_leaves_them_alone(self):
        profile = self.profile("--perf", "--no-follow", "--", build("brood.c"), 30, 5000)
        self.assertEqual((profile.stats["processes"], profile.count("child_work")), (1, 0))

    def test_no_stack_from_before_an_exec_stands_in_after_it(self):
        self.crowd(0, 4 * len(os.sched_getaffinity(0)))
        shell = self.start("sh", "-c", 'echo ready; read -r line; exec "$0" 5 1', build("chatty.c"))
        jsonl = self.dir / "out.jsonl"
        run = Run(self, "-p", shell.pid, "--perf", "-o", "-", "-o", jsonl)
        run.see("read", times=3)
        shell.send()
        run.see("chatty", times=30)
        run.end()
        names = [json.loads(line)["process"] for line in jsonl.read_text().splitlines()]
        self.assertNotIn("sh", names[names.index("chatty") :])

    def shell(self):
        return self.start("sh", "-c", 'echo ready; read -r line; "$0" 0 1; :', build("crowd.c"))

    def test_one_is_found_although_its_record_was_lost(self):
        for _ in os.sched_getaffinity(0):
            spinner = self.crowd(0, 1)
        shell = self.shell()
        run = Run(self, "-p", shell.pid, "--perf", "-F", 1000)
        run.see("read")
        os.kill(run.sampler, signal.SIGSTOP)
        wait_for(lambda: state(run.sampler) == "T", "the stop")
        schedstat = Path(f"/proc/{threads(spinner.pid)[-1]}/schedstat")
        goal = int(schedstat.read_text().split()[0]) + 100_000_000
        wait_for(lambda: int(schedstat.read_text().split()[0]) > goal, "the rings to fill")
        # What is too small for a sample would still hold a birth.
        cpus, name = os.sched_getaffinity(0), Path("/proc/self/comm")
        self.addCleanup(os.sched_setaffinity, 0, cpus)
        for cpu in cpus:
            os.sched_setaffinity(0, {cpu})
            for _ in range(2000):
                name.write_text(name.read_text().strip())
        shell.send()
        shell.expect("ready")
        os.kill(run.sampler, signal.SIGCONT)
        run.see("spinner", "spin")
        profile = run.end()
        self.assertGreater(profile.stats["perf_records_lost"], 0)
        self.assertIn("the kernel lost", profile.stderr)

    def test_one_that_is_born_while_we_are_suspended(self):
        shell = self.shell()
        run = Run(self, "-p", shell.pid, "--perf", preexec_fn=os.setpgrp)
        run.see("read")
        run.process.send_signal(signal.SIGTSTP)
        wait_for(lambda: state(run.process.pid) == "T", "the suspension")
        shell.send()
        shell.expect("ready")
        run.process.send_signal(signal.SIGCONT)
        run.see("spinner", "spin", times=5)
        run.end()


class Surroundings(PerfCase):
    def test_a_process_is_kept_across_a_set_id_exec(self):
        user, program = self.as_nobody(build("crowd.c"))
        program.chmod(0o4755)
        shell = self.start("sh", "-c", 'echo ready; read -r line; exec "$0" 0 1', program, **user)
        run = Run(self, "-p", shell.pid, "--perf")
        run.see("read")
        shell.send()
        run.see("spinner", "spin", times=10)

    def test_in_a_time_namespace(self):
        shifted = [need("unshare"), "--time", "--monotonic", 1000]
        profile = self.profile("-p", self.crowd(0, 1).pid, "--perf", "-n", 20, wrapper=shifted)
        self.assertGreater(profile.count("spinner", "spin"), 15)


class Refusals(PerfCase):
    def refused(self, remedy, **options):
        proof = self.dir / "started"
        result = self.stacksnap("--perf", "--", "touch", proof, status=125, **options)
        self.assertRegex(result.stderr, remedy)
        self.assertFalse(proof.exists())

    def test_an_ordinary_user(self):
        if int(Path("/proc/sys/kernel/perf_event_paranoid").read_text()) < 1:
            raise unittest.SkipTest("perf_event_paranoid allows it to anyone")
        user, program = self.as_nobody(STACKSNAP)
        self.refused("perf_event_paranoid is [1-4].*root or CAP_PERFMON", program=program, **user)

    def test_a_seccomp_filter(self):
        self.refused("seccomp.*CAP_PERFMON", wrapper=(build("denied.c"), "perf_event_open"))


class Usage(Case):
    def test_what_it_cannot_do(self):
        perf = ["-p", self.start(build("crowd.c"), 0, 0).pid, "--perf"]
        self.assertIn("contradict", self.stacksnap(*perf, "--stop-all", status=2).stderr)
        self.assertIn("5000", self.stacksnap(*perf, "-F", 6000, status=2).stderr)
