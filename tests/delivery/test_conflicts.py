from qq.core.git import repository
from qq.delivery.batch import conflicts
from qq.delivery.change import Change
from qq.observe.spans import now

LINES = "".join(f"{n}\n" for n in range(20))


def test_only_changes_that_git_cannot_merge_conflict(inside):
    inside.commit({"a.txt": LINES, "lib/x.txt": "x"})
    edits = {
        "top": {"a.txt": f"top\n{LINES}"},
        "bottom": {"a.txt": f"{LINES}bottom\n", "lib/y.txt": "y"},
        "top-too": {"a.txt": f"too\n{LINES}", "lib/z.txt": "z"},
        "file": {"größe": "x"},
        "folder": {"größe/x": "x"},
    }
    found = []
    for name, files in edits.items():
        inside.git("checkout", "-qb", f"qq/{name}", "main")
        inside.commit(files)
    for name in (*edits, "deleted"):
        found.append(Change(task=name, title="", branch=f"qq/{name}", worktree="", base="", started=now()))  # fmt: skip
    assert [(c.tasks, c.files) for c in conflicts.among(repository.locate()[0], found)] == [
        (("top", "top-too"), ["a.txt"]),
        (("file", "folder"), ["größe"]),
    ]
