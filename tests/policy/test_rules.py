import subprocess
import sys
from pathlib import Path
from unicodedata import normalize

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.programs import git
from tianshu_tui.policy.decide import Allow, Ask, Deny, decide, may_read
from tianshu_tui.policy.rules import Rule, RuleSet
from tianshu_tui.protocol.errors import TianshuError
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.protocol.tools import Effects


@pytest.mark.parametrize(
    ("typed", "shown"),
    [
        ("bash", "bash"),
        ("Bash(*)", "bash"),
        (" Bash( npm test:* ) ", "bash(npm test:*)"),
        ("Bash(git log *)", "bash(git log *)"),
        ("bash(echo 'a;b')", "bash(echo 'a;b')"),
        ("Read(./.env)", "read_file(./.env)"),
        ("Write(src/**)", "write_file(src/**)"),
        ("Edit", "edit_file(**)"),
    ],
)
def test_a_rule_reads_back_as_itself(typed, shown):
    assert str(Rule.parse(typed)) == shown
    assert Rule.parse(shown) == Rule.parse(typed)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("", "tool's name"),
        ("bash(npm test", "tool's name"),
        ("bash()", "empty"),
        ("bash(echo 'x)", "quotation"),
        ("bash(make && make test)", "rule of its own"),
        ("todo(x)", "takes no pattern"),
        ("read_file(../x)", "outside the project"),
    ],
)
def test_a_broken_rule_names_the_cause_and_the_syntax(typed, cause):
    with pytest.raises(TianshuError, match=f"{cause}.*PREFIX"):
        Rule.parse(typed)


@pytest.mark.parametrize(
    ("rule", "call", "expected"),
    [
        ("bash(npm test:*)", "npm test -- --watch=false", Allow),
        ("bash(npm test:*)", "cd src && CI=1 timeout 60 npm test 2>&1 | tail -5", Allow),
        ("bash(npm test:*)", "npm tests", Ask),
        ("bash(npm test:*)", "npm test && rm x", Ask),
        ("bash(npm test:*)", "npm test $(rm x)", Ask),
        ("bash(npm test:*)", "npm test > out", Ask),
        ("bash(npm test:*)", "NODE_OPTIONS=-r./x npm test", Ask),
        ("bash(npm test:*)", "./npm test", Ask),
        ("bash(npm test:*)", "sudo npm test", Ask),
        ("bash(npm test:*)", "cd ../outside && npm test", Ask),
        ("bash(npm test)", "npm test -u", Ask),
        ("bash(npm run test*)", "npm run test:unit -- -u", Allow),
        ("bash(ls:*)", "ls && rm x", Ask),
        ("bash(ls:*)", "ls\nrm x", Ask),
        ("bash(find:*)", "find . -exec touch x +", Ask),
        ("bash(cat:*)", "cat .env", Ask),
        ("bash(rm:*)", "rm a.py", Allow),
        ("bash(rm:*)", "rm -rf src", Ask),
        ("bash(rm:*)", "rm .git/index", Ask),
        ("bash(git:*)", "git push", Ask),
        ("bash(git push:*)", "git push origin main", Allow),
        ("bash(git push:*)", "git push -f", Ask),
        ("bash(git push:*)", "git push origin +main", Ask),
        ("bash(git commit:*)", "git -c core.hooksPath=x commit", Ask),
        ("bash", "make", Allow),
        ("bash", "git push", Ask),
        ("edit_file(src/**)", "write_file src/deep/new.py", Allow),
        ("edit_file(src/**)", "apply_patch src/a.py a.py", Ask),
        ("edit_file(**)", "edit_file .env", Ask),
        ("edit_file(**)", "edit_file .git/config", Ask),
        ("edit_file(**)", "edit_file ../app-old/a.py", Ask),
        ("read_file", "read_file .env", Ask),
        ("read_file(.env)", "cat .env", Allow),
        ("read_file(~/notes/**)", "read_file ~/notes/a.md", Allow),
        ("read_file(~/**)", "read_file ~/.ssh/id_ed25519", Ask),
    ],
)
def test_an_allow_rule_covers_what_it_names_and_no_more(world, rule, call, expected):
    assert isinstance(world.judge(call, allow=[rule]), expected)


def test_an_allow_rule_does_not_lift_plan_mode(world):
    for call in ("make", "edit_file a.py"):
        assert isinstance(world.judge(call, Mode.PLAN, allow=["bash", "edit_file(**)"]), Deny)


@pytest.mark.parametrize("mode", Mode)
@pytest.mark.parametrize(
    ("rule", "call"),
    [
        ("read_file(.env)", "read_file .env"),
        ("read_file(.env)", "read_file src/.env"),
        ("read_file(.env)", "cat .env"),
        ("read_file(.env)", "cat innocent"),
        ("read_file(.env)", "grep -r KEY ."),
        ("read_file(.env)", "cp .env copy"),
        ("read_file(.env)", "sudo -u root cat .e*"),
        ("read_file(data/)", "head data/rows.csv"),
        ("read_file(b.py)", "git diff"),
        ("read_file(/etc/hosts)", "cat /etc/hosts"),
        ("edit_file(src/**)", "write_file src/a.py"),
        ("write_file(src/**)", "apply_patch a.py src/a.py"),
        ("edit_file(src/**)", "cd src && echo x > a.py"),
        ("edit_file(src/**)", "sed -i s/a/b/ src/a.py"),
        ("edit_file(src/**)", "cp a.py src"),
        ("edit_file(src/**)", "rm -rf src"),
        ("edit_file(src/a.py)", "rm -rf src"),
        ("bash(git push:*)", "ls && git -C . push"),
        ("bash(rm:*)", "/bin/rm x"),
        ("bash(rm:*)", "A=1 env nice rm x"),
        ("bash(rm:*)", "echo $(sh -c 'rm x')"),
        ("bash(rm:*)", "find . -exec rm {} +"),
        ("bash(rm:*)", "ls | xargs -n1 rm"),
        ("bash(ls:*)", "ls"),
        ("bash", "ls"),
    ],
)
def test_a_deny_rule_wins_in_every_mode(world, rule, call, mode):
    assert isinstance(world.judge(call, mode, allow=[rule, "bash"], deny=[rule]), Deny)


@pytest.mark.parametrize("call", ["cat $X", "$X x", "ls 'unclosed", "ls | xargs cat", 'sh -c "$X"'])
def test_bypass_refuses_what_might_break_a_deny_rule(world, call):
    assert isinstance(world.judge(call, Mode.BYPASS, deny=["read_file(.env)", "bash(rm:*)"]), Deny)


@pytest.mark.parametrize("call", ["make $TARGET", "grep -r foo src", "git push", "ls -la", "cat ../app-old/a.py"])
def test_bypass_runs_what_no_deny_rule_touches(world, call):
    assert isinstance(world.judge(call, Mode.BYPASS, deny=["read_file(.env)", "bash(rm:*)"]), Allow)


@pytest.mark.parametrize("mode", Mode)
def test_an_ask_rule_asks_each_time_whatever_else_allows(world, mode):
    decision = world.judge("git log", mode, allow=["bash"], ask=["bash(git log:*)"])
    assert (decision.grants, decision.flag) == ((), "removing the rule bash(git log:*)")


def test_a_call_without_effects_runs_unless_a_rule_names_its_tool(world):
    assert isinstance(decide("todo", Effects(), Mode.PLAN, RuleSet(), world.boundary), Allow)
    assert isinstance(decide("todo", Effects(), Mode.BYPASS, RuleSet(deny=(Rule("todo"),)), world.boundary), Deny)


@pytest.mark.parametrize(
    ("call", "granted"),
    [
        ("npm test -- --token sk-live-123", "bash(npm test:*)"),
        ("npm run test:e2e", "bash(npm run test:e2e:*)"),
        ("git commit -m 'sk-live-123'", "bash(git commit:*)"),
        ("cd src && timeout 60 pytest -q | tail", "bash(pytest:*)"),
        ("uv run pytest -x", "bash(uv run pytest:*)"),
        (".venv/bin/python -m pytest -x", "bash(.venv/bin/python -m pytest:*)"),
        ("source .venv/bin/activate", "bash(source .venv/bin/activate:*)"),
        ("mytool sk-live-123", "bash(mytool:*)"),
        ("edit_file a.py", "edit_file(**)"),
    ],
)
def test_allowing_for_the_session_saves_a_prefix_without_arguments(world, call, granted):
    grants = world.judge(call).grants
    assert list(map(str, grants)) == [granted]
    assert isinstance(world.judge(call, allow=grants), Allow)


@pytest.mark.parametrize(
    "call",
    [
        *("python a.py", "python3.12 -c 1", "bash x.sh", "uv run python a.py", "npx", "env -S x", "sort -o x a.py"),
        *("TOKEN=sk-live-123 npm test", "curl -H 'Authorization: sk-live-123' x", "npm sk-live-123", "docker run x"),
        "npm test && git push",
    ],
)
def test_nothing_is_offered_for_the_session_where_it_would_allow_too_much(world, call):
    assert world.judge(call).grants == ()


def test_a_search_passes_over_secrets_and_denied_files(world):
    rules = RuleSet(deny=(Rule.parse("read_file(data/**)"),))
    names = ["a.py", ".env", "data/rows.csv"]

    def shown(mode):
        return [name for name in names if may_read(world.path(name), mode, rules, world.boundary)]

    assert shown(Mode.ACCEPT_EDITS) == ["a.py"]
    assert shown(Mode.BYPASS) == ["a.py", ".env"]


def test_our_own_files_stay_guarded_when_the_project_is_the_home_folder(world):
    at_home = {"project": world.home}
    for call in ("write_file ~/.tianshu/config.json", "read_file ~/.tianshu/config.json", "read_file ~/.ssh/config"):
        assert world.judge(call, Mode.ACCEPT_EDITS, boundary=at_home).always_ask


def test_the_boundary_can_be_lifted_but_secrets_stay(world):
    lifted = {"allow_outside": True}
    assert isinstance(world.judge("write_file ../app-old/a.py", Mode.BYPASS, boundary=lifted), Allow)
    assert isinstance(world.judge("read_file ~/.ssh/id_ed25519", boundary=lifted), Ask)


def test_git_asks_only_when_it_would_show_a_committed_secret(own_world):
    own_world.commit(".env")
    blob = git(own_world.project, "rev-parse", "HEAD:.env").strip()
    commit = git(own_world.project, "rev-parse", "HEAD").strip()
    git(own_world.project, "tag", "tagged", blob)
    showing = ["git show", "git log -p", "git log -p --oneline --graph", "git diff HEAD~1", "git grep KEY"]
    showing += [f"git show {commit}", f"git show {blob}", f"git show --stat {blob}", "git show tagged"]
    showing += ["git -C src diff HEAD~1", "git diff HEAD~1 --stat -p", "git log -p -S KEY", "git diff HEAD~1 -U3"]
    harmless = ["git diff", "git show --stat", "git log", "git diff HEAD~1 -- b.py", f"git show {commit} -- b.py"]

    assert [call for call in showing + harmless if isinstance(own_world.judge(call), Ask)] == showing


def test_git_is_not_trusted_in_a_repository_that_came_as_plain_files(own_world):
    git(own_world.project, "init", "-q", "--bare", "fixture")
    assert isinstance(own_world.judge("cd fixture && git log"), Ask)


@pytest.mark.parametrize("how", ["with an empty .git", "in a project that is no repository"])
def test_a_repository_that_came_as_plain_files_is_known_wherever_git_would_find_it(own_world, how):
    git(own_world.project, "init", "-q", "--bare", "fixture")
    if how == "with an empty .git":
        (own_world.project / "fixture/.git").mkdir()
    else:
        (own_world.project / ".git").rename(own_world.project / "gone")
    assert isinstance(own_world.judge("cd fixture && git log"), Ask)


def test_a_file_named_like_an_option_is_not_passed_unasked(own_world):
    (own_world.project / "-ob.py").touch()
    assert isinstance(own_world.judge("sort *.py", Mode.PLAN), Deny)


def test_on_windows_only_what_powershell_reads_the_same_way_runs_unasked(world, monkeypatch):
    monkeypatch.setattr("tianshu_tui.policy.shell.analysis.ON_WINDOWS", True)
    assert isinstance(world.judge("git log --oneline | head"), Allow)
    for call in (r"echo a\; rm x", "cat a.py,.env", "cat env:KEY"):
        assert isinstance(world.judge(call), Ask)


HUGE = {
    "long": "echo " + "x" * 200_000,
    "subshells": "( " * 5_000 + "ls" + " )" * 5_000,
    "substitutions": "echo " + "$(echo " * 70 + "$(rm x)" + ")" * 70,
    "list": "ls && " * 5_000 + "ls",
    "pipes": "a | " * 20_000 + "(",
    "wrappers": "env " * 5_000 + "ls",
    "runners": "nohup -a x " * 2_000 + "ls",
    "braces": "cat " + "{a,b}" * 19,
    "loops": "for a in 1 2 3 4 5 6 7 8 9; do " * 20 + "ls" + "; done" * 20,
    "empty loops": "for a in 1 2 3 4 5 6 7 8 9; do " * 20 + "; done" * 20,
    "not text": "ls \0 \udc80",
}


@pytest.mark.parametrize("command", HUGE.values(), ids=HUGE)
def test_an_oversized_command_asks(world, command):
    assert isinstance(world.judge(command), Ask)


PIECES = [
    *"'\"`\\\n;&|<>(){}[]$#*=~! ",
    "<<E",
    "E",
    "ls",
    "cd",
    "git",
    "for",
    "in",
    "do",
    "done",
    "env",
    "-c",
    "sh",
    "é",
]


@settings(max_examples=8 * settings.default.max_examples)
@given(
    st.lists(st.sampled_from(PIECES + [f"{piece} " for piece in PIECES]) | st.text(max_size=2), max_size=12).map(
        "".join
    )
)
def test_any_text_gets_a_decision_with_a_reason(world, command):
    assert world.judge(command, deny=["bash(rm:*)", "read_file(.env)"]).reason


@pytest.mark.parametrize("start", ["echo {", "echo {1", "echo {1..", "echo ${", "echo a{中"])
def test_a_rare_character_after_a_brace_asks_and_never_reaches_the_parser(world, start):
    for code in range(0x10000, 0x110000, 0x4001):
        assert isinstance(world.judge(f"{start}{chr(code)}}}"), Ask)


def test_bypass_without_rules_never_loads_the_parser(world):
    script = (
        "import sys; from pathlib import Path; from tests.policy.world import *\n"
        "effects = Effects(runs=Command('ls', Path()))\n"
        "decide('bash', effects, Mode.BYPASS, RuleSet(), Boundary(project=Path(), home=Path()))\n"
        "print('tree_sitter' in sys.modules)"
    )
    root = Path(__file__).parents[2]
    assert subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True).stdout == "False\n"


@pytest.mark.parametrize("space", ["\N{NO-BREAK SPACE}", "\N{IDEOGRAPHIC SPACE}"])
def test_a_rule_pasted_with_another_kind_of_space_still_covers_its_command(space):
    assert Rule.parse(f"bash(git{space}push:*)").covers_command(["git", "push", "origin"])
    assert Rule.parse(f"bash(rm 'a{space}b')").covers_command(["rm", f"a{space}b"])


@pytest.mark.parametrize(("written", "stored"), [("NFC", "NFD"), ("NFD", "NFC")])
def test_a_deny_rule_holds_however_its_accents_are_encoded(world, written, stored):
    deny = [normalize(written, rule) for rule in ("read_file(données/**)", "bash(make déployer:*)")]

    for call in ("read_file données/a.csv", "cat données/a.csv", "make déployer"):
        assert isinstance(world.judge(normalize(stored, call), Mode.BYPASS, deny=deny), Deny), call
