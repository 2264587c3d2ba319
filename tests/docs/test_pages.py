"""The documents agree with the code. LIBRARY names the shared library."""

import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]


def text(name: str) -> str:
    return (SOURCE / name).read_text()


def row_names(page: str) -> list[str]:
    return sorted(re.findall(r"^- `(\w+)`", page, re.MULTILINE))


def section(name: str, title: str) -> str:
    return text(name).partition(f"\n## {title}\n")[2].partition("\n## ")[0]


def prose(page: Path) -> str:
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def anchors(page: Path) -> list[str]:
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


class Pages(unittest.TestCase):
    def test_each_counter_has_one_row(self) -> None:
        counters = re.findall(r"^ +ROW\((\w+)\)", text("base/counters.hpp"), re.MULTILINE)
        self.assertIn("calls", counters)
        self.assertEqual(row_names(section("man/xprtrdma-counters.7.md", "COUNTERS")),
                         sorted(counters))

    def test_the_library_has_the_six_documented_probes(self) -> None:
        notes = subprocess.check_output(["readelf", "-n", os.environ["LIBRARY"]], text=True,
                                        env={**os.environ, "LC_ALL": "C"})
        probes = sorted(set(re.findall(r"Provider: xprtrdma\s+Name: (\w+)", notes)))
        self.assertEqual(probes, ["map", "reconnect", "reply", "send", "submit", "unmap"])
        self.assertEqual(row_names(section("man/xprtrdma-counters.7.md", "PROBES")), probes)

    def test_the_manual_is_short(self) -> None:
        pages = [SOURCE / "README.md", *SOURCE.glob("docs/**/*.*")]
        self.assertLessEqual(sum(len(page.read_text().split()) for page in pages), 17_000)

    def test_each_message_in_troubleshooting_is_in_the_code(self) -> None:
        cells = [cell for rows in re.findall(r"^\| The error or the log says .*?(?:\n\n|\Z)",
                                             text("docs/troubleshooting.md"), re.M | re.S)
                 for cell in re.findall(r"^\| (`.*?) \|", rows, re.MULTILINE)]
        messages = re.findall(r"`([^`]+)`", "".join(cells))
        self.assertIn("no RDMA device found", messages)
        code = "".join(path.read_text() for folder in ("base", "mr", "xprt", "rpc", "tools")
                       for path in (SOURCE / folder).rglob("*.?pp"))
        code = re.sub(r'"\s+"', "", code)
        self.assertEqual([message for message in messages if message not in code], [])

    def test_the_first_program_of_the_programming_page_calls_a_server(self) -> None:
        library = Path(os.environ["LIBRARY"])
        program = Path(self.enterContext(tempfile.TemporaryDirectory())) / "ping"
        source = re.findall(r"^```c\n(.*?)^```", text("docs/programming.md"), re.M | re.S)[0]
        tirpc = subprocess.check_output(["pkg-config", "--cflags", "--libs", "libtirpc"], text=True)
        subprocess.run(["cc", "-Wall", "-Wextra", "-Werror", "-o", program, "-xc", "-", "-xnone",
                        f"-I{SOURCE}/include", library, f"-Wl,-rpath,{library.parent}",
                        *tirpc.split()], input=source, text=True, check=True)
        server = self.enterContext(subprocess.Popen(
            [library.parents[1] / "bin/rpcbench", "serve", "--provider", "iwarp",
             "--listen", "127.0.0.1:0"], stdout=subprocess.PIPE, text=True))
        self.addCleanup(server.kill)
        command = [program, server.stdout.readline().strip(), "provider=iwarp"]
        self.assertEqual(subprocess.check_output(command, text=True), "the server answered\n")

    def test_each_page_that_the_code_names_exists(self) -> None:
        files = [path for folder in SOURCE.iterdir() if folder.name not in ("build", ".git")
                 for path in folder.rglob("*") if path.is_file()]
        named = {name for path in files for name in
                 re.findall(r"(?<![\w/])(?:docs|man)/[\w.-]+\.md", path.read_text("latin-1"))}
        self.assertIn("docs/lab.md", named)
        self.assertEqual([name for name in named if not (SOURCE / name).exists()], [])

    def test_each_relative_link_resolves(self) -> None:
        pages = [*SOURCE.glob("*.md"), *SOURCE.glob("docs/**/*.md"), *SOURCE.glob("man/*.md"),
                 *SOURCE.glob("tests/**/*.md")]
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
