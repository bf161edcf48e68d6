import re
import threading

import pytest

from tests.support.model import call, fail, say
from tests.support.programs import git
from tests.support.waiting import soon
from tianshu_tui.prompt.review import ReviewFinding, parse_findings
from tianshu_tui.protocol.entries import Reply, Spent, TurnEnded
from tianshu_tui.protocol.events import StatusChanged
from tianshu_tui.protocol.ops import Interrupt

FINDINGS = "Here you are.\nlow a.py:1 The name is vague.\nhigh a.py:2 It divides by zero."


@pytest.fixture
def changed(commit, project):
    commit({"a.py": "x = 1\n"})
    (project / "a.py").write_text("x = 1\ny = x / 0\n")


async def test_a_review_starts_fresh_on_the_same_prefix_and_only_its_findings_come_back(changed, model, start):
    model.will(say("Hello."), call("read_file", path="a.py") + say("Musing."), say(FINDINGS), say("Fixed."))
    user = start()
    await user.asks("An earlier matter")
    await user.asks("/review")
    await user.asks("Fix them")

    first, review, _, last = model.requests
    assert "An earlier matter" not in review.prompt and "+y = x / 0" in review.prompt
    assert (review.body["tools"], review.messages[0]) == (first.body["tools"], first.messages[0])
    report = "1. high  a.py:2\nIt divides by zero.\n\n2. low  a.py:1\nThe name is vague."
    assert user.announcements.endswith(f"review: Read a.py\n{report}")
    assert [reply.text for reply in user.saw(Reply)] == ["Hello.", "Fixed."]
    assert last.prompt.startswith(first.prompt) and any(report in text for text in last.user_texts)
    assert "Musing" not in last.prompt and "y = x / 0" not in last.prompt
    assert [spent.purpose for spent in user.saw(Spent)] == ["review", "review"]
    assert user.saw(StatusChanged)[-1].usage.input_tokens == sum(request.tokens for request in model.requests)


async def test_it_shares_the_key_by_which_a_provider_finds_its_cache(changed, model, configure, start):
    configure(provider={"providers": {"scripted": {"protocol": "responses"}}})
    model.will(say("Hello."), say("No findings."))
    user = start()
    await user.asks("Hi")
    await user.asks("/review")

    assert model.requests[0].body["prompt_cache_key"] == model.requests[1].body["prompt_cache_key"]


async def test_a_reviewer_changes_nothing_even_under_bypass(changed, model, start, project):
    (project / "src").mkdir()
    model.will(
        call("write_file", path="b.py", content="") + call("bash", command="rm a.py") + call("bash", command="cd src"),
        say("No findings."),
        call("bash", command="pwd") + call("write_file", path="c.py", content="1"),
        say("Done."),
    )
    user = start()
    await user.asks("/review")
    await user.asks("Go on")

    assert sorted(path.name for path in project.glob("*.py")) == ["a.py", "c.py"]
    assert user.results[0].output == str(project)


async def test_an_at_sign_in_the_diff_attaches_nothing(commit, model, start, project):
    commit({"other.txt": "marker-4f1e"})
    (project / "README.md").write_text("See @other.txt\n")
    model.will(say("No findings."))
    await start().asks("/review")

    assert "+See @other.txt" in model.requests[0].prompt and "marker-4f1e" not in model.requests[0].prompt


async def test_a_reviewer_can_read_its_own_long_output(changed, model, start, project):
    (project / "long.txt").write_text("".join(f"row {number}\n" for number in range(20_000)))

    def reads_the_rest(request):
        return call("read_file", path=re.search(r"/\S+/artifacts/\S+\w", request.last_tool_result)[0], offset=9_000)

    model.will(call("bash", command="cat long.txt"), reads_the_rest, say("No findings."))
    await start(attended=False).asks("/review")

    assert "row 9001" in model.requests[-1].last_tool_result


async def test_what_a_reviewer_asks_for_reaches_the_user_labelled(changed, model, start, project):
    (project / ".env").write_text("A=marker-4f1e")
    model.will(call("read_file", path=".env"), say("No findings."))
    user = start()
    user.types("/review")
    request = await user.decides("skip")
    await user.waits()

    assert request.reason.startswith("For review:")
    assert "marker-4f1e" not in model.requests[-1].prompt


async def test_a_review_stops_at_the_sessions_budget(changed, model, start):
    model.otherwise = lambda request: call("glob", pattern=f"*.{len(model.requests)}")
    user = start(max_cost=0.01, attended=False)
    await user.asks("/review")

    assert user.saw(TurnEnded)[-1].outcome == "out_of_budget"
    assert len(model.requests) > 1 and user.saw(StatusChanged)[-1].usage.cost_usd <= 0.01


async def test_escape_or_a_failure_ends_a_review_and_the_session_goes_on(changed, model, start):
    hold = threading.Event()
    model.will(say("high a.py:1 Half", hold=hold), fail(401, "Bad key."), say("Hello."))
    user = start()
    user.types("/review")
    await soon(lambda: model.requests)
    user.does(Interrupt())
    await user.waits()
    hold.set()
    await user.asks("/review")
    await user.asks("Hi")

    assert "Stopped /review" in user.announcements and "Half" not in user.announcements
    assert [ending.outcome for ending in user.saw(TurnEnded)] == ["error", "done"]
    assert "review" not in " ".join(model.requests[-1].user_texts)


async def test_a_base_is_taken_from_where_the_branch_left_it_and_a_commit_by_itself(commit, model, start, project):
    commit({"root.py": "root\n"})
    git(project, "switch", "-qc", "feature")
    commit({"one.py": "first\n"})
    commit({"two.py": "second\n"})
    git(project, "switch", "-q", "main")
    commit({"later.py": "later\n"})
    git(project, "switch", "-q", "feature")
    model.otherwise = say("No findings.")
    user = start()
    for target in ("main", "", "HEAD", git(project, "rev-parse", "--short", "HEAD~2").strip(), "--nope"):
        await user.asks(f"/review {target}")

    shown = [[word for word in ("root", "first", "second", "later") if f"+{word}" in r.prompt] for r in model.requests]
    assert shown == [["first", "second"], ["first", "second"], ["second"], ["root"]]
    assert "--nope is no branch, commit or pull request" in user.announcements


def test_a_pull_request_is_reviewed_headless_without_its_secret_files(commit, model, gh, tianshu, project):
    commit({"id_rsa": "marker-4f1e\n" * 9, "gone.pem": "marker-4f1e\n"})
    git(project, "mv", "id_rsa", "notes")
    git(project, "rm", "-q", "gone.pem")
    commit(
        {"a.py": "seen\n", "密 钥/.env": "marker-4f1e\n", "my key.pem": "marker-4f1e\n", "notes": "marker-4f1e\n" * 10}
    )
    (gh / "patch").write_text(git(project, "diff", "HEAD~1"))
    model.will(say(FINDINGS))

    done = tianshu("-p", "/review #7")

    assert (done.returncode, done.stdout.split("\n")[0]) == (0, "1. high  a.py:2")
    assert "+seen" in model.requests[0].prompt and "marker-4f1e" not in model.requests[0].prompt
    assert "密 钥/.env: secret" in model.requests[0].prompt
    assert "review" in tianshu("sessions").stdout


@pytest.mark.parametrize(
    "line",
    ["- **High** `.ci/my run:12` — Wrong.", "1. [HIGH] .ci/my run:12-14: Wrong.", "high | .ci/my run:12 | Wrong."],
)
def test_a_finding_is_read_however_it_is_dressed(line):
    assert parse_findings(f"```\n{line}\nFix it.\n```") == [ReviewFinding("high", ".ci/my run", 12, "Wrong.\nFix it.")]


async def test_a_pull_request_too_large_to_hold_is_refused(commit, model, gh, start, monkeypatch):
    monkeypatch.setattr("tianshu_tui.policy.git_launcher.MAX_OUTPUT_BYTES", 1 << 20)
    commit({"a.txt": "text\n"})
    (gh / "patch").symlink_to("/dev/zero")

    await (user := start()).asks("/review #7")

    assert "gh printed over 1 MB" in user.announcements and not model.requests
