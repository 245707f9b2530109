"""Runs clang-tidy: tidy.py FOLDER SOURCE... -- FLAG...

Nearly all of its time goes into the standard headers, once for each file that it is given. So it is
given groups of sources, each joined into one file in FOLDER. A group that does not pass is checked
again file by file, and that verdict stands.
"""

import concurrent.futures
import os
import re
import subprocess
import sys
from pathlib import Path

LARGEST_GROUP = 24
# What a line at the margin defines: a type, or whatever stands before its first ( = { or [.
DEFINITION = re.compile(
    r"^(?:struct|class|enum class|enum|using) (\w+)[^;\n]*[{=]|^[a-zA-Z\[][^=(\n]*?(?<![:\w])(\w+) ?[(={\[]",
    re.MULTILINE,
)


def names_in(source):
    found = {kind or other for kind, other in DEFINITION.findall(source.read_text())}
    return found - {"namespace", "stacksnap", "arch", "TEST_CASE", "static_assert"}


def groups_of(sources):
    """Two sources that define one name never share a group."""
    groups = []
    for source in sources:
        names, top = names_in(source), source.parts[0]
        for members, taken in groups:
            if len(members) < LARGEST_GROUP and members[0].parts[0] == top and not taken & names:
                members.append(source)
                taken |= names
                break
        else:
            groups.append(([source], names))
    return [members for members, _ in groups]


def tidy(source, flags):
    """What it finds; nothing if the file passes."""
    command = ["clang-tidy", "--quiet", "--config-file=.clang-tidy", source, "--", *flags]
    result = subprocess.run(command, capture_output=True, text=True)
    return "" if result.returncode == 0 else result.stdout or result.stderr or f"{source}: crash\n"


def check(joined, members, flags):
    if len(members) > 1:
        # Pasted, not included: some checks look only at the main file.
        text = "".join(f'#line 1 "{member}"\n{member.read_text()}' for member in members)
        joined.write_text(text)
        folders = {f"-iquote{member.parent}" for member in members}
        if not tidy(joined, [*flags, *folders, "-Wno-shadow"]):
            return ""
        print(f"{joined} does not pass: checking its files one by one", flush=True)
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
