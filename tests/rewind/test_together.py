"""Two sessions, a user and the user's dev server share a project, and one session goes back.

Each byte that the others wrote is then on the disk, or was named and can be had back. All else is as before the turn.
"""

import os
import random
import subprocess
import sys
from itertools import count

import pytest

from tests.conftest import TIANSHU
from tests.rewind.disk import git_state, pause, paused, run, tree, write
from tests.support.files import commit, put
from tests.support.model import say
from tests.support.programs import git
from tianshu_tui.protocol.events import BecameIdle, QuestionAsked
from tianshu_tui.protocol.ops import Answer
from tianshu_tui.rewind.checkpoints import attribution

SERVER = """
import sys
with open("live.db", "a") as database:
    for line in sys.stdin:
        print(line, end="", file=database, flush=True)
        print(flush=True)
"""
SCRIPTS = {
    "destroy.sh": "rm -rf src data; echo junk > key",
    "scribble.sh": "for file in src/* data/*; do [ -f $file ] && echo scribble >> $file; done",
}
COMMANDS = [
    *(f"sh {name}" for name in SCRIPTS),
    "echo src/ >> .gitignore; rm -f src/a.py",
    ": > .gitignore; mkdir -p data; echo more >> data/set.csv",
    "chmod 666 key; mv key ../moved-away",
    "git add src; git commit -m Agent src",
    "git branch -D old; git stash drop",
    "git checkout -b topic",
]


class Team:
    def __init__(self, seed, project, start, model, turn, server):
        self.random, self.project, self.model, self.turn, self.server = (
            random.Random(seed),
            project,
            model,
            turn,
            server,
        )
        self.start, self.numbers = start, count()
        self.agent, self.other = start(start="new"), start(start="new")

    async def play_round(self, kill):
        files, repository, modes = tree(self.project), git_state(self.project), self.modes()
        self.theirs, self.branches = {}, []
        steps = [run(each) for each in self.random.sample(COMMANDS, 3)] + [write(f"new{next(self.numbers)}.py", "1")]
        self.random.shuffle(steps)
        self.model.will(*steps, run(f"{self.random.choice(COMMANDS)}; {pause(self.project)}"))
        await (self.killed_turn() if kill else self.whole_turn())
        await self.others_act()

        named = await self.go_back()

        now = tree(self.project)
        for name, text in self.theirs.items():
            if now.get(name) != text:
                assert name in named and name.startswith("notes"), named
                await self.agent.asks(f"/redo {name}")
        assert tree(self.project) == files | self.theirs, named
        assert self.modes() == modes
        for branch in self.branches:
            git(self.project, "branch", "-D", branch)  # This fails if the user's branch has gone.
        assert git_state(self.project)[0][:3] == repository[0][:3], named

    def modes(self):
        return {name: (self.project / name).stat().st_mode for name in ("key", "src/a.py", "data/set.csv")}

    async def whole_turn(self):
        self.agent.types("Work")
        async with paused(self.project):
            await self.others_act()
            self.model.will(say("Done."))
        await self.agent.waits()

    async def killed_turn(self):
        command = [TIANSHU, "--new", "--bypass", "-p", "Work"]
        with subprocess.Popen(command, cwd=self.project, stdin=subprocess.DEVNULL) as process:
            async with paused(self.project):
                process.kill()
        self.agent = self.start(start="continue")
        await self.agent.asks("/diff")

    async def others_act(self):
        for who in self.random.sample(["user", "server", "session", "user's git"], 3):
            text = f"{who} {next(self.numbers)}\n"
            if who == "user":
                put(self.project, {"notes.md": text})
                self.theirs["notes.md"] = text
            elif who == "server":
                print(text, end="", file=self.server.stdin, flush=True)
                self.server.stdout.readline()
                self.theirs["live.db"] = (self.project / "live.db").read_text()
            elif who == "session":
                await self.turn(self.other, "Write", write(name := f"other{next(self.numbers)}.txt", text))
                self.theirs[name] = text
            elif not (self.project.parent / "paused").exists():
                git(self.project, "branch", branch := f"mine{next(self.numbers)}", "main")
                self.branches.append(branch)

    async def go_back(self):
        """The user takes back whatever is offered, their own save included, which is the worst that they can do."""
        said = len(self.agent.announcements)
        self.agent.types("/rollback")
        while isinstance(event := await self.agent.sees(QuestionAsked | BecameIdle), QuestionAsked):
            self.agent.does(Answer(event.request_id, event.default, picked=tuple(range(len(event.restores)))))
        return self.agent.announcements[said:]


@pytest.mark.parametrize("seed", range(4 * int(os.environ.get("FUZZ", 1))))
async def test_going_back_takes_only_the_agents_work(start, model, turn, project, home, monkeypatch, seed, any_size):
    monkeypatch.setattr(attribution, "LONG_COMMAND_SECONDS", 600 * (seed % 2))
    put(home, {".gitconfig": "[user]\nname = A\nemail = a@example.invalid\n"})
    commit(project, {".gitignore": "data/\n*.db\nkey\n", "src/a.py": "a\n", "src/b.py": "b\n", **SCRIPTS})
    put(project, {"src/a.py": "stashed\n"})
    git(project, "stash", "-q")
    git(project, "branch", "old")
    put(project, {"src/b.py": "uncommitted\n", "data/set.csv": "1\n", "key": "secret\n", "live.db": "", "notes.md": ""})
    (project / "key").chmod(0o600)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    with subprocess.Popen([sys.executable, "-c", SERVER], cwd=project, **pipes) as server:
        team = Team(f"{seed} {any_size}", project, start, model, turn, server)
        for number in range(3):
            await team.play_round(kill=number == 2 and seed % 4 == 0)
