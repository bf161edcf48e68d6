import re
import sysconfig
import venv
from contextlib import closing
from pathlib import Path

from tests.app.window import Window
from tests.conftest import TIANSHU
from tests.support.programs import require
from tests.support.user import User
from tianshu_tui.demo.engine import demo_engine
from tianshu_tui.demo.project import PROMPT

ON_NEW_PYTHON = Path(__file__).parents[2] / ".ci/tools/new-python/bin/tianshu"


def play(window):
    for words in ("to see what fails.", "Allow edit_file?", "Now the tests again."):
        window.sees(words)
        window.sees("y allow")
        window.types(b"y")
    window.sees("1 file changed, ")
    return window.screen


def test_the_demo_passes_on_a_python_where_textual_starts_tasks_eagerly(home):
    with closing(Window(home, [require(str(ON_NEW_PYTHON)), "demo"])) as window:
        assert "1 file changed, verified" in play(window)


def test_the_demo_passes_from_a_clone_that_the_sandbox_hides(home):
    require("bwrap")
    venv.create(environment := home / "code/tianshu/.venv", symlinks=True)
    [packages] = environment.glob("lib/*/site-packages")
    (packages / "ours.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")

    with closing(Window(environment.parent, [environment / "bin/python", TIANSHU, "demo"])) as window:
        assert "1 file changed, verified" in play(window)


async def test_cost_counts_the_steps_of_the_demo(tmp_path):
    user = User(demo_engine(tmp_path, attended=False))
    await user.asks(PROMPT)
    await user.asks("/cost")
    await user.quits()

    assert re.search(r"^Session +6 +[1-9]", user.announcements, re.MULTILINE)
    assert "they are estimates" in user.announcements
