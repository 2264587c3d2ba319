"""NFSv3 on a verbs device, beside the bare verbs loop and the kernel's client."""

from . import kernel, plot
from .report import Section, at_least, call_text, number, table
from .setting import KIB, MIB, Setting, rows_of

# The ratios to reach: against the bare loop, and against the kernel over RDMA.
TARGETS: dict[kernel.Case, tuple[float | None, float]] = {
    ("read", 4 * KIB, 1): (0.97, 1.15),
    ("read", 4 * KIB, 16): (None, 1.10),
    ("read", MIB, 1): (0.97, 1.03),
    ("write", MIB, 1): (0.97, 1.03),
}


def strategies(setting: Setting) -> list[str]:
    """The best one first. A device that has frwr also has fmr."""
    output = setting.beside_device([setting.tool("rpcbench"), setting.target, "--op", "null",
                                    "--count", 1, "--json"])
    return ["frwr", "fmr"] if rows_of(output)[0]["strategy"] == "frwr" else ["fmr"]


def measure(setting: Setting) -> Section:
    wanted = strategies(setting)
    kernels = {name: kernel.rates(setting, name.lower(), list(TARGETS)) for name in ("RDMA", "TCP")}
    rows, bars = [], []

    def add(call: str, strategy: str, ours: float, peer: str, theirs: float,
            target: float | None) -> None:
        rows.append((call, f"`{strategy}`", number(ours), peer, number(theirs),
                     f"{ours / theirs:.3f}", at_least(ours / theirs, target)))
        bars.append((f"{call}, {strategy}: {peer}", ours / theirs))

    for case, (of_bare, of_kernel) in TARGETS.items():
        op, size, depth = case
        call, count = call_text(*case), setting.calls(size)
        output = setting.beside_device([
            setting.tool("rpcbench"), setting.target, "--op", op, "--size", size, "--depth", depth,
            "--strategy", ",".join(wanted if of_bare else wanted[:1]), "--count", count, "--json"])
        ours = {row["strategy"]: row["ops_per_s"] for row in rows_of(output)}
        for strategy in wanted if of_bare else []:
            (bare,) = rows_of(setting.beside_device(
                [setting.tool("bare_verbs"), setting.target, strategy, op, size, count]))
            add(call, strategy, ours[strategy], "bare verbs", bare["ops_per_s"], of_bare)
        for name, rates in kernels.items():
            if rates:
                add(call, wanted[0], ours[wanted[0]], f"kernel, {name}", rates[case],
                    of_kernel if name == "RDMA" else None)

    title = f"Our NFSv3 rate over each peer's{', Soft-RoCE, counted clock' * setting.in_lab}"
    text = table(["Call", "Strategy", "Ours, calls/s", "Peer", "Its calls/s", "Ratio", "Target"],
                 rows)
    if not kernels["RDMA"]:
        text += "\n\nThe kernel's client was not measured; give --mount."
    return Section(f"{text}\n\n![{title}](nfs.svg)", {"nfs.svg": plot.ratios(title, bars)})
