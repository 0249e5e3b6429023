"""YAML files and Markdown front matter, parsed into typed values with helpful errors."""

import re
from typing import Any, TypeVar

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
    """Every scalar stays a string, as written: `true` is also a command, `1.10` also an id."""
    import yaml

    try:
        return _build(yaml.parse(text, getattr(yaml, "CBaseLoader", yaml.BaseLoader)), source)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        near = "\n".join(text.split("\n")[max(0, line - 2) : line])
        hints = [hint for slip, hint in _SLIPS.items() if re.search(slip, near, re.M)]
        problem = f"{source}, line {line}: not valid YAML: {error.problem}."
        raise QQError(" ".join([problem, *hints[:1]])) from None
    except yaml.YAMLError as error:
        raise QQError(f"{source}: not valid YAML: {str(error).splitlines()[0]}.") from None


def _build(events: Any, source: object) -> Any:
    """Builds values from parser events, so that limits apply before anything is expanded."""
    anchors: dict[str, tuple[Any, int]] = {}
    open_nodes: list[tuple[Any, list[Any], int]] = [(None, [], 0)]
    total = 0
    for event in events:
        kind, before = type(event).__name__, total
        # Dropping the tag would turn the check `! grep TODO` into its opposite.
        if (getattr(event, "tag", None) or "").startswith("!"):
            raise QQError(f"{_at(source, event)}: YAML takes a leading '!' for a tag. Quote it.")
        if kind == "ScalarEvent":
            if "\0" in event.value:
                raise QQError(f"{_at(source, event)}: a value holds a NUL character. Remove it.")
            total += 1 + len(event.value) // 100
            null = event.implicit[0] and event.value in ("", "~", "null")
            value: Any = None if null else event.value
        elif kind == "AliasEvent":
            if event.anchor not in anchors:
                raise QQError(f"{_at(source, event)}: *{event.anchor} names no anchor. Quote it.")
            value, size = anchors[event.anchor]
            total += size
        elif kind in ("MappingStartEvent", "SequenceStartEvent"):
            if len(open_nodes) > DEEPEST:
                raise QQError(f"{source} nests deeper than the limit of {DEEPEST} levels.")
            open_nodes.append((event, [], total))
            total += 1
            continue
        elif kind in ("MappingEndEvent", "SequenceEndEvent"):
            event, items, before = open_nodes.pop()
            value = _mapping(items, _at(source, event)) if kind == "MappingEndEvent" else items
        else:
            continue
        if total > MOST_VALUES:
            raise QQError(f"{source} expands to more than the limit of {MOST_VALUES:,} values.")
        if event.anchor:
            anchors[event.anchor] = (value, total - before)
        open_nodes[-1][1].append(value)
    documents = [document for document in open_nodes[0][1] if document is not None]
    if len(documents) > 1:
        raise QQError(f"{source} holds several YAML documents. Keep one.")
    return documents[0] if documents else {}


def _at(source: object, event: Any) -> str:
    return f"{source}, line {event.start_mark.line + 1}"


def _mapping(items: list[Any], where: str) -> dict[str, Any]:
    mapping: dict[str, Any] = {}
    for key, value in zip(items[::2], items[1::2], strict=True):
        if not isinstance(key, str):
            raise QQError(f"{where}: a key is not plain text.")
        if key in mapping:
            raise QQError(f"{where}: '{one_line(key)}' is given twice. Keep one.")
        mapping[key] = value
    merged = mapping.pop("<<", [])
    for defaults in merged if isinstance(merged, list) else [merged]:
        if not isinstance(defaults, dict):
            raise QQError(f"{where}: '<<' merges mappings only.")
        for key, value in defaults.items():
            mapping.setdefault(key, value)
    return mapping


def split_front_matter(text: str, source: object) -> tuple[Any, str]:
    if not (match := FRONT_MATTER.match(text)):
        raise QQError(f"{source} does not start with front matter between two '---' lines.")
    padding = "\n" * text.count("\n", 0, match.start(1))  # keeps line numbers true
    return parse_yaml(padding + match[1], source), text[match.end() :]


def convert(value: Any, kind: type[T], source: object) -> T:
    """`value` as a `kind`. A misspelt key is refused, with the likely spelling."""
    import msgspec.inspect

    try:
        tidy = _tidy(value, msgspec.inspect.type_info(kind), source)
        return msgspec.convert(tidy, kind, strict=False)
    except msgspec.ValidationError as error:
        raise QQError(f"{source}: {str(error).replace('`$.', '`')}.") from None


def _tidy(value: Any, shape: Any, source: object) -> Any:
    """Forgives what has one reading: key case, an empty value, one item in place of a list."""
    from msgspec import inspect

    if isinstance(shape, inspect.Metadata):
        pattern, wanted = getattr(shape.type, "pattern", None), shape.extra_json_schema or {}
        if pattern and isinstance(value, str) and not re.search(pattern, value):
            raise QQError(f"{source}: '{one_line(value)}' is not {wanted['description']}.")
        return _tidy(value, shape.type, source)
    if isinstance(shape, inspect.ListType):
        items = value if isinstance(value, list) else [value]
        return [_tidy(item, shape.item_type, source) for item in items]
    if isinstance(shape, inspect.LiteralType) and isinstance(value, str):
        if value.lower() not in shape.values:
            choices = suggestion(value, map(str, shape.values))
            raise QQError(f"{source}: '{one_line(value)}' is not a choice. {choices}")
        return value.lower()
    if isinstance(shape, inspect.BoolType) and isinstance(value, str):
        return _SWITCHES.get(value.lower(), value)
    if isinstance(shape, inspect.StrType) and isinstance(value, dict | list):
        found = "': '" if isinstance(value, dict) else "'['"
        raise QQError(f"{source}: text is expected, but YAML takes {found} as its own. Quote it.")
    if not isinstance(value, dict):
        return value
    if isinstance(shape, inspect.DictType):
        return {
            _tidy(key, shape.key_type, source): _entry(item, shape.value_type, f"{source}: {key}")
            for key, item in value.items()
        }
    if isinstance(shape, inspect.StructType):
        fields = {field.encode_name: field.type for field in shape.fields}
        pairs = [part for key, item in value.items() for part in (key.lower(), item)]
        value = _mapping(pairs, str(source))
        if unknown := [key for key in value if key not in fields]:
            key = one_line(unknown[0])
            raise QQError(f"{source}: unknown key '{key}'. {suggestion(key, fields)}")
        return {k: _tidy(v, fields[k], f"{source}: {k}") for k, v in value.items() if v is not None}
    return value


def _entry(value: Any, shape: Any, source: str) -> Any:
    """Converted here, since msgspec's errors leave out the name of a mapping's entry."""
    kind = getattr(shape, "cls", None)
    return convert(value or {}, kind, source) if kind else _tidy(value or "", shape, source)
