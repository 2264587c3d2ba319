"""What the small programs of the tests are made of. Their one argument is the options."""

import _ctypes
import ctypes
import os
import struct
import sys
from ctypes import c_char_p, c_int, c_size_t, c_uint, c_void_p

__all__ = ["os", "sys", "load", "unload", "connect", "visit", "submit", "call", "descriptors",
           "pause"]

IGNORE_REPLY = ctypes.CFUNCTYPE(None, c_void_p, c_void_p)(lambda context, reply: None)
messages = []


class Part(ctypes.Structure):
    _fields_ = [("base", c_char_p), ("length", c_size_t)]


class Call(ctypes.Structure):
    _fields_ = [("size", c_size_t), ("message", ctypes.POINTER(Part)), ("message_count", c_size_t),
                ("destination", c_void_p), ("destination_count", c_size_t), ("timeout_ms", c_uint),
                ("flags", c_uint), ("done", type(IGNORE_REPLY)), ("context", c_void_p)]


def load():
    library = ctypes.CDLL(f"{os.environ['TOOLS_DIR']}/../lib/libxprtrdma.so.0")
    library.xprtrdma_open.restype = c_void_p
    library.xprtrdma_close.argtypes = [c_void_p]
    library.xprtrdma_submit.argtypes = [c_void_p, ctypes.POINTER(Call)]
    library.xprtrdma_process.argtypes = [c_void_p, c_int]
    return library


def unload(library):
    _ctypes.dlclose(library._handle)


def connect(library, host="127.0.0.1"):
    transport = library.xprtrdma_open(host.encode(), sys.argv[1].encode())
    assert transport
    return transport


def visit(library, host="127.0.0.1"):
    library.xprtrdma_close(connect(library, host))


def submit(library, transport, procedure, timeout_ms=0):
    """Starts an NFSv3 call whose argument is an empty file handle."""
    messages.append(struct.pack(">6I20x", len(messages), 0, 2, 100003, 3, procedure))
    part = ctypes.pointer(Part(messages[-1], len(messages[-1])))
    call = Call(ctypes.sizeof(Call), part, 1, None, 0, timeout_ms, 0, IGNORE_REPLY)
    assert library.xprtrdma_submit(transport, call) == 0


def call(library, transport, count):
    """Makes NULL calls, one at a time."""
    for _ in range(count):
        submit(library, transport, 0)
        while library.xprtrdma_process(transport, -1) == 0:
            pass


def descriptors():
    return len(os.listdir("/proc/self/fd"))


def pause(*words):
    """Lets the test look at the figures."""
    print(*words, flush=True)
    input()
