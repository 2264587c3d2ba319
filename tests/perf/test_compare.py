"""bench/compare's own parts. The figures themselves are not judged here."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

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

    def test_a_mistake_is_one_sentence_and_writes_nothing(self) -> None:
        for words, sentence in ((["--only", "speed"], "not 'speed'"),
                                (["filer:/export"], "nfs://host/dir"),
                                (["--build", "/nowhere"], "cannot find /nowhere/bin/rpcbench")):
            done = self.compare(*words)
            self.assertNotEqual(done.returncode, 0)
            self.assertIn(sentence, done.stderr.splitlines()[-1])
            self.assertFalse(self.page.exists())

    def test_each_table_of_the_manual_belongs_to_a_section_and_is_rewritten_in_place(self) -> None:
        sections = re.split(r",? ", self.compare("--only", "speed").stderr.splitlines()[-1])
        for name in "docs/performance.md", "README.md":
            text = (CHECKOUT / name).read_text()
            tables = re.findall(r"<!-- bench/compare --only (\S+) -->\n(.*?)\n<!-- end -->", text,
                                re.DOTALL)
            self.assertTrue(tables)
            for section, figures in tables:
                self.assertIn(section, sections)
                self.page.write_text(text)
                report.write(self.page, section, "new figures")
                self.assertEqual(self.page.read_text(), text.replace(figures, "new figures"))
