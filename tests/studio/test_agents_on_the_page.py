"""Each real agent's transcript, and a wait for CI on real Gitea, as the page shows them."""

import html
import re

import pytest

from qq.models.scripted import bash, envelope
from support.agents import use
from support.delivery import ci, deliver, prepare
from support.studio import repository, start_studio
from support.world import need


@pytest.mark.parametrize("agent", ["codex", "claude", "opencode"])
def test_an_output_stands_under_its_command_and_is_found_by_search(inside, agent):
    need("bwrap")
    use(inside, agent)
    run = inside.dispatch(bash("echo an$((1 + 1))swer"), envelope("Seen."), role="researcher")
    client = start_studio(inside)[1]
    page = client.get(f"{repository(inside.repo).id}/runs/{run['run_id']}").text
    rows = re.findall(r'data-(?:call|answers)="([^"]+)">(.*?)</li>', html.unescape(page), re.S)
    (call, command), (answers, output) = rows[:2]
    assert call == answers and "1 + 1" in command and "an2swer" in output
    assert "<mark>an2swer</mark>" in client.get("runs?q=AN2SWER").text


def test_a_trace_shows_the_wait_for_ci_and_the_change_names_the_commit_that_ci_saw(inside, gitea):
    hosted = gitea.host(prepare(inside, ci_grace="3s"))
    result = deliver(inside, on=ci(hosted, "success"))
    client, repo = start_studio(inside)[1], repository(inside.repo).id
    trace = client.get(f"{repo}/traces/{result['trace_id']}").text
    assert "wait_for_ci" in trace and "test -f feature.txt" in trace
    assert float(re.search(r'class="waiting" x="[^"]*" width="([\d.]+)%', trace)[1]) > 0
    change = client.get(f"{repo}/changes/T-1").text
    assert f'CI <span class="muted">{result["commit"][:7]}, attempt 1' in change
