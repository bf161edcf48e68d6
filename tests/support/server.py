"""A real `tianshu serve`, and a real PostgreSQL, each on loopback."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import httpx

from tests.support.programs import require
from tests.support.waiting import until


class Server:
    """One replica, with a home of its own. Those that share a `database` share everything."""

    def __init__(self, home, database=None, port=0):
        self.home = home
        self.database_url = database or f"sqlite:///{home / 'server.db'}"
        self.log = home / f"serve-{uuid.uuid4().hex}.log"
        command = [sys.executable, "-m", "tianshu_tui", "serve", "--port", str(port)]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *(["--database", database] if database else [])],
                cwd=home,
                env={"TIANSHU_SERVER_SECRET": "s" * 32, **os.environ, "TIANSHU_HOME": str(home)},
                stdout=log,
                stderr=log,
            )
        self._database = None

    @property
    def url(self):
        """Waits until it listens."""
        until(lambda: "Listening on" in self.log.read_text() or self.process.poll() is not None, "the server")
        assert "Listening on " in self.log.read_text(), self.log.read_text()
        return self.log.read_text().partition("Listening on ")[2].split()[0]

    @property
    def database(self):
        from tianshu_tui.server.database import Database

        self._database = self._database or Database(self.database_url, self.home)
        return self._database

    def add_user(self, name, usd=100):
        """Returns a token. Quicker than three `admin` commands."""
        from tianshu_tui.server import accounts, ledger, tokens

        account = self.database.transact(accounts.add, name)
        self.database.transact(ledger.credit, account.id, ledger.to_nanodollars(usd))
        return self.database.transact(tokens.issue, "access", account.id, None)

    def client(self, token=None):
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, trust_env=False, timeout=60, verify=False)

    def kill(self):
        self.process.kill()
        self.process.wait()
        if self._database:
            self._database.engine.dispose()


class Postgres:
    def __init__(self):
        debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
        self._programs = (debian[-1] if debian else Path(require("initdb"))).parent
        self._user = "postgres" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder = Path(tempfile.mkdtemp(prefix="tianshu-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        port = free_port()
        self._url = f"postgresql://test@127.0.0.1:{port}"
        options = f"-p {port} -h 127.0.0.1 -k {self._folder} -F"
        self._run("initdb", "-D", "data", "-U", "test", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync")
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-w", "-o", options)

    def new_database(self):
        name = f"t{uuid.uuid4().hex}"
        self._run("psql", "-X", f"{self._url}/postgres", "-c", f"CREATE DATABASE {name}")
        return f"{self._url}/{name}"

    def drop(self, url):
        self._run("psql", "-X", f"{self._url}/postgres", "-c", f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    def dump(self, url):
        return self._run("pg_dump", url)

    def close(self):
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")
        shutil.rmtree(self._folder)

    def _run(self, program, *arguments):
        how = {"cwd": self._folder, "user": self._user, "env": {"LC_ALL": "C"}, "capture_output": True, "text": True}
        done = subprocess.run([self._programs / program, *arguments], **how)
        assert done.returncode == 0, done.stderr
        return done.stdout


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
