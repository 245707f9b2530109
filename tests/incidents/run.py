"""Stages incidents and healthy programs, and judges what `stacksnap -r` says of each."""

import argparse
import concurrent.futures
import lzma
import multiprocessing
import re
import sys
import traceback
import unittest

import scenes
from stage import HERE, SCENES, Stage, faults

RECORDINGS = HERE / "recordings"


def play(name: str, args: argparse.Namespace) -> tuple[str, str]:
    """The outcome, and what explains it."""
    stage = Stage()
    stage.setUp()
    try:
        target = SCENES[name].stage(stage)
        recording = stage.dir / "recording.jsonl"
        rate = ["-F", 25, "-o", "-", "-o", recording] if args.record else []
        report = stage.stacksnap("-r", target.pid, "-d", args.seconds, *rate).stdout
        wrong = faults(SCENES[name], report)
        if args.record and not wrong:
            text = recording.read_text().replace(str(stage.dir), "/srv")
            text = re.sub(r'(?<=[" ])/[^" ]*/(targets|build|incidents)/([^/" ]+/)?', "/srv/", text)
            (RECORDINGS / f"{name}.jsonl.xz").write_bytes(lzma.compress(text.encode(), preset=9))
        shown = report if args.whole else report.partition("\nThreads, on average")[0]
        detail = "".join(f": {fault}" for fault in wrong) + f"\n{shown}" * bool(wrong or args.show)
        return "failed" if wrong else "passed", detail
    except unittest.SkipTest as reason:
        return "skipped", f": {reason}"
    except Exception:
        return "failed", "\n" + traceback.format_exc()
    finally:
        stage.doCleanups()


def main() -> int:
    parser = argparse.ArgumentParser(description=scenes.__doc__)
    parser.add_argument("names", nargs="*", help="only the scenes with this in their name")
    parser.add_argument("--seconds", type=float, default=3, help="how long each is watched")
    parser.add_argument("--jobs", type=int, default=1, help="more can make a healthy one starve")
    parser.add_argument("--show", action="store_true", help="print the findings of each")
    parser.add_argument("--whole", action="store_true", help="and the rest of its report")
    parser.add_argument("--record", action="store_true", help="renew the recordings")
    args = parser.parse_args()
    names = [name for name in SCENES if not args.names or any(part in name for part in args.names)]
    totals = {"passed": 0, "failed": 0, "skipped": 0}
    with concurrent.futures.ProcessPoolExecutor(args.jobs, multiprocessing.get_context("fork")) as pool:
        for name, (outcome, detail) in zip(names, pool.map(play, names, [args] * len(names))):
            totals[outcome] += 1
            print(f"{outcome:7} {name}{detail}", flush=True)
    skipped = f", {totals['skipped']} skipped" if totals["skipped"] else ""
    print(f"{totals['passed']} passed, {totals['failed']} failed{skipped}")
    return int(totals["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
