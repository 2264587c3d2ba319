"""Captures iWARP without root: relays loopback connections, and writes what passed as a pcap file."""

import selectors
import socket
import struct
from collections.abc import Callable, Iterator
from pathlib import Path

CLIENT, SERVER = 0, 1
SYN, ACK = 0x02, 0x10
SEGMENT = 32768

# The MPA frames of one connection in the order in which they passed, each with its sender.
Conversation = list[tuple[int, bytes]]


def take_frames(stream: bytearray) -> Iterator[bytes]:
    """Removes each whole start-up frame (RFC 5044 §7.1) or FPDU (§4.1)."""
    while len(stream) >= 20:
        if stream.startswith(b"MPA ID Re"):
            length = 20 + int.from_bytes(stream[18:20])
        else:
            length = (2 + int.from_bytes(stream[:2]) + 3) // 4 * 4 + 4
        if len(stream) < length:
            return
        yield bytes(stream[:length])
        del stream[:length]


def relay(listener: socket.socket, port: int, alter: Callable[[bytes], bytes] = bytes) -> Conversation:
    """Serves one connection. The client's frames are recorded before `alter` sees them."""
    frames: Conversation = []
    streams = (bytearray(), bytearray())
    with (listener.accept()[0] as client, socket.create_connection(("127.0.0.1", port)) as server,
          selectors.DefaultSelector() as selector):
        ends = (client, server)
        for side in (CLIENT, SERVER):
            selector.register(ends[side], selectors.EVENT_READ, side)
        while ready := selector.select(listener.gettimeout()):
            side = ready[0][0].data
            try:
                data = ends[side].recv(1 << 16)
                streams[side].extend(data)
                for frame in take_frames(streams[side]):
                    frames.append((side, frame))
                    ends[1 - side].sendall(alter(frame) if side == CLIENT else frame)
            except ConnectionError:
                data = b""
            if not data:
                if streams[side]:
                    raise EOFError(f"the stream ends inside a frame: {streams[side][:32].hex()}")
                return frames
    raise TimeoutError("the connection stalled")


def packets(conversation: Conversation, client_port: int) -> Iterator[bytes]:
    ports = (client_port, 20049)
    sent = [0, 0]
    segments = [(CLIENT, SYN, b""), (SERVER, SYN | ACK, b""), (CLIENT, ACK, b"")]
    segments += [(side, ACK, frame[at:at + SEGMENT])
                 for side, frame in conversation for at in range(0, len(frame), SEGMENT)]
    for side, flags, data in segments:
        ip = struct.pack("!BxH4xBB2x4s4s", 0x45, 40 + len(data), 64, socket.IPPROTO_TCP,
                         bytes([192, 0, 2, 1 + side]), bytes([192, 0, 2, 2 - side]))
        tcp = struct.pack("!HHIIBBH4x", ports[side], ports[1 - side], sent[side], sent[1 - side],
                          5 << 4, flags, 65535)
        yield ip + tcp + data
        sent[side] += 1 if flags & SYN else len(data)


def write_pcap(path: Path, conversations: list[Conversation]) -> None:
    """Conversation N becomes tshark's tcp.stream N."""
    raw_ip = 101
    with path.open("wb") as file:
        file.write(struct.pack("<IHH8xII", 0xA1B2C3D4, 2, 4, 65535, raw_ip))
        for index, conversation in enumerate(conversations):
            for packet in packets(conversation, 40000 + index):
                file.write(struct.pack("<8xII", len(packet), len(packet)) + packet)
