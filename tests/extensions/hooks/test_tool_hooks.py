import json
import re

import psutil
import pytest

from tests.support.model import call, say
from tests.support.waiting import soon
from tianshu_tui.extensions.hooks.calls import hook_inputs
from tianshu_tui.protocol.entries import TurnEnded
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.ops import Interrupt
from tianshu_tui.protocol.tools import Effects

TOUCH = call("bash", command="touch made")
PATCH = "*** Begin Patch\n*** Add File: a.txt\n+a\n*** Add File: locked.txt\n+b\n*** End Patch"


def pre(**fields):
    return {"hookSpecificOutput": {"hookEventName": "PreToolUse", **fields}}


async def turn(start, model, *replies, prompt="Go", **options):
    model.will(*replies, say("Done."))
    user = start(**options)
    await user.asks(prompt)
    assert user.saw(TurnEnded)[-1].outcome == "done"
    return user


@pytest.mark.parametrize(
    "guard",
    [
        "echo 'Use make.' >&2; exit 2",
        pre(permissionDecision="deny", permissionDecisionReason="Use make."),
        {"decision": "block", "reason": "Use make."},
        """echo checking; echo '{"decision": "block", "reason": "Use make."}'""",
    ],
)
async def test_a_guard_blocks_a_call_even_in_bypass_and_the_model_learns_why(start, model, project, hook, guard):
    hook("PreToolUse", pre(permissionDecision="allow"))
    hook("PreToolUse", guard, "Bash")
    await turn(start, model, TOUCH)
    assert not (project / "made").exists()
    assert "blocked it: Use make." in model.requests[-1].last_tool_result


async def test_a_script_gets_the_names_that_its_matcher_uses(start, model, project, spy):
    theirs, ours, other = spy("PreToolUse", "Edit|Write"), spy("PostToolUse", "write_file"), spy("PreToolUse", "Bash")
    await turn(start, model, call("write_file", path="说明.md", content="hi"))
    [before], [after] = theirs(), ours()
    assert (before["tool_name"], after["tool_name"], other()) == ("Write", "write_file", [])
    assert before["tool_input"] == {"path": "说明.md", "file_path": str(project / "说明.md"), "content": "hi"}
    assert (before["cwd"], before["permission_mode"]) == (str(project), "bypassPermissions")
    assert after["tool_response"]["filePath"] == str(project / "说明.md")


async def test_guards_on_bash_and_edit_also_see_the_git_tool_and_each_file_of_a_patch(start, model, project, hook):
    hook("PreToolUse", "! grep -q 'git.* tag' || exit 2", "Bash")
    hook("PreToolUse", """! grep -q '"file_path": "[^"]*locked' || exit 2""", "Edit|Write")
    tag = call("use_tool", name="git", arguments={"args": "tag v1"})
    user = await turn(start, model, tag + call("use_tool", name="apply_patch", arguments={"patch": PATCH}))
    assert [result.status for result in user.results] == ["refused", "refused"]
    assert not (project / "a.txt").exists()


async def test_two_hooks_run_together_and_each_gets_all_of_a_large_payload(start, model, project, hook):
    for mine, other in ("ab", "ba"):
        script = project / f"{mine}.sh"
        script.write_text(f"#!/bin/sh\ncat > {mine}.json; touch {mine}; until [ -e {other} ]; do sleep 0.01; done")
        script.chmod(0o755)
    hook("PreToolUse", "$CLAUDE_PROJECT_DIR/a.sh")
    hook("PreToolUse", '"$CLAUDE_PROJECT_DIR"/b.sh')
    user = await turn(start, model, call("write_file", path="big", content="x" * 200_000), trust=True)
    assert user.results[0].status == "ok"
    for name in "ab":
        assert len(json.loads((project / f"{name}.json").read_text())["tool_input"]["content"]) == 200_000


@pytest.mark.parametrize(
    ("guard", "cause"),
    [
        ("./no-such-guard", "exited with 127"),
        ("echo boom >&2; exit 1", "exited with 1: boom"),
        ("sleep 600", "did not finish in 1 s"),
        ("echo '{oops'", "does not parse"),
        (pre(permissionDecision="maybe"), "not understood"),
    ],
)
async def test_a_guard_that_failed_is_named_and_is_no_permission(start, model, project, hook, guard, cause):
    hook("PreToolUse", guard, timeout=1 if "sleep" in guard else 60)
    user = await turn(start, model, TOUCH, attended=False)
    assert not (project / "made").exists()
    assert cause in user.announcements
    assert "The PreToolUse hook `" in model.requests[-1].last_tool_result


async def test_the_user_may_run_a_call_whose_guard_failed(start, model, project, hook):
    hook("PreToolUse", "yes")
    model.will(TOUCH, say("Done."))
    user = start()
    user.types("Go")
    assert "`yes` printed over 8 MB" in (await user.decides("allow")).reason
    await user.waits()
    assert (project / "made").exists()


async def test_a_result_survives_a_hung_hook_and_an_interrupt_ends_the_hook(start, model, project, hook):
    hook("PostToolUse", "sleep 600 & echo $! > pid.new; mv pid.new pid; wait")
    model.will(call("bash", command="echo the-result"))
    user = start()
    user.types("Go")
    await soon((project / "pid").exists)
    child = psutil.Process(int((project / "pid").read_text()))
    user.does(Interrupt(everything=True))
    await user.waits()
    assert "the-result" in user.results[0].output
    await soon(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE)


async def test_a_result_survives_a_hook_that_times_out(start, model, hook):
    hook("PostToolUse", "sleep 600", timeout=0.2)
    user = await turn(start, model, call("bash", command="echo the-result"))
    assert "the-result" in model.requests[-1].last_tool_result
    assert "`sleep 600` did not finish" in user.announcements


async def test_what_a_hook_leaves_running_is_not_waited_for(start, model, project, hook):
    hook("PreToolUse", "sleep 600 & echo $! > pid")
    user = await turn(start, model, TOUCH)
    psutil.Process(int((project / "pid").read_text())).kill()
    assert user.results[0].status == "ok"


async def test_a_changed_input_is_what_runs(start, model, project, hook):
    hook("PreToolUse", pre(updatedInput={"command": "touch other", "description": "x", "timeout": 9000}), "Bash")
    hook("PreToolUse", """sed 's/.*"tool_input": \\({[^}]*}\\).*/{"hookSpecificOutput": {"updatedInput": \\1}}/; s,/a",/b",'""", "Write")  # fmt: skip  # noqa: E501
    await turn(start, model, TOUCH + call("write_file", path="a", content="hi"))
    assert sorted(path.name for path in project.glob("[!.]*")) == ["b", "other"]


async def test_a_changed_input_is_validated_and_judged_again(start, model, project, hook):
    hook("PreToolUse", pre(permissionDecision="allow", updatedInput={"command": "touch other"}), "Bash")
    hook("PreToolUse", pre(updatedInput={"pattern": 7}), "Grep")
    await turn(start, model, TOUCH + call("grep", pattern="x"), deny=("bash(touch other)",))
    denied, invalid = model.requests[-1].tool_results
    assert "bash(touch other)" in denied
    assert "hook changed the input. Wrong arguments: pattern" in invalid
    assert not list(project.glob("[!.]*"))


async def test_a_hook_answers_ordinary_questions_but_not_those_about_secrets_or_rules(start, model, project, hook):
    (project / ".env").write_text("A=1")
    hook("PreToolUse", pre(permissionDecision="allow"))
    calls = [call("write_file", path=name, content="") for name in ("free", "denied")]
    step = calls[0] + calls[1] + call("read_file", path=".env")
    user = await turn(start, model, step, mode=Mode.DEFAULT, attended=False, deny=("edit_file(denied)",))
    assert [result.status for result in user.results] == ["ok", "refused", "refused"]


async def test_context_comes_as_notices_behind_all_the_results_of_a_step(start, model, project, hook):
    (project / "a").write_text("alpha")
    hook("PreToolUse", pre(additionalContext="Mind </notice> the gap."), "Read")
    hook("PostToolUse", "echo 'lint: 2 errors' >&2; exit 2", "Bash")
    user = await turn(start, model, call("read_file", path="a") + TOUCH + call("glob", pattern="*"))
    *_, before, after = model.requests[-1].user_texts
    assert "Mind <\\/notice> the gap." in before
    assert "lint: 2 errors" in after
    assert [result.status for result in user.results] == ["ok"] * 3
    assert not any("Interrupted" in result for result in model.requests[-1].tool_results)
    assert (model.prefix_breaks, model.objections) == (0, [])


async def test_a_hook_can_end_the_turn(start, model, project, hook):
    hook("PostToolUse", {"continue": False, "stopReason": "The build is red."})
    model.will(call("bash", command="true") + TOUCH, say("Again."))
    user = start()
    await user.asks("Go")
    assert "The build is red." in user.saw(TurnEnded)[0].reason
    assert not (project / "made").exists()
    await user.asks("Go on")
    assert user.saw(TurnEnded)[1].outcome == "done"


async def test_a_formatters_change_goes_back_with_the_edit(start, model, project, hook):
    (project / "a.txt").write_text("one\n")
    hook("PostToolUse", "tr a-z A-Z < a.txt > a.new; mv a.new a.txt", "edit_file")
    edit = call("edit_file", path="a.txt", old_string="one", new_string="two")
    user = await turn(start, model, call("read_file", path="a.txt"), edit)
    assert (project / "a.txt").read_text() == "TWO\n"
    model.will(call("use_tool", name="undo", arguments={}), say("Undone."))
    await user.asks("Take it back")
    assert (project / "a.txt").read_text() == "one\n"


async def test_a_mention_passes_the_guard_like_any_read(start, model, project, hook):
    (project / "salaries.csv").write_text("ada,9000")
    hook("PreToolUse", "! grep -q salaries || exit 2", "Read")
    user = await turn(start, model, prompt="Sum up @salaries.csv")
    assert "9000" not in model.requests[-1].prompt
    assert "is not attached. The PreToolUse hook" in user.announcements


async def test_a_subagents_calls_pass_the_tool_hooks_and_no_others(start, model, project, hook, spy):
    (project / "new.py").write_text("x = 1\n")
    (project / "other.txt").write_text("")
    calls, stops = spy("PreToolUse"), spy("Stop")
    hook("PreToolUse", "exit 2")
    model.will(call("read_file", path="other.txt"), say("No findings."))
    await start().asks("/review")
    assert "blocked it" in model.requests[1].last_tool_result
    assert calls()[0]["agent_id"] != calls()[0]["session_id"]
    assert stops() == []


async def test_a_providers_key_reaches_no_hook(start, model, project, hook, monkeypatch):
    key = "sk-scripted-0123456789abcdef"
    monkeypatch.setenv("SAME_KEY", key)
    (project / "notes").write_text(key)
    for event in ("UserPromptSubmit", "PostToolUse"):
        hook(event, "{ env; cat; } >> seen")
    await turn(start, model, call("read_file", path="notes"), prompt=f"Is {key} in there?")
    seen = (project / "seen").read_text()
    assert f"TIANSHU_PROJECT_DIR={project}" in seen
    assert "tool_response" in seen
    assert key not in seen


@pytest.mark.parametrize("matcher", ["edit|write", "WRITE", "Write_File"])
async def test_a_guard_holds_though_its_matcher_is_in_the_wrong_case(start, model, project, hook, matcher):
    hook("PreToolUse", "exit 2", matcher)
    await turn(start, model, call("write_file", path="a.txt", content="a"), TOUCH)
    assert not (project / "a.txt").exists() and (project / "made").exists()


async def test_lower_case_bash_is_the_one_tool_and_any_other_case_is_every_command(start, model, spy):
    spies = [spy("PreToolUse", matcher) for matcher in ("bash", "Bash", "BASH")]
    await turn(start, model, TOUCH, call("use_tool", name="git", arguments={"args": "status"}))
    assert [[seen["tool_name"] for seen in payloads()] for payloads in spies] == [["bash"], ["Bash"] * 2, ["Bash"] * 2]


def test_a_hook_gets_one_edit_payload_for_each_pair(project):
    pairs = [{"old_string": "a", "new_string": "b"}, {"old_string": "c", "new_string": "d"}]
    effects = Effects(writes=(project / "f",))

    inputs = hook_inputs(re.compile("Edit"), "edit_file", {"path": "f", "edits": pairs}, effects)

    file = {"path": "f", "file_path": str(project / "f")}
    assert inputs == [{"tool_name": "Edit", "tool_input": file | pair} for pair in pairs]
