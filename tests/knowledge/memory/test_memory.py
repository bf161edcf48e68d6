import pytest

from tests.support.model import call, say
from tests.support.programs import git
from tianshu_tui.knowledge.memory.redaction import redact
from tianshu_tui.protocol.modes import Mode

ROUNDING = "Totals are rounded half-even, because the bank does so"
TOKEN = "ghp_" + "a1B2" * 9


@pytest.fixture
def notebook(project):
    return project / ".tianshu/notebook.md"


def write(name, content="text\n"):
    return call("write_file", path=name, content=content)


def remember(fact, *files):
    return call("use_tool", name="remember", arguments={"fact": fact, "files": files})


async def test_turns_that_changed_something_open_the_next_session(start, model, project, turn):
    user = start()
    await turn(user, "Just look", call("bash", command="ls"))
    assert not (project / ".tianshu").exists()
    await turn(user, "Add\na cart", write("cart.py"))
    await turn(user, "添加价格", call("bash", command="echo 1 > prices.txt"))
    await user.quits()
    assert len(model.requests) == 6
    assert git(project, "status", "--porcelain", "-uall").split() == ["??", "cart.py", "??", "prices.txt"]

    user = start(start="new")
    await turn(user, "Hello")
    await turn(user, "Hello again")

    told = "".join(model.requests[-1].user_texts)
    assert told.count('"Add a cart": cart.py') == 1 and '"添加价格": prices.txt' in told and "Just look" not in told


async def test_plan_mode_writes_no_notebook(start, project, turn):
    await turn(start(Mode.PLAN), "Add a cart", write("cart.py"))
    assert not (project / ".tianshu").exists()


@pytest.mark.parametrize("command", ["/rewind 2", "/rollback", "/undo"])
async def test_going_back_takes_the_line_back_and_redo_returns_it(start, notebook, turn, command):
    user = start()
    await turn(user, "First", write("a.py"))
    with notebook.open("a") as file:
        file.write("- My own note")
    await turn(user, "Second", write("b.py"))
    whole = notebook.read_text()

    await user.asks(command)
    assert "Second" not in notebook.read_text() and "First" in notebook.read_text()

    await user.asks("/redo")
    assert notebook.read_text() == whole and "- My own note\n" in whole


async def test_a_fork_takes_back_one_of_two_equal_lines(start, notebook, turn):
    user = start()
    await turn(user, "Go on", write("a.py", "1"))
    await turn(user, "Go on", write("a.py", "2"))
    await user.asks("/fork")
    await user.asks("/rewind 2")
    assert notebook.read_text().count("Go on") == 1


async def test_going_back_to_the_start_leaves_nothing_behind(start, project, turn):
    user = start()
    await turn(user, "First", write("a.py"))
    await turn(user, "Second", call("bash", command="echo 1 > b.py"))
    await user.asks("/rewind 1")
    assert [path.name for path in project.iterdir()] == [".git"]


async def test_a_linked_notebook_is_neither_read_nor_written(start, project, notebook, turn):
    (project / "other.md").write_text("- private\n")
    notebook.parent.mkdir()
    notebook.symlink_to(project / "other.md")
    assert "private" not in await turn(start(), "Go", write("a.py"))
    assert (project / "other.md").read_text() == "- private\n"


async def test_a_notebook_that_cannot_be_written_costs_one_warning(start, project, notebook, turn):
    notebook.mkdir(parents=True)
    user = start()
    await turn(user, "First", write("a.py"))
    await turn(user, "Second", write("b.py"))
    assert user.announcements.count("Memory is incomplete") == 1 and (project / "b.py").exists()


async def test_a_fact_is_recalled_once_when_relevant_and_goes_stale_with_its_file(start, model, project, turn):
    (project / "cart.py").write_text("round(total)\n")
    await turn(start(), "Remember this", remember(ROUNDING, "cart.py"))
    user = start(start="new")

    assert "half-even" not in await turn(user, "Fix the typo in the README")
    await turn(user, "Why is the total rounded?")
    assert (await turn(user, "Look at cart.py")).count(f"{ROUNDING} (from cart.py)") == 1

    (project / "cart.py").write_text("int(total)\n")
    assert f"{ROUNDING} (stale: cart.py changed since)" in await turn(user, "And the rounding now?")


async def test_recall_stays_within_its_budget_and_takes_the_best_first(start, turn):
    facts = [remember(f"Deploy note {n}: " + "lorem ipsum " * 38) for n in range(8)]
    await turn(start(), "Remember these", sum(facts, remember("Deploy to staging needs the VPN")))
    last = await turn(start(start="new"), "Deploy to staging")
    assert "needs the VPN" in last and 1 <= last.count("Deploy note") <= 3


async def test_a_summary_leaves_its_facts_without_another_request(start, model, project, turn):
    (project / "cart.py").write_text("round(total)\n")
    user = start()
    await turn(user, "Look", call("ls"))
    model.will(say(f"Next: run tests.\n- **Fact:** {ROUNDING}; see `cart.py`.\nFact: the token is {TOKEN}"))
    await user.asks("/compact")
    assert len(model.requests) == 3

    await user.asks("/memory")

    assert f"{ROUNDING}; see `cart.py`. (from cart.py)" in user.announcements
    assert TOKEN not in user.announcements and "run tests" not in user.announcements


async def test_the_user_edits_and_forgets_facts_and_a_damaged_line_is_left_alone(start, home, turn):
    user = start()
    await turn(user, "Remember", remember(ROUNDING), remember("部署之前需要连接内网"))
    rounding, deploying = (result.summary.split()[-1] for result in user.results)
    (store,) = home.rglob("memory.jsonl")
    store.write_bytes(b'{"broken\n' + store.read_bytes())
    assert "Remembered: " in await turn(start(start="new"), "怎么部署？")

    await user.asks(f"/memory edit {rounding} Totals are truncated")
    await user.asks(f"/memory forget {deploying}")
    await user.asks(f"/memory forget {deploying}")

    last = await turn(start(start="new"), "Totals 部署")
    assert "Totals are truncated" in last and last.count("Remembered:") == 1
    assert f"There is no fact {deploying}" in user.announcements and store.read_bytes().startswith(b'{"broken\n')


async def test_no_secret_is_stored(start, home, notebook, turn):
    user = start()
    known = "sk-scripted-0123456789abcdef"
    await turn(user, f"Use {TOKEN} and {known}", write("a.py"), remember(f"CI uses {TOKEN}"), remember(f"Use {known}"))

    assert [result.status for result in user.results] == ["ok", "failed", "failed"]
    assert not list(home.rglob("memory.jsonl"))
    assert '"Use [secret] and [masked:SCRIPTED_KEY]"' in notebook.read_text()


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("postgres://app:swordfish@db/app", "swordfish"),
        ("set DB_PASSWORD=swordfish", "swordfish"),
        ("the password is hunter2", "hunter2"),
        ("密码是hunter2", "hunter2"),
        ('{"api_key": "swordfish"}', "swordfish"),
        ("use 0f1e2d3c4b5a69788796a5b4c3d2e1f0", "0f1e"),
        ("-----BEGIN PRIVATE KEY----- MIIE", "MIIE"),
        ("The token is refreshed hourly, and the password is read from $DB_PASSWORD", None),
        ("See migrations/20240101120000_add_users.py and test_utf8_decoding_of_long_names", None),
        ("Run scikit-learn's sk-learn-compat checks on http://localhost:8080/api", None),
    ],
)
def test_what_looks_like_a_secret(text, secret):
    assert secret not in redact(text) if secret else redact(text) == text


async def test_a_session_is_told_of_another_open_one_that_changed_its_files(start, project, turn):
    (project / "b.py").write_text("b\n")
    first = start()
    await turn(first, "Write", write("a.py"))
    second = start(start="new")
    assert "is open too" not in await turn(second, "Read", call("read_file", path="b.py"))

    last = await turn(second, "Read", call("read_file", path="a.py"), call("ls"))
    assert last.count("is open too, and has changed a.py.") == 1 and "is open too" in second.announcements

    await first.quits()
    assert "No other open session" in await turn(second, "Go on")


@pytest.mark.parametrize("switch", ["setting", "variable"])
async def test_one_switch_turns_all_of_it_off(start, configure, monkeypatch, notebook, turn, switch):
    await turn(start(), "Earlier work", write("a.py"), remember(ROUNDING))
    before = notebook.read_text()
    if switch == "setting":
        configure(agent={"crossSessionEnabled": False})
    else:
        monkeypatch.setenv("TIANSHU_NO_CROSS_SESSION", "1")

    last = await turn(start(start="new"), "Totals rounded?", call("read_file", path="a.py"), write("b.py"))

    assert not any(text in last for text in ("Earlier work", "half-even", "is open too", "remember("))
    assert notebook.read_text() == before
