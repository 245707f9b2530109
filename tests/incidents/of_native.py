"""Builds, pipelines, and programs in C, through programs/shop.c."""

from stage import PROGRAMS, QUIET, build, healthy, incident, need


@incident("Deadlock", "transfer", "refund")
def c_deadlock(stage):
    return stage.native("deadlock")


@incident("Probably a deadlock", "held by itself", "on_signal")
def c_signal_handler_takes_a_lock_of_libc(stage):
    return stage.native("signal")


@incident("(?i)stall", "save_snapshot")
def c_periodic_stall(stage):
    return stage.native("periodic")


@incident("mutex", "write_log")
def c_contention(stage):
    return stage.native("contention")


@incident("short of memory")
def c_paging(stage):
    shop = stage.native("paging")
    stage.cgroup("memory", shop, {"memory.limit_in_bytes": "16M"}, {"memory.max": "16M"})
    shop.send()
    shop.expect("ready")
    return shop


@incident("Starved of CPU", "quota")
def throttled(stage):
    busy = stage.shell("echo ready; exec md5sum /dev/zero")
    stage.cgroup("cpu", busy, {"cpu.cfs_quota_us": "20000"}, {"cpu.max": "20000"})
    return busy


@incident("lock.*deploy.lock", r'\d+ "(flock|sleep)"')
def script_waits_for_a_file_lock(stage):
    stage.shell("flock deploy.lock sh -c 'echo ready; exec sleep 600'")
    return stage.shell("echo ready; flock deploy.lock true; true")


@incident('"gzip".*stopped', "pipe, which is full")
def pipeline_with_a_stopped_member(stage):
    return stage.shell("cat /dev/zero | (gzip >/dev/null <&0 & sleep .1; kill -STOP $!; echo ready; wait)")


@incident('"cat".*(open|jobs.fifo)')
def make_opens_a_fifo_with_no_writer(stage):
    (stage.dir / "Makefile").write_text("all:\n\t@mkfifo jobs.fifo; echo ready; cat jobs.fifo\n")
    return stage.start(need("make"), "-s", cwd=stage.dir)


@incident(r'"curl".*for a reply from 127.0.0.1', "Next: stacksnap -r")
def make_downloads_from_a_dead_server(stage):
    url = f"http://127.0.0.1:{stage.upstream().port}/"
    (stage.dir / "Makefile").write_text(f"all:\n\t@echo ready; {need('curl')} -s --noproxy '*' {url} | tar x\n")
    return stage.start(need("make"), "-s", cwd=stage.dir)


@incident(r"pipe, which is full", r'\d+ "sleep"')
def logger_whose_reader_has_stopped_reading(stage):
    reader = stage.spawn("sleep", 600)
    return stage.spawn("yes", stdout=reader.stdin)


@healthy
def make_builds(stage):
    (stage.dir / "Makefile").write_text("all: $(shell seq 999)\n%:\n\t@cc -D_GNU_SOURCE -O2 -c -o /dev/null shop.c\n")
    stage.copy("shop.c")
    return stage.spawn(need("make"), "-rj2", cwd=stage.dir, **QUIET)


@healthy
def pipeline_compresses(stage):
    return stage.shell("echo ready; cat /dev/urandom | gzip | wc -c")


@healthy
def pipeline_follows_a_log(stage):
    return stage.shell("touch log; echo ready; tail -f log | grep error | sed s/a/b/")


@healthy
def script_polls(stage):
    return stage.shell("echo ready; until test -e done; do sleep 0.5; done")


@healthy
def c_idle_pool(stage):
    return stage.native("idle")


@incident("Probably a deadlock", "transfer", "refund")
def rust_deadlock(stage):
    return stage.rust("deadlock")


@incident("4 threads.*for a lock", "get_item", "probably held by.*refresh_cache", never=["(?i)deadlock"])
def rust_mutex_held_over_a_sleep(stage):
    return stage.rust("held")


@healthy
def rust_idle_pool(stage):
    return stage.rust("idle")


@incident("(?i)deadlock", "transfer", "refund")
def musl_deadlock(stage):
    return stage.start(build(PROGRAMS / "shop.c", compiler="musl-gcc"), "deadlock")
