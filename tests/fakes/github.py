"""A stand-in for GitHub Enterprise Server, over local bare repositories.

Every request and reply is held against GitHub's own descriptions. A mismatch is answered with a
400 and fails the test.
"""

import json
import threading
import zlib
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import pytest

from fakes import github_schema
from fakes.github_repository import Hosted, Refusal

TOKEN = "ghp_dummy0123456789abcdefghij"


@contextmanager
def serving(answer):
    """Serves `answer(request) -> (status, headers, body)` on loopback. None hangs up."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

        def handle_any(self):
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if not (reply := answer(self)):
                self.close_connection = True
                return
            status, headers, body = reply
            self.send_response_only(status)
            for name, value in (headers | {"Content-Length": len(body)}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_GET = do_POST = do_PATCH = handle_any

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class GitHub:
    """The protocol: routes, the token, paging, ETags and the quota."""

    def __init__(self):
        self.operations = github_schema.operations()
        self.repositories, self.logs, self.mismatches = {}, {}, []
        self.requests, self.quota_used, self.graphql_used = [], 0, 0
        self.lock = threading.Lock()
        self.outage = lambda: None  # "before" or "after": a 500, with the request undone or done

    def host(self, world):
        """Gives `world.repo` a new remote here, and the world the means to use it."""
        name = f"shop-{len(self.repositories) + 1}"
        hosted = self.repositories[name] = Hosted(self, world, name)
        world.env["GH_ENTERPRISE_TOKEN"] = TOKEN
        world.git("init", "-q", "--bare", "-b", "main", hosted.bare)
        world.git("config", "--global", f"url.{hosted.bare}.insteadOf", f"{hosted.url}.git")
        world.git("remote", "add", "origin", f"{hosted.url}.git")
        world.git("push", "-q", "-u", "origin", "main")
        return hosted

    def storage(self, request):
        """The other host, which GitHub sends a client to for a log."""
        if "Authorization" in request.headers:
            self.mismatches.append("the token followed a redirect")
        log = self.logs[int(request.path[1:])]
        return (404, {}, b"") if log is None else (200, {}, log.encode())

    def answer(self, request):
        headers = {"Content-Type": "application/json", "X-GitHub-Enterprise-Version": "3.18.0"}
        with self.lock:
            self.requests.append(f"{request.command} {request.path}")
            outage = self.outage()
            try:
                status, reply = (500, None) if outage == "before" else self._route(request, headers)
            except Exception as error:
                self.mismatches.append(f"{self.requests[-1]}: {error!r}")
                status, reply = 400, {"message": self.mismatches[-1]}
            if outage:
                return 500, {}, b""
            body = b"" if reply is None else json.dumps(reply).encode()
            if status == 200 and request.command == "GET":
                headers["ETag"] = f'W/"{zlib.crc32(body)}"'
                if request.headers.get("If-None-Match") == headers["ETag"]:
                    return 304, headers, b""
            self.quota_used += "Authorization" in request.headers and "graphql" not in request.path
        return status, headers, body

    def _route(self, request, headers):
        url, body = urlsplit(request.path), json.loads(request.body or "null")
        if url.path == "/api/v1/version":  # qq asking whether this is Gitea
            return 404, {"message": "Not Found"}
        if request.headers.get("Authorization") != f"Bearer {TOKEN}":
            return 401, {"message": "Bad credentials"}
        assert request.headers["X-GitHub-Api-Version"] == "2022-11-28"
        if url.path == "/api/graphql":
            return 200, self._graphql(body)
        path, query = url.path.removeprefix("/api/v3"), dict(parse_qsl(url.query))
        [(operation, found)] = [
            (o, m) for o in self.operations if (m := o.match(request.command, path))
        ]
        named = {name: unquote(value) for name, value in found.groupdict().items()}
        arguments = operation.check_request(named | query, body) | (body or {})
        size, page = min(arguments.pop("per_page", 30), 100), arguments.pop("page", 1)

        def paged(entries):
            if len(entries) > size * page:
                following = f"{self.url}{url.path}?{urlencode(query | {'page': page + 1})}"
                headers["Link"] = f'<{following}>; rel="next"'
            return entries[size * (page - 1) : size * page]

        hosted = self.repositories.get(arguments.pop("repo"))
        if arguments.pop("owner") != "operator" or not hosted:
            return 404, {"message": "Not Found"}  # any operation may: it hides private repositories
        try:
            if operation.id in hosted.forbidden:
                raise Refusal(403, "Resource not accessible by personal access token")
            reply = getattr(hosted, operation.id.replace("/", "_").replace("-", "_"))(**arguments)
        except Refusal as refusal:
            return refusal.status, operation.reply(refusal.status, refusal.body)
        if isinstance(reply, str):
            headers["Location"] = reply
            return 302, operation.reply(302, None)
        if isinstance(reply, list):
            reply = paged(reply)
        else:
            for key in reply.keys() & {
                "check_runs",
                "workflow_runs",
                "statuses",
                "jobs",
                "workflows",
            }:
                reply |= {"total_count": len(reply[key]), key: paged(reply[key])}
        status = 201 if "201" in operation.described["responses"] else 200
        return status, operation.reply(status, reply)

    def _graphql(self, body):
        def repository(_, owner, name, **__):
            hosted = self.repositories[name]
            return {"pullRequest": hosted.graphql_pull_request, "issue": hosted.graphql_issue}

        def undraft(_, input):
            name, number = input["pullRequestId"].split()
            self.repositories[name].records[int(number) - 1]["draft"] = False
            return {}

        self.graphql_used += 1
        root = {"repository": repository, "markPullRequestReadyForReview": undraft}
        return github_schema.run_graphql(body, root)


@contextmanager
def running():
    server = GitHub()
    with serving(server.answer) as server.url, serving(server.storage) as server.storage_url:
        yield server
    assert not server.mismatches, server.mismatches


@pytest.fixture
def github():
    with running() as server:
        yield server
