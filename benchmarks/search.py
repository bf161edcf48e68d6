"""grep against bare ripgrep, and search_code, in a large repository: python benchmarks/search.py [FILES]

The files are slices of Python's standard library, so that words are as common and as rare as in real code.
"""

import asyncio
import os
import resource
import shutil
import statistics
import subprocess
import sys
import sysconfig
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import NamedTuple

from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.base.masking import Masker
from tianshu_tui.config.paths import Paths
from tianshu_tui.knowledge.search.index import IndexPolicy, SearchIndex
from tianshu_tui.knowledge.search.tool import SearchCodeInput, search_code
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.rules import RuleSet
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import CallContext
from tianshu_tui.tools.grep import GrepInput, grep
from tianshu_tui.workspace.files.known_files import Files

ROUNDS = 7
LINES_PER_FILE = 60
PATTERNS = ("no_such_name", "getaddrinfo", r"class \w+Error\(", "return")
QUERIES = (
    "parse http header", "where is the socket timeout set", "temporary directory cleanup", "decimal rounding mode",
    "how does the event loop cancel a task", "ZipFile extract", "return self", "thread pool shutdown", "quote url",
)  # fmt: skip


async def background_work(index: SearchIndex) -> None:
    for work in (index._updating, index._vectorizing):
        if work:
            await work


def lay_out(project: Path, files: int) -> None:
    library = sorted(Path(sysconfig.get_path("stdlib")).rglob("*.py"))
    sources = [path for path in library if "site-packages" not in path.parts]
    lines = cycle([line for path in sources for line in path.read_text(errors="replace").splitlines(keepends=True)])
    for number in range(files):
        path = project / f"p{number // 400}/m{number // 10}/f{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(next(lines) for _ in range(LINES_PER_FILE)))
    subprocess.run(["git", "init", "-q"], cwd=project, check=True)


class Cost(NamedTuple):
    wall: float
    cpu: float

    def __str__(self) -> str:
        return f"{self.wall * 1000:,.0f} ms ({self.cpu * 1000:,.0f} ms of CPU)"


def clocks() -> Cost:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Cost(time.perf_counter(), time.process_time() + children.ru_utime + children.ru_stime)


async def cost_of(work) -> Cost:
    before = clocks()
    await work
    return Cost(*(now - then for now, then in zip(clocks(), before, strict=True)))


def median(costs) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


async def measure_grep(files: Files, context: CallContext) -> None:
    def bare(pattern: str) -> None:
        with tempfile.TemporaryFile() as output:
            subprocess.run(["rg", "--line-number", pattern, "."], cwd=files.paths.project, stdout=output)

    for pattern in PATTERNS:
        ours, theirs = [], []
        for _ in range(ROUNDS):
            ours.append(await cost_of(grep(files, GrepInput(pattern=pattern)).run(context)))
            theirs.append(await cost_of(asyncio.to_thread(bare, pattern)))
        tool, ripgrep = median(ours), median(theirs)
        ratios = f"{tool.wall / ripgrep.wall:.2f}x ({tool.cpu / ripgrep.cpu:.2f}x)"
        print(f"grep {pattern}: {tool}, ripgrep {ripgrep}: {ratios}")


async def measure_search(files: Files, context: CallContext, permissions: Permissions) -> None:
    index = SearchIndex(files.paths, IndexPolicy(permissions.reads_freely, lambda: "", Masker()), print)

    def search(query: str):
        return search_code(files, lambda: index, permissions.reads_freely, SearchCodeInput(query=query)).run(context)

    async def build() -> None:
        await search("first")
        await background_work(index)

    building, delays = asyncio.create_task(cost_of(build())), []
    while not building.done():
        delays.append((await cost_of(asyncio.sleep(0.01))).wall * 1000 - 10)
    size = sum(file.stat().st_size for file in index.folder.iterdir()) >> 20
    print(f"indexing: {building.result()}, {size} MB")
    print(f"event loop late by: median {statistics.median(delays):.1f} ms, worst {max(delays):.0f} ms")
    index.mark_stale()
    print(f"query that first looks for changes: {await cost_of(search(QUERIES[0]))}")
    times = {query: median([await cost_of(search(query)) for _ in range(ROUNDS)]) for query in QUERIES}
    slowest = max(times, key=times.get)
    print(f"warm query: median {median(times.values())}, slowest {times[slowest]}: {slowest}")


async def main(folder: Path, count: int) -> None:
    lay_out(project := folder / "project", count)
    files = Files(Paths.around(project, folder / "home"))
    permissions = Permissions(Mode.DEFAULT, RuleSet(), Boundary(project=project, home=folder), None)
    context = CallContext("call", lambda event: None, folder, permissions.may_read)
    await measure_grep(files, context)
    await measure_search(files, context, permissions)
    print(f"load average: {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    if not shutil.which("rg"):
        sys.exit("This needs ripgrep.")
    sys.modules["fastembed"] = None  # BM25 alone.
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch).resolve(), int(sys.argv[1]) if sys.argv[1:] else 40_000))
