"""Jobs on what qq has stored earlier: its search index, and the released version's Changes."""

import msgspec

from qq.core import files
from qq.core.layout import RepositoryState
from qq.dispatch.events import Event
from soak.jobs import Deliver, Job
from support import released
from support.studio import make_run
from support.world import survivors, wait_for


class Search(Job):
    """The index is new, or has to follow an edit, a removal and a transcript that has grown."""

    command = ("search", "refund", "--limit", "50")

    def __init__(self, world, chance, _stack):
        self.world = world
        filler = " ".join(chance.randbytes(4).hex() for _ in range(3000))
        pages = [f"backlog/docs/doc-{number} - x.md" for number in range(4)]
        world.commit({pages[0]: "a refund", pages[1]: "a refund", pages[2]: "a refund"})
        run = make_run(str(world.repo))
        assert world.qq("reap", "scan").code == 0  # which registers the repository
        [state] = world.state.glob("repos/*")
        folder = RepositoryState(state).run(run.run_id)
        if chance.random() < 0.7:
            assert len(self.again().result["hits"]) == 3
        world.git("rm", "-q", pages[1])
        world.commit({pages[2]: filler, pages[3]: f"{filler} refunds"})
        files.save(folder.record, run)
        events = [Event("tool_end", text=filler), Event("tool_end", text="refunded")]
        files.append_lines(folder.events, msgspec.json.Encoder().encode_lines(events))
        self.places = sorted([pages[0], pages[3], run.run_id])

    def assert_kept(self):
        assert not self.world.git("status", "--porcelain")

    def assert_done(self, result):
        assert sorted(hit["place"] for hit in result["hits"]) == self.places


class Upgrade(Deliver):
    """Today's qq goes on with a delivery that the released one finished, or was killed in."""

    sandboxes = ("auto",)

    def __init__(self, world, chance, stack):
        super().__init__(world, chance, stack)
        last = chance.choice([2, 3, None])  # the request: after the commit, or the review's
        self.variant = str(last)
        print(f"the released qq is killed at request {last}")

        def answer(request):
            reply = self.answer(request)
            if len(world.model.requests) == last:
                old.kill()
            return reply

        world.model.script = answer
        old = world.start(*self.command, prefix=released.command_prefix(world.root / "released"))
        assert world.finish(old).code == (-9 if last else 0)
        wait_for(lambda: not survivors(self.daemon))
        world.model.script = self.answer
        if not last:  # else there would be nothing to do
            world.commit({"later.txt": "1"}, cwd=(later := world.worktree("later")))
            world.git("push", "-q", "origin", "later:main")
            world.git("worktree", "remove", later)
            world.git("branch", "-qD", "later")
