"""Our iWARP beside stock libtirpc over TCP, with client and server on one core."""

from statistics import median, quantiles

from . import plot
from .report import Section, at_least, call_text, number, table
from .setting import KIB, MIB, Setting, rows_of, run

# Operation, size, our depth, whether the server has `inplace`, and the ratio to reach.
CASES = [("null", 4 * KIB, 1, True, 1.0), ("null", 4 * KIB, 32, True, None),
         ("read", 4 * KIB, 1, True, None),
         ("read", 64 * KIB, 1, True, 1.0), ("read", 64 * KIB, 1, False, None),
         ("read", MIB, 1, True, 1.0), ("read", MIB, 1, False, None),
         ("write", 4 * KIB, 1, True, None), ("write", 64 * KIB, 1, True, None),
         ("write", MIB, 1, True, 1.0)]


def measure(setting: Setting) -> Section:
    rounds, seconds = (2, 0.005) if setting.quick else (81, 0.05)
    rows, bars = [], []

    def rate(target: str, line: str) -> float:
        command = setting.client(target, f"{line} --seconds {seconds}")
        return float(rows_of(run([*setting.one_core, *command]))[0]["ops_per_s"])

    def pair(line: str, depth: int, in_place: bool) -> tuple[float, float]:
        """Neighbouring bursts meet the same load from whatever else the machine is doing. Each
        pair has a new server, since where a process's pages fall moves its rate by some 2%."""
        with setting.server(options="" if in_place else "noinplace") as server:
            return rate(server.rdma, f"{line} --depth {depth}"), rate(server.tcp, line)

    for op, size, depth, in_place, target in CASES:
        pairs = [pair(f"--op {op} --size {size}", depth, in_place) for _ in range(rounds)]
        low, ratio, high = quantiles([ours / tcp for ours, tcp in pairs], method="inclusive")
        name = call_text(op, size, depth) + ("" if in_place else ", noinplace")
        rows.append((name, *(number(median(side)) for side in zip(*pairs)), f"{ratio:.2f}",
                     f"{low:.2f} to {high:.2f}", at_least(ratio, target)))
        bars.append((name, ratio))
    title = "Our iWARP's rate over that of stock libtirpc on TCP, one core"
    text = table(["Call", "Ours, calls/s", "libtirpc", "Ratio", "Quartiles", "Target"], rows)
    return Section(f"{text}\n\n![{title}](native.svg)", {"native.svg": plot.ratios(title, bars)})
