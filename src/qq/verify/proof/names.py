"""Telling tests, and what configures them, from other files by their names."""

import re

_TEST_FOLDER = re.compile(
    r"(?i)(^|/)(tests?|e2e|test[_-]?(data|utils?|helpers?|support|suite)|[\w.]+[._-]tests?"
    r"|(__)?fixtures(__)?|__tests__|__mocks__|__snapshots__)/"
)
_SPEC_FOLDER = re.compile(r"(^|/)specs?/.*\.(rb|lua|[cm]?[jt]sx?)$")
_TEST_FILE = re.compile(
    r"(^|/)(tests?([._-][^/]*)?|[^/]+[._-](test|test-d)s?\.\w+|[^/]*[a-z]Tests?\.\w+"
    r"|[^/]+[._-]specs?\.(rb|lua|cr|sh|coffee|[cm]?[jt]sx?)"
    r"|test(utils?|helpers?)\.\w+|[^/]+\.(snap|golden|expected|bats))$"
)
# Products have modules with these names too.
_EXPECTED_DATA = re.compile(r"(^|/)((?i:golden|snapshots)/|expected([._-][^/]*)?$)")
_SOURCE = re.compile(r"\.(py|[cm]?[jt]sx?|go|rs|java|kt|scala|cs|rb|php|swift|exs?|[ch](pp)?|cc)$")
_RUNNER_CONFIG = re.compile(
    r"(^|/)(conftest\.py|(site|user)customize\.py|\.?pytest\.(ini|toml)|tox\.ini|noxfile\.py"
    r"|\.coveragerc|\.?ruff\.toml|\.?mypy\.ini|\.flake8|\.?pylintrc|\.golangci\.\w+|nextest\.toml"
    r"|(jest|vitest|playwright|ava|eslint)\.(config|setup|workspace)\.[\w.]+|setupTests\.\w+"
    r"|\.(mocharc|eslintrc|nycrc|c8rc|taprc)(\.\w+)?|\.eslintignore|\.rspec|phpunit\.xml(\.dist)?"
    r"|\.env\.test(\.\w+)?|\.?(prettier|stylelint|markdownlint)ignore|pyrightconfig\.json"
    r"|biome\.jsonc?|\.oxlintrc\.json|\.?clippy\.toml|\.rubocop\.yml|\.shellcheckrc"
    r"|[^/]+\.(dist|egg)-info/entry_points\.txt)$"  # which can name a plugin for pytest
)


def is_test(path: str) -> bool:
    """Whether a file is a test, or a test's helper or data."""
    if _TEST_FOLDER.search(path) or _SPEC_FOLDER.search(path):
        return True
    if _EXPECTED_DATA.search(path) and not is_source(path):
        return True
    return bool(_TEST_FILE.search(path)) and not path.endswith((".md", ".rst", ".yml", ".yaml"))


def is_source(path: str) -> bool:
    """Whether a file is in a programming language, other than a shell's."""
    return bool(_SOURCE.search(path))


def is_runner_config(path: str) -> bool:
    """Whether a file does nothing but configure a test runner or a linter."""
    return bool(_RUNNER_CONFIG.search(path))
