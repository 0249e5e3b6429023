import pytest

from support.backlog import write_task
from support.studio import repository, store_change


@pytest.mark.parametrize("spelled", ["7", "t-007"])
def test_a_task_is_named_as_in_every_other_command(world, spelled):
    write_task(world, "T-7", "Add a feature")
    for action, *flags in [["start"], ["status"], ["retire", "--unmerged"]]:
        done = world.qq("change", action, spelled, *flags, "--json")
        assert (done.code, done.result["task"]) == (0, "T-7"), done
    assert done.result["stage"] == "retired"


def test_starting_a_stopped_change_again_does_not_advise_a_merge(inside):
    write_task(inside, "T-7", "Add a feature")
    made = inside.qq("change", "start", "T-7", "--json").result
    place = {key: made[key] for key in ("branch", "worktree")}
    store_change(repository(inside.repo), "T-7", "reviewing", "paused", **place)
    again = inside.qq("change", "start", "T-7", "--json").result
    assert (again["outcome"], again["next"]) == ("succeeded", "qq deliver T-7")
