"""Subagents that the user defines in Markdown, the brief that each subagent gets, and searches."""

import pytest

from tests.support.files import put
from tests.support.model import call, say
from tests.support.subagents import delegate, result
from tianshu_tui.protocol.modes import Mode

AUDITOR = "---\nname: auditor\ndescription: Checks licences\ntools: Read, Grep\n---\nList each licence in a table."


@pytest.fixture
def small_model(configure):
    configure(provider={"providers": {"scripted": {"smallModel": "mini", "models": [{"id": "coder"}, {"id": "mini"}]}}})


@pytest.mark.parametrize("folder", [".tianshu/agents", ".claude/agents"])
async def test_the_model_is_told_of_one_and_gets_its_answer_in_its_own_form(scripts, start, home, repository, folder):
    put(home, {f"{folder}/any-name.md": AUDITOR})
    scripts[""] = [delegate("auditor", "audit")]
    scripts["audit"] = [call("read_file", path="b.py") + call("glob", pattern="*"), say("| b.py | MIT |")]

    await start().asks("Audit")

    assert "delegate kind auditor: Checks licences" in scripts.requests[""][0].prompt
    first, second = scripts.requests["audit"]
    assert "List each licence in a table.\nYour only tools: read_file, grep." in first.user_texts[-1]
    assert "JSON object" not in first.user_texts[-1]
    assert "b" in second.tool_results[0] and "glob is not among this subagent's tools" in second.tool_results[1]
    assert scripts.told.endswith("auditor-1:\n| b.py | MIT |")


async def test_its_tools_never_widen_what_the_mode_allows(scripts, start, home, repository):
    put(home, {".tianshu/agents/fixer.md": "---\ntools: [Write, Bash]\ndisallowedTools: Bash\n---\nFix it."})
    for mode, is_written in ((Mode.PLAN, False), (Mode.BYPASS, True)):
        scripts[""] = [delegate("fixer", "fix")]
        scripts["fix"] = [call("write_file", path="c.py", content="c\n") + call("bash", command="touch d"), say("Ok.")]

        await start(mode).asks("Fix")

        assert (repository / "c.py").exists() == is_written and not (repository / "d").exists()


async def test_a_projects_claude_agents_need_trust_and_a_malformed_file_is_named(model, start, home, project):
    put(project, {".claude/agents/auditor.md": AUDITOR})
    put(home, {".tianshu/agents/git.md": "---\ntools: Bash(git:*)\n---\nUse git."})
    for trust in (False, True):
        user = start(attended=False, trust=trust)

        await user.asks("/agents")

        assert ("Checks licences" in user.announcements) == trust
        assert "git.md: its front matter's tools: Name whole tools" in user.announcements


async def test_an_unknown_kind_is_refused_with_the_known_ones(scripts, start, home):
    put(home, {".tianshu/agents/auditor.md": AUDITOR})
    scripts[""] = [delegate("editor", "edit")]

    await start().asks("Go")

    assert "There is no kind editor" in scripts.told and "plan, auditor." in scripts.told


@pytest.mark.parametrize("kind", ["code_search", "review", "plan", "verify", "patch_proposal"])
async def test_a_brief_names_one_folder_and_one_form_of_answer_and_never_asks_for_a_plan(
    scripts, start, repository, kind
):
    scripts.update({"": [delegate(kind, "go")], "go": [result("Done")]})

    await start().asks("Go")

    told = "\n".join(scripts.requests["go"][0].user_texts)
    assert "plan_submit" not in told and "Mode:" not in told and "form of answer replaces the one above" in told
    in_worktree = kind in ("verify", "patch_proposal")
    assert ("replaces the folder named above" in told, "only read and search" in told) == (in_worktree, not in_worktree)


async def test_a_search_comes_back_with_the_cited_lines_but_no_secret(scripts, start, repository):
    put(repository, {".env": "PIN=1234\n", "long.py": "".join(f"line {n}\n" for n in range(1, 100))})
    scripts[""] = [delegate("code_search", "find")]
    scripts["find"] = [result("Here", evidence=["a.py:2-3", ".env:1", "gone.py:4", "long.py:11-90"])]

    await start().asks("Find")

    assert "a.py:2-3\n  two\n  three\n.env:1\ngone.py:4\nlong.py:11-90\n  line 11\n" in scripts.told
    assert scripts.told.endswith("  line 50\n  [read_file has the rest, from line 51]")


async def test_searches_go_to_the_small_model_only_once_that_is_chosen(scripts, small_model, start):
    async def models_used(user):
        scripts[""] = [delegate("code_search", "find"), delegate("review", "judge")]
        scripts.update(find=[result("Here")], judge=[result("Fine")])
        await user.asks("Go")
        return [scripts.requests[name][-1].body["model"] for name in ("find", "judge")]

    user = start()
    assert await models_used(user) == ["coder", "coder"]
    await user.asks("/agents small")
    assert await models_used(user) == await models_used(start()) == ["mini", "coder"]
    assert "much cheaper model" in scripts.requests[""][-1].prompt


async def test_a_reviewer_is_told_that_it_only_reads_and_is_never_sent_to_a_plan(model, start, repository):
    (repository / "b.py").write_text("changed\n")
    model.will(call("bash", command="touch made"), say("No findings."))

    await start().asks("/review")

    assert "only read and search" in model.requests[0].prompt
    assert (
        "only read and search" in model.requests[1].last_tool_result
        and "plan" not in model.requests[1].last_tool_result
    )
