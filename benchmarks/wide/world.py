"""A seeded project, home folder and servers. `scale` multiplies everything that is counted here."""

import json
import os
import random
import subprocess
import sys
import time
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from benchmarks.wide.documents import notebook, write_pdf
from tests.support.managers import stand_in_managers
from tests.support.mcp_servers import Hosted, weather, write_servers
from tests.support.model import ScriptedModel, say
from tests.support.programs import git
from tests.support.server import Server
from tests.support.workers import DIFF, Owner, Run
from tianshu_tui.config.history import add_to_history
from tianshu_tui.config.paths import Paths
from tianshu_tui.knowledge.memory.facts import Fact, FactStore
from tianshu_tui.protocol.entries import Reply, ToolCall, ToolResult, TurnEnded, Usage, UserMessage
from tianshu_tui.protocol.events import ApprovalRequested, QuestionAsked
from tianshu_tui.server.schema import ledger, tasks
from tianshu_tui.session.metadata import MetadataBuilder
from tianshu_tui.session.store import SessionStore

FILES, CHANGED_FILES, LARGE_FILE_BYTES = 4000, 30, 1_000_000
MESSAGES, SESSIONS, SKILLS, FACTS, PROMPTS = 200, 50, 20, 50, 100
MCP_SERVERS, TASKS, PAGE_PARAGRAPHS = 2, 100, 200
USERS, LEDGER_ROWS = 20, 10_000
CELLS, PDF_PAGES, EDITS, PLAN_STEPS = 50, 30, 10, 8
FILES_IN_A_FOLDER = 30

TIANSHU = str(Path(sys.executable).with_name("tianshu"))
# Serves as a subagent's result, a seat's opinion and the last words of a turn.
_FINDINGS = {"success": True, "findings": ["All is well"], "evidence": [], "confidence": 0.9}
_OPINION = {"recommendation": "Add it.", "steps": ["Do it"]}


class World(ExitStack):
    def __init__(self, root, scale, seed):
        """Takes over this process's environment, for all that it starts."""
        super().__init__()
        self.scale, self.root, self.project = scale, root, root / "project"
        self._random = random.Random(seed)
        self._words = ["".join(self._random.choices("aeioubdgklmnprst", k=7)) for _ in range(3000)]
        (root / "home").mkdir()
        os.environ.clear()
        os.environ.update(HOME=str(root / "home"), PATH="/usr/bin:/bin", LANG="C.UTF-8", TERM="xterm-256color")
        os.environ.update(HF_HUB_OFFLINE="1", BROWSER="true", PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
        os.environ["PATH"] = f"{self.enter_context(stand_in_managers(root / 'managers'))}:{os.environ['PATH']}"
        self._lay_out_project()
        self.paths = Paths.around(self.project)
        self._start_model()
        self._fill_home()
        self._store = SessionStore(self.paths.sessions, print)
        for _ in range(SESSIONS * scale - 1):
            self._stored_session(12)
        self.session = self._stored_session(MESSAGES * scale)

    @property
    def spare_session(self):
        return self._stored_session(12)

    @property
    def edits(self):
        return [{"old_string": f"# mark {n}.", "new_string": f"# mark {n}.."} for n in range(EDITS * self.scale)]

    @property
    def plan_steps(self):
        return [self.sentence(10) for _ in range(PLAN_STEPS * self.scale)]

    @property
    def plan_details(self):
        return "".join(
            f"## {step}\n\n{self.sentence(40)}\n\n```python\n{self.source(2)}```\n\n" for step in self.plan_steps
        )

    @property
    def schema(self):
        write(self.root, {"schema.json": json.dumps({"type": "object", "required": list(_FINDINGS)})})
        return self.root / "schema.json"

    @cached_property
    def server(self):
        (home := self.root / "server").mkdir()
        (home / "config.json").write_bytes(self.paths.user_config.read_bytes())
        self.callback((server := Server(home)).kill)
        return server

    @cached_property
    def owner(self):
        owner = Owner(self.server, self.server.url and self.server.add_user("ada"))
        common = {"account_id": 1, "title": "Fix it", "prompt": "Fix it", "repo": "/a", "base": "", "model": ""}
        common |= {"created_at": 0, "queued_at": 0, "state": "done", "agent": "tianshu"}
        rows = [{**common, "id": f"{at:012x}"} for at in range(TASKS * self.scale)]
        self.server.database.transact(lambda db: db.execute(tasks.insert(), rows))
        for n in range(USERS * self.scale - 1):
            self.server.add_user(f"user{n}")
        charge = {"account_id": 1, "amount": 0, "model": "coder", "input_tokens": 9000, "cached_tokens": 8000}
        charge |= {"output_tokens": 100}
        charges = [{**charge, "request_id": str(n), "at": time.time() - n} for n in range(LEDGER_ROWS * self.scale)]
        self.server.database.transact(lambda db: db.execute(ledger.insert(), charges))
        return owner

    @property
    def ended_task(self):
        work = {"base": "b", "commit": "c", "pushed": True, "diff": DIFF * (CHANGED_FILES * self.scale // 2)}
        # Its worker leaves, because it could not answer a request for the worktree's diff.
        return self._task(lambda run: (run.ends("Done.", **work), run.worker.beats(room=0, is_leaving=True)))

    @property
    def unpushed_task(self):
        return self._task(lambda run: run.ends("Done.", base="b", commit="c"))

    @property
    def task_with_approval(self):
        return self._task(lambda run: run.reports(ApprovalRequested("1", "bash", "make", "It runs a command.")))

    @property
    def task_with_question(self):
        return self._task(lambda run: run.reports(QuestionAsked("1", "Which one?", typed="shown")))

    def _task(self, then):
        self.owner.adds()
        run = Run(self.owner.enrols(self.sentence(1)))
        for _ in range(self.scale):
            run.reports(*self._history(MESSAGES))
        then(run)
        return run.lease.task

    def sentence(self, words):
        return " ".join(self._random.choices(self._words, k=words))

    def source(self, functions):
        names = (self._random.choices(self._words, k=3) for _ in range(functions))
        return "".join(f"def {a}_{b}({c}):\n    return {c} + 1\n\n\n" for a, b, c in names)

    def _lay_out_project(self):
        """The rows change what is in `work`."""
        names = [f"work/part{n}.py" for n in range(CHANGED_FILES * self.scale)]
        for n in range(FILES * self.scale - len(names)):
            folder = n // FILES_IN_A_FOLDER
            names.append(f"src/{self._words[folder // 12]}/{self._words[folder]}/{self.sentence(1)}{n}.py")
        texts = {name: self.source(8) for name in names}
        texts["small.py"] = "# first\n" + self.source(50) + "haystack = straw = 1\nprint(haystack, straw)  # needle\n"
        texts["large.py"] = "# first\n" + self.source(LARGE_FILE_BYTES * self.scale // 56) + "# last\n"
        # It stays within the limits of a language server and of the syntax check.
        parts = (f"{self.source(LARGE_FILE_BYTES // 560 // EDITS)}# mark {n}.\n" for n in range(EDITS * self.scale))
        texts["long.py"] = "# first\n" + "".join(parts) + "def wanted():\n    pass\n"
        texts["study.ipynb"] = notebook(["# first\n", *(self.source(4) for _ in range(CELLS * self.scale))])
        texts["Makefile"] = "change:\n\tsed -i '2s/$$/ + 1/' work/*.py\n"
        write(self.project, texts)
        pages = ([self.sentence(10) for _ in range(45)] for _ in range(PDF_PAGES * self.scale))
        write_pdf(self.project / "paper.pdf", pages)
        for arguments in ("init", "-qb", "main"), ("add", "."), ("-c", "gc.auto=0", "commit", "-qm", "Start"):
            git(self.project, "-c", "core.bigFileThreshold=1", *arguments)  # Into one pack, as in a clone.

    def _start_model(self):
        self.model = ScriptedModel()
        self.callback(self.model.close)
        self.model.otherwise = say(json.dumps(_FINDINGS | _OPINION))
        self.site = self.model.url.removesuffix("/v1")
        self.site_port = self.site.rpartition(":")[2]
        page = "".join(
            f"<p>{self.sentence(50)} <a href='/{n}'>more</a></p>" for n in range(PAGE_PARAGRAPHS * self.scale)
        )
        self.model.pages["/page"] = say("", body=f"<html><body>{page}", headers={"Content-Type": "text/html"})
        self.model.pages["/search?q=cache&format=json"] = {"results": [{"url": f"{self.site}/page", "title": "Page"}]}

    def _fill_home(self):
        home, price = self.paths.home, {"input": 0.001, "output": 0.001}
        models = [{"id": name, "contextWindow": 2_000_000, "price": price} for name in ("coder", "thinker")]
        endpoint = {"baseUrl": self.model.url, "protocol": "openai", "models": models}
        self.config = {
            "provider": {"default": "scripted", "providers": {"scripted": endpoint}},
            "agent": {"approval": "acceptEdits", "checks": ["true"]},
            "permissions": {
                "allow": [f"web_fetch(intranet:{self.site.removeprefix('http://')})", "web_search", "mcp__*"]
            },
            "web": {"searxng": self.site},
        }
        texts = {"config.json": json.dumps(self.config)}
        for n in range(SKILLS * self.scale):
            for name in f"skills/skill{n}/SKILL.md", f"commands/command{n}.md":
                texts[name] = f"---\ndescription: {self.sentence(15)}\n---\n{self.sentence(300)}\n"
            texts[f"agents/agent{n}.md"] = (
                f"---\nname: agent{n}\ndescription: {self.sentence(15)}\ntools: Read, Grep\n---\n{self.sentence(300)}\n"
            )
        write(home, texts)
        self.callback((hosted := Hosted(lambda _: weather().streamable_http_app())).close)
        self.mcp_url = hosted.url
        write_servers(home / "mcp.json", **{f"mcp{n}": {"url": hosted.url} for n in range(MCP_SERVERS * self.scale)})
        subprocess.run(
            [TIANSHU, "mcp", "test"], cwd=self.project, capture_output=True, check=True
        )  # Lists their tools.
        with FactStore(self.paths.sessions / "knowledge/memory.jsonl").editing() as facts:
            facts += [Fact(f"{n:04x}", self.sentence(15), {}, "remember", 1) for n in range(FACTS * self.scale)]
        for _ in range(PROMPTS * self.scale):
            add_to_history(self.paths, self.sentence(12))

    def _history(self, messages):
        for n in range(messages // 4):
            call = ToolCall(f"old{n}", "bash", json.dumps({"command": f"make {self.sentence(1)}"}))
            usage = Usage(400 * n + 2000, 400 * n, 0, 100, 0.001)
            yield UserMessage(self.sentence(12))
            yield Reply(calls=(call,), model="scripted/coder", usage=usage)
            yield ToolResult(call.id, "bash", self.source(15), title="make")
            yield Reply(f"{self.sentence(40)}\n\n```python\n{self.source(2)}```", model="scripted/coder", usage=usage)
            yield TurnEnded("done")

    def _stored_session(self, messages):
        stored, tally = self._store.create(), MetadataBuilder()
        for record in stored.log.append(*self._history(messages)):
            tally.apply(record.entry)
        stored.save_meta(tally.meta(str(self.project)))
        stored.close()
        return stored.id


def write(folder, texts):
    for parent in {(folder / name).parent for name in texts}:
        parent.mkdir(parents=True, exist_ok=True)
    for name, text in texts.items():
        (folder / name).write_text(text)
