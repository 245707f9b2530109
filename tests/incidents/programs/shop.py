"""shop.py MODE [ARGUMENT...]: a program with a known fault, or none. It says "ready"."""

import asyncio
import concurrent.futures
import contextlib
import gc
import http.server
import io
import logging
import multiprocessing
import os
import queue
import re
import resource
import select
import socket
import subprocess
import sys
import threading
import time

cache_lock = threading.Lock()


def ready():
    print("ready", flush=True)


def thread(target, *args):
    started = threading.Thread(target=target, args=args, name=target.__name__)
    started.start()
    return started


def serve(port, handle):
    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            handle()
            self.send_response(200)
            self.send_header("Content-Length", "0")
            self.end_headers()

        def log_message(self, *_):
            pass

    http.server.ThreadingHTTPServer.request_queue_size = 128
    server = http.server.ThreadingHTTPServer(("127.0.0.1", int(port)), Handler)
    ready()
    server.serve_forever()


def fetch_price(port):
    with socket.create_connection(("127.0.0.1", int(port))) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        return connection.recv(1000)


def application(environment, respond):
    if os.environ["UPSTREAM"] != "0" and environment["PATH_INFO"] != "/health":
        fetch_price(os.environ["UPSTREAM"])
    respond("200 OK", [("Content-Length", "0")])
    return []


def upstream(port, delay):
    serve(port, lambda: time.sleep(float(delay)))


def frozen_loop():
    def legacy_lookup():
        ready()
        time.sleep(600)

    async def enrich():
        legacy_lookup()

    async def main():
        await asyncio.gather(*[asyncio.sleep(600) for _ in range(20)], enrich())

    asyncio.run(main())


def async_server(port, behind):
    def check_email(text):
        return re.match(r"(a+)+@", text)

    async def fetch_price():
        reader, writer = await asyncio.open_connection("127.0.0.1", int(behind))
        writer.write(b"GET / HTTP/1.0\r\n\r\n")
        await reader.read(1000)
        writer.close()

    async def handle(reader, writer):
        while await reader.read(1000):
            if behind == "pattern":
                check_email("a" * 60)
            await fetch_price()
            writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")

    async def main():
        server = await asyncio.start_server(handle, "127.0.0.1", int(port))
        ready()
        await server.serve_forever()

    asyncio.run(main())


def task_leak():
    async def send_receipt(event):
        await event.wait()

    async def main():
        tasks = []
        ready()
        while True:
            tasks.append(asyncio.create_task(send_receipt(asyncio.Event())))
            await asyncio.sleep(0.01)

    asyncio.run(main())


def retries():
    def dial():
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex("db.sock") == 0

    with socket.socket(socket.AF_UNIX) as dead:
        dead.bind("db.sock")
    ready()
    while not dial():
        pass


def never_accepts(port):
    def warm_cache():
        time.sleep(600)

    with socket.create_server(("127.0.0.1", int(port)), backlog=1):
        ready()
        warm_cache()


def held_lock(port, behind):
    def refresh_cache():
        with cache_lock:
            held.set()
            fetch_price(behind)

    def get_item():
        with cache_lock:
            pass

    held = threading.Event()
    thread(refresh_cache)
    held.wait()
    serve(port, get_item)


def deadlock():
    def transfer():
        with first:
            both.wait()
            with second:
                pass

    def refund():
        with second:
            both.wait()
            with first:
                pass

    first, second, both = threading.Lock(), threading.Lock(), threading.Barrier(2, ready)
    thread(transfer)
    thread(refund).join()


def logging_deadlock():
    class Cart:
        def __str__(self):
            both.wait()
            with lock:
                return "cart"

    def checkout():
        with lock:
            both.wait()
            logging.error("paid")

    def audit():
        logging.error("%s", Cart())

    logging.basicConfig(filename=os.devnull)
    lock, both = threading.RLock(), threading.Barrier(2, ready)
    thread(checkout)
    thread(audit).join()


def own_lock():
    def recount():
        with cache_lock:
            pass

    with cache_lock:
        ready()
        recount()


def buffered_file():
    def export():
        out.write(bytes(1 << 20))

    def write_log():
        while True:
            print("line", file=text, flush=True)

    reader = subprocess.Popen(["sleep", "600"], stdin=subprocess.PIPE)
    out = reader.stdin
    text = io.TextIOWrapper(out)
    thread(export)
    while select.select([], [out], [], 0)[1]:
        pass
    thread(write_log)
    thread(write_log)
    ready()


def join_with_lock():
    def flush():
        with cache_lock:
            pass

    def shut_down():
        with cache_lock:
            ready()
            thread(flush).join()

    shut_down()


def forked_lock():
    def refresh():
        with cache_lock:
            held.set()
            time.sleep(600)

    held = threading.Event()
    thread(refresh)
    held.wait()
    if os.fork() == 0:
        ready()
        cache_lock.acquire()


def full_queue():
    context = multiprocessing.get_context("fork")
    results = context.Queue()
    child = context.Process(target=results.put, args=(bytes(1 << 20),))
    child.start()
    ready()
    child.join()


def nested_futures():
    def place_order():
        both.wait()
        return pool.submit(abs, 1).result()

    both = threading.Barrier(2, ready)
    pool = concurrent.futures.ThreadPoolExecutor(2)
    pool.submit(place_order)
    pool.submit(place_order)
    threading.Event().wait()


def garbage():
    kept = [[] for _ in range(500000)]
    ready()
    while kept:
        gc.collect()


def green_server(port, connections):
    import gevent.lock
    import gevent.pywsgi

    def handle_order(_, respond):
        with pool:
            respond("200 OK", [])
            return []

    pool = gevent.lock.Semaphore(int(connections))
    server = gevent.pywsgi.WSGIServer(("127.0.0.1", int(port)), handle_order, log=None)
    server.start()
    ready()
    server.serve_forever()


def descriptor_leak(port):
    resource.setrlimit(resource.RLIMIT_NOFILE, (32, 32))
    listener = socket.create_server(("127.0.0.1", int(port)))
    with contextlib.suppress(OSError):
        while True:
            os.dup(0)
    ready()
    while True:
        with contextlib.suppress(OSError):
            listener.accept()
        time.sleep(0.1)


def full_pipe():
    def run_export():
        child = subprocess.Popen(["seq", "1000000"], stdout=subprocess.PIPE)
        ready()
        child.wait()

    run_export()


def thread_leak():
    def poll_forever():
        threading.Event().wait()

    ready()
    while True:
        thread(poll_forever)
        time.sleep(0.05)


def gil_hog():
    def crunch():
        while True:
            _ = 7**900000

    def answer():
        while True:
            time.sleep(0.001)

    for target in answer, answer, answer, crunch:
        thread(target)
    ready()


def idle_pools():
    def consume():
        jobs.get()

    def heartbeat():
        while True:
            time.sleep(30)

    processes = multiprocessing.get_context("fork").Pool(3)
    processes.map(abs, range(9))
    threads = concurrent.futures.ThreadPoolExecutor(4)
    list(threads.map(time.sleep, [0.01] * 8))
    jobs = queue.Queue()
    for target in consume, consume, heartbeat:
        thread(target)
    ready()
    threading.Event().wait()


def spins_on_a_closed_socket():
    ours, theirs = socket.socketpair()
    theirs.close()
    ready()
    while select.select([ours], [], []):
        ours.recv(100)


def reads_small_files():
    ready()
    while True:
        with open(__file__, "rb", 0) as file:
            while file.read(1 << 20):
                pass


def killed_worker():
    with multiprocessing.get_context("fork").Pool(2) as processes:
        ready()
        processes.map(os._exit, [1])


def slow_jobs():
    with multiprocessing.get_context("fork").Pool(2) as processes:
        ready()
        processes.map(time.sleep, [600])


def retrying_handlers(port):
    def connect_db():
        while socket.socket(socket.AF_UNIX).connect_ex("no.sock") != 0:
            time.sleep(0.25)

    def handle(client):
        client.recv(1000)
        connect_db()

    server = socket.create_server(("127.0.0.1", int(port)))
    ready()
    while True:
        thread(handle, server.accept()[0])


def busy_pool():
    with multiprocessing.get_context("fork").Pool(2) as processes:
        ready()
        processes.map(sum, [range(10**7)] * 10000, 1)


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
