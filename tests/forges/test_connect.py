"""Choosing a forge and a token. Nothing here sends a request beyond loopback."""

import socket
import subprocess
import sys

import pytest

from fakes.github import serving
from qq import forges
from qq.core import http
from qq.core.errors import QQError
from qq.core.git import repository
from qq.forges import remote
from support.forges import Instant

TOKENS = ["GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITEA_TOKEN", "FORGEJO_TOKEN"]


@pytest.fixture
def connect(inside, monkeypatch):
    """Returns the API's root and the credential that qq chose. Each token is its own name."""
    send = http.Client._send

    def on_loopback(client, method, url, body):
        assert url.host == "127.0.0.1"
        return send(client, method, url, body)

    monkeypatch.setattr(http.Client, "_send", on_loopback)
    for name in TOKENS:
        monkeypatch.setenv(name, name)
    monkeypatch.setenv("QQ_GH_BIN", str(inside.program("gh", "exit 1")))
    ssh = "case $3 in *work) echo hostname ssh.github.com;; *) echo hostname 10.0.0.5;; esac"
    monkeypatch.setenv("QQ_SSH_BIN", str(inside.program("ssh", ssh)))

    def run(url, **settings):
        inside.git("config", "remote.origin.url", url)
        inside.configure(repositories={str(inside.repo): settings})
        forge = forges.connect(repository.locate()[0], Instant())
        return forge and (forge.api.root + forge.path, forge.api._secret)

    return run


def test_the_remote_and_the_config_choose_the_forge_and_its_token(connect, inside):
    inside.git("config", "url.git@github.com:.insteadOf", "gh:")
    for url in ("https://me:pw@github.com/a/b.git", "gh:a/b", "work:a/b", "github.com-work:a/b"):
        assert connect(url) == ("https://api.github.com/repos/a/b", "GH_TOKEN")
    assert connect("acme@acme.ghe.com:a/b") == ("https://api.acme.ghe.com/repos/a/b", "GH_TOKEN")
    assert connect("git@codeberg.org:a/b") == (
        "https://codeberg.org/api/v1/repos/a/b",
        "GITEA_TOKEN",
    )
    assert connect("git@git.test:a/b", forge="github") == ("https://git.test/api/v3/repos/a/b", "GH_ENTERPRISE_TOKEN")  # fmt: skip
    assert connect("git@git.test:a/b", forge="gitea", forge_url="http://web.test:81/git/")[0] == "http://web.test:81/git/api/v1/repos/a/b"  # fmt: skip
    assert connect("git@github.com:a/b", forge="none") is None
    assert connect("git@gitlab.com:a/b") is None
    with pytest.raises(QQError, match="no remote names a host"):
        connect("/srv/a/b", forge="gitea")
    with pytest.raises(QQError, match="forge_url must be"):
        connect("git@git.test:a/b", forge_url="web.test")


def test_a_push_mirror_is_not_the_forge(connect, inside):
    connect("git@github.com:a/b")
    inside.git("remote", "set-url", "--add", "origin", "git@codeberg.org:a/b")
    assert remote.locate(repository.locate()[0]).host == "github.com"


def test_tokens_are_tried_in_order_and_then_refused(connect, inside, monkeypatch):
    url = "git@github.com:a/b"
    monkeypatch.setenv("GH_TOKEN", "")
    assert connect(url)[1] == "GITHUB_TOKEN"
    monkeypatch.setenv("GITHUB_TOKEN", "first\nsecond")
    with pytest.raises(QQError, match=r"^GITHUB_TOKEN is not a token"):
        connect(url)
    monkeypatch.delenv("GITHUB_TOKEN")
    with pytest.raises(QQError, match=r"Set GH_TOKEN, or run `gh auth login"):
        connect(url)
    inside.program("gh", 'echo "$1-$2-$4$GH_ENTERPRISE_TOKEN"')
    assert connect(url)[1] == "auth-token-github.com"
    monkeypatch.delenv("GITEA_TOKEN")
    assert connect("git@codeberg.org:a/b")[1] == "FORGEJO_TOKEN"


@pytest.mark.parametrize(("forge", "variable"), [("github", "GH_HOST"), ("gitea", "GITEA_HOST")])
def test_a_token_tied_to_one_host_goes_to_no_other(connect, monkeypatch, forge, variable):
    monkeypatch.setenv(variable, "git.test")
    assert connect("https://git.test/a/b", forge=forge)
    with pytest.raises(QQError, match="No token"):
        connect("https://other.test/a/b", forge=forge)


@pytest.mark.parametrize(
    ("reply", "token"),
    [
        ((200, {}, b'{"version": "12.0.1+gitea-1.22.0"}'), "GITEA_TOKEN"),
        ((403, {}, b'{"message": "Only signed in user is allowed to call APIs."}'), "GITEA_TOKEN"),
        ((401, {"X-GitHub-Enterprise-Version": "3.18.0"}, b"{}"), "GH_ENTERPRISE_TOKEN"),
        ((200, {}, b"<html>cgit</html>"), None),
        ((404, {}, b""), None),
    ],
)
def test_an_unknown_host_is_asked_without_a_credential(connect, reply, token):
    sent = []
    with serving(lambda request: sent.append(request.headers["Authorization"]) or reply) as url:
        found = connect(f"{url.replace('//', '//me:password@')}/a/b")
    assert (found and found[1], set(sent)) == (token, {None})


def test_a_host_that_cannot_answer_is_an_error_not_the_lack_of_a_forge(connect):
    with socket.socket() as unlistening, serving(lambda _: (502, {}, b"")) as broken:
        unlistening.bind(("127.0.0.1", 0))
        for site in (f"http://127.0.0.1:{unlistening.getsockname()[1]}", broken):
            with pytest.raises(
                QQError, match=r"Cannot tell which forge .* `forge: none`"
            ) as raised:
                connect(f"{site.replace('//', '//me:password@')}/a/b")
            assert "password" not in str(raised.value)


def test_a_local_remote_has_no_forge_and_loads_no_http_library(world):
    world.git("remote", "add", "origin", world.root / "acme" / "shop.git")
    code = (
        "import sys; from qq.core.git import repository; from qq import forges;"
        "assert forges.connect(repository.locate()[0]) is None; assert 'httpx' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], cwd=world.repo, env=world.env, check=True)
