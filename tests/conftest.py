import os

import pytest

from fakes.github import github  # noqa: F401
from qq.models import scripted
from support import quick
from support.gitea_server import gitea  # noqa: F401
from support.supplies import install_pins
from support.world import World, need


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only tests that need no program but git")


def pytest_configure(config):
    if config.getoption("quick"):
        config.pluginmanager.register(quick)


@pytest.fixture(scope="session")
def installed_pins(pytestconfig):
    if not pytestconfig.getoption("quick"):
        install_pins()


@pytest.fixture
def world(tmp_path, installed_pins):
    with scripted.ScriptedModel(scripted.conversation(scripted.envelope())) as model:
        made = World(tmp_path.resolve(), model)
        yield made
        made.close()


@pytest.fixture
def inside(world, monkeypatch):
    """The world, with this process moved into it, for tests that call qq's functions."""
    for name in list(os.environ):
        if not name.startswith("PYTEST"):
            monkeypatch.delenv(name)
    for name, value in world.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(world.repo)
    return world


@pytest.fixture(params=["bubblewrap", "landstrip"])
def confined(request, world):
    """The world, once under each sandbox. On macOS, `landstrip` gets Seatbelt."""
    if request.param == "bubblewrap":
        need("bwrap")
    world.sandbox = request.param
    world.configure(sandbox=request.param)
    return world


@pytest.fixture
def bubblewrapped(world):
    need("bwrap")
    world.configure(sandbox="bubblewrap")
    return world
