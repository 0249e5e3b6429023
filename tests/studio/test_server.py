import re
import signal
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest

from qq.core import files
from qq.models.scripted import envelope
from qq.observe import store
from qq.observe.spans import Context, now
from qq.observe.usage import Usage
from support.delivery import agents, deliver, prepare
from support.studio import alive, repository, start_studio, store_change, store_run
from support.world import commit, wait_for


def test_only_the_printed_link_on_loopback_is_answered(inside):
    repo = repository(inside.repo)
    run = store_run(repo, "running")
    process, client = start_studio(inside)
    link = client.base_url
    site, token = f"http://127.0.0.1:{link.port}", link.path.strip("/")
    listening = [c.laddr for c in psutil.Process(process.pid).net_connections()]
    assert listening == [("127.0.0.1", link.port)]
    cancel = f"{repo.id}/runs/{run.run_id}/cancel"
    with alive(repo, run):
        for path in ("", "static/studio.css", "runs", cancel):
            for wrong in ("", f"/{token[:-1]}", f"/{token}0", "/é"):
                assert client.get(f"{site}{wrong}/{path}").status_code == 403
        for headers in (
            {"Host": f"example.com:{link.port}"}, {"Host": "127.0.0.1"}, {"Origin": "null"},
            {"Origin": "https://example.com"}, {"Origin": f"http://127.0.0.1:{link.port + 1}"},
        ):  # fmt: skip
            assert client.get("", headers=headers).status_code == 403
            assert client.post(cancel, headers=headers).status_code == 403
        assert client.get(cancel).status_code == 405
        assert not (repo.state.run(run.run_id).root / "cancel").exists()
    page = client.get("", headers={"Origin": site})
    assert page.status_code == 200 and "set-cookie" not in page.headers
    policy = page.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "unsafe" not in policy
    assert page.headers["referrer-policy"] == "same-origin"
    process.send_signal(signal.SIGINT)
    done = inside.finish(process)
    assert done.code == 0 and token not in done.out + done.err


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGHUP])
def test_the_browser_gets_the_link_from_a_private_file_that_goes_with_the_server(world, ending):
    told = world.root / "argv"
    browser = world.program("browser", f'echo "$@" > {told}.part; mv {told}.part {told}')
    process, client = start_studio(world, "--json", env={"BROWSER": str(browser)})
    wait_for(told.exists)
    opener = Path(urlsplit(told.read_text().strip()).path)
    assert client.base_url.path.strip("/") not in told.read_text()
    assert str(client.base_url) in opener.read_text() and opener.stat().st_mode & 0o777 == 0o600
    assert client.get("").status_code == 200
    process.send_signal(ending)
    assert world.finish(process).code == 0 and not opener.exists()


def test_empty_pages_say_what_to_do_and_bad_addresses_say_what_is_wrong(inside):
    _, client = start_studio(inside, cwd=inside.home)
    for page, hint in (("", "qq demo --keep"), ("runs", "qq dispatch"), ("charts", "qq deliver")):
        assert hint in client.get(page).text
    repo = repository(inside.repo)
    run = f"{repo.id}/runs/{store_run(repo, 'blocked', worktree='/gone').run_id}"
    for address in (
        "nowhere", "0/charts", f"{repo.id}/runs/%2e%2e", f"{repo.id}/changes/..%2F..",
        f"{repo.id}/traces/0", f"{run}/logs/..%2Frun.json", "static/..%2Fserver.py",
    ):  # fmt: skip
        assert client.get(address).status_code == 404, address
    assert client.get(f"{run}?from=-1").status_code == 400
    assert client.post(f"{run}/resume", content=b"x" * 13 * files.MB).status_code == 413
    assert "waiting for an answer" in client.post(f"{run}/resume", data={"text": " "}).text
    refused = client.post(f"{run}/resume", data={"text": "Keep <this> answer"})
    assert refused.status_code == 409 and "no longer a worktree" in refused.text
    assert "Keep &lt;this&gt; answer</textarea>" in refused.text


def test_a_huge_log_opens_at_its_end_and_is_paged(inside):
    repo = repository(inside.repo)
    run = store_run(repo).run_id
    lines = "".join(f"line {n}\n" for n in range(300_000))
    files.write_atomic(repo.state.run(run).logs / "1-ci.log", lines)
    _, client = start_studio(inside)
    address = f"{repo.id}/runs/{run}/logs/1-ci.log"
    last = client.get(address).text
    assert len(last) < 250_000 and "line 299999\n" in last
    earlier = client.get(address + re.search(r'href="([^"]*)">Previous', last)[1]).text
    assert int(re.findall(r"line (\d+)", earlier)[-1]) + 1 == int(
        re.findall(r"line (\d+)", last)[0]
    )


def test_an_answer_that_could_not_be_delivered_is_refused_before_it_is_paid_for(world, gitea):
    hosted = gitea.host(prepare(world))
    agents(world, envelope("Stuck.", "blocked"))
    run = deliver(world)["runs"][0]
    del world.env["GITEA_TOKEN"]
    world.git("config", "--global", f"credential.{hosted.server.url}.helper", "")
    hosted.call("PATCH", "", private=False)
    repo = world.qq("status", "--json").result["waiting"][0]["repository"]["id"]
    refused = start_studio(world)[1].post(f"{repo}/runs/{run}/resume", data={"text": "Go on"})
    assert refused.status_code == 409 and "No token" in refused.text
    assert len(world.model.requests) == 1


def test_charts_tell_unpriced_days_and_namesakes_apart_and_total_every_repository(inside):
    repos = [repository(inside.repo), repository(inside.new_repo(inside.root / "b" / "shop"))]
    for repo, usage in zip([*repos, repos[0]], [Usage(9, cost_usd=1), Usage(9, cost_usd=2), Usage(9, unpriced_calls=1)], strict=True):  # fmt: skip
        call = Context.start().span(
            "chat", now(), now(), phase="review", actor="reviewer", status="ok", source="test",
            attributes=usage.attributes(),
        )  # fmt: skip
        store.append(repo, [call])
    page = start_studio(inside)[1].get("charts?days=7").text
    assert 'class="unpriced"' in page and "at most" not in page and "$3.00 (partial)" in page
    assert f">{repos[1].primary}</a>" in page


def test_each_check_log_names_its_commit_and_attempt_and_the_bases_result_stands_apart(inside):
    agents(prepare(inside, attempts=2), commit("a.txt"), envelope(), commit("b.txt"), envelope())
    base = inside.git("rev-parse", "--short=7", "HEAD")
    last = inside.git("rev-parse", "--short=7", deliver(inside)["branch"])
    page = start_studio(inside)[1].get(f"{repository(inside.repo).id}/changes/T-1").text
    named = re.findall(r'</code></a> <span class="muted">(\w{7}), (.*?)</span>', page)
    assert [when for _, when in named] == ["attempt 1", "attempt 2"] and named[1][0] == last
    assert f"on {last}; it failed on the base, {base}" in page


def test_an_abandoned_change_says_so_and_a_run_with_no_worktree_offers_no_resume(inside):
    repo = repository(inside.repo)
    store_change(repo, "T-1", "retired", "succeeded")
    run = store_run(repo, "failed", worktree="/gone")
    client = start_studio(inside)[1]
    assert "abandoned" in client.get(f"{repo.id}/changes/T-1").text
    page = client.get(f"{repo.id}/runs/{run.run_id}").text
    assert "/gone is no longer a worktree" in page and "<textarea" not in page
