"""examples/libnfs_many.c, against Linux's NFS server. It runs in the lab's guest."""

import os
import subprocess
import tempfile
from pathlib import Path

from fleet import FleetTest, counts, launch
from tools import path_of, run

PROGRAM = os.environ["MANY"]


class Many(FleetTest):
    def setUp(self):
        super().setUp()
        self.export = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/export")))
        self.export.chmod(0o755)
        self.url = f"nfs://192.0.2.1{self.export}"

    def make(self, sizes):
        """Returns the lines that are to be printed for these files."""
        lines = []
        for name, size in sizes.items():
            data = os.urandom(size)
            (self.export / name).parent.mkdir(parents=True, exist_ok=True)
            (self.export / name).write_bytes(data)
            lines.append(f"{sum(data)} {size} {name}")
        return sorted(lines)

    def calls(self, lines):
        done = self.succeeds(launch(f"--stats --allow-unused -- {path_of(PROGRAM)} -r {self.url}"))
        self.assertEqual(sorted(done.stdout.splitlines()), lines)
        return counts(done)["calls"]

    def test_a_small_file_takes_one_call_however_deep_it_lies(self):
        to_begin = self.calls([])
        lines = self.make({**{f"a/b/c/{size}": size for size in range(1, 301)},
                           "empty": 0, "three blocks": 300_001})
        # One listing each for a and b, and two for c, whose entries take over 32 KiB.
        self.assertEqual(self.calls(lines) - to_begin, 300 + 3 + 4)

    def test_it_stays_in_one_directory_unless_asked_and_goes_on_after_a_failure(self):
        lines = self.make({"public": 5000, "secret": 1, "below/file": 1})
        (self.export / "secret").chmod(0o600)
        (self.export / "link").symlink_to("public")
        done = run(f"{self.url}?uid=1234", PROGRAM)
        self.assertEqual((done.returncode, done.stdout.splitlines(), done.stderr),
                         (1, [line for line in lines if "public" in line],
                          "libnfs_many: /secret: Permission denied\n"))

    def test_a_name_that_is_listed_without_its_handle_is_looked_up(self):
        # Linux's server lists a mount point so. Unexported, it shows what lies beneath.
        lines = self.make({"covered/file": 100})
        before = self.calls(lines)
        subprocess.run(["mount", "-t", "tmpfs", "none", self.export / "covered"], check=True)
        self.addCleanup(subprocess.run, ["umount", "-l", self.export / "covered"], check=True)
        self.assertEqual(self.calls(lines), before + 1)
