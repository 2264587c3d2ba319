"""xprtrdma-run as the first process of a container: signals, orphans, and its command line."""

import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path

from fleet import FleetTest, launch
from tools import PATIENCE, wait_until

# Real-time signals queue, so two can never be taken for one. The lower number is delivered first.
COUNTED, LAST = signal.SIGRTMIN + 1, signal.SIGRTMIN + 2
COUNTER = f"""
import os, signal, sys
signal.pthread_sigmask(signal.SIG_BLOCK, [{COUNTED}, {LAST}])
if sys.argv[1:]:
    os.setsid()
print("ready", flush=True)
count = 0
while signal.sigwaitinfo([{COUNTED}, {LAST}]).si_signo != {LAST}:
    count += 1
print(count)
"""


def children(pid):
    return [status.parent.name for status in Path("/proc").glob("[0-9]*/status")
            if f"\nPPid:\t{pid}\n" in read_or_nothing(status)]


def read_or_nothing(path):
    try:
        return path.read_text(errors="replace")
    except OSError:
        return ""


class Signals(FleetTest):
    def received(self, send, argument=""):
        launcher = self.start(
            f"--allow-unused -- {sys.executable} -S -c {shlex.quote(COUNTER)} {argument}",
            "xprtrdma-run", start_new_session=True)
        self.assertEqual(launcher.stdout.readline(), "ready\n")
        send(launcher.pid)
        os.kill(launcher.pid, LAST)
        return int(launcher.communicate(timeout=PATIENCE)[0])

    def test_each_signal_arrives_once_whether_sent_to_the_group_or_the_launcher(self):
        def both_ways(pid):
            for _ in range(20):
                os.killpg(pid, COUNTED)
            for _ in range(3):
                os.kill(pid, COUNTED)

        self.assertEqual(self.received(both_ways), 23)

    def test_a_program_that_has_left_the_group_still_gets_its_signals(self):
        self.assertEqual(self.received(lambda pid: os.killpg(pid, COUNTED), "setsid"), 1)

    def test_a_stopped_group_whose_launcher_alone_is_continued_goes_on(self):
        def stop_and_continue(pid):
            os.killpg(pid, signal.SIGSTOP)
            os.waitpid(pid, os.WUNTRACED)
            os.kill(pid, signal.SIGCONT)
            os.kill(pid, COUNTED)

        self.assertEqual(self.received(stop_and_continue), 1)


class Processes(FleetTest):
    def test_orphans_are_reaped(self):
        launcher = self.start("--allow-unused -- sh -c '(sh -c \"echo \\$$; read x <&3\" &) 3<&0; "
                              "exec sleep 120'", "xprtrdma-run", stdin=subprocess.PIPE)
        orphan = launcher.stdout.readline().strip()
        wait_until(lambda: orphan in children(launcher.pid))
        launcher.stdin.close()
        wait_until(lambda: not Path("/proc", orphan).exists())
        self.assertIsNone(launcher.poll())

    def test_allow_unused_turns_off_status_125(self):
        done = self.succeeds(launch("--allow-unused --server filer=proto=tcp -- true"))
        self.assertEqual(done.stderr, "")
        self.refuses(launch("-- true"), "use --allow-unused", 125)

    def test_the_folder_of_a_killed_launcher_is_removed_by_the_next(self):
        launcher = self.start("-- sh -c 'echo; exec sleep 120'", "xprtrdma-run")
        launcher.stdout.readline()
        self.succeeds(launch("--allow-unused -- true"))
        self.assertEqual(len(list(self.folder.iterdir())), 1)
        launcher.kill()
        launcher.communicate(timeout=PATIENCE)
        self.succeeds(launch("--allow-unused -- true"))
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_mistakes_are_refused_before_the_program_runs(self):
        for words, error in (("--server filer", "takes HOST=OPTIONS"),
                             ("--server =soft", "takes HOST=OPTIONS"),
                             ("--server filer:2049=soft", "without a port"),
                             ("--server filer=colour=red", "unknown option 'colour=red'"),
                             ("--program 12x", "takes a number"),
                             ("--program 7=slots=0", "slots takes"),
                             ("--program 100005", "MOUNT always stay on TCP"),
                             ("--stats -o nopublish", "leave out nopublish")):
            self.refuses(launch(f"{words} -- echo ran"), error, 125)
        os.environ["XPRTRDMA_STAT_DIR"] = str(self.folder / "missing")
        self.refuses(launch("-- echo ran"), "may write to in XPRTRDMA_STAT_DIR", 125)
