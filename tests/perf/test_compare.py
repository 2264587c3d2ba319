"""bench/compare's own parts. The figures themselves are not judged here."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path
from xml.etree import ElementTree

from comparison import report
from comparison.setting import CHECKOUT


class Compare(unittest.TestCase):
    def setUp(self) -> None:
        self.output = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.page = self.output / "performance.md"

    def compare(self, *words: str) -> subprocess.CompletedProcess[str]:
        build = Path(os.environ["TOOLS_DIR"]).parent
        return subprocess.run(
            [CHECKOUT / "bench/compare", "--build", build, "--output", self.output, *words],
            capture_output=True, text=True, timeout=120, check=False)

    def test_rewrites_one_section_and_keeps_the_rest(self) -> None:
        before = "above\n<!-- bench/compare --only native -->\n"
        after = "\n<!-- end -->\n<!-- bench/compare --only nfs -->\nkept\n<!-- end -->\n"
        self.page.write_text(f"{before}stale{after}")
        done = self.compare("--quick", "--only", " Native,")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertEqual(self.page.read_text(), before + done.stdout.strip() + after)
        ratios = re.findall(r"^\| (?:NULL|READ|WRITE).*?\| (\d+\.\d\d) \|", done.stdout,
                            re.MULTILINE)
        self.assertEqual(len(ratios), 10)
        labels = [text.text for text in ElementTree.parse(self.output / "native.svg").iter()]
        self.assertLessEqual(set(ratios), set(labels))

    def test_a_mistake_is_one_sentence_and_writes_nothing(self) -> None:
        for words, sentence in ((["--only", "speed"], "not 'speed'"),
                                (["filer:/export"], "nfs://host/dir"),
                                (["--build", "/nowhere"], "cannot find /nowhere/bin/rpcbench")):
            done = self.compare(*words)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(sentence, done.stderr.splitlines()[-1])
            self.assertFalse(self.page.exists())

    def test_a_miss_is_shown_as_one(self) -> None:
        self.assertEqual(report.at_least(0.9699, 0.97), "≥ 0.97: **missed**")
        self.assertEqual(report.at_least(0.97, 0.97), "≥ 0.97: met")
        self.assertEqual(report.at_most(2000.5, 2000), "≤ 2,000: **missed**")
