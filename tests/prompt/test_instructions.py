from tests.support.files import put
from tests.support.model import call, say
from tests.support.programs import git


def system_prompt(model):
    return model.requests[-1].messages[0]["content"]


async def test_the_users_the_projects_and_the_launch_folders_instructions_are_in_the_prefix(
    start, model, project, home
):
    put(home, {".tianshu/AGENTS.md": "Mine. @~/style.md", "style.md": "My style.", ".claude/CLAUDE.md": "Unused."})
    put(project, {"AGENTS.md": "Shared.", "CLAUDE.md": "@AGENTS.md", "web/CLAUDE.md": "Web.", "api/AGENTS.md": "Api."})
    model.will(say("Hi."))

    await start(folder=project / "web", append_system_prompt="Flagged.").asks("Hi")

    system = system_prompt(model)
    places = [system.index(text) for text in ("Mine.", "My style.", "Shared.", "Web.", "Flagged.")]
    assert places == sorted(places) and system.count("Shared.") == 1
    assert "Api." not in model.requests[0].prompt and "Unused." not in system
    assert model.requests[0].prompt.count("Web.") == 1


async def test_a_subfolders_instructions_arrive_once_when_the_model_gets_there(start, model, project):
    put(project, {"api/AGENTS.md": "Version every route.", "api/v1/a.py": "a", "api/v1/b.py": "b"})
    model.will(call("read_file", path="api/v1/a.py"), call("read_file", path="api/v1/b.py"), say("Read."), say("Hi."))
    first = start()
    await first.asks("Read")
    await first.quits()
    await start(start="continue").asks("Again")

    assert [request.prompt.count("Version every route.") for request in model.requests] == [0, 1, 1, 1]
    assert model.prefix_breaks == 0


async def test_imports_follow_chains_survive_cycles_and_skip_code(start, model, project):
    files = {
        "AGENTS.md": "See @docs/a.md, mail me@c.md and use `@c.md`.\n```\n@c.md\n```",
        "docs/a.md": "Text A. @b.md",
        "docs/b.md": "Text B. @a.md @../AGENTS.md",
        "c.md": "Text C.",
    }
    put(project, files)
    model.will(say("Hi."))

    await start().asks("Hi")

    assert [system_prompt(model).count(f"Text {letter}.") for letter in "ABC"] == [1, 1, 0]


async def test_a_cloned_projects_instructions_cannot_pull_in_secrets(start, model, project, home):
    put(home, {".ssh/id_rsa": "MARKER-1", "diary.md": "MARKER-2"})
    put(project, {"AGENTS.md": "@.env @~/.ssh/id_rsa", ".env": "MARKER-3"})
    (project / "CLAUDE.md").symlink_to(home / "diary.md")
    model.will(say("Hi."))
    user = start()

    await user.asks("Hi")

    assert "MARKER" not in model.requests[0].prompt
    assert user.announcements.count("out of the instructions") == 3


async def test_instructions_saved_on_windows_read_the_same(start, model, project):
    (project / "AGENTS.md").write_bytes("先写测试。\r\nThen code.\r\n".encode("utf-16"))
    model.will(say("Hi."))
    await start().asks("Hi")
    assert "\n先写测试。\nThen code.\n" in system_prompt(model)


async def test_changes_are_appended_as_notices_and_only_once(start, model, project):
    put(project, {"AGENTS.md": "Old rule."})
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    model.otherwise = lambda request: say("Fine.")
    user = start()

    await user.asks("One")
    put(project, {"AGENTS.md": "New rule."})
    await user.asks("Two")
    await user.asks("Three")
    (project / "AGENTS.md").unlink()
    await user.asks("Four")

    _, second, third, fourth = model.requests
    assert "New rule." in second.prompt and " M AGENTS.md" in second.prompt
    assert [message["content"] for message in third.messages[len(second.messages) :]] == ["Fine.", "Three"]
    assert "no longer apply" in fourth.prompt
    assert model.prefix_breaks == 0
