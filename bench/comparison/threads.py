"""Many threads: clones that share nothing, and one CLIENT that they share."""

import os
import re
from collections.abc import Callable
from statistics import median
from urllib.parse import urlsplit

from .counts import per_call
from .report import Section, at_most, number, table
from .setting import Command, Result, Server, Setting, measured, rows_of, run

MOST_UNDER_LOCK = 3000


def under_lock(setting: Setting, target: str, line: str, count: int,
               runner: Callable[[Command], str] = run) -> float:
    """The user-space instructions of one clnt_call that run with the CLIENT's lock held."""
    def total(calls: int) -> int:
        output = runner([
            "env", f"LD_PRELOAD={setting.build}/lib/liblock_toggle.so", "valgrind", "--log-fd=1",
            "--tool=callgrind", "--collect-atstart=no", "--callgrind-out-file=/dev/null",
            setting.tool("rpcbench"), target, "--api", "tirpc", *line.split(), "--count", calls])
        return sum(map(int, re.findall(r"Collected : (\d+)", output)))

    return measured("instructions under the lock", total(3 * count) - total(count)) / (2 * count)


def _scaling(setting: Setting, servers: list[Server]) -> str:
    """The sides take turns, so that each meets the same load from the rest of the machine."""
    cores = sorted(os.sched_getaffinity(0))[-2:]
    rounds, seconds = (1, 0.02) if setting.quick else (21, 0.1)

    def burst(core_count: int, threads: int) -> Result:
        chosen = cores[-core_count:]
        # A server has one thread, so each core needs its own.
        for server, core in zip(servers, chosen):
            os.sched_setaffinity(server.process.pid, [core])
        addresses = "+".join(urlsplit(server.rdma).netloc for server in servers[:core_count])
        client = setting.client(servers[0].rdma, f"-o addr={addresses} --size 16k --depth 16 "
                                                 f"--threads {threads} --seconds {seconds}")
        return Result.of(rows_of(run(["taskset", "-c", ",".join(map(str, chosen)), *client]))[0])

    sides = [(1, 1), *((len(cores), threads) for threads in (1, 2, 8))]
    runs = [[burst(*side) for side in sides] for _ in range(rounds)]
    return table(["Cores", "Clones", "Calls/s", "Over one core", "Client's ns a call"], [
        (str(core_count), str(threads), number(median(each[index].rate for each in runs)),
         f"{median(each[index].rate / each[0].rate for each in runs):.2f}",
         number(1e9 * median(each[index].cpu or 0 for each in runs)))
        for index, (core_count, threads) in enumerate(sides)])


def _counts(setting: Setting, server: Server) -> str:
    clones = [1, 2, 8, 32]
    return table(["Clones", *map(str, clones)], [["Instructions a call", *(
        number(per_call(setting, server.rdma, f"--size 16k --threads {threads}", 2048))
        for threads in clones)]])


def _locked(setting: Setting, server: Server) -> str:
    line = "--size 1m --memory plain --strategy"
    costs = [(f"verbs, `{strategy}`", MOST_UNDER_LOCK,
              under_lock(setting, setting.target, f"{line} {strategy}", 16, setting.beside_device))
             for strategy in ("frwr", "fmr")]
    on_iwarp = under_lock(setting, server.rdma, f"--provider iwarp {line} frwr", 64)
    return table(["A 1 MiB READ into plain memory", "Instructions under the lock", "Target"], [
        *((name, number(cost), at_most(cost, most)) for name, most, cost in costs),
        ("iWARP, `frwr`", number(on_iwarp), "")])


def measure(setting: Setting) -> Section:
    with setting.server() as server, setting.server() as second:
        tables = [_counts(setting, server), _locked(setting, server)]
        # Last, because it moves the servers to other cores.
        return Section("\n\n".join([_scaling(setting, [server, second]), *tables]))
