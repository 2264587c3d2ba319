"""What the benchmark, libnfsN_rate, must count for 1 MiB READs and WRITEs."""

import json

from nfsd import NfsdTest, counts, options, setting
from tools import Row, path_of, run


class Libnfs4(NfsdTest):
    tool = "libnfs4_rate"

    def urls(self) -> list[str]:
        return [f"{self.url}/file?mountport={setting('MOUNT_PORT')}"]

    def rate(self, operation: str, url: str, blocks: int) -> Row:
        done = self.succeeds(run(f"{operation} {url} {blocks} 1 {options()}", self.tool))
        return json.loads(done.stdout)

    def test_no_copy_no_thread_and_no_more_memory_for_ten_times_the_data(self) -> None:
        for url in self.urls():
            for operation in "write", "read":
                short, long = self.rate(operation, url, 1), self.rate(operation, url, 10)
                # Headers are always copied, so 0 would mean that nothing was measured.
                self.assertGreater(long["copied_bytes"], 0)
                self.assertLess(long["copied_bytes"], long["bytes"] / 100)
                self.assertEqual(long["threads"], 1)
                # Less than one block, of the 9 more.
                self.assertLess(long["peak_kib"] - short["peak_kib"], 1024)

    def test_the_launcher_attaches_this_version(self) -> None:
        for url in self.urls():
            done = self.succeeds(self.launch(f"{path_of(self.tool)} write {url} 1 1 tcp"))
            self.assertEqual(counts(done.stderr)["read_chunk_bytes"], 3 << 20)

    def test_a_failure_to_connect_reaches_libnfs_error_text(self) -> None:
        for url in self.urls():
            line = f"read {url} 1 1 provider=iwarp,port={self.closed_port()}"
            self.refuses(run(line, self.tool), "connection refused; is the server listening")


class Libnfs5(Libnfs4):
    tool = "libnfs5_rate"

    def urls(self) -> list[str]:
        return [*super().urls(), f"nfs://{setting('TCP_HOST')}/{self.name}/file4?version=4"]


class Libnfs6(Libnfs5):
    tool = "libnfs6_rate"
