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
