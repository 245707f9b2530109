"""Runs clang-tidy: tidy.py FOLDER SOURCE... -- FLAG...

Nearly all of its time goes into the standard headers, once for each file that it is given. So it is
given groups of sources, each joined into one file in FOLDER. A group that does not pass is checked
again file by file, and that verdict stands.
"""

import concurrent.futures
import functools
import os
import re
import subprocess
import sys
from pathlib import Path

LARGEST_GROUP = 16
# What a line at the margin defines: a type, or whatever stands before its first ( = { or [.
DEFINITION = re.compile(
    r"^(?:struct|class|enum class|enum|using) (\w+)[^;\n]*[{=]|^[a-zA-Z\[][^=(\n]*?(?<![:\w])(\w+) ?[(={\[]",
    re.MULTILINE,
)


@functools.cache
def names_in(path):
    found = {kind or other for kind, other in DEFINITION.findall(path.read_text())}
    return found - {"namespace", "stacksnap", "arch", "TEST_CASE", "static_assert"}


@functools.cache
def headers_of(path):
    """Our own headers that it includes, at any depth."""
    names = re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)
    direct = {at / name for name in names for at in (Path("src"), path.parent)}
    direct = set(filter(Path.exists, direct))
    return direct.union(*map(headers_of, direct))


def clash(first, second):
    """Whether one defines a name that would change the meaning of the other."""

    def spoils(one, other):
        unseen = {other, *headers_of(other)} - headers_of(one)
        return any(names_in(one) & names_in(path) for path in unseen)

    return spoils(first, second) or spoils(second, first)


def kind_of(source):
    """The runtimes are kept apart, since their `using enum` brings in names that others use."""
    return source.parts[0], "runtimes" in source.parts


def groups_of(sources):
    groups = []
    for source in sources:
        for members in groups:
            alike = kind_of(members[0]) == kind_of(source) and len(members) < LARGEST_GROUP
            if alike and not any(clash(source, member) for member in members):
                members.append(source)
                break
        else:
            groups.append([source])
    return groups


def tidy(source, flags):
    """What it finds; nothing if the file passes."""
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", source, "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    return "" if result.returncode == 0 else result.stdout or result.stderr or f"{source}: crash\n"


def suspects(found, text, joined):
    """The sources that the findings are in. None if any is elsewhere, or it did not compile."""
    places = re.findall(r"^(\S+):(\d+):\d+: error:", found, re.MULTILINE)
    if "clang-diagnostic-error" in found or any(Path(at).name != joined.name for at, _ in places):
        return []
    above = ("\n".join(text.split("\n")[: int(line)]) for _, line in places)
    return sorted({Path(re.findall(r'#line 1 "(.*)"', part)[-1]) for part in above})


def check(joined, members, flags):
    if len(members) > 1:
        # Pasted, not included: some checks look only at the main file.
        text = "".join(f'#line 1 "{member}"\n{member.read_text()}' for member in members)
        joined.write_text(text)
        folders = {f"-iquote{member.parent}" for member in members}
        found = tidy(joined, [*flags, *folders, "-Wno-shadow"])
        if not found:
            return ""
        members = suspects(found, text, joined) or members
        print(f"{joined} does not pass: checking {len(members)} of its files alone", flush=True)
    return "".join(tidy(member, flags) for member in members)


def main():
    split = sys.argv.index("--")
    folder, *sources = map(Path, sys.argv[1:split])
    folder.mkdir(parents=True, exist_ok=True)
    with concurrent.futures.ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        checks = [
            pool.submit(check, folder / f"group{number}.cpp", members, sys.argv[split + 1 :])
            for number, members in enumerate(groups_of(sources))
        ]
    return "".join(done.result() for done in checks) or None


if __name__ == "__main__":
    sys.exit(main())
