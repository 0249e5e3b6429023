"""The wiki's whole round: update it, have it reviewed, and offer it as a pull request."""

import os

from qq import forges
from qq.core import config, files, stop
from qq.core.errors import Outcome, QQError
from qq.core.git import Git, worktrees
from qq.core.git.repository import Repository
from qq.core.text import clip, count, fenced, listing, one_line
from qq.delivery import next_step, target
from qq.delivery.orders import LONGEST_DIFF
from qq.delivery.prose import inert
from qq.dispatch import admission, roles
from qq.dispatch.admission import Options
from qq.dispatch.record import Run
from qq.dispatch.run import execute
from qq.dispatch.workspace import leaks
from qq.forges import transport
from qq.forges.base import Forge
from qq.upkeep.openwiki import preconditions, runner
from qq.upkeep.openwiki.confinement import Confinement
from qq.upkeep.openwiki.preconditions import WIKI
from qq.upkeep.openwiki.runner import Note, Result
from qq.upkeep.reap.branches import WIKI_BRANCH

TITLE = "Update the wiki"
_REVIEWER = "reviewer"
_ORDER = """\
Review an update of the generated wiki, {span}

Hold the changed pages against the code. A page that says something untrue, names a path or \
command that does not exist, or shows a secret is a blocking finding. Style is not.

{diff}"""


def publish(repo: Repository, *, extra: list[str], note: Note) -> Result:
    """Refreshes the wiki, and offers it for merging if a page has changed."""
    with files.lock(repo.state.lock("openwiki"), "The wiki is being published already."):
        forge = forges.connect(repo)
        admission.connect(roles.load(_REVIEWER, config.operator_config()), Options())
        transport.fetch(repo, WIKI_BRANCH)
        base = preconditions.target(repo)[0] if forge else repo.default_tip()
        if not repo.git.resolve(f"{base}:{WIKI}"):
            raise QQError(
                f"{repo.default_branch} has no wiki. Merge one from `qq openwiki --init`."
            )
        start = _starting_point(repo, forge, base)
        checkout = _reset_worktree(repo, start)
        result = runner.run(repo, checkout, mode="update", extra=extra, note=note, prepared=True)
        if result.outcome is not Outcome.SUCCEEDED:
            return result
        head = _commit_pages(checkout)
        if not head:
            result.reason = "No page has changed."
            result.changed = []
            return result
        _refuse_if_it_leaks(repo, checkout, [head, "--not", start], base=base)
        note(f"review by {_REVIEWER}")
        review = _review(checkout, base=base, head=head)
        _refuse_if_objected_to(review)
        result.reason = _offer(repo, forge, head=head, review=review)
        return result


def _starting_point(repo: Repository, forge: Forge | None, base: str) -> str:
    """Returns a commit that holds the pushed branch, so that no push has to be forced.

    An open pull request keeps its pages, and so whatever people have corrected in them.
    """
    git = repo.git
    pushed = repo.remote_tip(WIKI_BRANCH)
    if not (forge and pushed) or git.is_ancestor(pushed, base):
        return base
    pull = forge.find(WIKI_BRANCH)
    tree: str | None = f"{base}^{{tree}}"
    if pull and pull.state == "open":
        tree = target.merged_tree(git, base, pushed)
    remedy = f"Delete {WIKI_BRANCH} on {repo.remote}, or mend it by hand."
    if not tree:
        raise QQError(
            f"{WIKI_BRANCH} conflicts with {repo.default_branch}. {remedy}", Outcome.BLOCKED
        )
    # OpenWiki holds its model's key. This also catches history that the default branch has lost.
    ever = git.fields("log", "--format=", "--name-only", "-z", pushed, f"^{base}", "--")
    if strays := _outside_wiki([*ever, *git.changed_files(base, tree)]):
        why = f"{WIKI_BRANCH} changes more than the wiki: {listing(strays)}."
        raise QQError(f"{why} {remedy}", Outcome.BLOCKED)
    if git.is_ancestor(base, pushed) and pull and pull.state == "open":
        return pushed
    merge = ("-p", pushed, "-p", base, "-m", f"Merge {repo.default_branch}", tree)
    made = git.run("commit-tree", "--no-gpg-sign", *merge, settings=git.identity)
    return made.stdout.decode().strip()


def _outside_wiki(paths: list[str]) -> list[str]:
    return sorted({path for path in paths if not path.startswith(f"{WIKI}/")})


def _reset_worktree(repo: Repository, start: str) -> Git:
    """Puts qq's own worktree at `start`. What it held stays in the branch's reflog."""
    holder = preconditions.checkout_of_wiki_branch(repo)
    if holder and holder.tree != worktrees.path_for(repo, WIKI_BRANCH):
        raise QQError(f"{WIKI_BRANCH} is checked out in {holder.tree}. Switch that away first.")
    checkout = worktrees.create(repo, WIKI_BRANCH, start, ())
    preconditions.require_no_delegate(repo, checkout)
    if checkout.branch() != WIKI_BRANCH:
        raise QQError(f"{checkout.tree} has left {WIKI_BRANCH}. Switch back to it first.")
    if dirty := checkout.dirty_files():
        _advance(checkout, checkout.snapshot(dirty, "Keep what the last round left"))
        checkout.run("reset", "--quiet")
    checkout.run("reset", "--quiet", "--hard", start, filters=True)
    return checkout


def _advance(checkout: Git, commit: str) -> None:
    checkout.run("update-ref", "--create-reflog", "-m", "qq openwiki", "HEAD", commit)


def _commit_pages(checkout: Git) -> str | None:
    """Commits what has changed in the wiki, unless that is only OpenWiki's own hidden notes."""
    changed = [path for path in checkout.dirty_files() if path.startswith(f"{WIKI}/")]
    if all(os.path.basename(path).startswith(".") for path in changed):
        return None
    commit = checkout.snapshot(changed, TITLE)
    _advance(checkout, commit)
    checkout.run("reset", "--quiet")
    return commit


def _refuse_if_it_leaks(repo: Repository, checkout: Git, new: list[str], *, base: str) -> None:
    handed_in = Confinement(repo, checkout).handed_in()
    if leak := leaks.find(checkout, new, base=base, granted=handed_in):
        raise QQError(f"Nothing was reviewed or pushed. {leak}", Outcome.BLOCKED)


def _review(checkout: Git, *, base: str, head: str) -> Run:
    diff = checkout.patch(base, head, "--stat").decode(errors="replace")
    order = _ORDER.format(span=f"{base[:12]}..{head[:12]}", diff=fenced(clip(diff, LONGEST_DIFF)))
    with admission.start_run(_REVIEWER, order, Options(), checkout) as job, stop.deferred_signals():
        return execute(job)


def _refuse_if_objected_to(review: Run) -> None:
    if review.progress.outcome is not Outcome.SUCCEEDED:
        raise QQError(f"The {_REVIEWER}: {review.progress.reason}", review.progress.outcome)
    found = next_step.findings([review])
    blocking = [one_line(finding.title) for finding in found if finding.severity == "blocking"]
    if blocking:
        what = f"{count(len(blocking), 'blocking finding')}: {listing(blocking, 3)}"
        more = f"See `qq runs show {review.run_id}`."
        raise QQError(f"Nothing was pushed. The review has {what}. {more}", Outcome.BLOCKED)


def _offer(repo: Repository, forge: Forge | None, *, head: str, review: Run) -> str:
    """Opens or updates the pull request, and returns a sentence that says where it is."""
    if not (forge and repo.remote):
        # By its id, since the next round moves the branch before its review.
        return f"The wiki's update is reviewed. There is no forge, so run `git merge {head[:12]}`."
    refspec = f"{head}:refs/heads/{WIKI_BRANCH}"
    transport.write(repo, forge, "push", "--quiet", "--no-follow-tags", "--", repo.remote, refspec)
    said = review.progress.envelope
    assert said
    parts = [
        f"OpenWiki wrote these pages. Nothing outside `{WIKI}/` changes, and qq ran no check.",
        f"**No blocking findings** on {head}: {inert(said.summary, 4000)}",
        "\n".join(f"- {inert(finding.describe())}" for finding in said.findings[:30]),
    ]
    body = "\n\n".join(filter(None, parts))
    pull = forge.open(WIKI_BRANCH, repo.default_branch, TITLE, body)
    forge.describe(pull.number, body)  # it may have been open already
    return f"The wiki's update is reviewed: {pull.url}"
