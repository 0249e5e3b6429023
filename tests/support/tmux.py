"""A private tmux server, on a socket of its own, with the world's cleared environment."""

import os
import pty
import shutil
import subprocess
import tempfile
import termios
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from support.world import need, wait_for


class TmuxServer:
    """Starts with one session, `work`, whose one pane is a shell in the repository."""

    def __init__(self, world, config="/dev/null"):
        self.world, self.program, self.clients = world, need("tmux"), []
        # pytest's own folders can be too deep for a socket's name.
        self.folder = Path(tempfile.mkdtemp(prefix="qq-tmux-"))
        self.socket = self.folder / f"tmux-{os.getuid()}" / "default"
        self.socket.parent.mkdir(mode=0o700)
        # With TMUX_TMPDIR, even a command run outside any pane finds this server and no other.
        world.env |= {
            "TMUX_TMPDIR": str(self.folder), "QQ_TMUX_BIN": self.program, "SHELL": "/bin/sh",
            "PI_OFFLINE": "1", "PI_SKIP_VERSION_CHECK": "1", "TERM": "xterm-256color",
        }  # fmt: skip
        size = ("-x", "200", "-y", "50")
        self.pane = self(
            "-f", config, "new-session", "-d", "-s", "work", *size, "-PF", "#{pane_id}"
        )
        self.pid = int(self.show(self.pane, "pid"))

    def __call__(self, *args, cwd=None):
        argv = [self.program, "-u", "-S", self.socket, *map(str, args)]
        done = subprocess.run(
            argv, cwd=cwd or self.world.repo, env=self.world.env, capture_output=True
        )
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout).rstrip("\n")

    def env(self, pane=None):
        """What a process in the pane would have: `world.qq(..., env=tmux.env())`."""
        return {"TMUX": f"{self.socket},{self.pid},0", "TMUX_PANE": pane or self.pane}

    def show(self, pane, field):
        return self("display-message", "-p", "-t", pane, f"#{{{field}}}")

    def panes(self):
        return self("list-panes", "-a", "-F", "#{pane_id}").split()

    def window(self, *argv, cwd=None):
        """A new window in the background; returns its pane."""
        return self("new-window", "-d", "-t", "work:", "-PF", "#{pane_id}", *argv, cwd=cwd)

    def screen(self, pane):
        return self("capture-pane", "-p", "-J", "-S", "-500", "-t", pane)

    def wait_for_text(self, pane, text):
        try:
            wait_for(lambda: text in self.screen(pane))
        except AssertionError:
            pytest.fail(f"{text!r} never appeared in:\n{self.screen(pane)}")

    def press(self, pane, *keys):
        self("send-keys", "-t", pane, *keys)

    def type(self, pane, line):
        """Types a line and presses Enter."""
        self("send-keys", "-t", pane, "-l", "--", line)
        self.press(pane, "Enter")

    def attach(self, argv=None):
        """A real client on a pty. Write to the returned descriptor to press its keys."""
        keyboard, screen = pty.openpty()
        termios.tcsetwinsize(screen, (50, 200))
        argv = argv or [self.program, "-S", self.socket, "attach", "-t", "work"]
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), screen)
        client = subprocess.Popen(
            argv, cwd=self.world.repo, env=self.world.env, start_new_session=True, **streams
        )
        self.clients.append(client)
        os.close(screen)
        threading.Thread(target=_drain, args=(keyboard,), daemon=True).start()
        wait_for(self.watched)
        return keyboard

    def watched(self):
        """The pane that the attached client shows."""
        return self("list-clients", "-F", "#{pane_id}")

    def close(self):
        with suppress(psutil.NoSuchProcess):
            server = psutil.Process(self.pid)
            for process in [*server.children(recursive=True), server]:
                with suppress(psutil.NoSuchProcess):
                    process.kill()
        for client in self.clients:
            client.kill()
            client.wait()
        shutil.rmtree(self.folder)


def _drain(descriptor):
    with suppress(OSError):
        while os.read(descriptor, 1 << 16):
            pass
    os.close(descriptor)


@pytest.fixture
def tmux(world):
    server = TmuxServer(world)
    yield server
    server.close()


@pytest.fixture
def desk(inside, tmux, monkeypatch):
    """The server, with this process moved into its first pane. Import `tmux` along with it."""
    for name, value in (inside.env | tmux.env()).items():
        monkeypatch.setenv(name, value)
    return tmux
