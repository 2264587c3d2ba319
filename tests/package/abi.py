"""Records a library's binary interface, and finds what breaks a record. scripts/abi runs it."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree


def describe(library: Path, headers: Path) -> str:
    """The exported functions and the public types that they reach, with no path or line number."""
    text = subprocess.check_output(
        ["abidw", "--headers-dir", headers, "--drop-private-types", "--exported-interfaces-only",
         "--suppressions", Path(__file__).with_name("opaque.abignore"),
         "--drop-undefined-syms", "--no-corpus-path", "--no-comp-dir-path", "--no-show-locs",
         "--no-architecture", "--no-elf-needed", "--short-locs", "--type-id-style", "hash", library],
        text=True)
    corpus = ElementTree.fromstring(text)
    described = {found.get("elf-symbol-id", "").split("@")[0] for found in corpus.iter("function-decl")}
    bare = {symbol.attrib["name"] for symbol in corpus.iter("elf-symbol")} - described
    if bare:
        raise LookupError(f"{sorted(bare)} have no debug information; use the release preset")
    return text


def constants(headers: Path) -> list[str]:
    """Macros are compiled into programs, but are in no debug information."""
    text = "".join(header.read_text() for header in sorted(headers.glob("*.h")))
    return re.findall(r"^#define (XPRTRDMA_\w+ \(?-?\d.*)$", text, re.MULTILINE)


def record(library: Path, headers: Path, folder: Path) -> None:
    (folder / "libxprtrdma.abi").write_text(describe(library, headers))
    (folder / "constants").write_text("".join(f"{line}\n" for line in constants(headers)))


def without_growth(now: ElementTree.Element, before: ElementTree.Element) -> bytes:
    """Structs may grow at the end. abidiff's own rule for that also hides changes to their fields."""
    sizes = {old.get("name"): int(old.attrib["size-in-bits"])
             for old in before.iterfind(".//class-decl[data-member]")}
    for struct in now.iterfind(".//class-decl[data-member]"):
        size = sizes.get(struct.get("name"))
        if size is not None and size < int(struct.attrib["size-in-bits"]):
            struct.set("size-in-bits", str(size))
            for member in struct.findall("data-member"):
                if int(member.attrib["layout-offset-in-bits"]) >= size:
                    struct.remove(member)
    return ElementTree.tostring(now)


def breaks(library: Path, headers: Path, folder: Path) -> str:
    """What a program built against the record would find changed; empty if nothing."""
    recorded = folder / "libxprtrdma.abi"
    with tempfile.NamedTemporaryFile() as now:
        now.write(without_growth(ElementTree.fromstring(describe(library, headers)),
                                 ElementTree.parse(recorded).getroot()))
        now.flush()
        done = subprocess.run(["abidiff", "--no-default-suppression", "--no-added-syms", recorded, now.name],
                              capture_output=True, text=True, check=False)
    report = f"abidiff: status {done.returncode}\n{done.stdout}{done.stderr}" if done.returncode else ""
    lost = set((folder / "constants").read_text().splitlines()) - set(constants(headers))
    return report + "".join(f"no longer defined: {line}\n" for line in sorted(lost))


if __name__ == "__main__":
    record(*map(Path, sys.argv[1:]))
