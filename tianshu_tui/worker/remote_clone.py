"""A clone that talks to the remote and that only the worker writes to: the cache, or a task's transfer clone."""

import asyncio
import os
import re
import time
from contextlib import suppress
from pathlib import Path

from tianshu_tui.base.atomic_write import make_private_folder
from tianshu_tui.base.text import without_password
from tianshu_tui.policy.git_launcher import GitResult
from tianshu_tui.worker.clone import FETCH, Clone
from tianshu_tui.worker.git_login import login_attempts, url_without_login
from tianshu_tui.workspace.git.commands import GitError

STALE_LOCK_SECONDS = 10
RETRY_SECONDS = 1
SSH_SECONDS = 30
REMOTE = "tianshu-worker"
_CHECK_ADDRESS = "Check the address, and that git on the worker can reach it without asking for a password."
_CHECK_HOST_KEY = "Its SSH host key is unknown or has changed. As the worker's user, connect once with ssh to check it."
DEFAULT_BRANCH = "refs/tianshu/default"
# The last pattern matches HEAD alone, but unlike that name it may match nothing, as in an empty repository.
ALL_REFS = ("+refs/heads/*:refs/remotes/origin/*", "+refs/tags/*:refs/tags/*", f"+HEAD*:{DEFAULT_BRANCH}*")


class RemoteClone(Clone):
    def __init__(self, path: Path, url: str = "") -> None:
        super().__init__(path)
        self.url = url  # This includes the login, which must reach no file or command line.

    @property
    def name(self) -> str:
        return without_password(self.url)

    async def fetch(self) -> None:
        if not self.exists:
            await self._create()
        os.utime(self.path)
        await asyncio.to_thread(self._drop_stale_locks)
        if (result := await self.fetch_refs("--prune", *ALL_REFS)).status:
            await asyncio.sleep(RETRY_SECONDS)  # The fetch of a worker that was killed may have held a lock.
            result = await self.fetch_refs("--prune", *ALL_REFS)
        if result.status:
            raise self._failure(result, f"The worker cannot fetch {self.name}.", _CHECK_ADDRESS)

    async def fetch_refs(self, *arguments: str) -> GitResult:
        return await self.call_remote(*FETCH, REMOTE, *arguments)

    async def call_remote(self, *arguments: str) -> GitResult:
        remote, ssh = (f"remote.{REMOTE}.url", url_without_login(self.url)), await self._ssh_variables()
        for settings, variables in login_attempts(self.url):
            result = await self._run(arguments, b"", [remote, *settings], variables | ssh)
            if not result.status:
                break
        return result

    async def _ssh_variables(self) -> dict[str, str]:
        """Adds timeouts, or ssh waits for ever on a silent server. A replacement for ssh may not know the options."""
        if re.match(r"(?i)(https?|file|git)://|/", self.url) or "GIT_SSH" in os.environ:
            return {}
        command = os.environ.get("GIT_SSH_COMMAND") or (await self.run("config", "core.sshCommand")).text or "ssh"
        options = f"-o BatchMode=yes -o ConnectTimeout={SSH_SECONDS} -o ServerAliveInterval={SSH_SECONDS}"
        return {"GIT_SSH_COMMAND": f"{command} {options}"} if re.match(r"(\S*/)?ssh( |$)", command) else {}

    def _failure(self, result: GitResult, what: str, advice: str = "") -> GitError:
        is_unknown_host = "Host key verification failed" in result.stderr
        return super()._failure(result, what, _CHECK_HOST_KEY if is_unknown_host else advice)

    def _drop_stale_locks(self) -> None:
        """A killed git leaves lock files, which would fail every later fetch."""
        for lock in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
            with suppress(OSError):
                if time.time() - lock.stat().st_mtime > STALE_LOCK_SECONDS:
                    lock.unlink()

    async def _create(self) -> None:
        make_private_folder(self.path.parent)
        await self.remove()  # A kill or a full disk may have left part of a clone.
        await self.git("init", "-q", "--bare", "--template=")
        await self.git("remote", "add", "--", "origin", self.name)
        self._save_config()
