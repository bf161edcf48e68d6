"""Times checkpoints in a clean repository against `git status`. Run it with the project's Python."""

import argparse
import asyncio
import os
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from pathlib import Path

from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.tools import Command, Effects
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.session.log import SessionLog

RUNS = 7


def git(project: Path, *arguments: str) -> None:
    settings = ["-c", "user.name=Benchmark", "-c", "user.email=benchmark@example.invalid", "-c", "gc.auto=0"]
    environment = {"PATH": os.environ["PATH"]}
    subprocess.run(["git", *settings, *arguments], cwd=project, env=environment, check=True, capture_output=True)


def make_repository(project: Path, files: int) -> None:
    for number in range(files):
        path = project / f"package{number // 1000}/module{number // 20}/file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {number}\n" * 40)
    time.sleep(1.1)  # Git rereads files that are as new as its index.
    for arguments in (["init"], ["add", "-A"], ["commit", "-m", "Add files"], ["gc"]):
        git(project, *arguments)


async def measure(project: Path, scratch: Path) -> dict[str, float]:
    times: dict[str, list[float]] = {}

    async def timed(name: str, work: Callable[[], Awaitable[object]]) -> None:
        began = time.perf_counter()
        await work()
        times.setdefault(name, []).append((time.perf_counter() - began) * 1000)

    for run in range(RUNS):
        await timed("git status", lambda: asyncio.to_thread(git, project, "status"))
        await one_session(Paths.around(project, scratch / f"home{run}"), timed)
    return {name: statistics.median(each) for name, each in times.items()}


async def one_session(paths: Paths, timed: Callable[[str, Callable[[], Awaitable[object]]], Awaitable[None]]) -> None:
    paths.sessions.mkdir(parents=True)
    log, file = SessionLog(paths.sessions / "benchmark.jsonl", print), paths.project / "package0/module0/new.py"
    began = []

    async def start() -> None:
        began.append(Checkpoints(paths, log, log.append, lambda: 0, 2 << 30, tuple))

    async def command(change: Callable[[], object] = lambda: None) -> None:
        async with began[0].around(Effects(runs=Command("change", paths.project))):
            change()

    await timed("opening a session", start)
    for name in ("first checkpoint", "later checkpoint"):
        async with began[0].turn(may_change=True):
            await timed(name, command)  # With no model to overlap, the first command waits for all of it.
    async with began[0].turn(may_change=True):
        await command()
        await timed("each further command", lambda: command(lambda: file.write_text(str(time.time()))))
        await timed("end of a turn that changed a file", began[0].catch_up)
    began[0].close()
    file.unlink()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=int, nargs="*", default=[100, 40_000])
    for files in parser.parse_args().files:
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder).resolve()
            make_repository(scratch / "project", files)
            medians = asyncio.run(measure(scratch / "project", scratch))
        print(f"{files:,} files, median of {RUNS}")
        for name, milliseconds in medians.items():
            print(f"  {name:36}{milliseconds:8.1f} ms{milliseconds / medians['git status']:7.2f}x")


if __name__ == "__main__":
    main()
