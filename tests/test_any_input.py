"""Each parser, fed its own marks among arbitrary text, gives a result or names the cause."""

import json
import os

import msgspec
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.providers.talk import Talk
from tests.support.garbling import among, damaged, drawn, garbled
from tests.support.model import call, say
from tests.support.received import PROTOCOLS, Received
from tests.support.streams import EVENTS
from tianshu_tui.agent.mentions import find_mentions
from tianshu_tui.base.compact_json import dumps
from tianshu_tui.base.parsing import parse
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.providers import ProviderSettings
from tianshu_tui.extensions.arguments import substitute_arguments
from tianshu_tui.extensions.documents import MalformedDocument, read_document
from tianshu_tui.policy.rules import Rule
from tianshu_tui.protocol.entries import Reply, UserMessage
from tianshu_tui.protocol.errors import ProviderError, TianshuError, ToolError
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.connect import ProviderConnection
from tianshu_tui.session.log import TAIL_BYTES, Record, SessionLog, read_tail
from tianshu_tui.workspace.files.patch_format import parse_patch


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_garbled_stream_is_a_provider_error_or_a_reply_that_can_be_stored_and_sent_back(model, home, protocol):
    endpoint = {"baseUrl": model.url, "protocol": protocol, "retries": 0, "models": [{"id": "coder"}]}
    chosen = Catalog(parse(ProviderSettings, {"providers": {"s": endpoint}})).resolve("s/coder")
    request = Received(b'{"model": "coder", "messages": []}', {})
    whole = list(EVENTS[protocol](request, say("Hi", thinking="Hm") + call("read_file", path="a"), 0))
    connection = ProviderConnection(chosen, Credentials(home))

    async def reply_to(events):
        stream = "".join(f"data: {event if event == '[DONE]' else json.dumps(event)}\n\n" for event in events)
        model.will(say("", events=[stream.encode()]))
        talk = Talk(connection)
        try:
            reply = await talk.asks()
        except ProviderError as error:
            assert str(error)
            return None
        assert msgspec.json.decode(dumps(reply), type=Reply) == reply
        assert json.loads(connection.encode(talk.request))
        return reply.text, reply.thinking, [(each.name, each.arguments) for each in reply.calls]

    sent = ("Hi", "Hm", [("read_file", '{"path": "a"}')])
    assert await reply_to(whole) == sent
    replies = [await reply_to(events) for events in drawn(garbled(whole))]
    # Some damage is fatal, and some hits only fields that no reply needs.
    assert None in replies and sent in replies
    await connection.aclose()


@given(
    st.lists(
        st.binary(max_size=8) | st.sampled_from([b"\n", b"\0", b"[" * 2000, b'{"id":1,"parent":0,"at":0,"entry":'])
    )
)
def test_a_log_of_any_bytes_opens_and_takes_more(tmp_path, pieces):
    (path := tmp_path / "a.jsonl").write_bytes(b"".join(pieces))
    SessionLog(path, pytest.fail).append(UserMessage("Go on"))
    assert SessionLog(path, pytest.fail).branch()[-1].entry == UserMessage("Go on")


@given(st.data())
def test_the_tail_of_a_damaged_log_holds_its_intact_end_and_only_its_entries_in_order(tmp_path, data):
    lines = [dumps(Record(at + 1, at, 0, UserMessage(letter))) + b"\n" for at, letter in enumerate("abcdef")]
    cut = data.draw(st.integers(0, len(lines)))
    start = data.draw(damaged(b"".join(lines[:cut]))) if cut else b""
    (path := tmp_path / "a.jsonl").write_bytes(b"\n".join([b"x" * TAIL_BYTES, start, b"".join(lines[cut:])]))

    tail, intact = read_tail(path), [UserMessage(letter) for letter in "abcdef"[cut:]]
    assert tail[len(tail) - len(intact) :] == intact
    whole = iter(record.entry for record in SessionLog(path, pytest.fail).records.values())
    assert all(entry in whole for entry in tail)


@given(
    st.sampled_from(["", "*** Update File: f\n@@", "--- a/f\n+++ b/f\n@@ -", 'diff --git a/f b/f\nrename from "']),
    among("\n", " ", "+", "-", "1", ",", " +1 @@\n", "@@", '"', "\\", "\\377", "--- ", "+++ ", "```", "*** Add File: "),
)
def test_any_text_is_a_patch_or_is_explained(start, rest):
    try:
        assert parse_patch(start + rest)
    except ToolError as error:
        assert "patch" in str(error) or "othing was changed" in str(error)


@given(
    st.sampled_from(["", "name: ", 'description: "', "triggers: [", "%YAML ", "? "]),
    among(
        *"\n\t\x07:[]{}'\"#&*!|>?-, ",
        "triggers: ",
        "---\n",
        "\\U",
        "\\u",
        "\\x",
        "d800",
        "ffffffff",
        "00110000",
        "\\Uffffffff",
        "!<%ff>",
        "1.",
        "&a [*a]",
    ),
)
@example('description: "', "\\Uffffffff")
def test_any_front_matter_is_read_or_explained(tmp_path, start, rest):
    (file := tmp_path / "a.md").write_text(f"---\n{start}{rest}\n---\nText")
    try:
        assert read_document(file, "a", kind="skills").body.endswith("Text")
    except MalformedDocument as cause:
        assert str(cause).startswith("it")


@given(among("$", "$1", "$ARGUMENTS", "[", "]", "{", "}", "0", "\\", " "), among(*"'\"\\ a$"))
def test_any_arguments_fill_any_command(template, typed):
    assert substitute_arguments(f"Do {template}", typed).startswith("Do")


@given(
    st.sampled_from(["bash(", "Read(", "edit_file(//", "web_fetch(domain:", "web_fetch(intranet:[", "mcp__", ""]),
    among(*"*?[]!^-\\/.:'\" az()", "**", "[z-a]", "::1", ":99999", "~/"),
)
@example("Read(", "[z-a]")
def test_any_text_is_a_rule_that_reads_back_or_is_explained(start, rest):
    try:
        rule = Rule.parse(f"{start}{rest})")
    except TianshuError as error:
        assert "is not a permission rule" in str(error)
    else:
        assert Rule.parse(str(rule)) == rule


@given(among("@", " @", " @a.py", " @d/", "a.py", '"', ":", "#L", "1-2", "0", "-", "~", "/", ".", "\n", "```", " "))
def test_any_prompt_mentions_only_what_exists(tmp_path, text):
    (tmp_path / "a.py").touch()
    (tmp_path / "d").mkdir(exist_ok=True)
    for mention in find_mentions(text, tmp_path):
        assert mention.path in text and (tmp_path / os.path.expanduser(mention.path)).exists()
        assert mention.offset >= 1 and (mention.limit is None or mention.limit >= 1)
