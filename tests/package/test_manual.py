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
        self.assertEqual(len(pages), len(list((SOURCE / "man").glob("*.in"))))
        for page in pages:
            done = subprocess.run(["groff", "-man", "-Tutf8", "-ww", "-z", page],
                                  capture_output=True, text=True, check=False)
            self.assertEqual((done.returncode, done.stderr), (0, ""))

    def test_each_tool_has_the_flags_of_its_page(self) -> None:
        for tool, commands in (("rpcbench", ["serve", "devices", "check"]), ("xprtrdma-run", []),
                               ("xprtrdma-stat", [])):
            helps = [run(BUILD / "bin" / tool, *words, "--help") for words in [[], *zip(commands)]]
            offered = " ".join(re.findall(r"^  (-\S+)", "".join(helps), re.MULTILINE))
            source = (PAGES / f"{tool}.1").read_text().replace("\\-", "-")
            self.assertEqual(flags(" ".join(re.findall(r"^\.TP\n(.*)", source, re.MULTILINE))), flags(offered))

    def test_each_prototype_is_the_header_s(self) -> None:
        for header, page in (("tirpc.h", "clnt_rdma_create.3"), ("libnfs.h", "xprtrdma_nfs_attach.3")):
            declared = re.findall(r"^XPRTRDMA_API ([^;]*;)", (HEADERS / header).read_text(), re.MULTILINE)
            synopsis = rendered(page).partition(f"<xprtrdma/{header}>")[2].partition("DESCRIPTION")[0]
            self.assertEqual("".join(synopsis.split()), "".join("".join(some(declared)).split()))

    def test_every_option_is_there_with_its_range_default_and_meaning(self) -> None:
        """The options suite holds docs/options.md to the library's table."""
        rows = re.findall(r"^\| `(\w+)` \| (.*) \| (.*) \| (.*) \|$",
                          (SOURCE / "docs/options.md").read_text(), re.MULTILINE)
        self.assertIn("strategy", [row[0] for row in rows])
        page = " ".join(rendered("xprtrdma.7").split())
        for name, values, default, meaning in rows:
            self.assertIn(f"{name} ({values}; default {default}) {meaning}", page)
