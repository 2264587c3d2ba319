"""Wireshark's dissectors, which share no code with ours, read every message form that we send."""

import re
import socket
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from relay import Conversation, relay, write_pcap
from tools import PATIENCE, ToolTest

FIELDS = ("tcp.stream iwarp_mpa.req iwarp_mpa.rep iwarp_mpa.rev iwarp_mpa.crc_flag iwarp_rdma.opcode "
          "iwarp_rdma.term_errcode_llp iwarp_ddp.last_flag rpcordma.msg_type rpcordma.reads_count "
          "rpcordma.writes_count rpcordma.reply_count rpcordma.position rpcordma.rdma_length "
          "rpcordma.errcode rpc.msgtyp nfs.procedure_v3 nfs.count3 _ws.expert.message").split()
Packet = dict[str, str]

# RFC 5040 §4.3, RFC 8166 §4.2.4 and RFC 5531 §9.
WRITE, READ_REQUEST, READ_RESPONSE, SEND, SEND_INVALIDATE, TERMINATE = 0, 1, 2, 3, 4, 7
MSG, NOMSG, ERROR = 0, 1, 4
CALL, REPLY = 0, 1
NFS_READ, NFS_WRITE = 6, 7


def spoil_read_response(frame: bytes) -> bytes:
    return frame[:-1] + bytes([frame[-1] ^ 1]) if frame[3] & 0x0F == READ_RESPONSE else frame


class Capture(ToolTest):
    def setUp(self) -> None:
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.listener = self.enterContext(socket.create_server(("127.0.0.1", 0)))
        self.listener.settimeout(PATIENCE)
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        self.nfs_port = self.serve("rpcbench", "serve --listen 127.0.0.1:0 -o provider=iwarp,crc=on")
        self.echo_port = self.serve("echo_server", "127.0.0.1:0 provider=iwarp,crc=on")
        self.conversations: list[Conversation] = []

    def serve(self, tool: str, line: str) -> int:
        output = self.start(line, tool).stdout
        assert output is not None
        return int(re.findall(r"\d+", output.readline())[-1])

    def record(self, client: subprocess.Popen[str], port: int, status: int = 0,
               alter: Callable[[bytes], bytes] = bytes) -> int:
        self.conversations.append(relay(self.listener, port, alter))
        errors = client.communicate(timeout=PATIENCE)[1]
        self.assertEqual(client.returncode, status, errors)
        return len(self.conversations) - 1

    def nfs(self, arguments: str) -> int:
        """WRITEs that are read back, unless the arguments say otherwise."""
        verified = "" if "--op" in arguments else "--op write --verify"
        return self.record(self.start(f"rdma://{self.address} -o provider=iwarp,crc=on --count 1 "
                                      f"{verified} {arguments}"), self.nfs_port)

    def echo(self, size: int, options: str = "", status: int = 0,
             alter: Callable[[bytes], bytes] = bytes) -> int:
        (self.folder / "input").write_bytes(b"x" * size)
        with (self.folder / "input").open() as source:
            client = self.start(f"{self.address} provider=iwarp,crc=on,{options}", "echo_client",
                                stdin=source, stdout=subprocess.DEVNULL)
        return self.record(client, self.echo_port, status, alter)

    def tshark(self, *arguments: str) -> str:
        return self.succeeds(subprocess.run(
            ["tshark", "-2", "-n", "-r", self.folder / "pcap", "-o", "rpc.dissect_unknown_programs:TRUE",
             *arguments], capture_output=True, text=True, timeout=PATIENCE, check=False)).stdout

    def dissect(self) -> list[Packet]:
        lines = self.tshark("-Tfields", *(f"-e{field}" for field in FIELDS)).splitlines()
        return [dict(zip((field.split(".")[-1] for field in FIELDS), line.split("\t"))) for line in lines]

    def seen(self, stream: int, **wanted: int) -> None:
        found = [packet for packet in self.packets if packet["stream"] == str(stream)]
        # A chunk of several segments gives a list of values.
        self.assertTrue(any(all(packet[field] and all(int(one, 0) == value for one in packet[field].split(","))
                                for field, value in wanted.items()) for packet in found), (stream, wanted))

    def test_every_form_is_decoded(self) -> None:
        inline = [self.nfs(f"--size {size}") for size in (5, 6, 7)]
        frwr = self.nfs("--size 70000 --strategy frwr")
        fmr = self.nfs("--size 70000 --strategy fmr")
        padded = self.nfs("--op write --size 70001 -o pad")
        unpadded = self.nfs("--size 70001")
        short = self.echo(5)
        # tshark 4.0 cannot reassemble a reply whose two segments share a key, as the default's do.
        long = self.echo(100001, "maxreply=1m")
        refused = self.echo(9001, "maxreply=0", status=1)
        spoiled = self.echo(9001, status=1, alter=spoil_read_response)
        write_pcap(self.folder / "pcap", self.conversations)
        self.packets = self.dissect()

        for stream in range(len(self.conversations)):
            self.seen(stream, req=1, rev=2, crc_flag=1)
            self.seen(stream, rep=1, rev=2, crc_flag=1)
        for stream, size in zip(inline, (5, 6, 7)):
            no_chunks = {"opcode": SEND, "msg_type": MSG, "reads_count": 0, "writes_count": 0,
                         "reply_count": 0, "count3": size}
            self.seen(stream, msgtyp=CALL, procedure_v3=NFS_WRITE, **no_chunks)
            self.seen(stream, msgtyp=REPLY, procedure_v3=NFS_READ, **no_chunks)
        for stream, size, reply in ((frwr, 70000, SEND_INVALIDATE), (fmr, 70000, SEND),
                                    (unpadded, 70001, SEND_INVALIDATE)):
            self.seen(stream, msg_type=MSG, reads_count=1, rdma_length=size)
            self.seen(stream, opcode=READ_REQUEST)
            self.seen(stream, opcode=READ_RESPONSE, last_flag=0)
            self.seen(stream, opcode=READ_RESPONSE, procedure_v3=NFS_WRITE, count3=size)
            self.seen(stream, opcode=WRITE, last_flag=0)
            self.seen(stream, opcode=reply, writes_count=1, rdma_length=size, msgtyp=REPLY,
                      procedure_v3=NFS_READ, count3=size)
        self.seen(padded, opcode=READ_RESPONSE, procedure_v3=NFS_WRITE, count3=70001)
        self.seen(short, msg_type=MSG, reply_count=1, rdma_length=0, msgtyp=REPLY)
        self.seen(long, msg_type=NOMSG, reads_count=1, position=0)
        self.seen(long, opcode=READ_RESPONSE, msgtyp=CALL)
        self.seen(long, msg_type=NOMSG, reply_count=1, msgtyp=REPLY)
        self.seen(refused, msg_type=ERROR, errcode=2)  # ERR_CHUNK
        self.seen(spoiled, opcode=TERMINATE, term_errcode_llp=2)  # MPA CRC error

        # RFC 8166 §3.4.5.2 and §3.4.6.2 leave the XDR pad out of a chunk. tshark 4.0 does not put it
        # back, and so runs off the end of that NFS message; the layers beneath must still be clean.
        self.assertEqual([packet for packet in self.packets if packet["message"]
                          and not packet["message"].startswith("Connection establish")
                          and (packet["stream"], packet["count3"]) != (str(unpadded), "70001")], [])
        beneath = self.tshark("--disable-protocol", "nfs", "-O", "iwarp_mpa,_ws.malformed")
        self.assertNotIn("Malformed", beneath)
        fpdus = sum(len(conversation) - 2 for conversation in self.conversations)
        self.assertEqual((beneath.count("Good CRC32"), beneath.count("Bad CRC32")), (fpdus, 0))
