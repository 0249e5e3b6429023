"""Merging Changes in order, and the search for those that break each other."""

import math
import random
from types import SimpleNamespace

import pytest

from qq.core.errors import QQError
from qq.core.git import repository
from qq.delivery.batch import together
from qq.delivery.batch.conflicts import Member, Pile

LINES = "".join(f"{n}\n" for n in range(20))


def test_only_changes_that_git_cannot_merge_conflict(inside):
    pile = Pile(repository.locate()[0].git, [inside.commit({"a.txt": LINES, "lib/x.txt": "x"})])
    edits = {
        "top": {"a.txt": f"top\n{LINES}"},
        "bottom": {"a.txt": f"{LINES}bottom\n", "lib/y.txt": "y"},
        "top-too": {"a.txt": f"too\n{LINES}", "lib/z.txt": "z"},
        "file": {"größe": "x"},
        "folder": {"größe/x": "x"},
    }
    for name, files in edits.items():
        inside.git("checkout", "-qb", f"qq/{name}", "main")
        pile.add(Member(name, name, inside.commit(files)))
    pile.add(Member("child", "child", inside.commit({"child": "x"}), stacked_on=("folder",)))
    assert [(c.tasks, c.files) for c in pile.conflicts] == [
        (("top", "top-too"), ["a.txt"]),
        (("file", "folder"), ["größe"]),
    ]
    assert [member.task for member in pile.members] == ["top", "bottom", "file"]


class SetPile(Pile):
    """Its commits are sets of Tasks, so that many piles cost no git."""

    unmergeable = ()

    def merged(self, size, member):
        return None if self._clashing(size, member) else self.commits[size] | {member.task}

    def _clashing(self, size, member):
        return ["file" for pair in self.unmergeable if pair <= self.commits[size] | {member.task}]


RED = SimpleNamespace(title="test", log="test.log", excerpt=lambda limit: "2 != 3")


def search(size, bad_sets, unmergeable=(), mended_by=None):
    pile = SetPile(None, [frozenset({"main"})])
    pile.unmergeable = unmergeable
    for number in range(size):
        pile.add(Member(number, "", ""))
    runs = set()

    def red_checks(commit):
        runs.add(commit)
        return [RED] if mended_by not in commit and any(bad <= commit for bad in bad_sets) else []

    together.leave_out_red(pile, red_checks)
    return pile, len(runs)


@pytest.mark.parametrize("seed", range(40))
def test_what_is_left_is_green_and_each_clash_costs_two_bisections(seed):
    chance = random.Random(seed)
    size = chance.randint(together.SHORT_ORDER + 1, 200)
    pairs = [set(chance.sample(range(size), 2)) for _ in range(chance.randint(0, 3))]
    pile, runs = search(size, pairs)
    kept = {member.task for member in pile.members}
    assert not any(pair <= kept for pair in pairs)
    assert all(set(conflict.tasks) in pairs for conflict in pile.conflicts)
    assert len(kept) + len(pile.conflicts) == size
    assert runs <= 1 + len(pile.conflicts) * (2 * math.ceil(math.log2(size)) + 2)


@pytest.mark.parametrize("seed", range(40))
def test_a_change_is_left_out_only_for_one_that_stays(seed):
    chance = random.Random(seed)
    size = chance.randint(3, 2 * together.SHORT_ORDER)
    pairs = [set(chance.sample(range(size), 2)) for _ in range(8)]
    pile, _ = search(size, pairs[:4], unmergeable=pairs[4:])
    kept = {member.task for member in pile.members}
    assert not any(pair <= kept for pair in pairs)
    assert sorted([*kept, *(conflict.tasks[1] for conflict in pile.conflicts)]) == [*range(size)]
    for conflict in pile.conflicts:
        assert conflict.tasks[0] in kept and set(conflict.tasks) in pairs
        assert conflict.files or (conflict.log, conflict.output) == ("test.log", "2 != 3")


def test_a_change_gets_its_place_back_when_the_one_in_its_way_is_dropped():
    pile, _ = search(3, [{0, 1}], unmergeable=[{1, 2}])
    assert [member.task for member in pile.members] == [0, 2]


def test_a_short_order_has_no_red_step_that_a_later_change_would_mend():
    pile, _ = search(3, [{0, 1}], mended_by=2)
    assert [member.task for member in pile.members] == [0, 2]


def test_a_change_that_is_red_alone_and_a_red_target_blame_no_other_change():
    pile, _ = search(5, [{3}])
    assert ([member.task for member in pile.misfits], pile.conflicts) == ([3], [])
    with pytest.raises(QQError, match="fails without any of them"):
        search(5, [{"main"}])


def test_a_stack_is_merged_from_its_root_and_before_a_lone_change():
    members = [Member("lone", "", ""), Member("child", "", "", ("root",)), Member("root", "", "")]
    assert [member.task for member in together._parents_first(members)] == ["root", "lone", "child"]
