"""Unmodified programs under the launcher, and the example, against Linux's NFS server."""

import hashlib
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

from nfsd import NfsdTest, counts, on_server, options, setting
from tools import path_of, run

MIB = 1 << 20


class Unmodified(NfsdTest):
    @contextmanager
    def server_does(self, **least: int) -> Iterator[None]:
        """The server's own counts of RDMA Reads, Writes and Receives must grow by this much."""
        before = counts(on_server("labctl", "rdma-counters"))
        yield
        after = counts(on_server("labctl", "rdma-counters"))
        for name, count in least.items():
            self.assertGreaterEqual(after[name] - before[name], count, name)

    def test_nfs_cp_nfs_cat_and_nfs_ls_in_child_processes(self) -> None:
        sizes = [1, 4097, 2 * MIB + 3] if setting("LOCAL") == "no" else [MIB + 4099]
        files = {str(size): os.urandom(size) for size in sizes}
        script = ["set -e", f"cd {self.here}", f"nfs-ls {self.url}/many >listing"]
        for name, data in files.items():
            (self.here / name).write_bytes(data)
            script += [f"nfs-cp {name} {self.url}/{name}", f"nfs-cp {self.url}/{name} {name}.cp",
                       f"nfs-cat {self.url}/{name} >{name}.cat"]
        names = [f"entry-{number}" for number in range(2000)]
        on_server("bash", "-c", f"mkdir {self.there}/many && cd $_ && "
                  "for name in entry-{0..1999}; do : >$name; done")

        with self.server_does(read=2, write=4, recv=40):
            stats = counts(self.succeeds(self.launch(f"sh -c '{'; '.join(script)}'")).stderr)

        stored = on_server("sha256sum", *(f"{self.there}/{name}" for name in files)).split()[::2]
        self.assertEqual(stored, [hashlib.sha256(data).hexdigest() for data in files.values()])
        for name, data in files.items():
            for copy in "cp", "cat":
                self.assertTrue((self.here / f"{name}.{copy}").read_bytes() == data, name + copy)
        listed = [line.split()[-1] for line in (self.here / "listing").read_text().splitlines()]
        self.assertEqual(sorted(name for name in listed if name.strip(".")), sorted(names))
        self.assertEqual(stats["contexts"], 1 + 3 * len(files))
        self.assertGreaterEqual(stats["read_chunk_bytes"], sizes[-1] - 3)
        self.assertGreaterEqual(stats["placed_bytes"], 2 * (sizes[-1] - 3))
        self.assertEqual(stats["remote_invalidations"] > 0, setting("STRATEGY") == "frwr")

    def test_qemu_img(self) -> None:
        data = os.urandom(3 * MIB + 512)
        source, image = self.here / "source", f"{self.url}/image"
        source.write_bytes(data)
        form = "qcow2" if setting("LOCAL") == "no" else "raw"
        with self.server_does(read=3, write=3 + 256, recv=256):
            self.succeeds(self.launch(f"qemu-img convert -f raw -O {form} {source} {image}"))
            same = self.succeeds(self.launch(f"qemu-img compare -f raw -F {form} {source} {image}"))
            bench = self.succeeds(self.launch(f"qemu-img bench -f raw -d 64 -c 256 -s 8k {image}"))
        self.assertEqual(same.stdout, "Images are identical.\n")
        self.assertGreaterEqual(counts(same.stderr)["placed_bytes"], 3 * MIB)
        stats = counts(bench.stderr)
        self.assertGreaterEqual(stats["placed_bytes"], 256 * 8192)
        self.assertGreater(stats["in_flight_sum"], 8 * stats["calls"])


class Users(NfsdTest):
    def setUp(self) -> None:
        super().setUp()
        on_server("sh", "-c", f"seq 300000 >{self.there}/file")
        self.text = "".join(f"{number}\n" for number in range(1, 300001))
        self.file = f"{self.url}/file?mountport={setting('MOUNT_PORT')}"

    def test_the_example_prints_a_file_alone_or_under_the_launcher(self) -> None:
        line = f"{self.file} {options()}"
        self.assertTrue(self.succeeds(run(line, "libnfs_cat")).stdout == self.text)
        launched = self.succeeds(self.launch(f"{path_of('libnfs_cat')} {line}"))
        self.assertTrue(launched.stdout == self.text)

    def test_a_library_that_is_preloaded_later_still_sees_other_polls(self) -> None:
        library = Path(os.environ["TOOLS_DIR"]).parent / "lib/liblater_poll.so"
        script = f'LD_PRELOAD=$LD_PRELOAD:{library} exec nfs-ls "{self.url}"'
        done = self.succeeds(self.launch(f"sh -c '{script}'"))
        self.assertEqual(done.stdout.splitlines()[-1], "later poll: reached")

    def test_a_static_libnfs_is_refused_with_the_reason(self) -> None:
        self.refuses(run(f"{self.file} {options()}", "libnfs_cat_static"), "no shared libnfs")

    def test_a_port_in_the_url_does_not_bring_back_tcp(self) -> None:
        done = self.succeeds(self.launch(f"nfs-cat {self.file}&nfsport={setting('NFS_PORT')}"))
        self.assertEqual(counts(done.stderr)["placed_bytes"], len(self.text))

    def test_a_failure_to_connect_names_its_cause(self) -> None:
        port = self.closed_port()
        cause = f"127.0.0.1:{port}: connection refused; is the server listening"
        self.refuses(run(f"{self.file} provider=iwarp,port={port}", "libnfs_cat"), cause)
        done = self.launch(f"qemu-img info {self.url}/file", f"-o addr=127.0.0.1:{port}")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, f"qemu-img: .*{cause}")

    def test_a_moved_tree_with_a_space_in_its_name_works(self) -> None:
        built, moved = os.path.dirname(os.environ["TOOLS_DIR"]), self.here / "moved tree"
        for pattern in "bin/xprtrdma-run", "lib*/**/libxprtrdma*.so*", "lib*/**/signal-witness":
            for file in Path(built).glob(pattern):
                copy = moved / file.relative_to(built)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, copy)
        self.enterContext(patch.dict(os.environ, TOOLS_DIR=str(moved / "bin")))
        done = self.succeeds(self.launch(f"env LD_DEBUG=files nfs-cat {self.file}"))
        self.assertTrue(done.stdout == self.text)
        self.assertIn(str(moved), done.stderr)
        self.assertNotIn(built, done.stderr)
