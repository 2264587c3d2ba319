"""The ideal device: each path runs on it, and it models what its settings say."""

import os
import unittest
from dataclasses import replace
from pathlib import Path

from comparison import ideal
from comparison.mountd import mount_port
from comparison.setting import Setting, rows_of, run

CALLS = 5000


class Ideal(unittest.TestCase):
    def setUp(self):
        setting = Setting(Path(os.environ["TOOLS_DIR"]).parent, None, None, quick=True)
        self.model = ideal.Model(setting, self.enterContext(mount_port()))

    def row(self, client):
        (row,) = rows_of(run(self.model.command(client, CALLS)))
        self.assertEqual(row["ops"], CALLS)
        return row

    def test_with_windows_each_reply_invalidates_its_key(self):
        for client in ideal.RPCBENCH, ideal.THREADS:
            row = self.row(client)
            counters = row["counters"]
            self.assertEqual((row["device"], row["strategy"], counters["remote_invalidations"],
                              counters["placed_bytes"]), ("ideal", "frwr", CALLS, 4096 * CALLS))

    def test_without_windows_the_baseline_registers_for_each_call(self):
        client = replace(ideal.BASELINE, api="async")
        self.assertEqual(self.row(client)["counters"]["pins"], CALLS)
        self.assertNotEqual(self.row(replace(client, options=""))["strategy"], "frwr")

    def test_libnfs_mounts_and_reads(self):
        self.row(replace(ideal.LIBNFS, libnfs=4))

    def test_the_cost_of_a_callee_is_counted_once_and_in_its_own_object(self):
        profile = ["ob=/bin/a", "fn=main", "3 10", "cob=/lib/b.so", "cfn=f", "calls=2 7", "4 500",
                   "5 1", "ob=/lib/b.so", "fn=f", "7 500", "totals: 511"]
        self.assertEqual(ideal.by_object(profile), {"a": 11, "b.so": 500})
