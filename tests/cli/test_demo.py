from support.studio import start_studio


def test_the_demo_catches_a_false_claim_needs_no_key_and_changes_no_settings(world):
    (world.pi / "models.json").unlink()
    before = sorted(world.home.rglob("*"))
    done = world.qq("demo", cwd=world.home)
    assert done.code == 0, done
    for told in ("SCRIPTED", "False claim: the checks do not pass", "In your own repository"):
        assert told in done.err
    assert "test_prices.py::Total::test_adds_every_price is skipped" in done.err
    assert "proven: without the change" in done.out
    assert "| python3 -m unittest -q | check | passed |" in done.out and "CI is green" in done.out
    assert sorted(world.home.rglob("*")) == before


def test_a_kept_demo_is_labelled_costs_nothing_and_goes_without_a_trace(world):
    done = world.qq("demo", "--keep", cwd=world.home)
    assert done.code == 0 and "demo --remove" in done.err, done
    shown = world.qq("status", "--all").out
    assert "ready      scripted-demo T-1" in shown and "nothing spent" in shown

    _, client = start_studio(world, cwd=world.home)
    ready = world.qq("status", "--all", "--json").result["waiting"][0]
    page = client.get(f"{ready['repository']['id']}/changes/T-1").text
    for told in ("This is the scripted demo", "False claim", "An empty basket is not tested"):
        assert told in page
    assert page.index("prices.py</code>") < page.index("backlog/config.yml</code>")
    assert page.count("-check.log") == 4  # each turn's log, and the last beside the claim

    assert "removed" in world.qq("demo", "--remove").out
    left = [path for path in world.state.rglob("*") if path.is_file() and path.stat().st_size]
    assert left == [] and "No demo" in world.qq("demo", "--remove").out
