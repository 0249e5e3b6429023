import socket
from contextlib import ExitStack

import pytest

from fakes.github import serving
from qq.core import http
from qq.core.errors import Outcome, QQError
from qq.core.stop import Stop
from support.forges import Instant

TOKEN = "dummy-token-0123456789"
OK = 200, {}, b"[1]"
JSON = {"Content-Type": "application/json"}
NOON = {"Date": "Fri, 01 Jan 2027 12:00:00 GMT"}
SPENT = NOON | {"x-ratelimit-remaining": "0", "x-ratelimit-reset": "1798804920"}  # 12:02


@pytest.fixture
def serve():
    """Starts a server that gives its replies in turn, the last for ever; returns a client."""

    def start(*replies, stop=None):
        def answer(request):
            seen.append((request.command, request.path, request.headers))
            return replies[min(len(seen), len(replies)) - 1]

        seen, notes, stop = [], [], stop or Instant()
        url = servers.enter_context(serving(answer))
        client = http.Client(url, {"Authorization": f"Bearer {TOKEN}"}, stop, notes.append)
        client.seen, client.notes, client.waits = seen, notes, getattr(stop, "waits", None)
        return client

    with ExitStack() as servers:
        yield start


def test_server_errors_and_dropped_connections_are_retried_within_a_bound(serve):
    api = serve((502, {}, b""), None, OK)
    assert (api.get("/", list[int]), api.waits) == ([1], [0.5, 1])
    api = serve((500, {}, b"<html>Oops</html>"))
    with pytest.raises(http.HttpError, match=r"answered 500 for /x\.$"):
        api.get("/x", list[int])
    assert len(api.seen) == http.RETRIES + 1


def test_a_host_that_is_not_there_is_named():
    with socket.socket() as unlistening:
        unlistening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unlistening.getsockname()[1]}"
        with pytest.raises(http.HttpError, match=f"Cannot reach {url}") as raised:
            http.Client(url, stop=Instant()).get("/", list[int])
    assert raised.value.transient


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        ((403, SPENT | {"Retry-After": "17"}, b""), 17),
        ((503, NOON | {"Retry-After": "Fri, 01 Jan 2027 12:00:30 GMT"}, b""), 31),
        ((403, SPENT, b""), 121),
        ((200, SPENT, b'{"errors":[{"type":"RATE_LIMITED"}]}'), 121),
        ((403, SPENT | {"x-ratelimit-remaining": "9"}, b"a secondary rate limit"), 60),
        ((429, {"Retry-After": "soon"}, b""), 60),
    ],
)
def test_a_rate_limit_is_waited_out_as_the_server_asks(serve, reply, wait):
    api = serve(reply, OK)
    assert (api.get("/", list[int]), api.waits) == ([1], [wait])
    assert "limits requests" in api.notes[0]


def test_the_last_request_of_a_quota_is_an_answer_and_an_endless_wait_an_error(serve):
    assert serve((200, SPENT, b"[2]")).get("/", list[int]) == [2]
    api = serve((429, {"Retry-After": "86400"}, b""))
    with pytest.raises(http.HttpError, match="429"):
        api.get("/", list[int])
    assert api.waits == []


def test_a_wait_ends_at_the_deadline(serve):
    with pytest.raises(QQError) as raised:
        serve((429, {"Retry-After": "3000"}, b""), stop=Stop(0.2)).get("/", list[int])
    assert raised.value.outcome is Outcome.EXHAUSTED


def test_a_refusal_is_not_retried_and_never_shows_the_token(serve):
    body = f'{{"message": "Bad {TOKEN}", "errors": [{{"message": "why\\u001b[2J"}}]}}'
    api = serve((403, JSON, body.encode()))
    with pytest.raises(http.HttpError, match=r"403 for /: Bad \*+: why\\x1b") as raised:
        api.get("/", list[int])
    assert TOKEN not in str(raised.value) and len(api.seen) == 1


def test_an_answer_of_the_wrong_shape_is_a_plain_error(serve):
    with pytest.raises(QQError, match="unexpected answer for /x"):
        serve((200, {}, b"<html>Sign in</html>")).get("/x", list[int])


def test_an_unchanged_page_comes_from_memory_with_its_link(serve):
    first = 200, {"ETag": '"a"', "Link": '</?page=2>; rel="next"'}, b"[0]"
    api = serve(first, OK, (304, {}, b""), OK)
    assert list(api.items("/", int)) == list(api.items("/", int)) == [0, 1]
    assert [headers["If-None-Match"] for *_, headers in api.seen] == [None, None, '"a"', None]


def test_paging_never_leaves_the_host_or_goes_on_for_ever(serve):
    other = serve(OK)
    api = serve((200, {"Link": f'<{other.root}/>; rel="next"'}, b"[0]"))
    with pytest.raises(QQError, match="will not send its token"):
        list(api.items("/", int))
    assert other.seen == []
    with pytest.raises(QQError, match="more than 200 pages"):
        list(serve((200, {"Link": '</>; rel="next"'}, b"[0]")).items("/", int))


def test_a_redirect_to_another_origin_gets_no_token_and_no_write(serve):
    other = serve(OK)
    api = serve((307, {"Location": f"{other.root}/log"}, b""))
    assert api.get("/", list[int]) == [1]
    with pytest.raises(QQError, match="will not send its token"):
        api.request("POST", "/", {})
    [(_, _, headers)] = other.seen
    assert "Authorization" not in headers


def test_a_redirect_within_the_origin_keeps_the_method_and_is_bounded(serve):
    api = serve((301, {"Location": "/renamed"}, b""), OK)
    api.request("POST", "/", {})
    assert [request[:2] for request in api.seen] == [("POST", "/"), ("POST", "/renamed")]
    with pytest.raises(QQError, match="without end"):
        serve((302, {"Location": "/"}, b"")).get("/", list[int])


def test_only_the_end_of_a_huge_body_is_kept(serve, monkeypatch):
    monkeypatch.setattr(http, "LARGEST_BODY", 4)
    assert serve((200, {}, b"x" * 300_000 + b"end")).request("GET", "/").body == b"xend"


def test_a_socks_proxy_is_used_and_an_unknown_kind_is_named(monkeypatch):
    for name in ("no_proxy", "NO_PROXY", "http_proxy", "HTTP_PROXY"):
        monkeypatch.delenv(name, raising=False)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        place = f"127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setenv("all_proxy", f"socks5://{place}")
        with serving(lambda _: OK) as url, pytest.raises(http.HttpError, match="Cannot reach"):
            http.Client(url, retries=0).get("/", list[int])
    monkeypatch.setenv("all_proxy", f"socks4://user:secret@{place}")
    with pytest.raises(QQError, match="proxy variable") as raised:
        http.Client(url).get("/", list[int])
    assert "secret" not in str(raised.value)


@pytest.mark.parametrize("other", ["[::1]", "fd00::/8"])
def test_no_proxy_holds_whatever_else_it_lists(monkeypatch, other):
    with serving(lambda _: (407, {}, b"")) as proxy, serving(lambda _: OK) as url:
        monkeypatch.setenv("http_proxy", proxy)
        monkeypatch.setenv("no_proxy", f"{other}, 127.0.0.1")
        assert http.Client(url).request("GET", "/").status == 200
        monkeypatch.setenv("no_proxy", other)
        assert http.Client(url).request("GET", "/", allow=[407]).status == 407


def test_an_optional_answer_may_be_odd_or_refused_but_an_outage_is_an_error(serve):
    for reply in (OK, (403, {}, b""), (404, {}, b"")):
        assert serve(reply).optional("/", dict) is None
    for reply in ((502, {}, b""), (403, SPENT, b"")):
        with pytest.raises(http.HttpError):
            serve(reply).optional("/", dict)
