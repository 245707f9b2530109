"""What the tests of dumps and waits share."""

import json
import os
import subprocess
from pathlib import Path

import harness
from harness import build, state, threads, wait_for


def family(pid):
    """A process and its descendants."""
    parents = {}
    for entry in filter(str.isdigit, os.listdir("/proc")):
        try:
            parents[int(entry)] = int(harness.status(entry)["PPid"])
        except OSError:
            continue
    found = [pid]
    for member in found:
        found += [child for child, parent in parents.items() if parent == member]
    return found


def settle(*pids):
    """Waits until no thread of these processes has run between two looks."""

    def look():
        seen = {tid: harness.status(tid) for pid in pids for tid in threads(pid)}
        return {tid: (s["State"][0], s["voluntary_ctxt_switches"]) for tid, s in seen.items()}

    def settled():
        first = look()
        return all(letter != "R" for letter, _ in first.values()) and look() == first

    wait_for(settled, "every thread to sleep")


def tids(*pids):
    """From each thread's name to its id."""
    names = {tid: Path(f"/proc/{tid}/comm").read_bytes() for pid in pids for tid in threads(pid)}
    return {name[:-1].decode(errors="replace"): tid for tid, name in names.items()}


def settle_around_busy(pid):
    """Waits until the thread "busy" has computed for a while, and the others sleep."""
    busy = tids(pid)["busy"]
    stat = Path(f"/proc/{pid}/task/{busy}/stat")
    wait_for(lambda: int(stat.read_text().split()[13]) > 1, "ticks in user code")
    wait_for(lambda: all(state(tid) == "S" for tid in threads(pid) if tid != busy), "sleep")


def wchan(tid):
    """It reads as 0 until the scheduler has taken a new sleeper off its queue."""
    path = Path(f"/proc/{tid}/wchan")
    return wait_for(lambda: path.read_text().split(".")[0].lstrip("0"), "a kernel function")


class Case(harness.Case):
    def sleep_in(self, *calls, **options):
        """Starts the target that makes these calls. It keeps sockets and files that are given."""
        fds = [call[1].fileno() for call in calls if isinstance(call, tuple)]
        words = [f"{c[0]}:{c[1].fileno()}" if isinstance(c, tuple) else c for c in calls]
        if "ready" not in words:
            words += ["ready", "line"]
        target = self.start(build("sleep_in.c"), *words, pass_fds=fds, **options)
        if not any("compute" in word for word in words):
            settle(target.pid)
        return target

    def one_busy_thread(self):
        target = self.sleep_in("busy=compute", "idle=sleep")
        settle_around_busy(target.pid)
        return target

    def records(self, *args, **options):
        text = self.stacksnap("--format", "jsonl", *args, **options).stdout
        return [json.loads(line) for line in text.splitlines()]

    def waits(self, *args, **options):
        """From each thread's name to its wait."""
        return {record["thread"]: record["wait"] for record in self.records(*args, **options)}

    def dump(self, *args, **options):
        return self.stacksnap(*args, **options).stdout

    def unshare(self, *flags):
        """The start of a command that runs in new namespaces."""
        command = [harness.need("unshare"), *flags]
        if subprocess.run([*command, "true"], stderr=subprocess.DEVNULL).returncode != 0:
            self.skipTest("namespaces cannot be made here")
        return command
