"""The one place that speaks HTTP: a JSON API, with its paging, caching and rate-limit rules."""

import ssl
import time
from collections.abc import Callable, Container, Iterator
from dataclasses import dataclass
from email.utils import mktime_tz, parsedate_tz
from itertools import count
from typing import Any, TypeVar
from urllib.request import getproxies, proxy_bypass

import httpx
import msgspec
import truststore

from qq.core.errors import Outcome, QQError
from qq.core.files import MB
from qq.core.stop import Stop
from qq.core.text import format_duration, one_line, redact

T = TypeVar("T")
RETRIES = 4
LONGEST_WAIT = 3660  # a quota lasts an hour
MOST_PAGES = 200
_MOST_REDIRECTS = 5
LARGEST_BODY = 32 * MB


class HttpError(QQError):
    """A request that failed. `status` is None when no answer came."""

    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message, Outcome.REFUSED if status == 401 else Outcome.FAILED)
        self.status = status
        self.limited = False  # by a quota, which GitHub reports with a 403

    @property
    def transient(self) -> bool:
        return self.limited or self.status is None or self.status >= 500


@dataclass(frozen=True)
class Reply:
    url: httpx.URL
    status: int
    headers: httpx.Headers
    body: bytes  # its end, when it is longer than LARGEST_BODY
    next_page: str | None

    def parse(self, kind: type[T]) -> T:
        try:
            return msgspec.json.decode(self.body, type=kind)
        except msgspec.DecodeError as error:
            message = f"{self.url.host} gave an unexpected answer for {self.url.path}: {error}"
            raise HttpError(message, self.status) from None


class Client:
    """Calls one API. `headers` may hold an Authorization, which only that origin ever sees."""

    def __init__(
        self,
        root: str,
        headers: dict[str, str] | None = None,
        stop: Stop | None = None,
        note: Callable[[str], None] | None = None,
        retries: int = RETRIES,
    ) -> None:
        self.root = root.rstrip("/")
        self._stop = stop or Stop()
        self._note = note
        self._retries = retries
        self._headers = headers or {}
        self._secret = self._headers.get("Authorization", "").rpartition(" ")[2]
        self._seen: dict[httpx.URL, Reply] = {}
        self._sessions: dict[str | None, httpx.Client] = {}  # by proxy

    def get(self, path: str, kind: type[T], **query: str | int) -> T:
        return self.request("GET", self._url(path, query)).parse(kind)

    def optional(self, path: str, kind: type[T], **query: str | int) -> T | None:
        """Returns what `get` does, or None if the server lacks it, hides it or answers oddly."""
        return if_available(lambda: self.get(path, kind, **query))

    def pages(self, path: str, kind: type[T], **query: str | int) -> Iterator[T]:
        """Yields each page of a list, parsed as a `kind`."""
        url = self._url(path, query)
        for _ in range(MOST_PAGES):
            reply = self.request("GET", url)
            # An ETag covers only the body: a full last page keeps it when a next page appears.
            if not reply.next_page and _list_length(reply) == query.get("per_page"):
                self._seen.pop(url, None)
            yield reply.parse(kind)
            if not reply.next_page:
                return
            url = reply.url.join(reply.next_page)
        raise HttpError(f"{url.host} has more than {MOST_PAGES} pages for {url.path}.")

    def items(self, path: str, kind: type[T], **query: str | int) -> Iterator[T]:
        """The entries of a paged list. A page is fetched only when the reader gets to it."""
        for page in self.pages(path, list[kind], **query):  # type: ignore[valid-type]
            yield from page

    def request(
        self, method: str, where: str | httpx.URL, body: Any = None, allow: Container[int] = ()
    ) -> Reply:
        """Sends a request, with retries, so it may be sent twice.

        A status of 400 or more raises, unless in `allow`.
        """
        url = self._url(where, {}) if isinstance(where, str) else where
        if not self._same_origin(url):
            raise self._other_origin_error(url)
        for attempt in count():
            self._stop.check()
            wait: float = 2**attempt / 2
            try:
                reply = self._send(method, url, body)
            except httpx.RequestError as error:
                failure = self._error(f"Cannot reach {self.root}: {str(error) or repr(error)}")
            else:
                demanded = _rate_limit_wait(reply, attempt)
                if demanded is None and (reply.status < 400 or reply.status in allow):
                    return reply
                failure = self.refusal(reply)
                if demanded is not None:
                    failure.limited = True
                    wait = demanded
                elif reply.status < 500:
                    break
            if wait > LONGEST_WAIT or attempt == self._retries:
                break
            if self._note and wait > 10:
                self._note(f"{url.host} limits requests; waiting {format_duration(wait)}.")
            self._stop.sleep(wait)
        raise failure

    def refusal(self, reply: Reply) -> HttpError:
        """Returns the error for a reply that refuses, with the server's reason and no secret."""
        said = redact(reply.body, [self._secret]).decode(errors="replace")
        if "json" in reply.headers.get("content-type", ""):
            said = _explanation(said)
        elif "<" in said:
            said = ""
        text = f"{reply.url.host} answered {reply.status} for {reply.url.path}"
        if said.strip():
            text += f": {one_line(said, 300)}"
        remedy = {401: " Renew the token.", 403: " Check what the token may do."}
        return self._error(f"{text.rstrip('.')}.{remedy.get(reply.status, '')}", reply.status)

    def _url(self, path: str, query: dict[str, str | int]) -> httpx.URL:
        return httpx.URL(self.root + path, params=query or None)

    def _error(self, message: str, status: int | None = None) -> HttpError:
        return HttpError(redact(message.encode(), [self._secret]).decode(), status)

    def _same_origin(self, url: httpx.URL) -> bool:
        home = httpx.URL(self.root)
        return (url.scheme, url.host, url.port) == (home.scheme, home.host, home.port)

    def _send(self, method: str, url: httpx.URL, body: Any) -> Reply:
        """Sends a request once. A GET is answered from memory if its ETag still holds."""
        known = self._seen.get(url) if method == "GET" else None
        headers = dict(self._headers)
        if known:
            headers["If-None-Match"] = known.headers["etag"]
        reply = self._follow(method, url, body=body, headers=headers)
        if known and reply.status == 304:
            return known
        if method == "GET" and reply.status == 200 and "etag" in reply.headers:
            self._seen[url] = reply
        return reply

    def _follow(self, method: str, url: httpx.URL, *, body: Any, headers: dict[str, str]) -> Reply:
        """Sends a request and follows its redirects.

        Not left to httpx, which turns a write to a renamed repository into a read.
        """
        target = url
        for _ in range(_MOST_REDIRECTS):
            session = self._session_for(target)
            with session.stream(method, target, json=body, headers=headers) as response:
                content = bytearray()
                for chunk in response.iter_bytes():
                    self._stop.check()
                    content += chunk
                    del content[:-LARGEST_BODY]
            if not response.next_request:
                next_page = response.links.get("next", {}).get("url")
                return Reply(
                    url=url,
                    status=response.status_code,
                    headers=response.headers,
                    body=bytes(content),
                    next_page=next_page,
                )
            target = response.next_request.url
            if not self._same_origin(target):
                if method != "GET":
                    raise self._other_origin_error(target)
                headers = {}
        raise HttpError(f"{url.host} redirects {url.path} without end.", response.status_code)

    def _session_for(self, url: httpx.URL) -> httpx.Client:
        proxy = _proxy_for(url)
        if proxy not in self._sessions:
            self._sessions[proxy] = _session(proxy)
        return self._sessions[proxy]

    def _other_origin_error(self, url: httpx.URL) -> QQError:
        origin = f"{url.scheme}://{url.netloc.decode()}"
        message = f"{self.root} points to {origin}, where qq will not send its token."
        return QQError(message, Outcome.FAILED)


def if_available(ask: Callable[[], T]) -> T | None:
    """Returns the answer, or None after a refusal. An outage still raises: it is no answer."""
    try:
        return ask()
    except HttpError as error:
        if error.transient or error.status == 401:
            raise
        return None


def _proxy_for(url: httpx.URL) -> str | None:
    """Returns the operator's proxy. httpx would fail on an IPv6 range in `no_proxy`."""
    proxies = getproxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(url.netloc.decode()):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _session(proxy: str | None) -> httpx.Client:
    """Returns a session that goes by the system's certificates, as git does."""
    try:
        return httpx.Client(
            headers={"User-Agent": "qq"},
            timeout=httpx.Timeout(30, connect=10),
            verify=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT),
            proxy=proxy,
            trust_env=False,
        )
    except (ValueError, httpx.InvalidURL):
        # Not quoted back: a proxy's address may hold a password.
        raise QQError(
            "A proxy variable (all_proxy, https_proxy or http_proxy) cannot be used. "
            "A proxy's address starts with http://, https://, socks5:// or socks5h://."
        ) from None


def _list_length(reply: Reply) -> int:
    """Returns the length of a page that is a bare list. The other kind has a total in its body."""
    if not reply.body.startswith(b"["):
        return 0
    return len(reply.parse(list[msgspec.Raw]))


def _rate_limit_wait(reply: Reply, attempt: int) -> float | None:
    """The seconds that the server wants to pass, or None if it is not limiting requests."""
    headers = reply.headers
    spent = headers.get("x-ratelimit-remaining") == "0"
    if reply.status == 200:  # GraphQL reports a spent quota with a 200
        if not (spent and b'"RATE_LIMIT' in reply.body[:200]):
            return None
    elif reply.status not in (403, 429, 503):
        return None
    after = headers.get("retry-after", "")
    reset = headers.get("x-ratelimit-reset", "")
    if after.isdecimal():
        return int(after)
    # The server's own clock, so that a wrong one here does not matter.
    now = _timestamp(headers.get("date", "")) or time.time()
    until = _timestamp(after)
    if not until and spent and reset.isdecimal():
        until = int(reset)
    if until:
        return max(until - now, 0) + 1
    if spent or reply.status == 429 or b"rate limit" in reply.body.lower():
        return 60.0 * (1 << attempt)
    return None


def _timestamp(date: str) -> float | None:
    parsed = parsedate_tz(date)
    return mktime_tz(parsed) if parsed else None


def _explanation(body: str) -> str:
    """Returns the messages in a JSON error."""
    try:
        problem = msgspec.json.decode(body, type=dict[str, Any])
    except msgspec.DecodeError:
        return body
    errors = problem.get("errors")
    messages = [problem.get("message")]
    if isinstance(errors, list):
        for error in errors:
            messages.append(error.get("message") if isinstance(error, dict) else error)
    return ": ".join(map(str, filter(None, messages)))
