import pytest
from hypothesis import given
from hypothesis import strategies as st
from textual import events

from tianshu_tui.protocol.events import TerminalPrinted
from tianshu_tui.widgets.emulator import Emulator
from tianshu_tui.widgets.keystrokes import encode_key
from tianshu_tui.widgets.lines import width_of
from tianshu_tui.widgets.output_renderer import OutputRenderer


def texts(lines):
    return ["".join(segment.text for segment in line) for line in lines]


def fed(*pieces):
    emulator = Emulator(6, 3, lambda reply: None)
    for piece in pieces:
        emulator.feed(piece)
        emulator.lines()
    return emulator


@pytest.mark.parametrize(
    ("output", "shown"),
    [
        ("abcde你好", ["abcde", "你好"]),
        ("你好\rx", ["x 好"]),
        ("你好\x1b[2Gx", [" x好"]),
        ("✔\ufe0f done", ["✔ done"]),
        ("old\x1b[?1049hnew\x1b[?1049l!", ["old!"]),
        ("a\nb\nc\x1b[S", ["b", "c"]),
        ("a\nb\x1b[T", ["", "a", "b"]),
        ("a\x1b[H\x1b[M", []),
        ("=\x1b[3b", ["===="]),
        ("\x1b(0lqk\x1b(Bq", ["┌─┐q"]),
        ("\x1b[>4;2m\x1b[0%m\x1b[2 q\x1bPzz\x1b\\\x1b[4:3m\x1b]52;c;eA==\x07ok", ["ok"]),
    ],
)
def test_output_draws_as_in_an_xterm_wherever_it_is_split(output, shown):
    for cut in range(len(output)):
        assert texts(fed(output[:cut], output[cut:]).lines()) == shown


def test_a_shorter_terminal_keeps_the_lines_around_the_cursor():
    emulator = fed("a\nb")
    emulator.resize(6, 2)
    assert texts(emulator.lines()) == ["a", "b"]
    emulator.resize(6, 1)
    assert texts(emulator.lines()) == ["b"]


CODES = st.builds("\x1b[{}{}".format, st.text("0123456789;?", max_size=5), st.sampled_from("@ABCDHJKLMPSTXbdhlmnrsu"))
OUTPUT = st.lists(CODES | st.text("ab你\n\r\t\b\x1b\u0301", max_size=9) | st.just("\x1b[?1049h"), max_size=12)


@given(st.lists(st.tuples(OUTPUT, st.integers(4, 12), st.integers(1, 5)), max_size=4))
def test_no_output_and_no_resize_draws_outside_the_terminal(frames):
    playback = OutputRenderer("1", lambda reply: None)
    for output, columns, rows in frames:
        playback.add(TerminalPrinted("1", "".join(output)))
        lines = playback.lines(columns, rows, cursor=True)
        assert len(lines) <= rows and all(width_of(line) <= columns for line in lines)
        assert "\x1b" not in "".join(texts(lines))


@pytest.mark.parametrize(
    ("key", "application_keys", "sent"),
    [
        ("up", False, "\x1b[A"),
        ("up", True, "\x1bOA"),
        ("ctrl+left", True, "\x1b[1;5D"),
        ("pagedown", False, "\x1b[6~"),
        ("f1", False, "\x1bOP"),
        ("ctrl+d", False, "\x04"),
        ("ctrl+right_square_bracket", False, "\x1d"),
        ("alt+b", False, "\x1bb"),
        ("backspace", False, "\x7f"),
        ("left_shift", False, ""),
    ],
)
def test_a_key_is_sent_as_an_xterm_sends_it(key, application_keys, sent):
    assert encode_key(events.Key(key, None), application_keys=application_keys) == sent
