"""Telling a product's own `fixtures/`, such as seed data, from those of its tests."""

import posixpath
import re

from qq.core.git import Git, split_nul
from qq.verify.proof import names

_FOLDER = re.compile(r"(^|/)fixtures/")
_USES_FOLDER = r"""["'/.]fixtures["'/.]|(from|import) +[.a-z_]*fixtures"""
_TOOLING = re.compile(r"(^|/)(scripts?|tools?|bin|hack|examples?|bench\w*|docs?)/|\.stories\.")


def is_the_products(git: Git, base: str, path: str) -> bool:
    """Whether, on `base`, code beside the folder uses it, and no test there names the file.

    Only the base is asked, so that a change cannot turn a test's data into code.
    """
    folder = _FOLDER.search(path)
    if not folder or names.is_test(_FOLDER.sub(r"\1", path)):
        return False
    beside = path[: folder.start()] or "."
    users = _holding(git, base, "-E", _USES_FOLDER, within=beside)
    if not any(map(_is_product_code, users)) or any(map(_is_test_code, users)):
        return False
    naming = _holding(git, base, "-F", posixpath.basename(path), within=".")
    return not any(map(_is_test_code, naming))


def _holding(git: Git, commit: str, kind: str, pattern: str, *, within: str) -> list[str]:
    query = ("grep", "-lzI", kind, "-e", pattern, commit, "--", within)
    return [found.partition(":")[2] for found in split_nul(git.run(*query, check=False).stdout)]


def _is_test_code(path: str) -> bool:
    is_for_tests = names.is_test(_FOLDER.sub(r"\1", path)) or names.is_runner_config(path)
    return names.is_source(path) and is_for_tests


def _is_product_code(path: str) -> bool:
    return names.is_source(path) and not (names.is_test(path) or _TOOLING.search(path))
