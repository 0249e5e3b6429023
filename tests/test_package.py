"""The wheel, unpacked outside the checkout."""

import configparser
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder

from support.world import ROOT

DATA = ("AGENTS.md", "CONCEPTS.md", "cockpit", "delegation", "extensions", "skills")
COMMANDS = sorted(path.name for path in (ROOT / "bin").glob("qq*"))


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    (built,) = WheelBuilder(str(ROOT)).build(directory=str(tmp_path_factory.mktemp("dist")))
    with zipfile.ZipFile(built) as archive:
        archive.extractall(Path(built).with_name("site"))
        yield archive


def tracked(*folders):
    listed = subprocess.check_output(["git", "ls-files", "-z", *folders], cwd=ROOT, text=True)
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


def run(wheel, command, *arguments):
    """As an installer's script would, with the wheel's code ahead of the checkout's."""
    site = Path(wheel.filename).with_name("site")
    entry_points = configparser.ConfigParser()
    entry_points.read(site.glob("*.dist-info/entry_points.txt"))
    module, function = entry_points["console_scripts"][command].split(":")
    script = site.with_name(command)
    script.write_text(f"import sys, {module}\nsys.exit({module}.{function}())\n")
    return output(site, sys.executable, script, *arguments)


def output(site, *argv):
    env = {"HOME": str(site.with_name("home")), "PATH": os.defpath, "PYTHONPATH": str(site)}
    return subprocess.check_output(argv, env=env, cwd=site.parent, text=True)


def test_it_carries_every_tracked_file_with_its_mode(wheel):
    sources = {name.removeprefix("src/"): name for name in tracked("src")}
    sources |= {f"qq/data/{name}": name for name in tracked(*DATA)}
    assert "qq/studio/templates/base.html" in sources
    for name, source in sources.items():
        executable = bool(wheel.getinfo(name).external_attr >> 16 & 0o100)
        assert executable == os.access(ROOT / source, os.X_OK), name


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_of_the_checkout_is_an_entry_point_that_runs(wheel, command):
    assert f"Example: {command.replace('-', ' ')}" in run(wheel, command, "--help")


def test_install_mounts_the_wheels_own_files(wheel):
    plan = run(wheel, "qq", "install", "--dry-run")
    for mounted in ("skills", "extensions/operator", "cockpit/shell/qq.sh"):
        assert f"/site/qq/data/{mounted}" in plan
    assert str(ROOT / "skills") not in plan


def test_installed_outside_pythons_own_folders_it_still_starts_its_own_modules(wheel):
    """As after `pip install --user`."""
    site = Path(wheel.filename).with_name("site")
    code = "import os, sys; from qq.core import paths; os.execv(sys.executable, paths.python_module('qq') + sys.argv[1:])"
    plan = output(site, sys.executable, "-c", code, "install", "--dry-run")
    assert "/site/qq/data/skills" in plan


def test_one_function_starts_qqs_own_python():
    sources = (ROOT / "src").rglob("*.py")
    assert [path.name for path in sources if 'executable, "-I"' in path.read_text()] == ["paths.py"]
