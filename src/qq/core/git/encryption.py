"""Filters that encrypt files, such as git-crypt's. A delegate gets neither key nor plain text."""

import re
from collections.abc import Iterable

from qq.core.git import Git

# git-crypt (also with a named key), transcrypt, git-agecrypt and SOPS.
_FILTER_NAME = re.compile(r"crypt|sops", re.I)


def is_filter(name: str) -> bool:
    return bool(_FILTER_NAME.search(name))


def is_setting(key: str) -> bool:
    """Whether a key of git's config belongs to such a filter."""
    return key.startswith("filter.") and is_filter(key)


def turned_off(git: Git) -> dict[str, str]:
    """Returns the settings under which a checkout leaves the files encrypted."""
    keys = filter(is_setting, git.config)
    return {key: "false" if key.endswith(".required") else "" for key in keys}


def encrypted(checkout: Git, paths: Iterable[str]) -> list[str]:
    """Returns those of `paths` that the repository keeps encrypted."""
    filters = checkout.filters_of(paths)
    return sorted(path for path, name in filters.items() if is_filter(name))
