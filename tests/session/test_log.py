import json
import shutil
from pathlib import Path
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.disk import room_for
from tests.support.model import call, say
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.protocol.entries import Entry, Reply, ToolCall, ToolResult, UserMessage
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.events import SessionOpened
from tianshu_tui.session.log import TAIL_BYTES, SessionLog, read_tail


def entries_in(path):
    return [record.entry for record in SessionLog(path, pytest.fail).branch()]


def write_log(path, entries):
    path.unlink(missing_ok=True)
    SessionLog(path, pytest.fail).append(*entries)
    return path.read_bytes()


@given(st.lists(st.text(), min_size=1, max_size=8), st.integers(0, 10**6))
def test_a_log_cut_at_any_byte_keeps_its_whole_records_and_takes_more(tmp_path, texts, place):
    path, entries = tmp_path / "s.jsonl", [UserMessage(text) for text in texts]
    whole = write_log(path, entries)
    cut = place % (len(whole) + 1)
    path.write_bytes(whole[:cut])

    SessionLog(path, pytest.fail).append(UserMessage("next"))

    finished_lines = whole[: cut + 1].count(b"\n")
    assert entries_in(path) == [*entries[: max(0, finished_lines - 1)], UserMessage("next")]


@given(st.integers(0, 10**6), st.integers(1, 350))
def test_after_any_damage_each_call_is_followed_by_its_result(tmp_path, place, length):
    entries = []
    for step in range(4):
        calls = tuple(ToolCall(f"{step}{letter}", "ls", "{}") for letter in "ab")
        entries += [UserMessage("go"), Reply(calls=calls), *(ToolResult(c.id, "ls", "out") for c in calls)]
    path = tmp_path / "s.jsonl"
    whole = write_log(path, [*entries, UserMessage("the end")])
    start = place % (len(whole) - 500)
    path.write_bytes(whole[:start] + b"\0" * length + whole[start + length :])

    log, conversation = SessionLog(path, pytest.fail), Conversation()
    for record in log.branch():
        conversation.apply(record.entry)

    assert log.damaged and len(log.branch()) >= len(entries) - 4
    waiting = set()
    for message in conversation.messages:
        if isinstance(message, ToolResult):
            waiting.remove(message.call_id)
        else:
            assert not waiting
            waiting = {c.id for c in getattr(message, "calls", ())}
    assert conversation.messages[-1] == UserMessage("the end")


async def test_a_damaged_session_opens_with_a_warning(start, model, home):
    model.will(call("ls"), say("One."), say("Two."))
    first = start()
    await first.asks("Before the crash")
    await first.quits()
    (path,) = home.glob(".tianshu/sessions/*/*.jsonl")
    lines = path.read_bytes().splitlines(keepends=True)
    path.write_bytes(b"".join([*lines[:4], b"\0" * 4096, *lines[4:], b'{"id":99,"par']))

    user = start(start="continue")
    await user.asks("After it")

    assert "Skipped 1 damaged record" in user.announcements
    assert len(user.saw(SessionOpened)[0].history) == len(lines) - 1
    assert model.prefix_breaks == 0
    assert UserMessage("After it") in entries_in(path)


def test_a_full_disk_is_reported_and_saving_resumes(tmp_path):
    path, warnings = tmp_path / "s.jsonl", []
    log = SessionLog(path, warnings.append)
    entries = [UserMessage(str(number) * 500) for number in range(4)]
    log.append(entries[0])

    with room_for(path.stat().st_size + 100):
        log.append(entries[1])
        log.append(entries[2])
    assert entries_in(path) == entries[:1]
    log.append(entries[3])

    assert entries_in(path) == entries
    assert len(warnings) == 2 and "Cannot save the session" in warnings[0] and "saved again" in warnings[1]


def test_a_log_from_a_newer_version_is_refused_and_left_alone(tmp_path):
    path = tmp_path / "s.jsonl"
    path.write_text(json.dumps({"format": "tianshu-session", "version": 99}) + "\n")
    with pytest.raises(TianshuError, match="newer Tianshu"):
        SessionLog(path, pytest.fail)


def holds(now, stored):
    """Whether nothing stored was lost. Fields may have been added, at any depth."""
    if isinstance(stored, dict):
        return all(key in now and holds(now[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


def test_a_log_in_the_first_format_opens_whole(tmp_path):
    path = Path(shutil.copy(Path(__file__).with_name("format-1.jsonl"), tmp_path))
    stored = [json.loads(line)["entry"] for line in path.read_bytes().splitlines()[1:]]

    log = SessionLog(path, pytest.fail)

    assert not log.damaged and len(log.records) == len(stored)
    for record, data in zip(log.records.values(), stored, strict=True):
        assert holds(json.loads(dumps(record.entry)), data)
    unstored = set(get_args(Entry)) - {type(record.entry) for record in log.records.values()}
    assert not unstored, "Append a line to format-1.jsonl for each new type of entry."


@given(st.integers(0, 40), st.integers(0, 5), st.integers(0, 300))
def test_the_tail_of_a_long_log_is_the_end_of_its_branch_after_a_rewind_or_a_crash(tmp_path, target, later, cut):
    path = tmp_path / "s.jsonl"
    write_log(path, [UserMessage(f"{number} " + "x" * (TAIL_BYTES // 20)) for number in range(40)])
    SessionLog(path, pytest.fail).move_head(target, *(UserMessage(f"later {number}") for number in range(later)))
    path.write_bytes(path.read_bytes()[: -cut or None])

    tail = read_tail(path)

    assert 0 < len(tail) < 30 and tail == entries_in(path)[-len(tail) :]
