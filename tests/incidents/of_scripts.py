"""node and Ruby, through programs/shop.js and programs/shop.rb. PHP is among the servers."""

from stage import healthy, incident

FROZEN = "event loop (is|has been) frozen"


def node(stage, mode, *args, requests=0):
    return stage.serve(lambda *all: stage.script("node", "shop.js", *all), mode, *args, requests=requests)


def ruby(stage, mode, *args, requests=0):
    return stage.serve(lambda *all: stage.script("ruby", "shop.rb", *all), mode, *args, requests=requests)


@incident("requests? on port", FROZEN, "validateEmail")
def node_pattern(stage):
    return node(stage, "validateEmail", requests=3)


@incident(FROZEN, "convertImage")
def node_exec_sync(stage):
    return node(stage, "convertImage", requests=1)


@incident(FROZEN, "hashPassword")
def node_sync_crypto(stage):
    return node(stage, "hashPassword", requests=1)


@incident(FROZEN, "loadSettings")
def node_sync_file(stage):
    return node(stage, "loadSettings", requests=1)


@incident("8 requests on port", "8 connections.*for a reply from 127.0.0.1", never=[FROZEN])
def node_slow_upstream(stage):
    return node(stage, "fetchPrice", stage.upstream().port, requests=8)


@incident("collecting garbage")
def node_collecting(stage):
    return node(stage, "litter", requests=1)


@healthy
def node_idle_with_workers(stage):
    return node(stage, "render", "workers")


@healthy
def node_loaded(stage):
    shop = node(stage, "render")
    stage.load(shop.port)
    return shop


@incident("5 requests on port", "5 threads.*for a Mutex.*get_item", "  held by.*for a reply from 127.0.0.1.*refresh_cache", never=["(?i)deadlock"])
def ruby_mutex_held_over_a_call(stage):
    return ruby(stage, "get_item", stage.upstream().port, requests=5)


@incident("Deadlock", "transfer", "refund")
def ruby_deadlock(stage):
    return ruby(stage, "deadlock")


@incident("requests? on port", "check_email", never=["to be woken"])
def ruby_pattern(stage):
    return ruby(stage, "check_email", requests=3)


@healthy
def ruby_idle(stage):
    return ruby(stage, "render")


@healthy
def ruby_loaded(stage):
    shop = ruby(stage, "render")
    stage.load(shop.port)
    return shop
