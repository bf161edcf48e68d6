import errno
import os

import pytest

from tests.support.programs import git


def envelope(*lines):
    return "\n".join(["*** Begin Patch", *lines, "*** End Patch"])


def tree(folder):
    paths = (path for path in folder.rglob("*") if not {".git", ".tianshu"} & set(path.parts))
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in paths}


EVERY_KIND = (
    *("*** Update File: a", "@@", " one", "-two", "+2"),
    *("*** Add File: new/b", "+hello", "", "+there"),
    *("*** Update File: run.sh", "*** Move to: bin/run", "-old", "+new"),
    "*** Delete File: c",
)
BEFORE = {"a": b"one\r\ntwo\r\n", "run.sh": b"old", "c": b"\0"}


async def test_one_patch_adds_updates_moves_and_deletes(use, project, lay_out):
    lay_out(BEFORE)
    (project / "run.sh").chmod(0o755)
    result = await use("apply_patch", patch=envelope(*EVERY_KIND))
    files = {"a": b"one\r\n2\r\n", "new/b": b"hello\n\nthere\n", "bin/run": b"new"}
    assert tree(project) == {**files, "new": False, "bin": False}
    assert os.access(project / "bin/run", os.X_OK)
    assert "--- /dev/null\n+++ b/new/b\n" in result.diff


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        (("*** Update File: d", "-same line!", "+x"), "nearest text is at lines 1-1:\nsame line"),
        (("*** Update File: d", "-same line", "+x"), "fits in 2 places"),
        (("*** Update File: d", "@@ def absent():", "-same line", "+x"), "no such line"),
        (("*** Update File: d", "no mark"), "cannot be read at 'no mark'"),
        (("*** Update File: d",), "no change for d"),
        (("*** Add File: d", "+x"), "read it first"),
        (("*** Add File: d/e", "+x"), "a file stands where"),
        (("*** Add File: new", "+x"), "Nothing was changed"),
        (("*** Update File: a", "*** Move to: d"), "already exists"),
        (("*** Delete File: link",), "is a link to d"),
        (("*** Delete File: missing",), "does not exist"),
    ],
)
async def test_one_bad_part_leaves_every_file_as_it_was(use, project, lay_out, ending, cause):
    lay_out({**BEFORE, "d": "same line\nsame line\n"})
    (project / "link").symlink_to("d")
    before = tree(project)
    assert cause in (await use("apply_patch", patch=envelope(*EVERY_KIND, *ending))).output
    assert tree(project) == before


async def test_a_rename_that_fails_takes_back_those_before_it(use, project, lay_out, monkeypatch):
    lay_out(BEFORE)
    replace = os.replace

    def busy_for_one_file(source, destination):
        if destination == project / "bin/run":
            raise OSError(errno.EBUSY, os.strerror(errno.EBUSY))
        replace(source, destination)

    monkeypatch.setattr(os, "replace", busy_for_one_file)
    assert "Cannot write bin/run" in (await use("apply_patch", patch=envelope(*EVERY_KIND))).output
    assert tree(project) == BEFORE


async def test_a_patch_that_is_cut_short_is_not_applied(use, project):
    assert "cut short" in (await use("apply_patch", patch="*** Begin Patch\n*** Add File: a\n+half")).output
    assert tree(project) == {}


CLASSES = "class A:\n  def f():\n    pass\nclass B:\n  def f():\n    pass\n"


@pytest.mark.parametrize(
    ("before", "hunks", "after"),
    [
        (CLASSES, "@@ class B:\n@@   def f():\n-    pass\n+    go", CLASSES[:-5] + "go\n"),
        (CLASSES, "-    pass\n+    go\n*** End of File", CLASSES[:-5] + "go\n"),
        (CLASSES, "@@ -6,9 +6,9 @@\n-    pass\n+    go", CLASSES[:-5] + "go\n"),
        ("a  \n\nb\n", " a\n\n-b\n+c\n", "a  \n\nc\n"),
        ("a\nb\n", "@@\n-b\n+B\n@@\n-a\n+A", "A\nB\n"),
        ("a", "@@\n+b", "a\nb"),
        ("a", "@@\n a\n+b", "a\nb"),
        ("a\nb\n", "@@ a\n+between", "a\nbetween\nb\n"),
    ],
)
async def test_hunks_as_models_write_them(use, project, before, hunks, after):
    (project / "f").write_text(before)
    await use("apply_patch", patch=envelope("*** Update File: f", hunks))
    assert (project / "f").read_text() == after


async def test_what_git_diff_prints_is_a_patch(use, project, lay_out):
    long = "".join(f"{number}\n" for number in range(30))
    lay_out({"café 1.txt": "a\nb", "gone": "-- x\n", "old name": long, "sql": "-- a\nb\n"})
    git(project, "add", ".")
    git(project, "commit", "-qm", "Start")
    git(project, "rm", "-q", "gone", "old name")
    lay_out({"café 1.txt": "a\nb\n", "new name": long + "x", "empty": "", "fresh": "hi", "sql": "++ a\nb\n"})
    git(project, "add", ".")
    wanted, patch = tree(project), git(project, "diff", "--cached")
    git(project, "reset", "-q", "--hard")
    assert (await use("apply_patch", patch=patch)).status == "ok"
    assert tree(project) == wanted


async def test_a_diff_does_not_delete_a_file_that_has_grown(use, project):
    (project / "f").write_text("a\nmine\n")
    assert "holds more" in (await use("apply_patch", patch="--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-a\n")).output
    assert (project / "f").exists()
