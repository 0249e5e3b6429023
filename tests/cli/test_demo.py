def test_the_demo_catches_a_false_claim_needs_no_key_and_changes_no_settings(world):
    (world.pi / "models.json").unlink()
    before = sorted(world.home.rglob("*"))
    done = world.qq("demo", cwd=world.home)
    assert done.code == 0, done
    for told in ("SCRIPTED", "False claim: the checks do not pass", "In your own repository"):
        assert told in done.err
    assert "| python3 -m unittest -q | check | passed |" in done.out and "CI is green" in done.out
    assert sorted(world.home.rglob("*")) == before
