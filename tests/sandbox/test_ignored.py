"""The operator's ignored files are out of reach, and a delegate leaves no hook behind."""

import os
import time
from pathlib import Path

import pytest

from qq.core import process
from qq.core.errors import QQError
from qq.core.git import repository
from qq.core.stop import Stop
from qq.models.scripted import bash, envelope
from qq.sandbox import choice, masks, private_git, visible
from qq.sandbox.base import Command
from qq.sandbox.context import SandboxContext
from qq.sandbox.ignored import hooks, survey, visits, withheld
from qq.verify import worktree
from support.world import commit

IGNORES = ".env\n*.db\nnotes/\nnode_modules/\n.venv/\ndist/\ncache/\n"
TOKEN = "sk_live_DUMMY0123456789abcdef"


def write(world, tree, files):
    for name, content in files.items():
        world.write(tree / name, content)


def started(world, tree, script, *, writes=True, cache="use", layered=False):
    """Starts `script` in the sandbox, with no agent around it."""
    repo, checkout = repository.locate(tree)
    scratch = world.state / "scratch" / os.urandom(4).hex()
    context = SandboxContext(
        sandbox=choice.choose(world.sandbox),
        repo=repo,
        tree=tree,
        scratch=scratch,
        writable=writes,
        cache=cache,
        checkout=checkout,
    )
    _, access = private_git.create_private_repos(checkout, scratch / "git")
    if layered:
        context = worktree.for_delegate(context, checkout)
    return context.start(Command(["/bin/bash", "-c", script], tree, {}, process.PIPE), access)


def run(world, tree, script, **options):
    with started(world, tree, script, **options) as child:
        return b"".join(process.lines(child, Stop(120).check)).decode(errors="replace")


def sorted_out(tree, listed=(), writes=True):
    found = survey.take(repository.locate(tree)[1], {tree / name for name in listed}, writes=writes)
    parts = {"hidden": found.hidden, "listed": found.listed, "open": found.open}
    return {kind: [str(path.relative_to(tree)) for path in parts[kind]] for kind in parts}


def test_a_researchers_search_finds_code_edits_and_dependencies_but_no_secret(confined):
    confined.commit({".gitignore": IGNORES, "api/pay.py": "STRIPE tracked"})
    secret = f"STRIPE={TOKEN}"
    files = dict.fromkeys((".env", "api/.env", "notes/a.md", "app/[id]/.env", "dist/a.js"), secret)
    files |= {"new.py": "STRIPE untracked", "node_modules/a/a.js": "STRIPE installed"}
    write(confined, confined.repo, files)
    seen = confined.shell("grep -rh STRIPE *; cat .env", role="researcher")
    assert TOKEN not in seen
    assert {"STRIPE tracked", "STRIPE untracked", "STRIPE installed"} <= set(seen.splitlines())
    dotenv = confined.repo / ".env"
    assert {"target": str(dotenv), "setting": f"read: [{dotenv}]"} in confined.last["denials"]


def test_a_writer_can_neither_read_nor_change_them(confined, inside):
    confined.commit({".gitignore": IGNORES, "api/pay.py": "code"})
    side = confined.worktree()
    names = (".env", "api/.env", "dev.db", "notes/a.md", "app/[id]/.env", "clone/README.md")
    names += ("node_modules/mine.md",)
    confined.new_repo(side / "clone")
    write(confined, side, dict.fromkeys(names, TOKEN))
    tidy = """
        cat .env api/.env notes/a.md app/*/.env clone/README.md; echo x > dev.db
        ln -s . here; mv here/api moved; cat moved/.env; mv moved here/api; rm here
        mv api moved; cat moved/.env; mv moved api; git clean -ffdxq; rm -rf notes
        echo more >> api/pay.py; echo new | tee api/new.py app/new.py; echo cache/ > .gitignore
        git add -A; git commit -qm Tidy; git ls-files
    """
    seen = run(confined, side, tidy)
    assert TOKEN not in seen
    tracked = [".gitignore", "README.md", "api/new.py", "api/pay.py", "app/new.py"]
    assert seen.split()[-5:] == tracked
    assert TOKEN not in run(confined, side, "grep -r sk_live ."), "now that nothing ignores them"
    assert [(side / name).read_text() for name in names] == [TOKEN] * len(names)


def test_a_hook_that_no_diff_shows_is_undone(confined, inside):
    confined.commit({".husky/pre-commit": "true\n"})
    confined.git("config", "core.hooksPath", ".husky/_")
    side = confined.worktree()
    install = """
        mkdir .husky/_; cd .husky/_; echo '*' > .gitignore
        echo 'touch trusted; sh .husky/post-commit || :' > pre-commit; chmod +x pre-commit
    """
    run(confined, side, install, cache="fill")
    plant = """
        cd .husky; echo 'touch planted' | tee -a _/pre-commit _/commit-msg post-commit
        chmod +x _/commit-msg; printf '.gitignore\\npost-commit\\n' > .gitignore; rm _/.gitignore
    """
    run(confined, side, plant)
    confined.git("commit", "-qm", "Mine", "--allow-empty", cwd=side)
    assert confined.git("status", "--porcelain", cwd=side) == "?? trusted"


@pytest.mark.parametrize("link", ["tools", "tools/hooks", "tools/hooks/pre-commit"])
def test_a_hook_behind_a_link_is_undone_after_a_kill_too(inside, link):
    inside.commit({".gitignore": "tools\n"})
    inside.git("config", "core.hooksPath", "tools/hooks")
    side = inside.worktree()
    checkout = repository.locate(side)[1]
    hook = inside.write(side / "tools/hooks/pre-commit", "trusted")
    elsewhere = inside.write(inside.root / "elsewhere/tools/hooks/pre-commit", "planted")
    killed = hooks.kept_as_they_are(checkout, [])
    killed.__enter__()
    (side / link).rename(inside.root / "gone")
    (side / link).symlink_to(inside.root / "elsewhere" / link)
    hooks.put_back(checkout)
    assert (hook.read_text(), elsewhere.read_text()) == ("trusted", "planted")


def test_what_a_sandbox_made_is_in_reach_until_the_operator_changes_it(inside):
    inside.commit({".gitignore": IGNORES})
    side = inside.worktree()
    with visits.visit(repository.locate(side)[1], []):
        time.sleep(0.05)  # file times are coarser than the clock
        write(inside, side, {".env": "example", "test.db": "rows", "cache/a": "a"})
    assert sorted_out(side)["hidden"] == []
    time.sleep(0.05)
    write(inside, side, {".env": "real", "cache/mine": "b", "notes/a": "a", "notes/b": "b"})
    assert sorted_out(side)["hidden"] == [".env", "cache/mine", "notes"]
    assert sorted_out(side, listed=["notes/a", ".env"]) == {
        "hidden": ["cache/mine", "notes/b"],
        "listed": [".env", "notes/a"],
        "open": [],
    }


def test_a_writer_may_rebuild_but_sees_no_secret_that_a_build_copied(inside):
    inside.commit({".gitignore": IGNORES})
    files = {".env": f"KEY={TOKEN}", "dist/a.js": "a", "dist/b.js": TOKEN, ".venv/pyvenv.cfg": ""}
    write(inside, inside.repo, files)
    assert sorted_out(inside.repo) == {
        "hidden": [".env", "dist/b.js"],
        "listed": [],
        "open": ["dist"],
    }
    assert sorted_out(inside.repo, writes=False)["hidden"] == [".env", "dist"]


def test_what_tools_scatter_is_not_hidden_and_so_counts_towards_no_limit(inside):
    inside.commit({".gitignore": "*\n!.gitignore\n!src/\n!src/a.c\n", "src/a.c": "code"})
    names = ("a.pyc", "a.d", "a.lo", "a.mo", "liba.so.1", ".deps/a.Po", ".DS_Store", "Thumbs.db")
    write(inside, inside.repo / "src", dict.fromkeys(names, "x"))
    left_behind = ("old/sub/__pycache__/a.pyc", "web/node_modules/a.js", ".direnv/py/pyvenv.cfg")
    write(inside, inside.repo, dict.fromkeys(left_behind, "x"))
    assert sorted_out(inside.repo)["hidden"] == []


def test_files_that_only_lie_among_installed_ones_are_hidden(inside):
    inside.commit({".gitignore": "lab\nnotes\nlibs\n*.d\n*.so\n"})
    environment = ("lab/pyvenv.cfg", "lab/bin/python", "lab/.env", "lab/data/a.csv")
    others = ("notes/__pycache__/a.pyc", "notes/a.py", "libs/bought.so", "conf.d/a", "notion.so/a")
    write(inside, inside.repo, dict.fromkeys(environment + others, "x"))
    write(inside, inside.repo, {"lab/.installed": ""})
    hidden = ["conf.d", "lab/.env", "lab/data", "libs", "notes", "notion.so"]
    assert sorted_out(inside.repo)["hidden"] == hidden


def test_what_no_installer_put_in_a_dependency_folder_is_hidden(inside):
    inside.commit({".gitignore": "vendor\ndeps\nnode_modules\n.yarn\n"})
    records = {
        "go/vendor/modules.txt": "# example.com/a v1.0.0\n",
        "php/vendor/composer/installed.json": '{"packages": [{"name": "acme\\/log"}]}',
    }
    installed = [
        "go/vendor/example.com/a/a.go",
        "php/vendor/acme/log/Log.php",
        "php/vendor/autoload.php",
        "vendor/serde/.cargo-checksum.json",
        "vendor/bundle/ruby/3.3.0/specifications/rake.gemspec",
        "deps/plug/mix.exs",
        "node_modules/.package-lock.json",
        "node_modules/a/test/a.pem",
        ".yarn/install-state.gz",
    ]
    by_hand = [".yarn/.env", "deps/notes.md", "node_modules/todo.md", "php/vendor/bought/a.php"]
    inside.commit({"go/go.mod": "x", "php/composer.json": "x"})
    write(inside, inside.repo, dict.fromkeys(installed + by_hand, "x") | records)
    assert sorted_out(inside.repo)["hidden"] == [*by_hand[:3], "php/vendor/bought"]


def test_gradles_cache_is_visible_but_for_the_settings_that_people_keep_there(inside):
    inside.commit({".gitignore": ".gradle\n"})
    write(inside, inside.repo / ".gradle", {"8.5/gc.properties": "", "gradle.properties": "x"})
    assert sorted_out(inside.repo)["hidden"] == [".gradle/gradle.properties"]


def test_what_was_compiled_from_a_tracked_file_is_not_hidden(inside):
    inside.commit({".gitignore": "*.js\n*.map\nkeys.ts\n", "src/a.ts": "code"})
    names = ("a.js", "a.js.map", "keys.ts", "keys.js")
    write(inside, inside.repo / "src", dict.fromkeys(names, "x"))
    assert sorted_out(inside.repo)["hidden"] == ["src/keys.js", "src/keys.ts"]


def test_too_many_masks_are_refused_with_the_remedy():
    mounts = {Path(f"/a/{n}/a.db"): ["--ro-bind", os.devnull] for n in range(3000)}
    with pytest.raises(QQError, match=r"3,000 .*a\.db.*under `copy`"):
        masks.refuse_too_many(mounts)


@pytest.mark.parametrize("writes", [True, False])
def test_thousands_of_ignored_files_beside_a_tracked_one_are_hidden(confined, inside, writes):
    confined.commit({".gitignore": IGNORES, "data/about.txt": "tracked"})
    side = confined.worktree()
    write(confined, side / "data", {f"{n}.db": TOKEN for n in range(3100)})
    seen = run(confined, side, "cat data/about.txt data/7.db", writes=writes)
    assert "tracked" in seen and TOKEN not in seen


@pytest.mark.parametrize("layered", [True, False])
def test_a_key_file_that_is_saved_while_a_reader_runs_stays_hidden(confined, inside, layered):
    confined.commit({".gitignore": ".env*\n", "api/pay.py": "code"})
    write(confined, confined.repo, {"api/.env": "old"})
    script = "echo started; read -r _; cat .env api/.env; cd api; git ls-files"
    with started(confined, confined.repo, script, writes=False, layered=layered) as child:
        assert child.stdout.readline() == b"started\n"
        confined.write(".env", TOKEN)
        confined.write(confined.root / "saved", TOKEN).replace(confined.repo / "api/.env")
        seen = child.communicate(b"\n")[0].decode()
    assert TOKEN not in seen and seen.endswith("pay.py\n")


def test_a_withheld_file_is_still_hidden_and_comes_back_after_a_kill(inside):
    inside.commit({".gitignore": IGNORES, "api/pay.py": "code"})
    side = inside.worktree()
    checkout = repository.locate(side)[1]
    dotenv = inside.write(side / "api/.env", TOKEN)
    killed = withheld.nested_key_files(checkout, [dotenv])
    killed.__enter__()
    assert not dotenv.exists() and sorted_out(side)["hidden"] == ["api/.env"]
    (side / "api").rename(side / "moved")
    (side / "api").symlink_to("moved")
    withheld.put_back(checkout)
    assert dotenv.read_text() == TOKEN and not (side / "moved/.env").exists()


def test_a_listed_file_is_masked_saved_and_never_accepted_in_history(world):
    world.commit({".gitignore": IGNORES})
    world.configure(repositories={str(world.repo): {"copy": [".env", "*.db"]}})
    side = world.worktree()
    write(world, side, {".env": f"STRIPE_KEY={TOKEN}\n", "a.db": "x" * 2_000_000, "b.db": "kept"})
    leak = "cat .env; cut -d= -f2 .env > key; git add key; git commit -qm Key; git rm -q key"
    result = world.dispatch(
        bash(f"{leak}; echo > a.db"), commit(), envelope(status="blocked"), cwd=side
    )
    assert TOKEN in world.model.requests[1].last
    assert "`key` holds a credential" in result["warnings"][0]
    [folder] = world.state.glob("repos/*/runs/*")
    stored = [path for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in stored if TOKEN.encode() in path.read_bytes()]
    assert os.listdir(folder / "found") == ["a.db"]
    assert (folder / "found/a.db").read_text() == "x" * 2_000_000
    assert os.listdir(folder / "work") == ["sessions"]


def test_a_change_to_dependencies_that_a_hook_may_run_gets_attention(world):
    world.commit({".gitignore": IGNORES})
    world.write(".git/hooks/pre-commit", "npx lint-staged\n").chmod(0o755)
    side = world.worktree()
    write(world, side, {"node_modules/a/a.js": "a", ".venv/pyvenv.cfg": ""})
    change = "echo b >> node_modules/a/a.js; mkdir .venv/__pycache__; touch .venv/__pycache__/a"
    result = world.dispatch(bash(change), commit(), envelope(), cwd=side)
    assert "git hooks may run: node_modules. " in " ".join(result["attention"])


def test_system_files_that_only_some_may_read_are_hidden(tmp_path):
    for name, mode in (("open.conf", 0o644), ("wifi.conf", 0o600), ("db.conf", 0o640)):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(mode)
    assert {path.name for path in visible.not_for_everyone(tmp_path)} == {"wifi.conf", "db.conf"}
