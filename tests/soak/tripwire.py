"""Runs qq, and strikes at the nth thing it does to the machine, however busy the machine is.

Usage: tripwire.py kill|fill MOMENT DELAY FOLDER ARGUMENT...
Leaves in FOLDER/moments the number of moments that passed, if the command ended unharmed.
"""

import atexit
import itertools
import os
import signal
import sys
import threading
from contextlib import suppress

from qq.cli.main import main

ACTS = {"subprocess.Popen", "os.rename", "os.symlink", "os.chmod", "os.link"}
fault, moment, delay, folder = sys.argv[1], int(sys.argv[2]), float(sys.argv[3]), sys.argv[4]
moments = itertools.count()
ballast = os.open(f"{folder}/ballast", os.O_WRONLY | os.O_CREAT)


def kill():
    os.kill(os.getpid(), signal.SIGKILL)


def fill():
    with suppress(OSError):
        while True:
            os.write(ballast, bytes(1 << 20))


def watch(event, arguments):
    writes = event == "open" and isinstance(arguments[1], str) and arguments[1][0] != "r"
    if not (event in ACTS or writes) or "__pycache__" in str(arguments[0]):
        return
    if next(moments) == moment:
        strike = {"kill": kill, "fill": fill}[fault]
        threading.Timer(delay, strike).start() if delay else strike()


@atexit.register
def report():
    if (passed := next(moments)) <= moment:
        with open(f"{folder}/moments", "w") as file:
            file.write(str(passed))


sys.addaudithook(watch)
sys.argv[:] = ["qq", *sys.argv[5:]]
main()
