"""NFSv3 on a verbs device: each of our paths, beside the kernel's client."""

from contextlib import nullcontext
from statistics import median

from .paths import BARE, CLIENT, KERNEL, KERNEL_TCP, LIBNFS4, LIBNFS6, RPCBENCH
from .paths import Results, all_paths
from .report import Section, call_text, number, table
from .setting import KIB, MIB, Case, Setting, rows_of

READ, DEEP_READ = ("read", 4 * KIB, 1), ("read", 4 * KIB, 16)
LARGE_READ, LARGE_WRITE = ("read", MIB, 1), ("write", MIB, 1)
CASES: list[Case] = [READ, DEEP_READ, ("write", 4 * KIB, 1), ("write", 4 * KIB, 16),
                     ("getattr", 0, 1), LARGE_READ, LARGE_WRITE]


def strategies(setting: Setting) -> list[str]:
    """Those that the device can run, beginning with the one that auto takes."""
    output = setting.beside_device([setting.tool("rpcbench"), setting.target, "--op", "null",
                                    "--count", 1, "--json"])
    anywhere = ["bounce", "fmr", "prereg"]
    return ["frwr", *anywhere] if rows_of(output)[0]["strategy"] == "frwr" else anywhere


class Rounds:
    """In each round, every path runs once. A ratio pairs the runs of one round."""

    def __init__(self, setting: Setting) -> None:
        self.counted = setting.in_lab
        # The bare loop knows only these two.
        paths = all_paths("frwr" if "frwr" in strategies(setting) else "fmr")
        # The others need a file, which only a mount could remove.
        if not setting.in_lab and not setting.mount:
            paths = {path: paths[path] for path in (CLIENT, RPCBENCH, BARE)}
        self.runs: dict[str, list[Results]] = {path: [] for path in paths}
        for _ in range(1 if setting.quick else 3):
            with setting.scratch_name() if KERNEL in paths else nullcontext("") as name:
                for path, run in paths.items():
                    self.runs[path].append(run(setting, name, CASES))

    def has(self, path: str, case: Case) -> bool:
        return path in self.runs and case in self.runs[path][0]

    def rate(self, path: str, case: Case) -> float:
        return median(run[case].rate for run in self.runs[path])

    def nanoseconds(self, path: str, case: Case) -> float | None:
        times = [cpu for run in self.runs[path] if (cpu := run[case].cpu) is not None]
        return 1e9 * median(times) if times else None

    def kernel_instructions(self, case: Case) -> float:
        """On the counted clock: all that the kernel's call takes, less what rpcbench's takes
        outside rpcbench. For a large payload that difference is lost in the noise."""
        elsewhere = 1e9 / self.rate(RPCBENCH, case) - (self.nanoseconds(RPCBENCH, case) or 0)
        return round(1e9 / self.rate(KERNEL, case) - elsewhere, -3)

    def cost_text(self, path: str, case: Case) -> str:
        if path == KERNEL and self.counted and case[1] < MIB:
            return f"about {number(self.kernel_instructions(case))}"
        cost = self.nanoseconds(path, case)
        return number(cost) if cost else ""

    def ratios(self, path: str, case: Case) -> list[float]:
        """Over the kernel. Empty if either side was not measured."""
        if not (self.has(path, case) and self.has(KERNEL, case)):
            return []
        return [ours[case].rate / theirs[case].rate
                for ours, theirs in zip(self.runs[path], self.runs[KERNEL], strict=True)]


def _rates(rounds: Rounds, unit: str) -> str:
    rows = []
    for case in CASES:
        for path in (path for path in rounds.runs if rounds.has(path, case)):
            ratios = rounds.ratios(path, case) if path != KERNEL else []
            rows.append((call_text(*case), path, number(rounds.rate(path, case)),
                         rounds.cost_text(path, case), f"{median(ratios):.3f}" if ratios else "",
                         f"{min(ratios):.3f} to {max(ratios):.3f}" if ratios else ""))
    return table(["Call", "Path", "Calls/s", f"Client's {unit} a call", "Over the kernel", "Range"],
                 rows)


def _ratios(rounds: Rounds, paths: list[str], cases: list[Case]) -> str:
    paths = [path for path in paths if rounds.ratios(path, READ)]
    return table(["Rate over the kernel's on RDMA", *paths], [
        [call_text(*case), *(f"{median(rounds.ratios(path, case)):.2f}" for path in paths)]
        for case in cases])


def _costs(rounds: Rounds, unit: str) -> str:
    paths = [path for path in (KERNEL, LIBNFS6, LIBNFS4, CLIENT, RPCBENCH)
             if rounds.has(path, READ)]
    return table([f"Client's {unit} a call", *paths], [
        [call_text(*case), *(rounds.cost_text(path, case) for path in paths)]
        for case in (READ, DEEP_READ)])


def measure(setting: Setting) -> Section:
    rounds = Rounds(setting)
    unit = "instructions" if setting.in_lab else "nanoseconds"
    text = _rates(rounds, unit)
    if not rounds.has(KERNEL, READ):
        return Section(f"{text}\n\nThe kernel's client and libnfs were not measured; give --mount.")
    ratios = _ratios(rounds, [LIBNFS6, LIBNFS4, CLIENT, RPCBENCH, KERNEL_TCP], CASES)
    return Section(text, f"{ratios}\n\n{_costs(rounds, unit)}",
                   _ratios(rounds, [LIBNFS6, RPCBENCH, KERNEL_TCP], [READ, DEEP_READ, LARGE_READ]))
