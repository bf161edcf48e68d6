import json

import pytest

from tests.support.model import call, say
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.events import Announced, EngineClosed
from tianshu_tui.protocol.modes import Mode

WRITE = call("write_file", path="src/a.py", content="")


async def test_a_rule_holds_at_once_and_in_later_runs_and_is_kept_outside_the_project(start, result_of, project):
    (project / "notes").write_text("private")
    await (user := start()).asks("/permission deny 'Read(notes)'")

    for reader in (user, start(allow=("read_file(notes)",))):
        assert (await result_of(reader, call("read_file", path="notes"))).status == "refused"
    assert sorted(path.name for path in project.iterdir()) == [".git", "notes"]

    await user.asks("/permission remove read_file(notes)")
    assert (await result_of(user, call("read_file", path="notes"))).output == "private"


async def test_a_rule_moves_from_one_kind_to_another(model, start, result_of):
    await (user := start(Mode.DEFAULT)).asks("/permission deny edit_file(src/**)")
    await user.asks("/permission allow edit_file(src/**)")
    assert (await result_of(user, WRITE)).status == "ok"


async def test_an_added_folder_counts_as_the_project_until_it_is_removed(start, result_of, tmp_path):
    (tmp_path / "my lib").mkdir()
    await (user := start()).asks("/permission add-dir ../my lib")
    for name, writer in (("a", user), ("b", start())):
        assert (await result_of(writer, call("write_file", path=f"../my lib/{name}", content=""))).status == "ok"

    await user.asks('/permission remove "../my lib/"')
    assert (await result_of(user, call("write_file", path="../my lib/c", content=""))).status == "refused"


async def test_a_session_grant_is_listed_can_be_taken_back_and_is_never_saved(model, start, configure, home):
    configure(permissions={"ask": ["grep"]})
    model.will(WRITE, say("Done."), call("write_file", path="b", content=""), say("Done."))
    (user := start(Mode.DEFAULT, deny=("job",))).types("Write")
    await user.decides("allow_session")
    await user.waits()

    await user.asks("/permission")
    assert user.saw(Announced)[-1].text.startswith(
        f"From the command line:\n  deny  job\nFrom {home}/.tianshu/config.json:\n  ask  grep\n"
        "From this session's approvals:\n  allow  edit_file(**)\n"
    )
    await (other := start()).asks("/permission")
    assert "edit_file" not in other.announcements

    await user.asks("/permission remove edit_file(**)")
    user.types("Write more")
    assert (await user.decides("skip")).title == "b"


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("allow", "Write one of these"),
        ("permit bash", "Write one of these"),
        ("deny bash(rm", "not a permission rule"),
        ("add-dir nowhere", "not a folder"),
        ("remove grep", "There is no rule"),
        ("remove job", "comes from the command line"),
        ("allow bash(curl -H sk-scripted-0123456789abcdef:*)", "holds a secret"),
    ],
)
async def test_a_mistake_is_named_and_nothing_is_saved(model, start, project, words, cause):
    await (user := start(deny=("job",))).asks(f"/permission {words}")
    assert cause in user.announcements and not Paths.around(project).project_state.exists()


async def test_two_open_instances_keep_each_others_rules(model, start, project):
    first, second = start(), start()
    await second.asks("/status")
    await first.asks("/permission deny grep")
    await second.asks("/permission deny glob")
    assert json.loads(Paths.around(project).project_state.read_text())["deny"] == ["grep", "glob"]


@pytest.mark.parametrize("text", ['{"deny": ["bash"', '{"deny": "bash"}', '{"version": 2}'])
async def test_saved_rules_that_cannot_be_read_stop_the_start(model, start, project, text):
    state = Paths.around(project).project_state
    state.parent.mkdir()
    state.write_text(text)
    assert str(state) in (await start().sees(EngineClosed)).error


@pytest.mark.parametrize("rule", ["write", "edit", "Write_File"])
async def test_a_deny_rule_holds_though_its_tool_is_in_the_wrong_case(start, turn, project, rule):
    user = start(deny=(rule,))
    await turn(user, "Write", call("write_file", path="a.txt", content="a"), call("ls"))
    assert [result.status for result in user.results] == ["refused", "ok"] and not (project / "a.txt").exists()


def test_a_misspelt_deny_rule_is_pointed_out_and_another_agents_tool_is_not(tianshu, model):
    model.will(say("Hi"))

    done = tianshu("--deny", "wirte", "--deny", "NotebookEdit", "--deny", "Write", "--deny", "web_search", "-p", "Hi")

    assert done.stderr.count("holds nothing back") == 1 and "The rule wirte" in done.stderr
    assert "Did you mean write?" in done.stderr
