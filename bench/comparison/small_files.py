"""A tree of small files, read in the lab through libnfs and through a kernel mount."""

import hashlib

from .report import Section, number, table
from .setting import SCRIPTS, Command, Failure, Setting

SIZE = 4096
FOLDERS = [f"{a}/{b}/{c}" for a in "ab" for b in "ab" for c in "abcde"]
# The guest reads the checkout through the host, and its clock would count that wait.
COPIES = "/tmp/small-files"
MOUNT = "/mnt/compare"
MAKE_TREE = """
import os, sys
top, count, size, *folders = sys.argv[1:]
for folder in folders:
    os.makedirs(f"{top}/{folder}")
    for number in range(int(count)):
        with open(f"{top}/{folder}/{number}", "wb") as file:
            file.write(bytes([number]) * int(size))
"""
KERNELS = {"Kernel, RDMA, 32 threads": 32, "Kernel, RDMA, one thread": 1}


def _readers(setting: Setting, name: str) -> dict[str, Command]:
    """Each kernel run has a new mount, and so cold caches."""
    url = f"{setting.target}/{name}"
    timed = [SCRIPTS / "timed", "env", f"LD_LIBRARY_PATH={COPIES}"]
    programs = {"`libnfs_many -r`, libnfs 6": ["libnfs6_many", "-r", url],
                "`libnfs_many -r`, libnfs 4": ["libnfs_many", "-r", url],
                "`nfs_open`, libnfs 6": ["open6_many", url],
                "`nfs_open`, libnfs 4": ["open_many", url]}
    built = {label: words for label, words in programs.items()
             if label.endswith("4") or (setting.build / "bin" / words[0]).exists()}
    setting.beside_device(["install", "-D", "-t", COPIES, setting.build / "lib/libxprtrdma.so.0",
                           setting.tool("kernel_many"),
                           *(setting.tool(words[0]) for words in built.values())])
    readers: dict[str, Command] = {label: [*timed, f"{COPIES}/{program}", *arguments]
                                   for label, (program, *arguments) in built.items()}
    for label, threads in KERNELS.items():
        readers[label] = [SCRIPTS / "mounted", "rdma", MOUNT, *timed, f"{COPIES}/kernel_many",
                          f"{MOUNT}/{name}", threads]
    return readers


def measure(setting: Setting) -> Section:
    each = 10 if setting.quick else 100
    lines = sorted(f"{index * SIZE} {SIZE} {folder}/{index}\n"
                   for folder in FOLDERS for index in range(each))
    expected = hashlib.md5("".join(lines).encode(), usedforsecurity=False).hexdigest()

    def read(label: str, command: Command) -> tuple[float, float]:
        """Files a second, and calls for each."""
        microseconds, calls, checksum = setting.beside_device(command).split()
        if checksum != expected:
            raise Failure(f"{label} did not print every file's sum; run it in the lab to see why")
        return 1e6 * len(lines) / int(microseconds), int(calls) / len(lines)

    with setting.scratch_name() as name:
        try:
            setting.beside_device(["python3", "-BSc", MAKE_TREE, f"/export/{name}", each, SIZE,
                                   *FOLDERS])
            # The guest's clock also runs while it waits for the host, which can only slow a run.
            runs = {label: max(read(label, command) for _ in range(1 if setting.quick else 3))
                    for label, command in _readers(setting, name).items()}
        finally:
            setting.beside_device(["rm", "-rf", f"/export/{name}", COPIES])
    text = table(["Reader", "Files/s", "Calls a file"], [
        (label, number(rate), f"{calls:.2f}") for label, (rate, calls) in runs.items()])
    return Section(text, text)
