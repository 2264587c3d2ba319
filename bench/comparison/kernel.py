"""Linux's own NFS client, and the fio job that it shares with libnfs."""

import json

from .setting import MIB, SCRIPTS, Case, Command, Result, Setting, rows_of


def fio_job(setting: Setting, under: Command, engine: Command, name: str,
            cases: list[Case]) -> dict[Case, Result]:
    """Runs each case on the file `name`, with the working set that rpcbench has."""
    milliseconds = (400 if setting.in_lab else 3000) // (8 if setting.quick else 1)
    jobs = ["--name=fill", "--rw=write", f"--bs={MIB}", f"--size={2 * MIB}"]
    for op, size, depth in cases:
        # The ramp leaves out opening the file, which for libnfs includes the mount.
        jobs += ["--name=measured", "--stonewall", f"--rw={op}", f"--bs={size}",
                 f"--iodepth={depth}", f"--size={2 * size * depth}", "--time_based",
                 "--ramp_time=200ms", f"--runtime={milliseconds}ms"]
    output = setting.beside_device([
        *under, setting.fio, "--output-format=json", "--thread", *engine, f"--filename={name}",
        "--invalidate=0", "--fallocate=none", "--gtod_reduce=1", "--disk_util=0", *jobs])
    results = {}
    for case, job in zip(cases, json.loads(output[output.index("{"):])["jobs"][1:], strict=True):
        rate = job[case[0]]["iops"]
        results[case] = Result(rate, (job["usr_cpu"] + job["sys_cpu"]) / 100 / rate)
    return results


def results(setting: Setting, protocol: str, name: str, cases: list[Case]) -> dict[Case, Result]:
    """Empty if a user's machine has no such mount. Much of the kernel's work is done by threads of
    its own, which the lab's server shares, so its processor time is not given."""
    if setting.in_lab:
        directory, under = "/mnt/compare", [SCRIPTS / "mounted", protocol, "/mnt/compare"]
    elif setting.mount and protocol == "rdma":
        directory, under = str(setting.mount), []
    else:
        return {}
    engine = ["--directory=" + directory.replace(":", r"\:"), "--direct=1", "--ioengine=libaio"]
    by_fio = fio_job(setting, under, engine, name, [case for case in cases if case[0] != "getattr"])
    rates = {case: result.rate for case, result in by_fio.items()}
    for case in set(cases) - set(rates):
        (row,) = rows_of(setting.beside_device(
            [*under, setting.tool("kernel_getattr"), f"{directory}/{name}", setting.calls(0)]))
        rates[case] = row["ops_per_s"]
    return {case: Result(rate, None) for case, rate in rates.items()}
