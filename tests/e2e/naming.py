"""What the tests of naming share: plug-ins, debug files, and reading a stack back."""

import shutil
import subprocess

from harness import STACKSNAP, TARGETS, Case, build, has_chain, need, wait_for


def run(tool, *args, **options):
    command = [need(tool), *map(str, args)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def plugin(name, *flags):
    """A library that sleeps in plugin_run > NAME_entry > NAME_inner; the last is not exported."""
    names = [f"-DENTRY={name}_entry", f"-DINNER={name}_inner"]
    return build("plugin.c", "-shared", "-fPIC", *names, *flags, name=f"lib{name}.so")


def host():
    return build("plugin_host.c", "-ldl")


def chain(name):
    return ("run_plugin", "plugin_run", f"{name}_entry", f"{name}_inner", "read")


def address_of(file, symbol):
    lines = (line.split() for line in run("nm", "--defined-only", file).splitlines())
    return next(int(words[0], 16) for words in lines if words[2] == symbol)


def build_id(file):
    return run("readelf", "-n", file).split("Build ID:")[1].split()[0]


def line_of(source, function):
    """The number of the line that ends in "// in FUNCTION"."""
    lines = (TARGETS / source).read_text().splitlines()
    return next(n for n, line in enumerate(lines, 1) if line.endswith(f"// in {function}"))


class NamingCase(Case):
    def copy(self, file, name=None):
        target = self.dir / (name or file.name)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, target)
        return target

    def asleep(self, *command, **options):
        process = self.start(*command, **options)
        process.wait_asleep()
        return process

    def sample(self, process, *args, **options):
        return self.profile("-p", process.pid, "-n", 1, *args, **options)

    def watch(self, pid, *args):
        """Starts a stacksnap that writes every round at once."""
        return self.spawn(STACKSNAP, "-p", pid, "-q", "--flush", 0, *args)

    def assert_chain(self, profile, *frames):
        self.assertTrue(profile.count(*frames), f"{frames} in:\n{profile.stdout}{profile.stderr}")
        self.assertEqual(sum(profile.stats["incomplete"].values()), 0, profile.stdout)

    def await_chain(self, profiler, *frames):
        """Reads the output of a running stacksnap up to a stack that has these frames."""
        stacks = []

        def next_matches():
            stacks.append(profiler.line().rsplit(" ", 1)[0].split(";"))
            return has_chain(stacks[-1], *frames)

        wait_for(next_matches, frames)
        return stacks
