"""The edits that make up an installation."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from qq.cockpit import install_launcher
from qq.cockpit.install.edits import Edit
from qq.core import config, documents, files, paths, pins, programs
from qq.core.errors import QQError
from qq.core.text import listing
from qq.dispatch import roles
from qq.models.pi_models import agent_folder

SHELL_FILE = paths.INSTALL / "cockpit" / "shell" / "qq.sh"
_MOVE_IT = "move it away and run `qq install` again"


@dataclass(frozen=True)
class PlannedEdit:
    edit: Edit
    title: str
    advice: str = _MOVE_IT  # what the operator can do when a file of theirs is in the way
    blocked: bool = False  # by something other than what is at the edit's own path
    model: str | None = None  # to look up in Pi's catalog, once the pins are there


def _link(path: Path, target: Path, advice: str = _MOVE_IT) -> PlannedEdit:
    return PlannedEdit(Edit("link", str(path), str(target)), f"link to {target}", advice)


def pinned() -> Iterator[PlannedEdit]:
    """Yields the pins that every run needs."""
    for name in pins.ESSENTIAL:
        edit = Edit("pin", str(pins.folder(name)), name)
        yield PlannedEdit(edit, f"{name} {pins.version(name)}")


def mounts() -> Iterator[PlannedEdit]:
    """Yields what makes the operator's Pi load qq's skills and extensions."""
    pi = agent_folder().absolute()
    yield _link(pi / "skills" / "qq", paths.INSTALL / "skills")
    yield _link(pi / "extensions" / "qq", paths.INSTALL / "extensions" / "operator")
    yield _link(pi / "extensions" / "qq-presence", paths.INSTALL / "extensions" / "presence")
    # Of two skills with one name Pi keeps the first it finds, which could be qq's.
    theirs = {*_skill_names(pi / "skills"), *_skill_names(Path.home() / ".agents" / "skills")}
    if shared := sorted(theirs.intersection(os.listdir(paths.INSTALL / "skills"))):
        text = "".join(f"/qq/{name}/\n" for name in shared)
        title = f"so that Pi keeps your own {listing(shared)}"
        yield PlannedEdit(Edit("line", str(pi / "skills" / ".ignore"), text), title)


def _skill_names(folder: Path) -> Iterator[str]:
    """Yields the names of the operator's own skills in a folder."""
    qq_skills = paths.real(paths.INSTALL) / "skills"
    for pattern in ("*.md", "*/SKILL.md", "*/*/SKILL.md"):
        for path in folder.glob(pattern):
            if not paths.real(path).is_relative_to(qq_skills):
                with suppress(QQError, OSError):
                    yield _skill_name(path)


def _skill_name(path: Path) -> str:
    """Returns the name in a skill's front matter, or else its folder's."""
    front_matter = documents.split_front_matter(files.read_text(path), path)[0]
    if isinstance(front_matter, dict) and front_matter.get("name"):
        return str(front_matter["name"])
    return path.parent.name


def launchers() -> Iterator[PlannedEdit]:
    """Yields the programs in the folder that qq puts on the operator's PATH."""
    folder = install_launcher.folder()
    for name in install_launcher.PROGRAMS:
        command = shlex.join([*paths.python_module(install_launcher.__name__), name])
        script = f'#!/bin/sh\nexec {command} "$@"\n'
        yield PlannedEdit(Edit("launcher", str(folder / name), script), f"starts the pinned {name}")
    if not (paths.INSTALL / "bin").is_dir():
        # A wheel's own folder must stay off PATH, where its python would hide the operator's.
        from importlib.metadata import distribution

        for script_file in distribution("qq").files or ():
            if script_file.parent.name == "bin":
                yield _link(folder / script_file.name, paths.real(str(script_file.locate())))


def cockpit() -> Iterator[PlannedEdit]:
    """Yields qq's settings for tmux, herdr and glow."""
    configs = paths.config_dir().parent
    own = paths.INSTALL / "cockpit"
    keys = own / "tmux" / "qq.conf"
    # A second file would load after the operator's, and take their keys and plugins' place.
    path = Path.home() / ".tmux.conf"
    if not os.path.lexists(path):
        path = configs / "tmux" / "tmux.conf"
    yield _link(path, keys, f"for qq's keys, add: source-file {shlex.quote(str(keys))}")
    for name in ("herdr/config.toml", "glow/glow.yml"):
        yield _link(configs / name, own / name, f"copy what you like from {own / name}")
    if programs.find("herdr"):
        extension = agent_folder().absolute() / "extensions" / "herdr-agent-state.ts"
        yield PlannedEdit(Edit("herdr", str(extension)), "by `herdr integration install pi`")


def shell() -> PlannedEdit:
    """Returns the line for the rc file of the operator's shell."""
    name = Path(os.environ.get("SHELL") or "bash").name
    source = shlex.quote(str(SHELL_FILE))
    line = f"if [ -r {source} ]; then . {source}; fi  # added by qq install\n"
    rc = Path.home() / ".bashrc"
    if name.startswith("zsh"):
        rc = Path(os.environ.get("ZDOTDIR") or Path.home()).absolute() / ".zshrc"
    edit = Edit("line", str(rc), line)
    title = f"one line, which sources {SHELL_FILE}"
    if name.startswith("bash") and (login := _login_file_without_bashrc()):
        title += f". For login shells, as in tmux, add `. ~/.bashrc` to {login}"
    if name.startswith(("bash", "zsh")):
        return PlannedEdit(edit, title, f"it is read-only, so have it run: . {source}")
    folders = [install_launcher.folder(), *paths.INSTALL.glob("bin")]
    advice = f"{name} is not bash or zsh, so put on its PATH: {', '.join(map(str, folders))}"
    return PlannedEdit(edit, title, advice, blocked=True)


def _login_file_without_bashrc() -> Path | None:
    """Returns the file that a bash login shell reads, unless that file loads ~/.bashrc."""
    choices = [Path.home() / name for name in (".bash_profile", ".bash_login", ".profile")]
    login = next(filter(Path.is_file, choices), choices[0])
    if login.is_file() and b"bashrc" in login.read_bytes():
        return None
    return login


def model(reference: str) -> PlannedEdit:
    """Returns the lines of config that put every role on one model."""
    import yaml

    provider, _, name = reference.partition("/")
    if not (provider and name):
        raise QQError(f"'{reference}' is not a model. Write PROVIDER/ID[:THINKING].")
    text = yaml.safe_dump({"roles": {role: {"model": reference} for role in roles.manifests()}})
    advice = f"set `roles.NAME.model: {reference}` there yourself"
    edit = Edit("model", str(config.operator_file()), text)
    return PlannedEdit(edit, f"delegates on {reference}", advice, model=reference)


def everything(reference: str | None) -> list[PlannedEdit]:
    """Returns a whole installation, in order. `reference` is the delegates' model, if any."""
    planned = list(pinned())
    if reference:
        planned.append(model(reference))
    return [*planned, *mounts(), *launchers(), *cockpit(), shell()]
