"""Where the programs under measurement run, and how."""

import json
import os
import secrets
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[2]
SCRIPTS = Path(__file__).resolve().parent
LAB = CHECKOUT / "tests/lab/lab"
LAB_TARGET = "nfs://192.0.2.1/export"
KIB = 1024
MIB = 1024 * KIB

# For a steady peak of memory. Without address randomisation, the same pages of each library are
# resident in every run.
FRESH_PROCESS = ["setarch", "-R"]

Row = dict[str, Any]
Command = Sequence[object]
# Operation, size and depth.
Case = tuple[str, int, int]


@dataclass
class Result:
    """Calls a second, and the client's processor seconds for each if those are known."""

    rate: float
    cpu: float | None

    @staticmethod
    def of(row: Row) -> "Result":
        cpu = row["cpu_seconds"] / row["ops"] if "cpu_seconds" in row else None
        return Result(row["ops_per_s"], cpu)


class Failure(Exception):
    """One sentence for the user."""


def run(command: Command) -> str:
    words = [str(word) for word in command]
    try:
        done = subprocess.run(words, capture_output=True, text=True, errors="replace", check=False)
    except FileNotFoundError:
        raise Failure(f"cannot find {words[0]}; run scripts/setup") from None
    if done.returncode != 0:
        raise Failure(f"{' '.join(words)} failed: {done.stderr.strip() or done.stdout.strip()}")
    return done.stdout


def measured(what: str, value: float) -> float:
    """For a figure that cannot truly be 0, which would otherwise meet any upper limit."""
    if value <= 0:
        raise Failure(f"could not measure the {what}: it came to {value}")
    return value


def rows_of(output: str) -> list[Row]:
    return [json.loads(line) for line in output.splitlines()]


@dataclass
class Server:
    process: subprocess.Popen[str]
    rdma: str
    tcp: str


class Setting(ExitStack):
    """Boots the counted guest when that is first needed, and stops it unless it was up before."""

    def __init__(self, build: Path, target: str | None, mount: Path | None, quick: bool) -> None:
        super().__init__()
        self.build = build
        self.in_lab = target is None
        self.target = target or LAB_TARGET
        self.mount = mount
        self.quick = quick
        self.one_core: Command = ["taskset", "-c", max(os.sched_getaffinity(0))]
        self._booted = False

    def tool(self, name: str) -> Path:
        path = self.build / "bin" / name
        if not path.exists():
            raise Failure(f"cannot find {path}; build the project, or give --build")
        return path

    @cached_property
    def fio(self) -> str:
        """In the lab it is Debian 13's, which has the nfs engine."""
        if not self.in_lab:
            return "fio"
        folder = run([CHECKOUT / "tests/tools/with-fio", "printenv", "XPRTRDMA_TEST_FIO"])
        return f"{folder.strip()}/fio"

    @contextmanager
    def scratch_name(self) -> Iterator[str]:
        """For a file in the export, which is then removed. Needs the lab, or --mount."""
        name = f"compare-{secrets.token_hex(8)}"
        try:
            yield name
        finally:
            self.beside_device(["rm", "-f", "--", (self.mount or Path("/export")) / name])

    def beside_device(self, command: Command) -> str:
        """Runs a command where the RDMA device is."""
        if not self.in_lab:
            return run(command)
        if not self._booted:
            self._booted = True
            try:
                run([LAB, "env", "--clock", "counted"])
            except Failure:
                self.callback(run, [LAB, "down", "--clock", "counted"])
                run([LAB, "up", "--clock", "counted"])
        return run([LAB, "run", "--clock", "counted", "--", *command])

    def calls(self, size: int) -> int:
        """How many make one measurement beside the device. The counted clock needs few."""
        size = max(size, 4 * KIB)
        count = max(16, 8 * MIB // size) if self.in_lab else min(100_000, 4096 * MIB // size)
        return count // 8 if self.quick else count

    @contextmanager
    def server(self, listen: str = "127.0.0.1:0", options: str = "") -> Iterator[Server]:
        """rpcbench serve on iWARP, on the core of one_core."""
        command = [*self.one_core, self.tool("rpcbench"), "serve", "--provider", "iwarp",
                   "--listen", listen, "-o", f"maxpayload=4m,{options}"]
        words = list(map(str, command))
        with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as process:
            try:
                assert process.stdout
                rdma, tcp = (process.stdout.readline().strip() for _ in range(2))
                if not tcp:
                    raise Failure("rpcbench serve did not start")
                yield Server(process, rdma, tcp)
            finally:
                process.kill()

    def client(self, target: str, line: str) -> Command:
        """rpcbench against that server; over RDMA, with frwr."""
        rdma = ["--provider", "iwarp", "--strategy", "frwr"] if target.startswith("rdma") else []
        return [self.tool("rpcbench"), target, *rdma, "--json", *line.split()]
