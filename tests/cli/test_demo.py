def test_the_demo_needs_no_key_and_changes_no_settings(world):
    (world.pi / "models.json").unlink()
    before = sorted(world.home.rglob("*"))
    done = world.qq("demo", cwd=world.home)
    assert done.code == 0, done
    assert "SCRIPTED" in done.err and "In your own repository" in done.err
    assert "pass  python3 -m unittest" in done.out
    assert sorted(world.home.rglob("*")) == before
