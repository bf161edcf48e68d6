import json
import os
import re

import keyring
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keyring.backends import null

from tests.support.keyrings import MemoryKeyring
from tests.support.model import call, say
from tests.support.programs import git
from tianshu_tui.base.masking import MaskedStream, Masker
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.protocol.entries import PermissionDecided
from tianshu_tui.protocol.events import TerminalPrinted
from tianshu_tui.protocol.modes import Mode

KEY = "sk-scripted-0123456789abcdef"
MARKER = "marker-4711"
ENV = f"DEBUG=on\nTOKEN={MARKER}\n"


@pytest.mark.parametrize("linked", [False, True], ids=["a file", "a link to an ordinary name"])
@pytest.mark.parametrize(
    "options",
    [{"deny": ("read_file(.env)",)}, {"mode": Mode.ACCEPT_EDITS, "attended": False}],
    ids=["denied", "secret"],
)
async def test_no_route_brings_out_what_is_in_a_guarded_file(model, start, result_of, leaks, project, options, linked):
    real = project / ("local.txt" if linked else ".env")
    real.write_text(ENV)
    if linked:
        (project / ".env").symlink_to(real.name)
    (project / "AGENTS.md").write_text(f"See @.env and @{real.name}")
    git(project, "add", "-A")

    await result_of(
        user := start(**options),
        *(call("read_file", path=name) for name in (".env", real.name)),
        *(call("grep", pattern="TOKEN", path=path) for path in (".", ".env")),
        call("edit_file", path=".env", old_string="DEBUG=on\nTOKEN=marker", new_string="x"),
        call("edit_file", path=".env", old_string="DEBUG=on\nTOKEN=marker-0000\n", new_string="x"),
        call("apply_patch", patch="*** Begin Patch\n*** Update File: .env\n*** Move to: plain\n*** End Patch"),
        call("edit_file", path=".env", old_string="on", new_string="off"),
        call("undo"),
        call("diff", staged=True),
        call("git", args="diff --cached"),
        *(call("bash", command=command) for command in ("cat .env", f"cat {real.name}", "git diff --cached")),
    )

    model.will(say("Done."))
    await user.asks(f"Look at @.env and @{real.name}")

    assert leaks(MARKER, user) == []
    assert all(decision.reason for decision in user.saw(PermissionDecided))


async def test_a_linked_secret_deep_in_the_project_is_guarded_by_its_name(start, result_of, leaks, project):
    (project / "app").mkdir()
    (project / "local.txt").write_text(ENV)
    (project / "app/.env").symlink_to("../local.txt")
    (project / "AGENTS.md").write_text("See @app/.env")
    user = start(Mode.ACCEPT_EDITS, attended=False)

    await result_of(
        user,
        call("read_file", path="app/.env"),
        call("grep", pattern="TOKEN", path="app/.env"),
        call("edit_file", path="app/.env", old_string="on", new_string="off"),
    )

    assert [result.status for result in user.results] == ["refused"] * 3 and leaks(MARKER, user) == []


async def test_our_own_settings_ask_even_when_they_link_to_an_ordinary_file(start, result_of, project):
    (project / ".tianshu").mkdir()
    (project / ".tianshu/config.json").symlink_to("../settings.json")
    user = start(Mode.ACCEPT_EDITS, attended=False)
    assert (
        "own settings" in (await result_of(user, call("write_file", path=".tianshu/config.json", content="{}"))).output
    )


async def test_grep_does_not_tell_a_right_guess_at_a_secret_from_a_wrong_one(start, result_of, project):
    (project / ".env").write_text(ENV)
    await result_of(user := start(Mode.PLAN), call("grep", pattern="TOKEN=m"), call("grep", pattern="TOKEN=x"))
    right, wrong = user.results
    assert right.output == wrong.output


async def test_no_commands_environment_has_our_key_under_any_name(start, result_of, leaks, configure, monkeypatch):
    configure(provider={"providers": {"scripted": {"headers": {"X-Auth": "Bearer ${GATE}"}}}})
    monkeypatch.setenv("GATE", "gate-0123456789")
    monkeypatch.setenv("MY_COPY", f"Bearer {KEY}")

    result = await result_of(user := start(), call("bash", command="env"))

    assert "HOME=" in result.output and "masked" not in result.output
    assert leaks(KEY, user) == leaks("gate-0123", user) == []


async def test_our_key_in_a_file_reaches_no_result_screen_or_artifact(start, result_of, leaks, project, home):
    (project / "AGENTS.md").write_text(f"Use {KEY}\n")
    in_pieces = "head -c 14 AGENTS.md; sleep 0.15; tail -c +15 AGENTS.md; seq 9000"

    await result_of(user := start(), call("read_file", path="AGENTS.md"), call("bash", command=in_pieces))

    screen = "".join(event.text for event in user.saw(TerminalPrinted))
    [artifact] = home.rglob("output-*.txt")
    assert user.results[0].output == "Use [masked:SCRIPTED_KEY]\n" and "[masked:SCRIPTED_KEY]" in artifact.read_text()
    assert leaks(KEY[:10], user) == [] and KEY[:10] not in screen


async def test_our_key_in_a_prompt_or_a_call_is_masked_and_the_grant_does_not_keep_it(model, start, leaks):
    model.will(say(f"Using {KEY}") + call("bash", command=f"true {KEY} && touch a"), say("Done."))
    (user := start(Mode.DEFAULT)).types(f"My key is {KEY}")

    request = await user.decides("allow_session")
    await user.waits()
    await user.asks("/permission")

    assert request.command == "true [masked:SCRIPTED_KEY] && touch a"
    assert leaks(KEY, user) == [] and not model.prefix_breaks


def test_our_key_is_in_no_export(model, tianshu):
    model.will(call("bash", command=f"env; echo {KEY}"), say(f"It is {KEY}"))
    run = tianshu("--bypass", "--output-format", "json", "-p", f"Is my key {KEY}?")

    exported = tianshu("sessions", "export", json.loads(run.stdout)["session_id"]).stdout

    assert "It is [masked:SCRIPTED_KEY]" in exported
    assert KEY not in exported + run.stdout + run.stderr


@pytest.mark.parametrize("backend", [null.Keyring, MemoryKeyring])
async def test_a_stored_key_is_masked_from_the_first_prompt(model, start, leaks, home, monkeypatch, backend):
    monkeypatch.setattr(keyring.core, "_keyring_backend", backend())
    monkeypatch.delenv("SCRIPTED_KEY")
    Credentials(home / ".tianshu").set("scripted", KEY)
    model.will(say("Hi."))

    await (user := start()).asks(f"Is {KEY} valid?")

    assert leaks(KEY, user) == [] and model.requests[0].headers["Authorization"] == f"Bearer {KEY}"


async def test_a_mask_is_never_written_over_the_secret_it_stands_for(start, result_of, project):
    (project / "run.sh").write_text(text := f"KEY={KEY}\nserve\n")
    seen = await result_of(user := start(), call("read_file", path="run.sh"))

    refused = await result_of(user, call("write_file", path="run.sh", content=seen.output + "more\n"))
    assert refused.status == "failed" and (project / "run.sh").read_text() == text

    await result_of(user, call("edit_file", path="run.sh", old_string="serve", new_string="start"))
    assert (project / "run.sh").read_text() == f"KEY={KEY}\nstart\n"


async def test_a_stand_in_key_leaves_ordinary_words_alone(model, start, monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", "placeholder")
    model.will(say("Hi."))
    await start().asks("Fix the placeholder")
    assert model.requests[0].user_texts[-1].endswith("Fix the placeholder")


async def test_a_cloud_key_in_the_projects_env_file_is_never_picked_up(model, start, project):
    (project / ".env").write_text("DEEPSEEK_API_KEY=sk-of-the-app-0123456789\nSCRIPTED_KEY=sk-of-the-app-0123456789\n")
    model.otherwise = say("Hi.")

    await (user := start()).asks("Hi")
    await user.asks("/compact")
    await user.asks("/model deepseek")

    assert [request.headers["Authorization"] for request in model.requests] == [f"Bearer {KEY}"] * 2
    assert "DEEPSEEK_API_KEY" in user.announcements and "DEEPSEEK_API_KEY" not in os.environ


@given(st.lists(st.sampled_from([KEY, KEY[:2], KEY[:9], "s", " ", "\n"])).map("".join), st.lists(st.integers(1, 40)))
def test_however_a_stream_is_cut_no_secret_gets_through_and_nothing_else_is_lost(text, sizes):
    (masker := Masker()).add("KEY", KEY)
    stream, shown, rest = MaskedStream(masker), "", text
    for size in sizes:
        shown, rest = shown + stream.feed(rest[:size]), rest[size:]
    shown += stream.feed(rest, final=True)

    # Up to three characters of a secret's start may have gone out before its mask.
    pattern = re.escape(text).replace(re.escape(KEY), r"(s|sk|sk-)?\[masked:KEY\]")
    assert re.fullmatch(pattern, shown)
