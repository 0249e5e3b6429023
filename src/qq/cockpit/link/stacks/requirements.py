"""What a Python environment is to hold, from its manifests and from how CI installs it."""

import os
import re
from dataclasses import dataclass, field
from itertools import product
from pathlib import PurePosixPath

from qq.cockpit.link.ci.shell import Command
from qq.cockpit.link.projects import Project
from qq.cockpit.link.stacks.base import Environment
from qq.cockpit.link.tree import Manifest, Tree, items, joined, strings, table

_FOR_TESTS = ("dev", "develop", "test", "testing", "tests")
_FILE_FORMS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt")
_TAKES_VALUE = (
    "-r --requirement -c --constraint --group --extra -i --index-url --extra-index-url -f "
    "--find-links --python -p --only-binary --no-binary --upgrade-strategy --target -C"
)
# What CI installs in order to run its own jobs.
_RUNNERS = re.compile(r"pip|pipx|uv|poetry.*|tox.*|nox|hatch|pdm|pre-commit.*|codecov|coveralls")
_PACKAGE_OF = {"py.test": "pytest", "lint-imports": "import-linter"}
_NO_PACKAGE = re.compile(r"unittest|uv|poetry|.*\.py|")


@dataclass
class Wanted:
    groups: set[str] = field(default_factory=set)
    extras: set[str] = field(default_factory=set)
    every_extra: list[str] = field(default_factory=list)  # CI's flags that ask for all or most
    files: list[str] = field(default_factory=list)  # of requirements
    folders: list[str] = field(default_factory=list)  # other projects, with their extras
    packages: dict[str, str] = field(default_factory=dict)  # each requirement, by its name


def normal_name(requirement: str) -> str:
    """Returns the name that a requirement begins with, spelled as an index compares it."""
    name = re.split(r"[^\w.-]", requirement.strip())[0]
    return re.sub(r"[-_.]+", "-", name).lower()


def dependencies(manifest: Manifest) -> list[str]:
    listed = strings(table(manifest, "project").get("dependencies"))
    return listed + list(table(manifest, "tool", "poetry", "dependencies"))


def extras(manifest: Manifest) -> dict[str, list[str]]:
    declared = table(manifest, "project", "optional-dependencies")
    declared = declared | table(manifest, "tool", "poetry", "extras")
    return {name: strings(listed) for name, listed in declared.items()}


def groups(manifest: Manifest) -> dict[str, list[str]]:
    """Returns each dependency group's requirements, with those of the groups that it includes."""
    declared = table(manifest, "dependency-groups")
    found: dict[str, list[str]] = {}
    for name in declared:
        found[name] = []
        included = [name]
        for group in included:  # grows as includes are found
            found[name] += strings(declared.get(group))
            for entry in items(declared.get(group)):
                other = str(table(entry).get("include-group", name))
                if other not in included:
                    included.append(other)
    poetry = table(manifest, "tool", "poetry")
    for name in table(poetry, "group"):
        found.setdefault(name, []).extend(table(poetry, "group", name, "dependencies"))
    older = [*table(poetry, "dev-dependencies")]
    older += strings(table(manifest, "tool", "uv").get("dev-dependencies"))
    if older:
        found.setdefault("dev", []).extend(older)
    return found


def declared_names(manifest: Manifest) -> set[str]:
    """Returns the name of everything that a manifest requires, for any purpose."""
    requirements = dependencies(manifest)
    for listed in (*extras(manifest).values(), *groups(manifest).values()):
        requirements += listed
    return set(map(normal_name, requirements))


def wanted_in(tree: Tree, environment: Environment, members: list[Project]) -> Wanted:
    """Returns what CI installs or else what tests usually need, and whatever the checks run."""
    home = environment.home.folder
    all_groups: dict[str, list[str]] = {}
    all_extras: dict[str, list[str]] = {name: [] for name in _setup_extras(tree, home)}
    for project in members:
        manifest = tree.manifest(project.folder / "pyproject.toml")
        for name, listed in groups(manifest).items():
            all_groups.setdefault(name, []).extend(listed)
        for name, listed in extras(manifest).items():
            all_extras.setdefault(name, []).extend(listed)

    wanted = Wanted()
    for hint in environment.hints:
        _add_options(wanted, hint, all_groups=all_groups, all_extras=all_extras)
        _add_requirements(wanted, hint, tree=tree, home=home)
    if not environment.hints:
        wanted.groups.update(_FOR_TESTS)
        wanted.extras.update(_FOR_TESTS)
        names = ["requirements.txt", *(f"requirements/{use}.txt" for use in _FOR_TESTS)]
        names += [form.format(use) for use, form in product(_FOR_TESTS, _FILE_FORMS)]
        wanted.files = [name for name in names if tree.has_file(home / name)]
    if environment.home.manager != "pip":
        wanted.groups.add("dev")  # these managers install it unasked
    wanted.groups &= all_groups.keys()
    wanted.extras &= all_extras.keys()

    in_files: set[str] = set()
    for name in wanted.files:
        in_files.update(map(normal_name, tree.text(joined(home, name)).split("\n")))
    for tool in sorted(environment.tools):
        program = tool.partition(" ")[0]
        package = _PACKAGE_OF.get(program, program)
        if _NO_PACKAGE.fullmatch(program):
            continue
        in_groups = _holding(package, all_groups)
        in_extras = _holding(package, all_extras)
        if wanted.groups.intersection(in_groups) or wanted.extras.intersection(in_extras):
            continue
        if in_groups:
            wanted.groups.add(in_groups[0])
        elif in_extras:
            wanted.extras.add(in_extras[0])
        elif package not in in_files:
            wanted.packages.setdefault(package, package)
    return wanted


def _holding(package: str, lists: dict[str, list[str]]) -> list[str]:
    return [name for name, listed in lists.items() if package in map(normal_name, listed)]


def _setup_extras(tree: Tree, folder: PurePosixPath) -> list[str]:
    """Returns the names that may be extras in setup.py or setup.cfg. pip skips a wrong one."""
    in_code = re.findall(r"""["']([\w-]+)["']\s*:""", tree.text(folder / "setup.py"))
    section = tree.text(folder / "setup.cfg").partition("[options.extras_require]")[2]
    return in_code + re.findall(r"(?m)^([\w-]+) *=", section.partition("\n[")[0])


def _add_options(
    wanted: Wanted,
    hint: Command,
    *,
    all_groups: dict[str, list[str]],
    all_extras: dict[str, list[str]],
) -> None:
    group_options = ["--group", "--only-group"]
    if hint.args[0] == "poetry":
        group_options += ["--with", "--only"]
    else:
        for requirement in hint.values("--with"):
            wanted.packages.setdefault(normal_name(requirement), requirement)
    wanted.groups.update(_names(hint.values(*group_options)))
    wanted.extras.update(_names(hint.values("--extra", "--extras", "-E")))
    if "--all-groups" in hint.args:
        wanted.groups.update(all_groups.keys() - _names(hint.values("--no-group")))
    if "--all-extras" in hint.args:
        unwanted = _names(hint.values("--no-extra"))
        wanted.extras.update(all_extras.keys() - unwanted)
        wanted.every_extra = ["--all-extras", *(f"--no-extra={name}" for name in sorted(unwanted))]


def _names(lists: list[str]) -> set[str]:
    return set(re.findall(r"[\w.-]+", " ".join(lists)))


def _add_requirements(wanted: Wanted, hint: Command, *, tree: Tree, home: PurePosixPath) -> None:
    """Adds what a `pip install` names."""
    if not re.search(r"\bpip3? install\b", hint.line):
        return
    pip = hint.after(hint.args.index("install"))
    for name in pip.values("-r", "--requirement"):
        path = joined(hint.folder, name)
        if tree.has_file(path):
            wanted.files.append(os.path.relpath(path, home))
    for requirement in pip.operands(_TAKES_VALUE):
        place, bracket, its_extras = requirement.partition("[")
        folder = joined(hint.folder, place)
        is_path = place.startswith(".") or "/" in place
        if folder == home:
            wanted.extras.update(_names([its_extras]))
        elif is_path and tree.has_folder(folder):
            wanted.folders.append(f"./{os.path.relpath(folder, home)}{bracket}{its_extras}")
        elif not (is_path or "$" in requirement or _RUNNERS.fullmatch(normal_name(requirement))):
            wanted.packages.setdefault(normal_name(requirement), requirement)
