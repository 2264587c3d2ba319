"""When a transport writes its figures: what a reader sees, and what a busy job pays."""

import shlex
import signal
import sys
import tempfile

from fleet import FleetTest, counts, launch
from tools import run, wait_until

BURST, EACH_SECOND = 64, 2


class Snapshots(FleetTest):
    def setUp(self):
        super().setUp()
        self.server, self.port, _ = self.serve()

    def program(self, text):
        process = self.start_program("library = load()\ntransport = connect(library)\n" + text,
                                     f"port={self.port}")
        self.assertEqual(process.stdout.readline(), "\n")
        return process

    def replies(self):
        return self.jobs()[0]["counters"]["replies"]

    def test_a_short_job_is_exact_however_often_it_polls(self):
        self.program("""
for _ in range(20):
    call(library, transport, 1)
    for _ in range(50):
        library.xprtrdma_process(transport, 0)
pause()
""")
        self.assertEqual(self.replies(), 20)

    def test_a_busy_job_that_turns_to_other_work_shows_no_unfinished_call(self):
        # A call is always unfinished until the last ends, so every earlier snapshot shows one.
        self.program("""
for _ in range(1000):
    submit(library, transport, 0)
left = 1000
while left:
    left -= library.xprtrdma_process(transport, -1)
pause()
""")
        (job,) = self.jobs()
        self.assertEqual((job["oldest_seconds"], job["counters"]["replies"]), (0, 1000))

    def test_the_timer_shows_the_call_that_a_busy_job_is_left_waiting_for(self):
        process = self.program(f"""
call(library, transport, 1000)
os.kill({self.server.pid}, {signal.SIGSTOP:d})
while open("/proc/{self.server.pid}/stat").read().split()[2] != "T":
    os.sched_yield()
submit(library, transport, 18)
print(flush=True)
for _ in range(20):
    library.xprtrdma_process(transport, -1)
os._exit(1)
""")
        wait_until(lambda: self.jobs()[0].get("oldest_procedure") == "FSSTAT")
        self.assertEqual(self.replies(), 1000)
        # The snapshot does not keep the timer expiring.
        self.assertIsNone(process.poll())

    def test_the_totals_are_exact_after_a_close_and_after_an_exit_without_one(self):
        for ending in "library.xprtrdma_close(transport); os._exit(0)", "sys.exit()":
            text = ("from library_user import *; library = load(); transport = connect(library); "
                    f"call(library, transport, 1000); {ending}")
            done = launch(f"--stats --allow-unused -- {sys.executable} -BSc {shlex.quote(text)} "
                          f"provider=iwarp,port={self.port}")
            self.assertEqual(counts(self.succeeds(done))["replies"], 1000)

    def test_a_busy_job_keeps_to_its_budget_of_writes(self):
        trace = self.enterContext(tempfile.NamedTemporaryFile("r"))
        self.succeeds(run(f"rdma://127.0.0.1:{self.port} --provider iwarp --op null --count 2000 "
                          "-o publish",
                          under=["strace", "-ttt", "-o", trace.name, "-e", "pwrite64"]))
        times = [float(line.split()[0]) for line in trace if "pwrite64" in line]
        # Each write from the budget may be followed by one for falling idle.
        most = 2 * (BURST + EACH_SECOND * (times[-1] - times[0])) + 8
        self.assertTrue(BURST <= len(times) <= most, (len(times), most))
