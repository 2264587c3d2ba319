"""The lab's server, as tests/nfsd/run describes it in the environment."""

import os
import re
import shlex
import subprocess
import tempfile
import uuid
from pathlib import Path

from tools import Finished, ToolTest, run


def setting(name: str) -> str:
    return os.environ[f"XPRTRDMA_TEST_{name}"]


def on_server(*command: str) -> str:
    lab = [] if setting("LOCAL") == "yes" else [os.environ["LAB"], "run", "--"]
    return subprocess.run([*lab, *command], check=True, stdout=subprocess.PIPE, text=True).stdout


def counts(text: str) -> dict[str, int]:
    return {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", text)}


def options() -> str:
    return f"{setting('OPTIONS')},addr={setting('SERVER')}"


class NfsdTest(ToolTest):
    """Each test has a folder of its own here, and one on the server."""

    def setUp(self) -> None:
        self.here = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.name = f"libnfs-{uuid.uuid4()}"
        self.there = f"{setting('EXPORT')}/{self.name}"
        self.url = f"nfs://{setting('TCP_HOST')}{self.there}"
        on_server("mkdir", self.there)
        self.addCleanup(on_server, "rm", "-r", self.there)

    def launch(self, command: str, more: str = "") -> Finished:
        return run(f"--stats --mount-port {setting('MOUNT_PORT')} -o {shlex.quote(options())} "
                   f"{more} -- {command}", "xprtrdma-run")
