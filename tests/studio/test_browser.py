"""The page in real Chromium."""

import re
from datetime import timedelta

import pytest
from playwright.sync_api import expect, sync_playwright

from qq.core import files
from qq.dispatch.envelope import Envelope, Finding
from qq.dispatch.events import Event
from qq.forges.base import PullRequest
from qq.models.scripted import bash, envelope
from qq.observe import store
from qq.observe.usage import Usage
from qq.sandbox.records import Denial
from support.delivery import agents, deliver, prepare
from support.studio import add_events, alive, repository, start_studio, store_change, store_run
from support.world import commit, need, sleeper, survivors, wait_for

# Even with background networking off, Chromium calls its maker's hosts.
LOOPBACK_ONLY = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", *LOOPBACK_ONLY]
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
    card = page.get_by_label("Reviewing").get_by_role("link")
    card.focus()
    store_change(other, "T-2", "ready", "succeeded")
    expect(page.get_by_label("Ready")).to_contain_text("other · T-2")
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
    expect(page.locator(".question")).to_contain_text("the delivery of T-1 goes on")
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


def test_every_page_shows_markup_as_text_and_fits_a_phone_in_light_and_dark(inside, page):
    repo, text = repository(inside.repo), f"{MARKUP}\u202e{'w' * 200}"
    base = inside.git("rev-parse", "HEAD")
    inside.git("checkout", "-qb", "qq/t-1")
    head = inside.commit({"<b>.html": text, "plain": text})
    said = Envelope("blocked", text, open_questions=[text], findings=[Finding("blocking", text)])
    run = store_run(
        repo, "blocked", title=text, task="T-1", envelope=said, denials=[Denial(text, text)],
        events=[Event("model", text=text), Event("envelope", data=[text])], base=base, head=head,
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
        f"{repo.id}/traces/{call.trace_id}": "1m30s", "charts": "at most $1.25",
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
