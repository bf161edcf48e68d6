"""What tasks share, what they leave behind, and the login that reaches their repository."""

import base64
import json
import os
import subprocess
import threading
import time
from contextlib import suppress
from glob import glob
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest

from tests.support.model import call, say
from tests.support.programs import git, require
from tests.support.waiting import until
from tianshu_tui.protocol.ops import Prompt
from tianshu_tui.worker.clone_cache import CloneCache

PASSWORD = "hunter2/@'$ %s"
DAY = 24 * 3600


class GitHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body, (path, _, query) = self.rfile.read(int(self.headers["Content-Length"] or 0)), self.path.partition("?")
        if self.headers["Authorization"] != f"Basic {base64.b64encode(self.server.login.encode()).decode()}":
            self.wfile.write(b"HTTP/1.0 401 No\r\nContent-Length: 0\r\nWWW-Authenticate: Basic\r\n\r\n")
            return
        self.server.watch(self.path)
        variables = {"GIT_PROJECT_ROOT": self.server.root, "GIT_HTTP_EXPORT_ALL": "1", "REMOTE_USER": "me"}
        variables |= {"REQUEST_METHOD": self.command, "PATH_INFO": path, "QUERY_STRING": query}
        variables |= {"CONTENT_TYPE": self.headers["Content-Type"] or "", "PATH": os.environ["PATH"]}
        answer = subprocess.run(["git", "http-backend"], input=body, env=variables, capture_output=True)
        length = len(answer.stdout.partition(b"\r\n\r\n")[2])
        self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: %d\r\n" % length + answer.stdout)

    do_POST = do_GET


@pytest.fixture
def forge(origin, home):
    """Serves the origin to one login. The worker's user has a credential helper that saves what it is given."""
    git(home, "config", "--file", home / ".gitconfig", "credential.helper", "store")
    with ThreadingHTTPServer(("127.0.0.1", 0), GitHandler) as server:
        server.root, server.login, server.watch = str(origin.path.parent), f"me:{PASSWORD}", lambda _: None
        server.url = lambda login: f"http://{login}@127.0.0.1:{server.server_port}/app.git"
        server.handle_error = lambda *_: None  # A worker is killed in mid-request.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_password_in_the_url_stays_in_memory_and_outlasts_a_crash(owner, origin, model, start_worker, forge, home):
    worker, commands, is_pushing = start_worker(), [], threading.Event()

    def watch(path):
        for child in psutil.Process(worker.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                commands.append(" ".join(child.cmdline()))
        if "receive-pack" in path and not is_pushing.is_set():
            worker.kill()
            is_pushing.set()
            raise ConnectionError

    forge.watch = watch
    origin.commit({"look.sh": "env; git config -l; git remote -v; touch one.txt"})
    model.will(call("bash", command="sh look.sh"), say("Done."))
    task_id = owner.adds("Look", forge.url(f"me:{quote(PASSWORD, safe='')}"))
    until(is_pushing.is_set)
    worker.start()
    task = owner.waits(task_id)
    assert (task.state, task.attempts, task.pushed, task.commit) == ("done", 1, True, origin.tip(task.branch))
    refused = owner.waits(owner.adds("Look", forge.url("me:hunter2-mistyped")))
    assert "Authentication failed" in refused.error and any("remote-http" in command for command in commands)

    shown = [commands, task, refused, owner.reads(task_id), owner.http.get("/api/tasks").text, model.requests]
    assert "hunter2" not in repr(shown) + worker.log.read_text() + owner.server.log.read_text()
    files = [file for folder in (worker.home, home) for file in folder.rglob("*") if file.is_file()]
    assert not [file for file in files if b"hunter2" in file.read_bytes()]


@pytest.mark.parametrize("saved", ["", "sesame"])
async def test_a_name_alone_is_a_token_or_has_a_saved_password(forge, origin, home, saved):
    forge.login = f"me:{saved}"
    (home / ".git-credentials").write_text(
        lines := f"{forge.url(forge.login).removesuffix('/app.git')}\n" * bool(saved)
    )
    cache = await CloneCache(home).fetch_clone(forge.url("me"))
    assert await cache.resolve("") == origin.tip("main")
    assert len((home / ".git-credentials").read_text().split()) == len(lines.split())


def test_a_task_that_wrecks_its_git_harms_no_other(owner, origin, model, start_worker):
    require("bwrap")
    wreck = """git log --format=%s; git update-ref -d refs/remotes/origin/main
    git for-each-ref --format='%(refname)'
    git count-objects -v | sed -n 's/^alternate: //p' | while read -r cache; do rm -rf "$cache"/*; done
    rm -rf "$(git rev-parse --git-common-dir)"/objects/*
    """
    origin.commit({"wreck.sh": wreck})
    start_worker()
    model.will(call("bash", command="echo one > one.txt; git add one.txt; git commit -qm Mine"), say("One."))
    first = owner.waits(owner.adds("Write", origin.url))
    model.will(call("bash", command="sh wreck.sh"), say("Wrecked."))
    assert owner.waits(owner.adds("Wreck", origin.url)).answer == "Wrecked."
    assert all(words in model.requests[-1].last_tool_result for words in ("Write README.md", "Read-only file system"))

    model.otherwise = say("Fine.")
    owner.sends(first.id, Prompt("Again"))
    for task_id in (first.id, owner.adds("Look", origin.url)):
        assert ((task := owner.waits(task_id)).state, task.error, task.pushed) == ("done", "", True)


def test_the_owner_hears_of_a_run_or_cleanup_script_that_fails(owner, origin, model, start_worker):
    origin.has_scripts(run="until [ -e crash ]; do sleep 0.05; done; echo No port; exit 3", cleanup="echo Busy; exit 4")
    worker = start_worker()
    model.will(say("Fine."))
    task = owner.waits(owner.adds("Look", origin.url))
    with owner.watching(task.id, after=task.last_event) as events:
        (crash := worker.worktrees(task.id)[0] / "crash").touch()
        assert next(events)["text"] == "The run script exited with 3:\nNo port"
        crash.unlink()  # Otherwise it would be reported first, as work that was not pushed.
        owner.does(task.id, "close")
        assert next(events)["text"] == "The cleanup script exited with 4:\nBusy"


def test_what_is_unused_goes_in_time_and_unpushed_work_stays(owner, origin, model, start_worker):
    worker = start_worker()
    model.otherwise = say("Fine.")
    old, recent, draft = (owner.waits(owner.adds("Look", origin.url)) for _ in range(3))
    [kept] = worker.worktrees(draft.id)
    (kept / "draft.txt").write_text("Unfinished.\n")

    def named_after(task):
        """Unlike `rglob`, this passes over a folder that the worker is removing."""
        found = map(Path, glob(f"{worker.home}/**/{task.id}*", recursive=True))
        return [path for path in found if "cache.git" not in path.parts]

    def restart_after(seconds, *paths):
        worker.stop()
        for path in paths:
            if path.name == "task.json":
                path.write_text(json.dumps(json.loads(path.read_text()) | {"used_at": time.time() - seconds}))
            else:
                os.utime(path, (time.time() - seconds,) * 2)
        worker.start()

    def records(*tasks):
        return [file for task in tasks for file in worker.home.glob(f"worker/tasks/{task.id}-*/task.json")]

    assert any("sessions" in path.parts for path in named_after(old))
    restart_after(2 * 3600, *records(old, draft))
    until(lambda: not records(old, draft) and owner.task(recent.id).is_open)
    assert not named_after(old) and not owner.task(old.id).is_open and kept.exists()

    [cache] = worker.home.glob("worker/repos/*/cache.git")
    restart_after(31 * DAY, kept, cache, *worker.worktrees(recent.id))
    until(lambda: "brings its work back" in worker.log.read_text())
    [bundle] = named_after(draft)
    git(origin.clone, "fetch", "-q", bundle, "HEAD")
    assert git(origin.clone, "show", "FETCH_HEAD:draft.txt") == "Unfinished.\n"
    assert git(worker.worktrees(recent.id)[0], "show", "HEAD:README.md") == "An app.\n"

    owner.does(recent.id, "close")
    until(lambda: not named_after(recent))
    restart_after(31 * DAY, cache)
    until(lambda: not cache.parent.exists())


def test_a_result_that_was_never_pushed_outlasts_the_closing_of_its_task(owner, origin, model, start_worker):
    (hook := origin.path / "hooks/pre-receive").write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    worker = start_worker()
    model.will(call("write_file", path="one.txt", content="one\n"), say("Written."), say("Again."))
    task = owner.waits(owner.adds("Write", origin.url))
    assert not task.pushed
    owner.does(task.id, "close")
    until(lambda: "is kept" in worker.log.read_text())
    hook.unlink()
    owner.sends(task.id, Prompt("Push it"))
    assert owner.waits(task.id).pushed and "one.txt" in origin.files(task.branch)
