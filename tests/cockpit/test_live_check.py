"""`qq doctor --live`"""

from fakes.provider import Provider, events
from qq.models.scripted import Reply, bash
from support.agents import PRICE, offer


def test_each_model_is_called_once_and_a_failure_has_its_cause_and_remedy(world):
    models = [{"id": name, "cost": PRICE} for name in ("busy", "locked")]
    offer(world, "mine", "openai-completions", world.model.url, "", models=models)
    world.configure(roles={"implementer": {"model": ["mine/busy", "mine/locked"]}})
    replies = {"model": Reply("OK"), "busy": bash("true"), "locked": Reply("Bad key", status=401)}
    world.model.script = lambda request: replies[request.body["model"]]

    done = world.qq("doctor", "--live", "--json")
    live = {c["detail"].split()[0]: c for c in done.result["checks"] if c["name"] == "live"}
    states = {model: check["state"] for model, check in live.items()}
    assert states == {"scripted/model": "ok", "mine/busy": "ok", "mine/locked": "failed"}, live
    assert "401 Bad key. Check the key" in live["mine/locked"]["fix"] and done.code == 1
    assert sorted(request.body["model"] for request in world.model.requests) == sorted(replies)
    assert not list(world.state.glob("repos/shop-*/runs/*"))


def test_a_failure_in_the_middle_of_a_reply_is_named_and_not_the_checks_own_budget(world):
    used = {"choices": [], "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    broken = events(used, {"error": {"message": "Overloaded, says the gateway"}})
    with Provider(lambda _: broken) as provider:
        settings = world.pi / "models.json"
        settings.write_text(settings.read_text().replace(world.model.url, provider.origin))
        checks = world.qq("doctor", "--live", "--json").result["checks"]
    [live] = [check for check in checks if check["name"] == "live"]
    assert live["state"] == "failed" and "says the gateway" in live["fix"], live
