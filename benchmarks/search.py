"""`qq search`: how often it finds a paraphrase, and its time as runs add up."""

import argparse
import json
import os
import random
import sys
import time
from pathlib import Path

from harness import QQ, race, scratch_world, timed
from qq.dispatch.envelope import Envelope
from qq.dispatch.events import Event
from qq.search import cache, finding
from support.studio import repository, store_run
from support.supplies import embedding_model

LINES = Path(__file__).with_name("search_questions.txt").read_text().splitlines()
LESSONS = [line.split(" | ") for line in LINES if not line.startswith("#")]
SOURCE = Path(argparse.__file__).read_text().splitlines(keepends=True)


def recall(world, repo):
    for number, (title, text, _) in enumerate(LESSONS):
        world.write(f"backlog/docs/solutions/{number}.md", f"---\ntitle: {json.dumps(title)}\n---\n{text}")  # fmt: skip
    print(f"{len(LESSONS)} paraphrased questions")
    for name, by_meaning in (("by words", False), ("with --meaning", True)):
        first = among_five = 0
        for title, _, question in LESSONS:
            titles = [hit.title for hit in finding.search(repo, question, limit=5, by_meaning=by_meaning)]  # fmt: skip
            first += titles[:1] == [title]
            among_five += title in titles
        print(f"  {name:<16} first: {first}   among the first five: {among_five}")


def add_runs(repo, how_many, chance):
    for _ in range(how_many):
        title, text, _ = chance.choice(LESSONS)
        outputs = ["".join(SOURCE[at : at + 15]) for at in chance.sample(range(len(SOURCE)), 10)]
        events = [Event("tool_end", "bash", output) for output in outputs]
        store_run(repo, days=chance.uniform(0, 60), title=title, envelope=Envelope("complete", text), events=events)  # fmt: skip


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10_000)
    most = parser.parse_args().runs
    model, chance = embedding_model(), random.Random(0)
    with scratch_world() as world:
        os.environ |= world.env | {"QQ_SEARCH_MODEL": model}
        here, repo = {"cwd": world.repo, "env": world.env}, repository(world.repo)
        recall(world, repo)
        stored = 0
        for runs in (most // 10, most):
            add_runs(repo, runs - stored, chance)
            stored = runs
            time.sleep(2)  # until then, a run is read again at each search
            cache.path_for(repo).unlink()
            took = timed([QQ, "search", "parser"], **here)()
            print(f"Building for {runs:,} runs: {took:.1f} s, {1000 * took / runs:.2f} ms a run")
        contenders = {
            'python -c "import typer"': timed([sys.executable, "-c", "import typer"], **here),
            "a common word": timed([QQ, "search", "self"], **here),
            "a question": timed([QQ, "search", LESSONS[0][2]], **here),
            "no match": timed([QQ, "search", "zebra"], **here),
        }
        race(f"{most:,} runs", contenders, 11)


if __name__ == "__main__":
    main()
