"""Runs every command of docs/guide.md as it stands there. It runs in the lab's guest."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from fleet import FleetTest
from tools import PATIENCE

SOURCE = Path(__file__).resolve().parents[2]
SECTIONS = {title: blocks
            for title, text in re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)",
                                          (SOURCE / "docs/guide.md").read_text(), re.M | re.S)
            if (blocks := re.findall(r"^```sh\n(.*?)^```", text, re.M | re.S))}


class Guide(FleetTest):
    def setUp(self):
        super().setUp()
        self.export = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/export")))
        (self.folder / "examples").symlink_to(SOURCE / "examples")
        tools = os.environ["TOOLS_DIR"]
        os.environ.update(PATH=f"{tools}:{os.environ['PATH']}", LD_LIBRARY_PATH=f"{tools}/../lib")

    def follow(self, title):
        """What the commands of a section print, run one after another in one shell."""
        script = "".join(SECTIONS[title]).replace("filer/export", f"192.0.2.1{self.export}")
        before = self.received()
        done = self.succeeds(subprocess.run(["bash", "-euo", "pipefail", "-c", script], text=True,
                                            cwd=self.folder, capture_output=True,
                                            timeout=PATIENCE))
        self.assertGreater(self.received(), before)
        self.assertNotIn("falling back", done.stderr)
        return done.stdout

    @staticmethod
    def received():
        """The server's count of RDMA messages."""
        return int(Path("/proc/sys/sunrpc/svc_rdma/rdma_stat_recv").read_text())

    def test_each_section_with_commands_has_a_test(self):
        self.assertEqual(list(SECTIONS), ["Copying a file", "Containers", "Locked memory",
                                          "Small WRITEs", "QEMU", "fio", "A data loader",
                                          "Monitoring"])

    def test_copying_a_file(self):
        data = os.urandom(1_300_001)
        (self.export / "file").write_bytes(data)
        self.assertIn("every byte matched", self.follow("Copying a file"))
        self.assertTrue((self.folder / "copy").read_bytes() == data)

    def test_containers(self):
        (self.export / "marker").touch()
        self.assertRegex(self.follow("Containers"), " marker\n")

    def test_the_formula_for_locked_memory_is_enough(self):
        # Root is exempt from the limit, unless it gives up the capability.
        wrapper = self.folder / "prlimit"
        wrapper.write_text('#!/bin/sh\nexec setpriv --bounding-set=-ipc_lock /usr/bin/prlimit "$@"')
        wrapper.chmod(0o755)
        os.environ["PATH"] = f"{self.folder}:{os.environ['PATH']}"
        self.assertRegex(self.follow("Locked memory"), r'"memory_waits": ?0\b')

    def test_small_writes_need_no_chunk_once_the_server_agrees(self):
        setting = Path("/proc/sys/sunrpc/svc_rdma/max_req_size")
        self.addCleanup(setting.write_text, setting.read_text())
        self.assertRegex(self.follow("Small WRITEs"), r'"calls":100,.*"read_chunks":0\b')

    def test_qemu(self):
        self.assertRegex(self.follow("QEMU"), r"virtio0 .*nfs://.*\(qcow2\)")

    def test_fio(self):
        os.environ["PATH"] = f"{os.environ['XPRTRDMA_TEST_FIO']}:{os.environ['PATH']}"
        self.assertRegex(self.follow("fio"), r"(?s)err= 0.*READ: bw=.*WRITE: bw=")

    def test_prometheus(self):
        self.assertRegex(self.follow("Monitoring"), r"rpcbench \(pid \d+\) to 192.0.2.1")
        self.assertIn('command="rpcbench"', (self.folder / "xprtrdma.prom").read_text())

    def test_a_data_loader(self):
        files = {f"sample {size}": os.urandom(size) for size in [*range(40), 5000, 300_001]}
        files["index.txt"] = "\n".join(files).encode()
        (self.export / "samples" / "folder").mkdir(parents=True)
        for name, data in files.items():
            (self.export / "samples" / name).write_bytes(data)
        lines = [f"{sum(data)} {len(data)} {name}" for name, data in files.items()]
        printed = self.follow("A data loader").splitlines()
        self.assertEqual(sorted(printed[:len(lines)]), sorted(lines))
        self.assertEqual(printed[len(lines):], lines[:-1])

        # The query of a URL says whom to read as.
        (self.export / "samples" / "index.txt").chmod(0o600)
        url = f"nfs://192.0.2.1{self.export}/samples?uid=1234"
        done = subprocess.run([sys.executable, SOURCE / "examples/loader.py", url],
                              capture_output=True, text=True, check=False)
        self.assertRegex(done.stderr, "ACCES")
