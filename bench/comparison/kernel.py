"""Linux's own NFS client, under fio with O_DIRECT."""

import json
import secrets

from .setting import MIB, SCRIPTS, Setting

# Operation, size and depth.
Case = tuple[str, int, int]


def rates(setting: Setting, protocol: str, cases: list[Case]) -> dict[Case, float]:
    """Calls per second. Empty if a user's machine has no such mount."""
    if setting.in_lab:
        directory, under = "/mnt/compare", [SCRIPTS / "mounted", protocol, "/mnt/compare"]
    elif setting.mount and protocol == "rdma":
        directory, under = str(setting.mount).replace(":", r"\:"), []
    else:
        return {}
    jobs = []
    for op, size, depth in cases:
        # fio pays for each pass over a file, so the file is long, yet small enough to cache.
        total = setting.calls(size) * size
        shape = [f"--size={min(total, 256 * MIB)}", "--stonewall"]
        jobs += ["--name=fill", "--rw=write", f"--bs={min(total, MIB)}", *shape,
                 "--name=measured", f"--rw={op}", f"--bs={size}", f"--iodepth={depth}", *shape,
                 f"--io_size={total}"]
    jobs += ["--unlink=1"]
    output = setting.beside_device([
        *under, "fio", "--output-format=json", "--thread", f"--directory={directory}",
        f"--filename=compare-{secrets.token_hex(8)}", "--direct=1", "--ioengine=libaio",
        "--invalidate=0", "--fallocate=none", "--gtod_reduce=1", "--disk_util=0", *jobs])
    measured = json.loads(output[output.index("{"):])["jobs"][1::2]
    return {case: job[case[0]]["iops"] for case, job in zip(cases, measured, strict=True)}
