import re

from support.backlog import backlog, write_task


def test_ideas_go_verbatim_and_dated_into_one_document(world):
    texts = ["- $(id) `x` a\\nb $&", "    indented\n\n\n\n---\n" + "long é " * 30_000]
    both = [world.start("idea", "--", texts[0]), world.start("idea", "-", cwd=world.worktree())]
    assert [world.finish(both[1], texts[1]).code, world.finish(both[0]).code] == [0, 0]
    [path] = (world.repo / "backlog/docs").iterdir()
    entries = re.split(r"\n## \d{4}-\d\d-\d\d \d\d:\d\d\n\n", path.read_text())[1:]
    assert sorted(entries) == sorted(f"{text}\n" for text in texts)
    assert "Ideas" in backlog(world, "doc", "list", "--plain")


def test_the_existing_document_is_kept_and_a_second_is_named(world):
    write_task(world, "T-1", "Cart")
    before = "---\nid: doc-4\ntitle: ideas\nowner: sam\n---\nOlder"
    path = world.write("backlog/docs/plans/doc-4 - Someday.md", before)
    assert world.qq("idea", "Gift", "cards", "--json").result == {"path": str(path)}
    assert re.search(r"owner: sam\n.*Older\n\n## .*\n\nGift cards\n$", path.read_text(), re.S)
    world.write("backlog/docs/doc-5 - Ideas.md", before)
    refused = world.qq("idea", "More")
    assert refused.code == 2 and "doc-5 - Ideas.md and " in refused.err


def test_a_new_document_takes_the_next_id_and_an_empty_idea_is_refused(world):
    world.write("backlog/docs/doc-7 - Guide.md", "---\nid: doc-7\ntitle: Guide\n---\n")
    assert world.qq("idea", "Gift cards").out == "Added to backlog/docs/doc-8 - Ideas.md\n"
    assert "empty" in world.qq("idea", " ").err
