#!/usr/bin/env python3
"""Reads a data set with forked workers, as PyTorch's DataLoader does.

The directory has an index.txt, with one file name on each line. For each of those files this prints
the sum of its bytes, its size and its name. It needs only the shared libnfs and libxprtrdma.
"""

import argparse
import errno
import multiprocessing
import os
import sys
from ctypes import CDLL, byref, c_char_p, c_size_t, c_void_p, create_string_buffer
from ctypes.util import find_library
from functools import cache
from urllib.parse import unquote, urlsplit

BLOCK_SIZE = 1 << 20

libnfs = CDLL(find_library("nfs"))
libnfs.nfs_init_context.restype = c_void_p
libnfs.nfs_parse_url_dir.restype = c_void_p
libnfs.nfs_get_error.restype = c_char_p
xprtrdma = CDLL("libxprtrdma.so.0")
xprtrdma.xprtrdma_last_error.restype = c_char_p
# libnfs 6 swapped nfs_read's last two arguments.
BUFFER_FIRST = hasattr(libnfs, "rpc_nfs3_read_task")


class Mount:
    def __init__(self, url: str, options: str) -> None:
        parts = urlsplit(url)
        self.nfs = c_void_p(libnfs.nfs_init_context())
        self.block = create_string_buffer(BLOCK_SIZE)
        # libnfs applies the query, such as uid=, to the context. libnfs 4 knows no other part.
        query = f"nfs://server/path?{parts.query}".rstrip("?")
        parsed = c_void_p(libnfs.nfs_parse_url_dir(self.nfs, os.fsencode(query)))
        self.check(0 if parsed else -errno.EINVAL)
        libnfs.nfs_destroy_url(parsed)
        if parts.port:
            options += f",nfsport={parts.port}"
        if xprtrdma.xprtrdma_nfs_attach(self.nfs, options.encode()) < 0:
            raise OSError(os.fsdecode(xprtrdma.xprtrdma_last_error()))
        server, path = os.fsencode(parts.hostname or ""), os.fsencode(unquote(parts.path))
        self.check(libnfs.nfs_mount(self.nfs, server, path))

    def check(self, result: int) -> int:
        if result < 0:
            raise OSError(-result, os.fsdecode(libnfs.nfs_get_error(self.nfs) or b"failed"))
        return result

    def read(self, name: bytes) -> bytes:
        file = c_void_p()
        self.check(libnfs.nfs_open(self.nfs, b"/" + name, os.O_RDONLY, byref(file)))
        size = c_size_t(BLOCK_SIZE)
        arguments = (self.block, size) if BUFFER_FIRST else (size, self.block)
        data = bytearray()
        try:
            while count := self.check(libnfs.nfs_read(self.nfs, file, *arguments)):
                data += memoryview(self.block)[:count]
        finally:
            libnfs.nfs_close(self.nfs, file)
        return bytes(data)


@cache
def mount_for(pid: int, url: str, options: str) -> Mount:
    """Each process gets its own. On RDMA a worker could use its parent's, but not on TCP."""
    return Mount(url, options)


def load(url: str, options: str, name: bytes) -> bytes:
    data = mount_for(os.getpid(), url, options).read(name)
    return b"%d %d %s\n" % (sum(data), len(data), name)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("url", help="nfs://SERVER/EXPORT/DIRECTORY[?uid=N&...]")
    parser.add_argument("options", nargs="?", default="", help="as in xprtrdma(7)")
    parser.add_argument("--workers", type=int, default=4)
    given = parser.parse_args()
    try:
        index = mount_for(os.getpid(), given.url, given.options).read(b"index.txt")
        work = [(given.url, given.options, name) for name in index.splitlines() if name]
        with multiprocessing.get_context("fork").Pool(given.workers) as pool:
            sys.stdout.buffer.writelines(pool.starmap(load, work))
    except (OSError, ValueError) as error:
        sys.exit(f"loader.py: {error}")


if __name__ == "__main__":
    main()
