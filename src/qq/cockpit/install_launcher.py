"""The module that the `pi` and `backlog` launchers run.

Its name is written in scripts on users' machines, so it must not move.
"""

import sys

from qq.cockpit.install import launcher

if __name__ == "__main__":
    launcher.main(*sys.argv[1:])
