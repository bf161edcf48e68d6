"""An open session: its log, the views folded from it, and the parts that work on them."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING

from msgspec import Struct

from tianshu_tui.agent.budget import Budget, Limit
from tianshu_tui.agent.cache_watch import CacheWatch
from tianshu_tui.agent.compactor import Compactor
from tianshu_tui.agent.course import CourseView
from tianshu_tui.agent.host import LocalHost, Surroundings
from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.journal import Journal, View
from tianshu_tui.agent.mentions import Mentions
from tianshu_tui.agent.observers import PromptCheck, StopCheck
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.agent.pipeline import Pipeline
from tianshu_tui.agent.requests import Requests
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import Config, Settings
from tianshu_tui.engine.code_knowledge import CodeKnowledge
from tianshu_tui.engine.course import course_of
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.memory import memory_from, memory_tools
from tianshu_tui.engine.options import Options
from tianshu_tui.engine.skills import skills_from
from tianshu_tui.engine.tools import build_toolbox
from tianshu_tui.engine.web import web_tools
from tianshu_tui.extensions.shelf import Shelf
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.instructions import Instructions
from tianshu_tui.prompt.keepsakes import Keepsakes
from tianshu_tui.prompt.notices import Notices
from tianshu_tui.prompt.system import freeze
from tianshu_tui.protocol.entries import ModelChosen, Prefix, TurnEnded
from tianshu_tui.protocol.events import Announced, Emit
from tianshu_tui.protocol.masking import Masker
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.providers.models import Models
from tianshu_tui.session.cache_log import CacheLog
from tianshu_tui.session.ledger import Ledger
from tianshu_tui.session.store import StoredSession
from tianshu_tui.session.tally import Tally
from tianshu_tui.tools.rewind import AgreedRewind
from tianshu_tui.workspace.checkpoints.tracker import Checkpoints
from tianshu_tui.workspace.files import Files
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.shell import Shell

if TYPE_CHECKING:
    from tianshu_tui.engine.crew import Crew
    from tianshu_tui.engine.hooks import Hooks
    from tianshu_tui.extensions.mcp.offer import Offer
    from tianshu_tui.extensions.mcp.servers import Servers


class Services(Struct):
    """What lasts for as long as the engine runs, whichever session is open."""

    options: Options
    paths: Paths
    config: Config
    emit: Emit
    dialogs: Dialogs
    inbox: Inbox
    models: Models
    permissions: Permissions
    shell: Shell
    masker: Masker
    sandbox: Sandbox
    shelf: Shelf
    code: CodeKnowledge
    mcp: "Servers | None" = None
    hooks: "Hooks | None" = None
    spent_usd: float = 0.0  # Since the engine started, in all of its sessions.

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def warn(self, text: str) -> None:
        self.emit(Announced(text, "warning"))


class Session:
    def __init__(
        self,
        stored: StoredSession,
        services: Services,
        choice: ModelChosen,
        parent: "Session | None" = None,
        checkpoints: Callable[..., Checkpoints] = Checkpoints,
    ) -> None:
        """`choice` is the model for a session that has none yet. A subagent has its `parent`'s budget and prefix."""
        self.stored = stored
        self._services = services
        paths, options, settings, models = services.paths, services.options, services.settings, services.models
        warn_once = cache(services.warn)

        self.conversation = Conversation()
        self.tally = Tally()
        self.files = Files(paths)
        self.keepsakes = Keepsakes(self.files.label)
        # A cloned AGENTS.md must not pull a secret into the prompt, even in bypass.
        may_import = services.permissions.reads_freely
        self._instructions = Instructions(paths, options.append_system_prompt, may_import, warn_once)
        self.cache_log = CacheLog(stored.extras)
        cache_watch = CacheWatch(stored.log, self.cache_log, models)
        self.skills = skills_from(services.shelf, services.permissions, services.masker, services.emit)
        self.memory = None if parent else memory_from(services, stored.log, self.files)
        views: list[View] = [self.conversation, self.tally, self.files, self.keepsakes, self._instructions, cache_watch]
        views.append(course_view := CourseView(settings.agent.checks))
        self.ledger = Ledger(models.charge)
        self.journal = Journal(stored.log, [*views, self.skills], self.ledger, services.emit, services.masker)

        if parent:
            budget, prefix, cache_key = parent.requests.budget, parent.requests.prefix, parent.requests.cache_key
        else:
            budget = Budget(self._limits(), self.ledger, services.dialogs, warn_once)
            prefix, cache_key = self._freeze, stored.id
        self.requests: Requests = Requests(
            self.journal,
            self.conversation,
            models,
            budget,
            cache_watch,
            cache_key,
            prefix,
            choice,
            settings.provider.fallback,
        )
        self.compactor = Compactor(settings.compact, self.requests, self.keepsakes)
        web = web_tools(settings.web, services.permissions, models, lambda: self.requests.model)
        room = settings.checkpoints.max_megabytes << 20
        self.checkpoints = checkpoints(
            paths,
            stored.log,
            self.journal.record,
            services.shell.jobs.running,
            room,
            lambda: services.permissions.boundary.extra,
        )
        self.agreed_rewind = AgreedRewind()
        self.course, course_tools = course_of(self, services, course_view, is_subagent=parent is not None)
        extra = [*course_tools, *web, *services.code.tools(self.files), *memory_tools(self.memory)]
        self._toolbox = build_toolbox(
            self.files,
            services.shell,
            services.dialogs,
            self.checkpoints,
            self.agreed_rewind,
            self.skills,
            extra,
            lambda args: self.crew.delegate(args),
        )
        self.mcp = self._offer_servers(services.mcp) if services.mcp else None
        self.pipeline = Pipeline(self._toolbox, services.permissions, self.journal, stored.artifacts, self.checkpoints)
        self.pipeline.observers.append(services.code.after_call)
        self.prompt_checks: list[PromptCheck] = []
        self.stop_checks: list[StopCheck] = []
        if services.hooks:
            services.hooks.attach(self, services, parent)
        self.pipeline.observers.append(self.course.witness.observe)
        self.stop_checks.append(self.course.goals.on_stop)
        self._surroundings = Surroundings(
            requests=self.requests,
            compactor=self.compactor,
            pipeline=self.pipeline,
            prompt_checks=self.prompt_checks,
            stop_checks=self.stop_checks,
            notices=Notices(
                paths,
                self._instructions,
                services.shell,
                lambda: services.permissions.stance,
                [self.skills, self.memory],
            ),
            shelf=services.shelf,
            inbox=services.inbox,
            mentions=Mentions(self.files, self.pipeline.gate, self.journal, stored.artifacts),
            asker=services.dialogs,
            course=self.course,
            max_steps=options.max_turns or settings.agent.max_turns,
            mcp=None if parent and services.permissions.mode is Mode.PLAN else self.mcp,  # It could call none.
        )

    @cached_property
    def crew(self) -> "Crew":
        from tianshu_tui.engine.crew import Crew

        return Crew(self, self._services)

    def close_crashed_turn(self) -> None:
        if self.tally.ended == "running":
            ending = TurnEnded("interrupted", "Tianshu was closed during this turn. Every finished step was kept.")
            self.journal.record(*self.conversation.missing_results(), ending)
            self.save_meta()

    async def take_turn(self) -> TurnEnded:
        await self._services.models.mask_key(self.requests.model)
        self.agreed_rewind.point = None
        since, permissions = self.stored.log.head, self._services.permissions
        async with self.checkpoints.turn(may_change=permissions.mode is not Mode.PLAN):
            ending = await LocalHost(self._surroundings).take_turn()
        self.course.after_turn()
        if self.memory and permissions.mode is not Mode.PLAN:
            self.memory.note_turn(since)
        self.stored.log.sync()
        return ending

    def save_meta(self) -> None:
        self.stored.save_meta(self.tally.meta(str(self._services.paths.launch)))

    def _offer_servers(self, servers: "Servers") -> "Offer":
        from tianshu_tui.extensions.mcp.calls import Calls
        from tianshu_tui.extensions.mcp.offer import Offer

        offer = Offer(servers, self.conversation, self._services.masker, self._services.emit)
        self._toolbox.add_mcp(Calls(offer))
        return offer

    def _limits(self) -> list[Limit]:
        services, limits = self._services, []
        if (flag := services.options.max_cost) is not None:
            limits.append(Limit("--max-cost", flag, lambda: services.spent_usd))
        if (setting := services.settings.cost.max_session_usd) is not None:
            limits.append(Limit("cost.maxSessionUsd", setting, lambda: self.ledger.usage.cost_usd))
        return limits

    def _freeze(self) -> Prefix:
        services = self._services
        return freeze(
            services.paths,
            services.shell.description,
            self._toolbox.specs(),
            self.skills.listing(),
            self._instructions.standing(),
        )
