import re

import pyte
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tianshu_tui.workspace.shell.process import TerminalSize
from tianshu_tui.workspace.shell.screen import OutputScreen

SIZE = TerminalSize(80, 24)


def final_text(*pieces, size=SIZE):
    screen = OutputScreen(size)
    return "".join(screen.feed(piece) for piece in pieces) + screen.flush(final=True)


@pytest.mark.parametrize(
    ("printed", "left"),
    [
        ("a\r\nb\r\r\n", "a\nb\n"),
        ("10%\r100%\rdone\x1b[K\n", "done\n"),
        ("working\r       \rok\n", "ok\n"),
        ("\ttabs\tand spaces stay  \n", "\ttabs\tand spaces stay  \n"),
        ("x" * 500 + "\n", "x" * 500 + "\n"),
        ("x" * 100 + "\r" + "y" * 100, "y" * 100),
        ("keep\na 1\nb 1\n\x1b[2Aa 2\nb 2\n", "keep\na 2\nb 2\n"),
        ("keep\n" + "x" * 100 + "\n" + "\x1b[2K\x1b[1A" * 2 + "\x1b[2K\x1b[Gdone\n", "keep\ndone\n"),
        ("before\n\x1b[H\x1b[2J\x1b[3Jafter\n", "before\nafter\n"),
        ("before\x1b[H\x1b[Jone\n\x1b[H\x1b[Jtwo\n", "before\none\ntwo\n"),
        ("before\n\x1bcafter", "before\nafter"),
        ("before\n\x1b[Hframe 1\x1b[Hframe 2", "before\nframe 2"),
        ("before\n\x1b[?1049h\x1b[2;3Hmenu\x1b[?1049lafter", "before\n\n  menu\nafter"),
        ("\x1b]8;;file:///a\x1b\\link\x1b]8;;\x1b\\ \x1b(B\x1b[m\x1b[?25lb\bbold\x07", "link bold"),
        ("\x1b]52;c;" + "A" * 5000 + "\x1b\\kept", "kept"),
        ("\x1b]never closed\nnext line", "\nnext line"),
        ("a\x1b[999999999999Cb", "a" + " " * 78 + "b"),
    ],
)
def test_what_is_left_on_the_screen(printed, left):
    data = printed.encode()

    assert final_text(data) == left
    assert final_text(*(bytes([byte]) for byte in data)) == left


def test_a_progress_line_that_was_read_halfway_goes_on_in_a_new_line():
    screen = OutputScreen(SIZE)

    assert screen.feed(b"\r10%") + screen.flush() == "10%"
    assert screen.feed(b"\r50%\r100%\n") + screen.flush() == "\n100%\n"


words = st.text("abcé ", min_size=1, max_size=6)
moves = st.builds("\x1b[{}{}".format, st.sampled_from(["", 1, 2, 3]), st.sampled_from("ABCDEFG"))
codes = st.sampled_from(["\n", "\n", "\r", "\r\n", "\b", "\x1b[K", "\x1b[1K", "\x1b[2K", "\x1b[J", "\x1b[1;31m"])
drawings = st.lists(words | moves | codes | st.just("\x1b]0;title\x07"), max_size=30).map("".join)


@settings(max_examples=5 * settings.default.max_examples)
@given(drawings)
def test_the_text_is_what_a_terminal_would_show(drawing):
    size = TerminalSize(200, 100)
    judge = pyte.Screen(size.columns, size.rows)
    judge.set_mode(pyte.modes.LNM)
    pyte.Stream(judge).feed(drawing)
    rows = (judge.buffer[row] for row in range(size.rows))
    shown = ["".join(row[column].data for column in range(max(row, default=0) + 1)) for row in rows]

    def trimmed(lines):
        return "\n".join(line.rstrip() for line in lines).rstrip()

    assert trimmed(final_text(drawing.encode(), size=size).split("\n")) == trimmed(shown)


@given(drawings, st.integers(1, 9))
@example("aaaaa\naaaa\x1b[Aa ", 1)
def test_it_does_not_matter_where_reads_split_the_output(drawing, step):
    """But for spaces at the end of a redrawn line, which nobody can see."""
    data = drawing.encode()

    split = final_text(*(data[start : start + step] for start in range(0, len(data), step)))

    assert re.sub(r"(?m) +$", "", split) == re.sub(r"(?m) +$", "", final_text(data))


@given(st.lists(st.text("ab 好\t\n", max_size=12), max_size=5), st.integers(1, 400))
@example(["x" * 1000], 100)
def test_plain_text_comes_out_unchanged(pieces, times):
    pieces = [piece * times for piece in pieces]

    assert final_text(*(piece.encode() for piece in pieces)) == "".join(pieces)


fragments = st.sampled_from([b"\x1b", b"\x1b[", b"\x1b]", b"\x1b7", b"\x1b8", b"\xc2\x9b", b"9;", b"H", b"J", b"\n"])


@settings(max_examples=300)
@given(st.lists(st.binary(max_size=8) | fragments))
def test_no_control_character_survives_any_bytes(pieces):
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]", final_text(*pieces))
