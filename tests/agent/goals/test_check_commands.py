"""Checks as models write them: piped, noisy, and doubted."""

import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.model import call
from tests.support.programs import git, require
from tianshu_tui.policy.shell.checks import piped_checks
from tianshu_tui.protocol.entries import CheckRan
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Command
from tianshu_tui.workspace.shell.folding import Folder
from tianshu_tui.workspace.shell.script_file import ScriptFile

PYTEST = f"{sys.executable} -B -m pytest -p no:cacheprovider"


@pytest.mark.parametrize(
    ("command", "code", "status", "outcome"),
    [
        ("sh check.sh 2>&1 | tail -30", 1, "failed", "failed"),
        ("echo é && cd . && sh check.sh 2>&1 | tail -3; git status --short", 0, "ok", "passed"),
        ("set -e; sh check.sh | tail", 2, "failed", "failed"),
        ("sh check.sh | grep FAILED", 0, "failed", "passed"),
        ("sh check.sh | tail; echo 1 > a.py", 0, "ok", "masked"),
        ("sh check.sh | head -1", 141, "ok", "masked"),
    ],
)
async def test_a_piped_check_counts_by_its_own_exit_code(start, turn, lay_out, command, code, status, outcome):
    lay_out({"check.sh": f"echo ran; exit {code}"})
    user = start()

    await turn(user, "Check", call("bash", command=command))

    assert (user.results[-1].status, user.saw(CheckRan)[-1].outcome) == (status, outcome)


LEAVES = st.sampled_from(["sh check.sh | tail -1", "A=1 sh check.sh 2>&1 | cat", "true", "false", "set -e", "echo $s"])
SHAPES = st.sampled_from(["{} && {}", "{} || {}", "{}; {}", "( {} ) && {}", "{{ {}; }} 2>&1 | {}", "{}\n{}"])


@given(script=st.recursive(LEAVES, lambda inner: st.builds(str.format, SHAPES, inner, inner), max_leaves=5))
def test_reporting_a_piped_code_changes_nothing_that_the_command_does(tmp_path, script):
    (tmp_path / "check.sh").write_text("echo ran; exit 3")
    piped = [(each.start, each.end) for each in piped_checks(Command(script, tmp_path), tmp_path, ())]
    file = ScriptFile(script, tmp_path, piped)

    texts = (script, file.path.read_text())
    plain, reporting = (subprocess.run(["bash", "-c", text], cwd=tmp_path, capture_output=True) for text in texts)
    file.collect()

    assert (plain.returncode, plain.stdout) == (reporting.returncode, reporting.stdout)
    assert set(file.piped_codes.values()) <= {3, 141}


async def test_passing_lines_are_folded_and_the_whole_is_kept(start, turn, lay_out):
    lay_out({"test_a.py": "import pytest\n@pytest.mark.parametrize('n', range(60))\ndef test_n(n): assert n != 7\n"})
    user = start()

    await turn(user, "Test", call("bash", command=f"{PYTEST} -v"))

    output = user.results[-1].output
    assert "PASSED" not in output and "assert 7 != 7" in output and "1 failed, 59 passed" in output
    whole = output.split("the whole output is in ")[1].split("]")[0]
    assert Path(whole).read_text().count("PASSED") == 59
    await turn(user, "Show it", call("bash", command=f"cat {whole}"))
    assert user.results[-1].output.count("PASSED") == 59


@given(
    st.lists(st.sampled_from(["a.py .. [ 5%]\n", "E  boom\n", "warn\n", "\n", "end"])).map("".join), st.integers(1, 9)
)
def test_folding_does_not_depend_on_how_the_output_arrives(text, size):
    whole, in_pieces = Folder(), Folder()
    pieces = [in_pieces.feed(text[at : at + size]) for at in range(0, len(text), size)]

    assert (folded := whole.feed(text) + whole.flush()) == "".join(pieces) + in_pieces.flush()
    assert ("boom" in folded) == ("boom" in text)


@pytest.mark.parametrize("mode", [Mode.BYPASS, Mode.ACCEPT_EDITS])
async def test_one_call_tells_which_failures_are_old(start, turn, lay_out, project, mode):
    if mode is Mode.ACCEPT_EDITS:
        require("bwrap")
    check = "grep -q good a.txt || echo 'not ok 1 - new'; grep -q good b.txt || echo 'not ok 2 - old'; ls -A; exit 1"
    lay_out({"check.sh": check, "a.txt": "committed\n", "b.txt": "bad\n"})
    git(project, "add", ".")
    git(project, "commit", "-qm", "First")
    lay_out({"a.txt": "good, and the user's own\n", ".env": "KEY=hunter2hunter2\n"})
    user = start(mode)
    await turn(
        user, "Break it", call("bash", command="echo bad > a.txt; touch made.txt"), call("bash", command="sh check.sh")
    )

    await turn(user, "Was it so?", call("bash", command=f"cd {project} && sh check.sh | tail", before_changes=True))

    output = user.results[-1].output
    assert "Failed here too: old. Not named here: new." in output and "made.txt" not in output
    assert user.results[-1].status == "failed"
    assert mode is Mode.BYPASS or ".env" not in output
    assert (project / "a.txt").read_text() == "bad\n" and len(user.saw(CheckRan)) == 1
