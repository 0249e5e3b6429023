"""The page in real Chromium."""

import re
from datetime import timedelta

import httpx
import pytest
from playwright.sync_api import expect, sync_playwright

from qq.core import files
from qq.core.errors import Outcome
from qq.delivery import changes
from qq.dispatch import runs
from qq.dispatch.envelope import Envelope, Finding
from qq.dispatch.events import Event
from qq.forges.base import PullRequest
from qq.models.scripted import Reply, bash, envelope
from qq.observe import store
from qq.observe.usage import Usage
from qq.sandbox.records import Denial
from support.chromium import QUIET
from support.delivery import agents, deliver, prepare, prompts
from support.studio import add_events, alive, repository, start_studio, store_change, store_run
from support.world import commit, need, sleeper, survivors, wait_for

MARKUP = '"><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}'


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        expect.set_options(timeout=90_000)
        yield playwright.chromium.launch(executable_path=need("chromium"), args=QUIET)


@pytest.fixture
def page(browser, inside):
    """On the board. Any script error, policy violation or request to elsewhere fails the test."""
    server, client = start_studio(inside)
    made, faults = browser.new_page(), []
    made.server, made.home = server, str(client.base_url)
    made.set_default_timeout(90_000)
    made.on("pageerror", faults.append)
    made.on("console", lambda said: "Content Security" in said.text and faults.append(said.text))
    made.on("request", lambda sent: sent.url.startswith(made.home) or faults.append(sent.url))
    made.goto(made.home)
    yield made
    made.close()
    assert faults == []


def test_the_board_follows_every_repository_and_keeps_the_keyboards_place(inside, page):
    repo, other = repository(inside.repo), repository(inside.new_repo(inside.root / "other"))
    store_change(repo, "T-1", "reviewing", "paused")
    card = page.get_by_label("Paused").get_by_role("link")
    card.focus()
    store_change(other, "T-2", "ready", "succeeded")
    expect(page.get_by_label("To merge")).to_contain_text("other · T-2")
    expect(page).to_have_title(re.compile(r"^\(2\)"))
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Work on T-1")
    page.server.terminate()
    expect(page.get_by_role("alert")).to_be_visible()


def test_a_transcript_follows_its_run_and_is_found_by_search(inside, page):
    repo = repository(inside.repo)
    with alive(repo, run := store_run(repo, "running", events=[Event("step", text="begun")])):
        page.get_by_role("link", name="Add a feature").click()
        for text in ("first words", "filler\n" * 20 + "the Needle"):
            add_events(repo, run, Event("tool_end", "bash", text))
            expect(page.locator(".transcript")).to_contain_text(text)
    expect(page.locator("#standing")).to_contain_text("failed")
    assert page.locator(".transcript li").count() == 3
    page.keyboard.press("/")
    page.keyboard.type("needle\n")
    page.locator("mark").click()
    expect(page.locator("pre mark:target")).to_have_text("Needle")
    expect(page.locator("pre mark:target")).to_be_in_viewport()


def test_an_answer_resumes_a_real_run_and_its_delivery_which_outlive_the_page(inside, page):
    asks = envelope("Stuck.", "blocked", openQuestions=["Which name?"])
    agents(prepare(inside), asks, bash("until [ -e go ]; do sleep 0.1; done; rm go"), commit(), envelope())  # fmt: skip
    blocked = deliver(inside)
    page.get_by_role("link", name="Answer").click()
    expect(page.locator(".question")).to_contain_text("Which name?")
    expect(page.locator("#answer")).to_contain_text("the delivery of T-1 goes on")
    page.get_by_label("Your answer").fill("--größe & $(id)\nplease")
    page.get_by_role("button", name="Resume").click()
    expect(page.locator(".transcript")).to_contain_text("until [ -e go ]")
    assert "--größe & $(id)\nplease" in inside.model.requests[1].last
    page.server.terminate()
    page.server.wait()
    inside.write(f"{blocked['worktree']}/go", "")
    wait_for(lambda: inside.qq("change", "status", "T-1", "--json").result["stage"] == "ready")


def test_cancel_stops_a_real_run(inside, page):
    inside.script(bash(sleep := sleeper()))
    process = inside.start("dispatch", "researcher", "Take your time", "--json")
    wait_for(lambda: survivors(sleep))
    page.get_by_role("link", name="Take your time").click()
    page.get_by_role("button", name="Cancel run").click()
    expect(page.locator("#standing")).to_contain_text("canceled")
    assert inside.finish(process).code == 130 and not survivors(sleep)


def test_a_delivery_is_followed_steered_and_canceled(inside, page):
    agents(prepare(inside), bash("until [ -e go ]; do sleep 0.1; done"), bash(sleep := sleeper()))
    process = inside.start("deliver", "T-1", "--json")
    page.get_by_role("link", name="Follow the implementer").click()
    expect(page.locator(".transcript")).to_contain_text("until [ -e go ]")
    page.get_by_text("Steer it").click()
    page.get_by_label("A message that it gets").fill("Mind the cents")
    page.get_by_role("button", name="Send").click(no_wait_after=True)
    wait_for(lambda: "Mind the cents" in httpx.get(page.url, trust_env=False, timeout=90).text)
    [worktree] = inside.state.glob("repos/*/worktrees/*/.git")
    inside.write(worktree.with_name("go"), "")
    wait_for(lambda: survivors(sleep))
    assert "Mind the cents" in prompts(inside)[-1]
    expect(page.get_by_label("A message that it gets")).to_have_value("")
    expect(page.locator(".transcript")).to_contain_text("the operator says: Mind the cents")
    page.get_by_role("link", name="Board").click()
    page.get_by_role("button", name="Cancel delivery").click()
    expect(page.locator("#standing .badge").first).to_have_text("canceled")
    assert inside.finish(process).code == 130 and not survivors(sleep)


def test_every_page_shows_markup_as_text_and_fits_a_phone_in_light_and_dark(inside, page):
    repo, text = repository(inside.repo), f"{MARKUP}\u202e{'w' * 200}"
    base = inside.git("rev-parse", "HEAD")
    inside.git("checkout", "-qb", "qq/t-1")
    head = inside.commit({"<b>.html": text, "plain": text})
    said = Envelope("blocked", text, open_questions=[text], findings=[Finding("blocking", text)])
    run = store_run(
        repo, "blocked", title=text, task="T-1", envelope=said, denials=[Denial(text, text)],
        events=[Event("model", text=text), Event("envelope", data=[text])], base=base, head=head,
        artifacts=[f"/{text}"],
    )  # fmt: skip
    pull = PullRequest(1, "javascript:alert(1)", "open", "qq/t-1", head)
    more = {"title": text, "pull_request": pull}
    store_change(repo, "T-1", "ready", "blocked", run, run, **more)
    files.write_atomic(repo.state.run(run.run_id).logs / "1-ci.log", text)
    call = run.progress.trace.span(
        "chat", run.progress.started, run.progress.started + timedelta(seconds=90), phase="review", actor="reviewer",
        status="ok", source="test", attributes={"gen_ai.request.model": text} | Usage(9, cost_usd=1.25).attributes(),
    )  # fmt: skip
    store.append(repo, [call])
    at_run = f"{repo.id}/runs/{run.run_id}"
    pages = {
        "": "1 thing needs you", "runs?q=onerror": "T-1", at_run: "Your answer",
        f"{repo.id}/changes/T-1": "<b>.html", f"{at_run}/logs/1-ci.log": "A job in CI",
        f"{repo.id}/traces/{call.trace_id}": "1m30s", "charts": "the highest is $1.25",
    }  # fmt: skip
    page.set_viewport_size({"width": 360, "height": 700})
    for address, expected in pages.items():
        page.goto(page.home + address)
        shown = page.locator("main").text_content()
        assert expected in shown and MARKUP in shown and "\u202e" not in shown, address
        assert page.locator("main :is(img, script, [href^=javascript])").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address
    light = page.evaluate(background := "getComputedStyle(document.body).backgroundColor")
    page.emulate_media(color_scheme="dark")
    assert page.evaluate(background) != light


def test_the_morning_puts_questions_and_failures_before_any_number_of_ready_rows(inside, page):
    repo = repository(inside.repo)
    for number in range(9):
        store_change(repo, f"T-{number}", "ready", "succeeded")
    store_change(repo, "T-20", "implementing", "exhausted")
    asks = store_run(repo, "blocked", question="Which name?")
    expect(page.locator("#board h2").first).to_contain_text("Needs an answer")
    assert [text.split()[0] for text in page.locator("#board h2").all_inner_texts()][:3] == ["Needs", "Failed", "To"]  # fmt: skip
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    row = page.get_by_label("Failed").locator("li")
    row.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == f"cd {inside.repo} && qq deliver T-20"

    row.locator(".command").select_text()
    asks.progress.outcome = Outcome.CANCELED
    runs.save(repo, asks)
    expect(page.locator("#board")).not_to_contain_text("Which name?")
    assert "qq deliver T-20" in page.evaluate("getSelection().toString()")


def test_a_draft_is_not_sent_as_the_answer_to_a_later_question(inside, page):
    repo = repository(inside.repo)
    run = store_run(repo, "blocked", question="Which name?")
    page.get_by_role("link", name="Answer").click()
    page.get_by_label("Your answer").fill("Call it total")
    store_run(repo, "blocked", question="Delete the old table?", run_id=run.run_id, turns=2)
    expect(page.locator("main")).to_contain_text("Delete the old table?")
    page.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("alert")).to_contain_text("has gone on")
    expect(page.get_by_label("Your answer")).to_have_value("Call it total")
    assert not inside.model.requests


def test_outputs_stand_under_their_commands_and_a_stopped_run_keeps_its_output_so_far(inside, page):
    slow = ("bash", {"command": "until [ -e go ]; do sleep 0.1; done; echo 41"})
    edit = ("edit", {"path": "README.md", "edits": [{"oldText": "Shop", "newText": "Store"}]})
    hangs = bash(f"echo so-$((1 + 1))-far; {sleeper()}")
    inside.script(Reply(calls=[slow, ("bash", {"command": "echo 7"})]), Reply(calls=[edit]), hangs)
    tree = inside.worktree()
    process = inside.start("dispatch", "implementer", "Two at once", "--json", cwd=tree)
    page.get_by_role("link", name="Two at once").click()
    expect(page.locator(".transcript .tool_end")).to_contain_text("7")
    inside.write(tree / "go", "")
    expect(page.locator("#ending")).to_contain_text("so-2-far")
    page.get_by_role("button", name="Cancel run").click()
    assert inside.finish(process).code == 130
    expect(page.locator("#ending")).to_contain_text(re.compile("so-2-far.*canceled", re.S))
    shown = page.locator(".transcript :is(.tool_start, .tool_end) pre").all_inner_texts()
    assert [text.split()[-1] for text in shown[:4]] == ["41", "41", "7", "7"]
    expect(page.locator(".transcript .added")).to_have_text("+Store")
    expect(page.locator(".claims")).to_contain_text(f"cd {tree} && git status")
    page.get_by_role("link", name="Trace").click()
    expect(page.locator(".waterfall li", has_text="echo 7").get_by_role("link")).to_have_count(1)


def test_a_change_is_delivered_again_commented_on_and_landed_from_its_page(inside, page):
    prepare(inside, attempts=1)
    fix = bash("printf 'done\\r\\n' > feature.txt; echo 1 > a.lock; git add -A; git commit -qm Fix")
    agents(inside, commit("other.txt"), envelope(), fix, envelope(), commit("note.txt"), envelope())
    result = deliver(inside)
    page.get_by_label("Failed").get_by_role("link").click()
    logs = page.locator("section", has_text="Check logs").locator("li")
    expect(logs).to_have_text([re.compile(r"failed test -f feature.txt \w{7}, attempt 1")])
    page.get_by_role("button", name="Deliver again").click()
    expect(page.locator("#standing .badge").first).to_have_text("ready")
    expect(page.locator("#criteria")).to_contain_text("feature.txt exists")
    expect(page.locator(".file", has_text="a.lock")).not_to_have_attribute("open", "")
    page.locator(".crlf button").click()
    page.get_by_label("Comment", exact=True).fill("Add a note")
    page.get_by_role("button", name="Send").click()
    expect(page.locator("#diff")).to_contain_text("note.txt")
    expect(page.locator("#standing .badge").first).to_have_text("ready")
    assert re.search(r"on feature.txt:1, as of \w+:\s+Add a note", prompts(inside)[-1])
    wait_for(lambda: not changes.is_locked(repository(inside.repo), "T-1"))
    inside.git("merge", result["branch"])
    page.get_by_role("button", name="Land").click()
    expect(page.locator("#standing .badge").first).to_have_text("landed")
    inside.qq("change", "retire", "T-1")
    expect(page.locator("#standing .badge").first).to_have_text("retired")
    shown = page.locator("main").text_content()
    assert "note.txt" in shown and "not been reviewed" not in shown and "abandoned" not in shown
