"""How each agent is installed, pointed at the scripted model and called."""

from __future__ import annotations

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

from billing import Call

PEERS = Path(os.environ.get("YARDSTICK_PEERS", Path.home() / ".cache/yardstick"))
SMALL_MODEL = "small"
WINDOW = 1_000_000


def put(path: Path, content: str | dict[str, object]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


class Agent:
    name: str
    program: str
    npm_package = ""

    def install(self) -> None:
        if self.npm_package and not Path(self.program).exists():
            subprocess.run(["npm", "install", "--prefix", PEERS / self.name, self.npm_package], check=True)

    def configure(self, home: Path, project: Path, url: str) -> dict[str, str]:
        """Write the config under home; return extra environment variables."""
        raise NotImplementedError

    def interactive(self, resume: bool) -> list[str]:
        raise NotImplementedError

    def headless(self, prompt: str, resume: bool) -> list[str]:
        raise NotImplementedError

    def read(self, path: Path) -> Call:
        raise NotImplementedError

    def shell(self, command: str) -> Call:
        return "bash", {"command": command}


class Tianshu(Agent):
    name = "tianshu"
    program = os.environ.get("TIANSHU") or shutil.which("tianshu") or "tianshu"

    def configure(self, home: Path, project: Path, url: str) -> dict[str, str]:
        provider = {"baseUrl": url, "protocol": "openai", "apiKeyEnv": "SCRIPTED_KEY", "smallModel": SMALL_MODEL,
                    "models": [{"id": "scripted", "contextWindow": WINDOW, "maxTokens": 64000}]}  # fmt: skip
        put(home / ".tianshu/config.json", {"provider": {"default": "scripted", "providers": {"scripted": provider}}})
        return {}

    def interactive(self, resume: bool) -> list[str]:
        return [self.program, "--bypass", "--continue" if resume else "--new"]

    def headless(self, prompt: str, resume: bool) -> list[str]:
        return [*self.interactive(resume), "-p", prompt]

    def read(self, path: Path) -> Call:
        return "read_file", {"path": str(path)}


class Codex(Agent):
    name, npm_package = "codex", "@openai/codex@0.177.4"
    program = str(PEERS / "codex/node_modules/.bin/codex")

    def configure(self, home: Path, project: Path, url: str) -> dict[str, str]:
        put(home / ".codex/config.toml", f"""
model = "scripted"
model_provider = "scripted"
model_context_window = {WINDOW}
approval_policy = "never"
sandbox_mode = "danger-full-access"
check_for_update_on_startup = false
analytics.enabled = false
features.plugins = false
projects."{project}".trust_level = "trusted"
model_providers.scripted = {{ name = "scripted", base_url = "{url}", env_key = "SCRIPTED_KEY", wire_api = "responses" }}
""")  # fmt: skip
        return {}

    def interactive(self, resume: bool) -> list[str]:
        return [self.program, *["resume", "--last", "--include-non-interactive"] * resume, "--no-daemon"]

    def headless(self, prompt: str, resume: bool) -> list[str]:
        return [self.program, "exec", *["resume", "--last"] * resume, prompt]

    def read(self, path: Path) -> Call:
        return self.shell(f"cat {shlex.quote(str(path))}")

    def shell(self, command: str) -> Call:
        return "exec_command", {"cmd": command, "login": False, "yield_time_ms": 30000}


class Opencode(Agent):
    name, npm_package = "opencode", "@opencode/cli@2.2.5"
    program = str(PEERS / "opencode/node_modules/.bin/opencode")

    def configure(self, home: Path, project: Path, url: str) -> dict[str, str]:
        provider = {"npm": "@ai-sdk/openai-compatible", "options": {"baseURL": url, "apiKey": "key"},
                    "models": {"scripted": {"limit": {"context": WINDOW, "output": 32000}}}}  # fmt: skip
        put(home / ".config/opencode/opencode.json", {
            "model": "scripted/scripted", "provider": {"scripted": provider},
            "permission": "allow", "autoupdate": False, "share": "disabled"})  # fmt: skip
        switches = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")
        return {"npm_config_offline": "true", **{f"OPENCODE_DISABLE_{name}": "1" for name in switches}}

    def interactive(self, resume: bool) -> list[str]:
        return [self.program, "--standalone", "--auto", *["--continue"] * resume]

    def headless(self, prompt: str, resume: bool) -> list[str]:
        return [self.program, "run", "--standalone", "--auto", *["--continue"] * resume, prompt]

    def read(self, path: Path) -> Call:
        return "read", {"path": str(path)}

    def shell(self, command: str) -> Call:
        return "shell", {"command": command}


class Pi(Agent):
    name, npm_package = "pi", "@earendil-works/pi-coding-agent@1.11.0"
    program = str(PEERS / "pi/node_modules/.bin/pi")
    node = PEERS / "node/bin/node"

    def install(self) -> None:
        if not self.node.exists():
            subprocess.run(
                ["micromamba", "create", "-qy", "-p", PEERS / "node", "-c", "conda-forge", "nodejs=22"], check=True
            )
        super().install()

    def configure(self, home: Path, project: Path, url: str) -> dict[str, str]:
        provider = {"baseUrl": url, "api": "openai-completions", "apiKey": "SCRIPTED_KEY",
                    "models": [{"id": "scripted", "contextWindow": WINDOW}]}  # fmt: skip
        put(home / ".pi/agent/models.json", {"providers": {"scripted": provider}})
        return {"PI_OFFLINE": "1", "PI_TELEMETRY": "0"}

    def interactive(self, resume: bool) -> list[str]:
        return [str(self.node), self.program, "--provider", "scripted", "--model", "scripted", *["--continue"] * resume]

    def headless(self, prompt: str, resume: bool) -> list[str]:
        return [*self.interactive(resume), "-p", prompt]

    def read(self, path: Path) -> Call:
        return "read", {"path": str(path)}


class Reasonix(Agent):
    name, npm_package = "reasonix", "reasonix@1.38.11"
    program = str(PEERS / "reasonix/node_modules/.bin/reasonix")

    def configure(self, home: Path, project: Path, url: str) -> dict[str, str]:
        put(home / ".reasonix/.env", "SCRIPTED_KEY=key\n")
        put(home / ".reasonix/config.toml", f"""
default_model = "scripted"
telemetry.cli_metrics = "off"
[[providers]]
name = "scripted"
kind = "openai"
base_url = "{url}"
model = "scripted"
api_key_env = "SCRIPTED_KEY"
context_window = {WINDOW}
""")  # fmt: skip
        return {}

    def interactive(self, resume: bool) -> list[str]:
        return [self.program, "--permission-mode", "danger-full-access", *["--continue"] * resume]

    def headless(self, prompt: str, resume: bool) -> list[str]:
        return [self.program, "run", *self.interactive(resume)[1:], prompt]

    def read(self, path: Path) -> Call:
        return "read_file", {"path": str(path)}


class Vibe(Agent):
    name = "vibe"
    program = str(PEERS / "vibe/bin/vibe")

    def install(self) -> None:
        if not Path(self.program).exists():
            python = next(Path.home().glob(".pyenv/versions/3.12*/bin/python"), "3.12")
            subprocess.run(["uv", "venv", "--no-python-downloads", "--python", python, PEERS / "vibe"], check=True)
            subprocess.run(["uv", "pip", "install", "--compile-bytecode", "--python",
                            PEERS / "vibe/bin/python", "mistral-vibe==3.2.10"], check=True)  # fmt: skip

    def configure(self, home: Path, project: Path, url: str) -> dict[str, str]:
        put(home / ".vibe/config.toml", f"""
active_model = "scripted"
enable_telemetry = false
enable_update_checks = false
enable_auto_update = false
providers = [{{ name = "scripted", api_base = "{url}", api_key_env_var = "SCRIPTED_KEY" }}]
models = [{{ name = "scripted", provider = "scripted", alias = "scripted", auto_compact_threshold = {WINDOW} }}]
""")  # fmt: skip
        return {}

    def interactive(self, resume: bool) -> list[str]:
        return [self.program, "--trust", "--auto-approve", *["--continue"] * resume]

    def headless(self, prompt: str, resume: bool) -> list[str]:
        return [*self.interactive(resume), "-p", prompt]

    def read(self, path: Path) -> Call:
        return "read_file", {"path": str(path)}


AGENTS = {agent.name: agent for agent in (Tianshu(), Codex(), Opencode(), Pi(), Reasonix(), Vibe())}
