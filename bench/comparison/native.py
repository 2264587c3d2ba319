"""Our iWARP beside stock libtirpc over TCP, with client and server on one core.

libtirpc has one call in flight in every row. Our provider runs on TCP itself, so it can win only by
saving system calls or copies, or by batching. A WRITE beyond the inline threshold takes a second
round trip, for the server's RDMA Read, and so loses at 64 KiB.
"""

from statistics import median, quantiles

from .report import Section, call_text, number, table
from .setting import KIB, MIB, Setting, rows_of, run

# Operation, size, our depth, and whether the server has `inplace`.
CASES = [("null", 4 * KIB, 1, True), ("null", 4 * KIB, 32, True), ("read", 4 * KIB, 1, True),
         ("read", 64 * KIB, 1, True), ("read", 64 * KIB, 1, False),
         ("read", MIB, 1, True), ("read", MIB, 1, False),
         ("write", 4 * KIB, 1, True), ("write", 64 * KIB, 1, True), ("write", MIB, 1, True)]


def measure(setting: Setting) -> Section:
    rounds, seconds = (2, 0.005) if setting.quick else (81, 0.05)
    rows = []

    def rate(target: str, line: str) -> float:
        command = setting.client(target, f"{line} --seconds {seconds}")
        return float(rows_of(run([*setting.one_core, *command]))[0]["ops_per_s"])

    def pair(line: str, depth: int, in_place: bool) -> tuple[float, float]:
        """Neighbouring bursts meet the same load from whatever else the machine is doing. Each
        pair has a new server, since where a process's pages fall moves its rate by some 2%."""
        with setting.server(options="" if in_place else "noinplace") as server:
            return rate(server.rdma, f"{line} --depth {depth}"), rate(server.tcp, line)

    for op, size, depth, in_place in CASES:
        pairs = [pair(f"--op {op} --size {size}", depth, in_place) for _ in range(rounds)]
        low, ratio, high = quantiles([ours / tcp for ours, tcp in pairs], method="inclusive")
        name = call_text(op, size, depth) + ("" if in_place else ", noinplace")
        rows.append((name, *(number(median(side)) for side in zip(*pairs)), f"{ratio:.2f}",
                     f"{low:.2f} to {high:.2f}"))
    return Section(table(["Call", "Ours, calls/s", "libtirpc", "Ratio", "Quartiles"], rows))
