"""Checks the MCP client against the protocol's own conformance suite and its reference servers.

Run it with the project's Python, and Node 22 or later on the PATH. Arguments pick scenarios. It installs the
packages into a temporary folder, unless MCP_NODE_MODULES names a node_modules folder that holds them.
"""

import asyncio
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = ("conformance@0.1.16", "server-everything@2026.8.31", "server-filesystem@2026.8.31")
# It starts from a sign-in at a company's identity provider, and Tianshu has no such sign-in.
EXPECTED_FAILURES = {"auth/cross-app-access-complete-flow"}


def main(wanted: list[str]) -> int:
    with tempfile.TemporaryDirectory() as scratch:
        modules = Path(os.environ.get("MCP_NODE_MODULES") or _install(scratch))
        suite = [shutil.which("conformance", path=modules / ".bin") or "conformance"]
        listed = subprocess.run([*suite, "list", "--client"], capture_output=True, text=True, check=True).stdout
        client = shlex.join([sys.executable, __file__, "--client"])
        unexpected = 0
        for scenario in wanted or re.findall(r"^\s+- (\S+)", listed, re.MULTILINE):
            command = [*suite, "client", "--command", client, "--scenario", scenario, "--timeout", "120000"]
            run = subprocess.run(command, cwd=scratch, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
            passed = run.returncode == 0
            print("passed" if passed else "FAILED", scenario, *re.findall(r"Passed: (.*)", run.stdout), flush=True)
            if passed == (scenario in EXPECTED_FAILURES):
                unexpected += 1
                print(run.stdout)
        if not wanted:
            tests = [sys.executable, "-m", "pytest", "-q", "tests/extensions/mcp/reference_servers.py"]
            unexpected += subprocess.call(tests, cwd=ROOT, env={**os.environ, "MCP_NODE_MODULES": str(modules)})
    return int(unexpected > 0)


def _install(folder: str) -> Path:
    packages = [f"@modelcontextprotocol/{package}" for package in PACKAGES]
    subprocess.run([shutil.which("npm") or "npm", "install", "--silent", "--prefix", folder, *packages], check=True)
    return Path(folder, "node_modules")


class _DefaultAsker:
    """Answers each question with its default, or else its first choice."""

    async def ask(self, question, choices=(), *, default="", typed="never"):
        return default or choices[0]


def _open_url(address: str) -> None:
    import httpx

    options = {"follow_redirects": True, "trust_env": False}
    threading.Thread(target=httpx.get, args=(address,), kwargs=options, daemon=True).start()


def _oauth_settings() -> dict[str, str]:
    """The OAuth client that the scenario has registered, as a user would write it into mcp.json."""
    context = json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}"))
    keys = {"client_id": "clientId", "client_secret": "clientSecret", "private_key_pem": "privateKey"}
    settings = {ours: context[theirs] for theirs, ours in keys.items() if theirs in context}
    scenario = os.environ["MCP_CONFORMANCE_SCENARIO"]
    if "client-credentials" in scenario:
        settings["grant"] = "client_credentials"
    if "cimd" in scenario:
        settings["clientMetadataUrl"] = "https://conformance-test.local/client-metadata.json"
    return settings


async def run_client(url: str, home: Path) -> None:
    """Adds the server, connects, and calls each of its tools."""
    from tianshu_tui.base.masking import Masker
    from tianshu_tui.config.credentials import Credentials
    from tianshu_tui.config.paths import Paths
    from tianshu_tui.extensions.mcp.config import add_server, load_definitions
    from tianshu_tui.extensions.mcp.context import McpContext
    from tianshu_tui.extensions.mcp.errors import ServerError
    from tianshu_tui.extensions.mcp.server import McpServer

    os.environ["PYTHON_KEYRING_BACKEND"] = "keyring.backends.fail.Keyring"
    paths = Paths.around(home, home)
    add_server(paths, "suite", {"type": "http", "url": url, "oauth": _oauth_settings()})
    context = McpContext(paths, Credentials(home), Masker(), (), _DefaultAsker(), print, _open_url)
    server = McpServer(load_definitions(paths).servers["suite"], context)
    try:
        for tool in (await server.request(lambda client, _: client.list_tools()))["tools"]:
            arguments = dict.fromkeys(tool["inputSchema"].get("required", ()), 1)
            print(await server.request(lambda client, _, name=tool["name"], a=arguments: client.call_tool(name, a)))
    except ServerError as error:
        print(error)  # Some scenarios want the client to give up.
    finally:
        await server.stop()


if __name__ == "__main__":
    if sys.argv[1:2] != ["--client"]:
        sys.exit(main(sys.argv[1:]))
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(run_client(sys.argv[2], Path(folder)))
