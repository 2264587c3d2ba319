"""rpcbench's command line and output, against its own server."""

import os
import pty
import signal
import socket
import struct
import subprocess
from contextlib import suppress
from itertools import product
from pathlib import Path

from tools import PATIENCE, ToolTest, columns, rows_of, run, wait_until

PROMISED_COUNTERS = {"calls", "copied_bytes", "registrations", "remote_invalidations",
                     "local_invalidations", "reconnects"}


def has_ended(pid: int) -> bool:
    try:
        return ") Z " in Path(f"/proc/{pid}/stat").read_text()
    except (FileNotFoundError, ProcessLookupError):
        return True


class Bare(ToolTest):
    def test_prints_both_strategies_beside_tcp_and_names_the_provider(self) -> None:
        done = self.succeeds(run("--count 4"))
        self.assertIn("provider iwarp", done.stderr)
        heading, *lines = (line.split() for line in done.stdout.splitlines())
        self.assertEqual(heading[:5], ["op", "size", "depth", "provider", "strategy"])
        self.assertEqual([line[3:5] for line in lines],
                         [["iwarp", "frwr"], ["iwarp", "fmr"], ["tcp", "none"]] * 10)
        self.assertEqual({line[-1] for line in lines}, {"0"})

    def test_counts_cover_exactly_the_measured_calls(self) -> None:
        frwr, fmr, tcp = self.measure("--op read --size 1m --depth 3 --count 10")
        for row in frwr, fmr, tcp:
            self.assertEqual((row["ops"], row["counters"]["calls"]), (10, 10))
            self.assertLessEqual(PROMISED_COUNTERS, row["counters"].keys())
            self.assertAlmostEqual(row["ops_per_s"] * row["seconds"], 10)
            self.assertEqual(row["bytes_per_s"], row["ops_per_s"] * 2**20)
            self.assertTrue(0 < row["p50_us"] <= row["p99_us"] <= row["p999_us"] <= row["max_us"])
            self.assertTrue(0 < row["max_gap_us"] <= row["seconds"] * 1e6)
            self.assertGreater(row["peak_rss_bytes"], 3 * 2**20)
            self.assertIn("cpu_seconds", row)
        counters = [frwr["counters"], fmr["counters"]]
        self.assertEqual(
            columns(counters, "registrations", "remote_invalidations", "copied_bytes", "connects"),
            [(10, 10, 0, 0), (10, 0, 0, 0)])
        self.assertGreaterEqual(frwr["counters"]["pinned_bytes"], 3 * 2**20)

    def test_lists_sweep_and_every_row_verifies(self) -> None:
        rows = self.measure("--op read,write --size 0,5,65537 --depth 1,4 --strategy fmr,frwr "
                            "--api async,tirpc --memory registered,plain --count 6 --verify")
        self.assertEqual(
            columns(rows, "op", "size", "depth", "strategy", "api", "memory"),
            list(product(["read", "write"], [0, 5, 65537], [1, 4], ["fmr", "frwr"],
                         ["async", "tirpc"], ["registered", "plain"])))
        for row in rows:
            self.assertEqual(row["counters"]["calls"], 12 if row["op"] == "write" else 6)

    def test_threads_each_have_the_depth_and_clones_pin_their_buffers_once(self) -> None:
        rows = self.measure("--op write --size 1m --depth 2 --threads '1, 3,' --strategy frwr "
                            "--api async,tirpc --count 13 --verify --stable")
        self.assertEqual(columns(rows, "threads", "api", "stable", "ops"),
                         list(product([1, 3], ["async", "tirpc"], [True], [13])))
        for row in rows:
            self.assertEqual(row["counters"]["calls"], 26)
            self.assertEqual(row["counters"]["pinned_bytes"] // 2**20, 2 * row["threads"])
        heading, line = self.succeeds(run("--op null --threads 2 --strategy fmr --count 1")
                                      ).stdout.splitlines()
        self.assertEqual((heading.split()[-1], line.split()[-1]), ("threads", "2"))
        self.refuses(run("--threads 0"), "--threads.*from 1 to 256", status=2)

    def test_getattr_moves_no_data(self) -> None:
        rows = self.measure("--op GETATTR --size 4k,1m --api async,tirpc --count 5")
        self.assertEqual(columns(rows, "op", "size", "ops"), [("getattr", 0, 5)] * 5)

    def test_largest_size_needs_no_option(self) -> None:
        self.assertEqual(len(self.measure("--op write --size 4m --count 1 --verify")), 3)

    def test_input_as_people_type_it(self) -> None:
        rows = self.measure("--op ' READ ,' --size '4KiB, 4 kB,0.5M' --size 4096 --count 1e1 "
                            "--strategy=FMR, --provider iWARP -o 'slots = 8,'")
        self.assertEqual(columns(rows, "op", "size", "strategy", "ops"),
                         [("read", size, "fmr", 10) for size in (4096, 4096, 524288, 4096)])

    def test_options_and_environment_choose_the_strategy(self) -> None:
        for line, variable, expected in (("-o strategy=fmr", "", ["fmr", "none"]),
                                         ("", "strategy=fmr", ["fmr", "none"]),
                                         ("--strategy fmr", "strategy=frwr", ["frwr"])):
            rows = self.measure(f"--op null --count 1 {line}",
                                under=["env", f"XPRTRDMA_OPTIONS={variable}"])
            self.assertEqual([row["strategy"] for row in rows], expected)

    def test_mistakes_exit_with_2_and_say_what_is_wanted(self) -> None:
        here = f"127.0.0.1:{self.closed_port()}"
        for line, pattern in (
                ("--op reed", "null, read, write or getattr"), ("--op ,", "at least one"),
                ("--size 4q", "such as 512, 4k"), ("--size=-1", "such as"),
                ("--size 1.5", "such as"), ("--size nan", "such as"),
                ("--depth 0", "from 1 to 4096"), ("--count 0", "from 1"),
                ("--seconds 0", "from 0.001"), ("--seconds 1 --count 1", "one of them"),
                ("--strategy '{%s}'", "'{%s}'.*auto, frwr, fmr, prereg or bounce"),
                ("--provider roce", "verbs or iwarp"), ("--fast", "--help"),
                (f"{here}/export", "nfs://host/dir"), (f"nfs://{here}", "no directory"),
                (f"rdma://{here}x", "host:port"), ("tcp://127.0.0.1", "no port"),
                (f"tcp://{here} --api async", "no async"), ("--mount-port 1", "only for nfs"),
                (f"rdma://{here} --size 5m", "the most is 4m"), ("check", "nfs://host/dir")):
            with self.subTest(line):
                self.refuses(run(line), pattern, status=2)

    def test_unknown_library_option_lists_the_known(self) -> None:
        self.refuses(run("-o speed=11"), "unknown option 'speed=11'.*nconnect")

    def test_control_characters_in_the_users_words_are_escaped(self) -> None:
        for flag, status in ("--size", 2), ("--op", 2), ("-o", 1):
            self.refuses(run(f"{flag} 'a\x1b[2j\nb\x9b'"), r"a\\u001b\[2j\\u000ab\\u009b", status)

    def test_no_server(self) -> None:
        address = f"127.0.0.1:{self.closed_port()}"
        self.refuses(run(f"tcp://{address}"), "refused; start rpcbench serve")
        self.refuses(run(f"rdma://{address} --provider iwarp"), f"{address}.*refused.*; ")

    def test_progress_only_on_a_terminal(self) -> None:
        line = "--op null --strategy fmr --seconds 500ms --json"
        self.assertNotIn("ops/s", self.succeeds(run(line)).stderr)
        screen, terminal = pty.openpty()
        process = self.start(line, stderr=terminal)
        os.close(terminal)
        shown = b""
        with open(screen, "rb", buffering=0) as reader, suppress(OSError):
            while more := reader.read(4096):
                shown += more
        self.assertRegex(shown, rb"measuring null.*%.*ops/s[^\r]*\r\x1b\[K$")
        self.assertEqual(len(rows_of(process.communicate(timeout=PATIENCE)[0])), 1)

    def start_with_server(self) -> tuple[subprocess.Popen[str], int]:
        process = self.start("--op null --strategy fmr --seconds 60")
        assert process.stderr
        self.assertIn("its own server", process.stderr.readline())
        for stat in Path("/proc").glob("[0-9]*/stat"):
            with suppress(OSError):
                if int(stat.read_text().rpartition(")")[2].split()[1]) == process.pid:
                    return process, int(stat.parent.name)
        self.fail("it has no child")

    def test_server_dies_with_it(self) -> None:
        process, server = self.start_with_server()
        self.assertFalse(has_ended(server))
        process.kill()
        wait_until(lambda: has_ended(server))

    def test_it_ends_if_its_server_dies(self) -> None:
        process, server = self.start_with_server()
        os.kill(server, signal.SIGKILL)
        self.assertEqual(process.wait(PATIENCE), 1)


class Serve(ToolTest):
    def serve(self, address: str) -> tuple[subprocess.Popen[str], str, str]:
        process = self.start(f"serve --provider iwarp --listen {address}")
        assert process.stdout
        return process, process.stdout.readline().strip(), process.stdout.readline().strip()

    def test_both_printed_targets_work(self) -> None:
        _, rdma, tcp = self.serve("127.0.0.1:0")
        work = "--op null,read,write --size 300001 --depth 2 --count 4 --verify"
        self.assertEqual(columns(self.measure(f"{rdma}/ --provider iwarp {work}"), "provider"),
                         [("iwarp",)] * 3)
        self.assertEqual(columns(self.measure(f"{tcp.upper()} {work}"), "provider", "api"),
                         [("tcp", "tirpc")] * 3)
        taken = rdma.removeprefix("rdma://")
        self.refuses(run(f"serve --provider iwarp --listen {taken}"), "in use")

    def test_write_must_carry_the_pattern_that_its_handle_names(self) -> None:
        port = int(self.serve("127.0.0.1:0")[2].rpartition(":")[2])
        peer = self.enterContext(socket.create_connection(("127.0.0.1", port), PATIENCE))

        def call(procedure: int, stamp: int, offset: int, rest: bytes = b"") -> bytes:
            """The results of a READ or WRITE of 12 bytes (RFC 5531 sections 9 and 11)."""
            body = struct.pack(">6I16xIQQI", 1, 0, 2, 100003, 3, procedure, 8, stamp, offset, 12)
            peer.sendall(struct.pack(">I", 2**31 + len(body + rest)) + body + rest)
            length = int.from_bytes(peer.recv(4, socket.MSG_WAITALL)) - 2**31
            return peer.recv(length, socket.MSG_WAITALL)[24:]

        data = struct.pack(">II", 0, 12) + call(6, 7, 4096)[-12:]
        flipped = data[:-1] + bytes([data[-1] ^ 1])
        writes = (7, 4096, data), (7, 4096, flipped), (8, 4096, data), (7, 0, data)
        self.assertEqual([int.from_bytes(call(7, *write)[:4]) for write in writes], [0, 5, 5, 5])

    def test_devices_has_the_software_provider(self) -> None:
        devices = rows_of(self.succeeds(run("devices --json")).stdout)
        self.assertIn(("iwarp", True, True), columns(devices, "provider", "frwr", "fmr"))
        self.assertRegex(run("devices").stdout, "iwarp +iWARP +up +frwr,fmr,bounce,prereg")
