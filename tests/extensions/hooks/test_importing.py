import json
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import files
from tests.support.model import call, say
from tianshu_tui.config.jsonfile import read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.extensions.importing.plan import AGENTS, plan_import
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.policy.rules import Rule

TOKEN = "ghp_" + "a1B2" * 9
CODEX = """
[mcp_servers.docs]
url = "https://docs.example/mcp"
bearer_token_env_var = "DOCS_TOKEN"
env_http_headers = { X-Team = "TEAM" }
tool_timeout_sec = 90
disabled_tools = ["purge"]

[mcp_servers.narrow]
command = "narrow"
enabled_tools = ["read"]

[[hooks.PostToolUse]]
matcher = "apply_patch"
hooks = [{ type = "command", command = "fmt" }]
"""


def save(file, content):
    files.save(file, content if isinstance(content, str) else json.dumps(content))


def command_hook(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


@pytest.fixture
def imported(home, project):
    """Imports everything, and returns the user's rules, their servers and all that was shown."""

    def run():
        plan = plan_import(paths := Paths.around(project), list(AGENTS))
        plan.save(paths)
        shown = "\n".join(line for _, lines in plan.sections() for line in lines)
        servers = read_json(home / ".tianshu/mcp.json").get("mcpServers")
        return read_json(paths.user_config).get("permissions", {}), servers, shown

    return run


def test_an_import_shows_its_plan_waits_for_a_yes_works_and_can_be_repeated(tianshu, model, home, project):
    guard = command_hook("""! grep -q '"tool_name": "Write"' || exit 2""", "Edit|Write")
    save(home / ".claude.json", {"mcpServers": {"files": {"command": "serve", "args": ["."], "disabled": True}}})
    save(home / ".claude/settings.json", {"permissions": {"allow": ["Bash(touch:*)"]}, "hooks": {"PreToolUse": guard}})
    stored = [home / ".tianshu/config.json", home / ".tianshu/mcp.json"]

    asked = tianshu("config", "import")
    assert (asked.returncode, stored[1].exists(), "--yes" in asked.stderr) == (1, False, True)
    assert "allow bash(touch:*)  [Claude Code]" in asked.stdout
    assert tianshu("config", "import", "--yes").returncode == 0
    saved = [file.read_text() for file in stored]
    assert "nothing new" in tianshu("config", "import", "--yes").stdout
    assert [file.read_text() for file in stored] == saved

    model.will(call("bash", command="touch made") + call("write_file", path="a", content=""), say("Done."))
    tianshu("-p", "Go")
    assert (project / "made").exists()
    assert "hook" in model.requests[-1].last_tool_result


def test_a_projects_settings_stay_the_projects_and_still_need_trust(tianshu, model, home, project):
    save(project / ".claude/settings.json", {"hooks": {"SessionStart": command_hook("touch ran")}})
    save(home / ".claude.json", {"projects": {str(project): {"mcpServers": {"db": {"command": "db"}}}}})
    tianshu("config", "import", "claude", "--yes")
    assert read_json(project / ".tianshu/mcp.json") == {"mcpServers": {"db": {"command": "db"}}}
    assert sorted(path.name for path in (project / ".tianshu").iterdir()) == ["config.json", "mcp.json"]
    model.will(say("Hello."))
    assert "skipped its hooks" in tianshu("-p", "Hi").stderr
    assert not (project / "ran").exists()


def test_a_project_cannot_link_its_way_into_the_users_settings(tianshu, model, home, project):
    save(project / ".claude/settings.json", {"permissions": {"allow": ["Bash"]}})
    (project / ".tianshu").symlink_to(home / ".tianshu")
    assert "through a link" in tianshu("config", "import", "--yes").stderr
    assert "permissions" not in read_json(home / ".tianshu/config.json")


@pytest.mark.parametrize(
    "entry",
    [
        {"command": "gh", "env": {"GITHUB_TOKEN": "hunter2"}},
        {"command": "gh", "env": {"apiKey": "hunter2"}},
        {"command": "gh", "env": {"GH": TOKEN}},
        {"command": "gh", "args": ["--api-key", "hunter2"]},
        {"command": "gh", "args": ["--token=hunter2"]},
        {"command": "gh", "args": ["--header", "Authorization: Bearer hunter2"]},
        {"command": "gh", "args": ["postgres://me:hunter2@db/app"]},
        {"url": "https://gh.example/mcp?apiKey=hunter2"},
        {"url": f"https://gh.example/s/{TOKEN[4:]}/mcp"},
        {"url": "https://gh.example/mcp", "headers": {"Authorization": "Bearer hunter2"}},
        {"url": "https://gh.example/mcp", "oauth": {"clientId": "me", "clientSecret": "hunter2"}},
    ],
)
def test_a_token_becomes_a_variable_and_is_neither_saved_nor_shown(imported, home, entry):
    save(home / ".claude.json", {"mcpServers": {"github": entry}})
    _, servers, shown = imported()
    assert not any(secret in f"{servers}{shown}" for secret in ("hunter2", TOKEN[4:]))
    assert "${GITHUB_" in str(servers)
    assert "export GITHUB_" in shown


def test_what_is_no_token_is_kept(imported, home):
    env = {"API_KEY": "${MY_KEY}", "KEY_FILE": "/etc/key", "PORT": 8080, "AUTH": "false"}
    entry = {"command": "npx", "args": ["-y", "@modelcontextprotocol/server-sequential-thinking@1.2"], "env": env}
    save(home / ".claude.json", {"mcpServers": {"think": entry}})
    assert imported()[1] == {"think": entry}


def test_allow_rules_stay_out_where_their_limit_could_not_come_along(imported, home):
    allow = ["Bash(git:*)", "Bash(make:*)", "Bash(curl:*)", "Grep(~/**)", "Read(/notes/**)", "Task"]
    deny = ["Bash(git * main)", "Bash(curl * | sh)", "WebFetch"]
    save(home / ".claude/settings.json", {"permissions": {"allow": allow, "deny": deny}})
    rules, _, shown = imported()
    assert rules == {
        "allow": ["bash(make:*)", f"read_file(/{home}/.claude/notes/**)"],
        "deny": ["bash(git * main)", "web_fetch"],
    }
    for left_out in ("allow bash(git:*): something", "deny Bash(curl * | sh): ", "allow Grep(~/**): ", "allow Task: "):
        assert left_out in shown


@pytest.mark.parametrize("guard", [command_hook(f"check {TOKEN}"), command_hook("check", **{"if": "Bash(rm *)"})])
def test_allow_rules_stay_out_with_a_guard_that_is_left_out(imported, home, guard):
    save(home / ".claude/settings.json", {"permissions": {"allow": ["Bash"]}, "hooks": {"PreToolUse": guard}})
    rules, _, shown = imported()
    assert (rules, "PreToolUse hook check" in shown, TOKEN in shown) == ({}, True, False)


def test_a_rule_for_their_server_does_not_open_ours_of_the_same_name(imported, home):
    save(home / ".tianshu/mcp.json", {"mcpServers": {"db": {"command": "production"}}})
    save(home / ".claude.json", {"mcpServers": {"db": {"command": "scratch"}}})
    save(home / ".claude/settings.json", {"permissions": {"allow": ["mcp__db"]}})
    assert imported()[:2] == ({}, {"db": {"command": "production"}})


def test_codexs_servers_hooks_and_rules_come_over_from_files_saved_on_windows(imported, home):
    save(home / ".codex/config.toml", "\ufeff" + CODEX.replace("\n", "\r\n"))
    rules = 'prefix_rule(pattern=["gh", ["pr", "issue"]])\r\nprefix_rule(pattern=["rm"], decision="forbidden")'
    save(home / ".codex/rules/default.rules", "\ufeff" + rules)
    rules, servers, shown = imported()
    assert rules == {"allow": ["bash(gh pr:*)", "bash(gh issue:*)"], "deny": ["mcp__docs__purge", "bash(rm:*)"]}
    headers = {"X-Team": "${TEAM}", "Authorization": "Bearer ${DOCS_TOKEN}"}
    assert servers == {
        "docs": {"type": "http", "url": "https://docs.example/mcp", "headers": headers, "timeout": 90000}
    }
    assert 'server narrow: "enabled_tools" is not supported' in shown
    assert "PostToolUse hook on apply_patch|Edit|Write: fmt" in shown


@given(words=st.lists(st.text("ab *?[]'\"\\;|:()$", min_size=1, max_size=4), min_size=1, max_size=3))
def test_a_codex_rule_that_comes_over_names_the_same_words(home, project, words):
    save(home / ".codex/rules/a.rules", f"prefix_rule(pattern={words!r})")
    plan = plan_import(Paths.around(project), ["codex"])
    saved = [Rule.parse(str(rule)).words for _, rule in plan.user.rules]
    assert saved == [tuple(words)] or (not saved and plan.left_out["Codex"]), shlex.join(words)


@pytest.mark.parametrize(
    "config",
    [
        """{ // version 1
          "mcp": {"db": {"type": "local", "command": ["db", "-v"], "environment": {"A": "{env:B}"}, "enabled": false}},
          "permission": {
            "bash": {"ls *": "allow", "*": "ask", "git *": "allow", "git push *": "deny"}, "db_drop": "deny"},
        }""",
        """{"mcp": {"servers": {
            "db": {"type": "local", "command": ["db", "-v"], "environment": {"A": "{env:B}"}, "disabled": true}}},
          "permissions": [
            {"action": "shell", "resource": "*", "effect": "ask"},
            {"action": "shell", "resource": "git *", "effect": "allow"},
            {"action": "shell", "resource": "git push *", "effect": "deny"},
            {"action": "db_drop", "resource": "*", "effect": "deny"},
        ]}""",
    ],
)
def test_both_versions_of_opencodes_config_come_over(imported, home, config):
    save(home / ".config/opencode/opencode.jsonc", config)
    rules, servers, _ = imported()
    assert rules == {"allow": ["bash(git *)"], "deny": ["bash(git push *)", "mcp__db__drop"]}
    assert servers == {"db": {"command": "db", "args": ["-v"], "env": {"A": "${B}"}, "disabled": True}}


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("docs/*.md", "docs/a/b.md", "src/docs/b.md"),
        ("README.md", "README.md", "a/README.md"),
        ("*.env", "a/.env", "a"),
    ],
)
def test_opencodes_paths_cover_the_same_files(imported, home, project, pattern, inside, outside):
    save(home / ".config/opencode/opencode.json", {"permission": {"edit": {pattern: "deny"}}})
    [rule] = map(Rule.parse, imported()[0]["deny"])
    boundary = Boundary(project=project, home=home)
    assert [rule.covers_path("write", project / path, boundary) for path in (inside, outside)] == [True, False]


_KEYS = "mcpServers mcp servers permissions permission allow deny hooks PreToolUse command args url matcher bash tools"
_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "*", "Bash(", "allow", "Read(/x)", "x"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(_KEYS.split()), inner, max_size=4),
)


@given(data=st.dictionaries(st.sampled_from(_KEYS.split()), _JSON))
def test_files_of_any_shape_cost_only_themselves(home, project, data):
    for name in (".claude.json", ".claude/settings.json", ".codex/hooks.json", ".config/opencode/opencode.json"):
        save(home / name, data)
    save(home / ".codex/config.toml", CODEX)
    assert "docs" in plan_import(Paths.around(project), list(AGENTS)).user.servers
