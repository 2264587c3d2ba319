"""What it is worth to raise the inline threshold of Linux's server. Only in the lab."""

from statistics import median

from .paths import rpcbench_command
from .report import Section, call_text, number, table
from .setting import KIB, SCRIPTS, Case, Failure, Setting, rows_of


def _rate(setting: Setting, case: Case, threshold: int) -> float:
    (row,) = rows_of(setting.beside_device(
        [SCRIPTS / "with-max-req-size", threshold, *rpcbench_command(setting, case)]))
    chunks = row["counters"]["read_chunks"] + row["counters"]["write_chunks"]
    if (chunks == 0) != (threshold > case[1]):
        raise Failure(f"a threshold of {threshold} did not take effect")
    return float(row["ops_per_s"])


def measure(setting: Setting) -> Section:
    rows = []
    for case in ("write", 4 * KIB, 1), ("write", 4 * KIB, 16), ("read", 4 * KIB, 1):
        pairs = [(_rate(setting, case, 4 * KIB), _rate(setting, case, 8 * KIB))
                 for _ in range(1 if setting.quick else 3)]
        rows.append((call_text(*case), *(number(median(side)) for side in zip(*pairs)),
                     f"{median(raised / usual for usual, raised in pairs):.2f}"))
    return Section(table(["Call", "Calls/s at 4096", "At 8192", "Ratio"], rows))
