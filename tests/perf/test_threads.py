"""What threads share: the lock of one CLIENT, and the memory of clones."""

import os
import subprocess
import tempfile
import unittest
from pathlib import Path

from comparison.counts import under_lock
from comparison.setting import Setting

LINE_BITS = 6


def accesses(trace, mark):
    """From lackey's trace: the cache lines that each marked run wrote, and those that it used."""
    runs, inside = [], False
    for line in trace:
        if line[:2] not in (b" L", b" S", b" M"):
            continue
        address, size = line[3:].split(b",")
        first = int(address, 16)
        if first in (mark, mark + 1):
            inside = first == mark
            runs += [(set(), set())] if inside else []
        elif inside:
            written, used = runs[-1]
            lines = range(first >> LINE_BITS, ((first + int(size) - 1) >> LINE_BITS) + 1)
            used.update(lines)
            written.update(() if line.startswith(b" L") else lines)
    return runs


class Threads(unittest.TestCase):
    def setUp(self):
        self.tools = Path(os.environ["TOOLS_DIR"])
        self.setting = self.enterContext(Setting(self.tools.parent, None, None, quick=False))
        self.server = self.enterContext(self.setting.server())

    def warm_clones(self, strategy):
        return [self.tools / "warm_clones", self.server.rdma, f"provider=iwarp,strategy={strategy}"]

    def test_a_warm_call_on_a_clone_takes_no_lock(self):
        for strategy in "frwr", "fmr", "prereg":
            printed = subprocess.run(self.warm_clones(strategy), check=True, text=True,
                                     stdout=subprocess.PIPE).stdout
            _mark, of_clone, of_original = printed.splitlines()
            for line in of_clone, of_original:
                cold, warm = map(int, line.split())
                # The first call does take one, which shows that they are being counted.
                self.assertTrue(cold > 0 and warm == 0, (strategy, printed))

    def test_a_warm_call_writes_no_cache_line_that_another_clone_uses(self):
        for strategy in "frwr", "prereg":
            trace = self.enterContext(tempfile.NamedTemporaryFile())
            printed = subprocess.run(["valgrind", "--tool=lackey", "--trace-mem=yes",
                                      f"--log-file={trace.name}", *self.warm_clones(strategy)],
                                     check=True, stdout=subprocess.PIPE).stdout
            (written, used), (other_written, other_used) = accesses(
                trace, int(printed.split()[0], 16))
            self.assertTrue(written and other_written and used & other_used)
            shared = written & other_used | other_written & used
            self.assertEqual([hex(line << LINE_BITS) for line in shared], [], strategy)

    def test_a_client_copies_without_its_lock(self):
        for op in "read", "write":
            in_place, copied = (
                under_lock(self.setting, self.server.rdma,
                           f"--provider iwarp --op {op} --size 32k --memory {memory}", 128)
                for memory in ("registered", "plain"))
            # The copy alone takes over 2,000.
            self.assertLess(copied - in_place, 700, (op, in_place, copied))
