import pytest

from qq import tasks
from qq.core import config
from qq.core.config import Gate, Package
from qq.core.errors import QQError
from qq.core.git import repository
from qq.verify import packages

GATE = Gate(
    packages={
        "web": Package("apps/web", depends_on=["api"]),
        "api": Package("services/api", depends_on=["schema", "web"]),
        "schema": Package("libs/schema"),
        "tool": Package("libs/schema-tool"),
    }
)


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        (["libs/schema/a.json"], "web api schema"),
        (["libs/schema-tool/a.py", "backlog/tasks/t-1 - A.md"], "tool"),
        (["apps/web/a.ts"], "web api"),
        (["libs/schema-tool/a.py", "Makefile"], "web api schema tool"),
        (["backlog/hook.py", "libs/schema-tool/a.py"], "web api schema tool"),
        ([], "web api schema tool"),
    ],
)
def test_affected_packages(inside, changed, expected):
    work = tasks.source(repository.locate()[0]).without_bookkeeping(changed)
    assert packages.affected(GATE, work) == expected.split()


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ({"path": "ap"}, "is not on that branch"),
        ({"path": "api", "depends_on": "apy"}, "Did you mean 'api'"),
    ],
)
def test_a_mistyped_package_is_refused(inside, package, cause):
    inside.commit({"api/file": "x"})
    inside.gate(packages={"api": package})
    with pytest.raises(QQError, match=cause):
        config.gate(repository.locate()[0])


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ([".changeset/a.md", "docs/deep/b.png", "NOTES.md"], ""),
        (["docs/a.md", "libs/schema-tool/a.py"], "tool"),
        (["libs/schema-tool/README.md"], "tool"),
        (["apps/web/CHANGELOG.md", "CHANGELOG.md"], ""),
        (["docs.py"], "web api schema tool"),
    ],
)
def test_an_ignored_path_selects_no_package(changed, expected):
    ignore = [".changeset/**", "docs", "*.md", "**/CHANGELOG.md"]
    assert (
        packages.affected(Gate(packages=GATE.packages, ignore=ignore), changed) == expected.split()
    )


def titles(steps):
    return [step.check.title for step in steps]


def test_only_the_checked_packages_and_their_dependencies_are_prepared():
    def package(name, *needs, checks=("test",)):
        return Package(name, list(checks), list(needs), install=["get"], setup=["build"])

    declared = {"app": package("app", "lib"), "lib": package("lib"), "cli": package("cli")}
    gate = Gate(install=["get"], setup=["build"], packages=declared)
    steps = packages.preparation(gate, packages.needed(gate, packages.checks(gate, ["app/a"])))
    assert titles(steps) == ["get", "lib: get", "app: get", "build", "lib: build", "app: build"]

    gate = Gate(checks=["test"], packages={"lib": package("lib", checks=())})
    assert packages.needed(gate, packages.checks(gate, ["other"])) == ["lib"]


@pytest.mark.parametrize(
    ("order", "left_out"),
    [
        ("Make the web page faster", []),
        ("Fix web/index.js", ["api", "api-docs"]),
        ("In `services/api`, add a route.", ["api-docs", "web"]),
        ("See ./services/api-docs/README.md", ["schema", "api", "web"]),
        ("Add a field to schema/user.json", ["api-docs"]),
        ("Fix the cobweb/ folder", []),
    ],
)
def test_the_packages_that_an_order_does_not_call_for(order, left_out):
    steps = {"install": ["get"], "checks": ["test"]}
    declared = {
        "schema": Package("schema", **steps),
        "api": Package("services/api", depends_on=["schema"], **steps),
        "api-docs": Package("services/api-docs", **steps),
        "web": Package("web", depends_on=["schema"], **steps),
        "nothing-to-install": Package("tools", checks=["test"]),
    }
    assert packages.not_called_for(Gate(packages=declared), order) == left_out


def test_packages_that_depend_on_each_other_are_checked_in_one_group():
    needs = {"app": ["unchecked"], "cli": [], "lib": [], "tool": ["cli"]}
    declared = {name: Package(name, ["test"], others) for name, others in needs.items()}
    declared["unchecked"] = Package("unchecked", depends_on=["lib"])
    gate = Gate(checks=["lint"], packages=declared)
    groups = packages.independent_groups(gate, packages.checks(gate))
    assert [[check.package for check in group] for group in groups] == [
        ["app", "lib"],
        ["cli", "tool"],
    ]


def test_a_long_chain_of_packages_is_installed_from_its_far_end():
    chain = {f"p{n}": Package(f"p{n}", install=["make"], depends_on=[f"p{n + 1}"]) for n in range(3000)}  # fmt: skip
    steps = packages.preparation(Gate(packages=chain), ["p0"])
    assert [step.check.package for step in steps] == list(reversed(chain))
