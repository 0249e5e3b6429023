from support.pi import operator_pi

EDIT = [{"oldText": "kept", "newText": "lost"}]


def turned_back(got):
    return got["failed"] and "Backlog CLI" in got["text"]


def test_the_backlog_is_guarded_however_its_path_is_spelled(world):
    repo = world.new_repo(world.home / "op\u2019s shop")
    task = world.write(repo / "backlog/tasks/t-1.md", "kept")
    (here := repo / "src").mkdir()
    (here / "folder").symlink_to("../backlog")
    (here / "file").symlink_to(task)
    (here / "dangling").symlink_to("../backlog/tasks/new.md")
    (world.root / "alias").symlink_to(repo)
    spellings = [
        str(task), "../backlog/tasks/t-1.md", "./x/../..//backlog/./tasks/t-1.md", task.as_uri(),
        f"~/{repo.name}/backlog/tasks/t-1.md", "folder/tasks/t-1.md", "file", "dangling",
        "folder/new/deep.md", f"{world.root}/alias/backlog/tasks/t-1.md",
    ]  # fmt: skip
    with operator_pi(world, cwd=here) as pi:
        for path in spellings:
            assert turned_back(pi.use("write", path=path, content="lost")), path
        for path in ("file", str(task).replace("\u2019", "'")):
            assert turned_back(pi.use("edit", path=path, edits=EDIT)), path
        assert [path for path in (repo / "backlog").rglob("*") if path.is_file()] == [task]
        assert pi.use("read", path=str(task))["text"] == "kept"
        assert not pi.use("bash", command="echo more >> file")["failed"]
        for path in ("../backlog.md", "../backlog-old/a", "backlog/a", f"{world.repo}/backlog/a"):
            assert not pi.use("write", path=path, content="fine")["failed"], path


def test_a_linked_or_renamed_backlog_is_guarded_in_a_worktree(world):
    tree = world.worktree()
    elsewhere = world.write(world.root / "store/tasks/t-1.md", "kept")
    (tree / "backlog").symlink_to(world.root / "store")
    with operator_pi(world, cwd=tree) as pi:
        assert turned_back(pi.use("edit", path=str(elsewhere), edits=EDIT))
        world.write(tree / "backlog.config.yml", '\ufeffbacklog_directory: "our work" # here\r\n')
        assert turned_back(pi.use("write", path="our work/tasks/t-2.md", content="lost"))
