"""Our files in the programs that people open them with."""

import base64
import collections
import html
import json
import os
import re
import subprocess
import unittest
from pathlib import Path
from xml.etree import ElementTree

import harness
import recordings

SVG = "{http://www.w3.org/2000/svg}"

# As a file has them, and as they are to be shown.
AWKWARD = {
    b"<script>alert(1)</script>": "<script>alert(1)</script>",
    b"]]></metadata><a&amp": "]]></metadata><a&amp",
    b"say \"it's\" \\": "say \"it's\" \\",
    b"\x1b[31mred\x07": "\\x1b[31mred\\x07",
    b"bad\xff\xc0 caf\xc3\xa9": "bad\\xff\\xc0 café",
    b"std::map<int, char>::operator[]": "std::map<int, char>::operator[]",
}
TOTAL = 100_000
PROFILE = (
    b"app;main;parse;parse;token 20000\napp;main;work 49993\napp;main;work;parse 5000\n"
    b"app;main;work;rare 1\napp;main;write;vfs_write_[k] 19006\n"
    + b"".join(b"app;main;odd;%s 1000\n" % name for name in AWKWARD)
)


def run(*command, **options):
    result = subprocess.run(
        command, capture_output=True, encoding="utf-8", timeout=4 * harness.PATIENCE, **options
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


class ViewerCase(harness.Case):
    def convert(self, name, profile=PROFILE):
        (self.dir / "in").write_bytes(profile)
        self.stacksnap("--read", self.dir / "in", "-o", self.dir / name)
        return self.dir / name

    def sample(self, name, *args):
        """20 rounds of a target that has a thread that runs and one that waits."""
        self.target = self.start(harness.build("pictured.c", "-g", "-Wl,--build-id=0xfeedc0de"))
        pid = self.target.pid
        [self.waiter] = set(harness.threads(pid)) - {pid}
        harness.wait_for(lambda: harness.state(self.waiter) == "S", "the waiter to sleep")
        # Once it has used a tick or two, it is past its handshake.
        stat = Path(f"/proc/{pid}/stat")
        harness.wait_for(lambda: int(stat.read_text().split()[13]) > 2, "the target to compute")
        self.stacksnap("-p", pid, "-n", 20, "-o", self.dir / name, *args)
        return self.dir / name

    def browse(self, url, *flags):
        """What the page's script has put in its element "result", as JSON."""
        page = run(
            harness.need("chromium"),
            *["--headless", "--no-first-run", "--disable-background-networking", "--disable-quic"],
            *["--disable-component-update", "--disable-sync", "--window-size=1200,800"],
            *(["--no-sandbox"] if os.geteuid() == 0 else []),
            *[f"--user-data-dir={self.dir}/browser", "--dump-dom", *flags, url],
        )
        result = re.search(r'id="result">([^<]+)<', page)
        self.assertTrue(result, page[-2000:])
        return json.loads(html.unescape(result[1]))


class FlamegraphPl(ViewerCase):
    def test_it_finds_the_same_total_and_the_same_names(self):
        script = Path("/usr/share/perl5/Devel/NYTProf/flamegraph.pl")
        script = script if script.exists() else harness.need("flamegraph.pl")
        folded = self.convert("a.folded", PROFILE + b"app;worker 2 7\n")
        picture = ElementTree.fromstring(run(harness.need("perl"), script, folded))
        titles = [title.text for title in picture.iter(SVG + "title")]
        self.assertIn("all (100,007 samples, 100%)", titles)
        self.assertIn("token (20,000 samples, 20.00%)", titles)
        self.assertIn("bad\\xff\\xc0 café (1,000 samples, 1.00%)", titles)


class Pprof(ViewerCase):
    def pprof(self, *args):
        environment = {"GOCACHE": str(self.dir / "go"), **os.environ, "HOME": str(self.dir)}
        return run(harness.need("go"), "tool", "pprof", *args, env=environment)

    def test_it_finds_the_same_total_and_the_same_names(self):
        table = self.pprof("-top", "-nodefraction=0", self.convert("a.pb.gz"))
        self.assertIn(f"100% of {TOTAL} total", table)
        rows = [line.split(None, 5) for line in table.partition("cum%\n")[2].splitlines()]
        counts = {row[5]: (int(row[0]), int(row[3])) for row in rows}
        self.assertEqual(counts["parse"], (5000, 25000))
        self.assertEqual(counts["vfs_write_[k]"], (19006, 19006))
        for name in AWKWARD.values():
            self.assertEqual(counts[name], (1000, 1000))

    def test_a_saved_profile_keeps_its_lines_and_inlines(self):
        raw = self.pprof("-raw", self.convert("a.pprof", b"f (a.c:3);g (dir/b.h:9)_[i] 2\n"))
        self.assertRegex(raw, r"\d+: 0x0 M=1 g dir/b.h:9\b.*\n +f a.c:3\b")

    def test_a_live_profile_has_time_labels_mappings_lines_and_inlines(self):
        harness.need("go")
        path = self.sample("a.pb.gz", "--lines", "--inline")
        self.assertIn("100% of 400ms total", self.pprof("-top", "-unit=ms", path))
        for focus in "state=running", "thread=waiter", f"tid=^{self.target.pid}$":
            table = self.pprof("-top", "-sample_index=samples", f"-tagfocus={focus}", path)
            self.assertIn("accounting for 20, 50.00% of 40 total", table)
        raw = self.pprof("-raw", path)
        self.assertIn("process:[pictured]", raw)
        self.assertRegex(raw, r"Mappings\n1: \S+ /\S+/pictured feedc0de \[FN\]")
        self.assertRegex(raw, r"M=1 burn \S*target.h:\d+.*\n +compute \S*pictured.c:\d+")


# Hands the file to speedscope's own page, and catches what that page then exports.
SPEEDSCOPE_PAGE = """<!DOCTYPE html><meta charset="UTF-8"><body><script>
const save = () => dispatchEvent(new KeyboardEvent('keydown', {key: 's', ctrlKey: true}));
const saver = setInterval(save, 100);
window.Blob = class extends Blob {
  constructor(parts, options) {
    super(parts, options);
    if (options?.type !== 'text/json') return;
    clearInterval(saver);
    Object.assign(document.body.appendChild(document.createElement('pre')),
                  {id: 'result', textContent: parts[0]});
    throw new Error('caught, so not downloaded');
  }
};
</script><script src="%s"></script>"""


class Speedscope(ViewerCase):
    def setUp(self):
        super().setUp()
        modules = os.environ.get("STACKSNAP_NODE_MODULES", harness.ROOT / "build/node_modules")
        scripts = sorted(Path(modules).resolve().glob("speedscope/dist/release/speedscope-*.js"))
        if not scripts:
            raise unittest.SkipTest("needs npm install --prefix build speedscope")
        (self.dir / "page.html").write_text(SPEEDSCOPE_PAGE % scripts[0].as_uri())

    def load(self, path):
        """For each profile as speedscope understood it: its name, and the weight of each leaf."""
        encoded = base64.b64encode(path.read_bytes()).decode()
        (self.dir / "load.js").write_text(f'speedscope.loadFileFromBase64("a.json", "{encoded}")')
        url = f"{(self.dir / 'page.html').as_uri()}#localProfilePath={self.dir}/load.js"
        saved = self.browse(url, "--virtual-time-budget=60000", "--enable-unsafe-swiftshader")
        profiles = {}
        for profile in saved["profiles"]:
            leaves, stack, last = collections.Counter(), [None], 0
            for event in profile["events"]:
                leaves[stack[-1]] += event["at"] - last
                last = event["at"]
                name = saved["shared"]["frames"][event["frame"]]["name"]
                stack = [*stack, name] if event["type"] == "O" else stack[:-1]
            profiles[profile["name"]] = +leaves
        return profiles

    def test_it_finds_the_same_total_and_the_same_names(self):
        [leaves] = self.load(self.convert("a.json")).values()
        self.assertEqual(sum(leaves.values()), TOTAL)
        for name in AWKWARD.values():
            self.assertEqual(leaves[name], 1000)

    def test_a_live_run_has_a_profile_for_each_thread(self):
        profiles = self.load(self.sample("a.json"))
        pid, waiter = self.target.pid, self.waiter
        self.assertEqual(profiles.pop(f"pictured ({pid})"), {"compute": 200})
        self.assertEqual(profiles, {f"waiter ({waiter}) in pictured ({pid})": {"pause": 200}})


# Uses the picture as a person would, and notes what can then be seen.
FLAME_GRAPH_USER = """<script><![CDATA[
const el = id => document.getElementById(id), seen = {};
const nameOf = box => box.firstChild.textContent.replace(/ \\(.*/, '');
const box = name => [...el('frames').children].find(box => nameOf(box) === name);
const mouse = (type, element) => element.dispatchEvent(new MouseEvent(type, {bubbles: true}));
const share = name => box(name) ? Math.round(100 * box(name).getBBox().width /
                                             (document.documentElement.clientWidth - 24)) : null;
function search(text) {
  el('search').value = text;
  el('search').dispatchEvent(new Event('input'));
  return [el('matched').textContent, document.querySelectorAll('.found').length];
}
%s
const result = document.documentElement.appendChild(el('details').cloneNode());
result.replaceChildren(JSON.stringify(seen));
for (const name of result.getAttributeNames()) result.removeAttribute(name);
result.id = 'result';
]]></script></svg>"""


class FlameGraph(ViewerCase):
    def use(self, path, steps):
        path.write_text(path.read_text().removesuffix("</svg>\n") + FLAME_GRAPH_USER % steps)
        return self.browse(path.as_uri(), "--disable-gpu")

    def boxes(self, path):
        """Of the still picture: from a box's name to its rectangles."""
        groups = ElementTree.parse(path).find(f"{SVG}g[@id='frames']")
        return {box[0].text.rpartition(" (")[0]: box.findall(SVG + "rect") for box in groups}

    def test_the_still_picture_is_to_scale_and_names_stay_text(self):
        path = self.convert("a.svg")
        widths = {name: float(rects[0].get("width")) for name, rects in self.boxes(path).items()}
        self.assertAlmostEqual(widths["work"] / widths["all"], 0.55, places=2)
        self.assertLessEqual(set(AWKWARD.values()), set(widths))
        self.assertEqual(len(list(ElementTree.parse(path).iter(SVG + "script"))), 1)
        self.assertEqual(set(re.findall(r"//([\w.]+)/", path.read_text())), {"www.w3.org"})

    def test_running_is_warm_and_waiting_is_cool(self):
        path = self.sample("a.svg")
        style = dict(re.findall(r"\.(\w\w) \{ fill: #(\w+)", path.read_text()))
        boxes = self.boxes(path)
        for name, is_warm in {"compute": [True], "pause": [False], "all": [False, True]}.items():
            colours = [bytes.fromhex(style[rect.get("class")]) for rect in boxes[name]]
            seen = [red > blue for red, _, blue in colours]
            # On a full machine, some of the running is a wait for a CPU, which is one more cool part.
            waits_too = name != "pause" and "[waiting for a CPU]" in boxes
            self.assertEqual(seen, [False] * waits_too + is_warm)
        self.assertRegex(path.read_text(), r"pictured.*: 40 samples at 100 Hz over \d")

    def test_chromium_zooms_searches_and_shows_details(self):
        seen = self.use(
            self.convert("a.svg"),
            """
            seen.names = [...el('frames').children].map(nameOf);
            seen.before = [share('work'), share('write'), share('rare')];
            mouse('mouseover', box('vfs_write').lastChild);
            seen.details = el('details').textContent;
            seen.searches = ['^parse$', 'operator[', 'RARE', 'write|rare'].map(search);
            mouse('click', box('work').lastChild);
            seen.zoomed = [share('work'), share('write'), share('parse'), share('main')];
            mouse('click', el('reset'));
            seen.after = [share('work'), share('write'), share('rare')];
            """,
        )
        self.assertLessEqual(set(AWKWARD.values()), set(seen["names"]))
        self.assertEqual(seen["before"], [55, 19, None])
        self.assertEqual(seen["details"], "vfs_write (19,006 samples, 19.01%, kernel)")
        shares = [["25.00%", 3], ["1.00%", 1], ["0.00%", 0], ["19.01%", 2]]
        self.assertEqual(seen["searches"], [[f"Matched: {share}", n] for share, n in shares])
        self.assertEqual(seen["zoomed"], [100, None, 9, 100])
        self.assertEqual(seen["after"], seen["before"])

    def test_the_root_and_the_widest_frames_are_on_the_first_screen(self):
        spike = ";".join(f"deep{i}" for i in range(200))
        path = self.convert("a.svg", f"main;work 999\nmain;{spike} 1\n".encode())
        self.assertLess(float(self.boxes(path)["work"][0].get("y")), 300)
        self.assertLess(int(ElementTree.parse(path).getroot().get("height")), 800)

    def test_the_switch_the_zoom_and_the_search_work_together_and_are_in_the_address(self):
        path = self.convert("a.svg", recordings.server().encode())
        self.assertIn(">Idle time is hidden: 80.0% of the samples</text>", path.read_text())
        self.assertEqual({"render", "wait_for_job"} & set(self.boxes(path)), {"render"})
        seen = self.use(
            path,
            """
            const look = () => [share('render'), share('store'), share('wait_for_job'),
                                el('matched').textContent];
            seen.first = [look(), location.hash];
            search('render|job');
            for (const view of ['active', 'all', 'running']) {
              mouse('click', el(view));
              seen[view] = look();
            }
            mouse('click', el('all'));
            mouse('click', box('serve').lastChild);
            seen.last = [look(), location.hash];
            """,
        )
        self.assertEqual(seen["first"], [[50, 50, None, ""], ""])
        self.assertEqual(seen["active"], [50, 50, None, "Matched: 50.00%; 320 samples hidden"])
        self.assertEqual(seen["all"], [10, 10, 80, "Matched: 90.00%"])
        self.assertEqual(seen["running"][:3], [100, None, None])
        self.assertEqual(seen["last"][0], [50, 50, None, "Matched: 90.00%; 50.00% of the zoom"])
        shared = self.browse(path.as_uri() + seen["last"][1], "--disable-gpu")
        self.assertEqual(shared["first"], seen["last"])

    def test_a_comparison_has_the_same_colours_and_widths_still_and_in_chromium(self):
        pair = b"m;grew 200 1000\nm;shrank 400 500\nm;steady 250 500\nm;lost 150 0\n"
        path = self.convert("a.svg", pair)
        boxes = {name: rects[0] for name, rects in self.boxes(path).items()}
        full = float(boxes["all"].get("width"))
        expected = {"grew": ["u2", 43], "shrank": ["d1", 22], "steady": ["same", 22]}
        expected["lost"] = ["gone", 13]
        for name, look in expected.items():
            width = round(100 * float(boxes[name].get("width")) / full)
            self.assertEqual([boxes[name].get("class"), width], look)
        steps = """for (const name of ['grew', 'shrank', 'steady', 'lost'])
                     seen[name] = [box(name).children[1].getAttribute('class'), share(name)];"""
        self.assertEqual(self.use(path, steps), expected)

    def test_chromium_reaches_frames_too_narrow_or_too_deep_to_be_drawn(self):
        profile = "".join(f"main;crowd{i // 100};f{i} 1\n" for i in range(100_000))
        profile += ";".join(f"deep{i}" for i in range(400)) + " 25000\n"
        seen = self.use(
            self.convert("a.svg", profile.encode()),
            """
            seen.before = [share('f777'), share('deep399'),
                           box('main').getBoundingClientRect().top < 300];
            seen.search = search('^f[0-9]*7$')[0];
            mouse('click', box('crowd7').lastChild);
            seen.narrow = share('f777');
            dispatchEvent(new KeyboardEvent('keydown', {key: 'Escape'}));
            mouse('click', box('deep200').lastChild);
            seen.deep = share('deep399');
            """,
        )
        self.assertEqual(seen.pop("before"), [None, None, True])
        self.assertEqual(seen, {"search": "Matched: 8.00%", "narrow": 1, "deep": 100})
