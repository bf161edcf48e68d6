"""A write never drops code that the model has not seen, or has replaced by a placeholder."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.seen_lines import as_ranges, known_after, numbers_in, refuse_placeholders

LINES = [f"value_{number} = {number}\n" for number in range(1, 2401)]
CODE = (
    "def first():\n    return 1\n\n\ndef second():\n    total = 2\n    return total\n\n\ndef third():\n    return 3\n"
)


@pytest.mark.parametrize("edits_first", [False, True])
async def test_writing_back_the_part_that_was_read_is_refused(use, lay_out, project, edits_first):
    lay_out({"a.py": "".join(LINES)})
    await use("read_file", path="a.py", limit=8)
    if edits_first:
        await use("edit_file", path="a.py", old_string="value_2 = 2\n", new_string="value_2 = 0\n")

    result = await use("write_file", path="a.py", content="".join(LINES[:8]))

    assert result.status == "failed" and "lines 9-2400 of a.py, which you have not seen" in result.output
    assert (project / "a.py").read_text().endswith(LINES[-1])


async def test_reads_of_parts_add_up(use, lay_out, project):
    lay_out({"a.py": CODE})
    await use("read_file", path="a.py", symbol="first, third")
    assert (await use("write_file", path="a.py", content="new = 1\n")).status == "failed"
    await use("read_file", path="a.py", offset=5, limit=3)

    await use("write_file", path="a.py", content="new = 1\n")

    assert (project / "a.py").read_text() == "new = 1\n"


async def test_no_tool_writes_a_placeholder(use, lay_out, project):
    lay_out({"a.py": CODE})
    await use("read_file", path="a.py")
    short = "def first():\n    return 0\n\n# ... rest unchanged ...\n"
    patch = "".join(f"+{line}\n" for line in short.splitlines())

    results = [
        await use("write_file", path="a.py", content=short),
        await use("edit_file", path="a.py", old_string=CODE, new_string=short),
        await use("apply_patch", patch=f"*** Begin Patch\n*** Add File: a.py\n{patch}*** End Patch"),
    ]

    assert all("would replace real lines" in result.output for result in results)
    assert (project / "a.py").read_text() == CODE


@pytest.mark.parametrize(
    "line",
    [
        *("// ... existing code ...", "/* rest of the file */", "{/* ...other routes */}", "<!-- unchanged -->", "..."),
        *("# (remaining functions stay the same)", "# 其余代码保持不变", "[...]", "... rest of the code", "// …"),
    ],
)
def test_a_placeholder_is_refused_only_where_code_disappears(line):
    with pytest.raises(ToolError):
        refuse_placeholders("a", CODE, f"def first():\n    return 0\n{line}\n")
    refuse_placeholders("a", CODE, f"{CODE}{line}\n")


@pytest.mark.parametrize("line", ["# The rest of the list is sorted by the caller.", "...rest,", "# Loading..."])
def test_real_code_and_comments_may_replace_code(line):
    refuse_placeholders("a", CODE, f"def first():\n    return 0\n{line}\n")


def test_the_guards_hold_in_the_middle_of_a_long_file():
    old = "".join(f"line {number}\n" for number in range(1, 9001))
    new = old.replace("line 5000\nline 5001\n", "# ... rest unchanged ...\n")

    assert known_after(old, new, ((1, 10), (5001, 5003), (8000, 9000))) == ((1, 10), (5000, 5002), (7999, 8999))
    with pytest.raises(ToolError, match="would replace real lines"):
        refuse_placeholders("a", old, new)


@given(st.sets(st.integers(1, 30)), st.sets(st.integers(1, 30)), st.sets(st.integers(1, 30)))
def test_an_unseen_line_stays_unseen_wherever_an_edit_moves_it(seen, deleted, followed):
    old = [f"old {number}\n" for number in range(1, 31)]
    new = [line for at in range(1, 31) for line in [old[at - 1]] * (at not in deleted) + [f"{at}\n"] * (at in followed)]

    known = known_after("".join(old), "".join(new), as_ranges(seen))

    unseen = set() if known is None else {line for at, line in enumerate(new, 1) if at not in numbers_in(known)}
    assert unseen == {old[at - 1] for at in range(1, 31) if at not in seen | deleted}
