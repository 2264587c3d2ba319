"""What the tests of the packages share. BUILD_DIR names a finished build."""

import os
import random
import shlex
import shutil
import subprocess
import tempfile
import unittest
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TypeVar

Item = TypeVar("Item")

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ["BUILD_DIR"])
HEADERS = SOURCE / "include/xprtrdma"
# More than the largest call of any example, and odd.
PAYLOAD = random.Random(1).randbytes(2 * 1024 * 1024 + 4097)


def run(*words: str | Path, **more: Any) -> str:
    """The output of a command that must succeed."""
    done = subprocess.run(words, capture_output=True, text=True, check=False, **more)
    if done.returncode != 0:
        raise AssertionError(f"{shlex.join(map(str, words))}: {done.returncode}\n{done.stdout}{done.stderr}")
    return done.stdout


def some(found: Iterable[Item]) -> list[Item]:
    """For a search whose finds are each checked or compared, which proves nothing if it has none."""
    items = list(found)
    if not items:
        raise AssertionError("a search that the test depends on found nothing")
    return items


def make_project(folder: Path) -> Path:
    """A user's project: the examples, rpcgen's output, a Makefile and a CMakeLists.txt."""
    shutil.copytree(SOURCE / "examples", folder)
    shutil.copytree(SOURCE / "tests/package/consumer", folder, dirs_exist_ok=True)
    run("make", "-C", folder, "stubs")
    return folder


def loaded_library(program: Path) -> Path | None:
    for line in run("ldd", program).splitlines():
        name, _, place = line.strip().partition(" => ")
        if name.startswith("libxprtrdma"):
            if not place.startswith("/"):
                raise AssertionError(f"{program} needs {name}: {place}")
            return Path(place.rpartition(" (")[0]).resolve()
    return None


class ProjectTest(unittest.TestCase):
    def scratch(self, inside: str | None = None) -> Path:
        return Path(self.enterContext(tempfile.TemporaryDirectory(dir=inside))).resolve()

    def check_examples(self, folder: Path, library_under: Path | None) -> None:
        """Each is built and finds the right library, or needs none; and the echo pair works."""
        for source in some((SOURCE / "examples").glob("*.c")):
            library = loaded_library(folder / source.stem)
            if library_under is None:
                self.assertIsNone(library)
            else:
                self.assertTrue(library and library.is_relative_to(library_under), library)
        server = self.enterContext(subprocess.Popen(
            [folder / "echo_server", "127.0.0.1:0", "provider=iwarp"], stdout=subprocess.PIPE, text=True))
        self.addCleanup(server.kill)
        assert server.stdout is not None
        port = server.stdout.readline().split()[-1]
        echoed = subprocess.check_output([folder / "echo_client", f"127.0.0.1:{port}", "provider=iwarp"],
                                         input=PAYLOAD, timeout=120)
        self.assertTrue(echoed == PAYLOAD)
