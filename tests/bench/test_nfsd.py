"""rpcbench and nfs_copy on verbs, against Linux's NFS server. Runs in the lab's guest."""

import os
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from tools import PATIENCE, ToolTest, columns, rows_of, run, use_copies_of_tools, wait_until

EXPORT = Path("/export/bench")
RXE = f"nfs://192.0.2.1{EXPORT}"
SIW = f"nfs://10.0.2.15{EXPORT}"
# A network namespace of its own, with no route at all.
NO_ROUTES = ["unshare", "--net"]
# A mount namespace of its own, in which libibverbs finds no device.
NO_DEVICES = ["unshare", "--mount", "sh", "-c",
              'mount -t tmpfs none /dev/infiniband && exec "$@"', "-"]


def locking_at_most(kib: int) -> list[str]:
    """Without the capability, the limit binds root as it does anyone."""
    return ["prlimit", f"--memlock={kib * 1024}", "setpriv", "--bounding-set=-ipc_lock"]


def scratch_files() -> list[Path]:
    return list(EXPORT.glob("rpcbench-*"))


def setUpModule() -> None:
    use_copies_of_tools("nfs_copy")


class NfsdTest(ToolTest):
    def setUp(self) -> None:
        EXPORT.mkdir(exist_ok=True)

    def tearDown(self) -> None:
        self.assertEqual(scratch_files(), [])


class Measuring(NfsdTest):
    def test_devices(self) -> None:
        devices = rows_of(self.succeeds(run("devices --json")).stdout)
        self.assertLessEqual({("rxe0", True, True), ("siw0", False, True)},
                             set(columns(devices, "name", "frwr", "fmr")))

    def test_strategy_flag_switches_and_both_verify(self) -> None:
        rows = self.measure(f"{RXE} --op read,write --size 65537 --strategy frwr,fmr "
                            "--api async,tirpc --depth 2 --count 4 --verify")
        self.assertEqual(columns(rows, "strategy", "device"),
                         ([("frwr", "rxe0")] * 2 + [("fmr", "rxe0")] * 2) * 2)
        for row in rows:
            calls = 8 if row["op"] == "write" else 4
            self.assertEqual(columns([row["counters"]], "calls", "remote_invalidations"),
                             [(calls, calls if row["strategy"] == "frwr" else 0)])

    def test_environment_switches(self) -> None:
        line = f"nfs://[2001:db8::1]{EXPORT} --op null --count 1 --strategy frwr"
        switched = self.measure(line, under=["env", "XPRTRDMA_OPTIONS=strategy=fmr"])
        self.assertEqual(switched[0]["strategy"], "fmr")

    def test_proto_tcp_makes_the_same_calls_without_rdma(self) -> None:
        rows = self.measure(f"{RXE} --op read,write --size 65537 --threads 2 --count 4 --verify "
                            "-o proto=tcp", under=NO_DEVICES)
        self.assertEqual(columns(rows, "op", "provider", "strategy", "api"),
                         [(op, "tcp", "none", "tirpc") for op in ("read", "write")])
        self.refuses(run(f"{RXE} -o proto=tcp --api async"), "leave out --strategy, --api", 2)
        self.refuses(run(f"crossover {RXE} -o proto=tcp"), "without proto=tcp", 2)
        self.check_stops_at(run(f"check {RXE} -o proto=tcp"), "connection", "leave out that option")
        self.refuses(run(f"{RXE} -o fallback=tcp,log=error", under=NO_DEVICES),
                     "by fallback=tcp.*leave out that option")

    def test_failures_give_the_remedy(self) -> None:
        self.refuses(run(f"{SIW} --strategy frwr"), "frwr on siw0.*use strategy=fmr")
        self.refuses(run(RXE, under=NO_DEVICES), "its uverbs file is in /dev/infiniband$")
        self.refuses(run(f"{RXE} -o port=20047"), "192.0.2.1:20047.*; ")
        self.refuses(run(RXE, under=locking_at_most(16)), "ulimit -l")

    def test_goes_on_with_plain_memory_unless_told_which(self) -> None:
        line = f"{RXE} --op write --size 256k --depth 9 --count 9 --strategy frwr --json"
        done = self.succeeds(run(line, under=locking_at_most(2304)))
        self.assertRegex(done.stderr, "plain memory.*ulimit -l")
        self.assertEqual(columns(rows_of(done.stdout), "memory", "ops"), [("plain", 9)])
        self.refuses(run(f"{line} --memory registered", under=locking_at_most(2304)), "ulimit -l")

    def test_verify_catches_a_corrupted_file(self) -> None:
        process = self.start(f"{RXE} --op read --size 8k --seconds 1 --verify")

        def corrupt() -> bool:
            with suppress(IndexError, FileNotFoundError), scratch_files()[0].open("r+b") as file:
                os.pwrite(file.fileno(), bytes(8), 9000)
            return process.poll() is not None

        wait_until(corrupt)
        self.assertEqual(process.returncode, 1)
        self.assertRegex(process.communicate()[1], r"wrong data, from byte 900\d ")

    def test_ctrl_c_removes_the_scratch_file(self) -> None:
        process = self.start(f"{RXE} --op write --size 64k --depth 16 --seconds 60")
        wait_until(lambda: any(file.stat().st_size for file in scratch_files()))
        process.send_signal(signal.SIGINT)
        self.assertEqual(process.wait(PATIENCE), -signal.SIGINT)


class Check(NfsdTest):
    def test_missing_frwr_is_a_note_unless_asked_for(self) -> None:
        done = self.succeeds(run(f"check {SIW} --size 8k"))
        self.assertRegex(done.stdout, "note +frwr.*\nok +bounce.*\nok +fmr.*\nok +round trip")
        self.check_stops_at(run(f"check {SIW} --strategy frwr"), "frwr", "strategy=fmr")

    def test_stops_at_what_is_wrong(self) -> None:
        self.check_stops_at(run(f"check {RXE}", under=NO_DEVICES), "device", "/dev/infiniband")
        self.check_stops_at(run(f"check {RXE}", under=locking_at_most(64)), "locked memory",
                            "64k.*ulimit -l")
        self.check_stops_at(run(f"check {RXE} --provider iwarp", under=NO_ROUTES), "route",
                            "ip route")
        self.check_stops_at(run("check nfs://192.0.2.1/usr"), "MOUNT", "export it")

    def test_names_the_mtu_when_only_large_frames_are_dropped(self) -> None:
        self.addCleanup(subprocess.check_call, ["labctl", "small-mtu-off"])
        for command in "wire-up", "small-mtu-on":
            subprocess.check_call(["labctl", command])
        line = f"check nfs://198.51.100.2{EXPORT} --size 8k -o timeo=20"
        self.check_stops_at(run(line), "round trip", "small calls pass.*smaller MTU")


class Copying(NfsdTest):
    def test_both_ways(self) -> None:
        data = os.urandom(2**20 + 4099)
        local = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (local / "out").write_bytes(data)
        for url, strategy in (RXE, "frwr"), (SIW, "fmr"):
            for ends in f"{local}/out {url}/copy", f"{url}/copy {local}/{strategy}":
                self.succeeds(run(f"-o strategy={strategy} {ends}", tool="nfs_copy"))
            self.assertTrue((EXPORT / "copy").read_bytes() == data)
            self.assertTrue((local / strategy).read_bytes() == data)
            (EXPORT / "copy").unlink()
