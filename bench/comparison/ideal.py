"""The client's own work for a 4 KiB READ, on a model of an adapter that answers at once."""

import tempfile
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from .mountd import mount_port
from .paths import has_libnfs
from .report import Section, number, table
from .setting import KIB, Command, Failure, Setting, measured, rows_of, run

REGISTRATION_US = 20
# With no version, libnfs 6 would follow a failed mount with NFSv4, and hide the cause.
FILE = "nfs://127.0.0.1/export/file?version=3"


@dataclass(frozen=True)
class Client:
    """With no `api`, it is libnfs under the launcher."""

    label: str
    api: str = ""
    depth: int = 16
    libnfs: int = 6
    windows: bool = True
    options: str = ""
    # How many calls make one timed run.
    calls: int = 100_000


RPCBENCH = Client("rpcbench", "async", calls=400_000)
LONE_THREAD = Client("One `CLIENT`, one thread", "tirpc", depth=1)
THREADS = Client("One `CLIENT`, 16 threads", "tirpc", calls=50_000)
LIBNFS = Client("libnfs 6, launcher", calls=40_000)
NO_WINDOWS = replace(LIBNFS, label="libnfs 6, no windows, default options", windows=False)
BASELINE = replace(NO_WINDOWS, label="libnfs 6, no windows, a registration for each call (`fmr`)",
                   options="strategy=fmr", calls=10_000)
CLIENTS = [RPCBENCH, LONE_THREAD, THREADS, LIBNFS, NO_WINDOWS, BASELINE]

# How the names of the objects that instructions are counted in begin.
PARTS = {"libxprtrdma": "Ours", "libnfs.so": "libnfs's", "libideal_device": "The model's"}


def by_object(profile: Iterable[str]) -> Counter[str]:
    """The instructions in each object, from an uncompressed profile of callgrind's."""
    counts: Counter[str] = Counter()
    name, inclusive = "", False
    for line in profile:
        if line.startswith("ob="):
            name = Path(line[3:].strip()).name
        elif line[:1].isdigit() and not inclusive:
            counts[name] += int(line.split()[1])
        # The line after this one is the cost of a callee, which is counted where that lives.
        inclusive = line.startswith("calls=")
    return counts


class Model:
    def __init__(self, setting: Setting, port: int) -> None:
        self.setting = setting
        self.port = port
        self.device = setting.build / "lib/libideal_device.so"
        if not self.device.exists():
            raise Failure(f"cannot find {self.device}; build the project, or give --build")

    def command(self, client: Client, calls: int, registration_us: int = 0,
                under: Command = ()) -> Command:
        tool = self.setting.tool
        start = [*self.setting.one_core, "env", f"LD_PRELOAD={self.device}",
                 f"IDEAL_WINDOWS={client.windows:d}", f"IDEAL_REGISTRATION_US={registration_us}"]
        options = ["-o", client.options] if client.options else []
        if client.api:
            return [*start, *under, tool("rpcbench"), "rdma://127.0.0.1", *options, "--json",
                    "--api", client.api, "--size", "4k", "--depth", client.depth, "--count", calls]
        return [*start, tool("xprtrdma-run"), "--mount-port", self.port, *options, "--", *under,
                tool(f"libnfs{client.libnfs}_rate"), "read", FILE, calls, client.depth, "tcp",
                4 * KIB]

    def rate(self, client: Client) -> float:
        """For each second of processor time, which other work on the machine changes least."""
        calls = client.calls // (20 if self.setting.quick else 1)
        (row,) = rows_of(run(self.command(client, calls, REGISTRATION_US)))
        return float(row["ops"]) / measured("processor time", row["cpu_seconds"])

    def instructions(self, client: Client) -> dict[str, float]:
        """For one call, by object. A registration is free here, since a spin is no work."""
        def totals(calls: int) -> Counter[str]:
            with tempfile.NamedTemporaryFile("r") as profile:
                run(self.command(client, calls, under=[
                    "valgrind", "--tool=callgrind", "--compress-strings=no", "--compress-pos=no",
                    f"--callgrind-out-file={profile.name}"]))
                return by_object(profile)

        calls = 512 if self.setting.quick else 4096
        more = totals(3 * calls) - totals(calls)
        measured("instructions", more.total())
        return {name: count / (2 * calls) for name, count in more.items()}


def _table(rates: dict[Client, list[float]], costs: dict[Client, dict[str, float]],
           headings: list[str]) -> str:
    def cells(client: Client) -> dict[str, str]:
        def instructions(prefix: str) -> str:
            count = sum(count for name, count in costs.get(client, {}).items()
                        if name.startswith(prefix))
            return f"{count:,.0f}" if count >= 1 else ""

        runs = rates[client]
        return {"Calls a second": _rounded(median(runs)),
                "Range": f"{_rounded(min(runs))} to {_rounded(max(runs))}",
                "Instructions a call": instructions(""),
                **{heading: instructions(prefix) for prefix, heading in PARTS.items()}}

    return table(["Path", *headings], [
        (client.label, *(cells(client)[heading] for heading in headings)) for client in rates])


def _rounded(rate: float) -> str:
    return number(float(f"{rate:.2g}"))


def measure(setting: Setting) -> Section:
    setting.tool("rpcbench")
    if not has_libnfs(setting, 6):
        return Section("Nothing was measured; `ctest -R libnfs.6.build` builds libnfs 6's program.")
    with mount_port() as port:
        model = Model(setting, port)
        # The clients take turns, so that each meets the same load from the rest of the machine.
        rounds = [[model.rate(client) for client in CLIENTS]
                  for _ in range(1 if setting.quick else 7)]
        # Valgrind runs threads one at a time, so it cannot show how they batch.
        costs = {client: model.instructions(client) for client in CLIENTS if client != THREADS}
    rates = {client: list(runs) for client, runs in zip(CLIENTS, zip(*rounds))}
    headline = table(["4 KiB READs, modelled", "Calls a second, one core"], [
        (client.label, _rounded(median(rates[client])))
        for client in (RPCBENCH, LIBNFS, NO_WINDOWS, BASELINE)])
    main = ["Calls a second", "Range", "Instructions a call"]
    return Section(_table(rates, costs, [*main, *PARTS.values()]),
                   _table(rates, costs, [*main, "Ours"]), headline)
