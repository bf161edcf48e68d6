import re
import stat
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from tianshu_tui.base.masking import Masker
from tianshu_tui.workspace.shell.live_output import FRAME_BYTES, FRAME_SECONDS, LiveOutput
from tianshu_tui.workspace.shell.output_buffer import Excerpt

NOISY = r"""
echo first
for i in $(seq 10000); do printf '\r\033[32mfetching\033[0m %d' $i; done; echo
printf '\033[H\033[2J\033[3J\033]52;c;c2VjcmV0\007\033]0;title\033\\last \377\n'
"""


async def test_the_model_gets_the_final_plain_lines_and_the_users_terminal_nothing(console, capfd):
    assert await console.text(NOISY) == "first\nfetching 10000\nlast \ufffd"
    assert capfd.readouterr() == ("", "")
    assert not console.artifacts.exists()


async def test_long_output_is_cut_to_head_and_tail_and_kept_whole_in_private(console):
    text = await console.text("seq 300000")

    head, left_out, path, tail = re.fullmatch(r"(?s)(.*)\n\[… (.*) lines left out; .* in (.*)\]\n(.*)", text).groups()
    numbers = [str(number) for number in range(1, 300_001)]
    assert len(text) < 31_000
    assert head.split() + numbers[len(head.split()) :][: int(left_out.replace(",", ""))] + tail.split() == numbers
    assert Path(path).read_text().split() == numbers
    assert [stat.S_IMODE(file.stat().st_mode) for file in (Path(path), console.artifacts)] == [0o600, 0o700]


async def test_one_huge_line_keeps_its_tail(console):
    text = await console.text("printf start; head -c 3000000 /dev/zero | tr '\\0' x; printf end")

    assert re.fullmatch(r"startx+\n\[… 2,970,008 characters left out; .*\]\nx+end", text)


async def test_output_that_cannot_be_saved_still_has_its_tail(terminal):
    terminal.artifacts.parent.write_text("a file is in the way")

    text = await terminal.text("seq 100000")

    assert "could not be saved" in text
    assert text.endswith("\n100000")


async def test_output_is_shown_raw_while_the_command_runs(console, project):
    call = await console.begins(r"printf '\033[31mred'; until [ -e go ]; do sleep 0.01; done; echo ' 完'", until="red")
    (project / "go").touch()

    assert (await call).text == "red 完"
    assert console.shown == "\x1b[31mred 完\n"


async def test_a_flood_reaches_the_screen_only_as_its_tail(console):
    await console.bash("seq 1000000")

    assert any(event.skipped for event in console.events)
    assert all(len(event.text) <= FRAME_BYTES for event in console.events)
    assert console.shown.endswith("999999\n1000000\n")


def test_the_first_piece_is_shown_at_once_and_the_rest_once_a_frame():
    shown = []
    live = LiveOutput(lambda text, skipped: shown.append(text), Masker())

    for frames, data in [(0, b"a"), (0.3, b"b"), (0.6, "好".encode()[:1]), (1.1, b""), (2.2, "好".encode()[1:])]:
        live.add(data, 100 + frames * FRAME_SECONDS, rows=24)

    assert shown == ["a", "b", "好"]


@given(st.lists(st.tuples(st.text("ab好\n", max_size=8), st.integers(0, 6000)), max_size=6))
def test_an_excerpt_is_the_whole_text_or_its_two_ends(repeats):
    pieces = [text * times for text, times in repeats]
    whole, excerpt = "".join(pieces), Excerpt()
    for piece in pieces:
        excerpt.add(piece)

    head, *tail = re.split(r"\n\[….*\]\n", excerpt.text("elsewhere"))

    if len(whole) <= 30_000:
        assert (head, tail) == (whole, [])
    else:
        assert whole.startswith(head)
        assert whole.endswith(tail[0])
        assert 15_000 <= len(head) + len(tail[0]) <= 30_000
