"""Targets that are slow or dangerous to look at, shared by the tests and the benchmarks."""

import os
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from harness import Case, Process, build, need_root, state, wait_for


def plugins() -> list[Path]:
    """Two of one size, so that each is loaded where the other was."""
    return [
        build("calls_back.c", "-shared", "-fPIC", f"-DNAME=in_{name}", name=f"lib{name}.so")
        for name in ("one", "two")
    ]


class Mount:
    """A mount with copies of some programs on it, whose server can be made to stop answering."""

    def __init__(self, case: Case, *programs: Path) -> None:
        need_root()
        if not os.access("/dev/fuse", os.W_OK) or not Path("/usr/include/fuse3").exists():
            raise unittest.SkipTest("needs /dev/fuse and libfuse3-dev")
        self.path, served = case.dir / "mounted", case.dir / "served"
        self.path.mkdir()
        served.mkdir()
        for program in programs:
            shutil.copy(program, served)
        case.addCleanup(subprocess.run, ["umount", "-l", self.path], capture_output=True)
        self.server: Process = case.start(build("mirror_mount.c", "-lfuse3"), served, self.path)
        self.case = case

    def hang(self) -> None:
        # First of all, or a program on it could not be ended.
        self.case.addCleanup(self.server.end)
        self.server.send_signal(signal.SIGSTOP)
        wait_for(lambda: state(self.server.pid) == "T", "the server to stop")
