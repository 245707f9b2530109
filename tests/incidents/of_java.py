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


@incident("2 threads.*for a future", "Shop.placeOrder")
def java_pool_waits_for_itself(stage):
    return stage.serve(stage.java, "futures")


@incident("collects garbage", "G1", never=["mutex"])
def java_collecting(stage):
    return stage.java("garbage", 0, flags=["-Xmx64m", "-XX:+UseG1GC"])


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
