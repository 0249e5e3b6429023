"""What a repository on the fake GitHub holds, and how it answers."""

import subprocess
from itertools import count
from pathlib import Path

from fakes.github_issues import Issues

WHEN = "2027-01-01T00:00:00Z"
OWN, FORK = 1, 2  # repository ids
OWNERS = {OWN: "operator", FORK: "contributor"}


class Refusal(Exception):
    def __init__(self, status, message, **more):
        self.status, self.body = status, {"message": message, **more}


class Hosted(Issues):
    """One repository. First what a test does to it, then GitHub's operations, named by their ids."""

    def __init__(self, server, world, name):
        self.server, self.world, self.ids = server, world, count(1)
        self.url, self.bare = f"{server.url}/operator/{name}", world.root / f"{name}.git"
        self.records, self.statuses, self.runs, self.workflows = [], {}, {}, {}
        self.remarks, self.reviews, self.resolved, self.stars = {}, {}, set(), 0
        self.issues = {}
        self.talk = {}  # plain comments
        self.forbidden = set()  # operations; a fine-grained token lacks checks/list-for-ref
        self.required = []  # by branch protection
        self.required_by_ruleset = []
        self.disabled_workflows = []

    def pulls(self):
        return self.pulls_list(state="all")

    def set_status(self, commit, state, context="ci", description=""):
        status = {
            "id": next(self.ids),
            "state": state,
            "context": context,
            "description": description,
        }
        self.statuses.setdefault(commit, {})[context] = status

    def set_check(self, commit, conclusion, name="test", log=None, summary=None, suite=0):
        """An Actions job. With no conclusion it is running; with no log, that has expired."""
        job = len(self.server.logs) + 1
        self.server.logs[job] = log
        self.runs.setdefault(commit, {})[suite, name] = self._progress(conclusion) | {
            "id": job, "name": name, "html_url": f"{self.url}/actions/runs/1/job/{job}",
            "check_suite": {"id": suite}, "output": {"summary": summary},
        }  # fmt: skip

    def set_workflow(self, commit, conclusion, suite, workflow=1):
        self.workflows.setdefault(commit, {})[suite] = self._progress(conclusion) | {
            "id": suite, "name": f"Workflow {workflow}", "workflow_id": workflow, "event": "push",
            "check_suite_id": suite, "path": f".github/workflows/{workflow}.yml",
        }  # fmt: skip

    def merge(self, number, style="merge"):
        record, clone = self.records[number - 1], self.bare.with_suffix(f".{next(self.ids)}")
        head = self._head(record)
        steps = {
            "merge": [f"merge --no-ff -m Merge {head}"],
            "squash": [f"merge --squash {head}", "commit -m Squash"],
            "rebase": [f"rebase --force-rebase HEAD {head}"],
        }
        self.world.git("clone", "-q", "-b", record["base"], self.bare, clone)
        for step in [*steps[style], f"push origin HEAD:{record['base']}"]:
            self.world.git("-c", "user.name=GitHub", *step.split(), cwd=clone)
        record |= {"state": "closed", "merged_at": WHEN, "updated": next(self.ids)}

    def close(self, number):
        self._head(self.records[number - 1])
        self.records[number - 1] |= {"state": "closed", "updated": next(self.ids)}

    def comment(self, number, body, path, line, writer=True):
        """A second comment on one line is a reply to the first."""
        remarks, id = self.remarks.setdefault(number, []), next(self.ids)
        first = [r["id"] for r in remarks if (r["path"], r["line"]) == (path, line)][:1]
        remark = {"id": id, "node_id": f"C_{id}", "body": body, "path": path, "line": line}
        remark["diff_hunk"] = f"@@ -0,0 +{line} @@"
        remarks.append(remark | self._by(writer) | ({"in_reply_to_id": first[0]} if first else {}))

    def review(self, number, body, approve=False, writer=True):
        review = {
            "id": next(self.ids),
            "body": body,
            "state": "APPROVED" if approve else "CHANGES_REQUESTED",
            "author_association": "MEMBER" if writer else "NONE",
        }
        self.reviews.setdefault(number, []).append(review | self._by(writer))

    def review_own(self, number, body):
        """Nobody can approve or request changes on their own pull request."""
        review = {"id": next(self.ids), "body": body, "state": "COMMENTED"}
        self.reviews.setdefault(number, []).append(review | {"user": {"login": "operator"}})

    def say(self, number, body, writer=True):
        said = {"id": next(self.ids), "body": body, "created_at": self.now()} | self._by(writer)
        self.talk.setdefault(number, []).append(said)

    def posts(self, number):
        """What the operator's token has posted, each with its line if it is in a thread."""
        every = [*self.remarks.get(number, []), *self.talk.get(number, [])]
        own = [post for post in every if post["user"]["login"] == "operator"]
        return [(post.get("line"), post["body"]) for post in own]

    def reviewer(self, writer):
        return self._by(writer)["user"]["login"]

    def add_label(self, name):
        """GitHub makes a label when it is first used."""

    def set_body(self, number, body):
        self.pulls_update(number, body=body)

    def require(self, *checks):
        self.required += checks

    def resolve(self, comment):
        self.resolved.add(int(comment.removeprefix("comment-")))

    def clone(self, path):
        self.world.git("clone", "-q", f"{self.url}.git", path)
        return Path(path)

    def repos_get(self):
        return {"id": OWN, "owner": {"login": "operator"}, "stargazers_count": self.stars}

    def pulls_list(self, state="open", head=None, sort="number", direction="desc"):
        wanted = [r for r in self.records if state in ("all", r["state"])]
        wanted = [r for r in wanted if head in (None, f"{OWNERS[r['repo']]}:{r['branch']}")]
        return [
            self._pull(r)
            for r in sorted(wanted, key=lambda r: r[sort], reverse=direction == "desc")
        ]

    def pulls_create(self, head, base, title, body, draft=False, repo=OWN):
        if ":" in head:  # forks share their parent's objects
            owner, head = head.split(":")
            repo = FORK
            assert owner == "contributor"
        if not (sha := self._git("rev-parse", "-q", "--verify", f"refs/heads/{head}")):
            raise self._invalid({"field": "head", "code": "invalid"})
        if any((r["branch"], r["state"], r["repo"]) == (head, "open", repo) for r in self.records):
            raise self._invalid({"code": "custom", "message": "A pull request already exists"})
        self.records.append({
            "number": len(self.records) + 1, "state": "open", "merged_at": None, "title": title,
            "body": body, "branch": head, "base": base, "sha": sha, "repo": repo, "updated": next(self.ids),
            "draft": draft, "labels": [], "requested_reviewers": [],
        })  # fmt: skip
        return self._pull(self.records[-1])  # with `mergeable` still null

    def pulls_get(self, pull_number):
        record = self._record(pull_number)
        pull = self._pull(record) | {"merged": bool(record["merged_at"])}
        if record["state"] == "open":
            pull["mergeable"] = (
                self._git("merge-tree", "--write-tree", record["base"], record["sha"]) is not None
            )
        return pull

    def pulls_update(self, pull_number, **changed):
        self._record(pull_number).update(changed, updated=next(self.ids))
        return self.pulls_get(pull_number)

    def issues_add_labels(self, issue_number, labels):
        self._record(issue_number)["labels"] += [{"name": name} for name in labels]
        return self._record(issue_number)["labels"]

    def pulls_request_reviewers(self, pull_number, reviewers):
        if reviewers != ["maintainer"]:
            raise Refusal(422, "Reviews may only be requested from collaborators.")
        self._record(pull_number)["requested_reviewers"].append({"login": "maintainer"})
        return self._pull(self._record(pull_number))

    def issues_get(self, issue_number):
        if issue_number in self.issues:
            return self.shown_issue(issue_number)
        record = self._record(issue_number)
        return {
            "state": record["state"], "body": record["body"], "pull_request": {"merged_at": record["merged_at"]},
            "updated_at": f"{record['updated']} {self._head(record)}", "comments": len(self.remarks.get(issue_number, [])),
        }  # fmt: skip

    def pulls_list_review_comments(self, pull_number):
        return self.remarks.get(pull_number, [])

    def pulls_list_reviews(self, pull_number):
        return self.reviews.get(pull_number, [])

    def pulls_create_reply_for_review_comment(self, pull_number, comment_id, body):
        [first] = [r for r in self.remarks[pull_number] if r["id"] == comment_id]
        assert "in_reply_to_id" not in first, "GitHub takes no reply to a reply"
        self.comment(pull_number, body, first["path"], first["line"])
        self.remarks[pull_number][-1]["user"] = {"login": "operator"}
        return self.remarks[pull_number][-1]

    def issues_list_comments(self, issue_number):
        return self.talk.get(issue_number, [])

    def issues_create_comment(self, issue_number, body):
        self.say(issue_number, body)
        self.talk[issue_number][-1]["user"] = {"login": "operator"}
        return self.talk[issue_number][-1]

    def repos_get_branch(self, branch):
        level = "everyone" if self.required else "off"
        required = {"contexts": self.required, "enforcement_level": level}
        return {"name": branch, "protection": {"required_status_checks": required}}

    def repos_get_branch_rules(self, branch):
        checks = [{"context": name} for name in self.required_by_ruleset]
        rule = {"type": "required_status_checks", "parameters": {"required_status_checks": checks}}
        return [rule] if checks else []

    def actions_list_repo_workflows(self):
        disabled = [{"path": p, "state": "disabled_manually"} for p in self.disabled_workflows]
        return {"workflows": disabled}

    def actions_list_jobs_for_workflow_run(self, run_id, filter):
        jobs = []
        for runs in self.runs.values():
            for (suite, _), run in runs.items():
                if suite == run_id:
                    jobs.append(
                        {k: v for k, v in run.items() if k not in ("check_suite", "output")}
                    )
        return {"jobs": jobs}

    def checks_list_for_ref(self, ref, filter):
        return {"check_runs": list(self.runs.get(ref, {}).values())}

    def repos_get_combined_status_for_ref(self, ref):
        statuses = list(self.statuses.get(ref, {}).values())
        states = {status["state"] for status in statuses}
        state = (
            "failure"
            if states & {"failure", "error"}
            else "success"
            if states == {"success"}
            else "pending"
        )
        return {"state": state, "statuses": statuses}

    def actions_list_workflow_runs_for_repo(self, head_sha):
        return {"workflow_runs": list(self.workflows.get(head_sha, {}).values())[::-1]}

    def actions_download_job_logs_for_workflow_run(self, job_id):
        return f"{self.server.storage_url}/{job_id}"

    def repos_get_collaborator_permission_level(self, username):
        return {"permission": {"maintainer": "write", "operator": "admin"}.get(username, "read")}

    def graphql_pull_request(self, _, number):
        threads = [
            {"isResolved": r["id"] in self.resolved, "comments": {"nodes": [{"id": r["node_id"]}]}}
            for r in self.remarks.get(number, [])
            if "in_reply_to_id" not in r
        ]

        def page(_, first, after=None):
            end = int(after or 0) + first
            info = {"hasNextPage": end < len(threads), "endCursor": str(end)}
            return {"nodes": threads[end - first : end], "pageInfo": info}

        return {"reviewThreads": page}

    def _git(self, *args):
        done = subprocess.run(
            ["git", *args], cwd=self.bare, env=self.world.env, capture_output=True, text=True
        )
        return None if done.returncode else done.stdout.strip()

    def _head(self, record):
        """It follows the branch only while the pull request is open."""
        if record["state"] == "open":
            tip = self._git("rev-parse", "-q", "--verify", f"refs/heads/{record['branch']}")
            record["sha"] = tip or record["sha"]
        return record["sha"]

    def _record(self, number):
        if not 0 < number <= len(self.records):
            raise Refusal(404, "Not Found")
        return self.records[number - 1]

    def _pull(self, record):
        repo = {"id": OWN, "stargazers_count": self.stars}
        shown = ("number", "state", "merged_at", "title", "body", "draft", "labels", "requested_reviewers")  # fmt: skip
        return {key: record[key] for key in shown} | {
            "html_url": f"{self.url}/pull/{record['number']}",
            "node_id": f"{self.bare.stem} {record['number']}",
            "head": {
                "ref": record["branch"],
                "sha": self._head(record),
                "repo": repo | {"id": record["repo"], "owner": {"login": OWNERS[record["repo"]]}},
            },
            "base": {"ref": record["base"], "repo": repo},
        }

    def _progress(self, conclusion):
        return {"status": "completed" if conclusion else "in_progress", "conclusion": conclusion}

    def _by(self, writer):
        return {"user": {"login": "maintainer" if writer else "visitor"}}

    def _invalid(self, error):
        return Refusal(422, "Validation Failed", errors=[error])
