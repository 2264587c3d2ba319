"""What stock libnfs costs over this library, apart from time."""

import re
from collections import Counter
from collections.abc import Callable

from . import paths
from .report import Section, at_most, table
from .setting import FRESH_PROCESS, KIB, MIB, Command, Row, Setting, measured, rows_of

MOST_SYSTEM_CALLS = 7


def _system_calls(setting: Setting, command: Callable[[int], Command]) -> float:
    """For each 4 KiB READ at depth 1, on the busiest thread. A shorter run is subtracted. Reading
    the clock is left out, since only an emulated machine makes a system call of that."""
    def total(calls: int) -> int:
        trace = setting.beside_device(["strace", "-f", "-o", "/dev/stdout", *command(calls)])
        threads = re.findall(r"^(\d+) +(?!clock_gettime|gettimeofday)\w+\(", trace, re.MULTILINE)
        return max(Counter(threads).values())

    return round(measured("system calls", total(768) - total(256)) / 512, 1)


def _of_fio(setting: Setting, name: str) -> float:
    return _system_calls(setting, lambda calls: [
        *paths.launcher(setting), setting.fio, "--thread", f"--filename={name}",
        *paths.fio_engine(setting), "--gtod_reduce=1", "--disk_util=0", "--name=job", "--rw=read",
        "--bs=4k", f"--size={calls * 4}k"])


def _of_version(setting: Setting, version: int, name: str) -> list[tuple[str, str, str]]:
    def move(op: str, blocks: int, options: str = "strategy=auto") -> Row:
        command = [*FRESH_PROCESS, setting.tool(f"libnfs{version}_rate"), op,
                   f"{setting.target.rstrip('/')}/{name}", blocks, 1, options]
        return rows_of(setting.beside_device(command))[0]

    few = max(1, setting.calls(MIB) // 4)
    write, short, read = move("write", few), move("read", few), move("read", 10 * few)
    tcp = move("read", 10 * few, "tcp")
    copied = max(run["copied_bytes"] / run["bytes"] for run in (read, write))
    threads = max(read["threads"], write["threads"]) - tcp["threads"]
    growth = read["peak_kib"] / short["peak_kib"]
    system_calls = _system_calls(setting, lambda calls: paths.libnfs_command(
        setting, version, name, ("read", 4 * KIB, 1), calls))
    return [
        ("System calls for a 4 KiB READ at depth 1", f"{system_calls:.1f}",
         at_most(system_calls, MOST_SYSTEM_CALLS)),
        ("1 MiB READs, over stock libnfs on TCP",
         f"{read['bytes_per_s'] / tcp['bytes_per_s']:.3f}", ""),
        ("Payload that we copy, reading or writing 1 MiB", f"{copied:.2%}",
         at_most(100 * copied, 1, "%")),
        ("Threads that we add", str(threads), at_most(threads, 0)),
        ("Peak memory for 10 times the data", f"{growth:.2f}", at_most(round(growth, 2), 1.0)),
    ]


def measure(setting: Setting) -> Section:
    if not setting.in_lab and not setting.mount:
        return Section("libnfs was not measured; give --mount, through which its file is removed.")
    setting.tool("libnfs4_rate")
    with setting.scratch_name() as name:
        columns = {version: _of_version(setting, version, name)
                   for version in (4, 6) if paths.has_libnfs(setting, version)}
        of_fio = _of_fio(setting, name) if paths.has_fio_engine(setting) else None

    headings = [word for version in columns for word in (f"libnfs {version}", "Target")]
    text = table(["Measure", *headings], [[rows[0][0], *(cell for row in rows for cell in row[1:])]
                                          for rows in zip(*columns.values())])
    if of_fio:
        text += (f"\n\nUnder fio's `nfs` engine, that READ takes {of_fio:.1f} system calls "
                 f"({at_most(of_fio, MOST_SYSTEM_CALLS)}).")
    if 6 not in columns:
        text += "\n\nlibnfs 6 was not measured; `ctest -R libnfs.6.build` builds its program."
    return Section(text)
