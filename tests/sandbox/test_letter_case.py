"""File systems that ignore letter case: a Mac's own, and a Windows drive under Linux."""

import os
import subprocess
import sys

import pytest

from qq.core import config
from qq.core.git import repository
from qq.models.scripted import envelope
from support.world import commit, linux_only, need


@pytest.fixture
def drive(world):
    """A folder that ignores case."""
    folder = world.root / "drive"
    folder.mkdir()
    if sys.platform == "darwin":
        yield folder
        return
    if os.geteuid() != 0 or not os.path.exists("/dev/fuse"):
        pytest.skip("mounting needs root and FUSE")
    image = world.write(world.root / "drive.img", b"")
    os.truncate(image, 16 << 20)
    for argv in (
        [need("/usr/sbin/mkntfs"), "--force", "--quick", image],
        [need("lowntfs-3g"), "-o", "ignore_case,permissions", image, folder],
    ):
        subprocess.run(argv, check=True, capture_output=True)
    yield folder
    subprocess.run([need("umount"), "--lazy", folder], check=True)


@linux_only
def test_on_linux_such_a_worktree_is_refused_before_any_model_work(confined, drive):
    confined.git("worktree", "add", "-q", "-b", "side", drive / "side")
    result = confined.dispatch(commit(), envelope(), cwd=drive / "side")
    assert (result["outcome"], confined.model.requests) == ("refused", [])
    assert "ignores letter case" in result["reason"]


def test_another_spelling_of_the_git_pointer_changes_nothing(world):
    side = world.worktree()
    before = (side / ".git").read_text()
    for _ in range(2):  # nor is the file that it may leave a reason to refuse the next run
        world.shell("echo x >> .GIT", cwd=side)
    assert (side / ".git").read_text() == before


def test_a_repositorys_settings_apply_however_its_path_is_spelled(inside, drive, monkeypatch):
    monkeypatch.chdir(inside.new_repo(drive / "shop"))
    inside.configure(repositories={str(drive / "Shop"): {"ports": [5432]}})
    assert config.operator_config().repository(repository.here()).ports == [5432]
