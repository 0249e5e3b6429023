"""A scratch machine for each test: its own home, a repository, and a scripted model."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import psutil
import pytest
import yaml

from qq.core import config
from qq.models import scripted
from support.supplies import PINS, TOOLS

ROOT = Path(__file__).resolve().parents[2]
KEY = "sk-dummy-0123456789abcdefghij"
QQ = [sys.executable, "-I", "-m", "qq"]
IN_CI = bool(os.environ.get("CI"))
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="macOS has another sandbox")


def need(program):
    """A missing program skips a test on a developer's machine, and fails it in CI."""
    found = shutil.which(program, path=f"{os.environ['PATH']}:{TOOLS / 'bin'}")
    if not found:
        (pytest.fail if IN_CI else pytest.skip)(f"{program} is not installed")
    return found


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.03)
    return value


def hand_over(listener):
    """Closes `listener`, for a program that is about to listen on its port.

    A closed connection keeps the port from being handed out for a while, yet a server can bind it.
    """
    with listener, socket.create_connection(listener.getsockname()):
        listener.accept()[0].close()


def sleeper():
    """A `sleep` command that no other test runs, so that `survivors` can look for it."""
    return f"sleep 900.{int.from_bytes(os.urandom(4))}"


def survivors(command):
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.cmdline() == command.split():
                found.append(process)
    return found


@contextmanager
def frozen(process):
    """Stops `process` for the length of the block, which then cannot come too late for it."""
    process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        process.send_signal(signal.SIGCONT)


def kill(process):
    """Kills `process` alone, and waits until all that it had started has followed."""
    started = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    process.wait()
    wait_for(lambda: not any(map(_is_alive, started)))


def _is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def commit(name="feature.txt", content="done", message="Add a feature"):
    """A scripted reply that writes one file and commits it."""
    return scripted.bash(f"echo '{content}' > '{name}' && git add -A && git commit -qm '{message}'")


class Finished:
    def __init__(self, code, out, err):
        self.code, self.out, self.err = code, out, err

    @property
    def result(self):
        assert self.out.strip(), self.err
        return json.loads(self.out.strip().split("\n")[-1])

    def __repr__(self):
        return f"exit {self.code}\n{self.out[-3000:]}\n{self.err[-3000:]}"


class World:
    def __init__(self, root, model):
        self.root, self.model, self.started = root, model, []
        self.home = root / "home"
        self.pi = self.home / ".pi" / "agent"
        self.state = self.home / ".local" / "state" / "qq"
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{Path(sys.executable).resolve().parent}:/usr/local/bin:/usr/bin:/bin",
            "XDG_DATA_HOME": str(PINS),
            "LANG": "C.UTF-8",
        }
        model.configure(self.pi, KEY)
        self.write(self.home / ".gitconfig", "[user]\nname = Operator\nemail = op@example.com\n")
        self.repo = self.new_repo(root / "shop")

    def new_repo(self, path, branch="main"):
        path.mkdir(parents=True)
        self.git("init", "-q", "-b", branch, cwd=path)
        self.commit({"README.md": "# Shop\n"}, cwd=path)
        return path

    def write(self, path, content):
        path = self.repo / path if not Path(path).is_absolute() else Path(path)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def program(self, name, script):
        path = self.write(self.root / "programs" / name, f"#!/bin/sh\n{script}\n")
        path.chmod(0o755)
        return path

    def git(self, *args, cwd=None):
        command = ["git", *map(str, args)]
        done = subprocess.run(command, cwd=cwd or self.repo, env=self.env, capture_output=True)
        assert done.returncode == 0, done.stderr
        return os.fsdecode(done.stdout).rstrip("\n")

    def commit(self, files, message="Change", cwd=None):
        for name, content in files.items():
            self.write((cwd or self.repo) / name, content)
        self.git("add", "-A", cwd=cwd)
        self.git("commit", "-qm", message, cwd=cwd)
        return self.git("rev-parse", "HEAD", cwd=cwd)

    def gate(self, **settings):
        self.commit({"qq.yaml": yaml.safe_dump(settings)})

    def configure(self, **settings):
        path = self.home / ".config" / "qq" / "config.yaml"
        before = yaml.safe_load(path.read_text()) if path.exists() else {}
        self.write(path, yaml.safe_dump(before | settings))
        config.reload()

    def worktree(self, name="side"):
        self.git("worktree", "add", "-q", "-b", name, self.root / name)
        return self.root / name

    def script(self, *steps):
        self.model.script = scripted.conversation(*steps)

    def start(self, *args, cwd=None, env=None, prefix=(), **streams):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        process = subprocess.Popen(
            [*prefix, *QQ, *map(str, args)], cwd=cwd or self.repo, env=self.env | (env or {}),
            text=True, start_new_session=True, **pipes | streams,
        )  # fmt: skip
        self.started.append(process)
        return process

    def finish(self, process, stdin=None):
        out, err = process.communicate(stdin, timeout=240)
        assert "Traceback" not in err, err
        return Finished(process.returncode, out, err)

    def qq(self, *args, stdin=None, **options):
        return self.finish(self.start(*args, **options), stdin)

    def dispatch(self, *steps, role="implementer", order="Add a feature", flags=(), **options):
        """Dispatches against `steps`, and returns the JSON result with the exit code in it."""
        if steps:
            self.script(*steps)
        done = self.qq("dispatch", role, order, "--json", *flags, **options)
        return done.result | {"exit": done.code}

    def shell(self, command, role="implementer", **options):
        """What `command` prints when a delegate runs it."""
        seen = len(self.model.requests)
        steps = scripted.bash(command), scripted.envelope(status="blocked")
        self.last = self.dispatch(*steps, role=role, **options)
        assert self.last["outcome"] == "blocked", self.last
        return self.model.requests[seen + 1].last

    def spans(self):
        stores = self.state.glob("spans/*/spans.jsonl")
        return [json.loads(line) for path in stores for line in path.read_bytes().splitlines()]

    def times_of(self, name):
        """Each such span's start and end. As text, a whole second sorts after its fractions."""
        named = [span for span in self.spans() if span["name"] == name]
        parse = datetime.fromisoformat
        return [(parse(span["start_time"]), parse(span["end_time"])) for span in named]

    def close(self):
        for process in self.started:
            process.kill()
            process.wait()
