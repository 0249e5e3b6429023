"""What every confined command sees of the machine: the system, toolchains, harmless variables."""

import os
import stat
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from qq.core import files, paths, pins
from qq.core.programs import real_ancestry

_SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/opt",
    "/sys",
    "/snap",
    "/nix/store",
    "/run/current-system",
    "/home/linuxbrew/.linuxbrew",
    "/System/Library",
    "/System/Volumes/Preboot/Cryptexes",
    "/Library",
    "/Applications/Xcode.app",
    "/private/var/select",
    "/private/var/db/dyld",
    "/private/var/db/timezone",
)
# Where `xcode-select` records the folder that Apple's git, python3 and make really run from.
_DEVELOPER_LINKS = ("/var/select/developer_dir", "/var/db/xcode_select_link")
_SYSTEM_SECRETS = (
    "/etc/ssh",
    "/Library/Keychains",
)
# Toolchain folders under the home folder, by the variable that moves each. A confined command
# has another HOME, so the variable is also how a tool finds its folder.
_HOMES = {
    "PYENV_ROOT": ".pyenv",
    "NVM_DIR": ".nvm",
    "RUSTUP_HOME": ".rustup",
    "UV_PYTHON_INSTALL_DIR": ".local/share/uv/python",
    "UV_TOOL_DIR": ".local/share/uv/tools",
    "RBENV_ROOT": ".rbenv",
    "ASDF_DATA_DIR": ".asdf",
    "MISE_DATA_DIR": ".local/share/mise",
    "VOLTA_HOME": ".volta",
    "FNM_DIR": ".local/share/fnm",
    "SDKMAN_CANDIDATES_DIR": ".sdkman/candidates",
}
_OTHER_TOOLS = (".local/share/pipx/venvs", ".local/pipx/venvs", ".local/share/pypoetry/venv")
_USER_SITES = (".local/lib/python*/site-packages", "Library/Python/*/lib/python/site-packages")
_BESIDE_BIN = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
# A conda environment has its own time zones, certificates and compilers. Its `etc` can hold keys.
_IN_CONDA = ("share", "ssl", "go", "*-conda-*")
_PATH_VARIABLES = (
    "JAVA_HOME",
    "GOROOT",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "NODE_EXTRA_CA_CERTS",
    "PIP_CERT",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
)
_PLAIN_VARIABLES = (
    "LANG",
    "LC_ALL",
    "LC_CTYPE",
    "TZ",
    "USER",
    "LOGNAME",
    "CI",
    "DEVELOPER_DIR",
    "PYENV_VERSION",
    "RUSTUP_TOOLCHAIN",
)


def python() -> Path:
    """The interpreter behind qq's environment, which needs no file of qq's checkout."""
    return paths.real(sys.executable)


def system() -> list[Path]:
    prefix = paths.real(sys.base_prefix)
    folders = [*map(Path, _SYSTEM), *_developer_folders(), python(), *prefix.glob("lib*")]
    return [folder for folder in folders if folder.exists()]


def _developer_folders() -> list[Path]:
    """Apple's selected tools. Those in an Xcode load frameworks from all over its bundle."""
    folders = []
    for selected in (os.environ.get("DEVELOPER_DIR", ""), *_DEVELOPER_LINKS):
        if not os.path.isabs(selected):
            continue
        folder = paths.real(selected)
        if folder.match("*.app/Contents/Developer"):
            folders.append(folder.parent.parent)
        elif folder.suffix == ".app" or (folder / "usr/bin").is_dir():
            folders.append(folder)
    return folders


def private() -> list[Path]:
    """Returns the paths that are hidden even inside a readable folder."""
    own = [paths.config_dir(), paths.state_dir(), paths.cache_dir(), paths.real(Path.home())]
    logins = paths.real(Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser())
    return [*own, logins, *map(Path, _SYSTEM_SECRETS), *not_for_everyone(Path("/etc"))]


@cache
def not_for_everyone(folder: Path) -> list[Path]:
    """Returns what only some users may read. qq may be run by one of them, such as root."""
    found = []
    with suppress(OSError):
        for entry in os.scandir(folder):
            if entry.is_symlink():
                continue
            if not entry.stat().st_mode & stat.S_IROTH:
                found.append(Path(entry))
            elif entry.is_dir():
                found += not_for_everyone(Path(entry))
    return found


def beside(folder: Path) -> list[Path]:
    """What the programs of a `bin` folder load. The rest of its parent stays private."""
    if folder.name != "bin":
        return []
    found = [folder.parent / name for name in _BESIDE_BIN]
    if os.path.isdir(folder.parent / "conda-meta"):
        found += _matching(folder.parent, _IN_CONDA)
    return list(filter(os.path.exists, found))


def _matching(folder: Path, patterns: tuple[str, ...]) -> list[Path]:
    found: list[Path] = []
    for pattern in patterns:
        found += folder.glob(pattern)
    return found


def link_user_sites(other_home: Path) -> None:
    """Points a Python whose HOME is `other_home` to what `pip install --user` installed."""
    home = paths.real(Path.home())
    for site in _matching(home, _USER_SITES):
        pointer = other_home / site.relative_to(home) / "qq-operator.pth"
        # A confined `setup` writes `other_home`, so a link in it may lead anywhere.
        if not os.path.lexists(pointer) and other_home in paths.real(pointer).parents:
            files.write_atomic(pointer, f"{site}\n")


def _past_launchers(folder: str) -> Path:
    """Swaps the folder of qq's launchers, which need the hidden qq, for Backlog.md's own."""
    if paths.real(folder) != paths.data_dir() / "bin":
        return Path(folder)
    return (pins.folder("backlog") / pins.PROGRAMS["backlog"]).parent


def toolchains(checkouts: list[Path]) -> tuple[list[Path], dict[str, str]]:
    """The folders to read and the variables to set, leaving out anything in a checkout."""
    home = paths.real(Path.home())
    trees = set(checkouts)
    too_wide: set[Path] = set()
    for private_root in (home, *trees):
        too_wide |= {private_root, *private_root.parents}

    def usable(path: Path) -> bool:
        if not (path.is_absolute() and os.path.exists(path)):
            return False
        # Through a checkout is as bad as in one: a delegate can turn that step into a symlink.
        return paths.real(path) not in too_wide and trees.isdisjoint(real_ancestry(path))

    folders = []
    env = {name: os.environ[name] for name in _PLAIN_VARIABLES if name in os.environ}
    for name, path in _named_by_variables(home).items():
        if usable(path):
            folders.append(path)
            env[name] = str(path)

    searched = dict.fromkeys(map(_past_launchers, os.get_exec_path()))
    on_path = list(filter(usable, searched))
    env["PATH"] = os.pathsep.join(map(str, on_path)) or os.defpath

    support = _matching(home, _OTHER_TOOLS + _USER_SITES)
    for folder in on_path:
        support += beside(folder)
    return [*folders, *on_path, *filter(usable, support)], env


def _named_by_variables(home: Path) -> dict[str, Path]:
    named = {}
    for name, usual in _HOMES.items():
        named[name] = Path(os.environ.get(name) or home / usual)
    for name in _PATH_VARIABLES:
        if name in os.environ:
            named[name] = Path(os.environ[name])
    return named
