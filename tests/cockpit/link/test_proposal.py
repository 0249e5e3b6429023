"""The gate that is proposed for a repository. Nothing in it is run here."""

import json
import random
from pathlib import PurePosixPath

import pytest
import yaml

from qq.cockpit.link import proposal, rendering
from qq.cockpit.link.ci import expressions, shell
from qq.cockpit.link.tree import Tree
from qq.core import config
from qq.core.config import Gate, Package
from qq.core.git import repository

CI = ".github/workflows/ci.yml"
UV = {"pyproject.toml": '[project]\nname = "a"\n[dependency-groups]\ndev = ["pytest", "ruff", "mypy"]', "uv.lock": ""}  # fmt: skip


def rendered(world, files):
    world.commit(files)
    return rendering.render(proposal.propose(Tree(repository.locate()[1])))


def proposed(world, files):
    """As qq reads it back."""
    return config.parse_gate(rendered(world, files), "qq.yaml")


def package(name, **more):
    return json.dumps({"name": name, **more})


def job(*steps, **more):
    return {"steps": [{"run": step} if isinstance(step, str) else step for step in steps], **more}


def workflow(on="pull_request", **jobs):
    return yaml.safe_dump({"on": on, "jobs": jobs}, sort_keys=False)


def without_launcher(checks):
    return [check.replace("uv run --no-sync ", "") for check in checks]


def test_no_test_command_is_invented(inside):
    placeholder = {"test": 'echo "Error: no test specified" && exit 1'}
    files = {"package.json": package("a", scripts=placeholder), "requirements.txt": "", "examples/x/go.mod": "module x"}  # fmt: skip
    assert proposed(inside, files) == Gate()
    inside.git("rm", "-q", "package.json", "requirements.txt")
    assert proposed(inside, {"Makefile": "test: all\n"}) == Gate(checks=["make test"])


def test_a_uv_workspace_without_ci(inside):
    gate = proposed(inside, {
        "pyproject.toml": '\ufeff[tool.uv.workspace]\r\nmembers = ["libs/*"]\r\n[dependency-groups]\r\ndev = ["pytest>=8"]\r\n',
        "uv.lock": "",
        "libs/a/pyproject.toml": '[project]\nname = "Lib_A"',
        "libs/b/pyproject.toml": '[project]\nname = "b"\ndependencies = ["lib-a>=1"]',
        "libs/b/tests/test_b.py": "",
    })  # fmt: skip
    assert gate.install == ["uv sync --frozen --all-packages --group=dev"]
    tests = ["uv run --no-sync python -m pytest -q"]
    b = Package("libs/b", checks=tests, depends_on=["a"])
    assert gate.packages == {"a": Package("libs/a"), "b": b}


def test_pip_installs_a_sibling_from_the_checkout_and_not_from_an_index(inside):
    gate = proposed(inside, {
        "a/pyproject.toml": '[project]\nname = "a"',
        "b/pyproject.toml": '[build-system]\n[project]\nname = "b"\ndependencies = ["a"]\noptional-dependencies.test = []',
        "b/requirements-dev.txt": "", "b/test_b.py": "",
    })  # fmt: skip
    wanted = "-e ./../a -e '.[test]' -r requirements-dev.txt pytest"
    assert gate.packages["b"].install[1].endswith(wanted)


def test_pnpm_cargo_and_go_side_by_side(inside):
    gate = proposed(inside, {
        "package.json": "{}", "pnpm-lock.yaml": "", "pnpm-workspace.yaml": "packages: ['js/**']",
        "js/core/package.json": package("@x/core", scripts={"test": "vitest"}),
        "Cargo.toml": '[workspace]\nmembers = ["rs/*"]',
        "rs/core/Cargo.toml": '[package]\nname = "core"',
        "rs/cli/Cargo.toml": '[package]\nname = "cli"\n[dependencies]\nc = {package = "core", path = "../core"}',
        "one/go.mod": "module x/one\n", "two/go.mod": "module x/two\nrequire (\n\tx/one v0.0.0\n)\n",
    })  # fmt: skip
    assert gate.install == ["pnpm install --frozen-lockfile", "cargo fetch"]
    assert gate.packages["js/core"].checks == ["CI=true pnpm run test"]
    assert gate.packages["cli"] == Package("rs/cli", checks=["cargo test"], depends_on=["rs/core"])
    install = ["go mod download", "go list -e -export -test ./... >/dev/null"]
    assert gate.packages["two"] == Package(
        "two", install=install, checks=["go test ./..."], depends_on=["one"]
    )


def test_only_packages_that_lead_to_a_check_are_listed(inside):
    gate = proposed(inside, {
        "package.json": package("root", workspaces=["*"], scripts={"test": "vitest"}),
        "a/package.json": package("a"),
        "b/package.json": package("b", dependencies={"a": "*"}),
        "c/package.json": package("c", dependencies={"b": "*"}, scripts={"test": "vitest"}),
        "d/package.json": package("d"),
        "e/package.json": package("e", dependencies={"d": "*"}),
    })  # fmt: skip
    assert list(gate.packages) == ["a", "b", "c"]


@pytest.mark.parametrize(("jobs", "checks"), [
    ({"a": job("uv run ruff check . && uv run ruff format .\nuv run mypy || true")}, ["ruff check ."]),
    ({"a": job("uv run coverage run -m pytest -x \\\n  --shard=1/4 2>&1 | tee log")}, ["python -m pytest -x"]),
    ({"a": job("pytest"), "b": job("pytest --cov"), "c": job("pytest unit")}, ["pytest", "pytest unit"]),
    ({"a": job("pytest -k one"), "b": job("pytest")}, ["pytest -k one", "pytest"]),
    ({"a": job("mypy", **{"runs-on": "windows-latest"}), "b": job("pytest")}, ["pytest"]),
    ({"a": job({"run": "mypy", "continue-on-error": True}, "pytest")}, ["pytest"]),
    ({"a": job({"run": "mypy", "if": "github.event_name == 'schedule'"}, "pytest")}, ["pytest"]),
    ({"a": job("${{ matrix.tool }}", strategy={"matrix": {"tool": ["mypy", "pytest"]}})}, ["mypy", "pytest"]),
    ({"a": job("pytest", "uv add 'django<4'", "mypy")}, ["pytest"]),
    ({"a": job("pytest", env={"TZ": "A b", "KEY": "${{ secrets.KEY }}", "FORCE_COLOR": 1})}, ["TZ='A b' pytest"]),
    ({"a": job({"uses": "astral-sh/ruff-action@v3"}), "release": job("mypy")}, ["ruff check ."]),
    ({"a": job("make lint format", "just types", "./check.sh")}, ["make lint", "just types", "./check.sh"]),
])  # fmt: skip
def test_the_commands_that_ci_holds_a_change_to(inside, jobs, checks):
    runners = {
        "Makefile": "RUN := uv run\nlint: tools\n\t@$(RUN) ruff check .\nformat:\n\truff check --fix .\n",
        "justfile": "types *args:\n    uv run mypy {{args}}\n",
        "check.sh": "set -e\nruff format --check\n",
        "unit/data.txt": "",
    }
    gate = proposed(inside, UV | runners | {CI: workflow(**jobs)})
    assert without_launcher(gate.checks) == checks
    assert gate.install == ["uv sync --frozen --group=dev"]


def test_reusable_workflows_actions_and_computed_matrices_reach_each_package(inside):
    inputs = {"inputs": {"folder": {}}}
    lint = job({"uses": "./.github/actions/lint", "with": {"folder": "${{ inputs.folder }}"}})
    step = {"run": "cd ${{ inputs.folder }} && go vet ./..."}
    everywhere = {"run": "go test -race ./...", "working-directory": "${{ matrix.module }}"}
    gate = proposed(inside, {
        "one/go.mod": "module one", "two/go.mod": "module two", "web/package.json": "{}",
        CI: workflow(
            lint={"uses": "./.github/workflows/_lint.yml", "with": {"folder": "one"}},
            test=job(everywhere, strategy={"matrix": "${{ fromJSON(needs.list.outputs.all) }}"}),
        ),
        ".github/workflows/_lint.yml": workflow({"workflow_call": inputs}, lint=lint),
        ".github/actions/lint/action.yml": yaml.safe_dump(inputs | {"runs": job(step)}),
    })  # fmt: skip
    checks = {name: package.checks for name, package in gate.packages.items()}
    assert checks == {
        "one": ["go vet ./...", "go test -race ./..."],
        "two": ["go test -race ./..."],
    }


@pytest.mark.parametrize("fan_out", [
    "pnpm -r run {}", "turbo run {}", "npm run {} --workspaces", "yarn workspaces foreach -A run {}",
    "bun run --filter '*' {}", "lerna run {}", "nx run-many -t {}",
])  # fmt: skip
def test_a_command_for_the_whole_workspace_becomes_each_packages_own(inside, fan_out):
    scripts = {"build": "tsc", "test": "vitest"}
    root = {name: fan_out.format(name) for name in scripts}
    gate = proposed(inside, {
        "package.json": package("root", workspaces=["*", "examples/*"], scripts=root),
        "yarn.lock": "# Generated\n\n__metadata:\n  version: 8\n",
        "app/package.json": package("app", dependencies={"lib": "*"}, scripts=scripts),
        "lib/package.json": package("lib", scripts={"build": "tsc"}),
        "examples/shop/package.json": package("shop", scripts=scripts),
        "with-react-example/package.json": package("react", scripts=scripts),
        CI: workflow(test=job("yarn install", "yarn build", "yarn test")),
    })  # fmt: skip
    build = ["yarn run build"]
    app = Package("app", setup=build, checks=["CI=true yarn run test"], depends_on=["lib"])
    packages = {"lib": Package("lib", setup=build), "app": app}
    assert gate == Gate(install=["yarn install --immutable"], packages=packages)


@pytest.mark.parametrize(("in_ci", "install"), [
    ("npm ci", "npm ci"), ("npm i --legacy-peer-deps", "npm install --no-save --legacy-peer-deps"),
])  # fmt: skip
def test_npm_is_held_to_its_lock_file_only_if_ci_holds_it(inside, in_ci, install):
    files = {"package.json": package("a", scripts={"test": "ava"}), "package-lock.json": "{}"}
    assert proposed(inside, files | {CI: workflow(a=job(in_ci, "npm test"))}).install == [install]


@pytest.mark.parametrize(("steps", "checks", "left_out"), [
    (["cargo +1.40 test --lib", "cargo +stable test -q", "cargo +nightly test"], ["cargo test -q"], 0),
    (["cargo test --target x86_64-unknown-linux-gnu --all-targets"], ["cargo test --all-targets"], 0),
    (["cargo clippy --target=wasm32-wasip2", "cargo test --target-dir out"], ["cargo test --target-dir out"], 1),
    (["cargo test --features a", "cargo test --no-default-features", "cargo test", "cargo test -v"],
     ["cargo test --features a", "cargo test --no-default-features", "cargo test"], 0),
])  # fmt: skip
def test_cargo_keeps_each_set_of_features_and_no_other_platform(inside, steps, checks, left_out):
    jobs = {f"job{number}": job(step) for number, step in enumerate(steps)}
    text = rendered(inside, {"Cargo.toml": '[package]\nname = "a"', CI: workflow(**jobs)})
    assert config.parse_gate(text, "qq.yaml").checks == checks
    assert text.count("needs another platform's compiler") == left_out


@pytest.mark.parametrize(("step", "added"), [
    ("c8 --include=src npm test", []), ("nyc report --reporter=lcov > out", []),
    ("c8 --100 npm test", ["CI=true npx c8 --100 npm test"]),
])  # fmt: skip
def test_coverage_is_a_check_only_with_a_floor(inside, step, added):
    files = {"package.json": package("a", scripts={"test": "ava"})}
    gate = proposed(inside, files | {CI: workflow(a=job("npm test"), b=job(step))})
    assert gate.checks == ["CI=true npm test", *added]


def test_libraries_that_poetry_builds_and_pip_installs(inside):
    install = 'pip install -r "$(git rev-parse --show-toplevel)/tools.txt" -r requirements.txt'
    steps = job(
        install, 'black --check $(git ls-files "*.py")', "pyright", "pytest $SUITE", "pytest"
    )
    gate = proposed(inside, {
        "pyproject.toml": "", "tools.txt": "black\npyright\npytest", "templates/lib/test_new.py": "",
        "lib/pyproject.toml": '[build-system]\n[tool.poetry]\nname = "lib"', "lib/requirements.txt": "",
        CI: workflow(a=steps | {"defaults": {"run": {"working-directory": "lib"}}}),
    })  # fmt: skip
    lib = gate.packages["lib"]
    assert lib.install[1].endswith("pip install -q -e . -r ../tools.txt -r requirements.txt")
    lines = [line.removeprefix(". .venv/bin/activate && ") for line in lib.install[2:] + lib.checks]
    assert lines == [
        "pyright --version",
        'black --check $(git ls-files "*.py")',
        "pyright",
        "pytest",
    ]
    assert gate.checks == []


def test_a_member_runs_the_poe_tasks_of_its_workspace(inside):
    tasks = '[tool.poe.tasks]\n"ci:style" = "ruff format --check ${PWD}"\ntest = "pytest ${PWD}"'
    steps = [{"run": f"uv run poe {name}", "working-directory": "api"} for name in ("ci:style", "test")]  # fmt: skip
    gate = proposed(inside, {
        "pyproject.toml": f'[tool.uv.workspace]\nmembers = ["api"]\n{tasks}',
        "api/pyproject.toml": '[project]\nname = "api"', CI: workflow(a=job(*steps)),
    })  # fmt: skip
    assert without_launcher(gate.packages["api"].checks) == ["poe ci:style", "poe test"]


def test_a_workflow_from_elsewhere_is_named_and_no_script_that_repairs_stands_in(inside):
    scripts = {"lint": "eslint --fix .", "types": "tsc --noEmit", "test": "ava"}
    shared = {"uses": "team/shared/.github/workflows/node.yml@v1"}
    text = rendered(inside, {"package.json": package("a", scripts=scripts), CI: workflow(a=shared)})
    assert text.startswith("# Left out: team/shared/.github/workflows/node.yml cannot be read.")
    assert config.parse_gate(text, "qq.yaml").checks == ["npm run types", "CI=true npm run test"]


def test_tox_gives_way_to_the_commands_inside_it(inside):
    gate = proposed(inside, {
        "setup.py": 'setup(extras_require={"fast": []})', "requirements/ci.txt": "pytest==8\n", "src/a.py": "",
        "tox.ini": "[tox]\nenvlist = py{311,312}, lint, docs\n[testenv]\nextras = fast\n"
        "deps =\n  -r{toxinidir}/requirements/ci.txt\n  old: six\ncommands = pytest --basetemp={envtmpdir} {posargs:src}\n"
        "[testenv:lint]\ndeps = flake8==7\ncommands = flake8\n[testenv:docs]\ndeps = sphinx\ncommands = sphinx-build\n",
        CI: workflow(test=job("pip install -U pip tox", "python -m tox")),
    })  # fmt: skip
    assert gate.install[1].endswith("-q -e '.[fast]' -r requirements/ci.txt flake8==7")
    checks = [check.removeprefix(". .venv/bin/activate && ") for check in gate.checks]
    assert checks == ["pytest src", "flake8 --extend-exclude=.venv*"]


def test_nox_gives_way_too(inside):
    noxfile = "def tests(s):\n  s.install('.', 'six')\n  s.run('pytest', '-q', *s.posargs)\n  s.run('mypy', where)\n"
    files = {"noxfile.py": noxfile, CI: workflow(test=job("uvx nox -s tests-3.12"))}
    gate = proposed(inside, UV | files)
    assert without_launcher(gate.checks) == ["pytest -q"]
    assert gate.install[1] == "uv pip install --python .venv six"


def test_poetry_gets_the_optional_group_that_holds_a_tool(inside):
    manifest = "[tool.poetry.group.lint]\noptional = true\ndependencies.mypy = '*'\n[tool.poetry.group.docs.dependencies]\nsphinx = '*'"
    pipeline = {"types": {"script": ["poetry install", "poetry run mypy"]}, ".hidden": {"script": "pytest"}}  # fmt: skip
    gate = proposed(inside, {"pyproject.toml": manifest, ".gitlab-ci.yml": json.dumps(pipeline)})
    assert gate.install[0].endswith("poetry install --no-interaction --with=lint")
    assert gate.checks == ["poetry run mypy"]


def test_pre_commit_hooks_keep_their_version_and_files_and_change_nothing(inside):
    hooks = """
exclude: ^vendored/
repos:
  - repo: ruff
    rev: 76e47323a83cd9795e4ff9a1de1c0d2eef610f17  # frozen: v0.11.11
    hooks: [{id: ruff, args: [--fix]}, {id: ruff-format}, {id: spelling}]
"""
    files = {".pre-commit-config.yaml": hooks, "a.py": "", "b/b.py": "", "vendored/six.py": ""}
    text = rendered(inside, UV | files | {CI: workflow(a=job("uv run ruff format --check"))})
    gate = config.parse_gate(text, "qq.yaml")
    assert gate.install[-1] == "uv pip install -q --python .venv-hooks ruff==0.11.11"
    assert without_launcher(gate.checks) == [
        "git ls-files -z '*.py' ':!vendored' | xargs -0 .venv-hooks/bin/ruff check --force-exclude --no-fix",
        "ruff format --check",
    ]
    assert "# Left out: `pre-commit` needs its own environments for spelling." in text


def test_what_cannot_run_is_left_out_and_said_to_be(inside):
    services = {
        "db": {"image": "postgres:16", "env": {"POSTGRES_DB": "it's"}, "ports": ["5433:5432"]},
        "queue": {"image": "rabbitmq"},
    }
    text = rendered(inside, UV | {
        "package.json": package("a", scripts={"test:ui": "playwright test"}), "unit/data.txt": "",
        CI: workflow(a=job("pytest", "npm run test:ui", services=services), b=job("docker compose up -d", "pytest unit")),
        ".github/workflows/broken.yml": "a: [",
    })  # fmt: skip
    assert [line for line in text.split("\n") if line.startswith("#")] == [
        "# Left out: .github/workflows/broken.yml cannot be read.",
        "# Left out: `npm run test:ui` needs a browser.",
        "# Left out: `pytest unit` needs Docker.",
        "# Left out: the service queue needs a command that starts it.",
    ]
    gate = config.parse_gate(text, "qq.yaml")
    assert without_launcher(gate.checks) == ["pytest"]
    assert "-p 5433 " in gate.services["db"].ready


def test_files_outside_a_sparse_checkout_are_read_from_git(inside):
    inside.commit({"api/go.mod": "module api", "web/index.html": ""})
    inside.git("sparse-checkout", "set", "web")
    assert list(proposed(inside, {"note": ""}).packages) == ["api"]


@pytest.mark.parametrize(("expression", "value"), [
    ("matrix.tox || format('py{0}', matrix.python)", "py3.12"),
    ("matrix.python == '3.12' && '--cov' || ''", "--cov"),
    ("!startsWith(matrix.python, '3.') && secrets.X", "false"),
    ("'it''s'", "it's"),
    ("steps.a.outputs.b == 'x'", expressions.UNKNOWN),
    ("__import__('os').getcwd()", expressions.UNKNOWN),
])  # fmt: skip
def test_expressions(expression, value):
    assert expressions.fill(f"${{{{ {expression} }}}}", {"matrix.python": "3.12"}) == value


def test_no_text_breaks_the_readers_of_shell_or_expressions():
    pieces = [*"'\"\\()[]{}$|&;<>#!=,. \n\0é", "${{", "}}", "cd ", "a", "1", "<<E\n", "format(", "export "]  # fmt: skip
    chance = random.Random(15)
    for _ in range(2000):
        text = "".join(chance.choices(pieces, k=chance.randrange(14)))
        assert all(command.words for command in shell.commands(text, PurePosixPath()))
        assert expressions.may_hold(text, {}) in (True, False)


def test_no_shape_of_workflow_breaks_the_proposal(inside):
    keys = "steps run uses with env if strategy matrix include exclude services image ports defaults working-directory runs-on"
    texts = ["pytest", "make", "npm run", "uv run", "tox -e", "yarn", "sh", "cd ..; nox", "${{ matrix.env }}", "./", "", None]  # fmt: skip
    chance = random.Random(15)

    def value(depth):
        shape = chance.randrange(3) if depth else 0
        if shape == 0:
            return chance.choice(texts)
        if shape == 1:
            return [value(depth - 1) for _ in range(2)]
        return {key: value(depth - 1) for key in chance.sample(keys.split(), 5)}

    jobs = {f"j{number}": value(3) for number in range(200)}
    jobs |= {f"k{number}": job(text or "true") for number, text in enumerate(texts)}
    gate = proposed(inside, UV | {CI: workflow(**jobs)})
    assert "pytest" in without_launcher(gate.checks)
