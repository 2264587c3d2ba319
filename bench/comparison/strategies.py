"""What each strategy costs the client for a small READ."""

from .nfs import strategies
from .report import Section, at_most, call_text, number, table
from .setting import KIB, Setting, rows_of

SIZE = 4 * KIB


def measure(setting: Setting) -> Section:
    rows = rows_of(setting.beside_device([
        setting.tool("rpcbench"), setting.target, "--op", "read", "--size", SIZE, "--depth", "1,16",
        "--strategy", ",".join([*strategies(setting), "prereg"]), "--memory", "registered,plain",
        "--count", 8 * setting.calls(SIZE), "--json"]))
    cost = {(row["depth"], row["memory"], row["strategy"]): 1e9 * row["cpu_seconds"] / row["ops"]
            for row in rows}

    lines = []
    for row in rows:
        depth, memory, strategy = row["depth"], row["memory"], row["strategy"]
        of_frwr = cost.get((depth, memory, "frwr"))
        target = round(of_frwr) if of_frwr and strategy == "prereg" and depth > 1 else None
        ours = cost[depth, memory, strategy]
        lines.append((call_text("read", SIZE, depth), f"`{strategy}`", memory,
                      number(row["ops_per_s"]), f"{row['counters']['pins'] / row['ops']:.2f}",
                      number(ours), at_most(ours, target)))
    unit = "instructions" if setting.in_lab else "nanoseconds"
    return Section(table(["Call", "Strategy", "Memory", "Calls/s", "Registrations a call",
                          f"Client's {unit} a call", "Target"], lines))
