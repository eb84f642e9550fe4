"""Prints all that a run can see of its container, in a form that is the same for each new one."""

import os
import resource
import socket
import time

PLACES = ["/workspace", "/workspace/cache", "/tmp", "/dev/shm", "/home/sandbox", "/scratch", "/dev/mqueue"]

for place in PLACES:
    status = os.stat(place)
    space = os.statvfs(place)
    recent = min(status.st_mtime, status.st_atime) > time.time() - 3600
    print(place, sorted(os.listdir(place)), oct(status.st_mode), status.st_uid, status.st_gid, recent)
    print("  ", os.listxattr(place), space.f_bfree, space.f_ffree)
    if place != "/dev/mqueue":
        with open(place + "/new", "w") as file:
            print("   a new file has the mode", oct(os.fstat(file.fileno()).st_mode))

print("processes", sorted(name for name in os.listdir("/proc") if name.isdigit() and int(name) != os.getpid()))
print("terminals", os.listdir("/dev/pts"))
for name in ["sysvipc/shm", "sysvipc/sem", "sysvipc/msg", "net/tcp", "net/udp", "net/unix"]:
    with open("/proc/" + name) as file:
        print(name, len(file.readlines()))
with open("/proc/self/oom_score_adj") as file:
    print("score", file.read())
limits = [resource.getrlimit(number) for number in range(16) if number != 10]  # that one numbers the command
print(limits, os.nice(0), os.sched_getaffinity(0), oct(os.umask(0)), sorted(os.environ.items()))

# These fail while an address is taken, and the first name to be looked up gets the first address.
socket.socket().bind(("127.0.0.1", 8000))
socket.socket(socket.AF_INET, socket.SOCK_DGRAM).bind(("127.0.0.1", 8001))
socket.socket(socket.AF_UNIX).bind("\0trace")
print(socket.gethostbyname("other.test"))
