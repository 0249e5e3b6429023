"""YAML files and Markdown front matter, parsed into typed values with helpful errors."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeVar

from qq.core.errors import QQError, suggestion
from qq.core.text import one_line

T = TypeVar("T")
DEEPEST = 50
MOST_VALUES = 100_000
FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)^---[ \t]*$\n?", re.S | re.M)
# YAML's own messages do not name these, and the first two cannot be seen.
_SLIPS = {
    r"^ *\t": "Indent with spaces, not tabs.",
    "\xa0": "Replace the no-break space with a plain one.",
    "^```": "Remove the Markdown fence.",
    r"[\s\[,][*@`%]": "Quote a value that starts with *, @, ` or %.",
}
_SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


def parse_yaml(text: str, source: object) -> Any:
    """Returns the value of a YAML document. `source` names it in errors.

    Every scalar stays a string, as written: `true` is also a command, `1.10` also an id.
    """
    import yaml

    builder = _Builder(source)
    try:
        for event in yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)):
            builder.add(event)
        return builder.document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"{source}, line {line}: not valid YAML: {error.problem}."
        raise QQError(problem + _hint(text, line)) from None
    except yaml.YAMLError as error:
        raise QQError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from None


def _hint(text: str, line: int) -> str:
    """Returns advice to append to an error, if a common slip is on `line` or the one before."""
    near = "\n".join(text.split("\n")[max(0, line - 2) : line])
    for slip, hint in _SLIPS.items():
        if re.search(slip, near, re.M):
            return f" {hint}"
    return ""


class _OpenCollection(NamedTuple):
    start: Any  # the parser's event
    items: list[Any]
    size_before: int


class _Builder:
    """Builds a value from parser events, so that limits apply before anything is expanded."""

    def __init__(self, source: object) -> None:
        self.source = source
        self.size = 0  # in values, with every alias expanded
        self.anchors: dict[str, tuple[Any, int]] = {}  # each value with its size
        self.documents: list[Any] = []
        self.open = [_OpenCollection(None, self.documents, 0)]

    def add(self, event: Any) -> None:
        # Dropping the tag would turn the check `! grep TODO` into its opposite.
        if (getattr(event, "tag", None) or "").startswith("!"):
            raise QQError(f"{self._at(event)}: YAML takes a leading '!' for a tag. Quote it.")
        match type(event).__name__:
            case "ScalarEvent":
                self._scalar(event)
            case "AliasEvent":
                self._alias(event)
            case "MappingStartEvent" | "SequenceStartEvent":
                self._start_collection(event)
            case "SequenceEndEvent":
                start, items, size_before = self.open.pop()
                self._append(items, start.anchor, size_before)
            case "MappingEndEvent":
                start, items, size_before = self.open.pop()
                pairs = zip(items[::2], items[1::2], strict=True)
                self._append(_mapping(pairs, self._at(start)), start.anchor, size_before)

    def document(self) -> Any:
        documents = [document for document in self.documents if document is not None]
        if not documents:
            return {}
        if len(documents) > 1:
            raise QQError(f"{self.source} holds several YAML documents. Keep one.")
        return documents[0]

    def _scalar(self, event: Any) -> None:
        value = event.value
        if "\0" in value:
            raise QQError(f"{self._at(event)}: a value holds a NUL character. Remove it.")
        size_before = self.size
        self.size += 1 + len(value) // 100
        unquoted = event.implicit[0]
        if unquoted and value in ("", "~", "null"):
            value = None
        self._append(value, event.anchor, size_before)

    def _alias(self, event: Any) -> None:
        if event.anchor not in self.anchors:
            raise QQError(f"{self._at(event)}: *{event.anchor} names no anchor. Quote it.")
        value, size = self.anchors[event.anchor]
        size_before = self.size
        self.size += size
        self._append(value, None, size_before)

    def _start_collection(self, event: Any) -> None:
        if len(self.open) > DEEPEST:
            raise QQError(f"{self.source} nests deeper than the limit of {DEEPEST} levels.")
        self.open.append(_OpenCollection(event, [], self.size))
        self.size += 1

    def _append(self, value: Any, anchor: str | None, size_before: int) -> None:
        if self.size > MOST_VALUES:
            raise QQError(
                f"{self.source} expands to more than the limit of {MOST_VALUES:,} values."
            )
        if anchor:
            self.anchors[anchor] = (value, self.size - size_before)
        self.open[-1].items.append(value)

    def _at(self, event: Any) -> str:
        return f"{self.source}, line {event.start_mark.line + 1}"


def _mapping(pairs: Iterable[tuple[Any, Any]], where: str) -> dict[str, Any]:
    """Returns the pairs as a mapping, with YAML's `<<` merged in. Refuses a repeated key."""
    mapping: dict[str, Any] = {}
    for key, value in pairs:
        if not isinstance(key, str):
            raise QQError(f"{where}: a key is not plain text.")
        if key in mapping:
            raise QQError(f"{where}: '{one_line(key)}' is given twice. Keep one.")
        mapping[key] = value
    for defaults in _as_list(mapping.pop("<<", [])):
        if not isinstance(defaults, dict):
            raise QQError(f"{where}: '<<' merges mappings only.")
        for key, value in defaults.items():
            mapping.setdefault(key, value)
    return mapping


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def split_front_matter(text: str, source: object) -> tuple[Any, str]:
    """Returns the value of a Markdown file's front matter, and the text after it."""
    match = FRONT_MATTER.match(text)
    if not match:
        raise QQError(f"{source} does not start with front matter between two '---' lines.")
    padding = "\n" * text.count("\n", 0, match.start(1))  # keeps line numbers true
    return parse_yaml(padding + match[1], source), text[match.end() :]


def convert(value: Any, kind: type[T], source: object) -> T:
    """Returns `value` as a `kind`. A misspelt key is refused, with the likely spelling."""
    import msgspec.inspect

    try:
        tidy = _tidy(value, msgspec.inspect.type_info(kind), source)
        return msgspec.convert(tidy, kind, strict=False)
    except msgspec.ValidationError as error:
        raise QQError(f"{source}: {str(error).replace('`$.', '`')}.") from None


def _tidy(value: Any, shape: Any, source: object) -> Any:
    """Returns `value` with slips that have one reading put right, and refuses others helpfully.

    It forgives a key's letter case, an empty value, and one item in place of a list.
    """
    from msgspec import inspect

    _require_few_enough(value, shape, source)
    match shape, value:
        case inspect.Metadata(), _:
            pattern = getattr(shape.type, "pattern", None)
            if pattern and isinstance(value, str) and not re.search(pattern, value):
                wanted = (shape.extra_json_schema or {})["description"]
                raise QQError(f"{source}: '{one_line(value)}' is not {wanted}.")
            return _tidy(value, shape.type, source)
        case inspect.ListType(), _:
            return [_tidy(item, shape.item_type, source) for item in _as_list(value)]
        case inspect.LiteralType(), str():
            if value.lower() not in shape.values:
                choices = suggestion(value, map(str, shape.values))
                raise QQError(f"{source}: '{one_line(value)}' is not a choice. {choices}")
            return value.lower()
        case inspect.BoolType(), str():
            return _SWITCHES.get(value.lower(), value)
        case inspect.StrType(), dict() | list():
            found = "': '" if isinstance(value, dict) else "'['"
            raise QQError(
                f"{source}: text is expected, but YAML takes {found} as its own. Quote it."
            )
        case inspect.DictType(), dict():
            return _tidy_entries(value, shape, source)
        case inspect.StructType(), dict():
            return _tidy_fields(value, shape, source)
    return value


def _require_few_enough(value: Any, shape: Any, source: object) -> None:
    most = getattr(shape, "max_length", None)
    if most and isinstance(value, list | dict) and len(value) > most:
        raise QQError(f"{source}: {len(value):,} are more than the limit of {most:,}.")


def _tidy_entries(value: dict[str, Any], shape: Any, source: object) -> dict[str, Any]:
    struct = getattr(shape.value_type, "cls", None)
    entries = {}
    for key, item in value.items():
        name = _tidy(key, shape.key_type, source)
        if struct:  # converted here, since msgspec's errors leave out the name of an entry
            entries[name] = convert(item or {}, struct, f"{source}: {key}")
        else:
            entries[name] = _tidy(item or "", shape.value_type, f"{source}: {key}")
    return entries


def _tidy_fields(value: dict[str, Any], shape: Any, source: object) -> dict[str, Any]:
    shapes = {field.encode_name: field.type for field in shape.fields}
    given = _mapping(zip(map(str.lower, value), value.values(), strict=True), str(source))
    for key in given:
        if key not in shapes:
            shown = one_line(key)
            raise QQError(f"{source}: unknown key '{shown}'. {suggestion(shown, shapes)}")
    fields = {}
    for key, item in given.items():
        if item is not None:
            fields[key] = _tidy(item, shapes[key], f"{source}: {key}")
    return fields
