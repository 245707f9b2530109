"""Runs the unit tests and the end-to-end tests, and ends with one line that counts them."""

import argparse
import concurrent.futures
import fnmatch
import multiprocessing
import os
import re
import subprocess
import sys
import time
import unittest
from collections.abc import Iterator
from pathlib import Path

E2E = Path(__file__).resolve().parent / "e2e"


def flatten(suite: unittest.TestSuite) -> Iterator[unittest.TestCase]:
    for test in suite:
        if isinstance(test, unittest.TestSuite):
            yield from flatten(test)
        else:
            yield test


def discover() -> dict[str, unittest.TestCase]:
    return {test.id(): test for test in flatten(unittest.TestLoader().discover(str(E2E)))}


def run_one(name: str) -> tuple[str, str, float]:
    """The outcome, what explains it, and the seconds taken."""
    result = unittest.TestResult()
    started = time.monotonic()
    unittest.TestSuite([discover()[name]]).run(result)
    took = time.monotonic() - started
    if faults := result.errors + result.failures:
        return "failed", "".join(f"\n{test}\n{trace}" for test, trace in faults), took
    if result.skipped:
        return "skipped", f": {result.skipped[0][1]}", took
    return "passed", "", took


def run_unit_tests(program: Path) -> tuple[int, int]:
    """How many passed, and how many failed."""
    result = subprocess.run([program], stdout=subprocess.PIPE, text=True, errors="replace")
    print(result.stdout, end="", flush=True)
    counts = re.search(r"test cases:.*?(\d+) passed \|\s*(\d+) failed", result.stdout)
    passed, failed = map(int, counts.groups()) if counts else (0, 1)
    return passed, max(failed, int(result.returncode != 0))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only the tests with this in their name, or: unit")
    parser.add_argument("--build", type=Path, default=E2E.parents[1] / "build")
    parser.add_argument("--exclude", action="append", default=[], help="not those with this")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--no-skips", action="store_true", help="count a skipped test as failed")
    args = parser.parse_args()
    os.environ.setdefault("STACKSNAP", str(args.build.resolve() / "stacksnap"))

    def chosen(name: str) -> bool:
        def has(parts: list[str]) -> bool:
            return any(fnmatch.fnmatch(name, f"*{part}*") for part in parts)

        return (not args.names or has(args.names)) and not has(args.exclude)

    totals = {"passed": 0, "failed": 0, "skipped": 0}
    if chosen("unit"):
        totals["passed"], totals["failed"] = run_unit_tests(args.build.resolve() / "unit-tests")

    names = [name for name in discover() if chosen(name) or "_FailedTest" in name]
    context = multiprocessing.get_context("fork")
    with concurrent.futures.ProcessPoolExecutor(args.jobs, context) as pool:
        for name, (outcome, detail, took) in zip(names, pool.map(run_one, names)):
            if outcome == "skipped" and args.no_skips:
                outcome = "failed"
            totals[outcome] += 1
            print(f"{outcome:7} {took:5.1f}s {name}{detail}", flush=True)

    skipped = f", {totals['skipped']} skipped" if totals["skipped"] else ""
    print(f"{totals['passed']} passed, {totals['failed']} failed{skipped}")
    return int(totals["failed"] > 0 or totals["passed"] == 0)


if __name__ == "__main__":
    sys.exit(main())
