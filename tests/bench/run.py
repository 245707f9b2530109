"""Measures stacksnap beside its peers, and prints one table. It wants an idle machine."""

import argparse
import os
import platform
import sys
import time
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="only these benchmarks, such as: pause cpu")
    parser.add_argument("--build", type=Path, default=HERE.parents[1] / "build")
    args = parser.parse_args()
    os.environ.setdefault("STACKSNAP", str(args.build.resolve() / "stacksnap"))
    # A peer that looked for debug files on the network would be timed on that.
    os.environ.pop("DEBUGINFOD_URLS", None)
    sys.path.insert(0, str(HERE.parent / "e2e"))

    import awkward_costs as awkward
    import costs
    import idle
    import mechanisms
    import runtimes
    import truth
    from harness import Case
    from measure import row

    benchmarks = [costs.pause, costs.cpu, idle.idle, costs.throughput, costs.postgres, costs.rate]
    benchmarks += [costs.transfers, costs.start, costs.memory]
    benchmarks += [costs.growth, costs.python, runtimes.go, runtimes.java, runtimes.scripts]
    benchmarks += [costs.make, costs.read, runtimes.report]
    benchmarks += [awkward.fibers, awkward.tables, awkward.tree, awkward.mappings, awkward.mount]
    benchmarks += [awkward.repairs]
    benchmarks += [truth.cycle, truth.queue, truth.equal, truth.calls, truth.ladder, truth.waker]
    benchmarks += [truth.redis, truth.children, idle.wakes, mechanisms.mechanisms]
    known = {benchmark.__name__: benchmark for benchmark in benchmarks}
    if unknown := set(args.names) - set(known):
        parser.error(f"no benchmark is called {', '.join(unknown)}; choose from {', '.join(known)}")

    started = time.monotonic()
    print(f"Linux {platform.release()}, {platform.machine()}, {os.cpu_count()} CPUs\n")
    row("What", "stacksnap", "Beside it, in the same unit", "With --perf")
    print("|---|---|---|---|")
    for name in args.names or known:
        case = Case()
        case.setUp()
        try:
            known[name](case)
        except unittest.SkipTest as reason:
            row(name, "not measured", str(reason))
        finally:
            case.doCleanups()
    print(f"\nIt took {time.monotonic() - started:.0f} s.")


if __name__ == "__main__":
    main()
