"""A call that we make again never swallows a real signal, nor runs with other arguments."""

from harness import Case, build, wait_for
from live import STAY, Run, ask


class Restarts(Case):
    def test_a_handled_signal_still_ends_a_wait(self):
        for mode in [], [STAY], ["--stop-all"]:
            with self.subTest(mode=mode):
                target = self.start(build("woken_by_signal.c"))
                run = Run(self, "-p", target.pid, "-F", 1000, *mode)
                run.see("wait_in_turn", times=400)
                self.assertGreater(run.end().stats["samples_stopped"], 0)
                before = ask(target)[0]
                wait_for(lambda: ask(target)[0] > before + 1, "further signals")
                self.assertEqual(ask(target)[1], 0)
                target.end()
