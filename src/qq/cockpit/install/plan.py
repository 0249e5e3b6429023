"""What an installed machine has."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qq.cockpit.install import launcher
from qq.cockpit.install.edits import Edit
from qq.core import config, documents, files, paths, pins, programs
from qq.core.errors import QQError
from qq.core.text import listing
from qq.dispatch import roles
from qq.models.pi_models import agent_folder

SHELL_FILE = paths.INSTALL / "cockpit" / "shell" / "qq.sh"
_MOVE_IT = "move it away and run `qq install` again"


@dataclass(frozen=True)
class Want:
    edit: Edit
    title: str
    otherwise: str = _MOVE_IT  # what the operator can do when a file of theirs is in the way
    blocked: bool = False  # by something other than what is at the edit's own path
    model: str | None = None  # to look up in Pi's catalog, once the pins are there


def _link(path: Path, target: Path, otherwise: str = _MOVE_IT) -> Want:
    return Want(Edit("link", str(path), str(target)), f"link to {target}", otherwise)


def pinned() -> Iterator[Want]:
    for name in pins.ESSENTIAL:
        yield Want(Edit("pin", str(pins.folder(name)), name), f"{name} {pins.version(name)}")


def mounts() -> Iterator[Want]:
    pi = agent_folder().absolute()
    yield _link(pi / "skills" / "qq", paths.INSTALL / "skills")
    yield _link(pi / "extensions" / "qq", paths.INSTALL / "extensions" / "operator")
    yield _link(pi / "extensions" / "qq-presence", paths.INSTALL / "extensions" / "presence")
    # Of two skills with one name Pi keeps the first it finds, which could be qq's.
    theirs = {*_skill_names(pi / "skills"), *_skill_names(Path.home() / ".agents" / "skills")}
    if shared := sorted(theirs.intersection(os.listdir(paths.INSTALL / "skills"))):
        text = "".join(f"/qq/{name}/\n" for name in shared)
        title = f"so that Pi keeps your own {listing(shared)}"
        yield Want(Edit("line", str(pi / "skills" / ".ignore"), text), title)


def _skill_names(folder: Path) -> Iterator[str]:
    """The operator's own, by the name in the front matter, or else the folder's."""
    for pattern in ("*.md", "*/SKILL.md", "*/*/SKILL.md"):
        for path in folder.glob(pattern):
            if not paths.real(path).is_relative_to(paths.real(paths.INSTALL) / "skills"):
                with suppress(QQError, OSError):
                    front = documents.split_front_matter(files.read_text(path), path)[0]
                    named = isinstance(front, dict) and front.get("name")
                    yield str(named or path.parent.name)


def launchers() -> Iterator[Want]:
    folder = launcher.folder()
    for name in launcher.PROGRAMS:
        command = shlex.join([*paths.python_module(launcher.__name__), name])
        script = f'#!/bin/sh\nexec {command} "$@"\n'
        yield Want(Edit("launcher", str(folder / name), script), f"starts the pinned {name}")
    if not (paths.INSTALL / "bin").is_dir():
        # A wheel's own folder must stay off PATH, where its python would hide the operator's.
        from importlib.metadata import distribution

        for script_file in distribution("qq").files or ():
            if script_file.parent.name == "bin":
                yield _link(folder / script_file.name, paths.real(str(script_file.locate())))


def cockpit() -> Iterator[Want]:
    configs, own = paths.config_dir().parent, paths.INSTALL / "cockpit"
    keys = own / "tmux" / "qq.conf"
    # A second file would load after the operator's, and take their keys and plugins' place.
    theirs = Path.home() / ".tmux.conf"
    path = theirs if os.path.lexists(theirs) else configs / "tmux" / "tmux.conf"
    yield _link(path, keys, f"for qq's keys, add: source-file {shlex.quote(str(keys))}")
    for name in ("herdr/config.toml", "glow/glow.yml"):
        yield _link(configs / name, own / name, f"copy what you like from {own / name}")
    if programs.find("herdr"):
        extension = agent_folder().absolute() / "extensions" / "herdr-agent-state.ts"
        yield Want(Edit("herdr", str(extension)), "by `herdr integration install pi`")


def shell() -> Want:
    name, source = Path(os.environ.get("SHELL") or "bash").name, shlex.quote(str(SHELL_FILE))
    line = f"if [ -r {source} ]; then . {source}; fi  # added by qq install\n"
    rc = Path.home() / ".bashrc"
    if name.startswith("zsh"):
        rc = Path(os.environ.get("ZDOTDIR") or Path.home()).absolute() / ".zshrc"
    edit, title = Edit("line", str(rc), line), f"one line, which sources {SHELL_FILE}"
    if name.startswith("bash") and (login := _login_file_without_bashrc()):
        title += f". For login shells, as in tmux, add `. ~/.bashrc` to {login}"
    if name.startswith(("bash", "zsh")):
        return Want(edit, title, f"it is read-only, so have it run: . {source}")
    folders = [launcher.folder(), *paths.INSTALL.glob("bin")]
    advice = f"{name} is not bash or zsh, so put on its PATH: {', '.join(map(str, folders))}"
    return Want(edit, title, advice, blocked=True)


def _login_file_without_bashrc() -> Path | None:
    """bash reads the first of these that exists, and no ~/.bashrc unless that file says so."""
    choices = [Path.home() / name for name in (".bash_profile", ".bash_login", ".profile")]
    login = next(filter(Path.is_file, choices), choices[0])
    return None if login.is_file() and b"bashrc" in login.read_bytes() else login


def model(reference: str) -> Want:
    import yaml

    provider, _, name = reference.partition("/")
    if not (provider and name):
        raise QQError(f"'{reference}' is not a model. Write PROVIDER/ID[:THINKING].")
    text = yaml.safe_dump({"roles": {role: {"model": reference} for role in roles.manifests()}})
    advice = f"set `roles.NAME.model: {reference}` there yourself"
    edit = Edit("model", str(config.operator_file()), text)
    return Want(edit, f"delegates on {reference}", advice, model=reference)


def everything(reference: str | None) -> list[Want]:
    chosen = [model(reference)] if reference else []
    return [*pinned(), *chosen, *mounts(), *launchers(), *cockpit(), shell()]
