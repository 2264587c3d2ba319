"""A call's work has a budget and does not grow with depth or size, nor memory with the calls."""

import os
import unittest
from pathlib import Path

from comparison.counts import peak_kib, per_call
from comparison.setting import KIB, MIB, Setting


class Growth(unittest.TestCase):
    def setUp(self) -> None:
        build = Path(os.environ["TOOLS_DIR"]).parent
        self.setting = self.enterContext(Setting(build, None, None, quick=False))
        self.server = self.enterContext(self.setting.server())

    def instructions(self, line: str, count: int) -> float:
        return per_call(self.setting, self.server.rdma, line, count)

    def test_a_null_call_keeps_to_its_budget_through_either_interface(self) -> None:
        plain, tirpc = (self.instructions(f"--op null --api {api}", 1024)
                        for api in ("async", "tirpc"))
        # bench/compare --only instructions prints the figures.
        self.assertLessEqual(plain, 2300)
        self.assertLessEqual(tirpc - plain, 1200)

    def test_publishing_adds_little_to_a_call(self) -> None:
        off, on = (self.instructions(f"--op null -o {flag}", 1024)
                   for flag in ("nopublish", "publish"))
        self.assertTrue(0 < on - off <= 150, (off, on))

    def test_a_call_costs_no_more_at_depth_128_than_at_8(self) -> None:
        deep, shallow = (self.instructions(f"--op null --depth {depth}", 2048)
                         for depth in (128, 8))
        self.assertLessEqual(deep, shallow)

    def test_a_byte_costs_no_more_at_4_mib_than_at_256_kib(self) -> None:
        large, small = (self.instructions(f"--size {size}", 32 * MIB // size) / size
                        for size in (4 * MIB, 256 * KIB))
        self.assertLessEqual(large, small)

    def test_memory_is_flat_over_ten_times_the_calls(self) -> None:
        few, many = (peak_kib(self.setting, self.server, calls) for calls in (5000, 50_000))
        # The kernel counts pages in batches. The smallest leak for each call would add 1,400 KiB.
        self.assertLessEqual(many - few, 512)
