"""xprtrdma-run as a parent process. Nothing here needs a server."""

import os
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

from tools import PATIENCE, Finished, ToolTest, path_of, run


def launch(line: str) -> Finished:
    return run(line, "xprtrdma-run")


class Launcher(ToolTest):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.enterContext(patch.dict(os.environ, XPRTRDMA_STAT_DIR=str(self.folder)))

    def test_success_without_an_attached_context_is_a_failure(self) -> None:
        self.refuses(launch("--stats -- true"), "nothing was attached.*TCP", 125)
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_the_exit_status_or_the_fatal_signal_is_passed_on(self) -> None:
        self.assertEqual(launch("-- sh -c 'exit 42'").returncode, 42)
        self.assertEqual(launch("sh -c 'kill -USR1 $$'").returncode, -signal.SIGUSR1)
        ignoring = run("-- sh -c 'exit 42'", "xprtrdma-run", ["env", "--ignore-signal=CHLD"])
        self.assertEqual(ignoring.returncode, 42)

    def test_words_reach_the_program_as_they_are(self) -> None:
        for start in "--strategy FMR -o 'inline=4KiB, ' -o soft --", "":
            done = launch(f"{start} printf '%s|' '[a,b]' '' --stats -o 'c d' -- --help")
            self.assertEqual(done.stdout, "[a,b]||--stats|-o|c d|--|--help|", done.stderr)

    def start_waiting(self) -> subprocess.Popen[str]:
        script = "trap \"exit 7\" TERM INT HUP; echo ready; for i in $(seq 999); do sleep 0.05; done"
        process = self.start(f"-- env --default-signal sh -c '{script}'", "xprtrdma-run")
        assert process.stdout is not None
        self.assertEqual(process.stdout.readline(), "ready\n")
        return process

    def test_signals_reach_the_program(self) -> None:
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGHUP:
            process = self.start_waiting()
            process.send_signal(number)
            self.assertEqual(process.wait(PATIENCE), 7)

    def test_the_program_does_not_outlive_a_killed_launcher(self) -> None:
        process = self.start_waiting()
        process.kill()
        # The pipe ends only when the program has.
        process.communicate(timeout=30)

    def test_mistakes_are_refused_before_the_program_runs(self) -> None:
        self.refuses(launch("-o colour=red -- echo ran"), "unknown option 'colour=red'", 125)
        self.refuses(launch("--strategy fast -- echo ran"), "auto, frwr, fmr, prereg or bounce", 125)
        self.refuses(launch("--mount-port 0 -- echo ran"), "--mount-port", 125)
        self.refuses(launch("--fast -- echo ran"), "unknown option --fast", 125)
        self.refuses(launch("--stats --"), "no program", 125)
        self.refuses(launch("-- /no/such"), "cannot run /no/such: No such file", 127)
        self.refuses(launch("-- /dev/null"), "Permission denied", 126)

    def test_control_characters_in_the_users_words_are_escaped(self) -> None:
        word, shown = "'a\x1b[2J\nb'", r"a\\u001b\[2J\\u000ab"
        self.refuses(launch(f"-o {word} -- true"), shown, 125)
        self.refuses(launch(f"--mount-port {word} -- true"), shown, 125)
        self.refuses(launch(f"-- {word}"), shown, 127)

    def test_a_launcher_without_its_library_does_not_run_the_program(self) -> None:
        (self.folder / "bin").mkdir()
        shutil.copy(path_of("xprtrdma-run"), self.folder / "bin")
        os.environ["TOOLS_DIR"] = str(self.folder / "bin")
        self.refuses(launch("-- echo ran"), "cannot read .*preload", 125)
