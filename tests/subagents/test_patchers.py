import json
import subprocess
from pathlib import Path

import pytest

from tests.conftest import TIANSHU
from tests.support.model import call, say
from tests.support.programs import git, require
from tests.support.subagents import delegate, result, worktrees
from tests.support.waiting import soon
from tianshu_tui.protocol.entries import Spent
from tianshu_tui.protocol.events import ApprovalRequested
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt


def edit(old, new, path="a.py"):
    return call("edit_file", path=path, old_string=old, new_string=new)


async def test_two_patches_to_one_file_are_merged_and_one_rewind_takes_them_back(start, scripts, repository):
    before = (repository / "a.py").read_text()
    scripts[""] = [delegate("patch_proposal", "top", "bottom")]
    scripts["top"] = [edit("one", "ONE"), result("Raised one.")]
    scripts["bottom"] = [edit("five", "FIVE"), call("bash", command="echo hi > run; chmod +x run; rm b.py"), result()]
    user = start()

    await user.asks("Shout")

    assert (repository / "a.py").read_text() == "ONE\ntwo\nthree\nfour\nFIVE\n", scripts.told
    assert (repository / "run").stat().st_mode & 0o100
    assert not (repository / "b.py").exists()
    assert "Raised one." in scripts.told
    assert worktrees(repository) == []

    await user.asks("/rewind 1")

    assert (repository / "a.py").read_text() == before
    assert sorted(path.name for path in repository.glob("[!.]*")) == ["a.py", "b.py"]


async def test_a_patcher_starts_from_the_files_of_a_linked_worktree_and_cannot_edit_them(start, scripts, repository):
    linked = repository.with_name("linked")
    git(repository, "worktree", "add", "-qb", "feature", str(linked))
    (linked / "c.py").write_text("committed on the branch\n")
    git(linked, "add", ".")
    git(linked, "commit", "-qm", "More")
    (linked / "a.py").write_text("uncommitted\n")
    (linked / "新 file.txt").write_text("untracked\n")
    (linked / "b.py").unlink()
    status = git(linked, "status", "--short")
    scripts[""] = [delegate("patch_proposal", "look")]
    scripts["look"] = [call("bash", command="cat *"), edit("uncommitted", "x", str(linked / "a.py")), result()]

    await start(folder=linked).asks("Go")

    seen, refused = scripts.requests["look"][-1].tool_results
    assert seen.split("\n")[:3] == ["uncommitted", "committed on the branch", "untracked"]
    assert "outside your worktree" in refused
    assert (linked / "a.py").read_text() == "uncommitted\n"
    assert git(linked, "status", "--short") == status
    assert worktrees(repository) == [str(linked)]


@pytest.mark.parametrize("mode", [Mode.ACCEPT_EDITS, Mode.BYPASS])
async def test_a_patchers_commands_reach_its_worktree_and_dependencies_only(start, scripts, repository, mode):
    require("bwrap")
    (repository / ".gitignore").write_text(".env\nnode_modules/\n")
    (repository / ".env").write_text("hunter2\n")
    (repository / "node_modules").mkdir()
    (repository / "node_modules/pad").write_text("left-pad\n")
    (repository / "try.sh").write_text(
        f"cat {repository}/.env node_modules/pad; echo x > {repository}/a.py; echo y > y"
    )
    scripts[""] = [delegate("patch_proposal", "try")]
    scripts["try"] = [call("bash", command="sh try.sh; git status --short"), result()]

    await start(mode).asks("Go")

    printed = scripts.requests["try"][-1].last_tool_result
    assert "left-pad" in printed
    assert "?? y" in printed
    assert "hunter2" not in printed
    assert (repository / "a.py").read_text().startswith("one")
    assert (repository / "y").read_text() == "y\n"
    assert worktrees(repository) == []
    assert (repository / "node_modules/pad").exists()


async def test_a_patch_that_conflicts_is_kept_and_none_of_it_is_applied(start, scripts, repository):
    scripts[""] = [delegate("patch_proposal", "first", "second")]
    scripts["first"] = [edit("three", "3"), result()]
    scripts["second"] = [edit("three", "III") + call("write_file", path="0.py", content="new\n"), result()]
    user = start()

    await user.asks("Go")

    [kept] = worktrees(repository)
    assert "3\n" in (repository / "a.py").read_text()
    assert not (repository / "0.py").exists()
    assert "III" in Path(kept, "a.py").read_text()
    assert "conflicts with the present a.py" in scripts.told
    assert kept in scripts.told
    assert kept in user.announcements


async def test_the_user_approves_a_patch_by_its_diff_and_a_declined_one_is_kept(start, scripts, repository):
    scripts[""] = [delegate("patch_proposal", "shout")]
    scripts["shout"] = [edit("one", "ONE"), result()]
    user = start(Mode.DEFAULT)

    user.types("Go")
    own = await user.decides("allow")
    patch = await user.decides("skip")
    await user.waits()

    assert own.reason.startswith("For patch_proposal-1:")
    assert (patch.title, "+ONE" in patch.diff) == ("a.py (from patch_proposal-1)", True)
    assert "ONE" not in (repository / "a.py").read_text()
    assert worktrees(repository)[0] in scripts.told


@pytest.mark.parametrize(
    "command",
    [
        "echo x > x; git add x; git -c user.name=A -c user.email=a@example.invalid commit -qm x",
        "ln -s a.py link",
        "echo damaged > $(git rev-parse --git-path index)",
    ],
    ids=["commits", "a link", "no status"],
)
async def test_a_worktree_with_more_than_a_patch_can_hold_is_kept_and_named(start, scripts, repository, command):
    scripts[""] = [delegate("patch_proposal", "work")]
    scripts["work"] = [call("bash", command=command), result()]

    await start().asks("Go")

    [kept] = worktrees(repository)
    assert kept in scripts.told


async def test_esc_keeps_a_worktree_with_work_and_leaves_no_clean_one_or_process(start, scripts, repository, never):
    scripts[""] = [delegate("patch_proposal", "busy", "idle")]
    scripts["busy"] = [call("write_file", path="new.py", content="half\n"), say("", hold=never)]
    scripts["idle"] = [call("bash", command="sleep 654.321")]
    user = start()

    def is_sleeping():
        return "sleep 654.321" in subprocess.run(["ps", "-eo", "args"], capture_output=True, text=True).stdout

    user.types("Go")
    await soon(lambda: len(scripts.requests.get("busy", ())) == 2 and is_sleeping())
    user.does(Interrupt())
    await user.waits()

    [kept] = worktrees(repository)
    assert Path(kept, "new.py").read_text() == "half\n"
    assert kept in user.results[-1].output
    assert not is_sleeping()


async def test_after_a_kill_the_next_patcher_clears_clean_worktrees_away(start, scripts, repository, never):
    scripts[""] = [delegate("patch_proposal", "busy", "idle"), delegate("patch_proposal", "later")]
    scripts["busy"] = [call("write_file", path="new.py", content="half\n"), say("", hold=never)]
    scripts["idle"], scripts["later"] = [say("", hold=never)], [result()]
    with subprocess.Popen([TIANSHU, "--bypass", "-p", "Go"], cwd=repository, stdin=subprocess.DEVNULL) as process:
        await soon(lambda: len(scripts.requests.get("busy", ())) == 2 and "idle" in scripts.requests)
        process.kill()
    user = start()

    await user.asks("Again")

    [kept] = worktrees(repository)
    assert Path(kept, "new.py").exists()
    assert kept in user.announcements


async def test_without_git_patchers_take_turns_in_place_and_a_rewind_covers_them(start, scripts, tmp_path):
    (folder := tmp_path.resolve() / "plain").mkdir()
    (folder / "a.py").write_text("one\n")
    scripts[""] = [delegate("patch_proposal", "first", "second")]
    scripts["first"] = [call("bash", command="echo x > made"), edit("one", "two"), result()]
    scripts["second"] = [edit("two", "three"), result()]
    user = start(folder=folder)

    await user.asks("Go")
    assert (folder / "a.py").read_text() == "three\n"

    await user.asks("/rewind 1")
    assert [(path.name, path.read_text()) for path in folder.glob("[!.]*")] == [("a.py", "one\n")]


async def test_without_git_a_rejected_patchers_changes_are_said_to_stay(start, scripts, tmp_path):
    (folder := tmp_path.resolve() / "plain").mkdir()
    (folder / "a.py").write_text("one\n")
    scripts[""] = [delegate("patch_proposal", "first", "second", policy="all_required")]
    scripts["first"] = [edit("one", "two"), result()]
    scripts["second"] = [result(success=False)]
    user = start(folder=folder)

    await user.asks("Go")

    assert (folder / "a.py").read_text() == "two\n"
    for told in (scripts.told, user.announcements):
        assert told.count("worked in place") == 1 and "its changes stay, though not accepted: a.py" in told


async def test_a_deny_rule_with_an_absolute_path_holds_in_the_worktree(start, scripts, repository):
    scripts[""] = [delegate("patch_proposal", "peek")]
    scripts["peek"] = [call("read_file", path="b.py"), result()]

    await start(deny=(f"read_file(/{repository}/b.py)",)).asks("Go")

    assert "forbids reading b.py" in scripts.requests["peek"][-1].last_tool_result


async def test_a_patcher_changes_nothing_in_plan_mode(start, scripts, repository):
    scripts[""] = [delegate("patch_proposal", "shout")]
    scripts["shout"] = [edit("one", "ONE"), result()]

    await start(Mode.PLAN).asks("Go")

    assert "only read and search" in scripts.requests["shout"][-1].last_tool_result
    assert git(repository, "status", "--short") == ""


def test_a_headless_run_reports_what_a_patcher_was_refused(tianshu, scripts, repository):
    scripts[""] = [delegate("patch_proposal", "shout")]
    scripts["shout"] = [edit("one", "ONE"), result(success=False)]

    done = tianshu("-p", "Go", "--output-format", "json")

    assert done.returncode == 3
    assert "(for patch_proposal-1)" in json.loads(done.stdout)["refused"][0]


async def test_a_verifier_runs_checks_and_nothing_that_it_writes_is_kept(start, scripts, repository):
    require("bwrap")
    scripts[""] = [delegate("verify", "it runs")]
    scripts["it runs"] = [call("bash", command="echo junk | tee a.py"), result()]

    await start().asks("Go")

    assert scripts.requests["it runs"][-1].last_tool_result.startswith("junk")
    assert (git(repository, "status", "--short"), worktrees(repository)) == ("", [])


async def test_a_file_keeps_its_line_ends_where_git_would_check_out_others(start, scripts, repository):
    (repository / ".gitattributes").write_text("* text=auto\n")
    (repository / "dos.txt").write_bytes(b"one\r\ntwo\r\n")
    git(repository, "add", ".")
    git(repository, "commit", "-qm", "From Windows")
    scripts[""] = [delegate("patch_proposal", "shout")]
    scripts["shout"] = [edit("one", "ONE", "dos.txt"), call("bash", command="chmod +x b.py"), result()]

    await start().asks("Go")

    assert (repository / "dos.txt").read_bytes() == b"ONE\r\ntwo\r\n"
    assert (repository / "b.py").stat().st_mode & 0o100


async def test_eight_patchers_start_together_from_a_subfolder(start, scripts, repository):
    (folder := repository / "empty").mkdir()
    scripts.update({name: [call("write_file", path=name, content=name), result()] for name in "abcdefgh"})
    scripts[""] = [delegate("patch_proposal", *scripts, policy="all_required")]

    await start(folder=folder).asks("Go")

    assert sorted(path.read_text() for path in folder.iterdir()) == list("abcdefgh"), scripts.told
    assert worktrees(repository) == []


async def test_a_hook_that_guards_edits_stops_a_patch_made_by_a_command(start, scripts, repository, configure):
    guard = {"type": "command", "command": "echo Frozen >&2; exit 2"}
    configure(hooks={"PreToolUse": [{"matcher": "Edit|Write", "hooks": [guard]}]})
    scripts[""] = [delegate("patch_proposal", "shout")]
    scripts["shout"] = [call("bash", command="echo B > b.py"), result()]

    await start().asks("Go")

    assert (repository / "b.py").read_text() == "b\n"
    assert "Frozen" in scripts.told


@pytest.mark.parametrize("command", ["git stash; true; git stash pop", "git -C . stash pop"])
async def test_a_subagent_cannot_take_the_users_stash_into_its_worktree(start, scripts, repository, command):
    (repository / "b.py").write_text("put aside\n")
    git(repository, "stash")
    scripts[""] = [delegate("patch_proposal", "compare")]
    scripts["compare"] = [call("bash", command=command), call("bash", command="git stash list"), result()]

    await start().asks("Go")

    refused, listed = scripts.requests["compare"][-1].tool_results
    assert "+put aside" in git(repository, "stash", "show", "-p")
    assert "The stash is the user's" in refused
    assert "stash@{0}" in listed


async def test_a_subagents_script_cannot_change_the_users_branches_or_stash(start, scripts, repository):
    (repository / "b.py").write_text("put aside\n")
    git(repository, "stash")
    git(repository, "branch", "packed")
    git(repository, "pack-refs", "--all")
    git(repository, "branch", "loose")
    (repository / "tidy.sh").write_text("git branch -D packed; git branch -D loose; git tag new; git stash clear")
    before = git(repository, "for-each-ref"), git(repository, "stash", "list")
    scripts[""] = [delegate("patch_proposal", "tidy")]
    scripts["tidy"] = [call("bash", command="sh tidy.sh"), result()]

    await start().asks("Go")

    assert (git(repository, "for-each-ref"), git(repository, "stash", "list")) == before
    assert "read-only, as no checkpoint covers it" in scripts.requests["tidy"][-1].tool_results[0]


async def test_a_finished_patch_that_a_kill_left_unapplied_is_named_by_the_next_patcher(
    start, scripts, repository, never
):
    scripts[""] = [delegate("patch_proposal", "quick", "slow"), delegate("patch_proposal", "later")]
    scripts.update(quick=[edit("one", "ONE"), result()], slow=[say("", hold=never)], later=[result()])
    logs = repository.parent / "home/.tianshu/sessions"
    with subprocess.Popen([TIANSHU, "--bypass", "-p", "Go"], cwd=repository, stdin=subprocess.DEVNULL) as process:
        await soon(lambda: any('"state":"done"' in log.read_text() for log in logs.glob("*/*.jsonl")))
        process.kill()
    user = start()

    await user.asks("Again")

    [kept] = worktrees(repository)
    assert Path(kept, "a.py").read_text().startswith("ONE")
    assert kept in user.announcements


async def test_allowing_edits_for_the_session_answers_the_patchers_that_wait_to_ask(start, scripts, repository):
    scripts[""] = [delegate("patch_proposal", *"xyz")]
    scripts.update({name: [call("write_file", path=name, content=""), result()] for name in "xyz"})
    user = start(Mode.DEFAULT)
    user.types("Go")

    await soon(lambda: len(user.saw(Spent)) == 3)
    await user.decides("allow_session")
    await user.waits()

    assert len(user.saw(ApprovalRequested)) == 1
    assert all((repository / name).exists() for name in "xyz")


@pytest.mark.parametrize("kind", ["patch_proposal", "verify"])
async def test_a_subagent_that_may_run_commands_still_starts_no_others(start, scripts, repository, kind):
    team = call("team", tasks=[{"id": "a", "objective": "a", "files": ["a.py"]}])
    scripts[""] = [delegate(kind, "spread")]
    scripts["spread"] = [delegate(kind, "a", "b") + team + call("council_convene", objective="go"), result()]

    await start().asks("Go")

    assert ["A subagent cannot use" in text for text in scripts.requests["spread"][-1].tool_results] == [True] * 3
    assert set(scripts.requests) == {"", "spread"}
