"""Runs the turns, and notes whatever is lost, refused or left behind."""

import json
import os
import random
import re
import shutil
import subprocess
import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

from benchmarks.soak.script import FILES, Turn
from tests.support.model import ScriptedModel
from tests.support.programs import git
from tests.support.received import PROTOCOLS

RUN_SECONDS = 300
EXIT_SECONDS = 10
SPARE_DESCRIPTORS = 12  # For connections, and a job that is running.
_MARK = re.compile(r"^\+?(mark-\d+-\d+\.)$", re.MULTILINE)
_TEMPORARY = re.compile(r"tmp_.*|.*\.tmp|index\.lock")


class Soak:
    def __init__(self, root, seed, window=32_000):
        self.turns = []
        self.problems = []
        self.counts = Counter()
        self._root, self._seed, self._random = root, seed, random.Random(seed)
        self._project, self._home, self._temp = root / "project", root / "home/.tianshu", root / "tmp"
        self._model = ScriptedModel()
        self._prompts = 0
        self._left_by_kills = set()
        self._lay_out(window)

    def close(self):
        self._model.close()

    def turn(self, steps, fault=None, *, sandboxed=False):
        turn, before = Turn(self._seed, len(self.turns), steps, fault), self._tree()
        self.turns.append(turn)
        in_temp = set(self._temp.iterdir())
        self._model.otherwise = self._forgetting(turn.answer)
        mode = "acceptEdits" if sandboxed and shutil.which("bwrap") else "bypass"
        events = self._run(f"Turn {len(self.turns)}", "-m", mode, turn=turn)
        self._prompts += 1
        self.counts.update(turn.counts, steps=len(turn.samples))
        self.counts.update([fault] if fault else [])
        self.counts["compactions"] += sum(event["type"] == "compacted" for event in events)
        if fault != "kill":
            self._expect(events and events[-1].get("ok"), f"the turn ended with {events[-1:]}")
        self._check_leaks(turn, mode)
        if fault == "kill":
            self._left_by_kills |= set(self._temp.iterdir()) - in_temp
            self.counts["temporary files left by kills"] = len(self._left_by_kills)
        self._check_work([event for event in events if event["type"] == "tool_result"], before, fault)
        return before

    def rewind(self, before, *, exactly):
        """Takes the last turn back. After a fault not all of it may go back, but all must come forth again."""
        after = self._tree()
        result = self._run(f"/rewind {self._prompts}")[-1]
        self.counts["rewinds"] += 1
        self._expect(not exactly or (result["ok"] and self._tree() == before), f"the rewind is not exact: {result}")
        went_back = "Went back" in result["answer"]
        if went_back and (not exactly or self._random.random() < 0.7):
            result = self._run("/redo")[-1]
            self._expect(self._tree() == after, f"/redo did not bring everything back: {result}")
        elif went_back:
            self._prompts -= 1

    def check_litter(self):
        """What a kill leaves in the temp folder, as in the middle of a search, is only counted."""
        litter = [path for path in self._root.rglob("*") if _TEMPORARY.fullmatch(path.name)]
        litter += set(self._temp.iterdir()) - self._left_by_kills
        self._expect(not litter, f"left behind: {[str(path.relative_to(self._root)) for path in litter]}")

    def _check_work(self, results, before, fault):
        (log,) = (path for path in self._home.glob("sessions/*/*.jsonl") if path.stem == self._session_id)
        logged = set(re.findall(r'"type":"tool_result","call_id":"([^"]+)"', log.read_text(errors="replace")))
        # Applying a subagent's patch is shown as a call, but logged as a part of `delegate`.
        lost = {result["call_id"] for result in results if result["tool"] != "apply_patch"} - logged
        self._expect(not lost, f"not in the log: {lost}")
        done = "\n".join(result["diff"] or result["output"] for result in results if _has_changed_a_file(result))
        tree = self._tree()
        found = Counter(_MARK.findall("\n".join(tree.values())))
        lost = set(_MARK.findall("\n".join([done, *before.values()]))) - set(found)
        self._expect(not lost, f"not on the disk: {lost}")
        self._expect(max(found.values(), default=1) == 1, f"done twice: {found.most_common(1)}")
        self._expect("never.txt" not in tree, "a call that was cut off has run")
        failed = [result["output"][-300:] for result in results if result["status"] in ("failed", "refused")]
        self._expect(fault == "full disk" or not failed, f"calls failed: {failed[:3]}")

    def _check_leaks(self, turn, mode):
        deadline = time.monotonic() + EXIT_SECONDS
        while (left := self._processes()) and time.monotonic() < deadline:
            time.sleep(0.05)
        self._expect(not left, f"still running: {left}")
        first, last = turn.samples[0].descriptors, min(sample.descriptors for sample in turn.samples[-5:])
        # A sandbox holds a socket for each port that listens on the machine, and those come and go.
        self._expect(mode != "bypass" or last <= first + SPARE_DESCRIPTORS, f"descriptors grew from {first} to {last}")
        self._expect(not self._model.objections, f"requests were refused: {self._model.objections[:1]}")
        self._model.objections.clear()

    def _processes(self):
        """Those at work in our folder."""
        found = []
        for link in Path("/proc").glob("[0-9]*/cwd"):
            with suppress(OSError):
                if link.readlink().is_relative_to(self._root):
                    found.append(int(link.parent.name))
        return found

    def _run(self, prompt, *flags, turn=None):
        resume = ["--resume", self._session_id] if self._prompts or len(self.turns) > 1 else []
        command = [Path(sys.executable).with_name("tianshu"), *resume, *flags, "--output-format", "stream-json"]
        environment = {"HOME": self._home.parent, "TMPDIR": self._temp, "PATH": os.environ["PATH"], "LANG": "C.UTF-8"}
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        with subprocess.Popen([*command, "-p", prompt], cwd=self._project, env=environment, **pipes) as process:
            if turn:
                turn.process = process
            try:
                output, errors = process.communicate(timeout=RUN_SECONDS)
            finally:
                process.kill()
        self._expect(b"Traceback" not in errors, f"a crash: {errors[-1500:].decode(errors='replace')}")
        events = [json.loads(line) for line in output.split(b"\n")[:-1]]
        self._session_id = next(event["session_id"] for event in events if event["type"] == "session_opened")
        return events

    def _forgetting(self, answer):
        def answering(request):
            self._model.requests.clear()
            return answer(request)

        return answering

    def _tree(self):
        return {path.name: path.read_text() for path in self._project.glob("*.txt")}

    def _expect(self, holds, problem):
        if not holds:
            self.problems.append(f"Turn {len(self.turns)}: {problem}")

    def _lay_out(self, window):
        skill = self._home / "skills/marking/SKILL.md"
        for folder in (self._project, self._temp, skill.parent):
            folder.mkdir(parents=True, exist_ok=True)
        skill.write_text("---\ndescription: How to mark files\n---\nPut each mark on a line of its own.\n")
        for n in range(FILES):
            (self._project / f"f{n}.txt").write_text("".join(f"Line {k} of file {n}\n" for k in range(80)) + "END\n")
        for arguments in (("init", "-q"), ("add", "."), ("commit", "-qm", "Start")):
            git(self._project, *arguments)
        models = [{"id": "coder", "contextWindow": window, "maxTokens": 1000}]
        endpoint = {"baseUrl": self._model.url, "protocol": PROTOCOLS[self._seed % len(PROTOCOLS)], "models": models}
        config = {"provider": {"default": "s", "providers": {"s": endpoint}}, "agent": {"maxTurns": 10_000}}
        (self._home / "config.json").write_text(json.dumps(config))


def _has_changed_a_file(result):
    return result["status"] == "ok" and result["tool"] in ("edit_file", "apply_patch", "bash")
