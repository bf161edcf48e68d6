import json
import subprocess

import pytest

from tests.conftest import TIANSHU
from tests.support.model import call, fail, say
from tests.support.programs import git
from tests.support.subagents import result, worktrees
from tests.support.waiting import soon, until
from tianshu_tui.protocol.entries import CheckRan, TaskMoved, TurnJudged
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt


def task(name, *files, after="", **more):
    return {"id": name, "objective": name, "files": files, "after": after.split(), **more}


def team(*tasks):
    return call("use_tool", name="team", arguments={"tasks": tasks})


def writes(path, content="x = 1\n"):
    return [call("write_file", path=path, content=content), result(f"Wrote {path}.")]


def edits(path, old, new):
    return [
        call("read_file", path=path),
        call("edit_file", path=path, old_string=old, new_string=new),
        result("Edited."),
    ]


def files_of(project):
    return {path.name: path.read_bytes() for path in project.iterdir() if path.is_file()}


def waves(user):
    """The tasks that were merged between one check and the next."""
    found = [[]]
    for event in user.events:
        if isinstance(event, CheckRan):
            found.append([])
        elif isinstance(event, TaskMoved) and event.state == "merged":
            found[-1].append(event.id)
    return [wave for wave in found if wave]


async def test_six_tasks_with_overlapping_files_land_a_tested_change_and_one_rewind_takes_it_back(shop, cast, start):
    (shop / "notes.txt").write_text("mine, and not committed\n")
    before = files_of(shop)
    cast[""] = [
        team(
            task("rates", "rates.py"),
            task("discount", "cart.py"),
            task("count", "cart.py"),
            task("tax", "cart.py", "rates.py", after="rates"),
            task("readme", "README.md"),
            task("tests", "test_cart.py", "README.md", after="tax discount count"),
        )
    ]
    cast["rates"] = writes("rates.py", "VAT = 2\n")
    cast["discount"] = edits("cart.py", "def total", "def discount(n):\n    return n - 1\n\n\ndef total")
    # Each of these edits finds its place only if the one before it has been merged.
    cast["count"] = edits("cart.py", "def discount", "def count(p):\n    return len(p)\n\n\ndef discount")
    cast["tax"] = edits(
        "cart.py", "def count", "import rates\n\n\ndef tax(n):\n    return n * rates.VAT\n\n\ndef count"
    )
    cast["readme"] = writes("README.md", "A cart.\n")
    cast["tests"] = edits("test_cart.py", "cart.total([1, 2]), 3", "cart.tax(cart.discount(cart.count([0] * 4))), 6")
    cast["tests"].insert(2, call("run_tests"))
    user = start()

    await user.asks("/team add tax and discounts")

    assert cast.told.startswith("6 of 6 tasks done."), cast.told
    assert waves(user) == [["rates", "discount", "readme"], ["count"], ["tax"], ["tests"]]
    assert [check.outcome for check in user.saw(CheckRan)] == ["passed"] * 5
    assert user.saw(TurnJudged)[-1].verdict == "verified"
    assert "cart.tax(" in (shop / "test_cart.py").read_text()
    assert "Already done, by rates: Wrote rates.py." in cast.requests["tax"][0].user_texts[-1]
    assert cast.requests[""][1].prompt.startswith(cast.requests[""][0].prompt)
    assert worktrees(shop) == []

    await user.asks("/rewind 1")
    await user.asks("/team")

    assert files_of(shop) == before
    assert git(shop, "status", "--porcelain", ":(exclude)__pycache__") == "?? notes.txt\n"
    assert "There is no team" in user.announcements


@pytest.mark.parametrize(
    ("replies", "cause"),
    [
        ([fail(400, "No such model.")], "No such model."),
        ([say("All good!"), say("Really.")], "malformed: it holds no JSON object"),
        ([result("The spec is unclear.", success=False)], "It gave up: The spec is unclear."),
    ],
)
async def test_a_failed_task_blocks_only_what_depends_on_it_until_it_is_retried(shop, cast, start, replies, cause):
    plan = [task("a", "a.py"), task("b", "b.py", after="a"), task("c", "c.py", after="b"), task("d", "a.py", "d.py")]
    cast.update({"": [team(*plan)], "a": replies, **{name: writes(f"{name}.py") for name in "bcd"}})
    user = start()

    await user.asks("/team go")

    assert cause in cast.told
    assert "b: blocked by a.\nc: blocked by a.\nd: done." in cast.told
    assert user.results[-1].status == "failed"
    assert set(cast.requests) == {"", "a", "d"}

    cast.update({"": [team()], "a": writes("a.py")})
    await user.asks("/team resume")

    assert cast.told.startswith("4 of 4 tasks done.")
    assert len(cast.requests["d"]) == 2


async def test_a_wave_that_breaks_the_tests_holds_back_its_dependants_until_they_pass_again(shop, cast, start):
    cast[""] = [team(task("a", "cart.py", "c.py"), task("b", "b.py", after="a"), task("c", "c.py"))]
    cast.update(a=edits("cart.py", "sum(prices)", "0"), b=writes("b.py"), c=writes("c.py"))
    user = start()

    await user.asks("/team go")

    assert "a: failing. Merged into the project: cart.py." in cast.told
    assert "b: blocked by a.\nc: done." in cast.told
    assert "AssertionError: 0 != 3" in cast.told

    git(shop, "checkout", "cart.py")
    cast[""] = [team()]
    await user.asks("/team resume")

    assert cast.told.startswith("3 of 3 tasks done.")
    assert len(cast.requests["a"]) == 3


async def test_a_test_that_failed_before_the_team_is_no_tasks_fault(shop, cast, start):
    (shop / "cart.py").write_text("def total(prices):\n    return 0\n")
    cast.update({"": [team(task("a", "a.py"), task("b", "b.py", after="a"))], "a": writes("a.py"), "b": writes("b.py")})

    await start().asks("/team go")

    assert cast.told.startswith("2 of 2 tasks done.")
    assert "exited 1: test_total" in cast.told


async def test_a_patch_that_strays_or_conflicts_is_kept_whole_and_the_rest_are_merged(shop, cast, start):
    def user_edits_meanwhile(_):
        (shop / "cart.py").write_text("def total(prices):\n    return sum(prices) + 0\n")
        return result("Edited.")

    cast[""] = [team(task("stray", "a.py"), task("clash", "cart.py", "new.py"), task("fine", "lib"))]
    cast["stray"] = [writes("a.py")[0], *writes("other.py")]
    cast["clash"] = [writes("new.py")[0], *edits("cart.py", "sum(prices)", "sum([*prices])")[:2], user_edits_meanwhile]
    cast["fine"] = writes("lib/fine.py")

    await start().asks("/team go")

    assert "stray: failed. It changed 1 file outside its own: other.py." in cast.told
    assert "clash: failed. It conflicts with the present cart.py" in cast.told
    assert set(files_of(shop)) == {"cart.py", "test_cart.py"}
    assert "+ 0" in (shop / "cart.py").read_text()
    assert (shop / "lib/fine.py").exists()
    assert [folder in cast.told for folder in worktrees(shop)] == [True, True]


@pytest.mark.parametrize(
    ("tasks", "message"),
    [
        ([task("a", "a.py", after="b"), task("b", "b.py", after="a")], "cycle: a after b after a"),
        ([task("a", "a.py", after="z")], "a comes after z, which is no task"),
        ([task("a", "a.py"), task("b", "b.py", after="a", profile="big")], "b names the unknown profile big"),
        ([task("a", "../a.py")], "Name files or folders in the project"),
        ([task("a", "src/*.py")], "without wildcards"),
        ([task("a")], "tasks.0.files"),
        ([], "no unfinished team"),
    ],
)
async def test_a_bad_plan_is_refused_before_anything_runs(shop, cast, start, tasks, message):
    cast[""] = [team(*tasks)]
    user = start()

    await user.asks("Use a team")

    assert message in cast.told
    assert (list(cast.requests), user.saw(CheckRan)) == ([""], [])


async def test_plan_mode_starts_no_team(shop, cast, start):
    cast[""] = [team(task("a", "a.py"))]
    user = start(Mode.PLAN)

    await user.asks("/team go")
    assert "plan mode" in user.announcements
    await user.asks("Use a team")

    assert "plan mode" in cast.told
    assert list(cast.requests) == [""]


async def test_two_spellings_of_a_file_are_one_file_and_work_without_tests_is_called_unverified(project, cast, start):
    (project / "src").mkdir()
    (project / "src/a.txt").write_text("one\n")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    cast[""] = [team(task("a", "./a.txt"), task("b", str(project / "src/a.txt")))]
    cast.update(a=edits("a.txt", "one", "two"), b=edits("a.txt", "two", "three"))

    await start(folder=project / "src").asks("/team go")

    assert (project / "src/a.txt").read_text() == "three\n"
    assert cast.told.endswith("Unverified: no check ran.")


def stalls_in_the_second_wave(cast, hold):
    cast[""] = [team(task("a", "a.py"), task("b", "b.py", after="a")), team()]
    cast.update(a=writes("a.py"), b=[writes("b.py")[0], say("Thinking", hold=hold), *writes("b.py")])
    return lambda: len(cast.requests.get("b", ())) == 2


async def test_a_team_stopped_with_esc_keeps_its_work_and_resumes(shop, cast, start, never):
    has_stalled = stalls_in_the_second_wave(cast, never)
    user = start()
    user.types("/team go")
    await soon(has_stalled)

    user.does(Interrupt())
    await user.waits()

    (kept,) = worktrees(shop)
    assert user.results[-1].status == "interrupted"
    assert f"b: waiting. Its work is not applied, and is kept in {kept}" in user.results[-1].output

    await user.asks("/team resume")

    assert cast.told.startswith("2 of 2 tasks done.")
    assert len(cast.requests["a"]) == 2


def test_a_killed_team_resumes_where_it_was_and_still_goes_back_in_one_rewind(shop, cast, tianshu, never):
    before, has_stalled = files_of(shop), stalls_in_the_second_wave(cast, never)
    with subprocess.Popen([TIANSHU, "--bypass", "-p", "/team go"], cwd=shop, stdin=subprocess.DEVNULL) as process:
        try:
            until(has_stalled)
        finally:
            process.kill()

    assert (
        "a: done. Merged into the project: a.py. Wrote a.py.\nb: waiting."
        in tianshu("--continue", "-p", "/team").stdout
    )
    run = json.loads(tianshu("--continue", "--bypass", "--output-format", "json", "-p", "/team resume").stdout)

    assert (run["ok"], run["verdict"], run["files_written"]) == (True, "verified", ["b.py"])
    assert len(cast.requests["a"]) == 2
    assert tianshu("--continue", "-p", "/rewind 1").returncode == 0
    assert files_of(shop) == before


async def test_each_patch_needs_the_users_approval_and_a_declined_one_fails_only_its_task(project, cast, start):
    git(project, "commit", "-qm", "Start", "--allow-empty")
    cast.update({"": [team(task("a", "a.txt"), task("b", "b.txt"))], "a": writes("a.txt"), "b": writes("b.txt")})
    user = start(Mode.DEFAULT, allow=("write_file",))
    user.types("/team go")

    await user.decides("skip")
    await user.decides("allow")
    await user.waits()

    assert "a: failed. Not run. The user declined." in cast.told
    assert set(files_of(project)) == {"b.txt"}


async def test_without_a_commit_tasks_work_in_place_and_still_go_back(project, cast, start):
    cast.update({"": [team(task("a", "a.txt"), task("b", "b.txt"))], "a": writes("a.txt"), "b": writes("b.txt")})
    user = start()

    await user.asks("/team go")
    assert set(files_of(project)) == {"a.txt", "b.txt"}
    await user.asks("/rewind 1")

    assert cast.told.startswith("2 of 2 tasks done.")
    assert files_of(project) == {}


def test_a_headless_run_fails_while_its_team_is_unfinished(shop, cast, tianshu):
    cast.update({"": [team(task("a", "a.py"), task("b", "b.py"))], "a": writes("a.py"), "b": [fail(400, "Broken.")]})

    run = tianshu("--bypass", "-p", "/team go")

    assert run.returncode == 1
    assert "The team is unfinished: 1 of 2 tasks done." in run.stderr

    cast.update({"": [team(), team(), team()], "b": [fail(400, "Still broken."), *writes("b.py")]})
    assert tianshu("--continue", "--bypass", "-p", "/team resume").returncode == 0


def test_a_plan_file_reaches_the_model_that_splits_the_work(shop, cast, tianshu):
    (shop / "plan.md").write_text("1. Add the rates.\n")
    cast.update({"": [team(task("a", "a.py"))], "a": writes("a.py")})

    run = tianshu("--bypass", "-p", "/team @plan.md")

    assert (run.returncode, (shop / "a.py").exists()) == (0, True)
    assert "1. Add the rates." in cast.requests[""][0].user_texts[-1]


async def test_the_result_says_what_was_merged_and_where_the_tests_ran(shop, cast, start):
    cast.update({"": [team(task("rates", "rates.py"))], "rates": writes("rates.py")})

    await start().asks("Go")

    assert "rates: done. Merged into the project: rates.py. Wrote rates.py." in cast.told
    assert "In the project, after merging: `" in cast.told and cast.told.endswith("unittest` passed.")
