from support.pi import operator_pi, reloader

SHOW = "echo $QQ_TRACE_ID $PI_ROOT_SPAN_ID $PI_PARENT_SPAN_ID"


def ids(pi):
    return pi.use("bash", command=SHOW)["text"].split()


def test_a_session_and_its_delegates_share_one_trace_under_a_marker(world):
    with operator_pi(world) as pi:
        trace, root, parent = ids(pi)
        pi.use("delegate", orders=[{"role": "researcher", "order": "Look"}])
    spans = world.spans()
    assert {(span["trace_id"], span["root_span_id"]) for span in spans} == {(trace, root)}
    [marker] = [span for span in spans if span["parent_span_id"] is None]
    shape = [marker[key] for key in ("span_id", "name", "phase", "duration_ms")]
    assert shape == [parent, "invoke_workflow", None, 0]
    below = {(span["name"], span["actor"]) for span in spans if span["parent_span_id"] == root}
    assert below == {("invoke_agent", "accountable"), ("invoke_agent", "researcher")}
    assert sum((s["name"], s["actor"]) == ("chat", "accountable") for s in spans) == 4


def test_a_reload_keeps_the_trace_and_a_new_session_starts_another(world):
    with operator_pi(world, *reloader(world)) as pi:
        first = ids(pi)
        pi.ask("prompt", message="/again")
        assert ids(pi) == first
        pi.ask("new_session")
        second = ids(pi)
    for name in ("invoke_workflow", "invoke_agent"):
        assert [s["trace_id"] for s in world.spans() if s["name"] == name] == [first[0], second[0]]
    assert first[0] != second[0]


def test_inherited_ids_win(world):
    given = {"QQ_TRACE_ID": "a" * 32, "PI_ROOT_SPAN_ID": "b" * 16, "PI_PARENT_SPAN_ID": "c" * 16}
    with operator_pi(world, env=given) as pi:
        assert ids(pi) == list(given.values())
    [session] = [span for span in world.spans() if span["name"].startswith("invoke")]
    assert (session["trace_id"], session["parent_span_id"]) == ("a" * 32, "c" * 16)


def test_nothing_happens_in_a_delegate(world):
    with operator_pi(world, env={"QQ_RUN_ID": "1"}) as pi:
        assert pi.use("bash", command=f"{SHOW} none")["text"].split() == ["none"]
    assert world.spans() == []


def test_outside_a_repository_pi_works_and_ends_cleanly(world):
    with operator_pi(world, cwd=world.home) as pi:
        assert len(ids(pi)) == 3
        assert pi.quit() == 0
    assert world.spans() == []
