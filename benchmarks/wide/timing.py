"""Runs a row and times it."""

import os
import re
import shlex
import signal
import subprocess
import threading
import time
from collections import Counter
from contextlib import suppress
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.wide.rows import ENTER, ESC, Keys, Tool
from benchmarks.wide.world import TIANSHU
from benchmarks.yardstick.terminal import Terminal
from tests.support.model import call, say
from tianshu_tui.screens.session import DOUBLE_ESCAPE_SECONDS

PATIENCE_SECONDS, STILL_SECONDS = 90, 3
QUIET_SECONDS, QUIET_CPU_SECONDS = 0.06, 0.002
_NUMBERS = count()
_FAILED_CALL = re.compile("✗ (Could not|Ran)")


class Failed(Exception):
    pass


class Times(NamedTuple):
    wall: float
    cpu: float  # With that of the programs that it ran.
    loop: float = 0.0  # CPU on the app's or the server's event loop, during which nothing else is answered.

    def __sub__(self, other):
        return Times(*(mine - theirs for mine, theirs in zip(self, other, strict=True)))


def spent(root, others):
    """So far, by a process with an event loop, and by the others that work for it."""
    cpu = _own_cpu(root) + sum(root.cpu_times()[2:4])
    for process in others:
        with suppress(psutil.NoSuchProcess):
            cpu += sum(process.cpu_times()[:4])
    loop = int(Path(f"/proc/{root.pid}/task/{root.pid}/schedstat").read_text().split()[0]) / 1e9
    return Times(time.monotonic(), cpu, loop)


def _own_cpu(process):
    return time.clock_gettime(~process.pid << 3 | 2)  # What clock_getcpuclockid gives on Linux.


def in_shell(row, world):
    for earlier in row.after:
        in_shell(earlier, world)
    place = getattr(world, row.place)
    world.model.will(*row.replies)
    command, stdin = [TIANSHU, *shlex.split(row.line.format(w=world))], row.stdin.format(w=world)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    began = time.monotonic()
    with subprocess.Popen(command, cwd=place.folder, env=os.environ | place.variables, text=True, **pipes) as process:
        process.stdin.write(stdin)
        process.stdin.close()
        kill = partial(os.kill, process.pid, signal.SIGKILL)  # Popen's own may reap it, and lose its times.
        (watchdog := threading.Timer(PATIENCE_SECONDS, kill)).start()
        output = ""
        while not (row.until and row.until in output) and (line := process.stdout.readline()):
            output += line
        watchdog.cancel()
        if row.until:
            kill()
        _, status, usage = os.wait4(process.pid, 0)
    if row.until not in output or (status and not row.until):
        raise Failed(output[-1000:])
    return Times(time.monotonic() - began, usage.ru_utime + usage.ru_stime)


class App(Terminal):
    def __init__(self, world, place):
        super().__init__([TIANSHU, *place.flags], place.folder, os.environ | place.variables)
        self._world, self._escaped_at = world, 0
        self.expect("coder")
        self._settle()

    @cached_property
    def text(self):
        """Reading the screen at every poll would take a core from the app."""
        return super().text

    def _take(self, data):
        vars(self).pop("text", None)
        super()._take(data)

    def time(self, row):
        for earlier in row.after:
            self.time(earlier)
        self._world.model.requests.clear()
        return self._time_tool(row) if isinstance(row, Tool) else self._time_keys(row)

    def _time_keys(self, row: Keys):
        """Its CPU counts until the app is at rest again."""
        *typed, last = (keys.format(w=self._world) for keys in row.keys)
        for keys in typed:
            self.send(keys)
            self._settle()
        before, began = self.text, self._now()
        self.send(last)
        echo = typed[0] if last == ENTER else None
        self._await(lambda text: _is_new(row.until, echo, text, before))
        wall = time.monotonic() - began.wall
        self._settle()
        times = (self._now() - began)._replace(wall=wall)
        if row.leave:
            self._press(row.leave)
        return times

    def _press(self, key):
        if key == ESC:
            self.rest(self._escaped_at + DOUBLE_ESCAPE_SECONDS - time.monotonic())
        before = self.text
        self.send(key)
        self.wait(lambda: self.text != before, 1)
        if key == ESC:
            self._escaped_at = time.monotonic()
        self._settle()

    def _time_tool(self, row: Tool):
        number, moments, results = next(_NUMBERS), [], []
        ((name, arguments),) = row.reply.calls
        arguments = {key: self._filled(value, number) for key, value in arguments.items()}
        model, usual = self._world.model, self._world.model.otherwise

        def answer(request):
            texts = request.user_texts
            if f"Row {number}" not in texts or "about to be compacted" in texts[-1]:  # Not a step of this turn.
                return usual
            moments.append(self._now()._replace(wall=request.arrived if moments else time.monotonic()))
            results.extend(request.tool_results[-1:] if moments[1:] else ())
            reply = call("use_tool", name=name, arguments=arguments)
            return say(f"Finished {number}.") if results else reply

        model.otherwise = answer
        try:
            self.send(f"Row {number}")
            self._settle()
            self.send(ENTER)
            if row.answer:
                self._await(lambda text: re.search(row.answer[0], text))
                self._press(row.answer[1])
            self._await(lambda text: f"Finished {number}." in text)
            self._settle()
        finally:
            model.otherwise = usual
        if row.until not in results[0] or _FAILED_CALL.search(self.text.rpartition(f"Row {number}")[2]):
            raise Failed(results[0][:1000])
        if row.announces not in self.text:
            raise Failed(self.text)
        return (self._now() if row.announces else moments[1]) - moments[0]

    def _filled(self, argument, number):
        if callable(argument):
            return argument(self._world)
        return argument.format(w=self._world, n=number) if isinstance(argument, str) else argument

    def _await(self, shows):
        """Waits for as long as the screen keeps changing, as the spinner makes it."""
        deadline, before = time.monotonic() + PATIENCE_SECONDS, None
        with suppress(OSError):
            while self.text != before and time.monotonic() < deadline:
                before = self.text
                if self.wait(lambda: shows(self.text), STILL_SECONDS):
                    return
        if not shows(self.text):
            raise Failed(self.text)

    def _settle(self):
        """Until the app's own process rests."""
        deadline, before = time.monotonic() + PATIENCE_SECONDS, -1
        with suppress(OSError):
            while (own := _own_cpu(self.child)) - before > QUIET_CPU_SECONDS and time.monotonic() < deadline:
                before = own
                self.rest(QUIET_SECONDS)

    def _now(self):
        root, *others = self.family()
        return spent(root, others)


def _is_new(pattern, echo, text, before):
    """Whether the pattern shows below the echo of a prompt or, with no echo in sight, more often than before."""
    *above, below = re.split(rf"(?m)^\W*{re.escape(echo)} *$", text) if echo else [text]
    if above or not pattern:
        return text != before and re.search(pattern, below)
    return Counter(re.findall(pattern, text)) - Counter(re.findall(pattern, before))
