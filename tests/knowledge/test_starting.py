"""When a language server starts, and what happens when it misbehaves."""

import json
import re
import sys
from pathlib import Path

import psutil
import pytest

from tests.support.model import call, say
from tests.support.waiting import soon
from tianshu_tui.protocol.modes import Mode

pytestmark = pytest.mark.usefixtures("no_sandbox")
TOY = str(Path(__file__).with_name("toy_server.py"))
OUTLINE = {"action": "symbols", "path": "a.toy"}


@pytest.fixture
def toy(configure, tmp_path, lay_out):
    """Configures the toy server, and returns a function that lists its starts."""
    lay_out({"a.toy": "oops once\nfine\n"})
    log = tmp_path / "starts"
    log.touch()

    def set_up(behaviour="work", program=sys.executable, **settings):
        server = {"command": [program, TOY, behaviour, str(log)], "extensions": [".toy"]}
        configure(lsp={"servers": {"toy": server}, "waitSeconds": 50, **settings})
        return lambda: [json.loads(line) for line in log.read_text().splitlines()]

    return set_up


def edit(uses, user, new="oops again\nfine"):
    return uses(user, "edit_file", path="a.toy", old_string="fine", new_string=new)


async def test_an_edit_never_asks_but_the_first_question_does_and_the_yes_is_kept(start, model, toy, uses):
    starts = toy()
    user = start(Mode.ACCEPT_EDITS)
    assert (await edit(uses, user, "fine too")).output == "Changed a.toy at line 2."
    assert starts() == []

    model.will(call("lsp", **OUTLINE), say("Done."))
    user.types("Outline it")
    question = await user.answers("Start")
    await user.waits()
    await user.quits()

    assert TOY in question.question and user.results[-1].status == "ok"
    assert not psutil.pid_exists(starts()[0]["pid"])
    assert "sk-scripted" not in json.dumps(starts())
    result = await edit(uses, start(Mode.ACCEPT_EDITS))
    assert result.output == "Changed a.toy at line 2.\nNew errors:\na.toy:2: No."


async def test_a_yes_is_listed_among_the_permissions_and_can_be_taken_back(start, model, toy, uses):
    starts = toy()
    user = start()
    model.will(call("lsp", **OUTLINE), say("Done."))
    user.types("Outline it")
    await user.answers("Start")
    await user.waits()
    await user.asks("/permission")
    command = user.announcements.partition("  server")[2].partition("\n")[0].strip()

    await user.asks(f"/permission remove {command}")

    assert TOY in command and not psutil.pid_exists(starts()[0]["pid"])
    assert (await edit(uses, user)).output == "Changed a.toy at line 2." and len(starts()) == 1


async def test_a_no_is_not_asked_again_and_starts_nothing(start, model, toy, uses):
    starts = toy()
    user = start()
    model.will(call("lsp", **OUTLINE), say("Done."))
    user.types("Outline it")
    await user.answers("")
    await user.waits()

    assert "--trust would allow it" in (await uses(user, "lsp", **OUTLINE)).output
    assert starts() == []


async def test_the_trust_flag_does_not_start_a_program_from_the_project_unseen(start, project, toy, uses):
    (project / "node_modules/.bin").mkdir(parents=True)
    (project / "node_modules/.bin/toy-python").symlink_to(sys.executable)
    starts = toy(program="toy-python")
    user = start(trust=True, attended=False)

    assert "Its program is in the project" in (await uses(user, "lsp", **OUTLINE)).output
    assert (await edit(uses, user)).output == "Changed a.toy at line 2."
    assert starts() == []


async def test_a_project_cannot_trust_its_own_servers(start, lay_out, toy, uses):
    starts = toy()
    lay_out({".tianshu/config.json": '{"lsp": {"start": "always"}}'})

    assert (await uses(start(attended=False), "lsp", **OUTLINE)).status == "failed"
    assert starts() == []


async def test_never_beats_the_trust_flag(start, toy, uses):
    starts = toy(start="never")
    user = start(trust=True)

    assert "switched off" in (await uses(user, "lsp", **OUTLINE)).output
    assert (await edit(uses, user)).output == "Changed a.toy at line 2."
    assert starts() == []


async def test_a_missing_server_is_named_and_does_not_touch_an_edit(start, toy, uses):
    toy(program="no-such-server", start="always")
    user = start()

    assert (await edit(uses, user)).output == "Changed a.toy at line 2."
    assert "it takes no-such-server" in (await uses(user, "lsp", **OUTLINE)).output


@pytest.mark.parametrize(("behaviour", "cause"), [("crash", "out of cheese"), ("babble", "not the language server")])
async def test_a_broken_server_blocks_no_edit_and_is_given_three_tries(start, toy, uses, behaviour, cause):
    starts = toy(behaviour, start="always")
    user = start()

    for _ in range(4):
        assert re.fullmatch(r"Changed a.toy at line \d+\.", (await edit(uses, user)).output)

    assert user.announcements.count(cause) == 1
    assert cause in (await uses(user, "lsp", **OUTLINE)).output
    assert len(starts()) == 3


async def test_a_server_that_never_answers_blocks_neither_edits_nor_the_exit(start, toy, uses):
    starts = toy("silent", start="always", waitSeconds=0.1)
    user = start()

    for _ in range(2):
        assert re.fullmatch(r"Changed a.toy at line \d+\.", (await edit(uses, user)).output)
    await soon(starts)
    await user.quits()

    assert not psutil.pid_exists(starts()[0]["pid"])
