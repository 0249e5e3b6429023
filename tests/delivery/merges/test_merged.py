import random

import pytest

from qq.core.git import repository
from qq.delivery.merges import history, merged


def text(**edits):
    return "".join(f"{edits.get(f'l{n}', f'line {n}')}\n" for n in range(20))


@pytest.fixture
def shop(inside):
    inside.commit({"a": text()})
    return inside


def branch(world, name, *commits, start="main"):
    world.git("switch", "-qc", name, start)
    for files in commits:
        world.commit(files, name)
    world.git("switch", "-q", "main")


def more(world, name, files):
    world.git("switch", "-q", name)
    world.commit(files)
    world.git("switch", "-q", "main")


def squash(world, name):
    world.git("merge", "-q", "--squash", name)
    world.git("commit", "-qm", f"Squash {name}")


def finished(world):
    repo, _ = repository.locate()
    tips = {ref[11:]: tip for ref, tip in repo.git.refs("refs/heads").items()}
    return merged.finished(repo, tips, tips.pop("main"))


def test_merge_squash_and_rebase_count_after_the_same_lines_changed_again(shop):
    branch(shop, "merged", {"m": "1"})
    branch(shop, "squashed", {"a": text(l2="x")}, {"a": text(l2="y"), "s": "1"})
    branch(shop, "rebased", {"a": text(l9="x")}, {"a": text(l9="y"), "r": "1"})
    branch(shop, "live", {"a": text(l15="x")})
    shop.commit({"a": text(l0="near", l7="near")})
    shop.git("merge", "-q", "--no-edit", "merged")
    squash(shop, "squashed")
    shop.git("cherry-pick", "main..rebased")
    shop.commit({"a": "all new\n", "s": "2", "r": "2", "m": "2"})
    objects = shop.git("count-objects")
    found = finished(shop)
    assert {name: why.split()[0] for name, why in found.items()} == {
        "merged": "merged", "squashed": "squashed", "rebased": "rebased",
    }  # fmt: skip
    assert shop.git("count-objects") == objects


@pytest.mark.parametrize(
    "later", [{"a": text(l2="  x")}, {"a": text(l2="x", l9="more")}, {"a": text()}, {"new": "1"}]
)
def test_a_commit_after_the_squash_keeps_the_branch_live(shop, later):
    branch(shop, "work", {"a": text(l2="x"), "b": "1"})
    shop.commit({"a": text(l18="other")})
    squash(shop, "work")
    assert "work" in finished(shop)
    more(shop, "work", later)
    assert not finished(shop)


def test_the_same_line_added_elsewhere_is_other_work(shop):
    branch(shop, "work", {"a": text(l2="line 2\nreturn")})
    shop.commit({"a": text(l12="line 12\nreturn")})
    assert not finished(shop)


def test_redoing_a_change_that_was_reverted_is_live(shop):
    shop.commit({"a": text(l2="x")})
    shop.commit({"a": text()})
    branch(shop, "old", {"o": "1"}, start="main~2")
    branch(shop, "again", {"a": text(l2="x")})
    shop.commit({"a": text(l9="y")})
    assert not finished(shop)


def test_work_undone_on_its_branch_a_mode_change_and_unrelated_history_are_live(shop):
    branch(shop, "undone", {"a": text(l2="x")}, {"a": text()})
    branch(shop, "mode", {"b": "1"})
    squash(shop, "mode")
    shop.git("switch", "-q", "mode")
    (shop.repo / "b").chmod(0o755)
    shop.commit({})
    shop.git("switch", "-q", "--orphan", "pages")
    shop.commit({"index": "1"})
    assert not finished(shop)


def test_a_branch_that_merged_the_default_branch_before_its_squash_is_finished(shop):
    branch(shop, "work", {"a": text(l2="x"), "logo": b"\0\1"})
    shop.commit({"a": text(l9="y")})
    shop.git("switch", "-q", "work")
    shop.git("merge", "-q", "--no-edit", "main")
    shop.git("switch", "-q", "main")
    squash(shop, "work")
    shop.commit({"a": "new", "logo": b"\0\2"})
    assert set(finished(shop)) == {"work"}


def test_stacked_branches_squashed_in_turn_are_finished(shop):
    branch(shop, "one", {"b": "1"}, {"c": "1"})
    branch(shop, "two", {"d": "1"}, {"e": "1"}, start="one")
    squash(shop, "one")
    squash(shop, "two")
    shop.commit({"b": "2", "d": "2"})
    assert set(finished(shop)) == {"one", "two"}


def test_a_squash_with_an_extra_file_is_finished(shop):
    branch(shop, "work", {"b": "1"})
    shop.commit({"b": "1", "changelog": "b"})
    assert "same" in finished(shop)["work"]


def test_random_histories_yield_exactly_the_landed_branches(shop):
    chance, landed = random.Random(5), set()
    for number in range(8):
        line = f"l{number * 2}"
        branch(shop, line, {"a": text(**{line: "x"})}, {"a": text(**{line: "y"}), line: "1"})
    for name in chance.sample([f"l{n * 2}" for n in range(8)], 6):
        how = chance.choice([("merge", "--no-edit", name), ("cherry-pick", f"main..{name}"), None])
        shop.git(*how) if how else squash(shop, name)
        landed.add(name)
    shop.commit({"a": "rewritten"})
    assert set(finished(shop)) == landed


def test_a_long_history_is_read_in_parts(shop, monkeypatch):
    monkeypatch.setattr(history, "_STEPS_AT_ONCE", 1)
    branch(shop, "work", {"b": "1"}, {"c": "1"})
    branch(shop, "live", {"b": "2"})
    squash(shop, "work")
    shop.commit({"b": "3"})
    assert set(finished(shop)) == {"work"}
