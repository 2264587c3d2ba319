"""rpcbench and nfs_copy against an NFS server that misbehaves; see quirky_server.cpp."""

import os
import signal
import tempfile
from pathlib import Path

from tools import PATIENCE, Finished, ToolTest, columns, rows_of, run, wait_until


class QuirkyTest(ToolTest):
    def setUp(self) -> None:
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.server = self.start("", tool="quirky_server", cwd=self.root, stderr=None)
        assert self.server.stdout
        self.port, self.mount_port = self.server.stdout.readline().split()

    def url(self, quirk: str) -> str:
        (self.root / quirk).mkdir(exist_ok=True)
        return f"nfs://127.0.0.1:{self.port}/{quirk}"

    def target(self, quirk: str) -> str:
        return f"{self.url(quirk)} --provider iwarp --mount-port {self.mount_port}"

    def scratch_files(self) -> list[Path]:
        return list(self.root.glob("*/rpcbench-*"))


class Measuring(QuirkyTest):
    def tearDown(self) -> None:
        self.assertEqual(self.scratch_files(), [])

    def test_honest_server_verifies(self) -> None:
        rows = self.measure(f"{self.target('good/')} --op read,write --size 3,70001 --depth 3 "
                            "--api async,tirpc --count 20 --verify")
        self.assertEqual(columns(rows, "ops"), [(20,)] * 8)

    def test_writes_are_stable_only_if_that_is_asked_for(self) -> None:
        line = f"{self.target('strict')} --op write --api async,tirpc --count 4"
        self.assertEqual(columns(self.measure(f"{line} --stable"), "ops"), [(4,)] * 2)
        self.assertEqual(columns(rows_of(run(f"{line} --json").stdout), "ops"), [(0,)] * 2)

    def test_verify_catches_flipped_misplaced_and_stale_data(self) -> None:
        for quirk, op, byte in (("flip", "read", 2 * 9001 - 1), ("flip", "write", 2 * 9001 - 1),
                                ("shifted", "read", r"900\d"), ("stale", "write", r"900\d")):
            with self.subTest(quirk=quirk, op=op):
                line = f"{self.target(quirk)} --op {op} --size 9001 --api async,tirpc --count 4"
                self.assertEqual(len(self.measure(line)), 2)
                done = run(f"{line} --verify --json")
                self.assertEqual(done.returncode, 1)
                self.assertEqual([row["errors"] > 0 for row in rows_of(done.stdout)], [True] * 2)
                self.assertRegex(done.stderr, f"wrong data, from byte {byte} ")

    def test_failed_calls_are_not_counted_as_work(self) -> None:
        for quirk, cause in (("short", "moved 1000 of 8192"), ("full", "no room")):
            done = run(f"{self.target(quirk)} --op write --size 8k --count 5 --json")
            self.assertEqual(done.returncode, 1)
            self.assertEqual(columns(rows_of(done.stdout), "ops", "bytes_per_s"), [(0, 0)])
            self.assertIn(cause, done.stderr)

    def test_refusals_give_the_remedy(self) -> None:
        self.refuses(run(f"{self.target('small')} --size 4k,9k"), "9k.*largest READ, which is 8k")
        self.refuses(run(f"{self.target('good')} --size 1m -o maxpayload=64k"),
                     "more than maxpayload, which is 64k")
        for command in "", "check":
            self.refuses(run(f"{command} {self.target('good')} --size 5m"), "the most is 4m", 2)
        self.refuses(run(self.target("readonly")), "read-only; export it with rw")
        self.refuses(run(self.target("full")), "cannot fill.*no room")

    def test_signals_remove_the_scratch_file(self) -> None:
        for number, api in ((signal.SIGINT, "async"), (signal.SIGTERM, "tirpc"),
                            (signal.SIGKILL, "async")):
            process = self.start(f"{self.target('good')} --op write --api {api} --seconds 60",
                                 start_new_session=True)
            wait_until(lambda: any(file.stat().st_size for file in self.scratch_files()))
            os.killpg(process.pid, number)  # As a terminal does.
            self.assertEqual(process.wait(PATIENCE), -number)
            if number == signal.SIGKILL:
                process.communicate(timeout=PATIENCE)
            self.assertEqual(self.scratch_files(), [])


class Check(QuirkyTest):
    def test_every_step_passes(self) -> None:
        done = self.succeeds(run(f"check {self.target('good')}"))
        self.assertEqual([line.split()[:2] for line in done.stdout.splitlines()],
                         [["ok", step] for step in ("device", "locked", "route", "MOUNT",
                                                    "connection", "sizes", "frwr", "fmr", "round")])
        self.assertEqual(self.scratch_files(), [])

    def test_stops_at_what_is_wrong(self) -> None:
        good = self.target("good")
        for line, step, pattern in (
                (good.replace("good", "absent"), "MOUNT", "showmount -e"),
                (good.replace(self.mount_port, self.closed_port()), "MOUNT", "mountd"),
                (good.replace(self.port, self.closed_port()), "connection", "refused"),
                (f"{self.target('small')} --size 16k", "sizes", "max_block_size"),
                (f"{good} --size 1m -o maxpayload=64k", "sizes", "maxpayload, which is 64k"),
                (self.target("flip"), "round trip", "wrong data")):
            with self.subTest(line):
                self.check_stops_at(run(f"check {line}"), step, pattern)
        self.refuses(run(f"check {good} -o speed=11"), "unknown option")
        self.assertEqual(self.scratch_files(), [])


class Copying(QuirkyTest):
    def setUp(self) -> None:
        super().setUp()
        self.bytes = os.urandom(20001)
        self.local = self.root / "local"
        self.local.write_bytes(self.bytes)

    def copy(self, source: object, destination: object) -> Finished:
        # The small payload makes each file take several calls.
        return run(f"-o provider=iwarp,maxpayload=4k -m {self.mount_port} {source} {destination}",
                   tool="nfs_copy")

    def test_survives_short_transfers_and_a_restart(self) -> None:
        for quirk in "good", "short", "restart":
            url = f"{self.url(quirk)}/file"
            (self.root / quirk / "file").write_bytes(b"longer" * 10000)
            self.succeeds(self.copy(self.local, url))
            self.assertEqual((self.root / quirk / "file").read_bytes(), self.bytes)
            self.succeeds(self.copy(url, self.root / quirk / "back"))
            self.assertEqual((self.root / quirk / "back").read_bytes(), self.bytes)

    def test_empty_file(self) -> None:
        self.succeeds(self.copy("/dev/null", f"{self.url('good')}/file"))
        self.succeeds(self.copy(f"{self.url('good')}/file", self.local))
        self.assertEqual(self.local.read_bytes(), b"")

    def test_partial_copy_is_a_failure(self) -> None:
        self.refuses(self.copy(self.local, f"{self.url('full')}/file"), "No space")
        self.refuses(self.copy(self.local, f"{self.url('amnesia')}/file"), "restarted")
        url = f"{self.url('broken')}/file"
        self.succeeds(self.copy(self.local, url))
        self.refuses(self.copy(url, self.root / "back"), "READ failed")
        self.refuses(self.copy(url, "/dev/full"), "cannot write")

    def test_bad_source_leaves_the_destination_alone(self) -> None:
        url = f"{self.url('good')}/file"
        self.refuses(self.copy(url, self.local), "No such file")
        self.succeeds(self.copy(self.local, url))
        self.refuses(self.copy(self.root, url), "Is a directory")
        self.assertEqual((self.root / "good/file").read_bytes(), self.bytes)

    def test_usage(self) -> None:
        server = f"nfs://127.0.0.1:{self.port}"
        for line in "", "a b", f"a {server}", f"a {server}/dir/", "a nfs:///dir/file":
            self.refuses(run(line, tool="nfs_copy"), "usage", status=2)
