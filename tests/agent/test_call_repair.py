"""Calls in the spelling of other agents."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.files import put
from tests.support.model import Scripted, call, say
from tianshu_tui.agent.call_repair import meant_arguments, meant_tool


async def test_calls_that_can_mean_only_one_thing_run_in_one_step(start, model, project):
    edits = json.dumps([{"oldText": "two", "newText": "three"}])
    calls = [
        ("Write", {"file_path": "a.txt", "content": "one\n"}),
        ("functions.edit:1", {"filePath": (project / "a.txt").as_uri(), "oldString": "one", "newString": "two"}),
        ("edit_file<|channel|>commentary", {"path": "[a.txt](http://a.txt)", "edits": edits}),
        ("Bash", {"command": "cat a.txt > b.txt", "description": "Copy it", "timeout": 120000}),
        ("shell", {"cmd": ["sh", "-c", "cat b.txt > c.txt"]}),
        ("TodoWrite", {"todos": [{"id": "1", "content": "Do", "status": "in_progress", "activeForm": "Doing"}]}),
        ("use_tool", {"name": "ls", "path": "."}),
        ("use_tool", {"tool_name": "LS", "args": {"directory": "."}}),
        ("Grep", {"pattern": "THREE", "-i": True, "include": "c.*", "output_mode": "content"}),
        ("read_file", json.dumps(json.dumps({"arguments": {"path": "c.txt"}}))),
    ]
    model.will(Scripted(calls=calls), say("Done."))

    await (user := start()).asks("Go")

    assert [result.output for result in user.results if result.status != "ok"] == []
    assert all("three" in result.output for result in user.results[-2:]) and len(user.results) == len(calls)


async def test_rules_and_hooks_see_the_call_as_it_was_meant(start, model, project, configure):
    hook = {"matcher": "Write", "hooks": [{"type": "command", "command": "cat > seen.json"}]}
    configure(hooks={"PreToolUse": [hook]}, permissions={"deny": ["bash(touch *)"]})
    model.will(call("Shell", cmd="touch ran") + call("write", filePath="a.txt", contents="A"), say("Done."))

    await (user := start()).asks("Go")

    assert [result.status for result in user.results] == ["refused", "ok"] and not (project / "ran").exists()
    assert json.loads((project / "seen.json").read_text())["tool_input"]["content"] == "A"


@pytest.mark.parametrize("extra", [{"file_path": "b.txt"}, {"append": True}])
async def test_a_key_that_may_change_the_meaning_goes_back(start, model, project, extra):
    model.will(call("write_file", path="a.txt", content="A", **extra), say("Sorry."))

    await start().asks("Go")

    assert f"{next(iter(extra))}: Unknown key" in model.requests[1].last_tool_result and not list(project.glob("*.txt"))


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        *((name, "mcp__sky__get_rain") for name in ("get_rain", "sky.get_rain", "mcp_sky_get-rain", "sky__getRain")),
        ("read_file", "read_file"),
        ("find", "find"),
        ("read", "read"),
    ],
)
def test_an_mcp_tool_is_found_by_a_shorter_name_only_if_no_other_fits(written, meant):
    names = ["read_file", "mcp__sky__get_rain", "mcp__a__find", "mcp__b__find", "mcp__a__read_file", "mcp__a__read"]

    assert meant_tool(written, names) == meant


def test_quoted_values_follow_a_servers_schema_and_text_stays_text():
    properties = {
        "page_id": {"type": "integer"},
        "filter": {"anyOf": [{"$ref": "#/$defs/Filter"}, {"type": "null"}]},
        "body": {"type": ["string", "object"]},
    }
    schema = {
        "properties": properties,
        "$defs": {"Filter": {"type": "object", "properties": {"on": {"type": "boolean"}}}},
    }
    written = {"pageId": "7", "filter": '{"on": "true"}', "body": "{}", "description": "Kept"}

    assert meant_arguments(written, schema) == {
        "page_id": 7,
        "filter": {"on": True},
        "body": "{}",
        "description": "Kept",
    }


WORDS = st.sampled_from(
    ["type", "properties", "items", "anyOf", "$ref", "$defs", "enum", "required", "array", "a", "A"]
)
VALUES = st.recursive(WORDS | st.none() | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(WORDS, inner))


@given(st.dictionaries(WORDS, VALUES), st.dictionaries(WORDS, VALUES), st.dictionaries(WORDS, VALUES))
def test_no_schema_makes_the_repair_fail_or_lose_a_key_that_it_names(arguments, properties, rest):
    meant = meant_arguments(arguments, rest | {"properties": properties})

    assert arguments.keys() & properties.keys() <= meant.keys()


async def test_a_path_with_an_at_sign_or_backslashes_means_the_file_that_exists(start, model, project):
    files = {"src/a b.txt": "plain", "@real/a.txt": "scoped", "real/a.txt": "other", "x\\y.txt": "odd", "x/y.txt": "no"}
    put(project, files)
    paths = ["@src/a b.txt", "@real/a.txt", "x\\y.txt", ".\\real\\a.txt", "@x\\y.txt", "src/a\\ b.txt"]
    model.will(Scripted(calls=[("read_file", {"path": path}) for path in paths]), say("Done."))

    await (user := start()).asks("Go")

    assert [result.status for result in user.results] == ["ok"] * len(paths)
    assert all(word in got.output for word, got in zip(("plain", "scoped", "odd", "other"), user.results, strict=False))


async def test_a_new_file_is_written_only_where_its_path_is_clear(start, model, project, configure):
    configure(permissions={"deny": ["write_file(src/locked/**)"]})
    put(project, {"src/a.txt": "A"})
    paths = ["src\\new\\b.txt", "@scope/c.txt", "./@src/d.txt", "src\\locked\\e.txt", "new\\f.txt", "@a.txt"]
    put(project, {"a.txt": "A"})
    model.will(*(call("write_file", path=path, content="B") for path in paths), say("Done."))

    await (user := start()).asks("Go")

    written = {path.relative_to(project).as_posix() for path in project.rglob("*.txt") if path.read_text() == "B"}
    assert written == {"src/new/b.txt", "@scope/c.txt", "@src/d.txt"} and user.results[3].status == "refused"
    assert "Put / between" in user.results[4].output and "./@a.txt" in user.results[5].output


async def test_a_commands_folder_holds_for_that_call_alone(start, model, project, configure):
    configure(permissions={"deny": ["bash(rm *)"]})
    put(project, {"my app/keep": ""})
    model.will(
        call("shell", cmd="touch one", workdir="my app"),
        call("bash", command="true & cat > two <<E\nx\nE", cwd=str(project / "my app")),
        call("bash", command="touch three", working_directory=str(project)),
        call("bash", command="true; touch lost", workdir="missing"),
        call("bash", command="rm keep", workdir="my app"),
        call("bash", command="cd 'my app'"),
        call("bash", command="touch unclear", workdir="."),
        say("Done."),
    )

    await (user := start()).asks("Go")

    assert {path.name for path in (project / "my app").iterdir()} == {"keep", "one", "two"}
    assert (project / "three").exists() and not (project / "lost").exists() and not (project / "unclear").exists()
    assert user.results[4].status == "refused" and "use `cd`" in user.results[6].output
