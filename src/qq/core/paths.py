"""Where qq's own files live."""

import os
import site
import sys
from pathlib import Path


def real(path: str | Path) -> Path:
    """Returns `path` with every symlink followed. After a loop, it may be one that won't open."""
    # Before Python 3.13, `Path.resolve` raises on a loop, and `realpath` follows no link after it.
    found = os.path.realpath(path)
    if found == str(path) or os.path.realpath(found) == found:
        return Path(found)
    return Path(path).absolute()


_PACKAGE = real(__file__).parent.parent

# Holds delegation/, extensions/ and the other data folders: a wheel's copy, or the checkout.
INSTALL = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent.parent
ENVELOPE_SCHEMA = INSTALL / "delegation" / "manifests" / "completion-envelope.schema.json"


def python_module(name: str) -> list[str]:
    """Returns an argv that runs a module, ignoring the current folder, HOME and PYTHON*."""
    packages = str(_PACKAGE.parent)
    if INSTALL.parent != _PACKAGE or packages in map(os.path.realpath, site.getsitepackages()):
        return [sys.executable, "-I", "-m", name]
    # After `pip install --user`, qq is in a folder that -I hides. It goes before the system's.
    find = f"import runpy, site; site.addsitedir({packages!r}); site.main()"
    run = f"runpy.run_module({name!r}, run_name='__main__', alter_sys=True)"
    return [sys.executable, "-I", "-S", "-c", f"{find}; {run}"]


def _xdg(variable: str, default: str) -> Path:
    """Returns qq's folder in an XDG base folder. A relative setting is ignored."""
    base = Path(os.environ.get(variable, ""))
    if not base.is_absolute():
        base = Path.home() / default
    return real(base) / "qq"


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def data_dir() -> Path:
    return _xdg("XDG_DATA_HOME", ".local/share")


def cache_dir() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")
