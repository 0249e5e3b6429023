"""Where qq's own files live."""

import os
import site
import sys
from pathlib import Path


def real(path: str | Path) -> Path:
    """With every symlink followed. After a loop, the result may be one that cannot be opened."""
    # Before Python 3.13, `Path.resolve` raises on a loop, and `realpath` follows no link after it.
    found = os.path.realpath(path)
    whole = found == str(path) or os.path.realpath(found) == found
    return Path(found) if whole else Path(path).absolute()


_PACKAGE = real(__file__).parent.parent

# Holds delegation/, extensions/ and the other data folders: a wheel's copy, or the checkout.
INSTALL = _PACKAGE / "data" if (_PACKAGE / "data").is_dir() else _PACKAGE.parent.parent
ENVELOPE_SCHEMA = INSTALL / "delegation" / "manifests" / "completion-envelope.schema.json"


def python_module(name: str) -> list[str]:
    """Runs a module of qq's environment, deaf to the current folder, HOME and PYTHON variables."""
    packages = str(_PACKAGE.parent)
    if INSTALL.parent != _PACKAGE or packages in map(os.path.realpath, site.getsitepackages()):
        return [sys.executable, "-I", "-m", name]
    # After `pip install --user`, qq is in a folder that -I hides. It goes before the system's.
    find = f"import runpy, site; site.addsitedir({packages!r}); site.main()"
    run = f"runpy.run_module({name!r}, run_name='__main__', alter_sys=True)"
    return [sys.executable, "-I", "-S", "-c", f"{find}; {run}"]


def _xdg(variable: str, default: str) -> Path:
    value = os.environ.get(variable, "")
    base = Path(value) if os.path.isabs(value) else Path.home() / default
    return real(base) / "qq"


def config_dir() -> Path:
    return _xdg("XDG_CONFIG_HOME", ".config")


def state_dir() -> Path:
    return _xdg("XDG_STATE_HOME", ".local/state")


def data_dir() -> Path:
    return _xdg("XDG_DATA_HOME", ".local/share")


def cache_dir() -> Path:
    return _xdg("XDG_CACHE_HOME", ".cache")
