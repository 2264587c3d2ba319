"""The client's user-space instructions on iWARP, and its peak of memory."""

import re
import tempfile

from .report import Section, table
from .setting import FRESH_PROCESS, KIB, Server, Setting, measured, rows_of, run


def per_call(setting: Setting, target: str, line: str, count: int) -> float:
    """Subtracting a shorter run leaves out the start, the warm-up and the end."""
    def total(calls: int) -> int:
        with tempfile.NamedTemporaryFile("r") as profile:
            run([*setting.one_core, "valgrind", "--tool=callgrind",
                 f"--callgrind-out-file={profile.name}",
                 *setting.client(target, f"{line} --count {calls}")])
            return int(re.findall(r"^totals: (\d+)", profile.read(), re.MULTILINE)[0])

    count = count // 8 if setting.quick else count
    return measured("instructions", total(3 * count) - total(count)) / (2 * count)


def under_lock(setting: Setting, target: str, line: str, count: int) -> float:
    """The user-space instructions of one clnt_call that run with the CLIENT's lock held."""
    def total(calls: int) -> int:
        output = run([
            "env", f"LD_PRELOAD={setting.build}/lib/liblock_toggle.so", "valgrind", "--log-fd=1",
            "--tool=callgrind", "--collect-atstart=no", "--callgrind-out-file=/dev/null",
            setting.tool("rpcbench"), target, "--api", "tirpc", *line.split(), "--count", calls])
        return sum(map(int, re.findall(r"Collected : (\d+)", output)))

    return measured("instructions under the lock", total(3 * count) - total(count)) / (2 * count)


def instructions(setting: Setting) -> Section:
    with setting.server() as server:
        null, tirpc, published, read, write = (
            per_call(setting, server.rdma, line, 2048)
            for line in ("--op null", "--op null --api tirpc", "--op null -o publish",
                         "--op read --size 64k", "--op write --size 64k"))
        stock = per_call(setting, server.tcp, "--op null", 2048)
    rows = [("NULL", null), ("READ 64 KiB", read), ("WRITE 64 KiB", write),
            ("NULL: what `--api tirpc` adds", tirpc - null),
            ("NULL: what `publish` adds", published - null),
            ("NULL by stock libtirpc over TCP", stock)]
    return Section(table(["Call", "Instructions"], [
        (name, f"{value:,.0f}") for name, value in rows]))


def peak_kib(setting: Setting, server: Server, calls: int) -> float:
    command = setting.client(server.rdma, f"--size 4k --depth 16 --count {calls}")
    (row,) = rows_of(run([*FRESH_PROCESS, *command]))
    return measured("peak of memory", row["peak_rss_bytes"]) / KIB
