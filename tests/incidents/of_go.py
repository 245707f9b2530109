"""Go's servers, through programs/shop.go."""

from stage import healthy, incident


@incident(r"50 requests on port \d+ have had no answer", r"50 goroutines.*main.getItem",
          r"probably held by.*for a reply from 127.0.0.1.*main.refreshCache", never=["(?i)deadlock"])
def go_mutex_held_over_a_call(stage):
    return stage.serve(stage.go, "mutex", stage.upstream().port, requests=50)


@incident("Probably a deadlock", "main.transfer", "main.refund")
def go_deadlock(stage):
    return stage.serve(stage.go, "deadlock")


@incident(r"goroutines keeps growing", "main.notify")
def go_leak(stage):
    return stage.serve(stage.go, "leak")


@incident(r"10 requests on port", r"10 goroutines.*for a reply from 127.0.0.1", "main.fetchPrice",
          "Next: stacksnap -r")
def go_slow_upstream(stage):
    return stage.serve(stage.go, "upstream", stage.upstream().port, requests=10)


@incident(r"12 requests on port", r"12 goroutines.*chan send", "main.borrow")
def go_pool_exhausted(stage):
    return stage.serve(stage.go, "pool", requests=12)


@incident("collecting garbage")
def go_collecting(stage):
    return stage.serve(stage.go, "garbage")


@healthy
def go_idle(stage):
    shop = stage.serve(stage.go, "healthy")
    for client in stage.ask(shop.port, 5):
        client.recv(1000)
    return shop


@healthy
def go_loaded(stage):
    shop = stage.serve(stage.go, "healthy")
    stage.load(shop.port)
    return shop
