import json

import pytest
from PIL import Image

from tests.support.model import call, say
from tianshu_tui.agent.mentions import find_mentions
from tianshu_tui.protocol.entries import UserMessage
from tianshu_tui.protocol.events import PromptReturned
from tianshu_tui.protocol.modes import Mode

PAGE = "app/[id]/(auth)/my page.tsx"


@pytest.mark.parametrize(
    ("text", "mentioned"),
    [
        ("See @a.py, then @a.py.", ["@a.py"]),
        ("(@a.py) and @app/", ["@a.py", "@app/"]),
        (f"Mend @{PAGE} now", [f"@{PAGE}"]),
        (f'Mend @"{PAGE}":2-3 now', [f"@{PAGE}:2-3"]),
        ("看看@a.py这个文件和@说明.md。", ["@a.py", "@说明.md"]),
        ("@a.py#L3-L4", ["@a.py:3-4"]),
        ("Write to me@a.py", []),
        ("@a.pyc and @a.py.bak and @app/none.py and @app", []),
        ("@app.route('/')\ndef home(): ...", []),
        ("@cache\n@other\ndef slow(): ...", []),
        ("```\n@a.py\n```\nand @cache", ["@cache"]),
        ("@\x00 @~nobody-at-all/x @" + "x" * 5000, []),
    ],
)
def test_what_counts_as_a_mention(project, text, mentioned):
    (project / PAGE).parent.mkdir(parents=True)
    for name in ("a.py", "cache", "说明.md", PAGE):
        (project / name).touch()
    assert list(map(str, find_mentions(text, project))) == mentioned


async def test_a_mentioned_file_counts_as_read_and_the_message_stays_as_typed(start, model, project):
    (project / "a.py").write_text("old = 1\n")
    model.will(call("write_file", path="a.py", content="new = 2\n"), say("Done."))
    user = start()
    await user.asks("Rewrite @a.py")

    assert "old = 1" in model.requests[0].prompt and model.prefix_breaks == 0
    assert (project / "a.py").read_text() == "new = 2\n"
    assert user.saw(UserMessage) == [UserMessage("Rewrite @a.py")]


async def test_going_back_returns_what_was_typed_and_drops_the_file(start, model, project):
    (project / "a.py").write_text("the marker\n")
    model.will(say("Seen."), say("Hello."))
    user = start()
    for prompt in ("Read @a.py", "/rewind 1", "Something else"):
        await user.asks(prompt)
    assert user.saw(PromptReturned) == [PromptReturned("Read @a.py")] and "marker" not in model.requests[1].prompt


async def test_a_denied_file_is_in_no_request_and_no_event_even_through_a_link(start, model, project):
    (project / ".env").write_text("MARKER=hunter2-marker\n")
    (project / "plain.txt").symlink_to(".env")
    model.will(say("No."))
    user = start(deny=("Read(.env)",))
    await user.asks("Show @.env and @plain.txt")

    assert "hunter2" not in model.requests[0].prompt + repr(user.events)
    assert user.announcements.count("is not attached") == 2


async def test_a_secret_asks_first_and_cancelling_hands_the_prompt_back(start, model, project):
    (project / ".env").write_text("MARKER=hunter2-marker\n")
    model.will(say("Seen."))
    user = start(Mode.DEFAULT)
    user.types("Show @.env")
    await user.decides("cancel")
    await user.waits()
    assert user.saw(PromptReturned) == [PromptReturned("Show @.env")] and not model.requests

    user.types("Show @.env")
    await user.decides("allow")
    await user.waits()
    assert "hunter2" in model.requests[0].prompt


async def test_huge_binary_and_one_line_files_give_a_bounded_result(start, model, project):
    with (project / "huge.log").open("wb") as file:
        file.write(b"a line\n" * 400_000)
        file.truncate(20 * 2**30)
    (project / "tool.bin").write_bytes(bytes(range(256)) * 100)
    (project / "min.js").write_text("x" * 2_000_000)
    model.will(say("Seen."))
    user = start()
    await user.asks("@huge.log @tool.bin @min.js")

    prompt = model.requests[0].prompt
    assert len(prompt) < 100_000
    assert "over the 2 MB cap" in prompt and "binary" in prompt and "cut after" in prompt


async def test_many_mentions_cannot_fill_the_window(start, model, project):
    for number in range(6):
        (project / f"{number}.txt").write_text(f"line of file {number}\n" * 3_000)
    model.will(say("Seen."))
    user = start()
    await user.asks(" ".join(f"@{number}.txt" for number in range(6)))
    assert user.announcements.count("Attached") == 2 and user.announcements.count("would crowd") == 4


def test_a_headless_prompt_mentions_lines_folders_and_images(tianshu, model, project, configure):
    configure(provider={"providers": {"scripted": {"models": [{"id": "coder", "takesImages": True}]}}})
    (project / "src").mkdir()
    (project / "src/listed.py").write_text("first\nsecond\nthird\n")
    Image.new("RGB", (8, 8)).save(project / "shot.png")
    model.will(say("Seen."))

    assert tianshu("-p", "@src/ @src/listed.py:2-2 @shot.png").stdout.strip() == "Seen."
    notices = "\n".join(model.requests[0].user_texts)
    assert "\nlisted.py" in notices and "second" in notices and "third" not in notices
    assert "data:image/png;base64," in json.dumps(model.requests[0].body)


def test_piped_input_behind_a_prompt_mentions_nothing(tianshu, model, project):
    (project / "asked.txt").write_text("first marker")
    (project / "other.txt").write_text("second marker")
    model.will(say("Seen."))
    tianshu("-p", "Compare with @asked.txt", stdin="A log that names @other.txt")
    assert "first marker" in model.requests[0].prompt and "second marker" not in model.requests[0].prompt
