"""GitHub's own descriptions of its APIs, cut down to what qq calls, for checking the fake."""

import json
import re
import zlib
from functools import cache

import jsonschema

from qq.core import files
from support.supplies import GRAPHQL, OPENAPI, SUPPLIES, packaged

OPERATIONS = [
    "repos/get", "pulls/list", "pulls/create", "pulls/get", "pulls/update",
    "issues/get", "pulls/list-review-comments", "pulls/list-reviews", "checks/list-for-ref",
    "repos/get-combined-status-for-ref", "actions/list-workflow-runs-for-repo",
    "actions/download-job-logs-for-workflow-run", "repos/get-collaborator-permission-level",
    "actions/list-jobs-for-workflow-run", "actions/list-repo-workflows", "repos/get-branch",
    "repos/get-branch-rules", "issues/list-comments", "issues/create-comment",
    "pulls/create-reply-for-review-comment", "issues/add-labels", "pulls/request-reviewers",
    "issues/list-for-repo", "issues/list-events", "issues/list-sub-issues",
    "issues/list-dependencies-blocked-by",
]  # fmt: skip
_BLANK = {"string": "", "integer": 0, "number": 0, "boolean": False, "array": []}


def _cached(package, member, cut):
    key = zlib.crc32(repr((package, OPERATIONS)).encode())
    path = SUPPLIES / "github" / f"{key:08x}.json"
    if not path.exists():
        whole = json.loads(packaged(package, member).read_bytes())
        files.write_atomic(path, json.dumps(cut(whole)))
    return json.loads(path.read_bytes())


def _operations(description):
    def inlined(node):
        """Plain JSON Schema: no references, and OpenAPI's `nullable` spelled as a type."""
        if not isinstance(node, dict):
            return [inlined(item) for item in node] if isinstance(node, list) else node
        if "$ref" in node:
            _, section, kind, name = node["$ref"].split("/")
            return inlined(description[section][kind][name])
        plain = {key: inlined(value) for key, value in node.items() if "example" not in key}
        return {"anyOf": [{"type": "null"}, plain]} if node.get("nullable") is True else plain

    return [
        inlined(operation) | {"method": method.upper(), "path": path}
        for path, methods in description["paths"].items()
        for method, operation in methods.items()
        if operation["operationId"] in OPERATIONS
    ]


@cache
def operations():
    return [Operation(each) for each in _cached(*OPENAPI, _operations)]


@cache
def _graphql_schema():
    import graphql

    introspection = _cached(*GRAPHQL, lambda whole: whole.get("data", whole))
    return graphql.build_client_schema(introspection, assume_valid=True)


def run_graphql(request, root):
    """Checks the query and the result against the schema."""
    import graphql  # slow to load, and most tests never get here

    variables = request["variables"]
    result = graphql.graphql_sync(_graphql_schema(), request["query"], root, None, variables)
    assert not result.errors, result.errors
    return result.formatted


def _validate(value, schema):
    jsonschema.Draft4Validator(schema).validate(value)


def _filled(schema, given):
    """`given`, plus a blank for each required field that it leaves out."""
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        return _filled(_choice(choices, given), given)
    if "allOf" in schema:
        parts = schema["allOf"]
        properties = {k: v for part in parts for k, v in part.get("properties", {}).items()}
        required = [name for part in parts for name in part.get("required", [])]
        return _filled({"type": "object", "properties": properties, "required": required}, given)
    if isinstance(given, list):
        return [_filled(schema["items"], item) for item in given]
    if schema.get("type") == "object":
        known, given = schema.get("properties", {}), given or {}
        assert given.keys() <= known.keys(), f"GitHub has no {given.keys() - known.keys()}"
        names = dict.fromkeys([*schema.get("required", []), *given])
        return {name: _filled(known.get(name, {}), given.get(name)) for name in names}
    if given is None:
        return schema["enum"][0] if "enum" in schema else _BLANK.get(schema.get("type"))
    return given


def _choice(choices, given):
    """The alternative that `given` is meant as: by its `event` or `type`, where that tells them apart."""
    fields = given if isinstance(given, dict) else {}
    for choice in choices:
        if choice.get("title", "").lower() == f"{fields.get('event')} issue event":
            return choice
        for part in choice.get("allOf", []):
            if fields.get("type") in part.get("properties", {}).get("type", {}).get("enum", []):
                return choice
    return choices[0 if given is None else -1]


class Operation:
    def __init__(self, described):
        self.described, self.id = described, described["operationId"]
        self.pattern = re.compile(re.sub(r"\{(\w+)\}", r"(?P<\1>[^/]+)", described["path"]))
        self.parameters = {each["name"]: each for each in described.get("parameters", [])}

    def match(self, method, path):
        return method == self.described["method"] and self.pattern.fullmatch(path)

    def check_request(self, arguments, body):
        """Returns the path's and the query's `arguments`, with their integers converted."""
        checked = {}
        for name, text in arguments.items():
            schema = self.parameters[name]["schema"]
            checked[name] = int(text) if schema["type"] == "integer" else text
            _validate(checked[name], schema)
        if expected := self.described.get("requestBody"):
            schema = expected["content"]["application/json"]["schema"]
            schema = schema.get("oneOf", [schema])[0]  # labels have several spellings
            _validate(body, schema | {"additionalProperties": False})
        else:
            assert body is None
        return checked

    def reply(self, status, given):
        """A complete, valid reply around the fields that the fake cares about."""
        if status == 403:  # any operation may, though few describe it
            return given
        content = self.described["responses"][str(status)].get("content")
        if not content:
            return None
        schema = content["application/json"]["schema"]
        whole = _filled(schema, given)
        _validate(whole, schema)
        return whole
