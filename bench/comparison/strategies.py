"""What each strategy costs the client for a small READ."""

from .nfs import strategies
from .report import Section, call_text, number, table
from .setting import KIB, Setting, rows_of

SIZE = 4 * KIB


def measure(setting: Setting) -> Section:
    rows = rows_of(setting.beside_device([
        setting.tool("rpcbench"), setting.target, "--op", "read", "--size", SIZE, "--depth", "1,16",
        "--strategy", ",".join(strategies(setting)), "--memory", "registered,plain",
        "--count", 8 * setting.calls(SIZE), "--json"]))
    cost = {(row["strategy"], row["memory"], row["depth"]):
            number(1e9 * row["cpu_seconds"] / row["ops"]) for row in rows}
    unit = f"Client's {'instructions' if setting.in_lab else 'nanoseconds'} a call"
    text = table(["Call", "Strategy", "Memory", "Calls/s", "Registrations a call", unit], [
        (call_text("read", SIZE, row["depth"]), f"`{row['strategy']}`", row["memory"],
         number(row["ops_per_s"]), f"{row['counters']['pins'] / row['ops']:.2f}",
         cost[row["strategy"], row["memory"], row["depth"]]) for row in rows])
    return Section(text, table([unit, "Registered memory", "Plain memory"], [
        (f"`{strategy}`", cost[strategy, "registered", 16], cost[strategy, "plain", 16])
        for strategy in dict.fromkeys(row["strategy"] for row in rows)]))
