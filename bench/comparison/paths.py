"""The ways to make NFS calls that are compared. Each runs the cases that it can."""

from collections.abc import Callable
from functools import partial

from . import kernel
from .setting import Case, Command, Result, Setting, rows_of

KERNEL = "Kernel, RDMA"
KERNEL_TCP = "Kernel, TCP"
LIBNFS6 = "libnfs 6, launcher"
LIBNFS4 = "libnfs 4, launcher"
FIO = "fio's `nfs` engine, launcher"
CLIENT = "One `CLIENT`"
RPCBENCH = "rpcbench"
BARE = "Bare verbs"

Results = dict[Case, Result]


def launcher(setting: Setting) -> Command:
    return [setting.tool("xprtrdma-run"), "--"]


def libnfs_command(setting: Setting, version: int, name: str, case: Case, calls: int) -> Command:
    """The program attaches nothing itself, and registers no memory."""
    op, size, depth = case
    return [*launcher(setting), setting.build / f"bin/libnfs{version}_rate", op,
            f"{setting.target.rstrip('/')}/{name}", calls, depth, "tcp", size or 1]


def has_libnfs(setting: Setting, version: int) -> bool:
    return (setting.build / f"bin/libnfs{version}_rate").exists()


def fio_engine(setting: Setting) -> Command:
    return ["--ioengine=nfs", "--nfs_url=" + setting.target]


def has_fio_engine(setting: Setting) -> bool:
    return setting.in_lab or "nfs" in setting.beside_device([setting.fio, "--enghelp"]).split()


def _each(setting: Setting, cases: list[Case], command: Callable[[Case], Command]) -> Results:
    return {case: Result.of(rows_of(setting.beside_device(command(case)))[0]) for case in cases}


def _libnfs(version: int, setting: Setting, name: str, cases: list[Case]) -> Results:
    return _each(setting, cases if has_libnfs(setting, version) else [],
                 lambda case: libnfs_command(setting, version, name, case, setting.calls(case[1])))


def _fio(setting: Setting, name: str, cases: list[Case]) -> Results:
    """Its WRITEs are never stable, so they would not be the kernel's."""
    reads = [case for case in cases if case[0] == "read"]
    if not has_fio_engine(setting):
        return {}
    return kernel.fio_job(setting, launcher(setting), fio_engine(setting), name, reads)


def rpcbench_command(setting: Setting, case: Case, api: str = "async") -> Command:
    op, size, depth = case
    return [setting.tool("rpcbench"), setting.target, "--op", op, "--size", size, "--depth", depth,
            "--api", api, "--stable", "--count", setting.calls(size), "--json"]


def _rpcbench(api: str, setting: Setting, _: str, cases: list[Case]) -> Results:
    return _each(setting, cases, lambda case: rpcbench_command(setting, case, api))


def _bare(strategy: str, setting: Setting, _: str, cases: list[Case]) -> Results:
    return _each(setting, [case for case in cases if case[0] != "getattr" and case[2] == 1],
                 lambda case: [setting.tool("bare_verbs"), setting.target, strategy, case[0],
                               case[1], setting.calls(case[1])])


def _kernel(protocol: str, setting: Setting, name: str, cases: list[Case]) -> Results:
    return kernel.results(setting, protocol, name, cases)


def all_paths(strategy: str) -> dict[str, Callable[[Setting, str, list[Case]], Results]]:
    """Each takes the name of a file that it may make in the export."""
    return {KERNEL: partial(_kernel, "rdma"),
            LIBNFS6: partial(_libnfs, 6), LIBNFS4: partial(_libnfs, 4), FIO: _fio,
            CLIENT: partial(_rpcbench, "tirpc"), RPCBENCH: partial(_rpcbench, "async"),
            BARE: partial(_bare, strategy), KERNEL_TCP: partial(_kernel, "tcp")}
