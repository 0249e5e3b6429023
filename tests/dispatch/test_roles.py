import msgspec
import pytest
from jsonschema import Draft202012Validator

from qq.core import paths
from qq.core.config import OperatorConfig, RoleSettings
from qq.core.errors import QQError
from qq.dispatch import envelope, roles

OWN = "---\nname: fixer\ndescription: Fixes.\ntools: read, edit\ntimeout: 1h30m\n---\n\nFix it.\n"
WRITER = OperatorConfig(roles={"fixer": RoleSettings(access="workspace-write")})


def test_only_the_implementer_writes(inside):
    loaded = [roles.load(name, OperatorConfig()) for name in roles.manifests()]
    assert [role.name for role in loaded if role.writes] == ["implementer"]
    assert {role.service_tier for role in loaded} == {"default"}


@pytest.mark.parametrize(
    "saved",
    [
        OWN,
        "\ufeff\r\n" + OWN.replace("\n", "\r\n"),
        OWN.replace("\n", "\r"),
        OWN.replace("tools: read", "Tools: Read"),
    ],
)
def test_an_operators_own_role_reads_the_same_however_it_was_saved(inside, saved):
    inside.write(inside.home / ".config/qq/roles/fixer.md", saved)
    role = roles.load("fixer", WRITER)
    assert (role.tools, role.timeout, role.prompt) == (["read", "edit"], 5400, "Fix it.")


def test_an_own_role_is_read_only_until_the_config_says_otherwise(inside):
    inside.write(inside.home / ".config/qq/roles/fixer.md", OWN)
    with pytest.raises(QQError, match=r"roles\.fixer\.access"):
        roles.load("fixer", OperatorConfig())


def test_the_timeout_is_the_manifests_unless_the_flag_is_given(world):
    assert world.dispatch(role="researcher")["timeout"] == 20 * 60
    assert world.dispatch(role="researcher", flags=["--timeout", "90s"])["timeout"] == 90


def test_explain_shows_what_a_role_may_write_read_and_reach(world):
    world.configure(
        roles={"reviewer": {"hosts": "docs.example"}},
        repositories={str(world.repo): {"ports": [5432]}},
    )
    shown = world.qq("roles", "explain", "reviewer", "--json").result
    assert shown["write"] == ["its run folder"]
    assert shown["reach"][1:] == ["docs.example", "localhost:5432"]
    assert "its own worktree" in world.qq("roles", "explain", "implementer").out


def test_the_envelope_schema_and_its_type_have_the_same_keys():
    schema = msgspec.json.decode(paths.ENVELOPE_SCHEMA.read_bytes())
    Draft202012Validator.check_schema(schema)
    assert set(schema["properties"]) == set(envelope.Envelope.__struct_encode_fields__)
    assert "not valid" in envelope.parse({"status": "done", "summary": "x"})
