"""No part of a history may hold a copied or granted file, or a secret from one."""

import pytest

from qq.core import config
from qq.core.git import repository
from qq.dispatch.workspace import leaks
from qq.sandbox import granted
from support.world import need

TOKEN = "dummy-token-0123"
NPM_TOKEN = "npm-dummy-0123456"
KEYSTORE = b"\0a binary keystore, with no line to pick out"


@pytest.fixture
def shop(inside):
    inside.commit({".gitignore": ".env\n", ".env.example": "TEST_KEY=public-0123456\n"})
    inside.write(".env", f"API_KEY={TOKEN}\nTEST_KEY=public-0123456\nHOST=db.shop.internal\n")
    inside.write(inside.home / ".npmrc", f"//example/:_authToken={NPM_TOKEN}\n")
    inside.write(inside.home / "keys/release.jks", KEYSTORE)
    settings = {"copy": [".env*"], "read": ["~/.npmrc", "~/keys"]}
    inside.configure(repositories={str(inside.repo): settings})
    inside.side = inside.worktree()
    return inside


def leak(shop):
    repo, checkout = repository.locate(shop.side)
    handed_in = granted.gather(repo, config.operator_config().grants("implementer", repo), checkout)
    return leaks.find(checkout, ["main..side"], base="main", granted=handed_in)


@pytest.mark.parametrize(
    ("files", "message", "said"),
    [
        ({".gitignore": "", ".env": "A=1"}, "Add", "`.env` is a file that was copied"),
        ({"a b.bin": KEYSTORE}, "Add", "`a b.bin` is a file that was copied or granted"),
        ({"pay.py": f"key = '{TOKEN}'"}, "Add", "`pay.py` holds a credential"),
        ({"ci.sh": f"\0{NPM_TOKEN}"}, "Add", "`ci.sh` holds a credential"),
        ({"a": "a"}, f"Use {TOKEN}", "The message of commit"),
        ({f"logs/{TOKEN}": "a"}, "Add", "file's name holds a credential"),
    ],
)
def test_a_leak_is_found_even_if_a_later_commit_takes_it_out(shop, files, message, said):
    shop.commit(files, message, cwd=shop.side)
    shop.git("revert", "--no-commit", "HEAD", cwd=shop.side)
    shop.git("commit", "-qm", "Undo", cwd=shop.side)
    assert said in leak(shop)
    assert TOKEN not in leak(shop)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (".config/pip/pip.conf", f"index-url = https://me:{TOKEN}@example.com/simple"),
        (".gradle/gradle.properties", f"repoPassword={TOKEN}"),
        (".m2/settings.xml", f"<password>{TOKEN}</password>"),
    ],
)
def test_a_secret_is_found_in_a_granted_folders_settings(inside, name, content):
    folder = inside.write(inside.home / name, content).parent
    inside.configure(repositories={str(inside.repo): {"read": [str(folder)]}})
    inside.side = inside.worktree()
    inside.commit({"ci.sh": f"login {TOKEN}"}, cwd=inside.side)
    assert "`ci.sh` holds a credential" in leak(inside)


def test_plain_settings_and_what_the_base_holds_are_no_leak(shop):
    files = {
        ".env.example": "TEST_KEY=public-0123456\nHOST=db.shop.internal\n",
        "docs/env.txt": "TEST_KEY=public-0123456\n",
    }
    shop.commit(files, cwd=shop.side)
    assert leak(shop) is None


def test_a_symlink_in_the_place_of_a_copied_file_is_no_leak(shop):
    (shop.side / ".env").symlink_to(".env.example")
    shop.git("add", "-f", ".env", cwd=shop.side)
    shop.commit({}, cwd=shop.side)
    assert leak(shop) is None


def test_a_secret_is_found_in_git_lfs(shop):
    need("git-lfs")
    shop.git("lfs", "install", "--skip-repo")
    files = {".gitattributes": "*.bin filter=lfs -text\n", "dump.bin": f"rows and {TOKEN}"}
    shop.commit(files, cwd=shop.side)
    assert TOKEN not in shop.git("show", "side:dump.bin")
    assert "`dump.bin` holds a credential" in leak(shop)
