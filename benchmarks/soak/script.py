"""What the scripted model does in a turn, and the faults that it brings about."""

import itertools
import os
import random
import re
import resource
import threading
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from tests.support.model import call, fail, say

FILES = 20
MOST_REQUESTS_A_STEP = 10
FULL_DISK_STEPS = 8
_WEIGHTS = {"read": 30, "edit": 25, "command": 15, "search": 10, "several": 8, "job": 4, "skill": 3, "todo": 3}
_WEIGHTS |= {"scouts": 1, "patcher": 1}
_FINDINGS = say('{"findings": ["Done."], "confidence": 1}')


class Sample(NamedTuple):
    cpu_seconds: float  # Without its children's.
    megabytes: float
    descriptors: int

    @classmethod
    def of(cls, pid):
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        seconds = (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")
        return cls(seconds, int(fields[21]) * resource.getpagesize() / 2**20, len(os.listdir(f"/proc/{pid}/fd")))


class Turn:
    """Each change writes a mark of its own, so that the disk can be held against what was reported as done."""

    def __init__(self, seed, number, steps, fault):
        self.process = None
        self.killer = None
        self.samples = []
        self.counts = Counter()
        self._random = random.Random(f"{seed}/{number}")
        self._marks = (f"mark-{number}-{n}." for n in itertools.count())
        self._steps, self._fault = steps, fault
        self._fault_at = self._random.randrange(steps // 4, steps // 2)
        self._kinds = self._random.sample(list(_WEIGHTS), len(_WEIGHTS))  # Each once, however short the turn.
        self._kinds += self._random.choices(list(_WEIGHTS), list(_WEIGHTS.values()), k=steps)
        self._requests = itertools.count()
        self._stumbled_at = None

    def answer(self, request):
        if next(self._requests) > self._steps * MOST_REQUESTS_A_STEP:
            return fail(400, "Too many requests for one turn.")
        if "about to be compacted" in request.user_texts[-1]:
            self.counts["summaries"] += 1
            return say("I am adding marks to files.")
        if order := re.search(r"Objective: (\w+) (\S+)", "\n".join(request.user_texts)):
            return _FINDINGS if request.tool_results else _subagents_call(*order.groups())
        step = len(self.samples)
        if self._stumbles(step, 2):
            self.counts["429s"] += 1
            return fail(429, "Slow down.", Retry_After="0")
        if self._stumbles(step, 5):
            self.counts["cut streams"] += 1
            return replace(call("write_file", path="never.txt", content="x" * 99), cut_after=3)
        self.samples.append(Sample.of(self.process.pid))
        self._bring_fault(step)
        if step >= self._steps - 1:
            return say("Done.")
        if step and self._kinds[step - 1] == "job" and (job := re.search(r"[Jj]ob (\d+)", request.last_tool_result)):
            return call("job", id=int(job[1]), action="stop")
        return self._reply(self._kinds[step])

    def _stumbles(self, step, at):
        """Once in every hundred steps."""
        if stumbles := step % 100 == at and step != self._stumbled_at:
            self._stumbled_at = step
        return stumbles

    def _bring_fault(self, step):
        if self._fault == "kill" and step == self._fault_at:
            self.killer = threading.Timer(self._random.uniform(0, 0.05), self.process.kill)
            self.killer.start()
        elif self._fault == "full disk" and step in (self._fault_at, self._fault_at + FULL_DISK_STEPS):
            most = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
            resource.prlimit(self.process.pid, resource.RLIMIT_FSIZE, (0 if step == self._fault_at else most, most))

    def _reply(self, kind):
        mark, path = next(self._marks), f"f{self._random.randrange(FILES)}.txt"
        match kind:
            case "read":
                return say("Looking. ", thinking=f"Where is {mark}") + call(
                    "read_file", path=path, limit=80, fresh=True
                )
            case "edit":
                return call("edit_file", path=path, old_string="END", new_string=f"{mark}\nEND")
            case "command":
                return call(
                    "bash", command=f"seq {self._random.choice((5, 50, 9000))}; echo {mark} >> {path} && echo {mark}"
                )
            case "search":
                return call("grep", pattern=mark[:-2]) + call("glob", pattern="*.txt")
            case "several":
                return self._reply("read") + self._reply("edit") + self._reply("command")
            case "job":
                return call("bash", command=f"sleep 60 | cat # {self._random.random()}", background=True)
            case "skill":
                return call("skill", name="marking", complete=self._random.random() < 0.3)
            case "todo":
                return call("todo", items=[{"text": mark, "status": "done"}])
            case "scouts":
                return call("delegate", orders=[{"kind": "code_search", "objective": f"find {mark}"}] * 2)
        return call("delegate", orders=[{"kind": "patch_proposal", "objective": f"write {mark}"}])


def _subagents_call(verb, mark):
    return call("write_file", path=f"{mark}txt", content=mark) if verb == "write" else call("grep", pattern=mark)
