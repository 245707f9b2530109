"""postgres, MariaDB, redis, nginx and php-fpm."""

from stage import QUIET, healthy, incident, need
from servers import Postgres, Redis

NO_DEADLOCK = ["(?i)deadlock"]


def psql(postgres, host="127.0.0.1"):
    return [postgres.tool("psql"), "-XAtq", "-h", host, "-p", postgres.port, "-U", "postgres"]


@incident(r"4 requests on port \d+ have had no answer", "idle in transaction", never=NO_DEADLOCK)
def postgres_row_lock(stage):
    postgres = Postgres(stage)
    update = "update pgbench_branches set bbalance = 1;"
    stage.session(psql(postgres), "begin; " + update)
    for _ in range(4):
        stage.session(psql(postgres), update, answered=False)
    return postgres.process


@incident(r"3 requests on \S*PGSQL\S* have had no answer", "idle in transaction", never=NO_DEADLOCK)
def postgres_table_lock_by_unix_socket(stage):
    postgres = Postgres(stage)
    stage.session(psql(postgres, stage.dir), "begin; lock pgbench_accounts;")
    for _ in range(3):
        stage.session(psql(postgres, stage.dir), "table pgbench_accounts;", answered=False)
    return postgres.process


@incident(r"1 request on port \d+ has had no answer", "been running", never=NO_DEADLOCK)
def postgres_endless_query(stage):
    postgres = Postgres(stage)
    query = "select count(*) from pgbench_accounts a, pgbench_accounts b where a.aid % 7 < b.aid;"
    stage.session(psql(postgres), "set max_parallel_workers_per_gather = 0; " + query, answered=False)
    return postgres.process


@incident(r"for a reply from 127.0.0.1:\d+", r'\d+ "postgres"', "Next: stacksnap -r")
def postgres_client_waits(stage):
    client = stage.session(psql(Postgres(stage)), "")
    client.send("select pg_sleep(600);")
    return client


@healthy
def postgres_idle(stage):
    postgres = Postgres(stage)
    for statements in "", "", "listen news;":
        stage.session(psql(postgres), statements)
    return postgres.process


@healthy
def postgres_loaded(stage):
    postgres = Postgres(stage)
    postgres.load("-c", 4, "-N", "-R", 500)
    return postgres.process


@incident(r"4 requests on port \d+ have had no answer", "4 threads", "ha_index_read_map", never=NO_DEADLOCK)
def mariadb_row_lock(stage):
    server = stage.mariadb()
    stage.session(server.client, "begin; update shop.orders set v = 5 where id = 1;")
    for _ in range(4):
        stage.session(server.client, "update shop.orders set v = 6 where id = 1;", answered=False)
    return server


@incident(r"1 request on port \d+ has had no answer", "probably a lock", "upgrade_shared_lock", never=NO_DEADLOCK)
def mariadb_metadata_lock(stage):
    server = stage.mariadb()
    stage.session(server.client, "begin; select * from shop.orders;")
    stage.session(server.client, "alter table shop.orders add w int;", answered=False)
    return server


@healthy
def mariadb_idle(stage):
    server = stage.mariadb()
    stage.session(server.client, "")
    return server


@healthy
def mariadb_loaded(stage):
    server = stage.mariadb()
    query = "--query=select sum(v) from orders"
    stage.spawn(need("mariadb-slap"), *server.address, "--create-schema=shop", query, "-c2",
                "--number-of-queries=100000000", **QUIET)
    return server


@incident(r"requests on port \d+ have had no answer", "has been running", "(?i)keys", never=["bioProcess"])
def redis_slow_command(stage):
    redis = Redis(stage)
    stage.ask(redis.port, 1, b"set " + b"a" * 60000 + b" 1\r\n")[0].recv(5)
    stage.ask(redis.port, 1, b'eval "for i=1,1e9 do redis.call(\'keys\',\'*\'..string.rep(\'a\',30000)..\'b\') end" 0\r\n')
    stage.ask(redis.port, 3, b"get cart\r\n")
    return redis.process


@incident(r"for a reply from 127.0.0.1:\d+", '"redis-server".*stopped')
def redis_stopped(stage):
    redis = Redis(stage)
    stage.stop(redis.process)
    return stage.spawn(need("redis-cli"), "-p", redis.port, "get", "cart")


@healthy
def redis_idle_with_subscribers(stage):
    redis = Redis(stage)
    stage.ask(redis.port, 3, b"subscribe news\r\n")
    stage.ask(redis.port, 3, b"blpop jobs 0\r\n")
    return redis.process


@healthy
def redis_loaded(stage):
    redis = Redis(stage)
    redis.load("-c", 8)
    return redis.process


@healthy
def redis_subscriber(stage):
    client = stage.spawn(need("redis-cli"), "-p", Redis(stage).port, "subscribe", "news")
    client.expect("subscribe")
    return client


@incident(r"20 requests on port \d+ have had no answer", r"for a reply from 127.0.0.1:\d+",
          "Next: stacksnap -r")
def nginx_slow_upstream(stage):
    nginx = stage.nginx(f"proxy_pass http://127.0.0.1:{stage.upstream().port};")
    stage.ask(nginx.port, 20)
    return nginx


@incident(r"5 requests on port \d+ have had no answer", r"127.0.0.1:\d+", "stopped")
def nginx_stopped_upstream(stage):
    nginx = stage.nginx(f"proxy_pass http://127.0.0.1:{stage.stop(stage.upstream()).port};")
    stage.ask(nginx.port, 5)
    return nginx


@healthy
def nginx_idle_with_kept_connections(stage):
    nginx = stage.nginx('return 200 "hello";')
    for client in stage.ask(nginx.port, 10):
        client.recv(1000)
    stage.ask(nginx.port, 3, b"")
    return nginx


@healthy
def nginx_loaded_proxy(stage):
    nginx = stage.nginx(f"proxy_pass http://127.0.0.1:{stage.upstream(0.05).port};")
    stage.load(nginx.port, 8)
    return nginx


@incident(r"4 processes.*for a reply from 127.0.0.1:\d+", "Pricing::fetchPrices", "GET /cart\n", "8 connections on .* to be accepted", never=["secret"])
def fpm_slow_upstream(stage):
    fpm = stage.fpm("upstream", stage.upstream().port)
    stage.ask(fpm.port, 12)
    return fpm


@incident(r"3 processes.*lock.*sess_cart", "openCart", "held by process.*exportCart", never=NO_DEADLOCK)
def fpm_session_lock(stage):
    fpm = stage.fpm("session")
    stage.ask(fpm.port, 4)
    return fpm


@incident("4 processes.*been running", "Pricing::applyRules", "GET /cart\n", "to be accepted")
def fpm_endless_loop(stage):
    fpm = stage.fpm("endless")
    stage.ask(fpm.port, 6)
    return fpm


@healthy
def fpm_idle_after_requests(stage):
    fpm = stage.fpm("page")
    for client in stage.ask(fpm.port, 8):
        client.recv(1000)
    return fpm


@healthy
def fpm_loaded(stage):
    fpm = stage.fpm("page")
    stage.load(fpm.port, 2)
    return fpm
