"""Times checkpoints in a clean repository against `git status`. Run it with the project's Python.

For each 40 tracked files, git also ignores 2 MB of sparse files in `node_modules` and a data file of 0.5 MB.
"""

import argparse
import asyncio
import os
import shutil
import statistics
import subprocess
import tempfile
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.tools import Command, Effects
from tianshu_tui.rewind.checkpoints.history import records_after
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.rewind.file_restorer import FileRestorer
from tianshu_tui.session.log import ROOT, SessionLog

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
    for number in range(files):
        (folder := project / f"node_modules/package{number // 20}").mkdir(parents=True, exist_ok=True)
        with open(folder / f"file{number}.js", "wb") as sparse:
            sparse.truncate(50_000)
    (project / "data").mkdir()
    for number in range(files // 40):
        (project / f"data/part{number}.bin").write_bytes(os.urandom(500_000))
    (project / ".gitignore").write_text("node_modules/\ndata/\n")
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
        shutil.rmtree(scratch / f"home{run}")
    return {name: statistics.median(each) for name, each in times.items()}


async def one_session(paths: Paths, timed: Callable[[str, Callable[[], Awaitable[object]]], Awaitable[None]]) -> None:
    paths.sessions.mkdir(parents=True)
    log, file = SessionLog(paths.sessions / "benchmark.jsonl", print), paths.project / "package0/module0/new.py"
    began = []

    async def start() -> None:
        began.append(Checkpoints(paths, log, log.append, lambda: 0, 2 << 30, tuple))

    async def command(change: Callable[[], object] = lambda: None, name: str = "") -> None:
        """It times only the wait before the command may start."""
        async with AsyncExitStack() as stack:
            around = began[0].around(Effects(runs=Command("change", paths.project)))
            start = partial(stack.enter_async_context, around)
            await (timed(name, start) if name else start())
            change()

    await timed("opening a session", start)
    for name in ("first checkpoint", "later turn's checkpoint"):
        async with began[0].turn(may_change=True):
            await command(name=name)  # With no model to overlap, the first command waits for all of it.
    async with began[0].turn(may_change=True):
        await command()
        await began[0].catch_up()  # The scan after a command overlaps the model's next answer.
        await command(lambda: file.write_text(str(time.time())), "each further command")
        await timed("end of a turn that changed a file", began[0].catch_up)
    async with began[0].turn(may_change=True):
        await command(partial(shutil.rmtree, paths.project / "data"))
    await timed("restoring the data folder", partial(roll_back, began[0], paths))
    began[0].close()
    await asyncio.sleep(0.1)  # The copier stops after its current file.


async def roll_back(checkpoints: Checkpoints, paths: Paths) -> None:
    restorer = FileRestorer(checkpoints, paths, str, None)
    plan = await restorer.agreed_plan(records_after(checkpoints.log, ROOT), always_ask=False)
    if not (plan and (await restorer.carry_out(plan)).is_complete and (paths.project / "data/part0.bin").exists()):
        raise SystemExit("The data folder did not come back.")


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
