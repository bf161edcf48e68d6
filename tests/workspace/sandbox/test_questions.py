"""Nothing breaks silently: what a command turns out to need is asked for once, and plan mode can run a check."""

import socket

import pytest

from tests.support.files import commit, put
from tests.support.programs import git
from tianshu_tui.protocol.modes import Mode

MARKER = "marker-5f2a9c71e0"
LOADS_DOTENV = """import os
if os.path.isfile(".env"):
    os.environ.update(line.strip().split("=") for line in open(".env"))
print(len(os.environ["API_KEY"]))
"""
# Like the usual installers of hooks, it stops without failing if git's config cannot be written.
INSTALLS_HOOKS = """git config core.hooksPath .husky/_ || exit 0
mkdir -p .husky/_ && printf '#!/bin/sh\\necho hook ran\\n' > .husky/_/pre-commit && chmod +x .husky/_/pre-commit
"""
COMMIT = "git -c user.name=T -c user.email=t@example.invalid commit -q --allow-empty -m Next"


async def answered(work, command, answer):
    work.begins(command)
    question = await work.user.answers(answer)
    return question.question, await work.result()


@pytest.mark.parametrize("command", ["python3 app.py", "python3 app.py 2>&1 | tail -1; true", "set -a; . ./.env"])
async def test_dotenv_is_asked_for_once_and_then_works_inside(open_work, project, command):
    put(project, {".env": f"API_KEY={MARKER}\n", "app.py": LOADS_DOTENV})

    question, _ = await answered(open_work(), command, "Allow")

    assert "needs .env" in question
    work = open_work()
    assert await work.runs("python3 app.py") == str(len(MARKER))
    assert await work.runs("source .env; echo $API_KEY $TIANSHU_SANDBOX") == "[masked:API_KEY] 1"
    work.begins("echo A=1 >> .env")
    assert "may hold secrets" in (await work.user.decides("skip")).reason


async def test_a_no_lasts_and_a_search_or_a_quiet_command_asks_nothing(work, project):
    put(project, {".env": f"API_KEY={MARKER}\n", "app.py": LOADS_DOTENV, "note.txt": "API_KEY is missing"})
    await work.runs("touch a; grep -r nothing .")
    await work.runs("cat note.txt")
    assert "most programs skip it silently" in str(work.model.requests[-1].body)

    _, text = await answered(work, "python3 app.py", "Refuse")

    assert "seems to need .env" in text and "declined" in text
    assert "declined" in await work.runs("python3 app.py")
    assert "Not run" in await work.runs("source .env")


async def test_an_installer_of_hooks_gets_exactly_its_one_setting(work, project):
    commit(project, {"prepare.sh": INSTALLS_HOOKS, ".husky/pre-commit": "keep"})

    question, text = await answered(work, "sh prepare.sh", "Allow")

    assert 'set core.hooksPath to ".husky/_"' in question and "run the command again" in text
    assert await work.runs("sh prepare.sh") == "[no output]"
    assert await work.runs(COMMIT) == "hook ran"
    put(project, {"other.sh": "echo x > .husky/pre-commit; git config core.hooksPath elsewhere; true"})
    question, text = await answered(work, "sh other.sh", "Refuse")
    assert '"elsewhere"' in question and "was not set" in text
    assert git(project, "config", "core.hooksPath") == ".husky/_\n"
    assert (project / ".husky/pre-commit").read_text() == "keep"


async def test_a_headless_model_learns_that_the_hooks_are_off_though_the_command_passed(open_work, project):
    put(project, {"prepare.sh": INSTALLS_HOOKS})

    text = await open_work(attended=False).runs("sh prepare.sh >/dev/null 2>&1")

    assert "such as hooks, is off" in text and "/sandbox allow git:core.hooksPath=.husky/_" in text
    assert "hookspath" not in git(project, "config", "--list")


async def test_one_folder_outside_can_be_allowed_for_reading_and_its_secrets_stay_hidden(open_work, home, project):
    put(home, {"code/lib/a.txt": "shared", "code/lib/.env": MARKER, "code/other/b.txt": MARKER})
    put(project, {"build.sh": "cat ~/code/lib/a.txt"})

    question, _ = await answered(open_work(), "sh build.sh", "Allow")

    assert f"needs {home}/code/lib," in question
    work = open_work()
    assert await work.runs("sh build.sh; cat ~/code/lib/a.txt") == "sharedshared"
    assert MARKER not in await work.hides(f"grep -rhs {MARKER} ~/code; touch ~/code/lib/new")
    assert not (home / "code/lib/new").exists()
    await work.user.asks("/sandbox forget ~/code/lib")
    assert "shared" not in await work.hides("sh build.sh")


async def test_the_model_hears_of_a_file_that_only_the_sandboxs_home_has(work):
    assert "The user cannot see ~/report.txt" in await work.hides("echo x > ~/report.txt")


async def test_nothing_is_said_of_a_real_file_that_the_sandbox_hides(open_work, home, monkeypatch):
    put(home, {"server.pem": MARKER})
    monkeypatch.chdir(home)  # The whole path may be too long for a socket.
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind("editor.sock")
        listener.listen()
        work = open_work()

        assert "cannot see" not in await work.hides("make no-such-target")


async def test_a_toolchains_sources_can_be_read(open_work, home, monkeypatch):
    put(home, {"tools/lang-1.2/bin/lang": "", "tools/lang-1.2/src/fmt/print.x": "source"})
    monkeypatch.setenv("LANGROOT", str(home / "tools/lang-1.2"))
    monkeypatch.setenv("PATH", f"/usr/bin:/bin:{home}/tools/lang-1.2/bin")

    assert await open_work().runs("cat ~/tools/lang-1.2/src/fmt/print.x") == "source"


async def test_work_in_a_temporary_folder_asks_nothing(work):
    assert await work.runs('d=$(mktemp -d); cd "$d" && touch a && ls; cd -  >/dev/null; rm -rf "$d"') == "a"
    assert await work.runs("mkdir /tmp/w-5f2a && (cd /tmp/w-5f2a && touch a && ls); rm -r /tmp/w-5f2a") == "a"


async def test_a_refusal_names_the_part_at_fault(open_work):
    text = await open_work(attended=False).runs("env; make; git push origin main; ls")

    assert "This applies to the part `git push origin main`." in text and "run the other parts without it" in text


async def test_plan_mode_asks_about_a_check_which_then_can_change_nothing(open_work, project, serve):
    server = serve()
    steps = f"echo checked; echo > /tmp/out; touch made .git/made; curl -sS -m 2 localhost:{server.port}"
    put(project, {"Makefile": f"check:\n\t@{steps}\n"})
    work = open_work(Mode.PLAN)
    await work.user.asks(f"/sandbox allow {server.port}")

    work.begins("make check 2>&1 | head")
    request = await work.user.decides("allow")
    text = await work.result()

    assert "read-only" in request.reason and not request.session_scope
    assert text.startswith("checked") and text.count("Read-only file system") == 2 and not server.seen
    assert "In plan mode the project is read-only" in text and "outside_sandbox" not in text
    assert not list(project.rglob("made"))
    assert "Not run" in await work.runs("make check && touch a")
    assert "Not run" in await work.runs("make check", outside_sandbox=True)
