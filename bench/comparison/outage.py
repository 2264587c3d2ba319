"""How soon READs resume after the server's return, and what waiting for it costs.

The client's run is due to end while the server is away, so it prints its row at the first reply
after that.
"""

import subprocess
import time
from pathlib import Path

from .report import Section, at_most, table
from .setting import SCRIPTS, Failure, Setting, measured, rows_of

# In seconds. They end at different points between two attempts to connect.
ABSENCES = [1.0, 2.3, 3.7, 5.1]

# Seconds to resume, and the share of a core used while waiting.
Outcome = tuple[float, float]


def _processor_seconds(pid: int) -> float:
    nanoseconds = int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])
    return measured("processor time", nanoseconds) / 1e9


def _native(setting: Setting, absence: float) -> Outcome:
    with setting.server() as server:
        command = list(map(str, setting.client(server.rdma, "--depth 32 --seconds 1")))
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
            try:
                assert client.stdout
                time.sleep(0.5)
                server.process.kill()
                server.process.wait()
                before = _processor_seconds(client.pid)
                time.sleep(absence)
                used = _processor_seconds(client.pid) - before
                with setting.server(server.rdma.removeprefix("rdma://")):
                    returned = time.monotonic()
                    row = client.stdout.readline()
                    delay = time.monotonic() - returned
            finally:
                client.kill()
    _require_outage(row, absence)
    return delay, used / absence


def _nfsd(setting: Setting, absence: float) -> Outcome:
    output = setting.beside_device([SCRIPTS / "restart-nfsd", absence, setting.tool("rpcbench"),
                                    setting.target, "--depth", 32, "--seconds", 1, "--json"])
    row, times = output.splitlines()
    _require_outage(row, absence)
    delay_us, used_ns = map(int, times.split())
    return delay_us / 1e6, used_ns / 1e9 / absence


def _require_outage(output: str, absence: float) -> None:
    if not any(row["errors"] == 0 and row["max_gap_us"] >= absence * 1e6
               for row in rows_of(output)):
        raise Failure("the client did not ride through the outage")


def measure(setting: Setting) -> Section:
    rows = []
    for name, once in (("`rpcbench serve`, iWARP", _native), ("nfsd, rxe, counted clock", _nfsd)):
        outcomes = [once(setting, absence) for absence in ABSENCES[:1 if setting.quick else None]]
        delay, share = (max(column) for column in zip(*outcomes))
        rows.append((name, f"{delay:.2f} s", at_most(delay, 1, " s"),
                     f"{share:.2%}", at_most(100 * share, 1, "%")))
    return Section(table(["Server", "Resumes after", "Target", "Share of a core", "Target"], rows))
