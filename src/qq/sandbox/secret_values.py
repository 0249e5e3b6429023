"""Picking the secrets out of settings files and variables, by their names and shapes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from qq.core.text import SHORTEST_SECRET

LARGEST_FILE = 256 * 1024
_SHORTEST_WORD = 16  # "postgres" and "development" are placeholders, and occur in honest code
_SHORTEST_RANDOM = 20
_SECRET_NAME = re.compile(r"(?i)token|key|secret|pass|pwd|credential|auth(?!or\b)|salt|private")
_NOT_THE_SECRET = re.compile(r"(?i)(file|path|dir|url|uri|host|domain|name|user|email|type)$")
_KEY_FILE = re.compile(
    r"(?i)^\.env|\.env$|^\.\w*(npm|net|pypi|yarn)rc|^id_[a-z0-9]+$|^\.pgpass$"
    r"|\.(pem|key|tfvars)$|^\.?(secrets?|credentials?|token|auth)(\.(json|ya?ml|toml|ini|txt))?$"
)
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{1,100})["']?[ \t]*[=:>][ \t]*("[^"\n]*"|'[^'\n]*'|[^\s"'<]+)"""
)
_NETRC_PASSWORD = re.compile(r"\bpassword[ \t]+([^\s=:]\S*)")
_URL_USER = re.compile(r"://(?:([^/\s:@]*):)?([^/\s@]+)@")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY[ A-Z]*-----(.*?)-----END", re.S)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{40,}")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+/=.-]+|[0-9a-f]{32,}")
_WORDS = re.compile(r"[a-z_. -]+|[A-Z_]+|[\d.]+")


def is_key_file(path: Path) -> bool:
    """Whether the file has a name that is usual for one that holds secrets."""
    return bool(_KEY_FILE.search(path.name))


def in_files(sources: Iterable[Path]) -> list[str]:
    found: set[str] = set()
    for path in sources:
        with suppress(OSError):  # what qq cannot read, a delegate cannot either
            if path.is_file() and path.stat().st_size <= LARGEST_FILE:
                content = path.read_bytes()
                if b"\0" not in content:
                    found.update(in_text(content.decode("utf-8-sig", errors="replace")))
    return sorted(found)


def in_text(text: str) -> set[str]:
    """Returns the secrets in a settings file of any usual format, a PEM key or a bare token."""
    found = set(filter(_could_be_secret, _NETRC_PASSWORD.findall(text)))
    found.update(_in_addresses(text))
    for name, value in _SETTING.findall(text):
        found.update(_in_value(name, value.strip("\"'").rstrip(",;")))
    for body in _PRIVATE_KEY.findall(text):
        # The first line is much the same in all keys of a kind.
        lines = _KEY_LINE.findall(body.replace("\\n", "\n"))
        found.update(lines[1:] or lines)
    if _looks_random(text.strip()):
        found.add(text.strip())
    return found


def in_variable(name: str, value: str) -> set[str]:
    return {*_in_value(name, value), *_in_addresses(value)}


def _in_value(name: str, value: str) -> Iterator[str]:
    is_named_secret = _SECRET_NAME.search(name) and not _NOT_THE_SECRET.search(name)
    if (is_named_secret and _could_be_secret(value)) or _looks_random(value):
        yield value
    elif "://" in value:  # a webhook's address, or one with a token in its query
        yield from filter(_looks_random, re.split(r"[/?&=#@:]", value))


def _in_addresses(text: str) -> Iterator[str]:
    """Yields the password of each address in `text`, or the token that stands for its user."""
    for user, secret in _URL_USER.findall(text):
        if _looks_random(secret) or (secret != user and _could_be_secret(secret)):
            yield secret


def _could_be_secret(value: str) -> bool:
    if value.startswith(("${", "./", "../", "~/", "<")):
        return False
    shortest = _SHORTEST_WORD if _WORDS.fullmatch(value) else SHORTEST_SECRET
    return len(value) >= shortest


def _looks_random(value: str) -> bool:
    is_path = value.startswith(("/", "."))
    return len(value) >= _SHORTEST_RANDOM and not is_path and bool(_RANDOM.fullmatch(value))
