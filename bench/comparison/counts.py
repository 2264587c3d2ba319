"""The client's user-space instructions on iWARP, and how they and its memory grow."""

import re
import tempfile

from .report import Section, at_most, table
from .setting import FRESH_PROCESS, KIB, MIB, Server, Setting, measured, rows_of, run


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


def instructions(setting: Setting) -> Section:
    with setting.server() as server:
        null, tirpc, published, read, write = (
            per_call(setting, server.rdma, line, 2048)
            for line in ("--op null", "--op null --api tirpc", "--op null -o publish",
                         "--op read --size 64k", "--op write --size 64k"))
        stock = per_call(setting, server.tcp, "--op null", 2048)
    rows = [("NULL", null, None), ("READ 64 KiB", read, 5000), ("WRITE 64 KiB", write, None),
            ("NULL: what `--api tirpc` adds", tirpc - null, 1200),
            ("NULL: what `publish` adds", published - null, 150),
            ("NULL by stock libtirpc over TCP", stock, None)]
    return Section(table(["Call", "Instructions", "Target"], [
        (name, f"{value:,.0f}", at_most(value, most)) for name, value, most in rows]))


def peak_kib(setting: Setting, server: Server, calls: int) -> float:
    command = setting.client(server.rdma, f"--size 4k --depth 16 --count {calls}")
    (row,) = rows_of(run([*FRESH_PROCESS, *command]))
    return measured("peak of memory", row["peak_rss_bytes"]) / KIB


def growth(setting: Setting) -> Section:
    with setting.server() as server:
        def by_depth(line: str) -> list[float]:
            return [per_call(setting, server.rdma, f"{line} --depth {depth}", 4096)
                    for depth in (8, 128)]

        def by_size(op: str) -> list[float]:
            return [per_call(setting, server.rdma, f"--op {op} --size {size}", 128 * MIB // size)
                    * KIB / size for size in (256 * KIB, 4 * MIB)]

        calls = 2000 if setting.quick else 20_000
        rows = [("Instructions per NULL, depth 8 and 128", by_depth("--op null"), 1.0),
                ("Instructions per 4 KiB READ, depth 8 and 128", by_depth("--size 4k"), 1.0),
                ("Instructions per KiB read, 256 KiB and 4 MiB", by_size("read"), 1.0),
                ("Instructions per KiB written, 256 KiB and 4 MiB", by_size("write"), 1.0),
                (f"Peak resident KiB, {calls:,} and {10 * calls:,} READs",
                 [peak_kib(setting, server, count) for count in (calls, 10 * calls)], 1.0)]
    return Section(table(["Measure", "Small", "Large", "Ratio", "Target"], [
        (name, f"{small:,.0f}", f"{large:,.0f}", f"{large / small:.2f}",
         at_most(round(large / small, 2), most)) for name, (small, large), most in rows]))
