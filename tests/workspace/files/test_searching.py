import asyncio
import os
import shutil

import psutil
import pytest

from tests.support.model import call, say
from tests.support.programs import require
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt
from tianshu_tui.workspace.search import scanner

both_ways = pytest.mark.usefixtures("either_searcher")


@both_ways
async def test_patterns_and_paths_are_never_taken_for_options_or_globs(use, lay_out):
    page = "app/[id]/(auth)/my page.tsx"
    lay_out({page: "push --force\nuser->name\n", "-v": "--force\n", "app/i/(auth)/other.ts": "->name\n"})
    assert (await use("grep", pattern="--force")).output == f"-v\n1:--force\n{page}\n1:push --force"
    assert (await use("grep", pattern="->name", path=page)).output == "2:user->name"
    assert (await use("grep", pattern="->name", path="app/[id]")).output == f"{page}\n2:user->name"
    assert (await use("grep", pattern="->name", glob="*.{ts,js}")).output == "app/i/(auth)/other.ts\n1:->name"
    assert (await use("glob", pattern=page)).output == page


@both_ways
@pytest.mark.parametrize("repository", [True, False])
async def test_ignored_files_are_skipped_unless_the_path_points_at_them(use, project, lay_out, repository):
    if not repository:
        shutil.rmtree(project / ".git")
    (project.parent / ".gitignore").write_text("*\n")
    shown = [".github/ci.yml", "src/a.py", "src/keep.log"]
    hidden = ["node_modules/p/dist/i.js", "src/target/x", "a.log", "src/b.log", "src/gen/g.py", "out/o.py"]
    lay_out(dict.fromkeys(shown + hidden, "needle\n"))
    lay_out({".gitignore": "\ufeff*.log\r\nsrc/gen\r\nout/*\r\n", "src/.gitignore": "!keep.log\n"})
    assert (await use("grep", pattern="needle")).output.split("\n")[::2] == shown
    assert (await use("glob", pattern="*.{py,log}", path="src")).output.split("\n") == shown[1:]
    assert (await use("glob", pattern="node_modules/p/**/*.js")).output == hidden[0]
    assert (await use("grep", pattern="needle", path="out")).output == "out/o.py\n1:needle"


@both_ways
async def test_no_rule_brings_back_the_repositorys_own_folder(use, lay_out):
    lay_out({".gitignore": "!*\n"})
    assert (await use("glob", pattern="*")).output == ".gitignore"
    assert (await use("glob", pattern=".git/HEAD")).output == ".git/HEAD"


@both_ways
async def test_a_log_with_a_late_nul_is_still_searched_by_name(use, lay_out):
    lay_out({"log": "filler\n" * 50_000 + "\0\nneedle\n"})
    assert (await use("grep", pattern="needle", path="log")).output == "50002:needle"


@both_ways
async def test_links_and_pipes_are_passed_over(use, project, home, lay_out):
    lay_out({"src/a": "needle\n"})
    (home / "private").write_text("needle\n")
    (project / "src/cycle").symlink_to(project)
    (project / "src/out").symlink_to(home)
    (project / "src/file").symlink_to(home / "private")
    os.mkfifo(project / "src/pipe")
    assert (await use("grep", pattern="needle")).output == "src/a\n1:needle"
    assert (await use("glob", pattern="**/*")).output == "src/a"
    listing = f"a\ncycle -> {project}\nfile -> {home}/private\nout -> {home}\npipe"
    assert (await use("ls", path="src")).output == listing


@both_ways
async def test_matches_in_a_secret_file_are_withheld(model, start, lay_out):
    lay_out({".env": "TOKEN=marker-123\n", "a.py": "TOKEN = env()\n"})
    model.will(call("grep", pattern="TOKEN"), say("Done."))
    await start(Mode.DEFAULT).asks("Find the token")
    assert model.requests[-1].last_tool_result == "a.py\n1:TOKEN = env()"
    assert b"marker-123" not in model.requests[-1].raw


@pytest.mark.parametrize("pattern", ["../home/*", "~/*", "out/*"])
async def test_a_glob_that_leaves_the_project_asks(model, start, project, home, pattern):
    (project / "out").symlink_to(home)
    model.will(call("glob", pattern=pattern), say("Fine."))
    user = start(Mode.DEFAULT)
    user.types("Look around")
    assert str(home) in (await user.decides("skip")).reason


async def test_past_a_limit_matching_files_are_no_longer_counted(use, lay_out):
    lay_out({f"src/{number:04}": "hit\n" for number in range(2001)})
    lines = (await use("grep", pattern="hit")).output.split("\n")
    assert lines[0] == "src/0000"
    assert lines[-1] == "[Over 2,000 files match. Narrow the pattern, path or glob.]"


@both_ways
async def test_long_results_are_bounded_and_say_where_the_rest_is(use, lay_out):
    lay_out({f"src/{part}/{number:03}": "hit\n" for part in "ab" for number in range(150)})
    lay_out({"noisy": "hit\n" * 500, "min.js": "x" * 50_000 + "hit" + "y" * 50_000})
    lines = (await use("grep", pattern="hit")).output.split("\n")
    assert lines[:3] == ["min.js", f"1:…{'x' * 80}hit{'y' * 157}…", "noisy (first 5 of 500)"]
    assert lines[-1] == "[Also in 206 more files: src/b/ 150, src/a/ 56. Narrow the pattern, path or glob.]"
    assert (await use("grep", pattern="hit", path="noisy")).output.endswith(
        "100:hit\n[More lines match. Narrow the pattern.]"
    )
    assert (await use("glob", pattern="src/**")).output.endswith(
        "049\n[100 more, in src/b/ 100. Narrow the pattern or path.]"
    )


@both_ways
async def test_odd_patterns_and_encodings_give_the_same_answer(use, lay_out):
    lay_out({"a": "foo(bar)\r\nfoo(baz)\r\n", "zh": "name = '这是一个测试文件'\n".encode("gbk")})
    assert (await use("grep", pattern=r"foo\((?!bar).*\)$")).output == "a\n2:foo(baz)"
    assert (await use("grep", pattern="name")).output == "zh\n1:name = '这是一个测试文件'"
    assert "not a valid regex" in (await use("grep", pattern="foo(")).output
    assert "does not exist" in (await use("grep", pattern="foo", path="nowhere")).output
    assert (await use("grep", pattern="foo", glob="*.rs")).summary == "no matches"


async def test_a_pathological_pattern_is_given_up(use, lay_out, monkeypatch):
    monkeypatch.setattr(scanner, "PATTERN_TIMEOUT_SECONDS", 0.05)
    lay_out({"f": "a" * 60 + "!\n"})
    assert "takes too long" in (await use("grep", pattern="(?=a)(a|aa)+$")).output


async def test_stopping_the_turn_ends_ripgrep(model, user, project):
    require("rg")
    with (project / "huge").open("wb") as file:
        file.write(b"text\n" * 100_000)
        file.truncate(200 * 2**30)

    def ripgreps():
        ours = {"name": "rg", "ppid": os.getpid()}
        return [process for process in psutil.process_iter(list(ours)) if process.info == ours]

    model.will(call("grep", pattern="needle", path="huge"))
    user.types("Search")
    async with asyncio.timeout(30):
        while not ripgreps():
            await asyncio.sleep(0.005)
        user.does(Interrupt(everything=True))
        await user.waits()
        while ripgreps():
            await asyncio.sleep(0.005)
    assert user.results[-1].status == "interrupted"
