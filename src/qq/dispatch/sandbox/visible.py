"""What every confined command sees of the machine: the system, toolchains, harmless variables."""

import os
import sys
from pathlib import Path

from qq.core import paths
from qq.core.programs import real_ancestry

_SYSTEM = (
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys", "/snap",
    "/nix/store", "/run/current-system", "/home/linuxbrew/.linuxbrew",
    "/System/Library", "/Library", "/Applications/Xcode.app", "/private/var/select",
    "/private/var/db/timezone",
)  # fmt: skip
# File modes guard these from everyone but root, and qq may be run as root.
_SYSTEM_SECRETS = (
    "/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private",
)  # fmt: skip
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
_PATH_VARIABLES = (
    "JAVA_HOME", "GOROOT", "SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "PIP_CERT",
    "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "GIT_SSL_CAINFO",
)  # fmt: skip
_PLAIN_VARIABLES = (
    "LANG", "LC_ALL", "LC_CTYPE", "TZ", "USER", "LOGNAME", "CI", "PYENV_VERSION",
    "RUSTUP_TOOLCHAIN",
)  # fmt: skip


def python() -> Path:
    """The interpreter behind qq's environment, which needs no file of qq's checkout."""
    return Path(sys.executable).resolve()


def system() -> list[Path]:
    prefix = Path(sys.base_prefix).resolve()
    folders = [*map(Path, _SYSTEM), python(), *prefix.glob("lib*")]
    return [folder for folder in folders if folder.exists()]


def private() -> list[Path]:
    """Hidden even where they lie inside a readable folder."""
    own = [paths.config_dir(), paths.state_dir(), paths.cache_dir(), Path.home().resolve()]
    logins = Path(os.environ.get("PI_CODING_AGENT_DIR") or "~/.pi/agent").expanduser().resolve()
    return [*own, logins, *map(Path, _SYSTEM_SECRETS)]


def toolchains(checkouts: list[Path]) -> tuple[list[Path], dict[str, str]]:
    """The folders to read and the variables to set, leaving out anything in a checkout."""
    home, trees = Path.home().resolve(), set(checkouts)
    above = {folder for path in (home, *trees) for folder in (path, *path.parents)}

    def usable(path: Path) -> bool:
        if not (path.is_absolute() and os.path.exists(path)):
            return False
        # Through a checkout is as bad as in one: a delegate can turn that step into a symlink.
        return path.resolve() not in above and trees.isdisjoint(real_ancestry(path))

    named = {name: Path(os.environ.get(name) or home / usual) for name, usual in _HOMES.items()}
    named |= {name: Path(os.environ[name]) for name in _PATH_VARIABLES if name in os.environ}
    named = {name: path for name, path in named.items() if usable(path)}
    on_path = list(filter(usable, dict.fromkeys(map(Path, os.get_exec_path()))))
    # A `bin` folder's programs load from its siblings, but the rest of its parent stays private.
    beside = ("lib", "lib64", "libexec", "include", "pyvenv.cfg")
    support = [p.parent / name for p in on_path if p.name == "bin" for name in beside]
    support += [home / tool for tool in _OTHER_TOOLS]
    env = {name: os.environ[name] for name in _PLAIN_VARIABLES if name in os.environ}
    env |= {name: str(path) for name, path in named.items()}
    env["PATH"] = os.pathsep.join(map(str, on_path)) or os.defpath
    return [*named.values(), *on_path, *filter(usable, support)], env
