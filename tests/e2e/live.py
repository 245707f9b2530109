"""A run of stacksnap that a test watches and acts on while it goes."""

import json
import signal
import subprocess
from pathlib import Path

from harness import PATIENCE, STACKSNAP, Profile, has_chain, parse_folded, status, wait_for

STAY = "--stay-attached"
FEW_FILES = ("sh", "-c", 'ulimit -n 64 && exec "$@"', "sh")


class Run:
    """Writes each round to a file, so that a test can wait for what it has seen."""

    def __init__(self, case, *args, wrapper=(), program=STACKSNAP, **options):
        self.case = case
        self.out, self.err, self.stats = (case.dir / f"{id(self)}.{end}" for end in "oes")
        with self.out.open("w") as out, self.err.open("w") as err:
            options = {"stdout": out, "stderr": err, **options}
            command = [*wrapper, program, "--flush", 0, "--stats", self.stats, *args]
            self.process = case.spawn(*command, **options)

    @property
    def sampler(self):
        return sampler_of(self.process.pid)

    def stacks(self):
        text = self.out.read_text()
        return parse_folded(text[: text.rfind("\n") + 1])

    def count(self, *chain):
        return sum(n for stack, n in self.stacks().items() if has_chain(stack, *chain))

    def see(self, *chain, times=1):
        """Waits for that many more samples with these frames."""
        goal = self.count(*chain) + times

        def seen():
            ended = self.process.poll() is not None
            if self.count(*chain) >= goal:
                return True
            assert not ended, f"it ended without {chain}: {self.err.read_text()}"
            return False

        wait_for(seen, f"{times} samples of {chain}")

    def wait(self, status=0):
        self.case.assertEqual(self.process.wait(PATIENCE), status, self.err.read_text())
        result = subprocess.CompletedProcess([], status, self.out.read_text(), self.err.read_text())
        return Profile(result, json.loads(self.stats.read_text()))

    def end(self, how=signal.SIGINT):
        self.process.send_signal(how)
        return self.wait()


def children(pid):
    return [int(word) for word in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def sampler_of(pid):
    """The child that does the work of this stacksnap."""
    return wait_for(lambda: children(pid), "the sampler")[0]


def has_ended(pid):
    try:
        return status(pid)["State"][0] == "Z"
    except OSError:
        return True


def is_traced(pid):
    return status(pid)["TracerPid"] != "0"


def switches(tid):
    fields = status(tid)
    return int(fields["voluntary_ctxt_switches"]), int(fields["nonvoluntary_ctxt_switches"])


def ask(target):
    """The numbers that a target answers a line with."""
    target.send()
    return [int(word) for word in target.line().split()]
