"""Our iWARP beside stock libtirpc over TCP, with client and server on one core."""

from statistics import median, quantiles

from . import plot
from .report import Section, at_least, call_text, number, table
from .setting import KIB, MIB, Setting, rows_of, run

# Operation, size, our depth, and the ratio to reach. libtirpc has one call in flight.
CASES = [("null", 4 * KIB, 1, 1.0), ("null", 4 * KIB, 32, 8.0),
         ("read", 4 * KIB, 1, None), ("read", 64 * KIB, 1, 1.0), ("read", MIB, 1, 1.0),
         ("write", 4 * KIB, 1, None), ("write", 64 * KIB, 1, 1.0), ("write", MIB, 1, 1.0)]


def measure(setting: Setting) -> Section:
    rounds, seconds = (2, 0.005) if setting.quick else (41, 0.05)
    rows, bars = [], []
    with setting.server() as server:
        def rate(target: str, line: str) -> float:
            command = setting.client(target, f"{line} --seconds {seconds}")
            return float(rows_of(run([*setting.one_core, *command]))[0]["ops_per_s"])

        for op, size, depth, target in CASES:
            line = f"--op {op} --size {size}"
            # Neighbouring bursts meet the same load from whatever else the machine is doing.
            pairs = [(rate(server.rdma, f"{line} --depth {depth}"), rate(server.tcp, line))
                     for _ in range(rounds)]
            low, ratio, high = quantiles([ours / tcp for ours, tcp in pairs], method="inclusive")
            name = call_text(op, size, depth)
            rows.append((name, *(number(median(side)) for side in zip(*pairs)), f"{ratio:.2f}",
                         f"{low:.2f} to {high:.2f}", at_least(ratio, target)))
            bars.append((name, ratio))
    title = "Our iWARP's rate over that of stock libtirpc on TCP, one core"
    text = table(["Call", "Ours, calls/s", "libtirpc", "Ratio", "Quartiles", "Target"], rows)
    return Section(f"{text}\n\n![{title}](native.svg)", {"native.svg": plot.ratios(title, bars)})
