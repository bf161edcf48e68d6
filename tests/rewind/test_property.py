"""Whatever the agent, the user and kills do in whatever order, the tree is the one that a simple reference predicts."""

import asyncio
import subprocess
import tempfile
from itertools import count
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.conftest import TIANSHU
from tests.rewind.disk import edit, meanwhile, repository_state, run, tree, write
from tests.support.files import commit, put
from tests.support.model import say
from tests.support.programs import git
from tests.support.user import User
from tests.support.waiting import soon
from tianshu_tui.engine.local import LocalEngine
from tianshu_tui.engine.options import Options
from tianshu_tui.protocol.events import BecameIdle, QuestionAsked, RewindPreviewed
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Answer, BrowseRewind
from tianshu_tui.rewind.checkpoints.merging import revert_change
from tianshu_tui.rewind.checkpoints.versions import FileContent
from tianshu_tui.workspace.git.formats import REGULAR

SHARED = ("a.txt", "src/b.txt")  # The first line is the agent's, and the last the user's.
OWN = ("x", "src/y", "deep/er/z")  # The agent's alone.
NOTES = ("notes.md", "src/notes.md")  # The user's alone.

users_acts = st.tuples(st.just("user"), st.sampled_from(SHARED + NOTES))
agents_acts = st.tuples(st.sampled_from(["edit", "sed"]), st.sampled_from(SHARED)) | st.tuples(
    st.sampled_from(["write", "echo", "rm", "mv", "chmod"]), st.sampled_from(OWN)
)
turns = st.tuples(st.just("turn"), st.lists(agents_acts | users_acts, min_size=1, max_size=6))
kills = st.tuples(st.just("kill"), st.lists(agents_acts, min_size=1, max_size=3))
ways_back = st.tuples(st.sampled_from(["rewind", "files", "conversation", "rollback", "redo"]), st.integers(0, 9))
rounds = st.tuples(turns, st.lists(users_acts | ways_back | turns, max_size=3), ways_back)


class World:
    """The reference is two dicts: what the agent has written, which goes back, and what the user has, which stays."""

    def __init__(self, project, model, is_large):
        self.project, self.model, self.is_large = project, model, is_large
        self.agents = {**dict.fromkeys(SHARED, "<0>"), "x": ("<0>", False)}
        self.users = dict.fromkeys(SHARED, "mine")
        self.prompts = []  # What the agent had written before each.
        self.left = None
        self.was_killed = False
        self._numbers = count(1)
        git(project, "init", "-q")
        commit(project, self.expected)
        put(project, {"x": "stashed"})
        git(project, "stash", "-q")

    @property
    def expected(self):
        files = {name: f"{self.agents[name]}\n-\n{self.users[name]}\n" for name in SHARED}
        files |= {name: self.users[name] for name in NOTES if name in self.users}
        return files | {name + "*" * own[1]: own[0] for name in OWN if (own := self.agents.get(name))}

    def open(self):
        self.person = User(LocalEngine(Options(folder=self.project, mode=Mode.BYPASS, start="continue")))

    async def play(self, kind, detail):
        if kind == "user":
            self.user_edits(detail)
        elif kind in ("turn", "kill"):
            self.prompts.append(dict(self.agents))
            self.left = None  # After a later turn, /redo merges, which the reference cannot.
            await (self.turn if kind == "turn" else self.killed_turn)(detail)
        elif self.prompts and kind != "redo":
            await self.go_back(kind, len(self.prompts) - 1 if kind == "rollback" else detail % len(self.prompts))
        elif self.left and kind == "redo":
            (self.agents, self.prompts), self.left = self.left, (self.agents, self.prompts)
            await self.command("/redo")
        assert tree(self.project) == self.expected

    def user_edits(self, name):
        text = self.users[name] = f"mine {next(self._numbers)}"
        kept = (self.project / name).read_text().splitlines()[:2] if name in SHARED else None
        put(self.project, {name: "\n".join([*kept, text, ""]) if kept else text})

    def step(self, how, name):
        new, old = f"<{next(self._numbers)}>", self.agents.get(name)
        if name in SHARED:
            self.agents[name] = new
            return edit(name, old, new) if how == "edit" else run(f"sed -i 's/{old}/{new}/' {name}")
        if old is None or how in ("write", "echo"):
            self.agents[name] = (new, bool(old and old[1]))
            if how == "write":
                return edit(name, old[0], new) if old else write(name, new)
            return run(f"mkdir -p deep/er; printf '{new}' > {name}")
        if how == "chmod":
            self.agents[name] = (old[0], not old[1])
            return run(f"chmod {'-' if old[1] else '+'}x {name}")
        del self.agents[name]
        if how == "rm":
            return run(f"rm {name}")
        self.agents[other := OWN[OWN.index(name) - 1]] = old
        return run(f"mkdir -p deep/er; mv {name} {other}")

    async def turn(self, acts):
        waiting = []
        for how, name in [*acts, ("say", "")]:
            if how == "user":
                waiting.append(name)
            elif self.is_large:  # There, edits within milliseconds of a command cannot be told from its own.
                self.model.will(say("Done.") if how == "say" else self.step(how, name))
            else:
                reply = say("Done.") if how == "say" else self.step(how, name)
                self.model.will(meanwhile(lambda names=waiting: [*map(self.user_edits, names)], reply))
                waiting = []
        await self.person.asks("Work")
        for name in waiting:
            self.user_edits(name)

    async def killed_turn(self, acts):
        await self.person.quits()
        mark = self.project.parent / f"reached-{next(self._numbers)}"
        wait = run(f"touch {mark}; while [ -e {mark} ]; do sleep 0.02; done")
        self.model.will(*(self.step(*act) for act in acts), wait)
        command = [TIANSHU, "--continue", "--bypass", "-p", "Work"]
        with subprocess.Popen(command, cwd=self.project, stdin=subprocess.DEVNULL) as process:
            await soon(mark.exists)
            process.kill()
        mark.unlink()
        self.was_killed = True
        self.open()
        self.person.does(BrowseRewind("1"))
        await self.person.sees(RewindPreviewed)

    async def go_back(self, kind, at):
        agents = self.agents if kind == "conversation" else dict(self.prompts[at])
        prompts = self.prompts[:at] if kind in ("rewind", "conversation") else list(self.prompts)
        if (agents, prompts) != (self.agents, self.prompts):
            self.left = (dict(self.agents), list(self.prompts))
        self.agents, self.prompts = agents, prompts
        await self.command(
            {"rollback": "/rollback", "rewind": f"/rewind {at + 1}"}.get(kind, f"/rewind {at + 1} {kind}")
        )

    async def command(self, text):
        self.person.types(text)
        while isinstance(event := await self.person.sees(QuestionAsked | BecameIdle), QuestionAsked):
            assert "either by a command or by you" in event.question and self.was_killed
            self.person.does(Answer(event.request_id, "Take back the doubtful changes too"))


def test_the_tree_always_matches_the_reference(model, tmp_path, any_size):
    @settings(max_examples=6)
    @given(st.lists(rounds, min_size=2, max_size=3), st.none() | st.tuples(st.integers(1, 4), kills))
    def check(rounds, kill):
        acts = [act for turn, between, back in rounds for act in (turn, *between, back)]
        if kill:
            acts.insert(*kill)
        asyncio.run(play(acts))

    async def play(acts):
        project = Path(tempfile.mkdtemp(dir=tmp_path), "project").resolve()
        project.mkdir()
        world = World(project, model, any_size == "large")
        repository = repository_state(project)
        world.open()
        try:
            for act in acts:
                await world.play(*act)
        finally:
            await world.person.quits()
        assert repository_state(project) == repository

    check()


@given(st.lists(st.sampled_from(["same", "agent", "user"]), max_size=12), st.data())
def test_taking_out_the_agents_lines_leaves_exactly_the_users(owners, data):
    def text(*authors):
        blocks = (written[at] if owner in authors else b"old %d\n" % at for at, owner in enumerate(owners))
        return FileContent(REGULAR, b"".join(block + b"-- %d\r\n" % at for at, block in enumerate(blocks)))

    written = [b"caf\xe9 %d\n" % at * data.draw(st.integers(0, 3)) for at in range(len(owners))]

    assert revert_change(text("agent", "user"), text(), text("agent")) == text("user")
