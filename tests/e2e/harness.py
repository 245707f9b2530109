"""What the end-to-end tests share: building targets, starting them, and running stacksnap."""

import collections
import contextlib
import hashlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
import time
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TARGETS = ROOT / "tests" / "targets"
STACKSNAP = Path(os.environ.get("STACKSNAP", ROOT / "build" / "stacksnap")).resolve()
# Built targets, named by a hash of their source and flags.
CACHE = Path(os.environ.get("STACKSNAP_TARGETS", ROOT / "build" / "targets")).resolve()
# How long to wait for something that is bound to happen. Only a failing test waits this long.
PATIENCE = float(os.environ.get("STACKSNAP_PATIENCE", "60"))
NOBODY = 65534

# A shell's `&` and nohup leave these ignored, and every target would inherit that.
for _number in signal.SIGINT, signal.SIGQUIT, signal.SIGHUP:
    if signal.getsignal(_number) == signal.SIG_IGN:
        signal.signal(_number, signal.SIG_DFL)


def need(tool, *places):
    """The path of a tool. Skips the test if it is missing."""
    found = shutil.which(tool, path=os.pathsep.join([os.environ["PATH"], "/usr/sbin", *places]))
    if not found:
        raise unittest.SkipTest(f"{tool} is not installed")
    return found


def need_root():
    if os.geteuid() != 0:
        raise unittest.SkipTest("needs root")


def has_perf():
    probe = subprocess.run([STACKSNAP, "--perf", "--", "true"], capture_output=True, text=True)
    return "CAP_PERFMON" not in probe.stderr and "no perf events" not in probe.stderr


def need_perf():
    need_root()
    if not has_perf():
        raise unittest.SkipTest("perf events are not permitted")


def yama_restricts():
    scope = Path("/proc/sys/kernel/yama/ptrace_scope")
    return scope.exists() and scope.read_text().strip() != "0"


def need_attach():
    """For a target that does not call allow_tracing(), such as a real server."""
    if os.geteuid() != 0 and yama_restricts():
        raise unittest.SkipTest("Yama lets only root attach to this program")


def build(source, *flags, compiler=None, name=None):
    """Builds tests/targets/SOURCE as a release would be, then with `flags`. Returns its path."""
    source = TARGETS / source
    compiler = compiler or ("c++" if source.suffix == ".cpp" else "cc")
    flags = ["-O2", "-fomit-frame-pointer", "-pthread", "-D_GNU_SOURCE", *map(str, flags)]
    recipe = repr([compiler, flags]).encode() + source.read_bytes()
    recipe += b"".join(header.read_bytes() for header in sorted(TARGETS.glob("*.h")))
    program = CACHE / hashlib.sha256(recipe).hexdigest()[:16] / (name or source.stem)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        partial = program.with_name(f".{program.name}.{os.getpid()}")
        subprocess.run([need(compiler), source, *flags, "-o", partial], check=True)
        partial.rename(program)
    return program


def wait_for(condition, what):
    """Polls until `condition()` is true, and returns its value."""
    deadline = time.monotonic() + PATIENCE
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise AssertionError(f"gave up waiting for {what}")
        time.sleep(0.005)
    return value


def status(tid):
    """/proc/TID/status as a dictionary."""
    lines = Path(f"/proc/{tid}/status").read_text(errors="replace").split("\n")
    return {key: value.strip() for key, _, value in (line.partition(":") for line in lines)}


def threads(pid):
    return sorted(map(int, os.listdir(f"/proc/{pid}/task")))


def state(tid):
    """The letter: R, S, D, T, t or Z."""
    return status(tid)["State"][0]


def parse_folded(text):
    """From a tuple of frames, outermost first, to its count."""
    stacks = collections.Counter()
    for line in text.splitlines():
        match = re.fullmatch(r"(.+) ([1-9][0-9]*)", line)
        assert match, f"not a folded line: {line!r}"
        stacks[tuple(match[1].split(";"))] += int(match[2])
    return stacks


def has_chain(stack, *frames):
    """Whether `frames` stand in `stack` one after another."""
    return any(tuple(stack[i : i + len(frames)]) == frames for i in range(len(stack)))


class Profile:
    """A finished run of stacksnap."""

    def __init__(self, result, stats):
        self.stdout, self.stderr, self.stats = result.stdout, result.stderr, stats

    @property
    def stacks(self):
        return parse_folded(self.stdout)

    @property
    def records(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    def count(self, *chain):
        """The samples that have these frames one after another; with none, all samples."""
        return sum(n for stack, n in self.stacks.items() if has_chain(stack, *chain))

    def share(self, *chain):
        return self.count(*chain) / self.count()


class Process(subprocess.Popen):
    """A child in a process group of its own, spoken to by lines."""

    def __init__(self, *command, **options):
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0, **options}
        if "preexec_fn" not in options:
            options.setdefault("start_new_session", True)
        super().__init__(list(map(os.fspath, map(as_argument, command))), **options)

    def line(self):
        text = b""
        while not text.endswith(b"\n"):
            assert select.select([self.stdout], [], [], PATIENCE)[0], f"{self.args} said nothing"
            byte = os.read(self.stdout.fileno(), 1)
            assert byte, f"{self.args} closed its output after {text!r}, status {self.poll()}"
            text += byte
        return text[:-1].decode(errors="replace")

    def expect(self, wanted):
        got = self.line()
        assert got == wanted, f"{self.args} said {got!r}, not {wanted!r}"

    def send(self, text=""):
        self.stdin.write(text.encode() + b"\n")

    def wait_asleep(self, but=0):
        """Until all of its threads, or all `but` that many, are asleep."""
        wait_for(lambda: sum(state(t) == "R" for t in threads(self.pid)) <= but, "sleep")

    def end(self):
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self.kill()
        self.wait(PATIENCE)
        for stream in filter(None, (self.stdin, self.stdout, self.stderr)):
            stream.close()


def as_argument(value):
    return str(value) if isinstance(value, (int, float)) else value


class Case(unittest.TestCase):
    """Gives each test a scratch folder, and ends the processes that it started."""

    maxDiff = None

    def setUp(self):
        self.dir = Path(tempfile.mkdtemp(prefix="stacksnap-test-"))
        self.dir.chmod(0o777)
        self.addCleanup(shutil.rmtree, self.dir, ignore_errors=True)

    def spawn(self, *command, **options):
        process = Process(*command, **options)
        self.addCleanup(process.end)
        return process

    def start(self, *command, **options):
        """Spawns a target, and waits for it to say "ready"."""
        process = self.spawn(*command, **options)
        process.expect("ready")
        return process

    def stacksnap(self, *args, status=0, wrapper=(), program=STACKSNAP, **options):
        """Runs stacksnap to its end, and checks its exit status."""
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        options.setdefault("encoding", "utf-8")
        if "input" not in options:
            options.setdefault("stdin", subprocess.DEVNULL)
        command = list(map(as_argument, [*wrapper, program, *args]))
        result = subprocess.run(command, timeout=4 * PATIENCE, **options)
        self.assertEqual(result.returncode, status, result.stderr)
        return result

    def profile(self, *args, **options):
        """As stacksnap(), with the statistics too."""
        stats = self.dir / "stats.json"
        stats.unlink(missing_ok=True)
        result = self.stacksnap("--stats", stats, *args, **options)
        return Profile(result, json.loads(stats.read_text()))

    def as_nobody(self, *programs):
        """Popen options for an ordinary user, then copies of `programs` that the user can reach."""
        user = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        return [user, *(Path(shutil.copy(program, self.dir)) for program in programs)]
