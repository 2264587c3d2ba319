"""Names with several addresses, and vendors' mount lines. It runs in the lab's guest."""

import os
import re
import subprocess
import tempfile
from pathlib import Path
from unittest.mock import patch

from tools import PATIENCE, Finished, ToolTest, run, wait_until

RXE, SIW, WIRE = "192.0.2.1", "10.0.2.15", "198.51.100.2"
# On an interface that has no RDMA device.
OFFICE = "2001:db8:7::1"


def shell(line: str) -> str:
    return subprocess.run(line, shell=True, check=True, text=True, stdout=subprocess.PIPE).stdout


def setUpModule() -> None:
    shell(f"ip link add office type dummy && ip address add {OFFICE}/64 dev office nodad && "
          "ip address add 203.0.113.65/28 dev office && ip link set office up")


def tearDownModule() -> None:
    shell("ip link delete office")


class Addresses(ToolTest):
    def setUp(self) -> None:
        self.there = Path(self.enterContext(tempfile.TemporaryDirectory(dir="/export")))
        (self.there / "file").write_text("hello")
        self.enterContext(patch.dict(os.environ, RESOLV_MULTI="on"))

    def name(self, *addresses: str) -> str:
        hosts = Path("/etc/hosts")
        before = hosts.read_text()
        self.addCleanup(hosts.write_text, before)
        hosts.write_text(before + "".join(f"{each} filer.lab.test\n" for each in addresses))
        return "filer.lab.test"

    def firewall(self, family: str, rule: str) -> None:
        self.addCleanup(shell, f"nft delete table {family} addresses")
        shell(f"nft 'add table {family} addresses; add chain {family} addresses in "
              f"{{ type filter hook input priority 0; }}; add rule {family} addresses in {rule}'")

    def cat(self, options: str, host: str, query: str = "") -> Finished:
        top = "/export" if "version=4" in query else ""
        url = f"nfs://{host}{str(self.there).removeprefix(top)}/file{query}"
        return run(f"-o log=info,{options} -- nfs-cat {url}", "xprtrdma-run")

    def reads(self, options: str, host: str, query: str = "") -> str:
        done = self.succeeds(self.cat(options, host, query))
        self.assertEqual(done.stdout, "hello")
        return done.stderr

    def test_a_first_address_without_rdma_is_passed_over(self) -> None:
        host = self.name(OFFICE, RXE)
        self.assertEqual(shell(f"getent ahosts {host}").split()[0], OFFICE)
        with tempfile.TemporaryDirectory() as point:
            self.assertEqual(shell(f"modprobe nfsv3 && mount -t nfs -o vers=3,nolock,rdma,retry=0 "
                                   f"{host}:{self.there} {point} && cat {point}/file; "
                                   f"umount {point}"), "hello")
        self.assertIn(f"connected to {RXE}:20049", self.reads("fallback=tcp", host))
        self.succeeds(run(f"check nfs://{host}{self.there} --size 4k"))

    def test_a_first_address_that_refuses_tcp_is_passed_over(self) -> None:
        host = self.name(OFFICE, RXE)
        self.firewall("inet", f"ip6 daddr {OFFICE} tcp flags syn reject with tcp reset")
        alone = subprocess.run(["nfs-cat", f"nfs://{host}{self.there}/file"], capture_output=True,
                               timeout=PATIENCE, check=False)
        self.assertNotEqual(alone.returncode, 0)
        self.assertIn(f"connected to {RXE}:20049", self.reads("", host))
        self.assertIn("using TCP", self.reads("proto=tcp", host))
        self.succeeds(run(f"check nfs://{host}{self.there} --size 4k"))

    def test_remoteports_dns_spreads_the_connections(self) -> None:
        host = self.name(RXE, SIW)
        process = self.start(f"nfs://{host}{self.there} --op null --seconds {PATIENCE} "
                             f"-o strategy=fmr,log=info,nconnect=4,remoteports=dns,addr={RXE}")
        assert process.stderr is not None
        # Its first transport may be closed with only one connection made.
        connected: list[str] = []
        for line in process.stderr:
            connected += re.findall(r"connected to (.*):20049", line)
            if connected.count(RXE) >= 2 and connected.count(SIW) >= 2:
                break
        self.assertGreaterEqual(min(connected.count(RXE), connected.count(SIW)), 2)
        process.terminate()
        process.wait(PATIENCE)

    def test_a_vendors_nconnect_is_lowered_and_that_is_said(self) -> None:
        self.assertIn("using 16 connections, which is the most, in place of nconnect=34",
                      self.reads("log=warning,vers=3,proto=rdma,nconnect=34", RXE))

    def test_a_mount_port_for_udp_is_not_dialled(self) -> None:
        line = "mountport=20047,mountproto=udp"
        self.reads(line, RXE)
        self.succeeds(run(f"check nfs://{RXE}{self.there} --size 4k -o {line}"))
        self.assertNotEqual(self.cat(line.replace("udp", "tcp"), RXE).returncode, 0)

    def test_the_interface_in_the_url_is_where_rdma_starts(self) -> None:
        # NFSv4 makes no TCP connection, which the interface would bind too.
        self.assertIn("on rxe0", self.reads("", RXE, "?version=4&if=roce0"))
        done = self.cat("", RXE, "?version=4&if=office")
        self.assertNotEqual(done.returncode, 0)
        self.assertIn("no RDMA route", done.stderr)
        self.check_stops_at(run(f"check 'nfs://{RXE}/?version=4&if=office'"), "connection",
                            "no RDMA route")

    def test_an_address_that_is_slow_to_resolve_gets_all_of_connect_timeout(self) -> None:
        shell("labctl wire-up")
        restore = f"ip neighbour replace {WIRE} dev va lladdr 02:00:00:00:00:02"
        self.addCleanup(shell, restore)
        shell(f"ip neighbour delete {WIRE} dev va")
        self.firewall("arp", "drop")
        process = self.start(f"-o log=info,fallback=tcp,connect_timeout={PATIENCE},addr={WIRE} -- "
                             f"nfs-cat nfs://{RXE}{self.there}/file", "xprtrdma-run")
        # The kernel says so after its third request, which is later than one round of ours.
        wait_until(lambda: "FAILED" in shell(f"ip neighbour show {WIRE} dev va")
                   or process.poll() is not None)
        shell(restore)
        output, log = process.communicate(timeout=PATIENCE)
        self.assertEqual(output, "hello")
        self.assertIn(f"connected to {WIRE}", log)

    def test_an_address_that_never_resolves_has_a_message_of_its_own(self) -> None:
        shell("labctl wire-up")
        self.assertIn("cannot resolve the address and route of 198.51.100.77:20049 in 2.5 s",
                      self.cat("connect_timeout=2.5,addr=198.51.100.77", RXE).stderr)
