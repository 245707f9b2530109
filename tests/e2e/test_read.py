"""--read: folded profiles as people have them, files that are something else, and the filters."""

import gzip
import json
import lzma
import os
import re
import subprocess

import harness
import recordings

CLEAN = "app;main;parse 3\napp;main;work;café 😀 5\napp;main;work;write;vfs_write_[k] 12\n"


class ReadCase(harness.Case):
    def file(self, content, name="in.folded"):
        path = self.dir / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def read(self, content, *args, **options):
        return self.stacksnap("--read", self.file(content), *args, **options)


class Recordings(ReadCase):
    def changed(self, change, rounds=5):
        records = [json.loads(line) for line in recordings.server(rounds).splitlines()]
        return "".join(json.dumps({**r, **change(i, r)}) + "\n" for i, r in enumerate(records))

    def test_folded_text_beside_one_reaches_speedscope(self):
        folded = self.file("a;b 1000\n", "more.folded")
        profiles = json.loads(self.read(recordings.server(5), folded, "--format", "speedscope").stdout)["profiles"]
        self.assertEqual(len(profiles), 11)
        self.assertEqual(profiles[-1]["weights"], [1000])

    def test_those_of_last_can_be_joined(self):
        def late(start):
            return lambda i, r: {"round": r["round"] + 50, "time": r["time"] + start} | ({"frequency": 100} if i == 0 else {})

        joined = self.changed(late(0)) + self.changed(late(1000))
        stacks = harness.parse_folded(self.read(joined, "--between", "0,25ms").stdout)
        self.assertEqual(stacks.total(), 2 * 3 * 10)

    def test_an_incomplete_task_keeps_its_mark(self):
        task = self.changed(lambda i, r: {"tid": 0, "thread": "[task]", "complete": False}, 1)
        self.assertEqual(self.read(task).stdout.count("server;[task];[incomplete];"), 3)

    def test_a_blocked_writer_is_told_as_it_was_live(self):
        shell = self.spawn("sh", "-c", "head -c 200000 /dev/zero | sleep 1000")
        jsonl = self.dir / "pipe.jsonl"
        dump = ["--tree", shell.pid, "-o", "-", "-o", jsonl]
        harness.need_attach()
        harness.wait_for(lambda: "to write to a pipe, which is full" in self.stacksnap(*dump).stdout, "a full pipe")
        self.assertIn("to write to a pipe, which is full", self.stacksnap("--read", jsonl, "--format", "dump").stdout)

    def test_a_dump_of_a_window_has_its_rounds(self):
        dump = self.read(recordings.server(40), "--last", "95ms", "--format", "dump").stdout
        self.assertIn("10 rounds", dump)


class Packed(ReadCase):
    """pprof and speedscope."""

    def stacks(self, *args):
        return harness.parse_folded(self.stacksnap("--read", *args).stdout)

    def test_our_own_come_back_as_they_were(self):
        target = self.start(harness.build("crowd.c", "-g"), 3, 1)
        files = [self.dir / name for name in ("a.folded", "a.pb.gz", "a.json")]
        outputs = [word for file in files for word in ("-o", file)]
        for options in [], ["--lines", "--inline", "--why", "-F", 330]:
            harness.need_attach()
            self.stacksnap("-p", target.pid, "-n", 20, *options, *outputs)
            for file in files[1:]:
                self.assertEqual(self.stacks(file), self.stacks(files[0]), (file, options))

    def test_converted_ones_come_back_and_serve_as_a_base(self):
        for name in "a.pb.gz", "a.json":
            self.read(CLEAN, "-o", self.dir / name)
            self.assertEqual(self.stacks(self.dir / name), harness.parse_folded(CLEAN))
            self.assertIn("app;main;parse 3 3\n", self.read(CLEAN, "--base", self.dir / name).stdout)

    def test_one_that_is_cut_short_is_refused(self):
        for name in "a.pb.gz", "a.json":
            self.read(CLEAN, "-o", self.dir / name)
            whole = (self.dir / name).read_bytes()
            self.assertIn("cut short", self.read(whole[:-20], status=1).stderr)

    def test_gos_pprof_has_the_counts_that_go_gives(self):
        source = """package main
            import ("os"; "runtime"; "runtime/pprof"; "strings"; "bytes")
            func park() { select {} }
            func main() {
                for i := 0; i < 7; i++ { go park() }
                for dump := new(bytes.Buffer); strings.Count(dump.String(), "[select (no") < 7; runtime.Gosched() {
                    dump.Reset(); pprof.Lookup("goroutine").WriteTo(dump, 2)
                }
                file, _ := os.Create("go.pb.gz"); pprof.Lookup("goroutine").WriteTo(file, 0)
            }"""
        go = [harness.need("go"), "run", self.file(source, "main.go")]
        subprocess.run(go, cwd=self.dir, check=True, env={**os.environ, "GOCACHE": str(harness.CACHE / "go")})
        stacks = self.stacks(self.dir / "go.pb.gz")
        self.assertEqual(sum(n for stack, n in stacks.items() if "main.park" in stack), 7)
        self.assertEqual(stacks.total(), 8)

    def test_py_spys_speedscope_counts_each_sample_once(self):
        frames = [{"name": "main", "file": "app.py", "line": 9}, {"name": "work", "file": "app.py", "line": 2}]
        thread = {"type": "sampled", "unit": "seconds", "samples": [[0, 1], [0], [0, 1]], "weights": [0.01] * 3}
        saved = self.file(json.dumps({"profiles": [thread, thread], "shared": {"frames": frames}}))
        self.assertEqual(self.stacks(saved), {("main (app.py:9)",): 2, ("main (app.py:9)", "work (app.py:2)"): 4})


class Merging(ReadCase):
    def test_files_and_stdin_add_up_and_come_out_sorted(self):
        first, second = self.file("b 1\na;x 2\nb 4\n", "1"), self.file("a;x 10\na 7\nz 0\n", "2")
        result = self.stacksnap("--read", first, "-", second, input="c 1\nb 100\n")
        self.assertEqual(result.stdout, "a 7\na;x 12\nb 105\nc 1\n")

    def test_our_own_spellings_come_back_unchanged(self):
        text = (
            "\\x23p;[incomplete];f? (a.c:3);g (dir/b.c:10)_[i];h (c.c:01);[read: pipe] 1\n"
            f"p 2;JS:*f file.js:1:2_[j];_[k];x_[i]_[k];libc.so.6+0x1a?;worker_2 {2**64 - 2}\n"
        )
        self.assertEqual(self.read(text).stdout, text)

    def test_every_way_of_saving_a_file_gives_the_same_profile(self):
        lines = CLEAN.splitlines(keepends=True)
        windows = CLEAN.replace("\n", "\r\n")
        variants = {
            "CRLF": windows,
            "CR": CLEAN.replace("\n", "\r"),
            "byte order marks, joined by cat": "".join("\ufeff" + line for line in lines),
            "UTF-16": ("\ufeff" + windows).encode("utf-16-le"),
            "UTF-16, big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
            "UTF-16 with no mark": CLEAN.encode("utf-16-le"),
            "gzip": gzip.compress(CLEAN.encode()),
            "gzip in parts": b"".join(gzip.compress(line.encode()) for line in lines),
            "gzip of UTF-16": gzip.compress(CLEAN.encode("utf-16")),
            "blank lines": "\n \n" + CLEAN.replace("\n", "\n\t\r\n"),
            "comments": "# host 12\n" + CLEAN + "  # the end",
            "tabs": re.sub(r" (\d+)\n", r"\t\1\n", CLEAN),
            "padding": re.sub(r"(.*) (\d+)\n", r"  \1   \2  \n", CLEAN),
            "floating point": CLEAN.replace("\n", ".0\n"),
            "a last semicolon": re.sub(r" (\d+)\n", r"; \1\n", CLEAN),
            "no last newline": CLEAN[:-1],
            "2>&1": f"stacksnap: 20 samples; missed 2\n{CLEAN}stacksnap: done\n",
        }
        for name, content in variants.items():
            with self.subTest(name):
                result = self.read(content, "-q")
                self.assertEqual((result.stdout, result.stderr), (CLEAN, ""))

    def test_characters_and_lines_that_straddle_the_blocks_of_a_large_file(self):
        text = "".join(f"😀😀😀😀😀;f{i:06} 1\n" for i in range(30000))
        self.assertTrue(self.read(text.encode("utf-16")).stdout == text)

    def test_other_profilers_oddities(self):
        result = self.read(" 4\nswapper;;-;idle 2\npy;thread 7 1\n")
        self.assertEqual(result.stdout, "[unknown] 4\npy;thread_7 1\nswapper;[unknown];-;idle 2\n")
        self.assertRegex(result.stderr, r"in.folded:3: .*two numbers")

    def test_fractions_are_kept_to_the_last_digit(self):
        text = "main;load 5.0\nmain;save 2.25\nmain;save 0.25\nmain;tiny 0.001\nmain;x 6.\n"
        result = self.read(text)
        self.assertEqual(result.stdout, "main;load 5\nmain;save 2.5\nmain;tiny 0.001\nmain;x 6\n")
        self.assertIn("13.501 samples read", result.stderr)
        self.assertIn("all (13.501 samples", self.read(text, "--format", "svg").stdout)
        self.assertIn("1000 times", self.read(text, "-o", self.dir / "a.pprof").stderr)

    def test_fractions_beside_huge_counts_are_rounded_with_a_carry(self):
        result = self.read(f"big {2**60}\n" + "".join(f"f{i} 0.25\n" for i in range(400)))
        self.assertEqual(sum(harness.parse_folded(result.stdout).values()), 2**60 + 100)
        self.assertIn("rounded", result.stderr)

    def test_a_last_line_cut_short_is_a_warning(self):
        result = self.read(CLEAN + "app;ma")
        self.assertEqual(result.stdout, CLEAN)
        self.assertRegex(result.stderr, r"in.folded:4: .*cut short")

    def test_gzip_cut_short_keeps_its_whole_lines_only(self):
        whole = gzip.compress(b"a 1\nb 1234\n", compresslevel=0)
        result = self.read(whole[: whole.index(b"34\n")])
        self.assertEqual(result.stdout, "a 1\n")
        self.assertIn("gzip data is cut short", result.stderr)

    def test_a_very_deep_stack_goes_into_every_format(self):
        text = ";".join(f"f{i % 1000}" for i in range(100_000)) + " 1\n"
        outputs = [word for name in ("a.svg", "a.json", "a.pprof", "-") for word in ("-o", name)]
        self.assertTrue(self.read(text, *outputs, cwd=self.dir).stdout == text)

    def test_memory_does_not_follow_the_size_of_the_file(self):
        def peak(megabytes):
            process = self.spawn(harness.STACKSNAP, "--read", "-")
            lines = b"".join(b"main;%s;f%d 1\n" % (b"x" * 990, i) for i in range(1000))
            with open(process.stdin.fileno(), "wb", closefd=False) as pipe:
                for _ in range(megabytes):
                    pipe.write(lines)
            return int(harness.status(process.pid)["VmHWM"].split()[0])

        self.assertLess(peak(50) - peak(2), 10_000)


class Refusing(ReadCase):
    def refuse(self, content, pattern):
        result = self.read(content, status=1)
        self.assertEqual(result.stdout, "")
        self.assertRegex(result.stderr, r"^stacksnap: .*" + pattern + r".*\n\Z")

    def test_a_bad_line_gets_its_file_line_and_cause(self):
        for line, cause in {
            "main;work": "does not end in a space and a count",
            "12": "does not end in a space and a count",
            "main -3": "not a whole number",
            "main 1.5.2": "not a whole number",
            "main 1,000": "not a whole number",
            "main 18446744073709551616": "does not fit",
            "main 18446744073709551615": "overflows",
            "main\x1b[2J": r"main\\x1b\[2J",
        }.items():
            with self.subTest(line):
                self.refuse(f"a 1\n\n{line}\nb 1\n", "in.folded:3: .*" + cause)

    def test_another_format_is_named(self):
        self.refuse(self.read(CLEAN, "--format", "svg").stdout, "SVG")
        for word, content in {
            "cpuprofile.*speedscope": '{"nodes":[{"id":1,"callFrame":{"functionName":"(root)"}}]}',
            "Chrome trace": '{"traceEvents":[{"ph":"B","name":"a"}]}',
            "goroutines.*pprof": "goroutine 1 [running]:\nmain.main()\n\t/app/main.go:9 +0x1d\n",
            "perf script": "app 12 [000] 1.5: 1000 cpu-clock: \n\t  55d0 main+0x4 (/bin/app)\n\n",
            "perf.data": b"PERFILE2h\0\0\0\0\0\0\0",
            "jsonl": '{\n  "time": 1.5,\n  "round": 1\n}\n',
            "xz": lzma.compress(CLEAN.encode()),
            "UTF-32": CLEAN.encode("utf-32"),
            "core file.*eu-stack": b"\x7fELF\2\1\1" + bytes(9) + b"\4\0" + bytes(46),
            "ELF file": b"\x7fELF\2\1\1" + bytes(9) + b"\3\0" + bytes(46),
            "damaged": gzip.compress(CLEAN.encode())[:-8] + bytes(8),
            "no samples": "# nothing\n",
        }.items():
            with self.subTest(word):
                self.refuse(content, word)

    def test_the_limits(self):
        self.refuse("f;" * 1_000_000 + "f 1\n", "in.folded:1: .*1000000 frames")
        self.refuse(gzip.compress(b"x" * (1 << 20)) * 1000, "in.folded:1: .*64 MiB")
        self.assertIn("binary", self.stacksnap("--read", "/dev/zero", status=1).stderr)

    def test_pprof_has_a_bit_less_for_its_counts(self):
        result = self.read(f"a {2**63}\n", "-o", self.dir / "a.pprof", status=1)
        self.assertIn("overflows", result.stderr)

    def test_a_file_that_cannot_be_read(self):
        for path, cause in {self.dir / "none": "No such file", self.dir: "Is a directory"}.items():
            self.assertIn(f"{path}: {cause}", self.stacksnap("--read", path, status=1).stderr)

    def test_formats_about_threads_make_no_sense(self):
        for name in ("dump", "jsonl", "report"):
            self.assertIn("needs a jsonl file", self.read(CLEAN, "--format", name, status=2).stderr)


class Filtering(ReadCase):
    PROFILE = "p;main;a;b;a;b;a;leaf 1\np;main;c;c;c 20\np;main;d (d.c:4);read_[k] 300\n"

    def test_each_filter(self):
        for args, expected in {
            ("--focus", "^c$"): "p;main;c;c;c 20\n",
            ("--focus", "^d$", "--ignore", "leaf"): "p;main;d (d.c:4);read_[k] 300\n",
            ("--ignore", r"_\[k\]", "--ignore", "^c"): "p;main;a;b;a;b;a;leaf 1\n",
            ("--skip-after", "^[bc]$"): "b;a;b;a;leaf 1\nc;c;c 20\np;main;d (d.c:4);read_[k] 300\n",
            ("--collapse-recursion", "--ignore", "read"): "p;main;a;b;a;leaf 1\np;main;c 20\n",
        }.items():
            with self.subTest(args):
                self.assertEqual(self.read(self.PROFILE, *args).stdout, expected)

    def test_the_summary_and_the_picture_say_how_many_were_dropped(self):
        result = self.read(self.PROFILE, "--ignore", "read", "--format", "svg")
        self.assertIn("21 samples (300 filtered out)", result.stdout)
        self.assertIn("dropped 300", result.stderr)

    def test_top_counts_a_recursive_function_once_a_sample(self):
        text = "main;f;f;f 60\nmain;f;g 30\nmain 10\n"
        rows = [line.split() for line in self.read(text, "--format", "top").stdout.splitlines()]
        self.assertEqual(rows[1], ["SELF", "TOTAL", "FUNCTION"])
        shares = [["60.0%", "90.0%", "f"], ["30.0%", "30.0%", "g"], ["10.0%", "100.0%", "main"]]
        self.assertEqual(rows[2:], shares)

    def test_top_sees_the_states_of_a_profile_made_by_state(self):
        table = self.read("p;running;f 3\np;sleeping;f 5\n", "--format", "top").stdout
        self.assertRegex(table, r"RUNNING +WAITING +FUNCTION\n100.0% +100.0% +3 +5 +f\n")
        table = self.read("p;running;f 3\np;other;f 5\n", "--format", "top").stdout
        self.assertNotIn("RUNNING", table)
