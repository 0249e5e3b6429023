"""Picking the secrets out of settings files and variables, by their names and shapes."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote

from qq.core import files
from qq.core.text import SHORT_PASSWORD, SHORTEST_SECRET

LARGEST_FILE = 256 * 1024
_SHORTEST_WORD = 16  # "postgres" and "development" are placeholders, and occur in honest code
_SHORTEST_RANDOM = 20
_SECRET_NAME = re.compile(
    r"(?i)token(?!iz)|key(?!board|cloak|space|word)|secret|pass(?!port)|pwd|credential"
    r"|auth(?!or\b|ors|ority)|salt|private|mnemonic"
)
_PASSWORD_NAME = re.compile(r"(?i)(password|passwd|(?<![a-z])(pass|pwd?)|secret)$")
_NOT_THE_SECRET = re.compile(
    r"(?i)(file|path|dir|url|uri|host|domain|name|user|email|type|algorithm|audience|backend"
    r"|client_?id|driver|expiry|issuer|method|model?|prefix|realm|region|scopes?|timeout|ttl)$"
)
# Where a secret is kept or used, whatever the setting is called.
_PLACE = re.compile(
    r"https?://[\w.-]+(:\d+)?(/[a-z._-]{0,24}\d?)*"
    r"|(localhost|[a-z\d-]+\.[a-z\d.-]+):\d{2,5}"
    r"|/(app|etc|home|mnt|opt|run|srv|tmp|usr|var|Users)/\S+"
    r"|[\w/.-]+\.(crt|jks|json|key|p12|pem|txt|ya?ml)"
    r"|\$[A-Z_]+"
)
_KEY_FILE = re.compile(
    r"(?i)^\.env|\.env$|^\.\w*(npm|net|pypi|yarn)rc|^id_[a-z0-9]+$|^\.pgpass$"
    r"|\.(pem|key|tfvars)$|^\.?(secrets?|credentials?|token|auth)(\.(json|ya?ml|toml|ini|txt))?$"
)
_SETTINGS_FILE = re.compile(
    r"(?i)\.(cfg|conf|ini|properties)$"
    r"|^(\w*config|\w*settings|database|hosts|local)([.\w]*\.(json|toml|xml|ya?ml))?$"
)
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]{1,100})["']?[ \t]*[=:>][ \t]*("[^"\n]*"|'[^'\n]*'|[^\s"'<]+)"""
)
# As in a connection string, a query, a program's options, or JSON in a variable.
_INNER_SETTING = re.compile(r"""(?<![\w.-])([\w.-]{1,100})(?:=|": ?")([^\s;&,"']+)""")
_NAME = r"(?<![\w.-])([\w.-]{1,100})"
_QUOTED = r"""("{3}[^"\n]+"{3}|"(?:\\.|[^"\\\n])*+"|'[^'\n]*'|`[^`\n]*`)"""
# Each gives a name and a value. The later ones read what `_SETTING` misses or cuts short.
_FORMS = (
    _SETTING,
    # Code: PHP, Make, PowerShell, and Python with a type.
    re.compile(rf"""{_NAME}["']?(?:: \w+)?[ \t]*(?:=>|[:?]?=|:)[ \t]*{_QUOTED}"""),
    re.compile(rf"""define\( ?["'](\w+)["'], ?{_QUOTED}"""),
    re.compile(r"\$\{(\w+):?-([^\s{}]+)\}"),  # a shell's default
    re.compile(r'(?:key|name)="([\w.:-]+)"\s+value="([^"\n]*)"'),  # XML
    re.compile(r"(?m)^[ \t]*(?:set(?: -\w+)+|setenv) (\w+) +(\S+)"),  # fish and csh
    re.compile(rf"{_NAME}[ \t]*[:?]=[ \t]*(\S+)"),  # Make
    # Unquoted, with spaces or quotes inside.
    re.compile(r"""(?m)^(?:export )?([A-Z\d_]+)=([^\s"'`#]\S*(?:[ \xa0][^\s#=]+)*)(?!\S)"""),
    # YAML, with the value on the next line.
    re.compile(r"(?m)^ *([\w.-]+):(?: [|>]-?)?\r?\n +([^\s:#]+)\r?$"),
)
_LIST_ITEM = re.compile(r"""[\[,]\s*["']([\w+/=.-]+)["'](?=\s*[,\]])""")
_PGPASS_PASSWORD = re.compile(r"(?m)^[^\s:=]+:(?:\d+|\*):[^\s:]+:[^\s:]+:(\S+)")
_BEARER = re.compile(r"\b(?:Bearer|Basic) ([\w+/=.-]+)")
_NETRC_PASSWORD = re.compile(r"\bpassword[ \t]+([^\s=:]\S*)")
_URL_USER = re.compile(r"""://(?:([^/\s:@]*(?:@[\w.-]+)?):)?([^/\s@]+(?:@[^/\s@"',;?]+)*)@""")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY[ A-Z]*-----(.*?)-----END", re.S)
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]{40,}")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])[\w+/=.-]+|[0-9a-f]{32,}|0x[0-9a-f]{64}")
_WORDS = re.compile(r"[a-z_. -]+|[A-Z_]+|[\d.]+")
_PART_OF_NAME = re.compile(r"([A-Z]?[a-z]{2,12}){1,2}[A-Z]{0,2}\d{0,4}|\d{1,8}|\w{0,4}")


def is_key_file(path: Path) -> bool:
    """Whether the file has a name that is usual for one that holds secrets."""
    return bool(_KEY_FILE.search(path.name))


def is_settings_file(path: Path) -> bool:
    """Whether the file has a name that is usual for a tool's settings, which may hold secrets."""
    return bool(_SETTINGS_FILE.search(path.name))


def in_files(sources: Iterable[Path]) -> list[str]:
    return sorted(set().union(*map(in_text, texts_of(sources))))


def texts_of(sources: Iterable[Path]) -> Iterator[str]:
    """Yields the content of each of `sources` that could be a settings file."""
    for path in sources:
        with suppress(OSError):  # what qq cannot read, a delegate cannot either
            if path.is_file() and path.stat().st_size <= LARGEST_FILE:
                text = files.decode_loosely(path.read_bytes())
                if "\0" not in text or is_key_file(path):  # else it is no text
                    yield text.replace("\0", "")


def weak_passwords(text: str) -> Iterator[str]:
    """Yields, with its name or its user, each password that is too plain to be known by itself."""
    for setting in _SETTING.finditer(text):
        value = setting[2].strip("\"',;")
        is_json = setting[0].startswith(f'{setting[1]}"')  # a mask would break a transcript's own
        if _PASSWORD_NAME.search(setting[1]) and _is_weak(value) and not is_json:
            yield setting[0]
    for address in _URL_USER.finditer(text):
        if address[1] and _is_weak(address[2]):
            yield address[0].removeprefix("://")


def _is_weak(password: str) -> bool:
    return bool(password) and not (_could_be_password(password) or _is_elsewhere(password))


def in_text(text: str) -> set[str]:
    """Returns the secrets in a settings file of any usual format, a PEM key or a bare token."""
    found = set(filter(_could_be_password, _NETRC_PASSWORD.findall(text)))
    found.update(filter(_could_be_password, _PGPASS_PASSWORD.findall(text)))
    found.update(_in_addresses(text))
    found.update(filter(_looks_random, _BEARER.findall(text) + _LIST_ITEM.findall(text)))
    for form in _FORMS:
        for name, written in form.findall(text):
            value = written.strip("\"'`").rstrip(",;")
            found.update(_in_value(name, value), _in_value(name, value.replace('\\"', '"')))
    for body in _PRIVATE_KEY.findall(text):
        # The first line is much the same in all keys of a kind.
        lines = _KEY_LINE.findall(body.replace("\\n", "\n"))
        found.update(lines[1:] or lines)
    whole = text.strip()
    if _looks_random(whole) and "=" not in whole.rstrip("="):  # else it is one setting
        found.add(whole)
    return found


def in_variable(name: str, value: str) -> set[str]:
    return {*_in_value(name, value), *_in_addresses(value)}


def _in_value(name: str, value: str) -> Iterator[str]:
    for inner_name, inner_value in _INNER_SETTING.findall(value):
        if _is_secret(inner_name, inner_value):
            yield inner_value
    if _is_secret(name, value):
        yield value
    elif "://" in value:  # a webhook's address, or one with a token in its query
        yield from filter(_looks_random, re.split(r"[/?&=#@:]", value))
    yield from filter(_looks_random, value.split(","))


def _is_secret(name: str, value: str) -> bool:
    if _PASSWORD_NAME.search(name) and _could_be_password(value):
        return True
    is_named_secret = _SECRET_NAME.search(name) and not _NOT_THE_SECRET.search(name)
    return bool(is_named_secret and _could_be_secret(value)) or _looks_random(value)


def _in_addresses(text: str) -> Iterator[str]:
    """Yields the password of each address in `text`, or the token that stands for its user."""
    for user, secret in _URL_USER.findall(text):
        could_be = _could_be_password if user else _could_be_secret
        if _looks_random(secret) or (secret != user and could_be(secret)):
            yield secret
            if could_be(unquote(secret)):
                yield unquote(secret)


def _is_elsewhere(value: str) -> bool:
    """Whether `value` only says where a secret is."""
    return value.startswith(("${", "./", "../", "~/", "<")) or bool(_PLACE.fullmatch(value))


def _could_be_password(value: str) -> bool:
    if SHORT_PASSWORD.fullmatch(value):
        return not _is_elsewhere(value)
    return _could_be_secret(value)


def _could_be_secret(value: str) -> bool:
    if _is_elsewhere(value):
        return False
    shortest = _SHORTEST_WORD if _WORDS.fullmatch(value) else SHORTEST_SECRET
    return len(value) >= shortest


def _looks_random(value: str) -> bool:
    if len(value) < _SHORTEST_RANDOM or value.startswith(("/", ".")):
        return False
    return bool(_RANDOM.fullmatch(value)) and not _is_a_name(value)


def _is_a_name(value: str) -> bool:
    """Whether `value` is words and version numbers, such as `Llama-3.1-8B-Instruct`."""
    parts = re.split(r"[-_./]", value)
    has_word = any(len(part) > 4 and part.isalpha() for part in parts)
    return has_word and all(map(_PART_OF_NAME.fullmatch, parts))
