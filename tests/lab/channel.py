"""The host's end of the command channel, and the watch on the guest's console. Used by `lab`.

    channel.py STATE run CHECKOUT TIMEOUT COMMAND...
    channel.py STATE audit

guest/agent.py describes the protocol.
"""

import json
import os
import re
import select
import signal
import socket
import struct
import sys
import time

TIMED_OUT = 124
LAB_FAILED = 125
GRACE_SECONDS = 10  # longer than the agent waits before it kills a command
PASSED_VARIABLES = ("XPRTRDMA_", "ASAN_OPTIONS", "UBSAN_OPTIONS", "LSAN_OPTIONS", "TSAN_OPTIONS")
FATAL = re.compile(r"\bBUG\b|\bOops\b|Kernel panic|general protection fault")
DRILL = "BUG: lab selftest"


def complain(message: str) -> None:
    print(f"lab: {message}", file=sys.stderr, flush=True)


class Console:
    """The kernel's messages, from where the last finished run stopped reading."""

    def __init__(self, state: str) -> None:
        self.path = f"{state}/console"
        # The mark is the file's size, so concurrent runs never see half of a number.
        self.mark = os.open(f"{state}/console.seen", os.O_WRONLY | os.O_CREAT, 0o600)
        self.start = os.fstat(self.mark).st_size

    def read(self, start: int) -> str:
        with open(self.path, "rb") as log:
            log.seek(start)
            return log.read().decode("latin-1")

    def crashed(self) -> bool:
        return FATAL.search(self.read(self.start)) is not None

    def report(self) -> bool:
        """Prints the new messages if they hold a warning or a crash; True for a crash."""
        text = self.read(self.start)
        os.ftruncate(self.mark, max(self.start + len(text), os.fstat(self.mark).st_size))
        crashed = FATAL.search(text) is not None
        if crashed or "WARNING" in text:
            complain(f"the guest's kernel {'failed' if crashed else 'warned'}:\n{text}")
        return crashed


def audit(console: Console) -> int:
    """Fails for any crash since boot, whether or not a run has reported it."""
    console.report()
    lines = console.read(0).splitlines()
    crashes = [line for line in lines if FATAL.search(line) and DRILL not in line]
    if crashes:
        complain(f"the guest's kernel failed: {crashes[0]} (see {console.path})")
    return LAB_FAILED if crashes else 0


def uses_cached_files(paths: list[str], uncached: list[str]) -> bool:
    """Whether a path names a host file of which the guest may hold an old copy."""
    current = tuple(f"{top}/" for top in [*uncached, "/usr", "/etc", "/proc", "/sys", "/dev"])
    found = (os.path.realpath(path) for path in paths if os.path.exists(path))
    return any(not f"{path}/".startswith(current) for path in found)


def send_request(state: str, checkout: str, argv: list[str]) -> socket.socket:
    request = {
        "argv": argv,
        "cwd": os.getcwd(),
        "env": {k: v for k, v in os.environ.items() if k.startswith(PASSED_VARIABLES)},
        "refresh": uses_cached_files([".", *argv], [checkout, os.path.realpath(f"{state}/share")]),
    }
    with open(f"{state}/port", encoding="ascii") as port, open(f"{state}/token", "rb") as token:
        guest = socket.socket()
        guest.connect(("127.0.0.1", int(port.read())))
        body = json.dumps(request).encode()
        guest.sendall(token.read() + struct.pack("!I", len(body)) + body)
    return guest


def relay(guest: socket.socket, console: Console, timeout: int) -> int:
    """Copies the command's output until it ends, and returns its status."""
    deadline = time.monotonic() + timeout
    verdict: int | None = None  # replaces the command's status once we have had to end it
    pending = b""
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda caught, _: guest.send(bytes([caught])))

    while True:
        late = time.monotonic() > deadline
        if late and verdict is not None:
            return verdict
        if verdict is None and (late or console.crashed()):
            if late:
                complain(f"the command did not finish in {timeout} s; see --timeout")
            verdict = TIMED_OUT if late else LAB_FAILED
            deadline = time.monotonic() + GRACE_SECONDS
            guest.send(bytes([signal.SIGTERM]))
        if not select.select([guest], [], [], 0.5)[0]:
            continue
        data = guest.recv(1 << 16)
        if not data:
            raise ConnectionError("it closed the connection")
        pending += data
        while len(pending) >= 5:
            stream, length = struct.unpack_from("!BI", pending)
            if len(pending) < 5 + length:
                break
            payload, pending = pending[5 : 5 + length], pending[5 + length :]
            if stream == 0:
                return verdict or payload[0]
            output = sys.stdout.buffer if stream == 1 else sys.stderr.buffer
            output.write(payload)
            output.flush()


def main(state: str, action: str, *arguments: str) -> int:
    console = Console(state)
    if action == "audit":
        return audit(console)
    checkout, timeout, *argv = arguments
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        with send_request(state, checkout, argv) as guest:
            status = relay(guest, console, int(timeout))
    except OSError as error:
        complain(f"lost the guest: {error}")
        status = LAB_FAILED
    return LAB_FAILED if console.report() else status


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
