from tests.subagents.conftest import delegate, result, worktrees
from tests.support.model import call


def edit(old, new, path="a.py"):
    return call("edit_file", path=path, old_string=old, new_string=new)


async def test_two_patches_to_one_file_are_merged_and_one_rewind_takes_them_back(start, scripts, repository):
    before = (repository / "a.py").read_text()
    scripts.parent = [delegate("patch_proposal", "top", "bottom")]
    scripts["top"] = [edit("one", "ONE"), result("Raised one.")]
    scripts["bottom"] = [edit("five", "FIVE"), call("bash", command="echo hi > run; chmod +x run; rm b.py"), result()]
    user = start()

    await user.asks("Shout")

    assert (repository / "a.py").read_text() == "ONE\ntwo\nthree\nfour\nFIVE\n", scripts.told
    assert (repository / "run").stat().st_mode & 0o100
    assert not (repository / "b.py").exists()
    assert "Raised one." in scripts.told
    assert worktrees(repository) == []

    await user.asks("/rewind 1")

    assert (repository / "a.py").read_text() == before
    assert sorted(path.name for path in repository.glob("[!.]*")) == ["a.py", "b.py"]
