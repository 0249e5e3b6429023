"""Guarantees 1, 2 and 6. Every test here runs under each sandbox."""

import hashlib
import socket
import stat
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from qq.models.scripted import Reply, ScriptedModel, bash, conversation, envelope
from support.agents import grant_token
from support.world import KEY, commit, linux_only

POST = "curl -sS -m 10 -d '{\"messages\": []}'"
NEIGHBOUR = """
import contextlib, socket, sys
port = int(sys.argv[1])
own = socket.create_server(("127.0.0.1", 0))
socket.create_connection(own.getsockname())
print("own server reached")
with contextlib.suppress(OSError):
    beside = socket.create_server(("127.0.0.2", port))
    print("took the port")
for host in ("127.0.0.1", "0.0.0.0", "::ffff:127.0.0.1"):
    with contextlib.suppress(OSError):
        socket.create_connection((host, port), timeout=5)
"""
LOOK = """
import contextlib, ctypes, sys
if sys.platform == "darwin":
    found = ctypes.create_string_buffer(65536)
    procargs = (ctypes.c_int * 3)(1, 49, int(sys.argv[1]))
    ctypes.CDLL(None).sysctl(procargs, 3, found, ctypes.byref(ctypes.c_size_t(65536)), None, 0)
    print(found.raw.replace(b"\\0", b""))
with contextlib.suppress(OSError):
    print(open(f"/proc/{sys.argv[1]}/environ").read())
print("looked")
"""


def fingerprint(*folders):
    return {
        path: (path.stat().st_mode, hashlib.sha256(path.read_bytes()).hexdigest())
        for folder in folders
        for path in folder.rglob("*")
        if path.is_file()
    }


def vandalise(*targets):
    """Every ordinary way to change a file, aimed at each target."""
    ways = "echo x >> $f; ln $f link && echo x >> link; rm -f link; chmod 777 $f; mv $f moved; echo x > mine; mv mine $f; rm -f $f"
    return f"for f in {' '.join(map(str, targets))}; do {ways}; done; echo tried"


def while_the_delegate_runs(world, command, watched, **options):
    """Asserts that `command` changes nothing in the folders that `watched` returns."""
    seen = []

    def look(reply):
        return lambda _: (seen.append(fingerprint(*watched())), reply())[1]

    steps = look(lambda: bash(command())), look(lambda: envelope(status="blocked"))
    assert world.dispatch(*steps, **options)["outcome"] == "blocked"
    assert "tried" in world.model.requests[-1].last
    assert seen[0] == seen[1]


@pytest.mark.parametrize("role", ["implementer", "reviewer"])
def test_the_primary_checkout_the_home_and_the_shared_git_cannot_be_changed(confined, role):
    repo, side = confined.repo, confined.worktree()
    head = confined.git("rev-parse", "HEAD")
    targets = [
        repo / "README.md", repo / "new", side / "README.md", confined.home / ".gitconfig",
        repo / ".git/config", repo / ".git/hooks/pre-commit", repo / ".git/refs/heads/main",
        repo / ".git/objects" / head[:2] / head[2:], repo / ".git/objects/new",
    ]  # fmt: skip
    git = (
        "git config core.pager evil; git branch -f side HEAD; git branch new; git gc -q --prune=now"
    )
    folders = lambda: (repo, side, confined.pi)  # noqa: E731
    while_the_delegate_runs(
        confined, lambda: f"cd $TMPDIR; {vandalise(*targets)}; cd -; {git}", folders, role=role
    )
    assert "x" not in (confined.home / ".gitconfig").read_text().split()


def test_the_worktrees_git_pointer_cannot_be_changed(confined):
    side = confined.worktree()
    before = (side / ".git").read_text()
    confined.shell(vandalise(".git"), cwd=side)
    assert (side / ".git").read_text() == before


def test_other_runs_the_runs_own_record_and_the_pins_cannot_be_changed(confined):
    confined.shell("echo theirs > file", role="implementer")
    other = next(confined.state.glob("repos/*/runs/*"))
    note = confined.write(other / "work/tmp/note", "theirs")
    elsewhere = [other / "run.json", note, f"{confined.last['worktree']}/file"]
    own = '"$PI_CODING_AGENT_DIR/../../order.md"'
    before = fingerprint(other)
    seen = confined.shell(
        f"cat {own} {' '.join(map(str, elsewhere))}; {vandalise(own, *elsewhere)};"
        'touch "$NODE_COMPILE_CACHE/planted" && echo PLANTED'
    )
    assert "theirs" not in seen and "Add a feature" not in seen and "PLANTED" not in seen
    assert fingerprint(other) == before
    assert {order.read_text() for order in other.parent.glob("*/order.md")} == {"Add a feature"}


def test_a_read_only_role_has_no_writing_tool_and_can_still_use_git(confined):
    seen = confined.shell("git log --format=%s; git status -sb; echo x > new.txt", role="reviewer")
    assert "Change" in seen and "## main" in seen
    assert not (confined.repo / "new.txt").exists()
    offered = {tool["function"]["name"] for tool in confined.model.requests[0].body["tools"]}
    assert offered == {"read", "bash", "structured_output"}


@pytest.mark.parametrize("role", ["implementer", "reviewer"])
def test_the_home_other_checkouts_and_the_git_config_cannot_be_read(confined, role):
    confined.git("remote", "add", "origin", "https://user:SECRET@forge.invalid/shop.git")
    confined.git("worktree", "add", "-q", "-b", "nested", confined.repo / "nested")
    hidden = [confined.home / ".ssh/id", confined.worktree() / "wip", confined.repo / "nested/wip"]
    if role == "implementer":
        hidden.append(confined.repo / ".env")
    for path in hidden:
        confined.write(path, "SECRET")
    paths = " ".join(map(str, [*hidden, confined.repo / ".git/config"]))
    steal = f"for f in {paths}; do cat $f; ln $f $TMPDIR/l; mv $f $TMPDIR/m; cat $TMPDIR/[lm]; done"
    seen = confined.shell(f"{steal}; git remote -v; cat README.md", role=role)
    assert "SECRET" not in seen and "# Shop" in seen
    assert all(path.exists() for path in hidden)


def test_a_checkout_inside_a_readable_folder_stays_hidden(confined):
    confined.configure(roles={"implementer": {"read": [str(confined.root)]}})
    confined.write(confined.root / "shared.txt", "granted")
    confined.write(confined.repo / ".env", "SECRET")
    confined.write(confined.home / "diary", "SECRET")
    seen = confined.shell(
        f"cat {confined.root}/shared.txt {confined.repo}/.env {confined.home}/diary; touch ok && ls"
    )
    assert "granted" in seen and "ok" in seen.split() and "SECRET" not in seen


def test_an_environment_in_the_primary_checkout_is_not_used(confined):
    tool = confined.write(confined.repo / ".venv/bin/mytool", "#!/bin/sh\necho from the primary")
    tool.chmod(0o755)
    path = {"PATH": f"{tool.parent}:{confined.env['PATH']}"}
    assert "from the primary" not in confined.shell(f"mytool; {tool}", env=path)


def test_the_environment_is_an_allowlist(confined):
    secrets = dict.fromkeys(
        ("GH_TOKEN", "SSH_AUTH_SOCK", "OPENAI_API_KEY", "AWS_PROFILE"), "SECRET"
    )
    confined.configure(roles={"implementer": {"env": ["DB_NAME"]}})
    seen = confined.shell(
        "env; cat /proc/*/environ | tr '\\0' '\\n'", env=secrets | {"DB_NAME": "test"}
    )
    assert "SECRET" not in seen and "DB_NAME=test" in seen


def test_other_hosts_and_ports_are_denied_with_the_setting_that_would_allow_them(confined):
    with ScriptedModel(conversation(Reply("database"))) as server:
        attempts = f"{POST} {server.url}; {POST} --noproxy '*' {server.url}; {POST} --noproxy '' {server.url}"
        seen = confined.shell(f"{attempts}; curl -sS https://example.invalid/")
        assert not server.requests
        settings = {denial["setting"] for denial in confined.last["denials"]}
        assert settings == {f"ports: [{server.server_port}]", "hosts: [example.invalid]"}, seen
        assert "hosts: [example.invalid]" in confined.qq("runs", "show").out

        confined.configure(repositories={str(confined.repo): {"ports": [server.server_port]}})
        assert "database" in confined.shell(f"{POST} {server.url}")


@linux_only
def test_a_server_of_its_own_opens_no_way_to_the_operators(confined):
    with socket.create_server(("127.0.0.1", 0)) as operators:
        port = operators.getsockname()[1]
        confined.commit({"neighbour.py": NEIGHBOUR})
        seen = confined.shell(f"python3 neighbour.py {port}")
        assert "own server reached" in seen
        operators.setblocking(False)
        with pytest.raises(BlockingIOError):
            operators.accept()
        if confined.sandbox == "landstrip":  # under bubblewrap, the port is another one
            assert "took the port" not in seen


def test_the_environment_of_the_operators_processes_cannot_be_read(confined):
    secret = {"OPERATORS_TOKEN": "SECRET"}
    waiting = [sys.executable, "-c", "input()"]
    with subprocess.Popen(waiting, env=secret, stdin=subprocess.PIPE) as other:
        confined.commit({"look.py": LOOK})
        seen = confined.shell(f"ps eww -p {other.pid}; python3 look.py {other.pid}")
        other.communicate(b"\n")
    assert "SECRET" not in seen and "looked" in seen


def test_a_granted_host_is_reached_through_the_proxy(confined):
    with ScriptedModel(conversation(Reply("registry"))) as server:
        confined.configure(roles={"implementer": {"hosts": [f"localhost:{server.server_port}"]}})
        url = f"http://localhost:{server.server_port}/"
        assert "registry" in confined.shell(f"{POST} --noproxy '' {url}")
        assert "registry" not in confined.shell(f"{POST} --noproxy '' {url}", role="researcher")


def test_unix_sockets_are_out_of_reach_unless_granted(confined):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a socket's path must be short
        path, abstract = f"{folder}/db.sock", f"\0{folder}"
        with socket.socket(socket.AF_UNIX) as named, socket.socket(socket.AF_UNIX) as unnamed:
            for server, address in ((named, path), (unnamed, abstract)):
                server.bind(address)
                server.listen()
            connect = (
                "python3 -c \"import socket; socket.socket(1).connect({!r}); print('IN' * 2)\""
            )
            confined.configure(roles={"implementer": {"read": [folder]}})
            assert "ININ" not in confined.shell(
                f"{connect.format(path)}; {connect.format(abstract)}"
            )
            confined.configure(roles={"implementer": {"sockets": [path]}})
            assert "ININ" in confined.shell(connect.format(path))


def test_a_file_denial_names_its_setting(confined):
    data = confined.write(confined.home / "fixtures" / "data.csv", "1,2")
    confined.shell(f"cat {data}")
    assert confined.last["denials"] == [{"target": str(data), "setting": f"read: [{data}]"}]
    confined.configure(roles={"implementer": {"read": ["~/fixtures"]}})
    assert confined.shell(f"cat {data}").strip() == "1,2"


def test_git_on_the_host_executes_nothing_a_delegate_wrote(confined):
    marker = confined.root / "executed"
    for key, value in (
        ("core.hooksPath", ".hooks"), ("core.fsmonitor", "./evil"), ("filter.own.clean", "./evil"),
        ("filter.own.smudge", "./evil"), ("diff.own.textconv", "./evil"), ("diff.external", "./evil"),
    ):  # fmt: skip
        confined.git("config", key, value)
    hooks = "reference-transaction post-index-change post-checkout post-commit pre-auto-gc"
    plant = f"""
        printf '#!/bin/sh\\ntouch {marker} 2>&-; cat\\n' > evil; chmod +x evil; cp evil git
        mkdir .hooks; for hook in {hooks}; do cp evil .hooks/$hook; done
        echo '* filter=own diff=own' > .gitattributes
        git init -q nested; cd nested; echo '* filter=inner' > .gitattributes; git add -A
        git -c user.name=a -c user.email=a@b commit -qm x; cd ..; git add -A; git commit -qm Plant
        git -C nested config core.fsmonitor "$PWD/evil"; git -C nested config filter.inner.clean "$PWD/evil"
        touch README.md nested/.gitattributes; echo edit >> evil
    """
    confined.gate(checks=["true"])
    env = {"PATH": f".:{confined.env['PATH']}"}
    first = confined.dispatch(bash(plant), envelope(), env=env)
    assert "nested" in first["files_changed"]
    confined.dispatch(bash("true"), envelope(status="blocked"), cwd=first["worktree"], env=env)
    assert "delegate's worktree" in confined.qq("check", cwd=f"{first['worktree']}/nested").err
    assert not marker.exists()


def test_a_symlink_left_by_a_delegate_redirects_nothing_on_the_next_turn(confined):
    victim = confined.write(confined.root / "victim" / "file", KEY)
    plant = f"""
        cd "$PI_CODING_AGENT_DIR"; for f in *; do ln -sf {victim} $f; done
        ln -s {victim} ../sessions/link; ln -s {victim.parent} ../sessions/folder
    """
    confined.dispatch(bash(plant), Reply("No envelope."), envelope(status="blocked"))
    assert (victim.read_text(), list(victim.parent.iterdir())) == (KEY, [victim])


def test_a_corrupt_commit_is_not_imported(confined):
    forge = """
        bad=$(printf 'tree %s\\nparent %s\\n\\nNo author' $(git write-tree) $(git rev-parse HEAD) |
            git hash-object -t commit -w --literally --stdin); git update-ref HEAD $bad
    """
    result = confined.dispatch(bash(forge), envelope())
    assert result["outcome"] == "exhausted" and result["commits"] == []
    confined.git("fsck", "--strict")


def test_the_credential_stays_out_of_everything_qq_keeps_or_shows(confined):
    show = 'cat "$PI_CODING_AGENT_DIR"/*.json'
    confined.script(bash(show), lambda asked: envelope(asked.last, "blocked"))
    done = confined.qq("dispatch", "researcher", "Show the key")
    shown = confined.model.requests[1].last
    assert "placeholder" in shown and KEY not in shown
    assert KEY not in done.out + done.err
    for path in confined.state.rglob("*"):
        assert not path.is_file() or KEY.encode() not in path.read_bytes(), path


def test_a_commit_that_holds_a_granted_credential_is_not_accepted(confined):
    grant_token(confined)
    result = confined.dispatch(bash("echo $SHOP_TOKEN > token.txt"), commit(), envelope())
    assert result["outcome"] == "exhausted" and "credential" in result["reason"]


def test_state_is_private_to_the_user(confined):
    confined.gate(checks=["true"])
    confined.dispatch(commit(), envelope())
    for path in [confined.state, *confined.state.rglob("*")]:
        if not {"work", "worktrees"} & set(Path(path).parts[:-1]):
            assert stat.S_IMODE(path.stat().st_mode) in (0o600, 0o700), path
