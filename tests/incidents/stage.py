"""What the scenes share: their register, how a report is judged, and the programs on the stage."""

import collections
import glob
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import unittest
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "e2e"))

from harness import CACHE, Case, build, need, need_root, wait_for  # noqa: E402
from servers import QUIET, answers, free_port  # noqa: E402

PROGRAMS = HERE / "programs"
PYTHON = os.environ.get("STACKSNAP_PYTHON", "/usr/bin/python3")
FIRST_LINES = 15

Scene = collections.namedtuple("Scene", "name stage says never")
SCENES = {}


def incident(*says, never=()):
    """The report's first lines must match each of `says`, and its findings none of `never`."""

    def register(stage):
        SCENES[stage.__name__] = Scene(stage.__name__, stage, says, never)
        return stage

    return register


healthy = incident()


def faults(scene, report):
    """What is wrong with a report on the scene."""
    first = "\n".join(report.splitlines()[:FIRST_LINES])
    findings = re.sub("Nothing stands out.*", "", report.partition("\nThreads, on average")[0])
    calm = "Nothing stands out" in first
    if not scene.says:
        return [] if calm else ["a healthy program has a finding"]
    found = [f"lacks {pattern!r}" for pattern in scene.says if not re.search(pattern, first, re.S)]
    found += [f"misleads with {pattern!r}" for pattern in scene.never if re.search(pattern, findings)]
    return found + ["misleads with 'Nothing stands out'"] * calm


class Stage(Case):
    """A scene is a function of this, and returns the process to look at."""

    def runTest(self):
        raise NotImplementedError

    def copy(self, name):
        return shutil.copy(PROGRAMS / name, self.dir)

    def python(self, *args, program="shop.py", **options):
        return self.start(need(PYTHON), self.copy(program), *args, cwd=self.dir, **options)

    def script(self, interpreter, program, *args):
        tool = os.environ.get(f"STACKSNAP_{interpreter.upper()}") or need(interpreter)
        return self.start(tool, self.copy(program), *args, cwd=self.dir)

    def native(self, *args):
        return self.start(build(PROGRAMS / "shop.c", "-g"), *args, cwd=self.dir)

    def compiled(self, source, command):
        """Builds a program once for each version of its source. Returns its folder."""
        folder = CACHE / f"{source}-{Path(command[0]).parent.parent.name}"
        folder = folder.with_name(f"{folder.name}-{(PROGRAMS / source).stat().st_mtime_ns}")
        if not folder.exists():
            self.copy(source)
            (self.dir / "built").mkdir()
            subprocess.run([*command, source], cwd=self.dir, check=True)
            folder.parent.mkdir(parents=True, exist_ok=True)
            shutil.copytree(self.dir / "built", f"{folder}.{os.getpid()}")
            subprocess.run(["mv", "-T", f"{folder}.{os.getpid()}", folder], **QUIET)
        return folder

    def go(self, *args):
        go = os.environ.get("STACKSNAP_GO") or need("go")
        folder = self.compiled("shop.go", [go, "build", "-trimpath", "-o", "built/shop"])
        return self.start(folder / "shop", *args)

    def rust(self, *args):
        folder = self.compiled("shop.rs", [need("rustc"), "-O", "-g", "-o", "built/shop"])
        return self.start(folder / "shop", *args)

    def java(self, *args, flags=(), release=17):
        folder = self.compiled("Shop.java", [need("javac"), "-d", "built"])
        java = os.environ.get("STACKSNAP_JAVA") or need("java")
        if release > 17:
            java = Path(os.environ.get("STACKSNAP_JDKS", "").split(":")[-1], "bin", "java")
            if not java.exists():
                raise unittest.SkipTest(f"STACKSNAP_JDKS must end with JDK {release} or later")
        return self.start(java, "-XX:-UsePerfData", *flags, "-cp", folder, "Shop", *args)

    def shell(self, script):
        return self.start("bash", "-c", script, cwd=self.dir, stderr=subprocess.DEVNULL)

    def upstream(self, delay=600):
        """A server of HTTP that takes so many seconds over each request."""
        port = free_port()
        process = self.python("upstream", port, delay)
        process.port = port
        return process

    def ask(self, port, count=1, request=b"GET /cart?key=secret HTTP/1.1\r\nHost: shop\r\n\r\n"):
        clients = [socket.create_connection(("127.0.0.1", port)) for _ in range(count)]
        for client in clients:
            self.addCleanup(client.close)
            client.sendall(request)
        return clients

    def serve(self, start, mode, *args, requests=0):
        """Starts one of the shops as a server of HTTP."""
        port = free_port()
        process = start(mode, port, *args)
        process.port = port
        self.ask(port, requests)
        return process

    def load(self, port, connections=4):
        self.spawn(need("wrk"), "-t1", f"-c{connections}", "-d600", f"http://127.0.0.1:{port}/", **QUIET)

    def nginx(self, location):
        port = free_port()
        kinds = "client_body", "proxy", "fastcgi", "uwsgi", "scgi"
        scratch = "".join(f"{kind}_temp_path {self.dir}/{kind};" for kind in kinds)
        (self.dir / "nginx.conf").write_text(
            f"""daemon off; worker_processes 2; pid {self.dir}/pid; events {{}}
            http {{ access_log off; {scratch}
              server {{ listen 127.0.0.1:{port}; location / {{ {location} }} }} }}"""
        )
        process = self.spawn(need("nginx"), "-e", "/dev/null", "-c", self.dir / "nginx.conf")
        process.port = port
        wait_for(lambda: answers(port), "nginx")
        return process

    def fpm(self, mode, upstream=0):
        """Four workers behind nginx, whose port is given."""
        need_root()
        (self.dir / "fpm.conf").write_text(
            f"[global]\ndaemonize=no\nerror_log={self.dir}/fpm.log\n[www]\nuser=nobody\ngroup=nogroup\n"
            f"listen={self.dir}/fpm.sock\nlisten.mode=0666\npm=static\npm.max_children=4\n"
            f"php_admin_value[session.save_path]={self.dir}\n"
        )
        tool = need(Path(max(glob.glob("/usr/sbin/php-fpm*"), default="php-fpm")).name)
        process = self.spawn(tool, "-y", self.dir / "fpm.conf", **QUIET)
        wait_for((self.dir / "fpm.sock").exists, "php-fpm")
        process.port = self.nginx(
            f"include /etc/nginx/fastcgi_params; fastcgi_pass unix:{self.dir}/fpm.sock;"
            f"fastcgi_param SCRIPT_FILENAME {self.copy('shop.php')};"
            f"fastcgi_param MODE {mode}; fastcgi_param UPSTREAM {upstream};"
        ).port
        return process

    def wsgi(self, server, upstream=0):
        port = free_port()
        self.copy("shop.py")
        command = {
            "gunicorn": ["-w", 3, "-t", 600, "-b", f"127.0.0.1:{port}", "shop:application"],
            "uwsgi-core": ["--plugin", "python3", "--http-socket", f"127.0.0.1:{port}", "--master"]
            + ["--processes", 2, "--threads", 4, "--wsgi-file", "shop.py", "--disable-logging"],
        }[server]
        environment = {**os.environ, "UPSTREAM": str(upstream)}
        process = self.spawn(need(server), *command, cwd=self.dir, env=environment, **QUIET)
        process.port = port
        wait_for(lambda: answers(port), server)
        self.ask(port, 1, b"GET /health HTTP/1.0\r\n\r\n")[0].recv(1)
        return process

    def mariadb(self):
        need_root()
        port = free_port()
        common = ["--no-defaults", f"--datadir={self.dir}/db", "--user=root", "--innodb-log-file-size=8M"]
        subprocess.run([need("mariadb-install-db"), *common, "--skip-test-db"], check=True, **QUIET)
        places = [f"--socket={self.dir}/s", "--bind-address=127.0.0.1", f"--port={port}"]
        process = self.spawn(need("mariadbd"), *common, *places, "--skip-grant-tables", **QUIET)
        process.address = ["--no-defaults", "-h127.0.0.1", f"-P{port}", "-uroot"]
        process.client = [need("mariadb"), *process.address, "-nN"]
        setup = "create database shop; use shop; create table orders (id int primary key, v int);"
        setup += "insert into orders values (1, 1)"
        wait_for(lambda: subprocess.call([*process.client, "-e", setup], **QUIET) == 0, "MariaDB")
        return process

    def session(self, client, statements, answered=True):
        """A client that sends its statements, and then stays."""
        process = self.spawn(*client, stderr=subprocess.DEVNULL)
        process.send(statements + " select 'ready';")
        while answered and process.line() != "ready":
            pass
        return process

    def cgroup(self, controller, process, first_kind, second_kind):
        """Moves a process into a new cgroup, with the settings for the kind that is mounted."""
        need_root()
        lines = Path("/proc/self/cgroup").read_text()
        own = re.search(rf"^\d+:([^:]*\b{controller}\b[^:]*):(.*)", lines, re.M)
        parent = Path(f"/sys/fs/cgroup/{own[1]}{own[2]}" if own else "/sys/fs/cgroup")
        group = parent / f"shop-{os.getpid()}"
        try:
            group.mkdir()
            self.addCleanup(lambda: wait_for(lambda: subprocess.call(["rmdir", group], **QUIET) == 0, group))
            self.addCleanup(process.end)
            for name, value in (first_kind if own else second_kind).items():
                (group / name).write_text(value)
            (group / "cgroup.procs").write_text(str(process.pid))
        except OSError as error:
            raise unittest.SkipTest(f"no cgroup can be made here: {error}") from None

    @staticmethod
    def stop(process):
        process.send_signal(signal.SIGSTOP)
        return process
