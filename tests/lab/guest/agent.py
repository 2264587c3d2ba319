"""Runs the host's commands in the guest, one for each TCP connection.

The host sends the boot's secret token, a 32-bit length and a JSON request. Each later byte is a
signal for the command's process group, and closing the connection means SIGTERM. The agent
answers with frames of a stream number, a 32-bit length and data: 1 and 2 are the command's
output, and 0, the last, is its exit status.
"""

import contextlib
import fcntl
import hmac
import json
import os
import select
import signal
import socket
import struct
import subprocess
import threading
import time

PORT = 7000
KILL_AFTER_SECONDS = 5


def send(host: socket.socket, stream: int, data: bytes) -> None:
    # A host that has gone is noticed when reading from it.
    with contextlib.suppress(OSError):
        host.sendall(struct.pack("!BI", stream, len(data)) + data)


def receive(host: socket.socket, length: int) -> bytes:
    try:
        return host.recv(length, socket.MSG_WAITALL)
    except OSError:
        return b""


def signal_group(leader: int, number: int) -> None:
    with contextlib.suppress(ProcessLookupError):
        os.killpg(leader, number)


def supervise(host: socket.socket, child: subprocess.Popen[bytes]) -> int:
    """Relays output and signals until the command exits. Daemons that it started live on."""
    assert child.stdout and child.stderr
    streams = {child.stdout.fileno(): 1, child.stderr.fileno(): 2}
    exited = os.pidfd_open(child.pid)
    watched = [exited, host.fileno(), *streams]
    kill_at: float | None = None
    ready: list[int] = []
    while exited not in ready:
        ready = select.select(watched, [], [], None if kill_at is None else 0.5)[0]
        for pipe in streams.keys() & ready:
            # One read empties the pipe, so nothing is left behind after the last round.
            if data := os.read(pipe, fcntl.fcntl(pipe, fcntl.F_GETPIPE_SZ)):
                send(host, streams[pipe], data)
            else:
                watched.remove(pipe)
        if host.fileno() in ready:
            number = receive(host, 1)
            if not number:
                watched.remove(host.fileno())
            signal_group(child.pid, number[0] if number else signal.SIGTERM)
            kill_at = kill_at or time.monotonic() + KILL_AFTER_SECONDS
        if kill_at is not None and (exited in ready or time.monotonic() > kill_at):
            signal_group(child.pid, signal.SIGKILL)
    os.close(exited)
    status = child.wait()
    return status if status >= 0 else 128 - status


def serve(host: socket.socket, token: bytes) -> None:
    with host:
        host.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if not hmac.compare_digest(receive(host, len(token)), token):
            return
        (length,) = struct.unpack("!I", receive(host, 4))
        request = json.loads(receive(host, length))
        if request["refresh"]:
            with open("/proc/sys/vm/drop_caches", "w", encoding="ascii") as caches:
                caches.write("2")
        try:
            child = subprocess.Popen(
                request["argv"],
                cwd=request["cwd"],
                env=os.environ | request["env"],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                start_new_session=True,
            )
        except OSError as error:
            send(host, 2, os.fsencode(f"lab: {error.filename}: {error.strerror}\n"))
            status = 127 if isinstance(error, FileNotFoundError) else 126
        else:
            with child:
                status = supervise(host, child)
        send(host, 0, bytes([status]))


def main() -> None:
    with open("/run/lab/token", "rb") as file:
        token = file.read()
    listener = socket.create_server(("10.0.2.15", PORT))
    print("lab: ready", flush=True)
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0], token)).start()


if __name__ == "__main__":
    main()
