import re
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from hypothesis import assume, given, settings
from hypothesis import strategies as st

from tests.support.programs import git, require
from tianshu_tui.protocol.errors import ToolError
from tianshu_tui.workspace.files.diffs import differences, hunks, lines_of, text_differences, trim_common
from tianshu_tui.workspace.files.patch_format import parse_patch
from tianshu_tui.workspace.files.patching import place_hunks
from tianshu_tui.workspace.files.text import Replacement, Text, decode
from tianshu_tui.workspace.search.ignoring import SearchScope
from tianshu_tui.workspace.search.ripgrep import Ripgrep
from tianshu_tui.workspace.search.scanner import Scanner


def joined(*pieces, size=20):
    return st.lists(st.sampled_from(pieces), max_size=size).map("".join)


texts = joined("a\n", "b\n", "c\n", "\n", " a\n", "a \n", "-- a\n", "+b", "é", "\x0c", "@@\n")


@settings(max_examples=200)
@given(st.sampled_from([b"", b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"]), st.binary(max_size=30))
def test_any_text_file_encodes_back_to_its_bytes(mark, data):
    text = decode(mark + data)
    assert text.encode() == mark + data if text else b"\0" in data


@settings(max_examples=300)
@given(joined("a", "b", "\n", "\r\n"), joined("a", "c", "\n", size=6), st.data())
def test_a_replacement_keeps_the_bytes_around_it(raw, new, data):
    text = Text(raw)
    start, end = sorted(data.draw(st.integers(0, len(text.content))) for _ in range(2))
    characters = re.findall(r"\r\n|.|\n", raw)
    edited = text.replaced([Replacement(start, end, new)])
    assert edited.content == text.content[:start] + new + text.content[end:]
    assert edited.raw.startswith("".join(characters[:start]))
    assert edited.raw.endswith("".join(characters[end:]))
    assert text.replaced([Replacement(start, end, text.content[start:end])]).raw == raw


@settings(max_examples=300)
@given(texts, texts, st.integers(0, 3))
def test_our_diff_is_a_patch_from_the_old_text_to_the_new(old, new, context):
    assume(old != new)
    [patch] = parse_patch("--- a/f\n+++ b/f\n" + hunks(old, new, context))
    assert Text(old).replaced(place_hunks(old, patch.hunks, "f")).content == new


@given(texts, texts, st.integers(0, 3), st.sampled_from(["a\n", "a longer line, {}\n", "\n"]), st.data())
def test_a_change_deep_in_a_long_file_keeps_its_line_numbers_and_context(old, new, context, filler, data):
    assume(old != new)
    ahead, behind = ("".join(map(filler.format, range(data.draw(st.integers(0, 5000))))) for _ in range(2))
    old, new = ahead + old + behind, ahead + new + behind
    [patch] = parse_patch("--- a/f\n+++ b/f\n" + hunks(old, new, context))
    lines = re.findall(r".*\n|.+", old)
    for hunk in patch.hunks:
        end, marks = hunk.position + len(hunk.old), "".join(mark for mark, _ in hunk.lines)
        assert lines[hunk.position : end] == hunk.old
        assert hunk.position == 0 or marks.startswith(" " * context)
        assert end == len(lines) or marks.endswith(" " * context)
    assert Text(old).replaced(place_hunks(old, patch.hunks, "f")).content == new


@settings(max_examples=25)
@given(texts, texts)
def test_git_applies_our_diffs(tmp_path, old, new):
    assume(old != new)
    (tmp_path / "f").write_bytes(old.encode())
    patch = "--- a/f\n+++ b/f\n" + hunks(old, new)
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_bytes() == new.encode()


def test_many_changes_among_repeated_lines_stay_separate():
    old, new = ["a\n", "b\n", "c\n"] * 10_000, ["a\n", "B\n", "C\n"] * 10_000
    assert differences(old, new) == [(range(at, at + 2),) * 2 for at in range(1, 30_000, 3)]


PATCH_LINES = (
    *("*** Begin Patch\n", "*** End Patch\n", "*** Update File: f\n", "*** Add File: f\n", "*** Move to: g\n"),
    *("*** End of File\n", "--- a/f\n+++ b/f\n@@ -1 +1 @@\n", "diff --git a/f b/f\n", "@@\n", "@@ a\n", "\\ No\n"),
    *("@@ -9,0 +1 @@\n", " a\n", "-b\n", "+c\n", "\n"),
)


@settings(max_examples=5 * settings.default.max_examples)
@given(joined(*PATCH_LINES, size=8), texts)
def test_a_garbled_patch_is_placed_within_the_file_or_explained(patch, content):
    try:
        placed = [place_hunks(content, part.hunks, "f") for part in parse_patch(patch)]
    except ToolError as error:
        assert "patch" in str(error) or "othing was changed" in str(error)
        return
    for replacements in placed:
        offsets = [0, *(at for part in replacements for at in (part.start, part.end)), len(content)]
        assert offsets == sorted(offsets)


folders = st.lists(st.sampled_from(["a", "b", ".c", "[d]"]), max_size=3)
paths = st.builds(
    lambda above, name: "/".join([*above, name]), folders, st.sampled_from(["x.py", "y.log", "é z", "-x"])
)
RULES = (
    *(
        "*.log",
        "!*.log",
        "!y.log",
        "a",
        "a/",
        "!a",
        "!b/",
        "/b",
        "a/b",
        "a/*",
        "!a/b",
        "**/b/x.py",
        "a/**",
        "a/**/y.log",
    ),
    *("/x.py", "x.py/", "[xy].*", "?.py ", "# x.py", "*", "!*/", "!x.py", "\\[d\\]", "*/x.py", ".*"),
)
ignore_files = st.dictionaries(
    folders.map(lambda above: "/".join([*above[:2], ".gitignore"])),
    st.lists(st.sampled_from(RULES), min_size=1, max_size=4).map("\n".join),
    max_size=3,
)


def never_stop():
    pass


@settings(max_examples=120)
@given(st.sets(paths, min_size=5, max_size=15), ignore_files, st.sampled_from([None, "*.{py,log}"]))
def test_both_searchers_see_the_files_that_git_sees(project, lay_out, names, ignores, name_filter):
    require("rg")
    with TemporaryDirectory() as scratch:
        top = Path(scratch).resolve()
        lay_out({**dict.fromkeys(names, ""), **ignores}, top)
        listed = git(top, f"--git-dir={project}/.git", "--work-tree=.", "ls-files", "-zo", "--exclude-standard")
        visible = [name for name in listed.split("\0")[:-1] if not name_filter or name.endswith((".py", ".log"))]
        for folder in [top, *(top / name for name in names)][:3]:
            scope = SearchScope.of(folder if folder == top else folder.parent, top)
            found = sorted(Scanner(never_stop).files(scope, name_filter))
            assert found == sorted(Ripgrep(never_stop).files(scope, name_filter))
            if scope.top == top:
                assert [scope.prefix + name for name in found] == sorted(
                    name for name in visible if name.startswith(scope.prefix)
                )


contents = st.builds(
    lambda text, encoding: text.encode(encoding),
    joined("a", "B", "ab", " ", "é", "中", "1", "-", "\n", "\n", "\r\n"),
    st.sampled_from(["utf-8", "utf-8", "utf-8-sig", "utf-16"]),
)
ATOMS = ("a", "b+", "[aB]", r"\w", r"\d", r"\s", " ", "é", "(a|中)", "-", "[^a]", r"\bab\b", "a.*B", "a?B")
patterns = st.builds(
    lambda *parts: "".join(parts),
    st.sampled_from(["", "", "^", "(?i)"]),
    joined(*ATOMS, size=2),
    st.sampled_from(["", "", "$"]),
)


@settings(max_examples=150)
@given(st.lists(contents, min_size=3, max_size=3), patterns)
def test_both_searchers_find_the_same_lines(project, lay_out, contents, pattern):
    require("rg")
    lay_out({**{f"f{number}": content for number, content in enumerate(contents)}, "binary": b"ab\nB 1\0"})
    scope = SearchScope.of(project, project)
    scanner, ripgrep = Scanner(never_stop), Ripgrep(never_stop)
    counts = scanner.count(scope, None, pattern)
    assert counts == ripgrep.count(scope, None, pattern)
    if counts:
        assert scanner.matches(project, [*counts], pattern, 3) == ripgrep.matches(project, [*counts], pattern, 3)


@given(st.lists(st.sampled_from("abc"), max_size=8), st.lists(st.sampled_from("abc"), max_size=8), st.integers(0, 300))
def test_a_change_amid_many_equal_lines_is_found_where_it_is(removed, added, around):
    old, new = (["a"] * around + middle + ["a"] * around for middle in (removed, added))
    found = differences(old, new)

    for gone, come in reversed(found):
        old[gone.start : gone.stop] = new[come.start : come.stop]
    assert old == new
    assert sum(len(gone) + len(come) for gone, come in found) <= len(removed) + len(added)


@given(texts, texts, st.integers(0, 9000), st.integers(0, 9000))
def test_a_change_in_a_long_text_is_found_in_a_small_part_of_it(removed, added, above, below):
    old, new = ("a\n" * above + middle + "ab\n" * below for middle in (removed, added))
    lines, new_lines = lines_of(old), lines_of(new)

    for gone, come in reversed(text_differences(old, new)):
        lines[gone.start : gone.stop] = new_lines[come.start : come.stop]

    assert lines == new_lines
    assert len(trim_common(old, new)[1]) < 17_000
