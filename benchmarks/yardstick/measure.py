#!/usr/bin/env -S uv run --quiet --script
# /// script
# requires-python = ">=3.11"
# dependencies = ["msgspec", "psutil", "ptyprocess", "pyte"]
# ///
"""Measures coding agents side by side on the same scripted work. See docs/benchmarks.md."""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from itertools import pairwise
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from agents import AGENTS
from billing import TOKEN_BYTES, reply
from stage import Stage, enter_loopback_only_network
from terminal import Terminal

Figures = dict[str, float]

FLOOD = "seq 3 2000002"
FLOODS = 5  # A PTY is several times slower when its two ends happen to run on different cores.
LAUNCHES = 7
NOISY_TESTS = r"""
for i in $(seq 1 400); do printf '\r\033[32mcollecting\033[0m [%3d/400] ..........' "$i"; done; echo
for i in $(seq 1 40); do printf 'tests/test_part.py::test_case_%d \033[32mPASSED\033[0m\n' "$i"; done
printf '\033[31mFAILED\033[0m tests/test_part.py::test_total - expected %s\n' "$(($1 * 1111))"
"""


def answer(stage: Stage, size: int) -> str:
    """Markdown of about `size` characters: headings, prose, lists and fenced code."""
    text = ""
    while len(text) < size:
        path = stage.random.choice(stage.files)
        lines = [line for line in path.read_text().splitlines() if "`" not in line]
        start = stage.random.randrange(len(lines) - 14)
        words = [word for word in " ".join(lines).split() if word.isalpha()]
        prose = " ".join(stage.random.choices(words, k=45))
        items = "".join(f"- **{word}**: see `{word}()`\n" for word in stage.random.choices(words, k=3))
        code = "\n".join(lines[start : start + 14])
        text += f"## {path.stem}\n\n{prose}.\n\n{items}\n```python\n{code}\n```\n\n"
    return text


def require(holds: bool, what: str) -> None:
    if not holds:
        raise AssertionError(what)


def watch_stream(stage: Stage, terminal: Terminal) -> Figures:
    """Streams 3,000 tokens at 500 a second while typing into the prompt."""
    stage.model.will(reply(answer(stage, 12_000) + "FINIS", tokens_per_second=500))
    before = len(stage.model.steps)
    terminal.submit("explain")
    require(terminal.wait(lambda: len(stage.model.steps) > before, 40), "the prompt was never sent")
    request, began, cpu = stage.model.steps[before], time.monotonic(), terminal.cpu_seconds()
    delays, frames = [], set()
    for key in "БГДЗИЛПФЦЧШЩЭЮЯ":
        terminal.rest(0.3)
        pressed = time.monotonic()
        terminal.send(key)
        terminal.expect(key)
        delays.append(time.monotonic() - pressed)
        frames.add("".join(filter(str.isalpha, terminal.text.encode("ascii", "ignore").decode())))
    require(len(frames) > 5, "the answer was not shown as it streamed")
    terminal.expect("FINIS", 90)
    terminal.wait(lambda: request.answered > 0, 5)
    return {
        "stream CPU s": terminal.cpu_seconds() - cpu,
        "key echo ms": statistics.median(delays) * 1000,
        "lag at end ms": (time.monotonic() - max(request.answered, began)) * 1000,
    }


def start(stage: Stage) -> Figures:
    seconds = []
    for _ in range(4):
        terminal = stage.open(stage.agent.interactive(resume=False))
        seconds.append(terminal.await_prompt())
        if len(seconds) < 4:
            terminal.close()
    terminal.rest(2)
    cpu = terminal.cpu_seconds()
    terminal.rest(4)
    return {
        "to first key ms": statistics.median(seconds[1:]) * 1000,
        "idle CPU %": (terminal.cpu_seconds() - cpu) / 4 * 100,
        "idle memory MB": terminal.memory_mb(),
    }


def stream(stage: Stage) -> Figures:
    terminal = stage.open(stage.agent.interactive(resume=False))
    terminal.await_prompt()
    terminal.rest(2)
    return watch_stream(stage, terminal)


def reopen(stage: Stage, last_words: str) -> tuple[Terminal, float]:
    """The median of several launches. The last stays open."""
    seconds = []
    for _ in range(LAUNCHES):
        terminal = stage.open(stage.agent.interactive(resume=True))
        terminal.expect(last_words, 90)
        seconds.append(time.monotonic() - terminal.started)
        if len(seconds) < LAUNCHES:
            terminal.rest(1)
            terminal.close()
    return terminal, statistics.median(seconds)


def long(stage: Stage) -> Figures:
    """Reopens a conversation of 200 answers and 200 commands, then streams into it."""
    for turn in range(5):
        steps = [reply(answer(stage, 1200), [stage.agent.shell(f"echo step {turn}.{n}")]) for n in range(40)]
        stage.model.will(*steps, reply(f"Closing{turn}"))
        stage.ask(f"part {turn}", resume=turn > 0)
    terminal, reopened = reopen(stage, "Closing4")
    terminal.await_prompt()
    figures = watch_stream(stage, terminal)
    require(b"step 0.0" in stage.model.steps[-1].prompt, "the history was not sent")
    return {"reopen ms": reopened * 1000, **figures, "memory MB": terminal.memory_mb()}


def headless(stage: Stage) -> Figures:
    """Whole runs of 20 tool steps against a model that answers at once."""
    walls, gaps = [], []
    for _ in range(4):
        reads = [stage.agent.read(path) for path in stage.files[:10]]
        commands = [stage.agent.shell(f"echo $(({n} + 7000)) | tee -a notes.txt") for n in range(10)]
        stage.model.will(*(reply(calls=[call]) for call in reads + commands), reply("Done."))
        began = time.monotonic()
        stage.ask("work")
        walls.append(time.monotonic() - began)
        steps = stage.model.steps[-21:]
        require(b"7009" in steps[-1].prompt, "a command's output did not reach the model")
        gaps.append(statistics.mean(after.arrived - before.answered for before, after in pairwise(steps)))
    return {"20 steps ms": statistics.median(walls[1:]) * 1000, "per step ms": statistics.median(gaps[1:]) * 1000}


def flood(stage: Stage) -> Figures:
    """A command prints two million lines into the full-screen interface."""
    seconds = []
    for _ in range(FLOODS):
        with Stage(stage.agent) as fresh:  # In a used home, opencode opens on a screen that drops the prompt.
            seconds.append(_flood_once(fresh))
    return {"2M lines ms": statistics.median(seconds) * 1000}


def _flood_once(stage: Stage) -> float:
    terminal = stage.open(stage.agent.interactive(resume=False))
    terminal.await_prompt()
    stage.model.will(reply(calls=[stage.agent.shell(FLOOD)]), reply("FINIS"))
    terminal.submit("count")
    terminal.expect("FINIS", 120)
    seconds = time.monotonic() - stage.model.steps[-2].answered
    require(b"2000001" in stage.model.steps[-1].prompt, "the output's tail did not reach the model")
    return seconds


def bill(stage: Stage) -> Figures:
    """Six prompts, a restart before each: read, test, change, re-read, test, commit."""
    agent = stage.agent
    (stage.project / "check.sh").write_text(NOISY_TESTS)
    left_out: set[str] = set()
    for turn in range(6):
        first, second, changed = stage.files[turn * 2], stage.files[turn * 2 + 1], stage.files[turn * 2 + 2]
        marker = f"TURN_{turn}_VALUE"
        calls = [
            agent.read(first), agent.read(second), agent.read(changed),
            agent.shell(f"bash check.sh {turn + 2}"),
            agent.shell(f"echo {marker} = $((4000 + {turn})) >> {changed.name}"),
            agent.read(changed), agent.read(second),
            agent.shell(f"bash check.sh {turn + 12}"),
            agent.shell("git -c user.name=a -c user.email=a@example.invalid commit -qam step"),
        ]  # fmt: skip
        stage.model.will(*(reply(calls=[call]) for call in calls), reply(answer(stage, 600)))
        stage.ask(f"improve {changed.name}", resume=turn > 0)
        # A cheap prompt counts only if it still holds what the model asked to see.
        seen = stage.model.steps[-1].prompt.decode().replace("\\", "")
        facts = [f"{marker} = {4000 + turn}", f"expected {(turn + 12) * 1111}", "test_case_20"]
        for path in (first, second, changed):
            facts += [line.strip().replace("\\", "") for line in path.read_text().splitlines() if line.isprintable()]
        left_out.update(fact for fact in facts if fact not in seen)
    steps = stage.model.steps
    late = steps[len(steps) // 2 :]
    return {
        "first prompt tokens": len(steps[0].prompt) / TOKEN_BYTES,
        "prefix breaks": sum(not after.prompt.startswith(before.prompt) for before, after in pairwise(steps)),
        "late hit rate %": sum(step.cached for step in late) / sum(len(step.prompt) for step in late) * 100,
        "billed tokens": sum(request.bill for request in stage.model.requests),
        "facts left out": len(left_out),
    }


SCENARIOS = {scenario.__name__: scenario for scenario in (start, stream, long, headless, flood, bill)}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", metavar="SCENARIO", help=", ".join(SCENARIOS))
    parser.add_argument("--agents", default=",".join(AGENTS))
    parser.add_argument("--seed", type=int, default=0, help="picks the project's files and the answers")
    parser.add_argument("--json", action="store_true")
    options = parser.parse_args()
    agents = [AGENTS[name] for name in options.agents.split(",")]
    for agent in agents:
        agent.install()
    enter_loopback_only_network()

    table: dict[str, Figures] = {}
    failed = False
    for name in options.scenarios or SCENARIOS:
        for agent in agents:
            try:
                with Stage(agent, options.seed) as stage:
                    for figure, value in SCENARIOS[name](stage).items():
                        table.setdefault(f"{name}: {figure}", {})[agent.name] = round(value, 2)
            except Exception as error:
                failed = True
                print(f"{name} failed for {agent.name}: {type(error).__name__}: {error}", file=sys.stderr)
    for name, count in table.get("bill: facts left out", {}).items():
        if count:
            failed = True
            print(f"bill failed for {name}: the model never saw {count} of the facts", file=sys.stderr)
    if options.json:
        print(json.dumps(table))
    else:
        print("| figure | " + " | ".join(agent.name for agent in agents) + " |\n|---|" + "--:|" * len(agents))
        for figure, row in table.items():
            print(f"| {figure} | " + " | ".join(str(row.get(agent.name, "–")) for agent in agents) + " |")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
