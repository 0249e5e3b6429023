"""A real Gitea on loopback, and a fresh repository on it for each test."""

import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx
import psutil
import pytest

from qq.forges.conversation import is_own
from support.world import hand_over, need, wait_for

PASSWORD = "dummy-password-0123"
CONFIG = """
RUN_MODE = prod
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 30000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2_v1
[queue]
TYPE = channel
; A channel that drops duplicates can lose an item for good: it notes the item after handing it out.
[queue.pr_patch_checker]
TYPE = level
[queue.actions_ready_job]
TYPE = level
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[log]
LEVEL = Warn
"""


class Gitea:
    def __init__(self, url):
        self.url, self.numbers, self.tokens = url, count(1), {}
        self.http = httpx.Client(base_url=f"{url}/api/v1", trust_env=False, timeout=90)

    def answers(self):
        with suppress(httpx.TransportError):
            return self.http.get("/version").is_success

    def token(self, user):
        """Makes the user on first use. `admin` runs the server; `operator` is nobody special."""
        if user not in self.tokens:
            if user != "admin":
                account = {"username": user, "email": f"{user}@example.com", "password": PASSWORD}
                self.call("POST", "/admin/users", "admin", must_change_password=False, **account)
            scopes = ["all"] if user == "admin" else ["write:repository", "write:issue"]
            wanted = {"name": "tests", "scopes": scopes}
            made = self.http.post(f"/users/{user}/tokens", json=wanted, auth=(user, PASSWORD))
            self.tokens[user] = made.json()["sha1"]
        return self.tokens[user]

    def send(self, method, path, user="operator", /, **body):
        headers = {"Authorization": f"token {self.token(user)}"}
        return self.http.request(method, path, json=body or None, headers=headers)

    def call(self, method, path, user="operator", /, **body):
        reply = self.send(method, path, user, **body)
        assert reply.is_success, f"{method} {path}: {reply.status_code} {reply.text}"
        return reply.json() if reply.content else None

    def host(self, world):
        """Gives `world.repo` a new remote here, and the world the means to use it."""
        name, token = f"shop-{next(self.numbers)}", self.token("operator")
        self.call("POST", "/admin/users/operator/repos", "admin", name=name, private=True)
        hosted = Hosted(self, world, name)
        world.env["GITEA_TOKEN"] = token
        helper = f"!printf 'username=operator\\npassword={token}\\n' #"
        world.git("config", "--global", f"credential.{self.url}.helper", helper)
        world.git("remote", "add", "origin", f"{hosted.url}.git")
        world.git("push", "-q", "-u", "origin", "main")
        wait_for(lambda: not hosted.call("GET", "")["empty"])
        return hosted


class Hosted:
    def __init__(self, server, world, name):
        self.server, self.world = server, world
        self.url, self.path = f"{server.url}/operator/{name}", f"/repos/operator/{name}"

    def call(self, method, path, user="operator", /, **body):
        return self.server.call(method, self.path + path, user, **body)

    def pulls(self):
        return self.call("GET", "/pulls?state=all&limit=50")

    def set_status(self, commit, state, context="ci", description=""):
        self.call("POST", f"/statuses/{commit}", state=state, context=context, description=description)  # fmt: skip

    def merge(self, number, style="merge"):
        def is_merged():
            reply = self.server.send("POST", f"{self.path}/pulls/{number}/merge", Do=style)
            if not reply.is_success:
                print(f"Gitea did not merge #{number}: {reply.status_code} {reply.text}")
            return reply.is_success

        # Gitea refuses until it has worked out whether the branch merges.
        wait_for(is_merged)

    def close(self, number):
        self.call("PATCH", f"/pulls/{number}", state="closed")

    def reviewer(self, writer):
        user, permission = ("maintainer", "write") if writer else ("visitor", "read")
        self.server.token(user)
        self.call("PUT", f"/collaborators/{user}", permission=permission)
        return user

    def comment(self, number, body, path, line, writer=True):
        remark = {"body": body, "path": path, "new_position": line}
        user = self.reviewer(writer)
        self.call("POST", f"/pulls/{number}/reviews", user, event="COMMENT", comments=[remark])

    def review(self, number, body, approve=False, writer=True):
        event = "APPROVED" if approve else "REQUEST_CHANGES"
        self.call("POST", f"/pulls/{number}/reviews", self.reviewer(writer), event=event, body=body)

    def review_own(self, number, body):
        self.call("POST", f"/pulls/{number}/reviews", event="COMMENT", body=body)

    def say(self, number, body, writer=True):
        self.call("POST", f"/issues/{number}/comments", self.reviewer(writer), body=body)

    def posts(self, number):
        """What the operator's token has posted, each with its line if it is in a thread."""
        in_threads = []
        plain = []
        for review in self.call("GET", f"/pulls/{number}/reviews"):
            if review["user"]["login"] == "operator":
                comments = self.call("GET", f"/pulls/{number}/reviews/{review['id']}/comments")
                in_threads += [(comment["position"], comment["body"]) for comment in comments]
                plain += [(None, review["body"])] if is_own(review["body"]) else []
        return in_threads + plain

    def add_label(self, name):
        self.call("POST", "/labels", name=name, color="#00aabb")

    def set_body(self, number, body):
        self.call("PATCH", f"/pulls/{number}", body=body)

    def open_issue(self, title, body, writer=True):
        return self.call("POST", "/issues", self.reviewer(writer), title=title, body=body)["number"]

    def edit_issue(self, number, writer=True, **changed):
        """Gitea's times are whole seconds, so this waits for the next."""
        time.sleep(1.1)
        self.call("PATCH", f"/issues/{number}", self.reviewer(writer), **changed)

    def label(self, number, name):
        self.call("POST", f"/issues/{number}/labels", self.reviewer(writer=True), labels=[name])

    def block(self, number, by):
        name = self.path.rpartition("/")[2]
        self.call("POST", f"/issues/{number}/dependencies", owner="operator", repo=name, index=by)

    def require(self, *checks):
        rule = {"rule_name": "main", "enable_status_check": True, "status_check_contexts": checks}
        self.call("POST", "/branch_protections", **rule)

    def resolve(self, comment):
        """Resolves the conversation that `comment` (an id of qq's) began. Only the web page can."""
        with httpx.Client(trust_env=False, follow_redirects=True, timeout=90) as browser:
            login = {"user_name": "operator", "password": PASSWORD}
            browser.post(f"{self.server.url}/user/login", data=login)
            form = {
                "origin": "timeline",
                "action": "Resolve",
                "_csrf": browser.cookies.get("_csrf"),
            }
            form["comment_id"] = comment.removeprefix("comment-")
            browser.post(f"{self.url}/issues/resolve_conversation", data=form).raise_for_status()

    def fail_job(self, log):
        """Plays an Actions runner: takes the next job that Gitea has queued, and fails it."""
        session = {}

        def rpc(method, **message):
            url = f"{self.server.url}/api/actions/runner.v1.RunnerService/{method}"
            return (
                self.server.http.post(url, json=message, headers=session).raise_for_status().json()
            )

        token = self.call("POST", "/actions/runners/registration-token")["token"]
        runner = rpc("Register", name="runner", token=token, labels=["linux"])["runner"]
        session |= {"x-runner-uuid": runner["uuid"], "x-runner-token": runner["token"]}
        task = wait_for(lambda: rpc("FetchTask").get("task"))["id"]
        rows = [{"time": "2027-01-01T00:00:00Z", "content": line} for line in log.splitlines()]
        rpc("UpdateLog", taskId=task, rows=rows, noMore=True)
        rpc("UpdateTask", state={"id": task, "result": "RESULT_FAILURE"})

    def clone(self, path):
        self.world.git("clone", "-q", f"{self.url}.git", path)
        return Path(path)


@contextmanager
def running():
    program = need("gitea")
    # Not under pytest's folder or the checkout, which another user may be unable to enter.
    with tempfile.TemporaryDirectory(prefix="gitea-", ignore_cleanup_errors=True) as folder:
        # Held until Gitea starts, or another test's server could be given the same port.
        held = socket.create_server(("127.0.0.1", 0))
        port = held.getsockname()[1]
        settings = Path(folder, "app.ini")
        settings.write_text(CONFIG.format(port=port))
        options = {"cwd": folder, "env": {"HOME": folder, "PATH": "/usr/local/bin:/usr/bin:/bin"}}
        if os.getuid() == 0:  # Gitea refuses root
            nobody = pwd.getpwnam("nobody")
            program = shutil.copy(program, folder)
            os.chmod(program, 0o755)
            for path in (folder, settings):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
            options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        command = [program, "--work-path", folder, "--config", settings]
        admin = f"admin user create --admin --username admin --password {PASSWORD} --email admin@example.com"
        for step in ("migrate", f"{admin} --must-change-password=false"):
            done = subprocess.run([*command, *step.split()], capture_output=True, **options)
            assert done.returncode == 0, done.stdout + done.stderr
        hand_over(held)
        log = Path(folder, "web.log")
        with log.open("wb") as output:
            web = psutil.Popen([*command, "web"], stdout=output, stderr=output, **options)
        try:
            server = Gitea(f"http://127.0.0.1:{port}")
            wait_for(lambda: web.poll() is not None or server.answers())
            assert web.poll() is None, log.read_text()
            yield server
        finally:
            with suppress(psutil.Error):
                for process in [web, *web.children(recursive=True)]:
                    process.kill()
            web.wait()


@pytest.fixture(scope="session")
def gitea():
    with running() as server:
        yield server
