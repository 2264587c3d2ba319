"""rpcbench against an rpcbind whose answers hold the wrong address.

It runs in the lab's guest, in a network namespace of its own, where it may listen on port 111.
"""

import socket
import socketserver
import struct
import subprocess
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path

from tools import ToolTest, run, use_copies_of_tools

PROG_MISMATCH = 2
GETPORT_OR_GETADDR = 3
MNT = 1
AUTH_SYS = 1

# Takes a call's version, procedure and arguments. Returns the accept status and what follows it.
Service = Callable[[int, int, bytes], bytes]


def words(*values: int) -> bytes:
    return struct.pack(f"!{len(values)}I", *values)


def opaque(data: bytes) -> bytes:
    return words(len(data)) + data + bytes(-len(data) % 4)


def after_auth(data: bytes) -> bytes:
    return data[8 + (int.from_bytes(data[4:8]) + 3) // 4 * 4:]


def mountd(_version: int, procedure: int, _arguments: bytes) -> bytes:
    """quirky_server's handle for a directory is its name."""
    return words(0) + (words(0) + opaque(b"good") + words(1, AUTH_SYS) if procedure == MNT else b"")


def rpcbind(versions: range, address: str, port: int, netid: bytes = b"tcp") -> Service:
    def answer(version: int, procedure: int, arguments: bytes) -> bytes:
        if version not in versions:
            return words(PROG_MISMATCH, versions[0], versions[-1])
        if procedure != GETPORT_OR_GETADDR:
            return words(0)
        if version == 2:
            return words(0, port)
        known = port != 0 and arguments[8:].startswith(opaque(netid))
        return words(0) + opaque(f"{address}.{port >> 8}.{port & 255}".encode() if known else b"")
    return answer


def setUpModule() -> None:
    use_copies_of_tools("quirky_server")
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)


class OnlyThePortIsTaken(ToolTest):
    def setUp(self) -> None:
        root = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (root / "good").mkdir()
        server = self.start("", tool="quirky_server", cwd=root, stderr=None)
        assert server.stdout
        rdma_port = server.stdout.readline().split()[0]
        self.options = f"--provider iwarp -o addr=127.0.0.1:{rdma_port} --size 4k"

    def serve(self, host: str, port: int, service: Service) -> int:
        """Answers RPC over TCP until the test ends, and returns the port."""
        class Connection(socketserver.StreamRequestHandler):
            def handle(self) -> None:
                while mark := self.rfile.read(4):
                    call = self.rfile.read(int.from_bytes(mark) & 0x7fffffff)
                    xid, _, _, _, version, procedure = struct.unpack_from("!6I", call)
                    arguments = after_auth(after_auth(call[24:]))
                    reply = words(xid, 1, 0, 0, 0) + service(version, procedure, arguments)
                    self.wfile.write(words(0x80000000 | len(reply)) + reply)

        class Server(socketserver.ThreadingTCPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
            allow_reuse_address = True

        server = self.enterContext(Server((host, port), Connection))
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        self.addCleanup(server.shutdown)
        return int(server.server_address[1])

    def mounts(self, host: str) -> None:
        rows = self.measure(f"nfs://{host}/good {self.options} --op null --count 2")
        self.assertEqual(rows[0]["ops"], 2)

    # Dialling 0.0.0.0 reaches 127.0.0.1, so MOUNT listens elsewhere.
    def test_from_a_wildcard_address(self) -> None:
        port = self.serve("127.0.0.2", 0, mountd)
        self.serve("127.0.0.2", 111, rpcbind(range(2, 5), "0.0.0.0", port))
        self.mounts("127.0.0.2")
        target = f"nfs://127.0.0.2/good {self.options} --strategy frwr"
        self.assertRegex(self.succeeds(run(f"check {target}")).stdout, "ok +round trip")
        self.assertEqual(len(self.measure(f"crossover {target} --count 1")), 3)

    def test_from_an_rpcbind_that_has_only_version_4(self) -> None:
        port = self.serve("127.0.0.2", 0, mountd)
        self.serve("127.0.0.2", 111, rpcbind(range(4, 5), "0.0.0.0", port))
        self.mounts("127.0.0.2")

    def test_over_ipv6(self) -> None:
        port = self.serve("::1", 0, mountd)
        self.serve("::1", 111, rpcbind(range(3, 5), "2001:db8::9", port, b"tcp6"))
        self.mounts("[::1]")

    def test_with_neither_mount_nor_nfsv4_check_names_both(self) -> None:
        self.serve("127.0.0.2", 111, rpcbind(range(2, 5), "0.0.0.0", 0))
        done = run(f"check nfs://127.0.0.2/good {self.options}")
        self.assertRegex(done.stdout, "note +MOUNT .*not registered; start mountd")
        self.check_stops_at(done, "connection", "answers, but not in NFSv4; .*mountd")
