"""Works out what an import would add to our files, and saves it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from tianshu_tui.base.parsing import parse
from tianshu_tui.config.hooks import HookGroup
from tianshu_tui.config.jsonfile import editing_json, lock_path, read_json
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.section import validated
from tianshu_tui.config.settings import Settings
from tianshu_tui.extensions.importing import claude, codex, opencode
from tianshu_tui.extensions.importing.collected import RULE_KINDS, AgentSetup, RuleKind, rule_subject
from tianshu_tui.extensions.mcp.config import KEY, add_server, user_file
from tianshu_tui.policy.mcp import server_name
from tianshu_tui.policy.rules import MCP, Rule
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import TianshuError

AGENTS = {"claude": claude.read, "codex": codex.read, "opencode": opencode.read}


@dataclass(slots=True)
class Additions:
    """What an import adds to the user's files, or to the project's."""

    config: Path
    mcp: Path
    servers: dict[str, Json] = field(default_factory=dict)
    hooks: list[tuple[str, Json]] = field(default_factory=list)
    rules: list[tuple[RuleKind, Rule]] = field(default_factory=list)
    lines: dict[Path, list[str]] = field(default_factory=dict)

    def add_servers(self, setup: AgentSetup) -> None:
        if not isinstance(saved := read_json(self.mcp).get(KEY) or {}, dict):
            raise TianshuError(f'Nothing was imported. Mend "{KEY}" in {self.mcp} first.')
        present = {server_name(name): entry for name, entry in (saved | self.servers).items()}
        for name, (entry, todos) in setup.servers.items():
            if server_name(name) not in present:
                self.servers[name] = present[server_name(name)] = entry
                state = " (disabled)" if entry.get("disabled") else ""
                self._describe(self.mcp, setup, f"server {name}{state}: {_target(entry)}", todos)
            elif _target(present[server_name(name)]) != _target(entry):
                setup.leave_out(f"server {name}", "another server has that name", f"{MCP}{server_name(name)}")

    def add_hooks_and_rules(self, setup: AgentSetup, gaps: list[str]) -> None:
        settings = validated(Settings, read_json(self.config), self.config)
        groups = [*settings.hooks.groups, *((event, parse(HookGroup, group)) for event, group in self.hooks)]
        hooks = {(event, group.matcher, hook.command) for event, group in groups for hook in group.hooks}
        for event, group in setup.hooks:
            if (key := (event, group["matcher"], group["hooks"][0]["command"])) not in hooks:
                hooks.add(key)
                self.hooks.append((event, group))
                self._describe(self.config, setup, f"{event} hook{key[1] and f' on {key[1]}'}: {key[2]}")
        rules = {*self.rules, *((k, Rule.parse(text)) for k in RULE_KINDS for text in getattr(settings.permissions, k))}
        for kind, rule in dict.fromkeys(setup.rules):
            subject = rule_subject(rule.tool, rule.pattern)
            if (kind, rule) in rules:
                continue
            if kind == "allow" and any(subject.startswith(gap) or gap.startswith(subject) for gap in gaps):
                setup.leave_out(f"allow {rule}", "something that limited it was left out")
            else:
                self.rules.append((kind, rule))
                self._describe(self.config, setup, f"{kind} {rule}")

    def save(self, paths: Paths) -> None:
        """Rules and hooks are saved first, so that a failure leaves no server without its restrictions."""
        if self.hooks or self.rules:
            with editing_json(self.config) as data:
                for event, group in self.hooks:
                    data.setdefault("hooks", {}).setdefault(event, []).append(group)
                for kind, rule in self.rules:
                    data.setdefault("permissions", {}).setdefault(kind, []).append(str(rule))
        for name, entry in self.servers.items():
            add_server(paths, name, entry, self.mcp)

    def _describe(self, file: Path, setup: AgentSetup, line: str, todos: list[str] | None = None) -> None:
        self.lines.setdefault(file, []).extend([f"{line}  [{setup.agent}]", *(f"  {todo}" for todo in todos or ())])


@dataclass(slots=True)
class ImportPlan:
    user: Additions
    project: Additions
    left_out: dict[str, list[str]] = field(default_factory=dict)  # The keys are the agents' names.

    @property
    def is_empty(self) -> bool:
        return not (self.user.lines or self.project.lines)

    def save(self, paths: Paths) -> None:
        self.user.save(paths)
        self.project.save(paths)
        for file in self.project.lines:
            lock_path(file).unlink(missing_ok=True)  # It would be committed with the project.

    def sections(self) -> Iterator[tuple[str, list[str]]]:
        for file, lines in (self.user.lines | self.project.lines).items():
            yield f"Add to {file}:", lines
        for agent, lines in self.left_out.items():
            if lines:
                yield f"Left out from {agent}:", lines


def plan_import(paths: Paths, agents: list[str]) -> ImportPlan:
    """A project's settings go to the project's files, where they still need the user's trust."""
    folder = paths.project_config.parent
    user = Additions(paths.user_config, user_file(paths))
    plan = ImportPlan(user, Additions(paths.project_config, folder / "mcp.json"))
    is_home = paths.project == Path.home().resolve() or folder == paths.home
    for agent in agents:
        scopes = [(plan.user, AGENTS[agent](None))]
        if not is_home:
            scopes.append((plan.project, AGENTS[agent](paths.project)))
        for additions, setup in scopes:
            additions.add_servers(setup)
        gaps = [gap for _, setup in scopes for gap in setup.gaps]
        for additions, setup in scopes:
            additions.add_hooks_and_rules(setup, gaps)
        plan.left_out[scopes[0][1].agent] = list(dict.fromkeys(line for _, setup in scopes for line in setup.left_out))
    for file in plan.project.lines:
        if file.resolve() != file:  # It could lead to the user's own settings, which need no trust.
            raise TianshuError(f"{file} is reached through a link, so nothing was imported. Remove the link.")
    return plan


def _target(entry: object) -> str:
    given = entry if isinstance(entry, dict) else {}
    return str(given.get("url") or " ".join(map(str, [given.get("command"), *(given.get("args") or ())])))
