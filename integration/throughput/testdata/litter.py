"""Leaves every trace that a scrub can take back."""

import array
import contextlib
import ctypes
import os
import signal
import socket
import struct
import subprocess
import sys
import time

libc = ctypes.CDLL(None, use_errno=True)
PLACES = ["/workspace", "/workspace/cache", "/tmp", "/dev/shm", "/home/sandbox", "/scratch"]
LONG_AGO = (1_000_000, 1_000_000)
echo_port = int(sys.argv[1])


def must(status):
    assert status >= 0, os.strerror(ctypes.get_errno())


def mark(path):
    # A tmpfs has access lists in most kernels, and users' attributes since Linux 6.6.
    nobody = struct.pack("<I" + "HHi" * 3, 2, 1, 0, -1, 4, 0, -1, 32, 0, -1)
    for name, value in [("user.trace", b"x"), ("system.posix_acl_default", nobody)]:
        with contextlib.suppress(OSError):
            os.setxattr(path, name, value)


# Processes that have escaped, stopped or died, and what they hold.
listener = socket.create_server(("127.0.0.1", 8000))
datagrams = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
datagrams.bind(("127.0.0.1", 8001))
abstract = socket.socket(socket.AF_UNIX)
abstract.bind("\0trace")
unnamed = os.open("/tmp/unnamed", os.O_CREAT | os.O_RDWR)
os.write(unnamed, b"x" * 100_000)
os.unlink("/tmp/unnamed")
held = [listener.fileno(), datagrams.fileno(), abstract.fileno(), unnamed, *os.openpty()]
quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
stubborn = "trap '' TERM HUP; while :; do : >/tmp/again; sleep 0.01; done"
subprocess.Popen(["env", "-i", "setsid", "-f", "sh", "-c", stubborn], pass_fds=held, **quiet)
subprocess.Popen(["bash", "-c", "ulimit -Sx 5; true & exec sleep 600"], start_new_session=True)
subprocess.Popen(["sleep", "600"], **quiet).send_signal(signal.SIGSTOP)

# A connection that waits to close, and a name with its listener and an open connection.
client = socket.create_connection(("127.0.0.1", 8000))
accepted, _ = listener.accept()
accepted.close()
client.close()
outbound = socket.create_connection(("echo.test", echo_port))
assert outbound.recv(1)
subprocess.Popen(["sleep", "600"], pass_fds=[outbound.fileno()], **quiet)

must(libc.shmget(0x5151, 4096, 0o1600))
must(libc.semget(0x5151, 1, 0o1000))
queue = libc.msgget(0x5151, 0o1600)
must(libc.msgsnd(queue, array.array("l", [1, 2]).tobytes(), 8, 0))
must(libc.mq_open(b"/trace", os.O_CREAT | os.O_RDWR, 0, None))

for place in PLACES:
    os.chdir(place)
    for name in [".hidden", "-dash", "line\nbreak", b"\xff"]:
        with open(name, "w") as file:
            file.write("trace")
    os.symlink("/", "link")
    os.link(".hidden", "hard")
    os.mkfifo("fifo")
    socket.socket(socket.AF_UNIX).bind("socket")
    os.makedirs("closed/inner/" + "d/" * 100)
    os.chmod("closed/inner", 0o500)
    os.chmod("closed", 0)
    mark(".hidden")
for place in PLACES:
    mark(place)
    os.utime(place, LONG_AGO)
for place in reversed(PLACES):
    os.chmod(place, 0o2777 if place == "/tmp" else 0)

began = time.process_time()
while time.process_time() - began < 0.3:
    pass
