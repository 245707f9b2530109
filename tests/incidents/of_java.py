"""The JVM, through programs/Shop.java."""

from stage import healthy, incident


@incident(r"6 requests on port", "Shop.getItem", r"held by.*for a reply from 127.0.0.1.*Shop.refreshCache",
          never=["(?i)deadlock", "probably held"])
def java_monitor_held_over_a_call(stage):
    return stage.serve(stage.java, "monitor", stage.upstream().port, requests=6)


@incident("Deadlock", "Shop.debit", "Shop.credit")
def java_deadlock(stage):
    return stage.serve(stage.java, "deadlock")


@incident(r"6 requests on port", "6 threads.*semaphore", "Shop.borrow")
def java_pool_exhausted(stage):
    return stage.serve(stage.java, "pool", requests=6)


@incident(r"12 requests on port", r"8 threads.*for a reply from 127.0.0.1", "Shop.fetchPrice")
def java_slow_upstream(stage):
    return stage.serve(stage.java, "upstream", stage.upstream().port, requests=12)


@incident("2 threads.*for a future", "Shop.placeOrder", "whole pool")
def java_pool_waits_for_itself(stage):
    return stage.serve(stage.java, "futures")


def collector(flag, name):
    def collecting(stage):
        return stage.java("garbage", 0, flags=["-Xmx64m", "-Xlog:disable", f"-XX:+Use{flag}GC", "-XX:-UseGCOverheadLimit"])

    def deadlock_while_collecting(stage):
        return stage.java("littered deadlock", 0, flags=["-Xmx256m", f"-XX:+Use{flag}GC"])

    for scene in collecting, deadlock_while_collecting:
        scene.__name__ = f"java_{scene.__name__}_{flag.lower()}"
    incident(f"collecting garbage, with .*{name}", never=["mutex"])(collecting)
    incident("Deadlock", r"monitor Shop\$Cache", "ReentrantLock")(deadlock_while_collecting)


for _flag, _name in {"G1": "G1", "Serial": "serial", "Parallel": "parallel", "Z": "ZGC", "Shenandoah": "Shenandoah"}.items():
    collector(_flag, _name)


@incident("Probably a deadlock", "<clinit>")
def java_class_initialisers(stage):
    return stage.java("classes", 0)


@incident("Deadlock", "for a thread to end", '"flusher" waits for monitor')
def java_shutdown_hook(stage):
    return stage.java("hook", 0)


@incident("Probably a deadlock", "virtual thread", "Shop.debit", "Shop.credit")
def java_virtual_deadlock(stage):
    return stage.java("virtual deadlock", 0, release=24)


@incident("6 requests on port", "6 virtual threads.*semaphore", "Shop.borrow")
def java_virtual_pool_exhausted(stage):
    return stage.serve(lambda *args: stage.java(*args, release=21), "virtual pool", requests=6)


@incident("carrier thread is pinned", "Slow.<clinit>")
def java_virtual_pinned(stage):
    return stage.java("pinned", 0, release=21)


@healthy
def java_virtual_loaded(stage):
    shop = stage.serve(lambda *args: stage.java(*args, release=21), "virtual healthy")
    stage.load(shop.port)
    return shop


@healthy
def java_idle(stage):
    shop = stage.serve(stage.java, "healthy")
    for client in stage.ask(shop.port, 5):
        client.recv(1000)
    return shop


@healthy
def java_loaded(stage):
    shop = stage.serve(stage.java, "healthy")
    stage.load(shop.port)
    return shop
