"""An unmodified libtirpc program under the launcher, against servers of the test's own."""

from fleet import FleetTest, counts, launch
from tools import path_of

NFS, ECHO = 100003, 0x20049002
WAYS = "create timed vers tp tli tcp udp"


class Programs(FleetTest):
    def setUp(self):
        super().setUp()
        _, self.rdma, self.tcp = self.serve()

    def client(self, flags, ways, program=NFS, version=3, port=2049):
        return launch(f"--provider iwarp --stats {flags} -- {path_of('stock_tirpc_client')} "
                      f"127.0.0.1 {program} {version} {port} {ways}")

    def test_each_way_to_make_a_client_gives_rdma(self):
        done = self.succeeds(self.client(f"-o port={self.rdma}", WAYS))
        self.assertEqual(done.stdout, "rdma 3\n" * 7)
        # clnt_create_vers asks for the highest version, and then for the one that is offered.
        self.assertEqual((counts(done)["contexts"], counts(done)["replies"]), (7, 9))

    def test_the_port_in_an_address_is_dialled_or_said_to_be_ignored(self):
        self.assertEqual(self.succeeds(self.client("", "tli", port=self.rdma)).stdout, "rdma 3\n")
        done = self.succeeds(self.client(f"-o port={self.rdma}", "tcp", port=self.tcp))
        self.assertIn(f"ignored port {self.tcp}", done.stderr)

    def test_a_failure_to_create_has_libtirpcs_status_and_our_cause(self):
        done = self.client(f"-o port={self.rdma}", "too_new")
        self.assertRegex(done.stderr, "too_new: RPC: Program/version mismatch")
        done = self.client(f"-o port={self.closed_port()}", "create")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, "(?s)xprtrdma-run: .*is the server listening.*create: RPC: ")

    def test_a_server_can_be_left_on_tcp_or_fall_back_to_it(self):
        closed = f"-o port={self.closed_port()}"
        done = self.client(f"{closed} --server nfs://127.0.0.1/=tcp,nfsport={self.tcp}", "create")
        self.assertEqual((done.stdout, counts(done)["tcp_fallbacks"]), ("tcp 3\n", 0), done.stderr)
        done = self.client(f"{closed},fallback=tcp", "tcp tli", port=self.tcp)
        self.assertEqual((done.stdout, counts(done)["tcp_fallbacks"]), ("tcp 3\n" * 2, 2))
        self.assertRegex(done.stderr, "falling back to TCP for 127.0.0.1: .*refused")
        self.assertNotIn("own socket", done.stderr)

    def test_a_client_on_the_programs_own_socket_is_not_passed_over_in_silence(self):
        done = self.client("", "vc", port=self.tcp)
        self.assertEqual((done.returncode, done.stdout), (125, "socket 3\n"))
        self.assertEqual(done.stderr.count("made its own socket"), 1)

    def test_another_program_uses_rdma_only_if_it_is_named(self):
        echo = self.start("127.0.0.1:0 provider=iwarp", "echo_server")
        port = echo.stdout.readline().split()[-1]
        for name in hex(ECHO).upper(), ECHO:
            done = self.client(f"--program ' {name} = port={port},'", "create tli", ECHO, 1)
            self.assertEqual(self.succeeds(done).stdout, "rdma 1\n" * 2)
        # The TCP port is the NFS server's, which has no such program.
        done = self.client("--allow-unused", "tcp", ECHO, 1, self.tcp)
        self.assertIn("Program unavailable", done.stderr)
        self.assertEqual(counts(done)["contexts"], 0)

    def test_a_server_that_the_program_never_names_is_pointed_out(self):
        done = self.succeeds(self.client(f"-o port={self.rdma} --server Filer.=soft", "create"))
        self.assertIn("--server filer was not used", done.stderr)
