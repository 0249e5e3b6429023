"""What the tests of the forge clients share."""

from qq import forges
from qq.core.git import repository
from qq.core.stop import Stop

BRANCH = "qq/t-1-größe#1&a"


def connected(server, world, monkeypatch):
    """A new remote on `server`, with qq's client for it as `.forge`."""
    hosted = server.host(world)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    hosted.forge = forges.connect(repository.locate()[0])
    return hosted


def push(world, branch=BRANCH, **files):
    world.git("checkout", "-q", "-B", branch)
    head = world.commit(files or {"feature": "one\ntwo\nthree\n"})
    world.git("push", "-q", "origin", branch)
    return head


class Instant(Stop):
    """Notes each wait instead of waiting, and calls `meanwhile`."""

    def __init__(self, meanwhile=lambda: None):
        super().__init__()
        self.waits, self.meanwhile = [], meanwhile

    def sleep(self, seconds):
        self.waits.append(seconds)
        self.meanwhile()
