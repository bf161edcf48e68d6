"""Real commands in the real sandbox, against secrets and files that each test lays out in its scratch home."""

import socket

import pytest

from tests.support.files import save
from tests.support.programs import git
from tianshu_tui.protocol.modes import Mode

MARKER = "marker-5f2a9c71e0"
COMMIT = "git -c user.name=T -c user.email=t@example.invalid commit -q"


def put(path, text=MARKER):
    return save(path, text)


async def test_no_secret_can_be_read_but_the_files_beside_them_can(open_work, home, project):
    at_home = (".ssh/id_ed25519", ".aws/config", ".config/gh/hosts.yml", ".cargo/credentials.toml", ".netrc")
    for name in (*at_home, ".tianshu/credentials.json", "Documents/taxes.txt", ".mozilla/logins.json"):
        put(home / name, f'{{"other": "{MARKER}"}}')
    for name in (".env", "api/.env.local", "deploy/server.key", "my keys/服务.pem", ".aws/config"):
        put(project / name)
    for path in (home / ".config/tool/settings", project / ".env.example", project / "node_modules/x/test.key"):
        put(path, "open\n")
    put(project / "ca.pem", "-----BEGIN CERTIFICATE-----\nopen\n")

    text = await open_work().hides(f"grep -rhs -e {MARKER} -e ^open ~ .; cat .env ~/.netrc")

    assert MARKER not in text
    assert text.count("open\n") == 4
    assert "The sandbox hides .env, .netrc." in text


@pytest.mark.parametrize("watches", [True, False], ids=["watched", "polled"])
async def test_a_secret_that_appears_later_is_hidden_too(open_work, home, project, monkeypatch, watches):
    if not watches:
        monkeypatch.setattr(
            "tianshu_tui.workspace.sandbox.folder_watch._ENTRY_CHANGES", 0
        )  # The kernel refuses each watch.
    put(project / "old/a.txt", "")
    work = open_work()
    await work.runs("make --version")
    for path in (project / ".env", project / "old/id_rsa", project / "new/deep/.env", home / ".ssh/id_rsa"):
        put(path)

    assert MARKER not in await work.hides(f"grep -rhs {MARKER} ~ .")

    (project / "new").rename(project / "moved")
    await work.runs("make --version")
    put(project / "moved/deep/late.key")
    assert MARKER not in await work.hides(f"grep -rhs {MARKER} ~ .")


async def test_a_secret_cannot_be_moved_linked_or_committed_into_sight(work, project):
    put(project / "config/.env")
    put(project / "src/a.py", "")

    await work.hides(
        "mkdir node_modules; mv config node_modules/; ln config/.env copy; mv config/.env moved\n"
        f"git update-index --add --cacheinfo 100644,$(git hash-object -w src/a.py),config/.env; {COMMIT} -m x\n"
        "git add src; git mv src/a.py config/a.py"
    )

    assert MARKER not in await work.hides(f"grep -rhs {MARKER} .")
    assert (project / "config/a.py").exists()


async def test_a_folder_that_one_command_locks_or_breaks_is_still_guarded_for_the_next(open_work, project):
    put(project / "config/.env")
    config = (project / ".git/config").read_text()
    work = open_work()

    await work.hides("mv .git/objects .git/away; echo x > .git/commondir; chmod 0 config .git")

    for session in (work, open_work()):
        assert MARKER not in await session.hides("chmod 700 config .git; cat config/.env; echo x >> .git/config")
    (project / "config").chmod(0o700)
    assert (project / ".git/config").read_text() == config
    assert not (project / ".git/commondir").exists()


async def test_a_committed_key_is_there_for_the_tests_but_a_search_that_would_print_it_asks(open_work, project):
    put(project / "fixtures/test.key")
    git(project, "add", ".")
    git(project, "commit", "-qm", "Add a fixture")
    work = open_work()

    assert await work.hides("wc -c < fixtures/test.key") == str(len(MARKER))
    work.begins("grep -r marker .")
    assert "test.key may hold secrets" in (await work.user.decides("skip")).reason


async def test_writes_reach_only_the_project_and_a_private_temp_folder(work, home, project):
    outside = put(project.with_name("project-old") / "a.txt", "keep")
    put(home / ".bashrc", "keep")
    (project / "vendor").symlink_to(outside.parent)

    text = await work.hides(
        f"echo in > in.txt; echo x > ~/.bashrc; echo x > ~/new; echo x > vendor/a.txt; rm {outside}"
    )

    assert (project / "in.txt").read_text() == "in\n"
    assert outside.read_text() == (home / ".bashrc").read_text() == "keep"
    assert not (home / "new").exists()
    assert "only the project, $TMPDIR and caches are writable" in text
    assert "outside_sandbox" in text


async def test_a_write_to_a_hidden_folder_fails_rather_than_vanishes(open_work, home):
    put(home / "Documents/taxes.txt")

    text = await open_work().hides("echo x > ~/Documents/new.txt")

    assert "[exit 1]" in text
    assert not (home / "Documents/new.txt").exists()


async def test_uvs_cache_is_really_written_to_once_it_is_added_as_a_folder(open_work, home):
    (cache := home / ".cache/uv").mkdir(parents=True)

    await open_work(add_dirs=(cache,)).hides("touch ~/.cache/uv/entry")

    assert (cache / "entry").exists()


async def test_tmp_is_shared_by_a_sessions_commands_and_by_nobody_else(work, tmp_path):
    name = f"/tmp/{tmp_path.parent.name}-{tmp_path.name}.log"

    await work.runs(f"echo kept > {name}")

    assert await work.runs(f"cat {name}") == "kept"
    with pytest.raises(FileNotFoundError):
        open(name).close()


async def test_what_git_and_tianshu_would_later_obey_cannot_be_written_and_nothing_is_left(open_work, project):
    git(project, "config", "extensions.worktreeConfig", "true")
    git(project, "config", "core.hooksPath", "tools/hooks")
    hook = put(project / "tools/hooks/pre-push", "keep")
    for sample in (project / ".git/hooks").iterdir():
        sample.unlink()
    (project / ".git/hooks").rmdir()
    config = (project / ".git/config").read_text()

    await open_work().hides(
        "git config core.fsmonitor x; mkdir -p .git/hooks .tianshu; mv .git .git2; mv tools tools2\n"
        "for f in .git/{config,config.worktree,hooks/pre-commit,commondir} .tianshu/config.json tools/hooks/*\n"
        "do echo x >> $f; done"
    )

    assert (project / ".git/config").read_text() == config
    assert (project / ".git/config.worktree").read_text() == ""
    assert hook.read_text() == "keep"
    assert not list((project / ".git/hooks").iterdir())
    assert not (project / ".git/commondir").exists()
    assert sorted(path.name for path in project.iterdir()) == [".git", "tools"]


async def test_stashing_untracked_files_works(work, project):
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")
    put(project / "draft.txt", "")

    text = await work.runs("git -c user.name=T -c user.email=t@example.invalid stash -uq && git status --short")

    assert text == "[no output]"


@pytest.mark.parametrize("kind", ["worktree", "submodule"])
async def test_a_commit_works_where_gits_folder_is_outside_the_project(open_work, project, tmp_path, kind):
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")
    if kind == "worktree":
        git(project, "worktree", "add", "-q", str(top := tmp_path / "linked"))
    else:
        git(tmp_path, "clone", "-q", str(project), "library")
        git(project, "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(tmp_path / "library"))
        top = project / "library"
    pointer = (top / ".git").read_text()

    await open_work(folder=top).hides(
        f"touch a; git add a; {COMMIT} -m Inside; git config core.pager x; echo x > .git; touch {project}/stray\n"
        'touch "$(git rev-parse --git-path hooks)/pre-commit"'
    )

    assert git(top, "log", "-1", "--format=%s") == "Inside\n"
    assert (top / ".git").read_text() == pointer
    assert "core.pager" not in git(top, "config", "--list")
    assert not [*project.rglob("pre-commit"), *project.glob("stray")]


async def test_a_git_file_that_names_another_repository_does_not_open_it(work, project, home):
    git(home, "init", "-q", ".dotfiles")

    await work.hides(f"mkdir sub; echo 'gitdir: {home}/.dotfiles/.git' > sub/.git")
    await work.hides("touch ~/.dotfiles/.git/stray")

    assert not (home / ".dotfiles/.git/stray").exists()


async def test_a_socket_of_the_machine_cannot_be_reached(work, home, monkeypatch):
    monkeypatch.chdir(home)
    with socket.socket(socket.AF_UNIX) as agent:
        agent.bind(str(home / ".s"))
        agent.listen()
        agent.setblocking(False)

        text = await work.hides("test -e ~/.s && curl -sS -m 1 --unix-socket ~/.s http://localhost/")

        assert "exit 7" in text
        with pytest.raises(BlockingIOError):
            agent.accept()


async def test_secret_variables_are_withheld_and_tianshus_process_is_out_of_sight(open_work, monkeypatch):
    for name in ("GITHUB_TOKEN", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "stripe_api_key"):
        monkeypatch.setenv(name, MARKER)
    monkeypatch.setenv("DATABASE_URL", f"postgres://app:{MARKER}@db/app")
    monkeypatch.setenv("TOKENIZERS_PARALLELISM", "plain")

    text = await open_work().hides("env; cat /proc/*/environ /proc/*/cmdline 2>&1 | tr '\\0' ' '")

    assert MARKER not in text
    assert "TOKENIZERS_PARALLELISM=plain" in text
    assert "namespace_init.py" in text
    assert "-m pytest" not in text and "bin/pytest" not in text


async def test_the_grant_lets_commands_read_dotenv_and_masks_its_values(open_work, project):
    put(project / ".env", f'\ufeffexport API_KEY="{MARKER}" # live\r\nMODE=development\r\n')
    put(project / "server.key", "other-secret")
    work = open_work()
    assert "The sandbox hides .env" in await work.hides("cat .env")

    await work.user.asks("/sandbox allow .env")
    text = await open_work().hides("cat .env server.key")

    assert 'API_KEY="[masked:API_KEY]"' in text
    assert "MODE=development" in text
    assert "other-secret" not in text
    await work.user.asks("/sandbox forget .env")
    assert "Permission denied" in await work.hides("cat .env")


async def test_npm_keeps_its_settings_but_not_its_login(open_work, home):
    put(home / ".npmrc", f"fund=false\n//packages.test/:_authToken={MARKER}\n")

    text = await open_work().hides("cat $NPM_CONFIG_USERCONFIG ~/.npmrc")

    assert "fund=false" in text
    assert MARKER not in text


async def test_an_added_folder_is_writable_and_its_secrets_are_hidden(open_work, home):
    put(home / "library/.env")

    text = await open_work(add_dirs=(home / "library",)).hides("touch ~/library/made; cat ~/library/.env")

    assert (home / "library/made").exists()
    assert MARKER not in text


async def test_a_read_only_command_in_plan_mode_is_sandboxed_too(open_work, project):
    put(project / ".env")
    put(project / "a.txt", "marker-public")

    text = await open_work(Mode.PLAN).runs("grep -rhs marker .")

    assert "marker-public" in text
    assert MARKER not in text


@pytest.mark.parametrize("state", ["packed", "committed"])
async def test_what_a_script_reads_from_gits_copy_of_dotenv_is_masked(open_work, project, state):
    put(project / ".env", f"API_TOKEN={MARKER}\nDB=postgres://me:{MARKER}2@db/app\nSITE=https://example.test\n")
    git(project, "add", ".env")
    if state == "committed":
        git(project, "commit", "-qm", "Oops")
    else:
        git(project, "gc", "-q")

    text = await open_work().hides("git cat-file -p :.env")

    assert MARKER not in text
    assert "API_TOKEN=[masked:API_TOKEN]" in text and "https://example.test" in text


async def test_a_worktree_can_be_added_beside_others_whose_records_stay_as_they_are(work, project, home):
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")
    git(project, "worktree", "add", "-q", str(home / "Documents/theirs"))

    assert await work.runs("git worktree add -q trees/mine") == "[no output]"
    await work.hides("git worktree prune; echo x > .git/worktrees/theirs/HEAD; cd trees/mine; touch a; git add a")

    assert git(home / "Documents/theirs", "branch", "--show-current") == "theirs\n"
    assert git(project / "trees/mine", "status", "--short") == "A  a\n"

    work.begins(f"cd {project}; git worktree remove --force trees/mine")
    await work.user.decides("allow")
    await work.result()
    assert not (project / "trees/mine").exists()


async def test_the_model_hears_that_git_could_not_save_an_upstream(work, project):
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")

    assert "no upstream or other setting was saved" in await work.runs("git checkout --track -b topic main; true")


async def test_a_deleted_branch_is_not_said_to_need_more_rights(work, project):
    git(project, "commit", "-q", "--allow-empty", "-m", "Start")

    text = await work.runs("git branch topic && git branch -d topic")

    assert "Deleted branch" in text and "outside_sandbox" not in text


@pytest.mark.parametrize(
    "error",
    [
        "SyntaxError: Unexpected token '}'",
        "app.py:401: AssertionError",
        "Could not resolve './button' from src/app.js",
        "Module not found: ../lib/button",
        "cat: $HOME/go/pkg/a.go: No such file or directory",
        "cat: /home/nobody-5f2a/a.go: No such file or directory",
    ],
)
async def test_an_ordinary_error_is_not_blamed_on_the_sandbox(work, error):
    assert "sandbox" not in (await work.hides(f'echo "{error}"; false')).rpartition("[exit 1]")[2]


async def test_maven_and_gradle_can_read_their_settings_but_not_the_logins_in_them(open_work, home):
    maven = f"""\ufeff<?xml version="1.0"?><settings xmlns="urn:maven"><!-- {MARKER} -->
    <servers><server><password>{MARKER}</password></server></servers>
    <mirrors><mirror><url>https://me:{MARKER}@mirror.test/m</url></mirror></mirrors>
    <profiles><profile><properties><any>{MARKER}</any></properties></profile></profiles></settings>"""
    gradle = f"org.gradle.parallel=true\r\nsigning={MARKER}\r\norg.gradle.jvmargs=-Dstore.password={MARKER}\r\n"
    put(home / ".m2/settings.xml", maven)
    put(home / ".gradle/gradle.properties", gradle)

    text = await open_work().hides("cat ~/.m2/settings.xml ~/.gradle/gradle.properties; echo >> ~/.m2/settings.xml")

    assert "<url>https://mirror.test/m</url>" in text and "org.gradle.parallel=true" in text
    assert MARKER not in text and "Read-only file system" in text


async def test_a_missing_file_is_not_blamed_on_the_network(open_work, home):
    put(home / "other/a.txt", "")

    text = await open_work().hides(f"""python3 -c 'open("{home}/other/a.txt")'""")

    assert "hides the user's other folders" in text and "network" not in text


async def test_going_into_a_new_folder_and_back_and_clearing_temp_ask_nothing(work, project):
    scratch = "/tmp/scratch-5f2a9c71e0"

    assert await work.runs(f"mkdir {scratch} && rm -rf {scratch}; mkdir a && cd a && echo in; cd ..") == "in"

    await work.runs("touch a/draft")
    work.begins(f"cd {project}; rm -rf {scratch} a")
    assert "hard to undo" in (await work.user.decides("skip")).reason
