import json
import os
import random
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from tests.conftest import TIANSHU
from tests.support.model import call, say
from tests.support.waiting import soon, until
from tianshu_tui.config.paths import Paths
from tianshu_tui.protocol.entries import Reply, ToolResult, UserMessage
from tianshu_tui.protocol.events import EngineClosed, SessionGlimpsed, SessionOpened, StatusChanged, TerminalPrinted
from tianshu_tui.protocol.ops import Interrupt
from tianshu_tui.session.log import SessionLog


def logs(home):
    return sorted(home.glob(".tianshu/sessions/*/*.jsonl"))


def prompts(user):
    return [entry.text for entry in user.saw(SessionOpened)[0].history if isinstance(entry, UserMessage)]


async def finish_a_session(start, model, prompt="Yesterday's work", **options):
    model.will(say("Done."))
    user = start(**options)
    await user.asks(prompt)
    await user.quits()
    return user.saw(EngineClosed)[0].session_id


async def test_a_plain_start_continues_the_latest_session_and_says_so(start, model):
    await finish_a_session(start, model, "Older")
    session_id = await finish_a_session(start, model, "Newer")

    user = start(start="as_configured")
    await user.asks("/status")

    assert prompts(user) == ["Newer"]
    assert f"Continuing session {session_id} (1 turn): Newer" in user.announcements
    assert user.saw(StatusChanged)[-1].usage.cost_usd > 0


async def test_a_setting_makes_new_sessions_the_default(start, model, configure):
    await finish_a_session(start, model)
    configure(agent={"start": "new"})
    user = start(start="as_configured")
    await user.asks("/status")
    assert prompts(user) == []


async def test_a_session_that_is_open_is_never_shared(start, model, tianshu, home):
    session_id = await finish_a_session(start, model)
    first = start(resume=session_id[:5])
    await first.asks("/status")

    second = start(start="as_configured")
    await second.asks("/status")
    refused = tianshu("--resume", session_id, "-p", "Me too")

    assert prompts(first) == ["Yesterday's work"]
    assert prompts(second) == [] and "open elsewhere" in second.announcements
    assert refused.returncode == 1 and "open in another Tianshu" in refused.stderr
    assert "Me too" not in logs(home)[0].read_text()


async def test_an_unknown_session_is_named_with_the_folder_that_has_it(start, model, tianshu, tmp_path, project):
    session_id = await finish_a_session(start, model)
    assert "has no session nope" in tianshu("--resume", "nope", "-p", "Hi").stderr
    assert f"belongs to {project}" in tianshu("--resume", session_id, "-p", "Hi", cwd=tmp_path).stderr


def test_the_prefix_survives_a_changed_file_midnight_and_a_new_process(tianshu, model, project):
    (project / "AGENTS.md").write_text("Use tabs.")
    (project / "a.txt").write_text("one")
    model.will(call("read_file", path="a.txt"), say("Read."), say("Again."))
    assert tianshu("-p", "Read it", env={**os.environ, "TZ": "AAA+12"}).returncode == 0

    (project / "a.txt").write_text("two")
    (project / "AGENTS.md").write_text("Use spaces.")
    assert tianshu("--continue", "-p", "And now?", env={**os.environ, "TZ": "BBB-12"}).returncode == 0

    before, after = model.requests[-2:]
    assert after.raw.startswith(before.raw[: before.raw.rindex(b"one") + 3])
    assert model.prefix_breaks == 0
    assert after.prompt.count("Today is") == 2 and "Use spaces." in after.prompt


async def test_unicode_line_separators_come_back_unchanged(start, model, home):
    text = "a\u2028b\u2029c\x85d"
    model.will(say(text))
    first = start()
    await first.asks(text)
    await first.quits()

    user = start(start="continue")
    history = (await user.sees(SessionOpened)).history

    assert [entry.text for entry in history if isinstance(entry, UserMessage | Reply)] == [text, text]
    assert all(json.loads(line) for line in logs(home)[0].read_bytes().split(b"\n")[:-1])


def test_a_kill_during_the_second_of_three_calls_keeps_the_first_and_reruns_nothing(tianshu, model, project):
    calls = [
        call("bash", command="echo 1 >> ran; echo first done"),
        call("bash", command="echo 2 >> ran; touch waiting; while [ -e waiting ]; do sleep 0.05; done"),
        call("bash", command="echo 3 >> ran"),
    ]
    model.will(calls[0] + calls[1] + calls[2], say("Back."))
    with subprocess.Popen([TIANSHU, "--bypass", "-p", "Go"], cwd=project, stdin=subprocess.DEVNULL) as process:
        until((project / "waiting").exists)
        process.kill()
    (project / "waiting").unlink()

    resumed = tianshu("--bypass", "--continue", "-p", "Where were we?")

    assert (resumed.returncode, resumed.stdout) == (0, "Back.\n")
    first, second, third = model.requests[-1].tool_results
    assert "first done" in first and "Interrupted" in second and "Interrupted" in third
    assert (project / "ran").read_text() == "1\n2\n"


def test_a_crashed_session_whose_provider_is_gone_goes_on_with_the_default(tianshu, model, project, home, never):
    model.will(say("Wait", hold=never), say("Back."))
    with subprocess.Popen([TIANSHU, "-p", "Go"], cwd=project, stdin=subprocess.DEVNULL) as process:
        until(lambda: model.requests)
        process.kill()
    config = home / ".tianshu/config.json"
    config.write_text(config.read_text().replace('"scripted"', '"renamed"'))

    resumed = tianshu("--continue", "-p", "Where were we?")

    assert (resumed.returncode, resumed.stdout) == (0, "Back.\n") and "no longer set up" in resumed.stderr


def test_kills_at_random_moments_lose_no_finished_step_and_tear_no_file(tianshu, model, project, configure):
    # However many steps come before a kill, none may bring a compaction, which does change the prefix.
    configure(provider={"providers": {"scripted": {"models": [{"id": "coder", "contextWindow": 10_000_000}]}}})
    chance = random.Random(7)
    versions = [f"version {n}\n" * 2000 for n in range(1000)]
    model.otherwise = lambda request: (
        call("read_file", path="big.txt", limit=1)
        + call("write_file", path="big.txt", content=versions[len(model.requests)])
    )
    command = [TIANSHU, "--bypass", "--continue", "-p", "Go on"]
    for _ in range(5):
        wanted = len(model.requests) + 2
        with subprocess.Popen(command, cwd=project, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
            until(lambda wanted=wanted: len(model.requests) >= wanted)
            time.sleep(chance.random() * 0.03)
            process.send_signal(signal.SIGKILL)
        assert (project / "big.txt").read_text() in versions

    model.otherwise = lambda request: say("Whole.")
    assert tianshu(*command[1:]).returncode == 0
    assert model.prefix_breaks == 0


@pytest.mark.parametrize("retention", [None, 0, "unreadable"])
async def test_old_sessions_are_never_deleted(start, model, configure, home, retention):
    await finish_a_session(start, model)
    (old,) = logs(home)
    content = old.read_bytes()
    os.utime(old, (time.time() - 400 * 86400,) * 2)
    if retention is not None:
        configure(retentionDays=retention)

    await finish_a_session(start, model, "Today's work")

    assert old.read_bytes() == content
    assert sum("Today's work" in log.read_text() for log in logs(home)) == 1


async def test_a_session_whose_model_is_gone_opens_and_offers_another(start, model, configure):
    await finish_a_session(start, model)
    configure(provider={"providers": {"scripted": {"models": [{"id": "successor"}]}}})
    model.will(say("Here."))

    user = start(start="continue")
    question = await user.answers("scripted/successor")
    await user.asks("Go on")

    assert prompts(user) == ["Yesterday's work"] and "scripted/coder" in question.question
    assert model.requests[-1].body["model"] == "successor" and "Yesterday's work" in model.requests[-1].prompt


async def test_a_session_keeps_the_model_that_it_was_started_with(start, model):
    await finish_a_session(start, model)
    model.will(say("Named."), say("Still."))
    named = start(model="scripted/other")
    await named.asks("Hi")
    await named.quits()

    await start(start="continue").asks("Again")

    assert model.requests[-1].body["model"] == "other"


def test_stored_files_are_private_and_the_meta_file_describes_the_session(tianshu, model, home):
    model.will(say("Hi."))
    tianshu("-p", "A  short\ntitle", umask=0o022)
    tianshu("config", "set-key", "deepseek", "sk-stored", umask=0o022)

    stored = list((home / ".tianshu").rglob("*"))
    ours = [path for path in stored if path.name != "config.json"]
    assert {stat.S_IMODE(path.stat().st_mode) | stat.S_IWUSR for path in ours if path.is_file()} == {0o600}
    assert {stat.S_IMODE(path.stat().st_mode) for path in ours if path.is_dir()} == {0o700}
    meta = json.loads(logs(home)[0].with_suffix(".meta.json").read_text())
    assert (meta["title"], meta["model"], meta["turns"], meta["ended"]) == (
        "A short title",
        "scripted/coder",
        1,
        "done",
    )


def test_the_environment_moves_the_home_and_the_sessions(tianshu, model, home, tmp_path):
    model.will(say("Hi."))
    (home / ".tianshu").rename(tmp_path / "elsewhere")
    moved = {"TIANSHU_HOME": str(tmp_path / "elsewhere"), "TIANSHU_SESSION_DIR": str(tmp_path / "logs")}

    assert tianshu("-p", "Hi", env={**os.environ, **moved}).returncode == 0

    assert len(list(tmp_path.glob("logs/project-*/*.jsonl"))) == 1 and not (home / ".tianshu").exists()


async def test_a_long_session_shows_its_end_before_all_of_it_is_read_unless_it_is_open_elsewhere(start, model, home):
    await finish_a_session(start, model)
    replies = [Reply(f"{number} " + "word " * 2000) for number in range(60)]
    SessionLog(logs(home)[0], pytest.fail).append(*replies)

    first = start(start="as_configured", glimpses=True)
    whole = (await first.sees(SessionOpened)).history
    second = start(start="as_configured", glimpses=True)
    await second.sees(SessionOpened)

    [glimpse] = first.saw(SessionGlimpsed)
    assert 10 < len(glimpse.history) < 60 < len(whole) and glimpse.history == whole[-len(glimpse.history) :]
    assert not second.saw(SessionGlimpsed)

    for insisting in ({"start": "continue"}, {"resume": logs(home)[0].stem}):
        refused = start(glimpses=True, **insisting)
        assert "open in another Tianshu" in (await refused.sees(EngineClosed)).error
        assert not refused.saw(SessionGlimpsed)


async def test_esc_during_the_second_of_three_calls_keeps_the_first_and_reruns_nothing(start, model, project):
    one, two, three = (call("bash", command=f"echo {n} | tee -a ran; sleep {600 * (n == 2)}") for n in (1, 2, 3))
    model.will(one + two + three, say("Back."))
    (first := start()).types("Go")
    await first.sees(TerminalPrinted, lambda printed: "2" in printed.text)
    await soon(lambda: (project / "ran").read_text() == "1\n2\n")
    first.does(Interrupt(everything=True))
    await first.waits()
    await first.quits()

    await (user := start(start="continue")).asks("Where were we?")

    results = [entry for entry in user.saw(SessionOpened)[0].history if isinstance(entry, ToolResult)]
    assert [result.status for result in results] == ["ok", "interrupted", "interrupted"]
    assert model.requests[-1].tool_results[0] == "1" and model.objections == []
    assert (project / "ran").read_text() == "1\n2\n"


async def test_a_session_of_the_first_release_goes_on_with_another_model(start, model, configure, project):
    configure(provider={"providers": {"scripted": {"models": [{"id": "successor"}]}}})
    (sessions := Paths.around(project).sessions).mkdir(parents=True)
    stored = Path(__file__).with_name("format-1.jsonl").read_text(encoding="utf-8")
    (sessions / "ac33445b.jsonl").write_text(stored.replace('"/project/', f'"{project}/'), encoding="utf-8")
    model.otherwise = say("Here.")

    await (user := start(resume="ac33445b")).answers("scripted/successor")
    await user.asks("Go on")

    assert "Change it" in prompts(user)
    assert model.requests[0].body["model"] == "successor" and model.objections == []
