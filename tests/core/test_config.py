import json
import random
import string

import msgspec
import pytest
import yaml

from qq.core import config, documents, files
from qq.core.config import Gate, OperatorConfig
from qq.core.errors import QQError
from support.world import ROOT

SCHEMAS = {"qq.schema.json": Gate, "config.schema.json": OperatorConfig}
MANY = ", ".join(string.ascii_lowercase[:21])


def read(text, kind=Gate):
    return documents.convert(
        documents.parse_yaml(files.decode_text(text.encode(), "f"), "f"), kind, "f"
    )


@pytest.mark.parametrize("name", SCHEMAS)
def test_the_published_schemas_are_current(name):
    """After changing a config type, run `python tests/core/test_config.py`."""
    published = json.loads((ROOT / "delegation" / "schemas" / name).read_text())
    assert published == msgspec.json.schema(SCHEMAS[name])


@pytest.mark.parametrize(
    "text",
    [
        'checks: ["true"]',
        "\ufeff---\r\n\r\nChecks:\r\n  - true\r\nsetup:\r\n",
        "checks: true  # one command needs no list",
        "setup: &none []\nchecks: [true]\n---\n",
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert read(text) == Gate(checks=["true"])


@pytest.mark.parametrize(
    ("text", "kind", "cause"),
    [
        ("chekcs: [a]", Gate, "unknown key 'chekcs'. Did you mean 'checks'?"),
        ("checks: [a]\nchecks: [b]", Gate, "'checks' is given twice"),
        ("checks: [a]\nCHECKS: [b]", Gate, "'checks' is given twice"),
        ("checks: [a\nsetup: b: c", Gate, "line 2"),
        ("hosts: [example.com]", Gate, "unknown key 'hosts'"),
        ("- a", Gate, "Expected `object`"),
        ("checks: " + "[" * 60, Gate, "nests deeper"),
        ("checks:\n  - ! grep -q TODO app.py", Gate, "line 2: YAML takes a leading '!'"),
        ("checks: !grep [TODO]", Gate, "leading '!'"),
        ("checks:\n  - echo done: yes", Gate, "checks: text is expected, but YAML takes ': '"),
        ("checks:\n  - [ -f built ]", Gate, "YAML takes '['"),
        ('checks: ["a\\0"]', Gate, "NUL"),
        ("checks:\n\t- a", Gate, "Indent with spaces"),
        ("setup:\xa0a\nchecks: b", Gate, "no-break space"),
        ("checks: pytest\xa0-q", Gate, "checks: 'pytest -q' is not a command: it is empty, or has"),
        (f"services: {{{MANY}}}", Gate, "services: 21 are more than the limit of 20"),
        (f"notify: [{MANY}]", OperatorConfig, "notify: 21 are more than the limit of 20"),
        (f"roles: {{a: {{mcp: {{{MANY}}}}}}}", OperatorConfig, "mcp: 21 are more than the limit"),
        ("```yaml\nchecks: a\n```", Gate, "Markdown fence"),
        ("packages: {api: {path: a}, web: {checks: a}}", Gate, "web: Object missing required"),
        ("roles: {a: {hosts: [*]}}", OperatorConfig, "Quote a value that starts with *"),
        ("roles: {a: {hosts: 'https://b.test'}}", OperatorConfig, "'https://b.test' is not a host"),
        ("repositories: {~src/shop: {}}", OperatorConfig, "'~src/shop' is not a path"),
        ("repositories: {/a: {copy: /a/.env}}", OperatorConfig, "not a pattern inside"),
        ("repositories: {/a: {copy: '**.pem'}}", OperatorConfig, "not a pattern inside"),
        ("roles: {reviewer: {port: [1]}}", OperatorConfig, "Did you mean 'ports'?"),
        ("roles: {reviewer: {ports: [70000]}}", OperatorConfig, "ports"),
        ("roles: {reviewer: {read: [relative]}}", OperatorConfig, "read"),
        ("sandbox: none", OperatorConfig, "Choose from: auto, bubblewrap, landstrip"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_mistake_is_named(text, kind, cause):
    with pytest.raises(QQError) as raised:
        read(text, kind)
    assert cause in str(raised.value)


def test_a_quoted_negation_a_yes_and_an_empty_variable_read_as_written():
    assert read("checks: ['! grep TODO a', !!str b]").checks == ["! grep TODO a", "b"]
    needed = "command: a, endpoints: a, sessions: ~/a, loads: a"
    text = f"agents: {{a: {{{needed}, needs_bubblewrap: Yes, env: {{PAGER: ''}}}}}}"
    agent = read(text, OperatorConfig).agents["a"]
    assert (agent.needs_bubblewrap, agent.env) == (True, {"PAGER": ""})


def test_a_quoted_no_break_space_stays_in_a_command():
    assert read("checks: grep -L '\xa0' README").checks == ["grep -L '\xa0' README"]


@pytest.mark.parametrize("key", ["ci_grace", "ci_timeout", "look_every"])
def test_a_bad_duration_is_named_with_its_file_and_key(tmp_path, monkeypatch, key):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    files.write_atomic(config.operator_file(), f"delivery: {{{key}: soon}}")
    with pytest.raises(QQError, match=f"config.yaml: delivery: {key}: 'soon' is not a duration"):
        config.operator_config()


def test_a_key_beats_a_merged_one_and_the_first_merge_beats_the_next():
    merged = documents.parse_yaml("{<<: [{a: 1, b: 1}, {b: 2, c: 2}], a: 0}", "f")
    assert merged == {"a": "0", "b": "1", "c": "2"}


def test_an_alias_bomb_is_refused_before_it_expands():
    levels = [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]" for n in range(1, 30)]
    with pytest.raises(QQError, match="expands"):
        read("\n".join(["a0: &a0 [x]", *levels]))


def test_any_yaml_of_strings_round_trips_and_damaged_yaml_never_crashes():
    chance = random.Random(1)

    def word():
        return "".join(chance.choices(string.printable + "é\u2028", k=chance.randrange(8)))

    def value(depth):
        kind = chance.randrange(3) if depth else 0
        items = [value(depth - 1) for _ in range(chance.randrange(4))] if kind else []
        return [word(), items, {f"k{word()}": item for item in items}][kind]

    for _ in range(400):
        document = {"root": value(3)}
        text = yaml.safe_dump(document, default_flow_style=chance.choice([True, False]))
        assert documents.parse_yaml(text, "f") == document
        cut = chance.randrange(len(text))
        with pytest.raises(QQError):
            read(text[:cut] + word() + text[cut:] + "\nroot: again")


if __name__ == "__main__":
    for file, struct in SCHEMAS.items():
        schema = json.dumps(msgspec.json.schema(struct), indent=2)
        (ROOT / "delegation" / "schemas" / file).write_text(schema + "\n")
