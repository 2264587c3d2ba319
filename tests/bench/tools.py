"""Runs the tools as a user would. TOOLS_DIR names the directory that holds them."""

import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable, Sequence
from typing import Any

# Only a hang reaches this.
PATIENCE = 120
# Otherwise each of the many short runs sleeps for a second.
os.environ["TSAN_OPTIONS"] = "atexit_sleep_ms=0:" + os.environ.get("TSAN_OPTIONS", "")

Row = dict[str, Any]
Finished = subprocess.CompletedProcess[str]


def path_of(tool: str) -> str:
    return f"{os.environ['TOOLS_DIR']}/{tool}"


def use_copies_of_tools(*more: str) -> None:
    """The guest reads the checkout afresh at each start of a program, which doubles its cost."""
    copies = unittest.enterModuleContext(tempfile.TemporaryDirectory())
    for name in "rpcbench", "../lib/libxprtrdma.so.0", *more:
        shutil.copy(path_of(name), copies)
    os.chmod(copies, 0o755)
    os.environ.update(TOOLS_DIR=copies, LD_LIBRARY_PATH=copies)


def run(line: str, tool: str = "rpcbench", under: Sequence[str] = ()) -> Finished:
    return subprocess.run([*under, path_of(tool), *shlex.split(line)], capture_output=True,
                          text=True, timeout=PATIENCE, check=False)


def rows_of(output: str) -> list[Row]:
    return [json.loads(line) for line in output.splitlines()]


def columns(rows: list[Row], *keys: str) -> list[tuple[Any, ...]]:
    return [tuple(row[key] for key in keys) for row in rows]


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + PATIENCE
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(condition)
        time.sleep(0.01)


class ToolTest(unittest.TestCase):
    def start(self, line: str, tool: str = "rpcbench", **more: Any) -> subprocess.Popen[str]:
        """The process is ended with the test, at the latest."""
        more = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **more}
        process = self.enterContext(
            subprocess.Popen([path_of(tool), *shlex.split(line)], text=True, **more))
        self.addCleanup(process.kill)
        return process

    def closed_port(self) -> str:
        """A loopback port that this test holds, and on which nothing listens."""
        unused = self.enterContext(socket.socket())
        unused.bind(("127.0.0.1", 0))
        return str(unused.getsockname()[1])

    def succeeds(self, done: Finished) -> Finished:
        self.assertEqual(done.returncode, 0, done.stdout + done.stderr)
        return done

    def measure(self, line: str, under: Sequence[str] = ()) -> list[Row]:
        rows = rows_of(self.succeeds(run(line + " --json", under=under)).stdout)
        self.assertEqual({row["errors"] for row in rows}, {0})
        return rows

    def refuses(self, done: Finished, pattern: str, status: int = 1) -> None:
        """One sentence, and nothing else."""
        self.assertEqual((done.returncode, done.stdout), (status, ""), done.stderr)
        self.assertEqual(len(done.stderr.splitlines()), 1, done.stderr)
        self.assertRegex(done.stderr, pattern)

    def check_stops_at(self, done: Finished, step: str, pattern: str) -> None:
        *earlier, last = done.stdout.splitlines()
        self.assertEqual((done.returncode, done.stderr), (1, ""), done.stdout)
        self.assertRegex(last, f"^FAIL +{step} .*{pattern}")
        self.assertTrue(all(re.match("ok|note", line) for line in earlier), done.stdout)
