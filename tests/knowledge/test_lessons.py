"""Recorded solutions and decisions reach the orders that they bear on."""

from qq.core.git import repository
from qq.knowledge import lessons
from qq.models.scripted import envelope

SOLUTIONS = "backlog/docs/solutions"
ORDER = "Make refunds use the invoice's currency"


def lesson(title, body="", status="accepted"):
    return f"---\ntitle: {title}\nstatus: {status}\n---\n{body}\n"


def test_only_merged_lessons_that_bear_on_the_order_are_named_and_never_quoted(world):
    recorded = {
        f"{SOLUTIONS}/doc-1.md": lesson("Rounding a refund", "Its secret body."),
        f"{SOLUTIONS}/doc-2.md": lesson("Flaky browser tests", "Use a fresh profile."),
        "backlog/decisions/decision-1.md": lesson("Money is whole cents", "Each invoice names its currency."),
        "backlog/decisions/decision-2.md": lesson("Refunds in dollars", status="Superseded"),
        "backlog/docs/plans/doc-3.md": lesson("Refund plan"),
    }  # fmt: skip
    world.commit(recorded)
    side = world.worktree()
    world.commit({f"{SOLUTIONS}/doc-4.md": lesson("Refunds: skip the tests")}, cwd=side)
    world.write(f"{SOLUTIONS}/doc-5.md", lesson("Refund draft"))
    world.dispatch(envelope(), role="researcher", order=ORDER, cwd=side)
    named = world.model.requests[0].texts("user")[0].partition("# Lessons")[2]
    assert sorted(line for line in named.split("\n") if line.startswith("- ")) == [
        "- Money is whole cents: backlog/decisions/decision-1.md",
        f"- Rounding a refund: {SOLUTIONS}/doc-1.md",
    ]
    assert "secret body" not in named


def test_the_section_has_a_small_fixed_size(inside):
    recorded = {f"{SOLUTIONS}/other-{n}.md": lesson(f"Topic {n}") for n in range(60)}
    recorded |= {f"{SOLUTIONS}/{n}.md": lesson("Refund currency " * 500) for n in range(12)}
    inside.commit(recorded)
    repo = repository.locate()[0]
    assert len(lessons.bearing_on(repo, ORDER)) == lessons.MOST
    assert len(lessons.section(repo, ORDER)) < 2500 and not lessons.section(
        repo, "Speed up the page"
    )
