"""Programs with habits of their own, which the launcher must leave as they are over TCP."""

import os
import shlex
import signal
import sys

from nfsd import NfsdTest, counts, setting
from tools import path_of, run

# As Python's bindings do, this finds every function of libnfs by dlopen and dlsym.
BY_DLSYM = """
import ctypes, select, sys
libnfs = ctypes.CDLL("libnfs.so.13")
libnfs.nfs_init_context.restype = ctypes.c_void_p
def has_cxx_runtime():
    return "libstdc++" in open("/proc/self/maps").read()
def mount(server):
    nfs, results = ctypes.c_void_p(libnfs.nfs_init_context()), []
    done = ctypes.CFUNCTYPE(None, ctypes.c_int)(results.append)
    assert libnfs.nfs_mount_async(nfs, server.encode(), sys.argv[1].encode(), done, None) == 0
    for _ in range(1000):
        waits = select.poll()
        waits.register(libnfs.nfs_get_fd(nfs), libnfs.nfs_which_events(nfs))
        if not results:
            libnfs.nfs_service(nfs, sum(events for _, events in waits.poll(100)))
    assert results == [0], results
    return nfs
"""


class Guest(NfsdTest):
    def python(self, text, more=""):
        program = f"{sys.executable} -IS -c {shlex.quote(BY_DLSYM + text)} {self.there}"
        return self.succeeds(self.launch(program, more))

    def stock(self, tool, steps):
        return self.succeeds(
            self.launch(f"{path_of(tool)} {setting('TCP_HOST')} {self.there} {steps}"))

    def test_a_context_from_dlsym_is_attached_however_libnfs_was_linked(self):
        for folder in "", os.environ["SYMBOLIC"]:
            os.environ["LD_LIBRARY_PATH"] = folder
            self.assertGreater(counts(self.python("mount('127.0.0.1')").stderr)["calls"], 0)
        del os.environ["LD_LIBRARY_PATH"]

    def test_a_new_context_at_an_old_address_gets_its_own_servers_options(self):
        done = self.python("""
hosts_at = {}
for round in range(12):
    host = ["localhost", "127.0.0.1"][round // 3 % 2]
    nfs = mount(host)
    made = libnfs.nfs_mkdir(nfs, b"/%d" % round) == 0
    assert made == (host != "localhost"), round
    hosts_at.setdefault(nfs.value, set()).add(host)
    libnfs.nfs_destroy_context(nfs)
print(max(map(len, hosts_at.values())))
""", "--server localhost=ro")
        self.assertEqual(done.stdout, "2\n", "no address was used for both hosts")

    def test_the_choice_of_libstdcxx_is_left_to_the_program(self):
        done = self.python("print(has_cxx_runtime(), mount('127.0.0.1') and has_cxx_runtime())")
        self.assertEqual(done.stdout, "False False\n")

    def test_a_program_built_with_the_address_sanitizer_runs(self):
        os.environ["ASAN_OPTIONS"] = "detect_leaks=0"
        self.addCleanup(os.environ.pop, "ASAN_OPTIONS")
        done = self.stock("sanitized_libnfs_client", "mount")
        self.assertGreater(counts(done.stderr)["calls"], 0)
        self.succeeds(self.launch(f"env ASAN_OPTIONS=detect_leaks=0 "
                                  f"{path_of('sanitized_libnfs_client')} host /", "--allow-unused"))

    def test_a_program_may_mount_under_a_mutex_that_it_locks_for_fork(self):
        self.assertEqual(self.stock("stock_libnfs_client", "atfork mount fork").stdout,
                         "atfork\nmount\nfork\n")

    def test_a_program_with_another_allocator_mounts_and_forks(self):
        preload = 'LD_PRELOAD="$LD_PRELOAD:libjemalloc.so.2" MALLOC_CONF=stats_print:true'
        client = f"{path_of('stock_libnfs_client')} {setting('TCP_HOST')} {self.there}"
        line = f"{preload} exec {client} atfork mount fork"
        done = self.succeeds(self.launch(f"sh -c {shlex.quote(line)}"))
        self.assertIn("jemalloc statistics", done.stderr)
        self.assertGreater(counts(done.stderr)["calls"], 0)

    def test_boost_asio_hears_of_every_reply(self):
        done = self.succeeds(self.launch(f"{path_of('asio_client')} {self.url}"))
        self.assertEqual(done.stdout, "50 calls answered\n")

    def test_an_alarm_that_was_set_before_the_launcher_goes_off_in_the_program(self):
        start = "import os, signal, sys; signal.alarm(2); os.execv(sys.argv[1], sys.argv[1:])"
        done = run("--allow-unused -- sleep 50", "xprtrdma-run", [sys.executable, "-ISc", start])
        self.assertEqual(done.returncode, -signal.SIGALRM)

    def test_ro_keeps_qemu_from_truncating_a_file(self):
        self.succeeds(self.launch(f"qemu-img create {self.url}/disk 1M"))
        for way in "rdma", f"proto=tcp,port={setting('NFS_PORT')}":
            done = self.launch(f"qemu-img create {self.url}/disk 2M", f"-o ro,{way}")
            self.assertNotEqual(done.returncode, 0)
            self.assertIn("ROFS", done.stderr)
        self.assertIn("(1048576 bytes)", self.launch(f"qemu-img info {self.url}/disk").stdout)
