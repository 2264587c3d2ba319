"""xprtrdma-stat, watching rpcbench and its server on provider iwarp."""

import fcntl
import json
import os
import re
import shutil
import signal
import struct
import subprocess
import unittest
from datetime import datetime
from itertools import accumulate

from fleet import FleetTest, counts, launch, stat
from tools import PATIENCE, Finished, path_of, run, wait_until

# From one transport's figures to the next in a file.
STRIDE = -(-28 * 1024 // os.sysconf("SC_PAGESIZE")) * os.sysconf("SC_PAGESIZE")


class Stat(FleetTest):
    def setUp(self):
        super().setUp()
        self.server, self.port, _ = self.serve()

    def load(self, options="publish"):
        return f"rdma://127.0.0.1:{self.port} --provider iwarp --size 64k --depth 4 " \
               f"--seconds {PATIENCE} -o {options}"

    def reads(self, pid):
        done = stat(f"--json --pid {pid}")
        jobs = json.loads(done.stdout)["jobs"] if done.returncode == 0 else []
        return sum(row["calls"] for job in jobs for row in job["procedures"]
                   if row["procedure"] == "READ")

    def start_load(self, options="publish"):
        job = self.start(self.load(options))
        wait_until(lambda: self.reads(job.pid) >= 100)
        return job

    def stop_load(self):
        job = self.start_load()
        job.send_signal(signal.SIGSTOP)
        os.waitpid(job.pid, os.WUNTRACED)

    def test_nothing_is_published_unless_asked(self):
        self.succeeds(run(f"rdma://127.0.0.1:{self.port} --provider iwarp --count 1",
                          under=["strace", "-o", f"{self.folder}/trace", "-e", "trace=%file"]))
        self.assertRegex((self.folder / "trace").read_text(), "libxprtrdma")
        self.assertNotIn("xprtrdma-stat", (self.folder / "trace").read_text())
        self.assertIn("has no figures", self.succeeds(stat()).stderr)
        self.assertEqual(self.jobs(), [])
        self.refuses(stat(f"--pid {self.server.pid}"), "XPRTRDMA_OPTIONS=publish")

    def test_the_figures_add_up_and_a_stalled_job_shows_as_stalled(self):
        load = self.start_load("publish,nconnect=2")
        self.assertEqual([file.stat().st_mode & 0o777 for file in self.folder.iterdir()], [0o400])
        self.assertEqual(len(os.listdir(f"/proc/{load.pid}/task")), 1)
        self.server.send_signal(signal.SIGSTOP)
        wait_until(lambda: self.jobs()[0]["state"] == "stalled")

        (job,) = self.jobs()
        self.assertEqual((job["pid"], job["command"], job["server"], job["transport"]),
                         (load.pid, "rpcbench", "127.0.0.1", "rdma"))
        self.assertEqual([(each["state"], each["address"]) for each in job["connections"]],
                         [("up", f"127.0.0.1:{self.port}")] * 2)
        self.assertEqual(sum(each["in_flight"] for each in job["connections"]) + job["queued"], 4)
        self.assertEqual(max(each["oldest_seconds"] for each in job["connections"]),
                         job["oldest_seconds"])
        self.assertEqual(sum(row["calls"] for row in job["procedures"]), job["counters"]["replies"])
        (row,) = (row for row in job["procedures"] if row["procedure"] == "READ")
        self.assertEqual((row["errors"], row["retransmits"]), (0, 0))
        self.assertEqual(sum(row["latency"]), row["calls"])
        self.assertEqual(row["bytes_received"] // row["calls"] // 1024, 64)
        limits = [count * 2e-6 * 2 ** (bucket - 1) for bucket, count in enumerate(row["latency"])]
        self.assertTrue(row["queue_seconds"] < row["total_seconds"] < sum(limits))

        first, second = self.succeeds(stat("10ms 2")).stdout.split("\n\n")[:2]
        self.assertRegex(first, rf"\nrpcbench \(pid {load.pid}\) to 127.0.0.1: STALLED")
        self.assertNotIn("last error", first)
        for report in first, second:
            datetime.strptime(report.splitlines()[0], "%Y-%m-%d %H:%M:%S %z")
        self.assertRegex(first, r"\n  v3 READ +[\d.]+ +[\d.]+ +64\.\d +0 +0 ")
        self.assertIn("STALLED", second)
        self.assertNotIn("  v3 READ", second)
        self.assertIn("waiting longest: v3 READ", second)
        self.assertRegex(stat("--prometheus").stdout, r"\nxprtrdma_stalled\{.*\} 1\n")

        self.server.send_signal(signal.SIGCONT)
        wait_until(lambda: self.jobs()[0]["state"] == "busy")

    def test_the_last_error_is_that_of_the_latest_timeout_or_connection(self):
        def last_error():
            return self.jobs()[0].get("last_error", "")

        self.start_load("publish,timeo=3")
        self.server.send_signal(signal.SIGSTOP)
        wait_until(lambda: "did not answer call" in last_error())
        self.server.kill()
        wait_until(lambda: "refused" in last_error())
        self.assertRegex(stat().stdout, rf"\n  last error, \d+ s ago: .*:{self.port}.*refused")

    def test_a_call_that_fails_on_a_connection_that_is_up_is_the_last_error(self):
        # A new connection has one credit.
        process = self.start_program("""
library = load()
transport = connect(library)
pause()
submit(library, transport, 1)
submit(library, transport, 18, timeout_ms=1)
while library.xprtrdma_process(transport, -1) == 0:
    pass
pause()
""", f"port={self.port}")
        process.stdout.readline()
        self.server.send_signal(signal.SIGSTOP)
        os.waitpid(self.server.pid, os.WUNTRACED)
        print(file=process.stdin, flush=True)
        process.stdout.readline()
        self.assertRegex(stat().stdout,
                         r"last error.*never sent: it waited for a credit.*\n.*\n.* up ")

    def test_the_procedure_that_has_waited_longest_is_named_in_flight_or_queued(self):
        for options, in_flight in (f"port={self.port}", 1), (f"bg,port={self.closed_port()}", 0):
            process = self.start_program("""
library = load()
transport = connect(library)
submit(library, transport, 18)
submit(library, transport, 1)
pause()
""", options)
            process.stdout.readline()
            (job,) = self.jobs(f"--pid {process.pid}")
            self.assertEqual((job["oldest_procedure"], job["queued"]), ("FSSTAT", 2 - in_flight))
            self.assertRegex(stat(f"--pid {process.pid}").stdout, "waiting longest: v3 FSSTAT, ")

    def test_prometheus_leaves_out_counters_that_are_zero_and_keeps_gauges(self):
        self.stop_load()
        (job,) = self.jobs()
        series = self.series()
        names = {name.partition("{")[0].removeprefix("xprtrdma_") for name in series}
        del job["counters"]["pinned_bytes"]
        self.assertEqual({name for name in job["counters"] if f"{name}_total" in names},
                         {name for name, count in job["counters"].items() if count > 0})
        self.assertLessEqual({"stalled", "queued_calls", "rpc_calls_total"}, names)
        self.assertNotIn("rpc_errors_total", names)
        (row,) = (row for row in job["procedures"] if row["procedure"] == "READ")
        self.assertEqual([value for name, value in series.items() if '"READ",le=' in name],
                         [count for count in accumulate(row["latency"]) if count > 0])

    def test_the_launcher_says_when_the_server_stops_and_resumes_and_its_sums_survive_a_kill(self):
        load = self.load("timeo=3,log=warning")
        launcher = self.start(f"--stats --allow-unused -- {path_of('rpcbench')} {load}",
                              "xprtrdma-run")
        wait_until(lambda: self.reads(launcher.pid) >= 100)
        self.server.send_signal(signal.SIGSTOP)
        self.read_until(launcher, f"server not responding at 127.0.0.1:{self.port}")
        self.server.send_signal(signal.SIGCONT)
        self.read_until(launcher, f"server OK at 127.0.0.1:{self.port}")
        wait_until(lambda: any(row["retransmits"] for row in self.jobs()[0]["procedures"]))

        os.kill(self.jobs()[0]["pid"], signal.SIGKILL)
        self.assertEqual(launcher.wait(PATIENCE), -signal.SIGKILL)
        sums = counts(Finished([], 0, "", launcher.stderr.read()))
        self.assertGreaterEqual(sums["placed_bytes"], 100 * 65536)
        self.assertGreaterEqual(sums["retransmits"], 1)
        self.assertEqual(list(self.folder.iterdir()), [])

    def read_until(self, process, text):
        self.assertTrue(any(text in line for line in process.stderr), text)

    def test_a_dead_process_leaves_nothing_and_ends_a_watch_of_it(self):
        load = self.start_load()
        watch = self.start(f"--json --pid {load.pid} 0.05 2000", "xprtrdma-stat")
        self.assertEqual(json.loads(watch.stdout.readline())["jobs"][0]["pid"], load.pid)
        load.kill()
        load.wait()
        watch.communicate(timeout=PATIENCE)
        self.assertEqual((watch.returncode, self.jobs()), (0, []))
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_only_what_is_provably_ours_is_removed(self):
        launcher = self.start(f"-- {path_of('rpcbench')} {self.load()}", "xprtrdma-run")
        wait_until(lambda: self.reads(launcher.pid) >= 100)
        (folder,), (file,) = (self.folder.glob(f"xprtrdma-{tool}.*") for tool in ("run", "stat"))
        ours = {folder, file, *folder.rglob("*")}
        shutil.copy(file, self.folder / "xprtrdma-stat.1.backup")
        shutil.copytree(folder, self.folder / "xprtrdma-run.backup", symlinks=True)
        for tool in "run", "stat":
            (self.folder / f"xprtrdma-{tool}.log").write_text("xprtrdma-run: calls=1\n")
            (self.folder / f"xprtrdma-{tool}.2.abcdef").touch()
            (self.folder / f"xprtrdma-{tool}.output").mkdir()
            (self.folder / f"xprtrdma-{tool}.output/results").touch()
        users = set(self.folder.rglob("*")) - ours
        launcher.kill()
        launcher.communicate(timeout=PATIENCE)

        wait_until(lambda: self.jobs() == [])
        self.succeeds(launch("--allow-unused -- true"))
        self.succeeds(run(f"rdma://127.0.0.1:{self.port} --provider iwarp --count 1 -o publish"))
        self.assertEqual(set(self.folder.rglob("*")), users)

    def held(self, name, data):
        """A file whose owner seems to be alive."""
        file = self.enterContext((self.folder / f"xprtrdma-stat.{name}").open("wb", buffering=0))
        fcntl.lockf(file, fcntl.LOCK_EX)
        file.write(data)
        return file

    def stopped_figures(self):
        """The contents of a job's file."""
        self.stop_load()
        (good,) = (file.read_bytes() for file in self.folder.iterdir())
        return good

    def series(self, line=""):
        """Prometheus's samples, of which no two may have the same name and labels."""
        samples = re.findall(r"^(xprtrdma_.*) (\S+)$",
                             self.succeeds(stat(f"--prometheus {line}")).stdout, re.M)
        self.assertEqual(len(samples), len(dict(samples)))
        return {name: float(value) for name, value in samples}

    def test_two_containers_with_the_same_pid_are_two_jobs(self):
        def replies():
            return {name: value for name, value in self.series().items() if "_replies_" in name}

        command = [*self.unshare("--pid", "--ipc", "--kill-child"), path_of("rpcbench"),
                   *self.load().split()]
        containers = [self.enterContext(subprocess.Popen(command, stdout=subprocess.DEVNULL))
                      for _ in range(2)]
        for container in containers:
            self.addCleanup(container.kill)
        wait_until(lambda: sum(job["counters"]["replies"] > 0 for job in self.jobs()) == 2)
        self.assertEqual([(job["pid"], job["opens"]) for job in self.jobs()], [(1, 1)] * 2)
        self.assertEqual(len(set(re.findall(r"mounted on (\S+)", stat("--mountstats").stdout))), 2)
        before = replies()
        containers[0].kill()
        wait_until(lambda: len(self.jobs()) == 1)
        after = replies()
        self.assertTrue(after)
        for name, value in after.items():
            self.assertGreaterEqual(value, before[name])

    @unittest.skipUnless(os.geteuid() == 0, "only root can give a file to another user")
    def test_all_shows_root_every_users_jobs_and_trusts_none_of_their_files(self):
        good = self.stopped_figures()
        # Two spellings of a server, which are printed alike.
        twins = b"".join((good[:64] + server.ljust(64, b"\0") + good[128:]).ljust(STRIDE, b"\0")
                         for server in (b"\x1b", b"\\u001b"))
        for name, uid, data in ("copy", 1001, good), ("twins", 1002, twins), ("short", 1003, b"x"):
            os.fchown(self.held(name, data).fileno(), uid, -1)
        dead = self.folder / good[16:48].rstrip(b"\0").decode()[:-1]
        dead.write_bytes(good[:16] + dead.name.encode().ljust(32, b"\0") + good[48:])
        os.chown(dead, 1004, -1)

        self.assertEqual([job["uid"] for job in self.jobs()], [0])
        self.assertEqual(sorted(job["uid"] for job in self.jobs("--all")), [0, 1001, 1002, 1002])
        self.assertEqual(sorted(re.findall(r'uid="(\d+)"', name)[0] for name in self.series("--all")
                                if name.startswith("xprtrdma_stalled")), ["0", "1001", "1002"])
        self.assertRegex(stat("--all").stdout, r"rpcbench \(pid \d+, uid 1001\)")
        self.assertTrue(dead.exists())

        flood = self.held("flood", b"")
        os.fchown(flood.fileno(), 1005, -1)
        for index in range(4097):
            os.pwrite(flood.fileno(), good[:256], index * STRIDE)
        flood.truncate(4097 * STRIDE)
        done = self.succeeds(stat("--all --json"))
        self.assertIn("only 4096 transports of user 1005", done.stderr)
        opens = {job["uid"]: job["opens"] for job in json.loads(done.stdout)["jobs"]}
        self.assertEqual(opens, {0: 1, 1001: 1, 1002: 1, 1005: 4096})

    def test_all_is_refused_to_other_users(self):
        other = self.unshare("--map-user=1001") if os.geteuid() == 0 else ()
        self.refuses(run("--all", "xprtrdma-stat", other), "only root.*use sudo")

    def test_damaged_files_do_no_harm(self):
        good = self.stopped_figures()
        opens = [job["opens"] for job in self.jobs()]
        self.held("empty", b"")
        self.held("short", good[:-1])
        self.held("ones", good[:12] + b"\xff" * (len(good) - 12))
        self.held("future", good[:8] + struct.pack("I", 99) + good[12:])
        os.mkfifo(self.folder / "xprtrdma-stat.pipe")
        (self.folder / "kept").write_bytes(good)
        (self.folder / "xprtrdma-stat.link").symlink_to("kept")
        self.assertEqual([job["opens"] for job in self.jobs()], opens)
        self.assertTrue((self.folder / "kept").exists())

        # The counts at its end can be anything, and its names any bytes.
        name = b'a"\\\n\x1b[2J\xff'.ljust(16, b"x")
        self.held("odd", good[:48] + name + good[64:-16000] + b"\xff" * 16000)
        self.assertIn('a"\\\n\x1b[2J\ufffdxxxxxx', [job["command"] for job in self.jobs()])
        for form in "", "--json", "--prometheus", "--mountstats":
            self.assertNotIn("\x1b", self.succeeds(stat(form)).stdout)

    def test_a_folder_that_cannot_be_used_costs_only_the_figures(self):
        os.environ["XPRTRDMA_STAT_DIR"] = str(self.folder / "missing")
        done = self.succeeds(run(f"rdma://127.0.0.1:{self.port} --provider iwarp --count 1 "
                                 "-o publish,log=warning"))
        self.assertIn("not publishing figures", done.stderr)

    def test_mistakes_on_the_command_line(self):
        for line in "0", "-1", "soon", "1 0", "1 2 3", "--pid 0", "--json --prometheus", "'\x1b'", \
                "--all --pid 1":
            self.refuses(stat(line), r"^xprtrdma-stat: [^\x1b]*see --help", 2)
