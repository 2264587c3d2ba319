"""What stable WRITEs cost on a disk. Only in the lab, and on its real clock: the counted one would
leave out the time that the disk takes."""

import json
from statistics import median

from .report import Section, call_text, number, table
from .setting import KIB, LAB, MIB, SCRIPTS, Failure, Setting, run


def measure(setting: Setting) -> Section:
    cases = [(4 * KIB, 1, 400), (4 * KIB, 16, 800), (MIB, 1, 32), (MIB, 16, 32)]
    runs = [f"{size},{depth},{count // 8 if setting.quick else count},{option}"
            for size, depth, count in cases
            for _ in range(1 if setting.quick else 5) for option in ("sync", "async")]
    lines = run([LAB, "run", "--", SCRIPTS / "write-to-disk", setting.tool("xprtrdma-run"), *runs])
    results = [json.loads(line) for line in lines.splitlines()]
    if len(results) != len(runs):
        raise Failure("qemu-img bench did not give a time for each run")

    def typical(size: int, depth: int, option: str, of: str, over: str) -> float:
        return float(median(row[of] / row[over] for row in results
                            if (row["size"], row["depth"], row["option"]) == (size, depth, option)))

    rows = []
    for size, depth, _ in cases:
        stable, unstable = (typical(size, depth, option, "count", "seconds")
                            for option in ("sync", "async"))
        rows.append((call_text("write", size, depth), number(stable), number(unstable),
                     f"{stable / unstable:.2f}",
                     f"{typical(size, depth, 'sync', 'flushes', 'count'):.2f}"))
    text = table(["Call", "Calls/s with `sync`", "With `async`", "Ratio",
                  "Flushes of the disk for each `sync` WRITE"], rows)
    return Section(text, table(["Call", "Calls/s with `sync`", "With `async`"],
                               [row[:3] for row in rows]))
