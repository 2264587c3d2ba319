"""rpcbench against a server with 4 MiB blocks. Runs in the guest with the newest kernel."""

from pathlib import Path

from tools import ToolTest, run

TARGET = "nfs://192.0.2.1/export"
MIB = 1024 * 1024


def server_counts() -> list[int]:
    """NFSv3 READs and WRITEs, and the bytes of each."""
    lines = {name: counts for name, *counts in
             map(str.split, Path("/proc/net/rpc/nfsd").read_text().splitlines())}
    return [int(count) for count in lines["proc3"][7:9] + lines["io"]]


class FourMib(ToolTest):
    def test_each_call_moves_4_mib(self) -> None:
        before = server_counts()
        rows = self.measure(f"{TARGET} --op write --size 4m --api async,tirpc --count 1 --verify")
        reads, writes, read, written = (now - then for now, then in zip(server_counts(), before))
        self.assertEqual(len(rows), 2)
        self.assertGreaterEqual(min(reads, writes), 2)
        self.assertEqual((read, written), (reads * 4 * MIB, writes * 4 * MIB))

    def test_a_small_locked_memory_limit_does_not_forbid_the_size_that_is_named(self) -> None:
        self.measure(f"{TARGET} --op write --size 4m --count 1 --memory plain",
                     under=["prlimit", f"--memlock={8 * MIB}", "setpriv",
                            "--bounding-set=-ipc_lock"])

    def test_check_tries_4_mib_if_asked(self) -> None:
        report = self.succeeds(run(f"check {TARGET} --size 4m")).stdout
        self.assertIn("READ 4m, WRITE 4m, maxpayload 4m", report)

    def test_an_option_that_forbids_the_size_is_blamed_and_the_server_is_not(self) -> None:
        for option in "maxpayload", "rsize", "wsize":
            self.refuses(run(f"{TARGET} --op read --size 2m -o {option}=1m"),
                         f"--size 2m is more than {option}, which is 1m")
