"""Figures never change how a job ends, nor what a program can do."""

import os
import shlex
import tempfile

from fleet import FleetTest, counts, launch
from tools import PATIENCE, path_of, run, wait_until


class Process(FleetTest):
    def setUp(self):
        super().setUp()
        _, self.port, _ = self.serve()

    def program(self, text, options=""):
        return self.start_program(text, f"port={self.port},{options}")

    def finish(self, process):
        printed = process.communicate("\n", PATIENCE)[0]
        self.assertEqual((process.returncode, list(self.folder.iterdir())), (0, []))
        return printed

    def test_any_number_of_servers_take_one_descriptor(self):
        # With bg, a transport opens although nothing listens at these loopback addresses.
        process = self.program("""
library = load()
before = descriptors()
for number in 2 * list(range(1100)):
    visit(library, f"127.1.{number // 250}.{number % 250 + 1}")
pause(descriptors() - before)
""", f"bg,port={self.closed_port()}")
        self.assertEqual(process.stdout.readline(), "1\n")
        self.assertEqual([job["opens"] for job in self.jobs()], [2] * 1100)
        self.finish(process)

    def test_loading_the_library_again_and_again_takes_one_descriptor_and_no_mapping(self):
        # dlclose leaves the library loaded.
        process = self.program("""
before = descriptors()
for _ in range(5):
    library = load()
    visit(library)
    unload(library)
pause(descriptors() - before, open("/proc/self/maps").read().count("xprtrdma-stat."))
""")
        self.assertEqual(process.stdout.readline(), "1 0\n")
        self.assertEqual([job["opens"] for job in self.jobs()], [5])
        self.finish(process)

    def test_a_program_may_close_our_descriptor_and_reuse_its_number(self):
        process = self.program("""
library = load()
visit(library)
os.closerange(3, 100)
own = [os.memfd_create("own") for _ in range(30)]
visit(library)
pause()
unload(library)
print({os.fstat(each).st_size for each in own})
""")
        process.stdout.readline()
        self.assertEqual([job["pid"] for job in self.jobs()], [process.pid])
        self.assertEqual(self.finish(process), "{0}\n")

    def test_a_child_has_its_own_figures_and_leaves_its_parents(self):
        process = self.program("""
library = load()
visit(library)
if os.fork() == 0:
    visit(library)
    pause(os.getpid())
    sys.exit()
os.wait()
pause()
""")
        child = int(process.stdout.readline())
        self.assertEqual({job["pid"]: job["opens"] for job in self.jobs()},
                         {process.pid: 1, child: 1})
        print(file=process.stdin, flush=True)
        process.stdout.readline()
        self.assertEqual([job["pid"] for job in self.jobs()], [process.pid])
        self.finish(process)

    def test_figures_return_with_the_next_transport_after_the_folder_is_cleaned(self):
        process = self.program("""
library = load()
visit(library)
os.system("rm -f $XPRTRDMA_STAT_DIR/*")
visit(library)
pause()
""")
        process.stdout.readline()
        self.assertEqual([job["pid"] for job in self.jobs()], [process.pid])
        self.finish(process)

    def test_a_limit_on_file_size_costs_only_the_figures(self):
        done = run(f"rdma://127.0.0.1:{self.port} --provider iwarp --count 1 -o publish,log=info",
                   under=["prlimit", "--fsize=16384"])
        self.assertRegex(self.succeeds(done).stderr, "not publishing.* 16 KiB; .* ulimit -f")
        self.assertEqual(list(self.folder.iterdir()), [])

    def test_a_busy_jobs_file_may_be_shortened_and_is_then_whole_again(self):
        # The first figures are those of a closed transport, which writes no more snapshots.
        process = self.program("""
import select
library = load()
first, transport = connect(library), connect(library)
library.xprtrdma_close(first)
print(flush=True)
for _ in range(10_000):
    call(library, transport, 100)
    if select.select([0], [], [], 0)[0]:
        break
""")
        process.stdout.readline()
        (file,) = self.folder.iterdir()
        whole = file.stat().st_size
        file.chmod(0o600)
        for length in 0, whole // 2, whole // 4:
            before = self.jobs()[0]["counters"]["replies"]
            os.truncate(file, length)
            wait_until(lambda: process.poll() is not None or file.stat().st_size == whole)
            self.assertIsNone(process.poll())
            wait_until(lambda: self.jobs()[0]["counters"]["replies"] > before)
            self.assertEqual([job["opens"] for job in self.jobs()], [2])
        self.finish(process)

    def test_the_limit_on_file_size_may_be_lowered_under_an_open_transport(self):
        # Python ignores SIGXFSZ unless told otherwise.
        self.finish(self.program("""
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
library = load()
transport = connect(library)
resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
call(library, transport, 2)
library.xprtrdma_close(transport)
"""))

    def test_no_snapshot_goes_to_a_file_that_took_the_number_of_our_descriptor(self):
        # Many file systems give the new file the removed one's inode, too.
        process = self.program("""
library = load()
transport = connect(library)
(ours,) = (each.path for each in os.scandir(os.environ["XPRTRDMA_STAT_DIR"]))
(number,) = (int(each.name) for each in os.scandir("/proc/self/fd")
             if os.path.realpath(each.path) == os.path.realpath(ours))
os.close(number)
os.unlink(ours)
os.dup2(os.open(ours + ".own", os.O_RDWR | os.O_CREAT), number)
os.unlink(ours + ".own")
call(library, transport, 2)
library.xprtrdma_close(transport)
visit(library)
print(os.fstat(number).st_size)
""")
        self.assertEqual(self.finish(process), "0\n")


class Launcher(FleetTest):
    def setUp(self):
        super().setUp()
        _, self.port, _ = self.serve()

    def job(self, script="{}", under=(), flags="--stats"):
        """Runs a shell script, in which {} is a program that makes two CLIENTs."""
        client = f"{path_of('stock_tirpc_client')} 127.0.0.1 100003 3 0 create create"
        return launch(f"{flags} --provider iwarp --server 127.0.0.1=port={self.port} -- "
                      f"sh -c {shlex.quote(script.format(client))}", under)

    def succeeds(self, done):
        self.assertEqual(done.stdout, "rdma 3\n" * 2, done.stderr)
        self.assertNotRegex(done.stderr, "nothing was attached|was not used")
        self.assertEqual(list(self.folder.iterdir()), [])
        return super().succeeds(done)

    def with_tmpfs(self, options, then="true"):
        """Gives the job a small file system of its own as the folder."""
        return [*self.unshare("--mount"), "sh", "-c",
                f'mount -t tmpfs -o {options} none {self.folder} && {then} && exec "$@"', "sh"]

    def test_a_full_folder_costs_only_the_figures(self):
        full = self.with_tmpfs("size=64k", f"head -c 64k /dev/zero >{self.folder}/filler")
        done = self.succeeds(self.job(under=full))
        self.assertRegex(done.stderr, "(?s)not publishing figures.*No space.*these sums leave out")
        self.assertEqual(counts(done)["contexts"], 2)
        self.refuses(self.job("true", full), "nothing was attached", 125)

    def test_a_folder_that_runs_out_of_inodes_at_any_point_costs_only_the_figures(self):
        said = [self.succeeds(self.job(under=self.with_tmpfs(f"nr_inodes={count}"))).stderr
                for count in range(1, 16)]
        self.assertRegex(said[0], "cannot tell what the program used: .*No space")
        self.assertNotRegex(said[-1], "cannot|leave out")

    def test_the_folder_may_be_cleaned_before_or_after_the_program_attaches(self):
        for script in "rm -rf $XPRTRDMA_STAT_DIR/*; {}", "{}; rm -rf $XPRTRDMA_STAT_DIR/*":
            self.assertRegex(self.succeeds(self.job(script)).stderr,
                             "cannot tell what the program used: .* was removed")
        self.succeeds(self.job("find $XPRTRDMA_STAT_DIR -type f -delete; {}"))

    def test_a_limit_on_file_size_costs_only_the_figures(self):
        for limit in 0, 16384:
            done = self.succeeds(self.job(under=["prlimit", f"--fsize={limit}"]))
            self.assertEqual(counts(done)["contexts"], 2)
            self.assertRegex(done.stderr, "these sums leave out .* ulimit -f")

    def test_nothing_is_written_to_a_log_that_is_at_the_limit(self):
        log = self.enterContext(tempfile.NamedTemporaryFile())
        self.succeeds(self.job(f"ulimit -f 0; {{}} 2>{log.name}", flags=""))
