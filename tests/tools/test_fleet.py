"""One command line on every kind of node, against Linux's server. It runs in the lab's guest."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from pathlib import Path

from fleet import FleetTest, counts, launch, stat
from tools import PATIENCE, Finished, path_of, run, wait_until

RXE, SIW = "192.0.2.1", "10.0.2.15"
DATA = os.urandom(300_001)


def shell(line, **more):
    return subprocess.run(line, shell=True, check=True, text=True, stdout=subprocess.PIPE,
                          **more).stdout


def without(*folders):
    """As in a container that was not given these."""
    hide = "".join(f"mount -t tmpfs none {folder} && " for folder in folders)
    return ["unshare", "--mount", "sh", "-c", hide + 'exec "$@"', "sh"]


# A mount point cannot be removed, so the rest of /dev goes too, and /dev/shm with it.
NO_NODES = without("/dev")
NO_DEVICE = without("/dev", "/sys/class/infiniband")
LOCKED_64K = ["prlimit", "--memlock=65536", "setpriv", "--bounding-set=-ipc_lock,-sys_resource"]


class Fleet(FleetTest):
    def setUp(self):
        super().setUp()
        self.there = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/export")))
        self.there.chmod(0o777)
        (self.there / "file").write_bytes(DATA)
        self.client = f"{path_of('stock_libnfs_client')} {RXE} {self.there}"

    def copy(self, flags, source=RXE, target=RXE, under=()):
        done = launch(f"--stats {flags} -- nfs-cp nfs://{source}{self.there}/file "
                      f"nfs://{target}{self.there}/copy", under)
        if done.returncode == 0:
            self.assertTrue((self.there / "copy").read_bytes() == DATA)
            (self.there / "copy").unlink()
        return done

    def test_one_copy_goes_from_a_tcp_filer_to_an_rdma_one(self):
        done = self.succeeds(self.copy(f"-o rdma,port=20049 --server {SIW}=proto=tcp", source=SIW))
        self.assertEqual((counts(done)["contexts"], counts(done)["placed_bytes"]), (2, 0))
        self.assertGreaterEqual(counts(done)["read_chunk_bytes"], len(DATA) - 3)

    def test_a_bare_addr_that_captures_a_second_host_is_pointed_out(self):
        done = self.succeeds(self.copy(f"-o addr={RXE}", source="127.0.0.1"))
        self.assertIn(f"both 127.0.0.1 and {RXE} go to the one addr=", done.stderr)
        done = self.copy(f"-o remoteports={RXE}-{RXE} --server 127.0.0.1=addr={SIW},log=info",
                         source="127.0.0.1")
        self.assertNotIn("the one addr=", self.succeeds(done).stderr)
        self.assertIn(f"connected to {SIW}", done.stderr)

    def test_a_line_from_proc_mounts_works(self):
        shell(f"modprobe nfsv3 && mount -t nfs -o vers=3,rdma,nolock,mountport=20048 "
              f"{RXE}:/export {self.folder}")
        line = re.search(rf"{self.folder} nfs (\S+)", Path("/proc/mounts").read_text())[1]
        shell(f"umount {self.folder}")
        done = self.succeeds(self.copy(f"-o {line},log=info"))
        self.assertEqual(counts(done)["placed_bytes"], len(DATA))
        self.assertRegex(done.stderr, "belong to the file system.*namlen=")
        self.succeeds(run(f"nfs://{RXE}{self.there} --count 1 -o {line}"))
        done = self.copy(f"-o {line},sec=krb5")
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("security belongs to the program", done.stderr)

    def test_the_tools_agree_on_a_port_in_the_url(self):
        if "rdma 20055" not in Path("/proc/fs/nfsd/portlist").read_text():
            Path("/proc/fs/nfsd/portlist").write_text("rdma 20055")
        (self.there / "a b").mkdir()
        for url, said in ((f"{RXE}:20055{self.there}", f"connected to {RXE}:20055"),
                          (f"{RXE}{self.there}?nfsport=20055", f"connected to {RXE}:20055"),
                          (f"{RXE}{self.there}?nfsport=2049", "ignored (port |nfsport=)2049")):
            self.assertRegex(self.succeeds(launch(f"-o log=info nfs-ls nfs://{url}")).stderr, said)
            done = run(f"nfs://{url.replace(str(self.there), f'{self.there}/a%20b')} "
                       "--op null --count 1 -o log=info")
            self.assertRegex(self.succeeds(done).stderr, said)

    def test_a_node_without_rdma_falls_back_or_is_told_what_it_can_do(self):
        del os.environ["XPRTRDMA_STAT_DIR"]
        for under, remedy in ((NO_NODES, "start the container with --device /dev/infiniband"),
                              (NO_DEVICE, "have root on the host add a software device")):
            done = self.copy("", under=under)
            self.assertNotEqual(done.returncode, 0)
            self.assertRegex(done.stderr, f"{remedy}.*with fallback=tcp")
            self.check_stops_at(run(f"check nfs://{RXE}/export", under=under), "device", remedy)
        # It would take an hour if it waited.
        for host, under in (RXE, NO_NODES), ("127.0.0.1", ()):
            done = self.copy("-o fallback=tcp,connect_timeout=3600", host, host, under)
            self.assertEqual(counts(self.succeeds(done))["tcp_fallbacks"], 2)
            self.assertRegex(done.stderr, f"falling back to TCP for {host}: no RDMA")

    def test_a_hard_limit_of_64_kib_is_not_met_with_advice_to_raise_it_by_ulimit(self):
        remedy = "64 ?(KiB|k).*--ulimit memlock=-1 for a container"
        done = self.copy("", under=LOCKED_64K)
        self.assertNotEqual(done.returncode, 0)
        self.assertRegex(done.stderr, remedy)
        self.assertNotIn("raise it with ulimit", done.stderr)
        self.check_stops_at(run(f"check nfs://{RXE}/export", under=LOCKED_64K), "locked memory",
                            remedy)

    def readable_by_all(self):
        """Another user may be unable to reach the build."""
        tree = self.folder / "tree"
        built = Path(os.environ["TOOLS_DIR"]).parent
        for name in "bin/xprtrdma-run", "bin/xprtrdma-stat", "lib/libxprtrdma.so.0":
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(built / name, tree / name)
        shutil.copytree(built / "lib/xprtrdma", tree / "lib/xprtrdma")
        os.environ["TOOLS_DIR"] = str(tree / "bin")

    def test_a_program_that_drops_privileges_is_seen_by_its_user_and_by_root_alone(self):
        self.readable_by_all()
        launcher = self.start(f"--stats -- {self.client} nobody mount stat wait kill",
                              "xprtrdma-run", stdin=subprocess.PIPE)
        self.assertEqual([launcher.stdout.readline() for _ in range(3)][-1], "stat\n")
        self.assertEqual(self.jobs(), [])
        (job,) = self.jobs(f"--pid {launcher.pid}")
        self.assertEqual([(each["pid"], each["uid"]) for each in self.jobs("--all")],
                         [(job["pid"], 65534)])
        for uid, seen in (65534, True), (1234, False):
            done = run("", "xprtrdma-stat", ["setpriv", f"--reuid={uid}"])
            self.assertEqual(f"(pid {job['pid']})" in self.succeeds(done).stdout, seen)

        done = Finished([], 0, *launcher.communicate("\n", PATIENCE))
        self.assertEqual(launcher.returncode, -signal.SIGKILL)
        self.assertEqual((counts(done)["contexts"], counts(done)["replies"]),
                         (1, job["counters"]["replies"]))
        self.assertEqual(list(self.folder.glob("xprtrdma-*")), [])

    def test_a_program_that_becomes_a_daemon_before_it_mounts_is_on_rdma(self):
        launcher = self.start(f"-- {self.client} daemon wait mount stat wait", "xprtrdma-run",
                              stdin=subprocess.PIPE)
        self.assertEqual(launcher.wait(PATIENCE), 0)
        print(file=launcher.stdin, flush=True)
        self.assertEqual([launcher.stdout.readline() for _ in range(4)][-1], "stat\n")
        self.assertEqual([job["strategy"] for job in self.jobs()], ["frwr"])
        self.assertEqual(launcher.communicate("\n", PATIENCE)[1], "")

    def test_portmap_and_mount_stay_on_tcp_for_a_libtirpc_program(self):
        client = f"--stats --allow-unused {path_of('stock_tirpc_client')} {RXE}"
        self.assertEqual(launch(f"{client} 100003 3 0 vers tcp").stdout, "rdma 4\nrdma 3\n")
        done = launch(f"{client} 100005 3 0 timed")
        self.assertEqual((done.stdout, counts(done)["contexts"]), ("tcp 3\n", 0))

    def test_libnfs_retransmits_are_counted_and_other_tools_read_the_figures(self):
        shell("labctl disk-up")
        launcher = self.start(f"-o timeo=10 -- {path_of('stock_libnfs_client')} {RXE} /export/disk "
                              "mount wait write wait", "xprtrdma-run", stdin=subprocess.PIPE)
        self.assertEqual(launcher.stdout.readline(), "mount\n")
        self.addCleanup(shell, "labctl thaw")
        shell("labctl freeze")
        print(file=launcher.stdin, flush=True)
        self.assertIn(f"server not responding at {RXE}", launcher.stderr.readline())
        wait_until(lambda: self.jobs()[0]["counters"]["retransmits"] > 0)
        wait_until(lambda: self.jobs()[0]["state"] == "stalled")
        shell("labctl thaw")
        self.assertTrue(any(f"server OK at {RXE}" in line for line in launcher.stderr))
        self.assertEqual([launcher.stdout.readline() for _ in range(2)], ["wait\n", "write\n"])

        (job,) = self.jobs()
        (row,) = (row for row in job["procedures"] if row["retransmits"] > 0)
        self.assertEqual((row["procedure"], row["calls"], row["retransmits"]),
                         ("CREATE", 1, job["counters"]["retransmits"]))

        metrics = stat("--prometheus").stdout
        self.assertRegex(metrics, r'_count\{.*procedure="CREATE"\} 1\n')
        shell("promtool check metrics", input=metrics)
        saved = self.folder / "mountstats"
        saved.write_text(stat("--mountstats").stdout)
        self.assertRegex(shell(f"mountstats --file {saved}"),
                         rf"CREATE:\n\t1 ops \S+ \t{row['retransmits']} retrans")
        self.assertIn("create", shell(f"mountstats nfsstat --file {saved}"))
