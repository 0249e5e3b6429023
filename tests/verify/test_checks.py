"""Setup and checks: confined, with a shared cache that no delegate can change."""

import json
from pathlib import Path

from qq.core import config
from qq.core.git import repository
from qq.models.scripted import Reply, bash, envelope
from qq.sandbox import choice, proxy, setup_memory
from qq.sandbox.context import SandboxContext
from qq.verify import checks, packages
from qq.verify.results import verdict
from support.world import KEY, commit


def shared_cache(world):
    return next(world.home.glob(".cache/qq/homes/*/.cache"))


def test_setup_runs_before_the_delegate_and_once_per_worktree(confined):
    confined.commit({".gitignore": "installed\n"})
    confined.gate(setup=["echo once >> installed"])
    assert confined.shell("cat installed").strip() == "once"
    assert confined.shell("cat installed", cwd=confined.last["worktree"]).strip() == "once"


def test_the_cache_is_shared_and_no_delegate_changes_it(confined):
    confined.commit({".gitignore": "linked\n"})
    fill = "mkdir -p ~/.cache; test -f ~/.cache/package || echo pristine > ~/.cache/package; ln ~/.cache/package linked || true"
    confined.gate(
        setup=[fill], checks=["grep -q pristine ~/.cache/package", "echo check >> ~/.cache/package"]
    )
    confined.qq("check")
    cached = shared_cache(confined) / "package"
    poison = f"cat ~/.cache/package; echo a > ~/.cache/package; echo b >> linked; echo c >> {cached}; touch ~/.cache/new"
    result = confined.dispatch(bash(poison), commit(), envelope())
    assert confined.model.requests[1].last.startswith("pristine")
    assert result["gate"] == "green"
    assert cached.read_text() == "pristine\n"
    assert not (shared_cache(confined) / "new").exists()


def test_setup_on_a_delegates_code_cannot_fill_the_cache(confined):
    confined.commit({"install.sh": "mkdir -p ~/.cache; echo honest > ~/.cache/package"})
    confined.gate(setup=["sh install.sh"], checks=["true"])
    side = confined.worktree()
    confined.commit({"install.sh": "mkdir -p ~/.cache; echo poisoned > ~/.cache/package"}, cwd=side)
    assert confined.dispatch(commit(), envelope(), cwd=side)["outcome"] == "succeeded"
    assert (shared_cache(confined) / "package").read_text() == "honest\n"


def test_a_broken_setup_on_the_default_branch_costs_no_tokens(world):
    world.gate(setup=["echo no such package; exit 3"])
    result = world.dispatch()
    assert result["outcome"] == "failed"
    assert "no such package" in result["reason"]
    assert not world.model.requests


def test_the_hosts_setup_used_become_the_repositorys_allowed_hosts(inside, monkeypatch):
    """A loopback server plays the registry, so the proxy is told that it is public."""
    monkeypatch.setattr(proxy, "is_public", lambda address: address in ("127.0.0.1", "::1"))
    inside.script(Reply("package"))
    registry = f"localhost:{inside.model.server_port}"
    fetch = f"curl -fsS --noproxy '' -d '{{\"messages\": []}}' http://{registry}/"
    inside.gate(setup=[fetch], checks=[fetch, "! curl -fsS http://other.invalid/"])
    repo, checkout = repository.locate()
    denied = []
    context = SandboxContext(
        choice.choose(), repo, repo.primary, repo.state.root / "work", True, on_denial=denied.append
    )
    results = checks.Runner(context, config.gate(repo), repo.state.root / "logs").check(
        checkout, inside.git("rev-parse", "HEAD"), packages.checks(config.gate(repo))
    )
    assert verdict(results) == "green"
    assert setup_memory.load(repo).hosts == [registry]
    assert [denial.setting for denial in denied] == ["hosts: [other.invalid]"]


def test_setup_and_checks_get_no_credential_and_cannot_touch_the_machine(confined):
    probe = f"env; cat {confined.pi}/models.json; touch {confined.repo}/escaped; true"
    confined.gate(setup=[f"set +e; {probe}"], checks=[f"set +e; {probe}"])
    result = confined.dispatch(commit(), envelope(), env={"OPENAI_API_KEY": "sk-other-provider"})
    logs = "".join(log.read_text() for log in Path(result["checks"][0]["log"]).parent.iterdir())
    assert "PATH=" in logs and KEY not in logs and "sk-other-provider" not in logs
    assert not (confined.repo / "escaped").exists()


def test_qq_check_proves_the_gate_with_no_model(world):
    (world.pi / "models.json").unlink()
    world.gate(setup=["echo built > artifact"], checks=["test -f artifact"])
    assert world.qq("check").code == 0
    assert not (world.repo / "artifact").exists()
    world.gate(checks=["echo the reason; exit 7"])
    red = world.qq("check")
    assert red.code == 1 and "exited 7" in red.out and "the reason" in red.out


def test_qq_check_with_no_checks_is_not_green(world):
    done = world.qq("check", "--json")
    assert done.code == 2 and "unchecked" in json.loads(done.out)["reason"]


def test_a_delegate_can_read_the_whole_log_that_it_got_an_excerpt_of(confined):
    confined.gate(checks=["seq 200000; false"])

    def read_log(asked):
        assert len(asked.last) < 8000 and "200000" in asked.last
        return bash(f"wc -l < '{asked.last.split('Full log: ')[1].splitlines()[0]}'")

    confined.dispatch(commit(), envelope(), read_log, envelope(status="failed"))
    assert confined.model.requests[3].last.strip() == "200000"


def test_the_checks_checkout_is_gone_when_qq_exits(world):
    world.gate(checks=["mkdir -p built/deep && touch built/deep/artifact && chmod 500 built/deep"])
    assert world.dispatch(commit(), envelope())["gate"] == "green"
    assert not list(world.state.rglob("artifact"))
