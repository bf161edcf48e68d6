import re

import pytest

from tests.support import manual
from tests.support.manual import ROOT, prose

READMES = sorted(ROOT.glob("README*.md"))
DOCS = sorted(ROOT.glob("docs/**/*.md"))
PAGES = [*READMES, ROOT / "CHANGELOG.md", *DOCS]
ABOUT_THE_SOURCE = {"architecture.md", "contributing.md", "benchmarks.md"}
CHECKS = {
    "command lines": manual.wrong_command_lines,
    "slash commands": manual.wrong_slash_commands,
    "settings JSON": manual.wrong_settings_json,
    "setting names": manual.wrong_setting_names,
}


def read(page):
    return page.read_text(encoding="utf-8")


def links(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(read(page))):
        yield (page.parent / target).resolve() if target else page, anchor


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(read(page)))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def dead_links(page):
    for target, anchor in links(page):
        if not target.exists() or (anchor and anchor not in anchors(target)):
            yield f"{target.name}#{anchor}"


def assert_no_page_has(mistakes_in):
    mistakes = [f"{page.relative_to(ROOT)}: {mistake}" for page in PAGES for mistake in mistakes_in(page)]
    assert not mistakes, "\n".join(mistakes)


def test_every_link_leads_somewhere():
    assert_no_page_has(dead_links)


@pytest.mark.parametrize("readme", READMES, ids=lambda path: path.name)
def test_the_readme_leads_to_every_page(readme):
    assert {page.resolve() for page in DOCS} - {target for target, _ in links(readme)} == set()


@pytest.mark.parametrize("subject", CHECKS)
def test_the_manual_agrees_with_the_code(subject):
    assert_no_page_has(lambda page: CHECKS[subject](read(page)))


def test_every_path_that_the_manual_names_exists():
    assert_no_page_has(lambda page: manual.wrong_paths(read(page), page.name in ABOUT_THE_SOURCE))


def test_a_dead_link_or_anchor_is_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# Go back\n[a](#go-back) [b](page.md) [c](#go-on) [d](gone.md)")

    assert list(dead_links(page)) == ["page.md#go-on", "gone.md#"]


def block(language, text):
    return f"```{language}\n{text}\n```"


@pytest.mark.parametrize(
    ("subject", "text", "right", "wrong"),
    [
        ("command lines", "Run `tianshu --continue`.", "--continue", "--contine"),
        ("command lines", "Run `tianshu sessions\nlist`.", "sessions", "session"),
        ("command lines", "Run `tianshu task push`.", "push", "shove"),
        ("command lines", "Run `tianshu task list --limit N`.", " N", " 500"),
        ("command lines", "Run `tianshu config show`.", "show", "show all"),
        ("command lines", block("sh", 'git diff | tianshu -m plan -p "Why?" 2>log  # It\'s safe'), "plan", "plain"),
        ("command lines", block("sh", 'id=$(A=1 tianshu task add \\\n  --repo URL "Fix it")'), "--repo URL", ""),
        ("command lines", block("sh", "tianshu mcp add db --url URL"), "--url", "--address"),
        ("command lines", block("sh", "PROGRAM=/opt/bin/tianshu measure.py --seed 1"), "PROGRAM=", ""),
        ("command lines", block("yaml", "- run: tianshu doctor --yes"), "--yes", "--fix"),
        ("slash commands", "Type `/rewind 2`, and see `/etc/hosts`.", "/rewind", "/revert"),
        ("slash commands", block("", "❯ /goal Pass the tests"), "/goal", "/aim"),
        ("slash commands", block("sh", "tianshu --continue -p /cost"), "/cost", "/price"),
        ("settings JSON", block("json", '{"agent": {"maxTurns": 5}}'), "maxTurns", "maxSteps"),
        ("settings JSON", block("json", '{"agent": {"maxTurns": 5}}'), "agent", "agnet"),
        ("settings JSON", block("json", '{"agent": {"maxTurns": 5}}'), "5", "0"),
        ("settings JSON", block("json", '{"agent": {"maxTurns": 5}}'), "}}", "}"),
        ("settings JSON", block("json", '{"keys": {"send": "f5"}}'), "send", "submit"),
        ("settings JSON", block("json", '{"mcpServers": {"db": {"command": "db", "pinned": true}}}'), "pinned", "pin"),
        ("settings JSON", 'Set `"app": {"notify": false}`.', "notify", "bell"),
        ("setting names", "Set `cost.keepWarm`, and keep `server.db`.", "keepWarm", "keep_warm"),
        ("setting names", "Set `workers.atOnce`.", "workers", "worker"),
        ("setting names", "Set `provider.providers.NAME.baseUrl`.", "baseUrl", "url"),
        ("paths", block("sh", "python3 scripts/run.py demo"), "run.py", "start.py"),
        ("paths", "See `agent/turn.py`.", "agent", "engine"),
        ("paths", "See `tests/cli/`.", "cli", "commands"),
        ("paths", "Run `python -m benchmarks.soak`.", "soak", "bath"),
    ],
)
def test_each_check_passes_a_true_page_and_fails_it_after_one_slip(subject, text, right, wrong):
    check = CHECKS.get(subject) or (lambda text: manual.wrong_paths(text, about_the_source=True))

    assert list(check(text)) == []
    assert len(list(check(text.replace(right, wrong)))) == 1
