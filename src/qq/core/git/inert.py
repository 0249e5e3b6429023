"""The settings and environment under which git runs nothing that a work tree's files name."""

import os
from collections.abc import Mapping

from qq.core.programs import safe_search

# A hook path, fsmonitor or filter may name a script in the work tree, and a submodule brings a
# config of its own. The `log` settings change output that qq reads.
SETTINGS = {
    "core.hooksPath": os.devnull,
    "core.fsmonitor": "false",
    "submodule.recurse": "false",
    "fetch.recurseSubmodules": "false",
    "push.recurseSubmodules": "no",
    "diff.ignoreSubmodules": "dirty",
    "log.showSignature": "false",
    "log.follow": "false",
    "log.showRoot": "true",
    "maintenance.auto": "false",
    "gc.auto": "0",
}
# No setting turns an external diff off, and `.gitmodules` outranks the one for submodules.
_SHALLOW = "--ignore-submodules=dirty"
FLAGS = {"diff": ("--no-ext-diff", _SHALLOW), "status": (_SHALLOW,)}
# Inherited variables that say how to reach a remote or who the operator is. The other GIT_*
# ones (set inside a hook, for example) would aim git at another repository.
_KEPT = (
    "GIT_SSH",
    "GIT_SSL",
    "GIT_ASKPASS",
    "GIT_PROXY",
    "GIT_EXEC_PATH",
    "GIT_AUTHOR",
    "GIT_COMMITTER",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_PYTHON",
)


def misleading_variables() -> list[str]:
    return [name for name in os.environ if name.startswith("GIT_") and not name.startswith(_KEPT)]


def environment(settings: Mapping[str, str]) -> dict[str, str]:
    """Returns the environment for a git that never prompts and goes by `settings`."""
    env = safe_search(os.environ)
    for name in misleading_variables():
        env.pop(name, None)
    env |= {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",
        "GIT_LITERAL_PATHSPECS": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "LC_ALL": "C",
        "GIT_CONFIG_COUNT": str(len(settings)),
    }
    for index, (key, value) in enumerate(settings.items()):
        env[f"GIT_CONFIG_KEY_{index}"] = key
        env[f"GIT_CONFIG_VALUE_{index}"] = value
    return env


def drivers_off(config: Mapping[str, str]) -> dict[str, str]:
    """Returns settings that turn off each filter, merge driver, textconv and hook in `config`."""
    off = {}
    for key, command in config.items():
        section, _, rest = key.partition(".")
        name, _, setting = rest.rpartition(".")
        # Git LFS is an installed program, and without it every large file looks modified.
        if section == "filter" and name != "lfs":
            off[key] = "false" if setting == "required" else ""
        elif section == "merge" and setting == "driver" and command != "true":
            off[key] = "false"
        elif section == "diff" and setting == "textconv":
            off[key] = "cat"
        elif section == "hook" and name:
            off[f"hook.{name}.enabled"] = "false"
    return off
