"""A MOUNT service on loopback, for programs that run on the ideal device."""

import socketserver
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

LAST_FRAGMENT = 1 << 31
# By procedure, in RFC 1813's words. MNT gives a handle of four zero bytes, and AUTH_SYS. EXPORT
# gives an empty list.
RESULTS = {1: [0, 4, 0, 1, 1], 5: [0]}


class _Handler(socketserver.StreamRequestHandler):
    def handle(self) -> None:
        with suppress(ConnectionError):
            while len(mark := self.rfile.read(4)) == 4:
                call = self.rfile.read(int.from_bytes(mark, "big") & ~LAST_FRAGMENT)
                xid, procedure = struct.unpack_from(">I16xI", call)
                words = [xid, 1, 0, 0, 0, 0, *RESULTS.get(procedure, [])]
                self.wfile.write(
                    struct.pack(f">{1 + len(words)}I", LAST_FRAGMENT | 4 * len(words), *words))


@contextmanager
def mount_port() -> Iterator[int]:
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()
