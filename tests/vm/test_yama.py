"""An ordinary user under ptrace_scope 1, as on Ubuntu. run.py adds these to the guest's tests."""

import os
from pathlib import Path

from harness import Case, build
from live import STAY, is_traced

# Neither sleep nor brood lets just anyone attach. The pipe is open until the orphan has ended.
FAMILY = """
    sh -c '"$0" child 1000000 >/dev/null; true' "$0"
    (sh -c 'sleep 1; exec env -i ./orphan child 1000000' &) | cat >/dev/null
"""


class Yama(Case):
    def setUp(self):
        super().setUp()
        if os.geteuid() == 0 or Path("/proc/sys/kernel/yama/ptrace_scope").read_text() != "1\n":
            self.skipTest("needs an ordinary user and ptrace_scope 1")

    def family(self, *options):
        (self.dir / "orphan").write_bytes(build("brood.c").read_bytes())
        (self.dir / "orphan").chmod(0o755)
        return self.profile(*options, "--", "sh", "-c", FAMILY, build("brood.c"), cwd=self.dir)

    def test_attaching_is_refused_with_the_remedies(self):
        target = self.spawn("sleep", 1000)
        for mode in ["-n", 5], ["-n", 5, "--no-follow"], ["-n", 5, "--no-stop"], ["--format=dump"]:
            result = self.stacksnap("-p", target.pid, *mode, status=1)
            self.assertRegex(result.stderr, "ptrace_scope is 1.*sudo.*-- COMMAND.*sysctl")
            self.assertEqual(result.stdout, "")
        self.assertFalse(is_traced(target.pid))

    def test_a_command_its_grandchildren_and_its_orphans_are_sampled(self):
        profile = self.family(STAY)
        working = {
            stack[0] for stack in profile.stacks if "child_work" in stack and "main" in stack
        }
        self.assertEqual(working, {"brood", "orphan"})
        asleep = [stack for stack in profile.stacks if "clock_nanosleep" in stack]
        self.assertEqual({stack[0] for stack in asleep}, {"sleep"})
        self.assertEqual(profile.count("[unreadable]"), 0)

    def test_a_command_is_sampled_without_following(self):
        profile = self.profile("--no-follow", "--", build("demo.c"))
        self.assertGreater(profile.count("main", "serve_request"), 0)
        self.assertGreater(profile.count("write_log"), 0)
