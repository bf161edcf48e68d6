import difflib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tianshu_tui.base.text import escape_controls
from tianshu_tui.protocol.entries import Compacted, Todo, TodoList, ToolResult, Usage, UserMessage
from tianshu_tui.protocol.events import Announced, SessionOpened, StatusChanged, ThinkingStreamed, ToolStarted
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.widgets import code, lexers, markdown
from tianshu_tui.widgets.answer import AnswerBlock
from tianshu_tui.widgets.diff import DiffRow, diff_lines, diff_parts, diff_rows
from tianshu_tui.widgets.emulator import Emulator
from tianshu_tui.widgets.lines import split_chunks, width_of, wrap
from tianshu_tui.widgets.status import status_line
from tianshu_tui.widgets.transcript_content import TranscriptContent

FRAGMENTS = [
    *("\n", "\n", "\n\n", "\r\n", " ", "  ", "    ", "\t", "# ", "- ", "1. ", "10) ", "> ", "---", "===", "**", "`"),
    *("```", "\n```python\n", "\n```\n", "\n~~~\n", '"""', "def f(): pass", "\n| a | b |\n|---|--:|\n", "| c | d |"),
    *("word", "a few more words", "x" * 50, "天枢是北斗第一星，", "👩‍💻", "e\u0301", "[a](http://b)", "[/]", "\x1b[2J"),
]
documents = st.lists(st.sampled_from(FRAGMENTS), min_size=8, max_size=50).map("".join)
widths = st.integers(16, 100)


@pytest.fixture(autouse=True)
def highlighting():
    lexers.load("python")


def strips_of(block, width):
    return [strip for piece in block.pieces for strip in piece.strips(width)]


def finished(source):
    answer = AnswerBlock(source)
    answer.finish()
    return answer


def shown(source, width=40):
    return [strip.text[2:].rstrip() for strip in strips_of(finished(source), width)[1:]]


def streamed(source, size, width=60):
    answer = AnswerBlock("")
    for end in range(size, len(source) + size, size):
        answer.set_source(source[:end])
        assert all(strip.cell_length <= width for strip in strips_of(answer, width))
    answer.finish()
    return strips_of(answer, width)


@given(documents, st.integers(1, 20), widths)
def test_markdown_streamed_in_any_chunks_ends_up_as_it_would_whole(source, size, width):
    assert streamed(source, size, width) == strips_of(finished(source), width)


@given(documents, widths)
def test_no_line_is_wider_than_the_window_or_acts_on_the_terminal(text, width):
    content = TranscriptContent()
    for event in (
        SessionOpened("id", text, (UserMessage(text), TodoList((Todo(text),)))),
        ThinkingStreamed(text),
        Announced(text, "error"),
        ToolResult("1", "bash", text, "failed", text, text),
        ToolResult("2", text, text, "refused", text),
        ToolResult("3", "edit_file", "", diff=f"+++ b/{text}\n@@ -1 +1 @@\n+{text}\n"),
    ):
        content.add(event)
    for block in (*content.blocks, finished(text)):
        for strip in strips_of(block, width):
            assert strip.cell_length <= width
            assert escape_controls(strip.text) == strip.text and "\n" not in strip.text


@given(documents, widths)
def test_wrapping_loses_nothing_but_spaces(text, width):
    wrapped = "".join(segment.text for line in wrap([(text, None)], width) for segment in line)
    assert "".join(wrapped.split()) == "".join(escape_controls(text).split())


def test_streaming_reads_each_part_of_a_long_answer_only_a_few_times(monkeypatch):
    read = []
    for module, name in ((markdown, "render_markdown"), (code, "_tokenize")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda text, how, real=real: read.append(len(text)) or real(text, how))
    source = "A paragraph of prose.\n\n" * 100 + "- an item\n" * 200 + "```python\n" + "x = f('y')\n" * 300 + "```"
    streamed(source, 40)
    assert len(source) < sum(read) < 5 * len(source)


def test_long_code_keeps_every_line_streamed_or_whole():
    lines = [line for n in range(150) for line in (f"def f{n}():", "    pass", "")] + ["x"] * 600
    source = "\n".join(["```python", *lines, "```"])
    assert shown(source) == [f"│ {line}".rstrip() for line in lines]
    assert streamed(source, 97) == strips_of(finished(source), 60)


def test_a_list_keeps_its_numbers_its_nesting_and_its_code():
    source = "Steps:\n1. One\n   - inner\n2. Two\n\n   ```sh\n   make\n\n   make test\n   ```\n3. Three\n\nDone."
    assert [line for line in shown(source) if line] == [
        *("Steps:", "1. One", "   • inner", "2. Two", "   │ make", "   │", "   │ make test", "3. Three", "Done."),
    ]


def test_a_table_too_wide_for_the_window_keeps_every_cell():
    source = "| name | purpose | owner |\n|-|-|-|\n| checkout | payments | platform |"
    assert shown(source, 20) == ["name: checkout", "purpose: payments", "owner: platform"]


def test_a_report_keeps_its_tones_and_a_compaction_is_told():
    content = TranscriptContent()
    content.add(Announced("hit\nmissed\ntotal", "output", ("good", "poor")))
    content.add(Compacted("summarized", 90_000, 8_000, "", ()))
    report, compaction = ([list(strip)[-1] for strip in strips_of(block, 80)[1:]] for block in content.blocks)
    assert [line.style.color and line.style.color.name for line in report] == ["green", "red", None]
    assert "90,000" in compaction[0].text


def test_a_removed_line_that_looks_like_a_header_is_still_a_removed_line():
    diff = "--- a/q.sql\n+++ b/q.sql\n@@ -7,2 +7,2 @@\n--- old\n+++ new\n select 1\n"
    assert list(diff_rows(diff, "q.sql")) == [
        DiffRow("-", "-- old", 7, 7, "q.sql"),
        DiffRow("+", "++ new", 7, 8, "q.sql"),
        DiffRow(" ", "select 1", 8, 8, "q.sql"),
    ]


@given(st.lists(st.sampled_from([*"\x1b[];?0159HJKmrhlABP@\r\n\t\x07x宽", "\x1b[", "\x1b[38;5;"])).map("".join))
def test_no_output_of_a_command_breaks_its_terminal(output):
    emulator = Emulator(20, 5, lambda reply: None)
    emulator.feed(output)
    assert all(width_of(line) <= 20 for line in emulator.lines())


@pytest.mark.parametrize(("cached", "colour"), [(80, "green"), (79, "yellow"), (40, "yellow"), (39, "red")])
def test_the_status_bar_colours_the_hit_rate_and_fits_any_window(cached, colour):
    status = StatusChanged("provider/" + "long-name" * 5, Mode.ACCEPT_EDITS, 10, 100, Usage(100, cached), "$1.50")
    assert all(width_of(status_line(status, width)) <= width for width in range(4, 120))
    assert next(part for part in status_line(status, 60) if part.text == f"{cached}%").style.color.name == colour


@given(st.lists(st.tuples(st.integers(0, 150), st.integers(0, 150), st.integers(1, 90)), min_size=1, max_size=3))
def test_a_long_diff_looks_the_same_in_parts_as_whole(files):
    diff = ""
    for name, (start, removed, added) in enumerate(files):
        old = [f"-- line {n}\n" for n in range(330)]
        new = [*old[:start], *["++ new\n"] * added, *old[start + removed : -1]]
        diff += "".join(difflib.unified_diff(old, new, f"a/{name}", f"b/{name}"))
    in_parts = [line for lay_out, _ in diff_parts(diff, "") for line in lay_out(40)]
    assert in_parts == diff_lines(list(diff_rows(diff, "")), 40)


def test_a_long_table_keeps_every_row_and_its_columns_line_up():
    rows = "".join(f"| {n} | {'the widest cell of all' if n == 333 else 'x'} | end |\n" for n in range(500))
    lines = shown(f"Orders:\n| n | note | last |\n|--:|---|---|\n{rows}", 60)
    assert [line.split()[0] for line in lines[4:]] == [str(n) for n in range(500)]
    assert len({line.rindex("│") for line in [lines[2], *lines[4:]]}) == 1


@given(st.lists(st.sampled_from(["\n", "word ", "x" * 999, "天" * 1500, "y" * 2300, "a\n" * 39])).map("".join))
def test_cutting_text_into_stretches_loses_nothing(text):
    assert "".join(split_chunks(text)) == text


def test_a_table_of_commands_wraps_within_its_last_column():
    content = TranscriptContent()
    content.add(Announced("/mode [MODE]  Pick the permission mode, and remember it", "output"))
    assert [strip.text for strip in strips_of(content.blocks[0], 42)[1:]] == [
        "  /mode [MODE]  Pick the permission mode,",
        "                and remember it",
    ]


@pytest.mark.parametrize("count", [200, 2_000])
def test_long_code_within_a_list_is_not_read_as_markdown(count):
    code = "   total = a *b* c\n" * count
    assert sum("total = a *b* c" in line for line in shown(f"1. Write:\n   ```\n{code}   ```")) == count


def test_the_card_of_a_running_team_stays_below_the_diffs_that_it_brings():
    content = TranscriptContent()
    for event in (
        ToolStarted("1", "team", "2 tasks"),
        ToolStarted("2", "apply_patch", "a.py"),
        ToolResult("2", "apply_patch", "Patched."),
        Announced("Next wave: b."),
    ):
        content.add(event)
        assert content.blocks[-1].search_text.startswith("Having the team do 2 tasks")

    content.add(ToolResult("1", "team", "2 of 2 tasks done."))
    content.add(Announced("Later."))

    assert [block.source for block in content.blocks] == ["Patched.", "Next wave: b.", "2 of 2 tasks done.", "Later."]


def rendered(source):
    return "\n".join("".join(part.text for part in line) for line in markdown.render_markdown(source, 100))


@pytest.mark.parametrize(
    "prose",
    [
        *("See pkg/__init__.py, and __main__ too.", "pkg/_private_.py", "2*3*4", "x**2 + y**2", "(a+b)*(c+d)*(e+f)"),
        *("src/*.py and tests/*.py", "*.py and test_*", "**/*.py and **/*.js", "src/**/a.py or lib/**/b.py"),
        *("**/dist and build/**", "*_test.go and cmd/*", "*args and **kwargs"),
    ],
)
def test_names_sums_and_globs_in_prose_are_shown_as_written(prose):
    assert rendered(prose) == prose


@pytest.mark.parametrize(
    "prose", ["an *odd* one", "**.env** and **src/**", "**A**/**B**", "金额**恰好**时", "**/etc/hosts**", "***all***."]
)
def test_emphasis_is_still_emphasis(prose):
    assert rendered(prose) == prose.replace("*", "")


@pytest.mark.parametrize("cell", ["`int | None`", r"`int \| None`"])
def test_a_pipe_in_a_table_drops_no_cell(cell):
    rows = rendered(f"| Type | Use |\n|---|---|\n| {cell} | a count |\n| str | this | that |").splitlines()[2:]
    assert [[part.strip() for part in row.split("│")] for row in rows] == [
        ["int | None", "a count"],
        ["str", "this | that"],
    ]
