"""What subagents cost in time and memory: python -m benchmarks.subagents [FILES]

Scouts take three steps against the scripted model, at 1 s a step, in the real command. A worktree is timed in turn
with `git worktree add`, and the medians are compared.
"""

import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.support.model import ScriptedModel, call, say
from tests.support.programs import git
from tianshu_tui.config.paths import Paths
from tianshu_tui.subagents.worktree import SubagentWorktree

ROUNDS = 3
STEPS = (call("grep", pattern="x"), call("read_file", path="p0/f0.py"), say('{"findings": [], "confidence": 1}'))


def lay_out(project: Path, files: int) -> Path:
    for n in range(files):
        (path := project / f"p{n // 50}/f{n}.py").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"x = {n}\n" * 20)
    git(project, "init", "-q")
    git(project, "add", ".")
    git(project, "-c", "gc.autoDetach=false", "commit", "-qm", "Start")
    (project / "p0/f0.py").write_text("x = 'uncommitted'\n")
    return project


def scouts(count: int, home: Path, project: Path) -> tuple[float, float]:
    """The seconds between the parent's two requests, and the peak memory in MB."""
    model, asked = ScriptedModel(), []

    def answer(request):
        if any("Objective:" in text for text in request.user_texts):
            time.sleep(1)
            return STEPS[len(request.tool_results)]
        asked.append(time.perf_counter())
        if not request.tool_results:
            return call("delegate", orders=[{"kind": "code_search", "objective": f"{n}"} for n in range(count)])
        return say(request.last_tool_result)

    model.otherwise = answer
    endpoint = {"baseUrl": model.url, "protocol": "openai", "models": [{"id": "coder"}]}
    (home / ".tianshu/config.json").write_text(json.dumps({"provider": {"default": "s", "providers": {"s": endpoint}}}))
    command = [sys.executable, "-m", "tianshu_tui", "-p", "Go"]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=project, text=True, **pipes)
    assert f"{count} of {count} succeeded" in process.stdout.read()
    peak = os.wait4(process.pid, 0)[2].ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    model.close()
    return asked[1] - asked[0], peak


async def worktrees(project: Path) -> tuple[float, float]:
    ours, gits = [], []
    for n in range(ROUNDS):
        worktree = SubagentWorktree(Paths.around(project), f"ours-{n}", git(project, "rev-parse", "HEAD").strip())
        began = time.perf_counter()
        await worktree.create()
        ours.append(time.perf_counter() - began)
        began = time.perf_counter()
        git(project, "worktree", "add", "-q", "--detach", str(worktree.path.with_name(f"git-{n}")))
        gits.append(time.perf_counter() - began)
    return statistics.median(ours), statistics.median(gits)


def main() -> None:
    files = int(sys.argv[1]) if sys.argv[1:] else 40_000
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        (root / "home/.tianshu").mkdir(parents=True)
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(HOME=str(root / "home"), PATH=path, PYTHON_KEYRING_BACKEND="keyring.backends.fail.Keyring")
        small = lay_out(root / "small", 100)
        (one, one_mb), (eight, eight_mb) = (scouts(count, root / "home", small) for count in (1, 8))
        print(f"one scout {one:.2f} s, eight {eight:.2f} s: {eight / one:.2f} times")
        print(f"each further scout adds {(eight_mb - one_mb) / 7:.2f} MB to {one_mb:.0f} MB")
        ours, gits = asyncio.run(worktrees(lay_out(root / "large", files)))
        print(f"a worktree of {files:,} files {ours:.2f} s, git's {gits:.2f} s: {ours / gits:.2f} times")


if __name__ == "__main__":
    main()
