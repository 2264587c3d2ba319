"""What each way of lending memory costs the client, against size."""

from . import plot
from .nfs import strategies
from .report import Section, number, size_text, table
from .setting import Setting, rows_of

COLOURS = {"frwr": plot.BLUE, "fmr": plot.ORANGE}
WAYS = {"registered": ("registered", ""), "copied": ("plain, copied", "8 4"),
        "pinned": ("plain, pinned", "2 3")}


def measure(setting: Setting) -> Section:
    seconds = (0.05 if setting.in_lab else 1) / (10 if setting.quick else 1)
    output = setting.beside_device([
        setting.tool("rpcbench"), "crossover", setting.target, "--json", "--seconds", seconds,
        "--strategy", ",".join(strategies(setting))])
    curves: dict[str, plot.Curve] = {}
    for row in rows_of(output):
        way, dashes = WAYS[row["way"]]
        label = f"{row['strategy']}, {way}"
        curve = curves.setdefault(label, plot.Curve(label, COLOURS[row["strategy"]], dashes, {}))
        curve.points[row["size"]] = 1e6 * row["cpu_seconds"] / row["ops"]

    lines = list(curves.values())
    unit = "thousands of instructions" if setting.in_lab else "microseconds"
    title = f"The client's processor time for one READ, in {unit}"
    text = table([unit.capitalize(), *map(size_text, lines[0].points)],
                 [(line.label, *map(number, line.points.values())) for line in lines])
    return Section(f"{text}\n\n![{title}](crossover.svg)",
                   {"crossover.svg": plot.curves(title, lines)})
