"""Children, commands and trees."""

import os
import signal
import subprocess

from harness import PATIENCE, STACKSNAP, Case, build, need_attach, parse_folded, state, status
from harness import has_perf, threads, wait_for, yama_restricts
from live import FEW_FILES, STAY, Run, children, is_traced, switches


class Births(Case):
    """By each way in which they can be learned of."""

    def ways(self):
        """The arguments and options of a run, and whether it sees every birth."""
        user, program, self.brood, self.crowd = self.as_nobody(
            STACKSNAP, build("brood.c"), build("crowd.c")
        )
        denied = [build("denied.c"), "perf_event_open"]
        yield [STAY], {}, True
        yield [], {"wrapper": denied}, False
        yield [], {"wrapper": [build("denied.c", "-DKILLS"), "perf_event_open"]}, False
        yield [], {}, has_perf()
        if user:
            yield [], {"program": program, **user}, False

    def test_short_lived_children_get_the_time_that_they_worked(self):
        for mode, options, sees_all in self.ways():
            with self.subTest(mode=mode, options=options):
                profile = self.profile("-F", 500, *mode, "--", self.brood, 200, 5000, **options)
                stats = profile.stats
                worked = float(profile.stderr.splitlines()[0])
                rate = stats["rounds"] / stats["elapsed_seconds"]
                share = profile.count("main", "child_work") / rate / worked
                self.assertAlmostEqual(share, 1, delta=0.2)
                births = stats["processes"] + stats["births_missed"]
                self.assertTrue(births == 201 if sees_all else births >= 195, stats)
                faults = [*stats["incomplete"].values(), *stats["lost"].values()]
                self.assertLess(profile.count("[unknown]") + sum(faults), 0.02 * stats["samples"])

    def test_those_that_live_between_rounds_are_counted(self):
        for mode, options, sees_all in self.ways():
            with self.subTest(mode=mode, options=options):
                profile = self.profile("-F", 20, *mode, "--", self.brood, 300, 500, **options)
                stats = profile.stats
                births = stats["processes"] + stats["births_missed"]
                self.assertTrue(births == 301 if sees_all else births >= 250, stats)
                self.assertEqual("lived only between rounds" in profile.stderr, not mode)

    def test_children_to_any_depth_and_orphans(self):
        script = """(sh -c '("$0" 1 0 <&3 &) ' "$0") 3<&0; exec sleep 1000"""
        for mode, options, _ in self.ways():
            if mode or not yama_restricts() or (os.geteuid() == 0 and "user" not in options):
                with self.subTest(mode=mode, options=options):
                    run = Run(self, *mode, "--", "sh", "-c", script, self.crowd, **options)
                    run.see("sleeper", "doze", times=3)
                    run.process.end()

    def test_a_strangers_children_are_not_taken(self):
        self.spawn("sh", "-c", "while :; do sleep 0.05; done")
        for mode, options, _ in self.ways():
            profile = self.profile(*mode, "--", self.brood, 20, 10000, **options)
            self.assertNotIn("sleep", {stack[0] for stack in profile.stacks})


class Following(Case):
    def test_the_cost_of_a_child_is_given_back(self):
        script = 'while read -r line; do "$0" 500 0; done'
        env = {
            **os.environ,
            "ASAN_OPTIONS": "quarantine_size_mb=0:thread_local_quarantine_size_kb=0",
        }
        command = ["--", "sh", "-c", script, build("brood.c")]
        options = {"wrapper": FEW_FILES, "stdout": subprocess.PIPE, "env": env}
        run = Run(self, "-F", 1000, "-o", self.dir / "out", *command, **options)
        # Caches take a while to fill, but a leak of 1 KB for each child would show in every batch.
        sizes = []
        while len(sizes) < 2 or sizes[-1] - sizes[-2] >= 500:
            self.assertLess(len(sizes), 20, f"it keeps growing: {sizes} KB")
            run.process.send()
            run.process.line()
            sizes.append(int(status(run.sampler)["RssAnon"].split()[0]))
        run.process.stdin.close()
        stats = run.wait().stats
        self.assertGreater(stats["processes"] + stats["births_missed"], 450 * len(sizes))

    def test_samples_before_an_exec_keep_the_old_name(self):
        run = Run(self, "--", "sh", "-c", 'read -r line; exec "$0" 1 0', build("crowd.c"))
        run.see("read", times=3)
        run.process.send()
        run.see("doze", times=3)
        run.process.send()
        roots = {stack[0] for stack in run.wait().stacks if "doze" in stack}
        self.assertEqual(roots, {"crowd"})
        self.assertTrue(any(stack[0] == "sh" and stack[-1] == "read" for stack in run.stacks()))

    def test_a_thread_is_chosen_again_after_an_exec(self):
        script = 'read -r line; exec "$0" 0 0'
        run = Run(self, "-t", "^crowd$", "--", "sh", "-c", script, build("crowd.c"))
        wait_for(lambda: switches(threads(run.sampler)[-1])[0] > 20, "some rounds")
        run.process.send()
        run.see("main", times=3)
        run.process.send()
        self.assertEqual({stack[0] for stack in run.wait().stacks}, {"crowd"})

    def test_no_follow_leaves_children_alone(self):
        profile = self.profile("--no-follow", "-F", 500, "--", build("brood.c"), 20, 5000)
        self.assertEqual(profile.stats["processes"], 1)
        self.assertEqual(profile.count("child_work"), 0)
        self.assertGreater(profile.count("brood"), 0)

    def test_tree(self):
        need_attach()
        script = '"$0" 1 0 <&3 & sh -c \'"$0" 2 0; :\' "$0"; :'
        parent = self.start("sh", "-c", f"exec 3<&0; {script}", build("crowd.c"))
        parent.expect("ready")
        for mode in [], ["--no-stop"]:
            profile = self.profile("-p", parent.pid, "--tree", "-n", 4, *mode)
            self.assertEqual(profile.stats["processes"], 4)
            self.assertEqual(profile.count("sleeper"), 12)
        alone = self.profile("-p", parent.pid, "-n", 4)
        self.assertEqual(alone.stats["processes"], 1)
        self.assertIn("add --tree", alone.stderr)

    def test_tree_leaves_out_our_own_pipeline(self):
        need_attach()
        os.mkfifo(self.dir / "gate")
        sample = '"$0" -q -p $$ --tree --flush 0 -n 100'
        reader = "{ echo >&4; exec cat; }"
        for script in [
            f"exec 4<>gate; {{ read -u 4; read -u 4; exec {sample}; }} | {reader} | {reader}",
            # The shell may start the rest only after we have attached.
            f"exec 4< <({sample}); read -u 4; cat <&4",
        ]:
            command = ["bash", "-c", f"sleep 1000 & {script}; echo end 1", STACKSNAP]
            lines = iter(self.spawn(*command, cwd=self.dir).line, "end 1")
            roots = {stack[0] for stack in parse_folded("\n".join(lines))}
            self.assertEqual(roots, {"bash", "sleep"})


class Commands(Case):
    def test_exit_statuses(self):
        (self.dir / "plain").touch()
        for expected, *command in [
            (0, "true"),
            (7, "sh", "-c", "exit 7"),
            (128 + signal.SIGUSR1, "sh", "-c", "kill -USR1 $$"),
            (128 + signal.SIGKILL, "sh", "-c", "kill -KILL $$"),
            (127, "no-such-program"),
            (126, self.dir / "plain"),
        ]:
            for mode in [], [STAY], ["--no-stop"]:
                result = self.stacksnap(*mode, "--", *command, status=expected)
                self.assertEqual("cannot start" in result.stderr, expected in (126, 127))

    def test_125_if_only_we_failed(self):
        command = ["-o", "/dev/full", "--", "sh", "-c"]
        work = f"{build('brood.c')} 1 200000"
        self.stacksnap(*command, work, status=125)
        self.stacksnap(*command, work + "; exit 3", status=3)

    def test_streams(self):
        command = ["--", "sh", "-c", "cat; echo err >&2"]
        result = self.stacksnap("-q", *command, input="in\n")
        self.assertEqual(result.stderr, "in\nerr\n")
        parse_folded(result.stdout)
        result = self.stacksnap("-q", "-o", self.dir / "out", *command, input="in\n")
        self.assertEqual((result.stdout, result.stderr), ("in\n", "err\n"))

    def test_it_inherits_nothing_of_ours(self):
        def prepare():
            signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
            signal.signal(signal.SIGCHLD, signal.SIG_IGN)
            signal.signal(signal.SIGHUP, signal.SIG_IGN)
            os.close(0)

        low = ("prlimit", "--nofile=100:200")
        for command in [
            ["grep", "-E", "^(Sig(Blk|Ign)|Cpus_allowed|Umask)", "/proc/self/status"],
            ["cat", "/proc/self/limits", "/proc/self/timerslack_ns"],
            ["ls", "/proc/self/fd"],
            ["nice"],
        ]:
            alone = subprocess.check_output([*low, *command], preexec_fn=prepare, text=True)
            options = {"wrapper": low, "preexec_fn": prepare}
            result = self.stacksnap("-o", self.dir / "out", "--", *command, **options)
            # TSan starts a thread before main, for which glibc takes over its own signal 33.
            if "tsan" in STACKSNAP.parts:
                alone = alone.replace("SigIgn:\t00000001", "SigIgn:\t00000000")
            self.assertEqual(result.stdout, alone)

    def test_a_signal_reaches_it_once(self):
        script = 'trap "echo got" INT TERM; echo ready; until read -r line; do :; done; exit 9'
        for send in os.killpg, os.kill:
            for number in signal.SIGINT, signal.SIGTERM:
                out = self.dir / "out"
                run = Run(self, "-o", out, "--", "sh", "-c", script, stdout=subprocess.PIPE)
                run.process.expect("ready")
                send(run.process.pid, number)
                run.process.expect("got")
                wait_for(lambda: run.stats.exists() and run.stats.read_text(), "the profile")
                run.process.send()
                run.wait(9)
                self.assertEqual(run.process.stdout.read(), b"")

    def test_ctrl_c_reaches_a_command_that_left_our_group(self):
        run = Run(self, "-o", self.dir / "out", "--", "setsid", "cat", stdout=subprocess.PIPE)
        run.process.send("there")
        run.process.expect("there")
        os.killpg(run.process.pid, signal.SIGINT)
        run.wait(128 + signal.SIGINT)

    def test_a_daemon_is_left_behind(self):
        note = self.dir / "pid"
        script = 'sleep 1000 >/dev/null 2>&1 & echo $! >"$0"'
        Run(self, STAY, "--", "sh", "-c", script, note).wait()
        daemon = int(note.read_text())
        self.assertFalse(is_traced(daemon))
        wait_for(lambda: state(daemon) == "S", "the daemon to run on")

    def test_it_is_waited_for_after_the_last_round(self):
        run = Run(self, "-n", 3, STAY, "--", "sh", "-c", "read -r line; exit 4")
        wait_for(lambda: run.stats.exists() and run.stats.read_text(), "the profile")
        for child in children(run.sampler):
            self.assertFalse(is_traced(child))
        run.process.send()
        self.assertEqual(run.wait(4).count(), 3)

    def test_it_outlives_our_death(self):
        run = Run(self, "-o", self.dir / "out", "--", "cat", stdout=subprocess.PIPE)
        run.process.send("one")
        run.process.expect("one")
        run.process.kill()
        run.process.wait(PATIENCE)
        run.process.send("two")
        run.process.expect("two")
