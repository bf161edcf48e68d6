"""A session's sandbox. It starts on first use, and its heavy modules are imported only then."""

import asyncio
import os
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from msgspec.structs import replace

from tianshu_tui.base.masking import Masker
from tianshu_tui.policy.boundary import Boundary
from tianshu_tui.workspace.sandbox import denials, environment
from tianshu_tui.workspace.sandbox.backend import NoSandbox
from tianshu_tui.workspace.sandbox.git_settings import protected_hooks
from tianshu_tui.workspace.sandbox.grants import Grants, is_dotenv

if TYPE_CHECKING:
    from tianshu_tui.workspace.sandbox.filesystem import SandboxFiles
    from tianshu_tui.workspace.sandbox.network import SandboxNetwork

_POLL_SECONDS = 0.25
_FIXTURE = re.compile(r"(?i)(\b|_)(test(s|data|ing)?|specs?|fixtures?|examples?)(\b|_)")


class _SandboxParts(NamedTuple):
    files: "SandboxFiles"
    network: "SandboxNetwork"


class Sandbox:
    def __init__(self, boundary: Callable[[], Boundary], grants: Grants, masker: Masker) -> None:
        self.grants = grants
        self.problem: NoSandbox | None = None
        self.on_problem: Callable[[], None] = lambda: None
        self.on_warning: Callable[[str], None] = lambda _: None
        self.uncovered: Callable[[], list[str]] = list  # No checkpoint could bring these back, so they are read-only.
        self._boundary = boundary
        self._masker = masker
        self._starting: asyncio.Task[None] | None = None
        self._polling: asyncio.Task[None] | None = None
        self._started: _SandboxParts | None = None
        self._running = 0
        self._closing = False
        self._masked: set[tuple[str, str]] = set()

    def warm_up(self) -> asyncio.Task[None]:
        self._starting = self._starting or asyncio.create_task(self._start())
        return self._starting

    async def works(self) -> bool:
        await asyncio.shield(self.warm_up())
        if self._started:
            try:
                await asyncio.to_thread(self._started.files.refresh, self._boundary())
                self._report(None)
            except NoSandbox as problem:
                self._report(problem)
        return self.problem is None

    @property
    def is_up(self) -> bool:
        return self._started is not None

    @property
    def name(self) -> str:
        return self._parts.files.backend.name

    @property
    def scripts(self) -> Path:
        """The folder for commands' script files. Each command sees only its own."""
        return self._parts.files.scripts

    @property
    def shows_secrets(self) -> bool:
        """Whether a search in the sandbox could read a secret file."""
        return bool(self._parts.files.scanner.committed)

    @property
    def hidden_dotenvs(self) -> list[str]:
        return [] if not self._started or self.grants.for_files().dotenv else self._dotenvs()

    def widened(self, boundary: Boundary, *, dotenv: bool) -> Boundary:
        """The boundary with the allowed folders and the read-only hooks, and with `dotenv` the `.env` files too."""
        grants = self.grants.for_files()
        secrets = tuple(map(Path, self._dotenvs())) if dotenv and grants.dotenv and self._started else ()
        hooks = protected_hooks(boundary, grants.git_settings)
        readable = (*boundary.readable, *grants.folders)
        return replace(boundary, readable=readable, granted_secrets=secrets, hook_folders=hooks)

    def private_places(self) -> list[str]:
        """The tools' files and folders in the home folder of which commands have a version of their own."""
        private_home = self._started.files.private_home if self._started else None
        return private_home.changed_places() if private_home else []

    def private_file(self, path: Path) -> Path | None:
        """Where a file that commands wrote to the home folder really is."""
        private_home = self._started.files.private_home if self._started else None
        return private_home.find(path) if private_home else None

    async def enter(
        self, cwd: Path, script: Path, variables: dict[str, str], *, read_only: bool = False
    ) -> tuple[list[str], dict[str, str]]:
        """Returns a command's argv prefix and environment. Call `leave` once all of its processes have ended.

        With `read_only`, the command cannot change the project, and has no network.
        """
        (files, network), boundary = self._parts, self._boundary()
        dotenv, alone = self.grants.for_files().dotenv, not self._running
        files.uncovered = self.uncovered()
        self._running += 1
        try:
            prefix, added = await asyncio.to_thread(
                files.confine, boundary, cwd, script, alone=alone, read_only=read_only
            )
            await network.update()
            if dotenv or files.scanner.in_git:
                await asyncio.to_thread(self._mask_dotenvs, granted=dotenv)
        except BaseException as error:
            self.leave()
            if isinstance(error, NoSandbox):
                await self._shut_down()
                self._report(error)
                raise OSError(f"there is no sandbox any more: {error}") from None
            raise
        for password in environment.registry_passwords(variables):
            self._masker.add("registry password", password)
        if not self._polling or self._polling.done():
            self._polling = asyncio.create_task(self._poll(files, network))
        variables = environment.sandboxed(variables, files.backend.temp, network.proxy_port)
        variables = environment.with_java_proxy(variables | added, network.proxy_port)
        if sys.platform == "linux":
            # The wrappers must not load a library that a command wrote. The last one is `env`, which sets these.
            prefix += [f"{name}={variables.pop(name)}" for name in list(variables) if name.startswith("LD_")]
        return prefix, variables

    def leave(self) -> None:
        self._running -= 1
        if self._started and self._running:
            self._started.files.clean_repositories()
        elif self._started:
            self._started.files.release()
        if not self._running:
            self.grants.cancel_questions()

    def explain(self, output: str, *, failed: bool) -> list[str]:
        """Notes for the model on what the sandbox kept from a command."""
        if not self._started:
            return []
        from tianshu_tui.workspace.sandbox.needs import met_hidden_folder

        refused, self.grants.refusals = self.grants.refusals, []
        hidden, copies = self._started.files.scanner.hidden, self._started.files.git_secrets.hidden
        layout, boundary = self._started.files.last_layout, self._boundary()
        outside = failed and met_hidden_folder(output, boundary, layout)
        notes = denials.explain(output, failed=failed, refused=refused, hidden=hidden, copies=copies, outside=outside)
        if note := denials.explain_uncovered(output, self._started.files.uncovered):
            notes = [note]
        private_home = self._started.files.private_home
        if names := private_home.take_new_files() if private_home else []:
            notes.append(f"The user cannot see ~/{', ~/'.join(names)}: that exists only in the sandbox.")
        return notes

    async def ask_about_needs(self, output: str, cwd: Path, *, failed: bool) -> list[str]:
        """Asks the user for what a command turned out to need, and returns notes for the model."""
        if not self._started:
            return []
        from tianshu_tui.workspace.sandbox.questions import ask_about_files, ask_about_setting

        boundary = self.widened(self._boundary(), dotenv=False)
        tries = await asyncio.to_thread(self._started.files.git_settings.take_tries, boundary.project)
        notes = await ask_about_files(self.grants, boundary, self.hidden_dotenvs, output, cwd)
        return notes + [await ask_about_setting(self.grants, boundary, each, failed=failed) for each in tries]

    async def aclose(self) -> None:
        self.on_problem, self._closing = lambda: None, True
        if self._started:
            self._started.files.scanner.cancelled = True
        if self._starting:
            await self._starting
        await self._shut_down()

    @property
    def _parts(self) -> _SandboxParts:
        if not self._started:
            raise OSError(f"there is no sandbox: {self.problem}")
        return self._started

    def _dotenvs(self) -> list[str]:
        project = tuple(f"{root}{os.sep}" for root in self._boundary().roots)
        return [path for path in self._parts.files.scanner.hidden if is_dotenv(path) and path.startswith(project)]

    def _mask_dotenvs(self, *, granted: bool) -> None:
        """Masks the values that commands can read: in granted files, and in git, which cannot hide what is packed."""
        from tianshu_tui.workspace.sandbox.dotenvs import encodings_of, logins_in, secrets_in

        found = [secret for path in self._dotenvs() if granted for secret in secrets_in(path)]
        in_git = self._parts.files.scanner.in_git
        found += [login for path in in_git if is_dotenv(path) for login in logins_in(path)]
        for name, value in set(found) - self._masked:
            self._masked.add((name, value))
            for form in (value, *encodings_of(value)):
                self._masker.add(name, form)

    def _exposed(self) -> list[str]:
        """The committed files that hold a real secret, as far as can be told: a login, or any key outside the tests."""
        from tianshu_tui.workspace.sandbox.dotenvs import holds_login

        names = {path: self._boundary().shown(Path(path)) for path in self._parts.files.scanner.committed}
        return [name for path, name in names.items() if not _FIXTURE.search(name) and holds_login(path)]

    async def _start(self) -> None:
        try:
            files, network = self._started = await asyncio.to_thread(self._build)
            await network.start(files.backend.new_socket)
            if not self._closing:
                await asyncio.to_thread(files.self_test, self._boundary())
            if not self._closing and files.scanner.committed and (exposed := await asyncio.to_thread(self._exposed)):
                self.on_warning(
                    f"Git holds {', '.join(exposed[:5])}, so the sandbox cannot hide it: a command can read it, and "
                    "send it to a registry or an allowed host. Replace its keys, and stop tracking it."
                )
        except (NoSandbox, OSError) as error:
            await self._shut_down()
            self._report(error if isinstance(error, NoSandbox) else NoSandbox("it could not start", f"{error}."))

    def _build(self) -> _SandboxParts:
        if sys.platform not in ("linux", "darwin"):
            raise NoSandbox("this system has none", "On Windows, run Tianshu in WSL 2.")
        from tianshu_tui.workspace.sandbox.filesystem import SandboxFiles
        from tianshu_tui.workspace.sandbox.network import SandboxNetwork

        network = SandboxNetwork(self.grants)
        return _SandboxParts(SandboxFiles(self._boundary(), network.is_open, self.grants.for_files), network)

    async def _poll(self, files: "SandboxFiles", network: "SandboxNetwork") -> None:
        while self._running:
            await asyncio.sleep(_POLL_SECONDS)
            files.clean_repositories()
            with suppress(OSError):
                await network.update()

    async def _shut_down(self) -> None:
        started, self._started = self._started, None
        self.grants.cancel_questions()
        if self._polling:
            self._polling.cancel()
        if started:
            await started.network.aclose()
            await asyncio.to_thread(started.files.close)

    def _report(self, problem: NoSandbox | None) -> None:
        changed, self.problem = str(problem) != str(self.problem), problem
        if changed:
            self.on_problem()
