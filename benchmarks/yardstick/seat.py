#!/usr/bin/env python3
"""Does a real job through an agent, with a capable model or a person answering in the model's place.

    seat.py start DESK AGENT JOB             sets the job up in the new folder DESK, and prints the first request
    seat.py say DESK < REPLY                 answers it, and prints what is new in the next
    seat.py more DESK                        prints the rest of a long request
    seat.py next DESK/small                  waits for the small model's first request, which someone else can answer
    seat.py hosted DESK AGENT JOB URL MODEL  a hosted model answers, over Chat Completions, with the key in JOB_API_KEY

A REPLY is text, then any number of calls. Each call is a line `@@ NAME` and one JSON object of arguments.
JOB is a name in jobs.toml, or a JSON file with a `project` folder, its `prompts`, and perhaps files for the `home`.
DESK/totals.json gets the steps, the bill and the grade. DESK/requests.jsonl keeps every step.
"""

from __future__ import annotations

import argparse
import json
import os
import re
import subprocess
import sys
import time
import urllib.request
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from agents import AGENTS, SMALL_MODEL, put
from billing import TOKEN_BYTES, Billed, BillingModel, reply
from jobs import JOBS
from stage import enter_loopback_only_network

from tests.support.model import Scripted

PAGE = 26_000
OUTPUT_TO_MISS_PRICE = 4


class Seat:
    """Shows each request through files, leaving out what an earlier request has shown."""

    def __init__(self, desk: Path) -> None:
        self._desk = desk
        self._histories: list[list[Any]] = []  # One for each conversation, since subagents have their own.

    def answer(self, request: Billed) -> Scripted:
        _publish(self._desk / "request", self._render(request))
        return _parse(_take(self._desk / "reply"))

    def _render(self, request: Billed) -> str:
        history, lines = request.messages, []
        if not self._histories:
            tools = map(json.dumps, request.body["tools"])
            lines = [f"[instructions]\n{request.body.get('instructions', '')}", "[tools]", *tools]
        number = next((n for n, seen in enumerate(self._histories) if history[: len(seen)] == seen), None)
        if is_new := number is None:
            number = len(self._histories)
            self._histories.append(history[:1] if number and history[:1] == self._histories[0][:1] else [])
        if len(self._histories) > 1:
            about = (
                "is new, with the same instructions and tools, and knows nothing of the others" if is_new else "goes on"
            )
            lines.append(f"[conversation {number + 1} {about}]")
        for item in history[len(self._histories[number]) :]:
            if item.get("role") != "assistant" and item.get("type") != "function_call":
                lines.append(f"[{item.get('role', 'tool')}]\n{_text_of(item.get('content') or item.get('output'))}")
            elif is_new:
                lines.append(f"[you]\n{json.dumps(item)}")
        self._histories[number] = history
        return "\n".join(lines)


def hosted(url: str, model: str) -> Callable[[Billed], Scripted]:
    def answer(request: Billed) -> Scripted:
        body = {key: request.body[key] for key in ("messages", "tools")} | {"model": model}
        headers = {"Content-Type": "application/json", "Authorization": f"Bearer {os.environ['JOB_API_KEY']}"}
        sent = urllib.request.Request(f"{url.rstrip('/')}/chat/completions", json.dumps(body).encode(), headers)
        with urllib.request.urlopen(sent, timeout=600) as response:
            message = json.load(response)["choices"][0]["message"]
        calls = [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls") or ()]
        answered = reply(message.get("content") or "", calls)
        answered.thinking = message.get("reasoning_content") or ""
        return answered

    return answer


def run(desk: Path, agent_name: str, job_name: str, answer: Callable[[Billed], Scripted]) -> str:
    job, agent, model, home = JOBS.get(job_name), AGENTS[agent_name], BillingModel(), desk / "home"
    own = {"project": desk / "project", "prompts": job.prompts} if job else json.loads(Path(job_name).read_text())
    project, bills = Path(own["project"]), Counter()

    def answer_and_bill(request: Billed) -> Scripted:
        answered = answer(request)
        calls = [(name, given if isinstance(given, str) else json.dumps(given)) for name, given in answered.calls]
        written = len(answered.thinking + answered.text) + sum(len(name + given) for name, given in calls)
        bills[request.body["model"]] += request.bill + written / TOKEN_BYTES * OUTPUT_TO_MISS_PRICE
        with (desk / "requests.jsonl").open("a") as log:
            print(json.dumps({"body": request.body, "text": answered.text, "calls": calls}), file=log)
        return answered

    model.otherwise = answer_and_bill
    for name, content in own.get("home", {}).items():
        put(home / name, content)
    env = {"HOME": str(home), "PATH": f"{project}/.venv/bin:/usr/local/bin:/usr/bin:/bin", "SHELL": "/bin/bash"}
    env |= {"LANG": "C.UTF-8", "SCRIPTED_KEY": "key", **agent.configure(home, project, model.url)}
    with (desk / "agent.log").open("w") as log:
        for number, prompt in enumerate(own["prompts"]):
            argv = agent.headless(prompt, resume=number > 0)
            subprocess.run(argv, cwd=project, env=env, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
    model.close()
    totals = {"steps": len(model.steps), "input": round(sum(step.bill for step in model.steps))}
    totals |= {"bill": round(bills.total()), "by model": {name: round(bill) for name, bill in bills.items()}}
    put(desk / "totals.json", totals | ({"tests passed": job.tests_passed(project)} if job else {}))
    return (desk / "totals.json").read_text()


def _text_of(content: object) -> str:
    if isinstance(content, list):
        return "\n".join(part.get("text", f"[{part.get('type')}]") for part in content)
    return str(content or "")


def _parse(text: str) -> Scripted:
    prose, *calls = re.split(r"^@@ +(\S+) *\n?", text, flags=re.MULTILINE)
    arguments = [json.loads(given, strict=False) for given in calls[1::2]]
    return reply(prose.strip(), list(zip(calls[::2], arguments, strict=True)))


def _publish(path: Path, text: str) -> None:
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").rename(path)


def _take(path: Path) -> str:
    while not path.exists():
        time.sleep(0.1)
    text = path.read_text()
    path.unlink()
    return text


def _show(desk: Path, text: str) -> None:
    (desk / "rest").write_text(text[PAGE:])
    print(text[:PAGE] + ("\n[the request goes on: run `more` before you answer]" if text[PAGE:] else ""))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("verb", choices=["start", "say", "more", "next", "hosted"])
    parser.add_argument("desk", type=lambda name: Path(name).resolve())
    parser.add_argument("agent", nargs="?", choices=AGENTS)
    for name in ("job", "url", "model"):
        parser.add_argument(name, nargs="?")
    options = parser.parse_args()
    desk = options.desk
    if os.environ.get("SEAT_SERVER"):
        enter_loopback_only_network()
        main_seat, seats = Seat(desk), {SMALL_MODEL: Seat(desk / SMALL_MODEL)}
        try:
            run(desk, options.agent, options.job, lambda asked: seats.get(asked.body["model"], main_seat).answer(asked))
        finally:
            for folder in (desk, desk / SMALL_MODEL):
                _publish(folder / "request", "[the conversation is over]")
        return
    if options.verb in ("start", "hosted"):
        AGENTS[options.agent].install()
        (desk / SMALL_MODEL).mkdir(parents=True)
        if job := JOBS.get(options.job):
            job.set_up(desk / "project")
    if options.verb == "hosted":
        print(run(desk, options.agent, options.job, hosted(options.url, options.model)))
        return
    if options.verb == "start":
        with (desk / "seat.log").open("w") as log:
            how = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, "start_new_session": True}
            server = subprocess.Popen([sys.executable, *sys.argv], env={**os.environ, "SEAT_SERVER": "1"}, **how)
        (desk / "pid").write_text(str(server.pid))
    elif options.verb == "say":
        _parse(text := sys.stdin.read())  # A malformed reply fails here, and can be sent again.
        _publish(desk / "reply", text)
    _show(desk, (desk / "rest").read_text() if options.verb == "more" else _take(desk / "request"))


if __name__ == "__main__":
    main()
