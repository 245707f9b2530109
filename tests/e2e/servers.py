"""Real servers, each started on its own in a scratch folder."""

import glob
import os
import signal
import socket
import subprocess

from harness import NOBODY, need, wait_for

QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def answers(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


class Redis:
    def __init__(self, case):
        self.case, self.port = case, free_port()
        settings = ["--bind", "127.0.0.1", "--port", self.port, "--save", "", "--dir", case.dir]
        self.process = case.spawn(need("redis-server"), *settings, **QUIET)
        wait_for(lambda: answers(self.port), "redis")

    def load(self, *options):
        command = [need("redis-benchmark"), "-p", self.port, "-t", "set", "-n", 10**9, "-q"]
        return self.case.spawn(*command, "-r", 10000, *options, **QUIET)


class Nginx:
    def __init__(self, case):
        self.port, self.log = free_port(), case.dir / "error.log"
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        scratch = "".join(f"{kind}_temp_path {case.dir}/{kind};" for kind in kinds)
        (case.dir / "nginx.conf").write_text(
            f"""daemon off; worker_processes 2; pid {case.dir}/pid; error_log {self.log} info;
            events {{}}
            http {{ access_log off; {scratch}
              server {{ listen 127.0.0.1:{self.port}; location / {{ return 200 "hello"; }} }} }}"""
        )
        self.process = case.spawn(need("nginx"), "-e", self.log, "-c", case.dir / "nginx.conf")
        wait_for(lambda: len(self.workers()) == 2, "nginx")

    def workers(self):
        with open(f"/proc/{self.process.pid}/task/{self.process.pid}/children") as children:
            return set(map(int, children.read().split()))


class Postgres:
    def __init__(self, case):
        self.case, self.port = case, free_port()
        # It refuses to run as root.
        self.user = {"user": NOBODY, "group": NOBODY} if os.geteuid() == 0 else {}
        data = case.dir / "data"
        self.run("initdb", "--no-sync", "-A", "trust", "-U", "postgres", data)
        settings = ["-D", data, "-p", self.port, "-h", "127.0.0.1", "-k", case.dir, "-F"]
        self.process = case.spawn(self.tool("postgres"), *settings, cwd="/", **self.user, **QUIET)
        case.addCleanup(self.stop)
        self.address = ["-h", "127.0.0.1", "-p", str(self.port), "-U", "postgres"]
        ready = [self.tool("pg_isready"), *self.address]
        wait_for(lambda: subprocess.call(ready, **QUIET) == 0, "postgres")
        self.run("pgbench", *self.address, "-i", "postgres")

    def stop(self):
        """Its children leave its process group, so only it can end them."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    @staticmethod
    def tool(name):
        return need(name, *glob.glob("/usr/lib/postgresql/*/bin"))

    def run(self, name, *args):
        subprocess.run([self.tool(name), *args], check=True, cwd="/", **self.user, **QUIET)

    def load(self, *options):
        command = [self.tool("pgbench"), *self.address, "-T", 600, *options, "postgres"]
        return self.case.spawn(*command, **QUIET)
