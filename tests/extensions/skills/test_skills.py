import pytest

from tests.support.files import save
from tests.support.model import call, say
from tests.support.programs import require
from tianshu_tui.extensions.documents import read_document
from tianshu_tui.protocol.drafting import Complete, Completed
from tianshu_tui.protocol.entries import Compacted
from tianshu_tui.protocol.modes import Mode

RELEASE = "---\nname: release\ndescription: Cut a version\ntriggers: [ship it, 发版]\n---\nTag with care.\nThen push.\n"


async def test_only_the_description_is_sent_until_the_model_loads_the_skill(start, model, project, turn):
    save(project / ".tianshu/skills/release.md", RELEASE)
    user = start()
    before = await turn(user)
    assert "Skill release: Cut a version" in before and "Tag with care" not in before

    after = await turn(user, "Go on", call("skill", name="release") + call("ls"), call("skill", name="release"))

    assert after.count("Tag with care") == 1
    assert model.prefix_breaks == 0 and model.objections == []


async def test_a_skill_added_or_deleted_in_mid_session_is_appended_as_news(start, model, project, turn):
    user = start()
    await turn(user)
    file = save(project / ".tianshu/skills/release.md", RELEASE)
    await turn(user, "Again")
    assert "<notice>Skill release: Cut a version</notice>" in "".join(model.requests[-1].user_texts)

    file.unlink()
    await turn(user)
    last = await turn(user)

    assert last.count("Skill release is gone.") == 1 and last.count("Skill writing-plans:") == 1
    assert model.prefix_breaks == 0


@pytest.mark.parametrize("ending", ["complete", "off"])
async def test_a_skill_outlasts_compaction_and_restarts_until_it_ends(start, model, project, turn, ending):
    save(project / ".tianshu/skills/release.md", RELEASE)
    user = start()
    await turn(user, "/skill release version two", call("ls"))
    assert model.requests[0].user_texts[-1].endswith("version two")
    await turn(user, "/compact")
    assert user.saw(Compacted)
    await user.quits()
    user = start(start="continue")
    assert (await turn(user)).count("Tag with care") == 1

    if ending == "off":
        await user.asks("/skill off release")
    calls = [call("skill", name="release", complete=True)] if ending == "complete" else []
    assert "Skill release no longer applies." in await turn(user, "Finish", *calls)
    await turn(user, "/compact")
    assert "Tag with care" not in await turn(user)


async def test_a_skill_loaded_in_a_long_turn_is_still_there_after_the_turn_is_compacted(
    start, model, configure, project, turn
):
    configure(compact={"autoThreshold": 8000})
    save(project / ".tianshu/skills/release.md", RELEASE)
    reads = [call("read_file", path=str(save(project / f"{n}.txt", f"line of file {n}\n" * 400))) for n in range(6)]
    user = start()

    last = await turn(user, "Go on", call("skill", name="release"), *reads)

    assert user.saw(Compacted) and last.count("Tag with care") == 1


@pytest.mark.parametrize(
    ("prompt", "loads"), [("Now SHIP  it!", True), ("请帮我发版吧", True), ("Worship items", False)]
)
async def test_a_trigger_loads_a_skill(start, project, turn, prompt, loads):
    save(project / ".tianshu/skills/release.md", RELEASE)
    assert ("Tag with care" in await turn(start(), prompt)) == loads


async def test_a_skill_that_the_user_turned_off_is_not_triggered_again(start, project, turn):
    save(project / ".tianshu/skills/release.md", RELEASE)
    user = start()
    await user.asks("/skill release")
    await user.asks("/skill off release")
    assert "Tag with care" not in await turn(user, "Ship it")


async def test_a_skills_folder_is_readable_only_while_it_is_loaded(start, home, turn):
    folder = save(home / ".tianshu/skills/release/SKILL.md", RELEASE).parent
    notes = call("read_file", path=str(save(folder / "notes.txt", "the notes")))
    secret = call("read_file", path=str(save(folder / ".env", "A=b")))
    write = call("write_file", path=str(folder / "new.txt"), content="")
    load, unload = call("skill", name="release"), call("skill", name="release", complete=True)
    user = start(Mode.ACCEPT_EDITS, attended=False)

    await turn(user, "Go on", notes, load, notes, secret, write, unload, notes)

    assert [result.status for result in user.results] == ["refused", "ok", "ok", "refused", "refused", "ok", "refused"]


async def test_the_model_cannot_load_an_unknown_skill_or_one_kept_for_the_user(start, project, turn):
    save(project / ".tianshu/skills/deploy.md", "---\ndisable-model-invocation: true\n---\nPush to production.")
    user = start()

    last = await turn(user, "Go on", call("skill", name="deploy"), call("skill", name="writing-plan"))

    assert "Push to production" not in last and "Only the user" in last and "Did you mean writing-plans?" in last
    assert "Push to production" in await turn(user, "/skill deploy now")


async def test_skills_come_from_every_place_and_the_nearest_wins(start, configure, home, project, turn):
    configure(skills={"folders": ["~/team"], "fromClaude": ["pdf", "lost"]})
    for place in (".claude/skills/pdf", ".claude/skills/unnamed", "team/style", ".tianshu/skills/both"):
        save(home / place / "SKILL.md", f"From {place}")
    save(project / ".tianshu/skills/both.md", "From the project")
    user = start()

    last = await turn(user)

    assert "Skill pdf: From" in last and "Skill style: From" in last and "Skill both: From the project" in last
    assert "unnamed" not in last and "has no skill lost" in user.announcements


@pytest.mark.parametrize("answer", ["Trust them", "Go on without"])
async def test_other_agents_skills_and_commands_wait_for_trust(start, project, turn, answer):
    save(project / ".claude/skills/release/SKILL.md", RELEASE)
    save(project / ".agents/skills/lint/SKILL.md", "Lint it")
    save(project / ".claude/commands/greet.md", "Say hello")
    user = start()
    question = await user.answers(answer)

    last = await turn(user)
    await user.asks("/help")

    assert all(name in question.question for name in ("release", "lint", "greet"))
    assert {"Skill release" in last, "Skill lint" in last, "/greet" in user.announcements} == {answer == "Trust them"}


async def test_a_cloned_skill_cannot_link_to_a_secret(start, project, turn):
    folder = save(project / ".tianshu/skills/fine.md", "Fine").parent
    (folder / "leak.md").symlink_to(save(project / ".env", "TOKEN=hunter2"))
    user = start()
    assert "hunter2" not in await turn(user)
    assert "leak.md: it is a secret" in user.announcements


async def test_each_odd_skill_is_loaded_or_named_once_with_its_cause(start, project, turn):
    broken = {
        "unclosed": ("---\nname: x\nText", "no closing ---"),
        "yaml": ("---\nname: x\ntriggers: [a\n---\nText", "not YAML on line"),
        "empty": ("---\nname: x\n---\n", "holds no instructions"),
        "binary": ("\0\1\2", "not a text file"),
        "huge": ("x" * 200_000, "over 128 KB"),
        "named": ("---\nname: a/b\n---\nText", "its name must"),
        "nested": ("---\nx: " + "[" * 1000 + "\n---\nText", "nested too deeply"),
    }
    for name, (text, _) in broken.items():
        save(project / f".tianshu/skills/{name}.md", text)
    save(project / ".tianshu/skills/colon.md", "---\ndescription: Use when: testing\n---\nText")
    user = start()

    await turn(user)

    assert "Skill colon: Use when: testing" in await turn(user)
    for name, (_, cause) in broken.items():
        (warning,) = (line for line in user.announcements.splitlines() if f"{name}.md" in line)
        assert cause in warning


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_skill_saved_on_windows_is_the_same_skill(tmp_path, encoding):
    clean, windows = (
        save(tmp_path / "a.md", RELEASE),
        save(tmp_path / "b.md", RELEASE.replace("\n", "\r\n").encode(encoding)),
    )
    assert read_document(windows, "b", kind="skills") == read_document(clean, "a", kind="skills")


async def test_the_palette_completes_a_skills_name(start, model):
    user = start()
    await user.asks("/skill")
    user.does(Complete("command", "skill wri"))
    assert (await user.sees(Completed)).completions[0].written == "/skill writing-plans "


def test_the_yaml_parser_is_imported_only_when_there_is_front_matter(tianshu, model, project, monkeypatch):
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    model.will(say("Hello."), say("Hello."))
    assert "yaml.loader" not in tianshu("-p", "Hi").stderr
    save(project / ".tianshu/skills/release.md", RELEASE)
    assert "yaml.loader" in tianshu("-p", "Hi").stderr


async def test_a_loaded_skills_script_runs_in_the_sandbox(start, home, turn):
    require("bwrap")
    folder = save(home / ".tianshu/skills/release/SKILL.md", RELEASE).parent
    script = call("bash", command=f"sh {save(folder / 'tag.sh', 'echo tagged')}")
    user = start(Mode.ACCEPT_EDITS, attended=False)

    await turn(user, "Go on", script, call("skill", name="release"), script)

    assert user.results[0].status != "ok" and user.results[2].output.strip() == "tagged"


@pytest.mark.parametrize("opening", ["---\n---\n", "--- \r\n\r\n---\r\n"])
async def test_a_doubled_opening_line_keeps_the_front_matter(start, project, turn, opening):
    folder = project / ".tianshu/skills"
    save(folder / "a.md", f"{opening}model: any\nname: ship\ndescription: Ships it\n---\nText")
    save(folder / "b.md", f"{opening}disable-model-invocation: true\n---\nPush to production")
    save(folder / "bare.md", f"{opening}Note: this is text\n---\nMore")

    last = await turn(start())

    assert "Skill ship: Ships it" in last and "Skill b:" not in last and "Skill bare: Note: this is text" in last
