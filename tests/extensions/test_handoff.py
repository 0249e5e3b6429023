from support.backlog import write_task
from support.pi import operator_pi
from support.tmux import tmux  # noqa: F401


def test_a_refusal_is_shown_and_after_a_handoff_the_old_agent_is_told(world, tmux):  # noqa: F811
    write_task(world, "T-1", "Add a feature", plan="Write feature.txt.")
    world.commit({})
    with operator_pi(world, env=tmux.env()) as pi:

        def complaint(line):
            pi.send("prompt", message=line)
            return pi.until("extension_ui_request", method="notify")["message"]

        assert complaint("/handoff") == "Usage: /handoff TASK"
        assert "Rail 'checkout'" in complaint("/handoff T-1")
        assert world.qq("change", "start", "T-1").code == 0
        assert world.qq("home", env=tmux.env()).code == 0
        trace = pi.use("bash", command="echo $QQ_TRACE_ID")["text"].strip()
        pi.ask("prompt", message="/handoff T-1")
        pi.use("bash", command="true")
        assert any("no longer accountable for T-1" in text for text in pi.heard())
    assert any("Write feature.txt." in request.last for request in world.model.requests)
    assert [s["trace_id"] for s in world.spans() if s["name"] == "handoff"] == [trace]
