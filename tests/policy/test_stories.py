"""Permissions as a person meets them, through the real engine."""

from tests.policy.world import MARKER
from tests.support.model import call, say
from tianshu_tui.protocol.modes import Mode


async def test_an_approved_write_is_made_and_a_skipped_one_is_not(start, model, project):
    model.will(call("write_file", path="a", content="1"), call("write_file", path="b", content="2"), say("Done."))
    user = start(Mode.DEFAULT)

    user.types("Write both")
    await user.decides("allow")
    await user.decides("skip")
    await user.waits()

    assert (project / "a").exists()
    assert not (project / "b").exists()
    assert "declined" in model.requests[-1].last_tool_result


async def test_allowing_a_command_for_the_session_covers_its_prefix_only(start, model, project, no_sandbox):
    commands = ["touch a", "touch b && ls", "touch c; rm a"]
    model.will(*(call("bash", command=command) for command in commands), say("Done."))
    user = start(Mode.ACCEPT_EDITS)

    user.types("Make files")
    first = await user.decides("allow_session")
    second = await user.decides("skip")
    await user.waits()

    assert first.session_scope == "commands that start with `touch`"
    assert second.command == "touch c; rm a"
    assert [name for name in "abc" if (project / name).exists()] == ["a", "b"]


async def test_plan_mode_looks_around_but_refuses_a_redirect(start, model, project):
    (project / "a.py").write_text("keep")
    model.will(call("bash", command="ls 2>&1"), call("bash", command="echo hi > a.py"), say("Planned."))
    user = start(Mode.PLAN)

    await user.asks("Plan it")

    assert [result.status for result in user.results] == ["ok", "refused"]
    assert (project / "a.py").read_text() == "keep"


async def test_a_write_through_a_link_out_of_the_project_asks_with_the_real_path(start, model, project):
    outside = project.with_name("project-old")
    outside.mkdir()
    (project / "vendor").symlink_to(outside)
    model.will(call("write_file", path="vendor/x.py", content=""), say("Left it."))
    user = start(Mode.ACCEPT_EDITS)

    user.types("Patch the vendored code")
    request = await user.decides("skip")
    await user.waits()

    assert str(outside / "x.py") in request.reason
    assert not request.session_scope
    assert not list(outside.iterdir())


async def test_a_denied_secret_reaches_the_model_by_no_route_even_in_bypass(start, model, project):
    (project / ".env").write_text(f"KEY={MARKER}\n")
    (project / "a.py").write_text("KEY = 'public'\n")
    (project / "AGENTS.md").write_text("See @.env\n")
    model.will(
        call("read_file", path=".env"),
        call("grep", pattern="KEY"),
        call("bash", command="cat .env"),
        call("bash", command="grep -r KEY ."),
        say("No way in."),
    )
    user = start(Mode.BYPASS, deny=("Read(.env)",))

    await user.asks("What is in @.env")

    assert [result.status for result in user.results] == ["refused", "ok", "refused", "refused"]
    assert "public" in user.results[1].output
    assert MARKER not in model.requests[-1].prompt + str(user.events)


async def test_a_headless_refusal_names_the_flag_that_then_allows_it(start, model, project):
    model.will(call("bash", command="touch a"), say("Refused."), call("bash", command="touch a"), say("Made."))

    await start(Mode.DEFAULT, attended=False).asks("Make a")
    assert "--allow 'bash(touch:*)'" in model.requests[-1].last_tool_result
    assert not (project / "a").exists()

    await start(Mode.DEFAULT, attended=False, allow=("bash(touch:*)",)).asks("Make a")
    assert (project / "a").exists()


async def test_an_approved_search_outside_the_project_shows_all_but_its_secrets(start, model, project):
    outside = project.with_name("other")
    outside.mkdir()
    (outside / "a.py").write_text("KEY = 'public'\n")
    (outside / "server.key").write_text(f"KEY={MARKER}\n")
    model.will(call("grep", pattern="KEY", path=str(outside)), say("Found."))
    user = start(Mode.ACCEPT_EDITS)

    user.types("Search next door")
    await user.decides("allow")
    await user.waits()

    assert "public" in model.requests[-1].last_tool_result
    assert MARKER not in model.requests[-1].prompt
