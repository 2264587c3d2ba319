"""The documents agree with the code and the tests. LIBRARY names the shared library."""

import os
import re
import subprocess
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


def text(name: str) -> str:
    return (SOURCE / name).read_text()


def row_names(page: str) -> list[str]:
    return sorted(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE))


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


class Pages(unittest.TestCase):
    def test_each_counter_has_one_row(self) -> None:
        counters = re.findall(r"^ +ROW\((\w+)\)", text("base/counters.hpp"), re.MULTILINE)
        self.assertIn("calls", counters)
        self.assertEqual(row_names(text("docs/counters.md")), sorted(counters))

    def test_the_library_has_the_six_documented_probes(self) -> None:
        notes = subprocess.check_output(["readelf", "-n", os.environ["LIBRARY"]], text=True,
                                        env={**os.environ, "LC_ALL": "C"})
        probes = sorted(set(re.findall(r"Provider: xprtrdma\s+Name: (\w+)", notes)))
        self.assertEqual(probes, ["map", "reconnect", "reply", "send", "submit", "unmap"])
        section = text("docs/troubleshooting.md").partition("\n## Probes")[2].partition("\n## ")[0]
        self.assertEqual(row_names(section), probes)

    def test_each_cited_test_exists(self) -> None:
        # Of the names on that page, only those of tests have four words or more.
        cited = set(re.findall(r"`((?:[a-z0-9]+_){3,}[a-z0-9]+)`", text("docs/reliability.md")))
        sources = "".join(path.read_text() for path in (SOURCE / "tests").rglob("*.cpp"))
        self.assertIn("every_promise_holds_under_random_faults", cited)
        self.assertEqual(cited - set(re.findall(r"_TEST_CASE\(\s*(\w+)", sources)), set())

    def test_each_relative_link_resolves(self) -> None:
        pages = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md")]
        links = [(page, link) for page in pages
                 for link in re.findall(r"\]\((?!\w+:)([^)\s]+)\)", prose(page))]
        self.assertTrue(links)
        for page, link in links:
            with self.subTest(page=page.name, link=link):
                name, _, anchor = link.partition("#")
                target = page.parent / name if name else page
                self.assertTrue(target.exists())
                if anchor and target.suffix == ".md":
                    self.assertIn(anchor, anchors(target))


if __name__ == "__main__":
    unittest.main()
