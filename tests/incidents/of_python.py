"""Python's servers and scripts, through programs/shop.py."""

import os

from stage import QUIET, healthy, incident, need


@incident("event loop has been frozen", "legacy_lookup")
def asyncio_frozen_by_a_sleep(stage):
    return stage.python("frozen_loop")


@incident("3 requests on port|event loop has been frozen", "been running", "check_email")
def asyncio_frozen_by_a_pattern(stage):
    return stage.serve(stage.python, "async_server", "pattern", requests=3)


@incident("tasks keeps growing", "send_receipt")
def asyncio_leak(stage):
    return stage.python("task_leak")


@incident("8 requests on port", r"for a reply from 127.0.0.1", "fetch_price")
def asyncio_slow_upstream(stage):
    return stage.serve(stage.python, "async_server", stage.upstream().port, requests=8)


@incident(r"connect fail with ECONNREFUSED", "dial")
def python_retries(stage):
    return stage.python("retries")


@incident("to be accepted", "warm_cache")
def python_never_accepts(stage):
    return stage.serve(stage.python, "never_accepts", requests=2)


@incident(r"to connect to 127.0.0.1:\d+", "queue of its listener is full")
def curl_connects_to_a_full_queue(stage):
    port = stage.serve(stage.python, "never_accepts", requests=2).port
    return stage.spawn(need("curl"), "--noproxy", "*", f"http://127.0.0.1:{port}/", **QUIET)


@incident("5 requests on port", "5 threads.*get_item", "  held by.*for a reply from 127.0.0.1.*refresh_cache",
          never=["(?i)deadlock"])
def python_lock_held_over_a_call(stage):
    return stage.serve(stage.python, "held_lock", stage.upstream().port, requests=5)


@incident("Deadlock", '"transfer" waits for a Lock, held by thread \\d+ "refund"')
def python_deadlock(stage):
    return stage.python("deadlock")


@incident("Deadlock", '"checkout" waits for an RLock, held by thread \\d+ "audit"')
def python_logging_deadlock(stage):
    return stage.python("logging_deadlock")


@incident("Deadlock", "for a Lock, held by itself", "recount")
def python_takes_its_own_lock(stage):
    return stage.python("own_lock")


@incident("lock of a buffered file", '  held by thread \\d+ "export"', "pipe, which is full")
def python_buffered_file(stage):
    return stage.python("buffered_file")


@incident("Deadlock", "for a thread to end", "shut_down")
def python_joins_while_it_holds_a_lock(stage):
    return stage.python("join_with_lock")


@incident("for a Lock", "when this process was forked")
def python_lock_held_across_a_fork(stage):
    return stage.python("forked_lock")


@incident("Deadlock", "for a child to end", "pipe, which is full")
def python_joins_a_child_whose_queue_is_full(stage):
    return stage.python("full_queue")


@incident("2 threads.*for a future", "whole pool")
def python_pool_waits_for_itself(stage):
    return stage.python("nested_futures")


@incident("collecting garbage")
def python_collecting(stage):
    return stage.python("garbage")


@incident("5 requests on port", "5 tasks.*handle_order")
def gevent_pool_exhausted(stage):
    return stage.serve(stage.python, "green_server", 0, requests=5)


@healthy
def gevent_idle(stage):
    return stage.serve(stage.python, "green_server", 2)


@incident("limit of 32 open descriptors")
def python_out_of_descriptors(stage):
    return stage.serve(stage.python, "descriptor_leak", requests=1)


@incident("Deadlock", "pipe, which is full", "run_export")
def python_child_fills_its_pipe(stage):
    return stage.python("full_pipe")


@incident("threads keeps growing", "poll_forever")
def python_thread_leak(stage):
    return stage.python("thread_leak")


@incident("GIL", "crunch")
def python_gil_hog(stage):
    return stage.python("gil_hog")


@incident("Starved of CPU", r'4 processes "sha256sum"')
def starved(stage):
    pin = ["taskset", "-c", min(os.sched_getaffinity(0))]
    for _ in range(4):
        stage.spawn(*pin, "sha256sum", "/dev/zero")
    return stage.start(*pin, "sh", "-c", "echo ready; exec md5sum /dev/zero")


@incident("3 requests on port", r"3 processes.*for a reply from 127.0.0.1", "fetch_price", "to be accepted")
def gunicorn_slow_upstream(stage):
    server = stage.wsgi("gunicorn", stage.upstream().port)
    stage.ask(server.port, 7)
    return server


@healthy
def gunicorn_idle(stage):
    return stage.wsgi("gunicorn")


@healthy
def gunicorn_loaded(stage):
    server = stage.wsgi("gunicorn", stage.upstream(0.02).port)
    stage.load(server.port, 2)
    return server


@healthy
def uwsgi_idle(stage):
    return stage.wsgi("uwsgi-core")


@healthy
def asyncio_idle(stage):
    return stage.serve(stage.python, "async_server", 0)


@healthy
def asyncio_loaded(stage):
    shop = stage.serve(stage.python, "async_server", stage.upstream(0.02).port)
    stage.load(shop.port)
    return shop


@healthy
def python_idle_pools(stage):
    return stage.python("idle_pools")


@healthy
def python_busy_pool(stage):
    return stage.python("busy_pool")


@incident("spins on recv", "closed connection")
def python_spins_on_a_closed_socket(stage):
    return stage.python("spins_on_a_closed_socket")


@healthy
def python_reads_small_files(stage):
    return stage.python("reads_small_files")


@incident("for a future", "probably its task was lost")
def python_pool_lost_a_worker(stage):
    return stage.python("killed_worker")


@healthy
def python_pool_has_a_slow_job(stage):
    return stage.python("slow_jobs")


@incident("5 requests on port", "5 threads", "connect_db")
def python_handlers_retry_for_ever(stage):
    return stage.serve(stage.python, "retrying_handlers", requests=5)
