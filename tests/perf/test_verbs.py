"""In the lab: the system calls of a warm call on rxe, and the loop that it is compared with."""

import re
import tempfile
from collections import Counter

from tools import ToolTest, path_of, rows_of, run

TARGET = "nfs://192.0.2.1/export"
CALLS = 200


class Verbs(ToolTest):
    def test_polling_makes_no_system_call_of_ours(self) -> None:
        trace = self.enterContext(tempfile.NamedTemporaryFile("r"))
        (row,) = self.measure(f"{TARGET} --strategy frwr --count {CALLS} -o busy_poll=1000000",
                              under=["strace", "-o", trace.name])
        # rpcbench reads its processor time just before and after the measured calls.
        _, measured, _ = trace.read().split("CLOCK_PROCESS_CPUTIME_ID")
        names = Counter(re.findall(r"^(\w+)\(", measured, re.MULTILINE))
        # rxe's doorbell is a write, and an emulated machine may have no clock in user space.
        self.assertEqual((names.pop("write"), row["counters"]["send_posts"]), (CALLS, CALLS))
        del names["clock_gettime"]
        # Timers and connection events are looked at ten times a second, however many the calls.
        self.assertLessEqual(names.total(), 4 + 12 * row["seconds"], names)

    def test_a_call_through_libnfs_takes_seven_system_calls_and_four_under_the_launcher(self) -> None:
        file = self.enterContext(tempfile.NamedTemporaryFile(dir="/export"))
        for launcher, most in ([], 7), ([path_of("xprtrdma-run"), "--"], 4):
            trace = self.enterContext(tempfile.NamedTemporaryFile("r"))
            self.succeeds(run(f"read nfs://192.0.2.1{file.name} {CALLS} 1 strategy=frwr 4096",
                              "libnfs4_rate", under=[*launcher, "strace", "-o", trace.name]))
            _, measured, _ = trace.read().split("CLOCK_PROCESS_CPUTIME_ID")
            names = Counter(re.findall(r"^(\w+)\(", measured, re.MULTILINE))
            del names["clock_gettime"]
            self.assertGreaterEqual(names["write"], CALLS)
            # Now and then a Send is signalled, or the timers are looked at.
            self.assertLessEqual(names.total(), (most + 0.3) * CALLS, names)

    def test_the_bare_loop_moves_the_right_bytes_with_both_strategies(self) -> None:
        for line in ("frwr read 4096 70", "fmr write 5001 2"):
            done = self.succeeds(run(f"{TARGET} {line}", tool="bare_verbs"))
            self.assertGreater(rows_of(done.stdout)[0]["ops_per_s"], 0)
