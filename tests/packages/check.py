"""Tests the static file, the Debian package and `make install`: check.py BUILD."""

import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "e2e"))
import harness
from harness import ROOT, need

BUILD = Path(sys.argv[1]).resolve()
STATIC = BUILD / "stacksnap-static"
VERSION = re.search(r'VERSION "(.*)"', (ROOT / "src/app/version.h").read_text())[1]
INSTALLED = {
    "usr/bin/stacksnap",
    "usr/share/bash-completion/completions/stacksnap",
    "usr/share/fish/vendor_completions.d/stacksnap.fish",
}
PAGES = {f"usr/share/man/man{page.suffix[1:]}/{page.name}" for page in ROOT.glob("man/*.[1-9]")}


def output(*command):
    return subprocess.check_output(command, text=True)


def files_in(folder):
    return {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}


class Static(harness.Case):
    def setUp(self):
        super().setUp()
        harness.need_root()
        shutil.copy(STATIC, self.dir)
        (self.dir / "proc").mkdir()
        # The mount ends with its namespace.
        script = 'mount --bind /proc "$0/proc" && exec chroot "$0" "$@"'
        self.bare = {"wrapper": [need("unshare"), "-m", "sh", "-c", script, self.dir],
                     "program": "/stacksnap-static"}  # fmt: skip

    def test_is_under_5_mb(self):
        self.assertLess(STATIC.stat().st_size, 5_000_000)

    def test_samples_from_a_root_with_only_proc(self):
        target = self.start(harness.build("crowd.c"), 2, 1)
        target.wait_asleep(but=1)
        stacks = harness.parse_folded(self.stacksnap("-p", target.pid, "-n", 5, **self.bare).stdout)
        for chain, samples in ((("sleeper", "doze", "pause"), 10), (("spinner", "spin"), 5)):
            found = sum(n for stack, n in stacks.items() if harness.has_chain(stack, *chain))
            self.assertEqual(found, samples, stacks)
        self.assertIn("doze", self.stacksnap(target.pid, **self.bare).stdout)

    def test_exceptions_survive_libunwind(self):
        self.assertIn("soon", self.stacksnap("-d", "soon", status=2, **self.bare).stderr)


class Deb(harness.Case):
    def setUp(self):
        super().setUp()
        (self.package,) = BUILD.glob(f"stacksnap_{VERSION}_*.deb")

    def test_holds_a_working_program_and_names_its_libraries(self):
        output("dpkg-deb", "-x", self.package, self.dir)
        more = {*(f"{page}.gz" for page in PAGES), "usr/share/zsh/vendor-completions/_stacksnap"}
        self.assertLessEqual(INSTALLED | more, files_in(self.dir))
        self.assertIn(VERSION, output(self.dir / "usr/bin/stacksnap", "--version"))
        for library in ("libc6", "libdw1", "libelf1", "libunwind8", "libfmt"):
            self.assertIn(library, output("dpkg-deb", "-f", self.package, "Depends"))

    def test_lintian_finds_no_error(self):
        command = [need("lintian"), "--allow-root", "--fail-on", "error", self.package]
        self.assertEqual(subprocess.run(command).returncode, 0)


class Install(harness.Case):
    def test_uninstall_removes_just_what_install_put(self):
        stage = self.dir / "with space"
        make = ["make", "-sC", ROOT, f"BUILD={os.path.relpath(BUILD, ROOT)}", f"DESTDIR={stage}"]
        environment = {**os.environ, "MAKEFLAGS": ""}
        subprocess.run([*make, "PREFIX=/usr", "install"], env=environment, check=True)
        more = {*PAGES, "usr/share/zsh/site-functions/_stacksnap"}
        self.assertEqual(files_in(stage), INSTALLED | more)
        (stage / "usr/bin/other").touch()
        subprocess.run([*make, "PREFIX=/usr", "uninstall"], env=environment, check=True)
        self.assertEqual(files_in(stage), {"usr/bin/other"})


if __name__ == "__main__":
    result = unittest.main(argv=sys.argv[:1], exit=False, verbosity=2).result
    failed, skipped = len(result.failures + result.errors), len(result.skipped)
    note = f", {skipped} skipped" if skipped else ""
    print(f"{result.testsRun - failed - skipped} passed, {failed} failed{note}")
    sys.exit(failed > 0)
