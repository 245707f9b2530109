"""Checks that includes run one way, each library stays in its layer, each type has one home,
and only runtimes/ knows a language."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
# A folder may include those before it.
LAYERS = (
    "core arch os symbols waits targets stops sampler unwind profile findings formats app runtimes"
).split()
SOLE_USERS = {
    r"#\s*include <(elfutils/|gelf|libelf)": ("symbols", "unwind"),
    r"#\s*include <libiberty/": ("symbols",),
    r"#\s*include <libunwind": ("unwind",),
    r"#\s*include <(protozero|nlohmann)/": ("formats", "app"),
    r"#\s*include <sys/ptrace": ("os",),
    r"#\s*(if|elif).*__(x86_64|aarch64)__": ("arch",),
}
# Outside runtimes/, no code may depend on a language. Comments may give one as an example, and so
# may the texts of --help. jsonl's keys are released, and its old files had no others.
# The names of the other folders are ordinary words too.
FOLDERS = {path.parent.name for path in ROOT.glob("src/runtimes/*/*.cpp")} - {"go", "node", "native", "others", "rust"}
LANGUAGE = re.compile(
    "".join(rf"\bk?{folder}|" for folder in sorted(FOLDERS))
    + r"python|\bjava|jvm|goroutine|asyncio|\bgil\b|\bv8\b|\bk?(lua|perl)\b|(?-i:\bk?Go([A-Z]|\b)|\bgo_)",
    re.IGNORECASE,
)
MAY_NAME_LANGUAGES = ("app/option_table.cpp", "formats/old_jsonl.cpp", "formats/foreign.cpp")
JSONL_KEY = re.compile(r'"(jvm|gil)"')
TYPE = re.compile(
    r"^(?:struct|class|enum class|enum) (\w+)(?: final)?(?: : [^;{]*)? \{", re.MULTILINE
)


def faults_in(layer, line):
    if match := re.match(r'#\s*include "([^"]*)"', line):
        folder = match[1].split("/")[0]
        if folder not in LAYERS or ".." in match[1]:
            yield f"name {match[1]} by its path from src/"
        elif LAYERS.index(folder) > LAYERS.index(layer):
            yield f"{layer}/ may not include {folder}/, which comes after it"
    for pattern, users in SOLE_USERS.items():
        if re.match(pattern, line) and layer not in users:
            yield f"this belongs in {' or '.join(user + '/' for user in users)}"


def faults():
    homes = {}
    for path in sorted([*ROOT.glob("src/**/*.cpp"), *ROOT.glob("src/**/*.h")]):
        name = path.relative_to(ROOT)
        if name.parts[1] == "packaging":
            continue
        if name.parts[1] not in LAYERS:
            yield f"{name}: its folder is not among the layers in {Path(__file__).name}"
            continue
        # The linker would silently mix up the members of two types with one name.
        space = re.search(r"^namespace (\S+)|\Z", path.read_text(), re.MULTILINE)[1]
        for kind in TYPE.findall(path.read_text()) if path.suffix == ".h" else ():
            if homes.setdefault((space, kind), name) != name:
                yield f"{name}: {kind} is defined in {homes[space, kind]} too"
        for number, line in enumerate(path.read_text().splitlines(), 1):
            yield from (f"{name}:{number}: {f}" for f in faults_in(name.parts[1], line.strip()))
            code = JSONL_KEY.sub("", line.partition("//")[0])
            if name.parts[1] != "runtimes" and not str(name).endswith(MAY_NAME_LANGUAGES):
                if found := LANGUAGE.search(code):
                    yield f"{name}:{number}: {found[0]} belongs in its folder of runtimes/"


if __name__ == "__main__":
    sys.exit("\n".join(faults()) or None)
