"""Runs first inside bubblewrap: opens loopback ports there, hands them to qq, then execs.

qq accepts on those sockets directly, so no relay process lives in the sandbox.
Usage: listen.py CHANNEL_FD PORT,PORT,... PROGRAM [ARGUMENT...]
"""

# The `socket` and `os` wrappers would double this program's start-up time.
import _signal  # type: ignore[import-not-found]
import _socket
import posix
import sys

# bubblewrap's process 1 asks to die with its parent just before it first sleeps.
status = posix.open("/proc/1/stat", posix.O_RDONLY)
while b") S " not in posix.pread(status, 64, 0):
    posix.sched_yield()
channel = _socket.socket(fileno=int(sys.argv[1]))
listeners = []
for port in sys.argv[2].split(","):
    try:  # both 127.0.0.1 and ::1, since loopback is all the network there is
        listener = _socket.socket(_socket.AF_INET6)
        listener.setsockopt(_socket.IPPROTO_IPV6, _socket.IPV6_V6ONLY, 0)
    except OSError:
        listener = _socket.socket()
    listener.bind(("", int(port)))
    listener.listen(128)
    listeners.append(listener)
try:
    for listener in listeners:
        descriptor = listener.fileno().to_bytes(4, sys.byteorder)
        channel.sendmsg([b"."], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptor)])
    answer = channel.recv(1)
except ConnectionError:
    answer = b""
if not answer:  # qq or bubblewrap died too early to take this process along
    sys.exit(1)
channel.close()
for ignored_by_python in (_signal.SIGPIPE, _signal.SIGXFSZ):
    _signal.signal(ignored_by_python, _signal.SIG_DFL)
posix.execv(sys.argv[3], sys.argv[3:])
