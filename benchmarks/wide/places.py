"""Where rows run. What would change the other rows' times has a home folder of its own, made on first use."""

import json
import os
import shutil
import subprocess
import zipfile
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import tianshu_tui
from benchmarks.wide.world import MCP_SERVERS, TIANSHU, World, write
from tests.support.issuer import Issuer
from tests.support.mcp_servers import Hosted, on_stdio, write_servers
from tests.support.programs import git
from tests.support.worker import Origin, TaskOwner, Worker
from tianshu_tui.protocol.previews import KEY_VARIABLE, SOCKET_VARIABLE
from tianshu_tui.server import accounts

EMBEDDED_FILES = 100  # The world's project would take minutes, and at ten times its size is past the limit.
IGNORED_FILES, IGNORED_MEGABYTES = 1000, 20
TOOLS = Path(__file__).parents[2] / ".ci/tools"
NODE = Path(shutil.which("node") or "/usr/bin/node")


class Place(NamedTuple):
    folder: Path
    variables: dict
    flags: tuple = ("--new",)  # For the app.
    user: str = ""  # On the server.


class Places(World):
    @property
    def usual(self):
        return Place(self.project, {})

    @property
    def long_session(self):
        return Place(self.project, {}, ("--resume", self.session))

    @property
    def signed_in(self):
        return Place(self.project, {"TIANSHU_URL": self.server.url, "TIANSHU_TOKEN": self.owner.token}, user="ada")

    @cached_property
    def with_language_server(self):
        path = f"{os.environ['PATH']}:{TOOLS / 'node_modules/.bin'}:{NODE.parent}"
        return Place(self.project, self._home("lsp", lsp={"start": "always", "waitSeconds": 50}) | {"PATH": path})

    @cached_property
    def with_embeddings(self):
        variables, project = self._home("embeddings"), self.root / "smaller"
        (self.root / "embeddings/models").symlink_to(TOOLS / "models")
        texts = {f"src/part{n}.py": self.source(8) for n in range(EMBEDDED_FILES * self.scale)}
        write(project, texts | {"small.py": "# needle\n"})
        return Place(project, variables)

    @cached_property
    def with_ignored_files(self):
        project = self.root / "ignoring"
        texts = {f"data/{n // 100}/{n}.txt": self.source(8) for n in range(IGNORED_FILES * self.scale)}
        write(project, texts | {".gitignore": "data/\n", "small.py": self.source(8)})
        (project / "data/weights.bin").write_bytes(self._random.randbytes(2**20) * IGNORED_MEGABYTES * self.scale)
        for arguments in ("init", "-qb", "main"), ("add", "."), ("commit", "-qm", "Start"):
            git(project, *arguments)
        git(project, "config", "user.name", "Ada")
        git(project, "config", "user.email", "ada@example.com")
        return Place(project, self._home("ignored"))

    @cached_property
    def with_stdio_servers(self):
        variables = self._home("stdio")
        write_servers(self.root / "stdio/mcp.json", **{f"lab{n}": on_stdio() for n in range(MCP_SERVERS * self.scale)})
        subprocess.run([TIANSHU, "mcp", "test"], cwd=self.project, env=os.environ | variables, capture_output=True)
        return Place(self.project, variables)

    @cached_property
    def with_login(self):
        """curl plays the browser."""
        variables = self._home("login") | {"DISPLAY": "none", "BROWSER": "curl --silent --location %s"}
        self.callback((hosted := Hosted(Issuer().app)).close)
        write_servers(self.root / "login/mcp.json", vault={"url": hosted.url})
        return Place(self.project, variables)

    @cached_property
    def never_started(self):
        """For servers that are not ours, which nothing may connect to."""
        return Place(self.project, self._home("presets"))

    @cached_property
    def as_service(self):
        token = self._new_owner("edsger").worker_token()
        return Place(
            self.project, self._home("service") | {"TIANSHU_URL": self.server.url, "TIANSHU_WORKER_TOKEN": token}
        )

    @property
    def connection(self):
        return json.dumps({"url": self.server.url, "token": self.as_service.variables["TIANSHU_WORKER_TOKEN"]})

    @cached_property
    def open_task(self):
        """On a real worker."""
        owner, origin = self._new_owner("grace"), Origin(self.root)
        origin.has_scripts(setup=f"printenv {SOCKET_VARIABLE} {KEY_VARIABLE} > variables")
        self.callback(Worker(self.root / "box", self.server.url, owner.worker_token()).start().stop)
        return owner.waits(owner.adds("Look", origin.url))

    @cached_property
    def in_task(self):
        (file,) = self.root.glob(f"box/worktrees/tasks/{self.open_task.id}-*/variables")
        variables = dict(zip((SOCKET_VARIABLE, KEY_VARIABLE), file.read_text().splitlines(), strict=True))
        return Place(file.parent, variables, user="grace")

    @property
    def invitation(self):
        transact = self.server.database.transact
        return transact(accounts.invite, transact(accounts.add, "alan"))

    @property
    def wheel(self):
        """This checkout's files, packed here because a build would need a package index."""
        package, version = Path(tianshu_tui.__file__).parent, tianshu_tui.__version__
        with zipfile.ZipFile(self.root / "tianshu.whl", "w", zipfile.ZIP_DEFLATED) as wheel:
            wheel.writestr(f"tianshu_tui-{version}.dist-info/METADATA", f"Version: {version}\n")
            for file in package.rglob("*.py"):
                wheel.write(file, file.relative_to(package.parent))
        return wheel.filename

    def _new_owner(self, name):
        """Whose workers take none of the tasks that other rows leave waiting."""
        return TaskOwner(self.owner.server, self.server.add_user(name))

    def _home(self, name, **settings):
        write(self.root / name, {"config.json": json.dumps(self.config | settings)})
        return {"TIANSHU_HOME": str(self.root / name)}
