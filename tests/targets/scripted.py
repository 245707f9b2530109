"""scripted.py MODE: Python that is awkward in one way. It runs on 3.8 and later."""

import ctypes
import faulthandler
import os
import sys
import threading
import time

LIBC = ctypes.CDLL(None)
LIBC.prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)  # anyone may trace us


def start(function, name=None):
    threading.Thread(target=function, name=name, daemon=True).start()


def ready():
    os.write(1, b"ready\n")


class Cart:
    def __init__(self):
        self.total()

    def total(self):
        compare = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(self.compare)
        LIBC.qsort((ctypes.c_int * 2)(), 2, 4, compare)

    def compare(self, left, right):
        return sum(
            price
            for price in prices()
        )  # fmt: skip


def prices():
    yield recurse(40)


def recurse(depth):
    return recurse(depth - 1) if depth else time.sleep(1e6)


def still():
    """Answers each line with faulthandler's account of its threads."""
    start(Cart, "till")
    scope = {"time": time}
    exec(compile("def größe_名(): time.sleep(1e6)", "/läden/𝄞.py", "exec"), scope)
    start(scope["größe_名"], "Kässe-名")
    ready()
    for _ in sys.stdin:
        faulthandler.dump_traceback(sys.stdout)
        print("end", flush=True)


def fleeting():
    """Each function's name, file and line tell its number, and all are of one size."""
    ready()
    while True:
        for number in range(10, 100):
            source = "\n" * number + "def f%d():\n for _ in range(99): pass\nf%d()" % (number, number)
            scope = {}
            exec(compile(source, "file%d" % number, "exec"), scope)
            scope.clear()


def rock(depth):
    return paper(depth - 1) if depth else 0


def paper(depth):
    return sum(map(scissors, [depth]))


def scissors(depth):
    return next(stone(depth))


def stone(depth):
    yield rock(depth)


def calls():
    ready()
    while True:
        for depth in range(8):
            rock(depth)


def hog():
    ctypes.PyDLL(None).pause()


def wants_gil():
    while True:
        time.sleep(0.001)


def gil():
    """The hog sleeps with the GIL in hand."""
    start(wants_gil, "wants")
    ready()
    hog()


def deadlock():
    """One thread holds a mutex and wants the GIL, and the other the reverse."""
    mutex = ctypes.create_string_buffer(64)
    locked = threading.Event()

    def holds_mutex():
        LIBC.pthread_mutex_lock(mutex)
        locked.set()
        while True:
            time.sleep(0.001)

    start(holds_mutex, "holds-mutex")
    locked.wait()
    ready()
    ctypes.PyDLL(None).pthread_mutex_lock(mutex)


def tasks():
    import asyncio

    async def fetch():
        await asyncio.Event().wait()

    class Reply:
        def __await__(self):
            return (yield from fetch().__await__())

    async def rows():
        yield await Reply()

    async def handle():
        async for _ in rows():
            pass

    async def churn():
        while True:
            await asyncio.gather(*(asyncio.sleep(0.001) for _ in range(5)))

    async def serve():
        waiting = [asyncio.ensure_future(handle()) for _ in range(30)]
        waiting += [asyncio.ensure_future(churn()) for _ in sys.argv[2:]]
        await asyncio.sleep(0)
        ready()
        await asyncio.gather(*waiting)

    asyncio.run(serve())


def thrown():
    import asyncio

    async def query(future):
        try:
            await future
        except OSError:
            ready()
            time.sleep(1e6)

    async def handle(future):
        await query(future)

    async def route(future):
        await handle(future)

    loop = asyncio.new_event_loop()
    failing = loop.create_future()
    loop.call_later(0.001, failing.set_exception, OSError())
    loop.run_until_complete(route(failing))


def worker():
    time.sleep(1e6)


def prefork():
    for _ in range(3):
        if os.fork() == 0:
            LIBC.prctl(0x59616D61, ctypes.c_ulong(-1), 0, 0, 0)
            start(worker)
            ready()
            worker()
    os.wait()


def brief():
    end = time.process_time() + 0.02
    while time.process_time() < end:
        pass


globals()[sys.argv[1]]()
