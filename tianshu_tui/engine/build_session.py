"""Builds a session from its log, handing each feature the finished parts that it needs."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from tianshu_tui.agent.budget import Budget, Limit, TotalSpent
from tianshu_tui.agent.cache_monitor import CacheMonitor
from tianshu_tui.agent.cache_warmer import CacheWarmer
from tianshu_tui.agent.compactor import Compactor
from tianshu_tui.agent.gate import Gate
from tianshu_tui.agent.goals.supervisor import GoalSupervisor, GoalViews
from tianshu_tui.agent.journal import Journal, View
from tianshu_tui.agent.long_commands import LongCommands
from tianshu_tui.agent.mentions import Mentions
from tianshu_tui.agent.observers import Observers
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.agent.pipeline import Pipeline
from tianshu_tui.agent.requests import Requests
from tianshu_tui.agent.sandbox_follow_up import SandboxFollowUp
from tianshu_tui.agent.services import Services
from tianshu_tui.agent.session import ParentSession, Session
from tianshu_tui.agent.wakeups import Wakeups
from tianshu_tui.base.values import Value
from tianshu_tui.engine.options import Options
from tianshu_tui.engine.tools import build_toolbox, edits_with
from tianshu_tui.extensions.documents import Document
from tianshu_tui.extensions.mcp.configured import ConfiguredServers
from tianshu_tui.extensions.mcp.session_servers import SessionServers
from tianshu_tui.extensions.skills.catalog import SkillCatalog
from tianshu_tui.extensions.skills.loading import SessionSkills
from tianshu_tui.knowledge.code_knowledge import CodeKnowledge
from tianshu_tui.knowledge.memory.memory import Memory, is_enabled
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.instructions import Instructions
from tianshu_tui.prompt.notices import Notices, NoticeSource
from tianshu_tui.prompt.pinned_context import PinnedContext
from tianshu_tui.prompt.system import build_prefix
from tianshu_tui.protocol.entries import ModelChosen, Notice, Prefix
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.rewind.rewind_tool import AgreedRewind
from tianshu_tui.session.cache_log import CacheLog
from tianshu_tui.session.ledger import Ledger
from tianshu_tui.session.metadata import MetadataBuilder
from tianshu_tui.session.moving import save_marks, was_moved
from tianshu_tui.session.store import StoredSession, given_title
from tianshu_tui.subagents.definitions import SubagentNotices
from tianshu_tui.subagents.search_model import SearchModel
from tianshu_tui.workspace.files.known_files import Files

if TYPE_CHECKING:
    from tianshu_tui.extensions.hooks.loading import Hooks
    from tianshu_tui.extensions.mcp.tool_selector import McpToolSelector
    from tianshu_tui.subagents.runner import SubagentRunner


class SharedParts(Value):
    """What all of an engine's sessions share, its subagents' too."""

    options: Options
    total_spent: TotalSpent
    search_model: SearchModel
    skill_catalog: SkillCatalog
    code: CodeKnowledge
    mcp: ConfiguredServers
    hooks: "Hooks | None"


class EngineSession(Session):
    """A session, with the features that slash commands and panels work on."""

    skills: SessionSkills
    memory: Memory | None
    mcp_servers: SessionServers
    cache_log: CacheLog
    agreed_rewind: AgreedRewind
    subagents: "Callable[[], SubagentRunner]"  # Loaded at the first call.

    @property
    def mcp(self) -> "McpToolSelector | None":
        return self.mcp_servers.selector()


def build_session(
    shared: SharedParts,
    stored: StoredSession,
    services: Services,
    choice: ModelChosen,
    parent: ParentSession | None = None,
) -> EngineSession:
    """`choice` is the model for a session that has none yet. This blocks for as long as it takes to replay the log."""
    paths, settings, permissions, log = services.paths, services.settings, services.permissions, stored.log
    options, warn_once = shared.options, cache(services.warn)

    conversation, tally = Conversation(), MetadataBuilder(given_title(stored.extras))
    files = Files(paths, permissions.private_paths)
    pinned, goal_views = PinnedContext(files.label), GoalViews(settings.agent.checks)
    skills = SessionSkills(shared.skill_catalog, _skill_folder_opener(permissions), services.masker, services.emit)
    cache_log = CacheLog(stored.extras)
    cache_monitor = CacheMonitor(log, cache_log, services.models)
    # A cloned AGENTS.md must not pull a secret into the prompt, even in bypass.
    instructions = Instructions(paths, options.append_system_prompt, permissions.reads_freely, warn_once)
    ledger = Ledger(services.models.charge)
    views: Sequence[View] = (conversation, tally, files, pinned, instructions, cache_monitor, goal_views, skills)
    journal = Journal(log, views, ledger, services.emit, services.masker)

    checkpoints = (parent.make_checkpoints if parent else Checkpoints)(
        paths,
        log,
        journal.record,
        services.shell.jobs.running,
        settings.checkpoints.max_megabytes << 20,
        lambda: permissions.boundary.extra,
    )
    if permissions.sandbox and not parent:
        permissions.sandbox.uncovered = checkpoints.read_only_paths
    has_memory = not parent and is_enabled(settings)
    memory = Memory(log, files, permissions.reads_freely, services.masker, warn_once) if has_memory else None

    def freeze_prefix() -> Prefix:
        shell = services.shell.description
        tools = toolbox.specs(edits_with(requests.choice.model))
        return build_prefix(paths, shell, tools, skills.listing(), instructions.standing())

    if parent:
        budget, theirs = parent.make_budget(ledger), parent.session.requests
        cache_key, prefix = theirs.cache_key, theirs.prefix
    else:
        budget = Budget(_cost_limits(shared, services, ledger), ledger, services.dialogs, warn_once)
        cache_key, prefix = stored.id, freeze_prefix
    fallback = settings.provider.fallback
    keeps_warm, used_at = settings.cost.keep_warm and not parent, ledger.charges[-1].at if ledger.charges else math.inf
    warmer = CacheWarmer(journal, conversation, services.models, budget, cache_monitor, keeps_warm, used_at)
    requests = Requests(
        journal, conversation, services.models, budget, cache_monitor, warmer, cache_key, prefix, choice, fallback
    )
    goals = GoalSupervisor.create(goal_views, services, requests, checkpoints, options.max_turns)

    def definitions() -> Mapping[str, Document]:
        return shared.skill_catalog.agents

    subagent_notices = SubagentNotices(definitions, lambda: bool(shared.search_model.instead_of(requests.model)))
    sources: list[NoticeSource | None] = [skills] if parent else [skills, memory, subagent_notices]

    @cache
    def subagents() -> "SubagentRunner":
        from tianshu_tui.subagents.runner import SubagentRunner

        return SubagentRunner(session, partial(build_session, shared), definitions, shared.search_model)

    agreed_rewind = AgreedRewind()
    toolbox = build_toolbox(
        services,
        requests,
        files,
        goals,
        skills,
        memory,
        shared.code,
        agreed_rewind,
        subagents,
        is_subagent=bool(parent),
    )

    # Features are called in this order, so a hook can block a prompt before anything else acts on it.
    observers = Observers()
    skills.attach(observers)
    observers.after_call += [SandboxFollowUp(permissions, conversation).after_call, shared.code.after_call]
    if shared.hooks:
        from tianshu_tui.extensions.hooks.session_hooks import SessionHooks

        parent_log = parent.session.stored.log if parent else None
        SessionHooks(shared.hooks, services, journal, conversation, parent_log).attach(observers, toolbox)
    mcp_servers = SessionServers(shared.mcp, requests, toolbox)
    # A read-only subagent cannot call MCP tools, so it is not told of them.
    if not (parent and permissions.mode is Mode.PLAN):
        mcp_servers.attach(observers, is_subagent=bool(parent))
    goals.attach(observers)
    if not parent:
        observers.after_turn.append(lambda _: save_marks(paths.sessions, paths.launch))
    if was_moved(stored.extras):
        observers.prompt_checks.append(partial(_move_notice, paths.launch, conversation))

    def holds_turn() -> bool:
        return bool(parent) or not options.full_screen or goals.has_goal

    wakeups = Wakeups(journal, services.inbox, holds_turn, settings.agent.wait_seconds)
    wakeups.attach(observers)
    observers.after_call.append(LongCommands(services.shell, wakeups, goals.recorder.observe).after_call)
    if options.output_schema is not None and not parent:
        from tianshu_tui.agent.answer_schema import AnswerSchema

        AnswerSchema(options.output_schema).attach(observers, conversation)
    if memory:
        observers.after_turn.append(lambda since: None if permissions.mode is Mode.PLAN else memory.note_turn(since))
        journal.follow(memory)
    if not parent:
        journal.follow(shared.code)
        journal.follow(shared.total_spent)

    gate = Gate(toolbox, permissions, observers)
    session: EngineSession = EngineSession(
        requests=requests,
        compactor=Compactor(settings.compact, requests, pinned, observers, stored.artifacts),
        pipeline=Pipeline(gate, observers, journal, stored.artifacts, checkpoints),
        notices=Notices(
            paths,
            instructions,
            services.shell,
            lambda: permissions.mode_and_focus,
            sources,
            not parent,
            options.attended,
        ),
        mentions=Mentions(files, gate, journal, stored.artifacts),
        observers=observers,
        max_steps=options.max_turns or settings.agent.max_turns,
        services=services,
        stored=stored,
        journal=journal,
        conversation=conversation,
        tally=tally,
        ledger=ledger,
        files=files,
        checkpoints=checkpoints,
        goals=goals,
        wakeups=wakeups,
        skills=skills,
        memory=memory,
        mcp_servers=mcp_servers,
        cache_log=cache_log,
        agreed_rewind=agreed_rewind,
        subagents=subagents,
    )
    return session


async def _move_notice(launch: Path, conversation: Conversation, *_: object) -> list[Notice]:
    """The frozen prefix and the history still name the old folder."""
    notice = Notice("moved", f"The project has moved. Paths are now relative to {launch}")
    return [] if conversation.sent_notices.get(notice.topic) == notice.text else [notice]


def _cost_limits(shared: SharedParts, services: Services, ledger: Ledger) -> list[Limit]:
    limits = []
    if (flag := shared.options.max_cost) is not None:
        limits.append(Limit("--max-cost", flag, lambda: shared.total_spent.usd))
    if (setting := services.settings.cost.max_session_usd) is not None:
        limits.append(Limit("cost.maxSessionUsd", setting, lambda: ledger.usage.cost_usd))
    return limits


def _skill_folder_opener(permissions: Permissions) -> Callable[[set[Path]], None]:
    """Returns a function that lets the model read exactly the given skill folders, beside what it could read."""
    opened: set[Path] = set()

    def let_read(folders: set[Path]) -> None:
        nonlocal opened
        boundary = permissions.boundary
        others = [folder for folder in boundary.readable if folder not in opened]
        opened = folders
        if (readable := (*others, *sorted(opened))) != boundary.readable:
            permissions.boundary = replace(boundary, readable=readable)

    return let_read
