"""The recordings of tests/incidents, each of which must still get its right answer."""

import lzma
import sys

from harness import ROOT, Case

sys.path.append(str(ROOT / "tests" / "incidents"))

import scenes  # noqa: E402, F401
import stage  # noqa: E402


class Recorded(Case):
    def test_each_names_its_cause_and_no_healthy_one_has_a_finding(self):
        recordings = sorted((stage.HERE / "recordings").glob("*.jsonl.xz"))
        self.assertGreater(len(recordings), 60)
        for recording in recordings:
            with self.subTest(recording.name):
                plain = self.dir / "recording.jsonl"
                plain.write_bytes(lzma.decompress(recording.read_bytes()))
                report = self.stacksnap("--read", plain, "-r").stdout
                self.assertEqual(stage.faults(stage.SCENES[recording.name.partition(".")[0]], report), [], report)
