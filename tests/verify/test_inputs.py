"""Which changes to a commit an install could have noticed."""

import os
import subprocess

import pytest

from qq.core.git import repository
from qq.verify import inputs

FILES = {
    "lock": "1",
    "README.md": "old",
    "src/app.py": "old",
    "vendor/dep/index.js": "old",
    "packages/a/package.json": "{}",
    "packages/a/src/a.js": "old",
}


def watched(world, install):
    base = world.commit(FILES)
    tree = world.root / "fresh"
    world.git("clone", "-q", ".", tree)
    watch = inputs.Watch(tree)
    subprocess.run(install, shell=True, cwd=tree, env=world.env, check=True, capture_output=True)
    return watch, base


@pytest.mark.parametrize(
    ("install", "change", "same"),
    [
        ("cat lock", "echo new > src/app.py; echo new > README.md", True),
        ("cat lock", "echo new > src/test_app.py; mkdir src/new; touch src/new/a", True),
        ("cat lock", "echo 2 > lock", False),
        ("cat lock", "touch .npmrc", False),
        ("cat lock", "mkdir .cargo; touch .cargo/config.toml", False),
        ("cat lock", "echo '* ident' > src/.gitattributes", False),
        ("test -f src/app.py", "git rm -q src/app.py", False),
        ("ls src", "touch src/extension.c", False),
        ("ls src", "echo new > src/app.py", True),
        ("cat packages/*/package.json", "mkdir packages/b; touch packages/b/package.json", False),
        ("cat packages/*/package.json", "touch packages/a/binding.gyp", False),
        ("cat packages/*/package.json", "touch packages/a/src/b.js", True),
        ("cp -r vendor modules", "echo new > vendor/dep/index.js", False),
        ("ln vendor/dep/index.js linked", "echo new > vendor/dep/index.js", False),
        ("mkdir out; printf old > out/index.js", "echo new > vendor/dep/index.js", False),
        ("ln -s vendor/dep linked", "echo new > vendor/dep/index.js", True),
        ("echo 1 > src/version.py", "echo planted > src/version.py", False),
        ("git describe --always --dirty", "echo new > README.md", False),
        ("git config core.hooksPath .husky", "echo new > README.md", True),
    ],
)
def test_an_install_is_reused_only_where_it_would_see_the_same(inside, install, change, same):
    watch, base = watched(inside, install)
    assert not watch.altered_the_checkout()
    seen = watch.inputs(base, ["."])
    subprocess.run(change, shell=True, cwd=inside.repo, env=inside.env, check=True)
    assert seen.same_in(repository.locate()[0].git, inside.commit({})) is same


@pytest.mark.parametrize(
    ("install", "altered"),
    [
        ("printf 1 > lock", False),
        ("printf 2 > lock", True),
        ("chmod +x lock", True),
        ("rm src/app.py", True),
        ("mv src moved; ln -s moved src", True),
    ],
)
def test_a_change_to_a_tracked_file_is_noticed(inside, install, altered):
    assert watched(inside, install)[0].altered_the_checkout() is altered


def test_without_access_times_every_file_is_an_input(inside, monkeypatch):
    monkeypatch.setattr(inputs, "_was_read", lambda _: False)
    watch, base = watched(inside, "cat lock")
    seen = watch.inputs(base, ["."])
    git = repository.locate()[0].git
    assert seen.same_in(git, base)
    assert not seen.same_in(git, inside.commit({"lock": "2"}))


def test_only_the_outputs_are_kept(inside):
    watch, _ = watched(inside, "mkdir packages/a/modules; touch packages/a/modules/dep stamp")
    assert sorted(watch.outputs()) == [b"packages/a/modules", b"stamp"]
    watch.keep_only_outputs()
    left = {
        os.path.relpath(path, inside.root / "fresh") for path in (inside.root / "fresh").rglob("*")
    }
    assert left == {
        "stamp",
        "packages",
        "packages/a",
        "packages/a/modules",
        "packages/a/modules/dep",
    }
