"""`qq runs steer`"""

import pytest

from qq.models.scripted import bash, envelope
from support.agents import AGENTS, use
from support.world import need, wait_for

MESSAGE = "/Use the `v2` endpoint, $HOME and all ✓"


def steer_during(world, reply):
    """Sends the message while the model thinks about `reply`. Returns the run's result."""
    steers = []

    def script(request):
        if any(MESSAGE in text for text in request.texts("user")):
            return envelope("Used v2.")
        if steers:
            return bash("sleep 1")
        [run] = world.state.glob("repos/*/runs/*")
        steers.append(world.start("runs", "steer", run.name[-4:], MESSAGE, "--json"))
        wait_for(lambda: list(run.glob("steering/[0-9]*.md")))
        return reply

    world.model.script = script
    result = world.dispatch(role="researcher")
    assert world.finish(steers[0]).result["outcome"] == "succeeded"
    assert result["envelope"]["summary"] == "Used v2.", result
    said = world.model.requests[-1].texts("user")
    assert "".join(said).count(MESSAGE) == 1 and "Add a feature" in said[0]
    return result


def test_pi_takes_a_message_within_its_turn(confined):
    assert steer_during(confined, bash("echo looked"))["turns"] == 1
    assert "looked" in confined.model.requests[-1].texts("tool")[0]
    assert f"the operator says: {MESSAGE}" in confined.qq("runs", "log").out


@pytest.mark.parametrize("agent", AGENTS[1:])
def test_another_agent_is_stopped_after_its_command_and_resumed(world, agent):
    if agent == "opencode":
        need("bwrap")
    assert steer_during(use(world, agent), bash("echo looked"))["turns"] == 2


@pytest.mark.parametrize("agent", ["pi", "claude"])
def test_an_envelope_written_before_the_message_is_not_the_last_word(world, agent):
    steer_during(use(world, agent), envelope("Used v1."))


def test_a_run_that_has_ended_keeps_no_message(world):
    run_id = world.dispatch(role="researcher")["run_id"]
    late = world.qq("runs", "steer", run_id, "Wait")
    assert late.code == 1 and f"qq runs resume {run_id}" in late.err
    assert not list(world.state.glob("repos/*/runs/*/steering/*"))
    assert "empty" in world.qq("runs", "steer", run_id, " ").err
