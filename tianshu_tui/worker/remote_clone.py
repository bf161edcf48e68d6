"""A clone that talks to the repository, and that only the worker writes to: a cache, or a task's courier."""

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
from tianshu_tui.worker.login import address_of, logins
from tianshu_tui.workspace.git.running import GitError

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
        self.url = url  # With its login, which is in no file and on no command line.

    @property
    def name(self) -> str:
        return without_password(self.url)

    async def fetch(self) -> None:
        if not self.exists:
            await self._create()
        os.utime(self.path)
        await asyncio.to_thread(self._drop_stale_locks)
        if (done := await self.fetch_refs("--prune", *ALL_REFS)).status:
            await asyncio.sleep(RETRY_SECONDS)  # The fetch of a worker that was killed may have held a lock.
            done = await self.fetch_refs("--prune", *ALL_REFS)
        if done.status:
            raise self._failure(done, f"The worker cannot fetch {self.name}.", _CHECK_ADDRESS)

    async def fetch_refs(self, *words: str) -> GitResult:
        return await self.call_remote(*FETCH, REMOTE, *words)

    async def call_remote(self, *words: str) -> GitResult:
        remote, ssh = (f"remote.{REMOTE}.url", address_of(self.url)), await self._ssh_variables()
        for settings, variables in logins(self.url):
            done = await self._run(words, b"", [remote, *settings], variables | ssh)
            if not done.status:
                break
        return done

    async def _ssh_variables(self) -> dict[str, str]:
        """Left to itself, ssh waits for ever on a silent server. Another program may not know its options."""
        if re.match(r"(?i)(https?|file|git)://|/", self.url) or "GIT_SSH" in os.environ:
            return {}
        command = os.environ.get("GIT_SSH_COMMAND") or (await self.run("config", "core.sshCommand")).text or "ssh"
        options = f"-o BatchMode=yes -o ConnectTimeout={SSH_SECONDS} -o ServerAliveInterval={SSH_SECONDS}"
        return {"GIT_SSH_COMMAND": f"{command} {options}"} if re.match(r"(\S*/)?ssh( |$)", command) else {}

    def _failure(self, done: GitResult, what: str, advice: str = "") -> GitError:
        is_stranger = "Host key verification failed" in done.stderr
        return super()._failure(done, what, _CHECK_HOST_KEY if is_stranger else advice)

    def _drop_stale_locks(self) -> None:
        """A git that was killed leaves them, and every fetch would fail from then on."""
        for lock in (*self.path.glob("*.lock"), *self.path.glob("refs/**/*.lock")):
            with suppress(OSError):
                if time.time() - lock.stat().st_mtime > STALE_LOCK_SECONDS:
                    lock.unlink()

    async def _create(self) -> None:
        make_private_folder(self.path.parent)
        await self.remove()  # What a kill or a full disk left of an earlier try.
        await self.git("init", "-q", "--bare", "--template=")
        await self.git("remote", "add", "--", "origin", self.name)
        self._keep_config()
