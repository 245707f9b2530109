"""threads.py idle|busy: a thread that notes its own pauses, and 20 others, all 30 frames deep."""

import resource
import signal
import sys
import threading
import time

gaps = []


def answer(*_):
    print(*gaps, flush=True)
    gaps.clear()


def spin():
    """A pause is a gap in the clock across which the thread gave up its CPU."""
    switches, before = 0, time.perf_counter_ns()
    while True:
        for _ in range(20):
            now = time.perf_counter_ns()
            if now - before > 15_000:
                count = resource.getrusage(resource.RUSAGE_THREAD).ru_nvcsw
                if count != switches:
                    gaps.append(now - before)
                switches, now = count, time.perf_counter_ns()
            before = now


def hog():
    while True:
        pass


# Each level is a function of its own, as in a real service.
for level in range(30):
    callee = f"level{level + 1}(end)" if level < 29 else "end()"
    exec(f"def level{level}(end): {callee}")

for _ in range(20):
    rest = hog if sys.argv[1] == "busy" else lambda: time.sleep(1e6)
    threading.Thread(target=globals()["level0"], args=[rest], daemon=True).start()
signal.signal(signal.SIGUSR1, answer)
print("ready", flush=True)
globals()["level0"](spin)
