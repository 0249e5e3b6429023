"""Runs an agent's command so that it cannot read the agent's environment or memory in /proc.

Linux denies that to a process in a Landlock domain which the other is not in. This one's rules
allow every file. Runs inside the sandbox. Usage: acp_command.py PROGRAM [ARGUMENT...]
"""

import ctypes
import os
import signal
import struct
import sys

_CREATE_RULESET = 444
_ADD_RULE = 445
_RESTRICT_SELF = 446
_PATH_BENEATH = 1
_MOVING_FILES = 1 << 13  # which any domain denies, unless it is allowed


def enter_own_domain() -> None:
    """Does nothing on a kernel without Landlock, or before Linux 5.19."""
    syscall = ctypes.CDLL(None).syscall
    handled = struct.pack("=Q", _MOVING_FILES)
    ruleset = syscall(_CREATE_RULESET, handled, ctypes.c_size_t(len(handled)), 0)
    if ruleset < 0:
        return
    everywhere = struct.pack("=Qi", _MOVING_FILES, os.open("/", os.O_RDONLY))
    if syscall(_ADD_RULE, ruleset, _PATH_BENEATH, everywhere, 0) == 0:
        syscall(_RESTRICT_SELF, ruleset, 0)


if __name__ == "__main__":
    enter_own_domain()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
