"""The manual pages are clean, and agree with the tools, the headers and the table of options."""

import re
import subprocess
import unittest

from shipping import BUILD, HEADERS, SOURCE, run, some

PAGES = BUILD / "man"


def flags(text: str) -> set[str]:
    return set(some(re.findall(r"(?<![\w-])--?[a-z][a-z-]*", text)))


def rendered(page: str) -> str:
    return run("groff", "-man", "-Tascii", "-P-cbou", "-rLL=1000n", PAGES / page)


class Manual(unittest.TestCase):
    def test_groff_has_no_warning(self) -> None:
        pages = sorted(some(PAGES.glob("*.[137]")))
        self.assertEqual(len(pages), len(list((SOURCE / "man").glob("*.md"))))
        for page in pages:
            done = subprocess.run(["groff", "-man", "-Tutf8", "-ww", "-z", page],
                                  capture_output=True, text=True, check=False)
            self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_each_tool_has_the_flags_of_its_page(self) -> None:
        for tool, commands in (("rpcbench", ["serve", "devices", "check"]), ("xprtrdma-run", []),
                               ("xprtrdma-stat", [])):
            helps = [run(BUILD / "bin" / tool, *words, "--help") for words in [[], *zip(commands)]]
            offered = " ".join(re.findall(r"^  (-\S+)", "".join(helps), re.MULTILINE))
            source = (PAGES / f"{tool}.1").read_text().replace("\\-", "-").replace("\\fB", "")
            self.assertEqual(flags(" ".join(re.findall(r"^\.TP\n(.*)", source, re.MULTILINE))), flags(offered))

    def test_each_function_has_one_entry_with_its_prototype_and_is_found_by_its_name(self) -> None:
        declared = {re.findall(r"(\w+)\(", prototype)[0]: (header.name, "".join(prototype.split()))
                    for header in HEADERS.glob("*.h")
                    for prototype in re.findall(r"^XPRTRDMA_API ([^;]*;)", header.read_text(), re.MULTILINE)}
        self.assertIn("xprtrdma_open", declared)
        documented = []
        for page in PAGES.glob("*.3"):
            header, synopsis = re.findall(r"(?s)<xprtrdma/(\w+\.h)>(.*?)DESCRIPTION", rendered(page.name))[0]
            for prototype in re.findall(r"[^;]*;", synopsis):
                name = re.findall(r"(\w+)\(", prototype)[0]
                documented.append((name, (header, "".join(prototype.split()))))
                if name != page.stem:
                    self.assertEqual((PAGES / f"aliases/{name}.3").read_text(), f".so man3/{page.name}\n")
        self.assertEqual(sorted(documented), sorted(declared.items()))

    def test_each_entry_comes_through_whole(self) -> None:
        """The options suite holds the entries of xprtrdma.7.md to the library's table."""
        for source in some((SOURCE / "man").glob("*.md")):
            page = "".join(rendered(source.stem).split())
            self.assertNotIn(".md", page)
            for term, text in re.findall(r"^- (`.*?): ([^[\n]*)$", source.read_text(), re.MULTILINE):
                self.assertIn("".join(re.sub(r"`|\*(\w+)\*", r"\1", term + text).split()), page)
