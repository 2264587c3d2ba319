"""rpcbench against Linux's server when that is set up in other ways. Runs in the lab's guest."""

import subprocess
from pathlib import Path

from tools import ToolTest, run, use_copies_of_tools

SERVER = "nfs://192.0.2.1"


def shell(command: str) -> None:
    subprocess.run(command, shell=True, check=True)


def setUpModule() -> None:
    use_copies_of_tools()


class ExportTest(ToolTest):
    def export(self, name: str, options: str) -> None:
        folder = Path("/export", name)
        folder.mkdir()
        shell(f"modprobe rpcsec_gss_krb5 && mount -t tmpfs none {folder} && "
              f"exportfs -o rw,insecure,no_subtree_check,fsid=12,{options} *:{folder}")
        self.addCleanup(shell, f"exportfs -u *:{folder} && umount -l {folder} && rmdir {folder}")


class Nfs4Only(ExportTest):
    @classmethod
    def setUpClass(cls) -> None:
        cls.addClassCleanup(shell, "labctl v4-only-off")
        shell("labctl v4-only-on")

    def test_check_reaches_the_rdma_port(self) -> None:
        done = self.succeeds(run(f"check {SERVER}/"))
        self.assertEqual([line.split()[:2] for line in done.stdout.splitlines()[3:]],
                         [["note", "MOUNT"], ["ok", "connection"], ["ok", "export"],
                          ["ok", "sizes"], ["ok", "frwr"], ["ok", "fmr"], ["note", "round"]])
        self.assertIn("192.0.2.1:20049 answers on rxe0", done.stdout)
        self.assertIn("READ 1m, WRITE 1m", done.stdout)

    def test_check_stops_at_what_is_wrong(self) -> None:
        self.check_stops_at(run(f"check {SERVER}:20047/"), "connection", "192.0.2.1:20047")
        self.check_stops_at(run(f"check {SERVER}/absent/too"), "export", "its NFSv4 path")

    def test_check_names_the_flavours_of_a_kerberos_export(self) -> None:
        self.export("kerberos4", "sec=krb5i:krb5p")
        self.check_stops_at(run(f"check {SERVER}/kerberos4/below"), "export",
                            "only with sec=krb5i:krb5p, .*add sys")


class SessionsOnly(ToolTest):
    """The server has only NFSv4.1 and 4.2, and its mountd still answers."""

    @classmethod
    def setUpClass(cls) -> None:
        cls.addClassCleanup(shell, "labctl nfsd-stop && echo +4.0 >/proc/fs/nfsd/versions && "
                            "labctl nfsd-start")
        shell("labctl nfsd-stop && rpc.nfsd --no-nfs-version 3 --no-nfs-version 4.0 8 && "
              "echo rdma 20049 >/proc/fs/nfsd/portlist")

    def test_check_passes_whether_or_not_mountd_knows_the_path(self) -> None:
        for path in "/export", "/", "/?version=4.2":
            self.assertRegex(self.succeeds(run(f"check {SERVER}{path}")).stdout,
                             "ok +connection.*\nnote +export .*needs libnfs 8")

    def test_check_fails_for_a_version_that_the_server_lacks(self) -> None:
        self.check_stops_at(run(f"check {SERVER}/?version=4"), "export", "not have NFSv4.0")
        self.check_stops_at(run(f"check {SERVER}/export?version=3"), "connection", "not in NFSv3")


class LibnfsUrls(ExportTest):
    def test_a_read_only_export_passes(self) -> None:
        self.export("frozen", "ro")
        for line in "export/frozen", "export -o ro", "export?readonly":
            self.assertRegex(self.succeeds(run(f"check {SERVER}/{line}")).stdout,
                             "note +round trip +not tried: .*read-only")

    def test_uid_and_gid_are_those_of_the_calls(self) -> None:
        self.export("private", "no_root_squash")
        shell("chown 0:1234 /export/private && chmod 775 /export/private")
        url = f"{SERVER}/export/private?autoreconnect=3&uid=1000"
        done = self.succeeds(run(f"check '{url}&gid=1234' --size 4k"))
        self.assertIn("ignored 'autoreconnect=3'", done.stderr)
        self.assertRegex(run(f"check '{url}&gid=1235'").stdout, "FAIL +round trip .*permission")

    def test_version_4_is_checked_by_nfsv4(self) -> None:
        done = self.succeeds(run(f"check {SERVER}/?version=4"))
        self.assertNotIn("MOUNT", done.stdout)
        self.assertRegex(done.stdout, "ok +export")
        self.refuses(run(f"{SERVER}/?version=4"), "only check can use NFSv4.0", 2)
        self.refuses(run(f"check {SERVER}/?colour=red"), "no such setting", 2)


class KerberosOnly(ExportTest):
    def test_the_flavours_are_named(self) -> None:
        self.export("kerberos3", "sec=krb5:krb5p")
        done = run(f"check {SERVER}/export/kerberos3")
        self.assertRegex(done.stdout, "ok +connection")
        self.check_stops_at(done, "security", "only with sec=krb5:krb5p, .*add sys")
        self.refuses(run(f"{SERVER}/export/kerberos3"), "only with sec=krb5:krb5p")

    def test_an_export_that_also_takes_sys_passes(self) -> None:
        self.export("mixed", "sec=krb5p:sys")
        self.assertEqual(self.measure(f"{SERVER}/export/mixed --count 1")[0]["ops"], 1)


class Secure(ExportTest):
    """What docs/hardware.md warns of: an RDMA connection counts as coming from a reserved port."""

    def test_it_does_not_keep_an_unprivileged_nfsv4_client_out(self) -> None:
        self.export("secure", "secure")
        user = ["setpriv", "--reuid=1234", "--regid=1234", "--clear-groups"]
        self.check_stops_at(run(f"check {SERVER}/export/secure", under=user), "MOUNT", "denied")
        self.addCleanup(shell, "labctl v4-only-off")
        shell("labctl v4-only-on")
        self.assertRegex(self.succeeds(run(f"check {SERVER}/secure", under=user)).stdout,
                         "ok +export")
