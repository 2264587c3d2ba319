"""1 MiB transfers through stock libnfs, over this library and over its own TCP."""

import secrets
from pathlib import Path

from . import kernel
from .report import Section, at_least, at_most, number, table
from .setting import FRESH_PROCESS, MIB, Row, Setting, rows_of


def _measure_version(setting: Setting, program: Path, url: str,
                     kernels: float) -> list[tuple[str, str, str]]:
    def move(op: str, blocks: int, options: str = "strategy=auto") -> Row:
        command = [*FRESH_PROCESS, program, op, url, blocks, 1, options]
        return rows_of(setting.beside_device(command))[0]

    few = max(1, setting.calls(MIB) // 4)
    write, short, read = move("write", few), move("read", few), move("read", 10 * few)
    tcp = move("read", 10 * few, "tcp")
    rate = read["bytes_per_s"] / MIB
    copied = max(run["copied_bytes"] / run["bytes"] for run in (read, write))
    threads = max(read["threads"], write["threads"]) - tcp["threads"]
    growth = read["peak_kib"] / short["peak_kib"]
    return [
        ("1 MiB reads a second", number(rate), ""),
        ("Over the kernel's client on RDMA", f"{rate / kernels:.3f}",
         at_least(rate / kernels, 0.97)),
        ("Over stock libnfs on TCP", f"{read['bytes_per_s'] / tcp['bytes_per_s']:.3f}", ""),
        ("Payload that we copy, reading or writing", f"{copied:.2%}",
         at_most(100 * copied, 1, "%")),
        ("Threads that we add", str(threads), at_most(threads, 0)),
        ("Peak memory for 10 times the data", f"{growth:.2f}", at_most(round(growth, 2), 1.0)),
    ]


def measure(setting: Setting) -> Section:
    export = Path("/export") if setting.in_lab else setting.mount
    if not export:
        return Section("libnfs was not measured; give --mount, through which its file is removed.")
    programs = {4: setting.tool("libnfs4_rate"), 6: setting.build / "bin/libnfs6_rate"}
    case = ("read", MIB, 1)
    kernels = kernel.rates(setting, "rdma", [case])[case]
    name = f"compare-{secrets.token_hex(8)}"
    url = f"{setting.target.rstrip('/')}/{name}"
    try:
        columns = {version: _measure_version(setting, program, url, kernels)
                   for version, program in programs.items() if program.exists()}
    finally:
        setting.beside_device(["rm", "-f", "--", export / name])

    headings = [word for version in columns for word in (f"libnfs {version}", "Target")]
    text = table(["Measure", *headings], [[rows[0][0], *(cell for row in rows for cell in row[1:])]
                                          for rows in zip(*columns.values())])
    if 6 not in columns:
        text += "\n\nlibnfs 6 was not measured; `ctest -R libnfs.6.build` builds its program."
    return Section(text)
