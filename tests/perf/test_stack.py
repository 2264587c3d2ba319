"""No function of the transport keeps much on the stack, as the compiler reports it."""

import os
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
LAYERS = (f"{SOURCE}/mr/", f"{SOURCE}/xprt/")
# 1 KiB, and the registers that a function saves.
LIMIT = 1024 + 64


class Stack(unittest.TestCase):
    def test_no_frame_is_large_or_grows_with_its_arguments(self):
        objects = Path(os.environ["TOOLS_DIR"]).parent / "CMakeFiles/xprtrdma_layers.dir"
        frames = [line.split("\t") for report in objects.rglob("*.su")
                  for line in report.read_text().splitlines() if line.startswith(LAYERS)]
        self.assertTrue(any("Transport::post" in name for name, _, _ in frames))
        self.assertEqual([(name, size) for name, size, kind in frames
                          if int(size) > LIMIT or kind == "dynamic"], [])
