"""The issues of a repository on the fake GitHub. Their numbers start above its pull requests'."""

from datetime import UTC, datetime, timedelta

FIRST = 101


class Issues:
    """Part of `Hosted`. First what a test does, then GitHub's operations."""

    def now(self):
        """A second later each time."""
        return (datetime(2027, 1, 1, tzinfo=UTC) + timedelta(seconds=next(self.ids))).isoformat()

    def open_issue(self, title, body, writer=True):
        number = FIRST + len(self.issues)
        shown = {"number": number, "title": title, "body": body, "state": "open", "labels": []}
        shown |= {"html_url": f"{self.url}/issues/{number}"} | self._by(writer)
        self.issues[number] = {
            "shown": shown,
            "edits": [],
            "events": [],
            "blockers": [],
            "parts": [],
        }
        return number

    def edit_issue(self, number, writer=True, **changed):
        issue = self.issues[number]
        issue["shown"] |= changed
        actor = self._by(writer)["user"]
        if "title" in changed:
            issue["events"].append({"event": "renamed", "actor": actor, "created_at": self.now()})
        if "body" in changed:
            edit = {"editedAt": self.now(), "editor": actor | {"__typename": "User"}}
            issue["edits"].insert(0, edit)

    def label(self, number, name, writer=True):
        """A stranger sets one through an issue template."""
        self.issues[number]["shown"]["labels"].append({"name": name})
        event = {"event": "labeled", "label": {"name": name}, "created_at": self.now()}
        self.issues[number]["events"].append(event | {"actor": self._by(writer)["user"]})

    def block(self, number, by):
        self.issues[number]["blockers"].append(self.issues[by]["shown"])

    def shown_issue(self, number):
        issue = self.issues[number]
        return issue["shown"] | {
            "comments": len(self.talk.get(number, [])),
            "sub_issues_summary": {"total": len(issue["parts"])},
            "issue_dependencies_summary": {"total_blocked_by": len(issue["blockers"])},
        }

    def issues_list_for_repo(self, state, labels):
        wanted = [{"name": name} for name in labels.split(",")]
        shown = map(self.shown_issue, reversed(self.issues))
        return [i for i in shown if i["state"] == state and all(w in i["labels"] for w in wanted)]

    def issues_list_events(self, issue_number):
        return self.issues[issue_number]["events"]

    def issues_list_sub_issues(self, issue_number):
        return self.issues[issue_number]["parts"]

    def issues_list_dependencies_blocked_by(self, issue_number):
        return self.issues[issue_number]["blockers"]

    def graphql_issue(self, _, number):
        edits = self.issues[number]["edits"]

        def page(_, first, after=None):
            end = int(after or 0) + first
            info = {"hasNextPage": end < len(edits), "endCursor": str(end)}
            return {"nodes": edits[end - first : end], "pageInfo": info}

        return {"userContentEdits": page}
