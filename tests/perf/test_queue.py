"""What one call costs does not depend much on how many are queued.

XPRTRDMA_QUEUED=10000,1048576 goes up to the largest maxqueue, which takes several minutes.
"""

import math
import os
import re
import subprocess
import tempfile
import unittest
from pathlib import Path


def instructions_per_call(scenario: str, calls: int) -> float:
    program = Path(os.environ["TOOLS_DIR"]) / "queue_cost"
    with tempfile.NamedTemporaryFile("r") as profile:
        subprocess.run(["valgrind", "--quiet", "--tool=callgrind", "--toggle-collect=counted*",
                        f"--callgrind-out-file={profile.name}", program, scenario, str(calls)],
                       check=True)
        return int(re.findall(r"^totals: (\d+)", profile.read(), re.MULTILINE)[0]) / calls


class Queue(unittest.TestCase):
    def check(self, scenario: str, sizes: str = "2000,16000") -> None:
        few, many = map(int, os.environ.get("XPRTRDMA_QUEUED", sizes).split(","))
        low, high = (instructions_per_call(scenario, calls) for calls in (few, many))
        print(f"{scenario}: {low:.0f} instructions for each of {few} calls, {high:.0f} of {many}")
        # At most half of the work is in balanced trees, and the rest does not grow.
        self.assertLess(high, low * (1 + math.log(many, few)) / 2)

    def test_draining(self) -> None:
        self.check("drain")

    def test_cancelling(self) -> None:
        # It is the cheapest, so it can afford enough calls to show a hash table that is too small.
        self.check("cancel", "2000,100000")

    def test_deadlines(self) -> None:
        self.check("deadlines")

    def test_deregistering(self) -> None:
        self.check("deregister")
