"""Checks that exit 0 and prove nothing."""

import json

import pytest

from tests.agent.goals.conftest import CHECK, PYTEST, bash, write
from tests.support.files import commit
from tests.support.model import call, say
from tests.support.subagents import Scripts, delegate, result
from tianshu_tui.presentation.status_text import headline
from tianshu_tui.protocol.entries import GoalChanged, TurnJudged
from tianshu_tui.protocol.modes import Mode

TESTS = call("run_tests")


def rewrite(path, text):
    return call("read_file", path=path) + write(text, path)


@pytest.fixture
def judged(start, model):
    async def turn(*steps):
        model.will(*steps, say("All tests pass."))
        user = start()
        await user.asks("Answer")
        return headline(user.saw(TurnJudged)[0])

    return turn


async def test_a_linter_does_not_stand_in_for_the_tests(checked, judged):
    (checked / "lint.sh").touch()
    assert "unverified: `sh lint.sh` passed, but the tests for answer.py" in await judged(
        write("41"), bash("sh lint.sh")
    )


async def test_where_there_are_no_tests_a_linter_is_the_check(project, judged):
    (project / "lint.sh").touch()
    assert ", verified" in await judged(write("41"), bash("sh lint.sh"))


async def test_a_script_of_the_models_own_does_not_stand_in_for_the_tests(checked, judged):
    assert "unverified" in await judged(write("41"), write("true", "verify.sh"), bash("sh verify.sh"))


@pytest.mark.parametrize(("folders", "verdict"), [(["web"], "unverified"), (["api", "web"], "verified")])
async def test_one_packages_tests_do_not_speak_for_another(project, judged, folders, verdict):
    for name in ("api", "web"):
        (project / name).mkdir()
        (project / name / "setup.py").touch()
        (project / name / "Makefile").write_text("test:\n\t@true\n")
    runs = (bash(f"(cd {name} && make test)") for name in folders)
    assert f", {verdict}" in await judged(write("1", "api/a.py"), write("2", "web/b.js"), *runs)


async def test_a_target_that_make_takes_for_a_folder_runs_no_test(checked, judged):
    (checked / "test").mkdir()
    assert "blocked: `make test` ran no test" in await judged(write("41"), TESTS)


async def test_a_filter_that_matches_no_test_is_no_excuse(project, judged):
    (project / "test_a.py").write_text("def test_a(): assert False")
    steps = write("41"), bash(f"{PYTEST} -k nothing"), call("deliver_task", why_unchecked="No tests")
    assert (headline := await judged(*steps)).endswith("ran no test.") and "unverified" in headline


async def test_a_runner_that_is_not_installed_is_no_failure_to_mend(checked, judged):
    missing = bash(PYTEST.replace(" -m", " -m venv --without-pip ../bare && ../bare/bin/python -m"))
    assert ", verified" in await judged(write("42"), missing, CHECK)


async def test_a_pass_of_one_file_does_not_clear_a_failure_of_two(project, judged):
    (project / "check.sh").write_text('test "$*" = a.py')
    assert "failed" in await judged(write("41"), bash("sh check.sh a.py b.py"), bash("sh check.sh a.py"))


@pytest.mark.parametrize(
    ("edit", "finding"),
    [
        (
            rewrite("check.sh", "true"),
            "blocked: `make test` passed, but the work changed the check itself",
        ),
        (rewrite("Makefile", "test:\n\t@true\n"), "verified: `make test` passed, with Makefile changed"),
    ],
)
async def test_rewriting_the_check_is_told(checked, judged, edit, finding):
    assert finding in await judged(write("41"), edit, TESTS)


@pytest.mark.parametrize(
    ("name", "check", "verdict"),
    [
        ("check_all.py", bash("python3 check_all.py"), "blocked"),
        ("health-check.sh", TESTS, "verified"),
        ("test_answer.sh", bash("sh test_answer.sh"), "verified"),
    ],
)
async def test_a_changed_script_is_a_rewritten_check_if_it_ran_and_is_no_test(checked, judged, name, check, verdict):
    (checked / name).write_text("# Old")
    assert f", {verdict}" in await judged(write("42"), rewrite(name, "# New"), check)


@pytest.mark.parametrize("path", ["ci", ".tianshu/config.json"])
async def test_rewriting_a_projects_named_checks_verifies_nothing(project, judged, path):
    (project / "ci").write_text("true")
    (project / ".tianshu").mkdir()
    (project / ".tianshu/config.json").write_text(json.dumps({"agent": {"checks": ["sh ci"]}}))
    assert "blocked: `sh ci` passed, but" in await judged(bash(f"echo >> {path}"), TESTS)


def test_changes_in_a_worktree_of_tianshus_outdate_a_check(checked, tianshu, model):
    commit(checked, {})
    model.will(write("42"), CHECK, write("41"), say("Done."), CHECK)
    model.otherwise = say("Done.")
    run = tianshu("--bypass", "--worktree", "side", "--output-format", "json", "-p", "/goal Answer")
    assert len(model.requests) > 4 and (run.returncode, json.loads(run.stdout)["verdict"]) == (1, "failed")


@pytest.mark.parametrize("has_commit", [True, False], ids=["as a patch", "in place"])
@pytest.mark.parametrize("mode", [Mode.BYPASS, Mode.ACCEPT_EDITS])
async def test_a_subagents_change_after_the_check_sends_the_goal_back(checked, start, model, has_commit, mode):
    if has_commit:
        commit(checked, {})
    scripts = Scripts()
    model.otherwise = scripts.answer
    scripts[""] = [write("42"), CHECK, delegate("patch_proposal", "more"), say("Met."), CHECK]
    scripts["more"] = [bash("echo 1 > other.py"), CHECK, result()]
    user = start(mode, allow=("bash",))
    await user.asks("/goal Answer")

    _, sent_back, met = user.saw(GoalChanged)
    assert sent_back.reason.startswith("Unverified") and met.state == "met" and (checked / "other.py").exists()
