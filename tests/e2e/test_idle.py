"""Crowds of idle threads beside a busy neighbour: few are read, and a wake keeps its share."""

import collections
import re
from pathlib import Path

from harness import Case, build, threads
from live import Run, ask


class Crowds(Case):
    def setUp(self):
        super().setUp()
        self.start(build("crowd.c"), 0, 1)

    def pool(self, size, job_microseconds):
        target = self.start(build("pool.c"), size, job_microseconds)
        target.wait_asleep()
        return target

    def test_sleepers_are_not_read_in_each_round(self):
        target = self.start(build("crowd.c"), 1000, 1)
        target.wait_asleep(but=1)
        for options in [], ["--why"]:
            run = Run(self, "-p", target.pid, *options)

            def progress():
                run.see("spinner", times=50)
                io = Path(f"/proc/{run.sampler}/io").read_text()
                return int(re.search(r"syscr: (\d+)", io)[1]), run.count("spinner")

            (reads, rounds), (later_reads, later_rounds) = progress(), progress()
            self.assertLess((later_reads - reads) / (later_rounds - rounds), 200)
            profile = run.end()
            self.assertEqual(profile.count("doze"), 1000 * profile.stats["rounds"])

    def test_a_wake_is_noticed_within_its_bound(self):
        target = self.pool(300, 0)
        jsonl = self.dir / "out.jsonl"
        run = Run(self, "-p", target.pid, "-F", 50, "-o", "-", "-o", jsonl)
        run.see("worker", times=300 * 5)
        target.send()
        began = float(target.line())
        run.see("work", times=5)
        run.end()
        records = self.profile("--read", jsonl, "--format", "jsonl").records
        working = [r for r in records if any(frame["name"] == "work" for frame in r["frames"])]
        first = min(working, key=lambda record: record["round"])
        # The kernel's tick is 10 ms at the longest.
        missed = [
            r for r in records
            if r["tid"] == first["tid"] and r["round"] < first["round"] and r["time"] > began + 0.01
        ]  # fmt: skip
        self.assertLessEqual(len(missed), 2)

    def test_brief_jobs_of_a_pool_get_their_share(self):
        target = self.pool(1000, 3000)
        target.send()
        run = Run(self, "-p", target.pid, "--by", "tid", "--flush", "50ms", "--focus", "^(work|main)$", "-F", 400)
        run.see("main")
        (before,) = ask(target)
        run.see("main", times=3000)
        (after,) = ask(target)
        profile = run.end()
        stats = profile.stats
        due = (after - before) / 1e9 * stats["rounds"] / stats["elapsed_seconds"]
        # The clock alone would notice next to none of them in time, and looks with no weight an
        # eighth. About 140 looks find work, so the margin is three standard errors.
        self.assertAlmostEqual(profile.count("work") / due, 1, delta=0.25)
        self.assertEqual(stats["idle_weight"], 8)
        self.assertIn("idle threads took turns, at 50 Hz", profile.stderr)

    def test_threads_that_take_turns_are_counted_once_in_each_round(self):
        target = self.pool(600, 3000)
        target.send()
        ask(target)
        profile = self.profile("-p", target.pid, "-n", 100, "--by", "tid,state")
        counts = collections.Counter()
        for stack, count in profile.stacks.items():
            counts[stack[0]] += count
        self.assertEqual(counts, {f"tid-{tid}": 100 for tid in threads(target.pid)})
        self.assertEqual(profile.stats["idle_weight"], 5)

    def test_a_few_chosen_threads_take_no_turns(self):
        target = self.pool(600, 9000)
        target.send()
        chosen = [f"--thread={tid}" for tid in threads(target.pid)[1:601:30]]
        run = Run(self, "-p", target.pid, *chosen)
        run.see("work", times=3)
        profile = run.end()
        self.assertEqual(profile.count(), 20 * profile.stats["rounds"])
        self.assertEqual(profile.stats["idle_weight"], 1)
