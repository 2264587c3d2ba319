"""What the tests of xprtrdma-run and xprtrdma-stat share."""

import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from tools import ToolTest, run


def launch(line, under=()):
    return run(line, "xprtrdma-run", under)


def stat(line=""):
    return run(line, "xprtrdma-stat")


def counts(done):
    """What --stats has printed."""
    return {name: int(count)
            for name, count in re.findall(r"^xprtrdma-run: (\w+)=(\d+)$", done.stderr, re.M)}


class FleetTest(ToolTest):
    """Each test has a folder of its own in the place of /dev/shm."""

    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder.chmod(0o1777)
        self.enterContext(patch.dict(os.environ, XPRTRDMA_STAT_DIR=str(self.folder)))

    def serve(self):
        """Starts rpcbench's server. Returns it, and its ports for RDMA and TCP."""
        server = self.start("serve --provider iwarp --listen 127.0.0.1:0")
        ports = {}
        while len(ports) < 2:
            line = server.stdout.readline()
            self.assertTrue(line)
            ports.update(re.findall(r"(rdma|tcp)://127.0.0.1:(\d+)", line))
        return server, ports["rdma"], ports["tcp"]

    def start_program(self, text, options):
        """Starts Python code that has the functions of library_user.py, and that publishes."""
        process = self.enterContext(subprocess.Popen(
            [sys.executable, "-BSc", "from library_user import *\n" + text,
             f"provider=iwarp,publish,{options}"],
            text=True, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
        self.addCleanup(process.kill)
        return process

    def unshare(self, *flags):
        """The start of a command that has these namespaces of its own."""
        command = ["unshare", "--map-root-user", *flags]
        if subprocess.run([*command, "true"], check=False).returncode != 0:
            self.skipTest("this user may not make namespaces")
        return command

    def jobs(self, line=""):
        return json.loads(self.succeeds(stat(f"--json {line}")).stdout)["jobs"]
