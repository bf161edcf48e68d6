"""An open session: its log, the views folded from it, and the parts that work on them."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import TYPE_CHECKING

from tianshu_tui.agent.budget import Budget, Limit
from tianshu_tui.agent.cache_watch import CacheWatch
from tianshu_tui.agent.compactor import Compactor
from tianshu_tui.agent.goals.supervisor import CourseView
from tianshu_tui.agent.host import LocalHost, Surroundings
from tianshu_tui.agent.journal import Journal, View
from tianshu_tui.agent.mentions import Mentions
from tianshu_tui.agent.observers import PromptCheck, StopCheck
from tianshu_tui.agent.pipeline import Pipeline
from tianshu_tui.agent.requests import Requests
from tianshu_tui.engine.course import course_of
from tianshu_tui.engine.memory import memory_from
from tianshu_tui.engine.services import Services
from tianshu_tui.engine.skills import skills_from
from tianshu_tui.engine.tools import build_toolbox
from tianshu_tui.prompt.conversation import Conversation
from tianshu_tui.prompt.instructions import Instructions
from tianshu_tui.prompt.notices import Notices
from tianshu_tui.prompt.pinned_context import PinnedContext
from tianshu_tui.prompt.system import freeze
from tianshu_tui.protocol.entries import ModelChosen, Prefix, TurnEnded
from tianshu_tui.protocol.modes import Mode
from tianshu_tui.rewind.checkpoints.tracker import Checkpoints
from tianshu_tui.rewind.rewind_tool import AgreedRewind
from tianshu_tui.session.cache_log import CacheLog
from tianshu_tui.session.ledger import Ledger
from tianshu_tui.session.store import StoredSession
from tianshu_tui.session.tally import Tally
from tianshu_tui.workspace.files.known_files import Files

if TYPE_CHECKING:
    from tianshu_tui.extensions.mcp.offer import Offer
    from tianshu_tui.extensions.mcp.servers import Servers
    from tianshu_tui.subagents.runner import SubagentRunner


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
        self._parent = parent
        self._warn_once = cache(services.warn)
        self._fold_the_log()
        self.requests: Requests = self._make_requests(choice)
        self.compactor = Compactor(services.settings.compact, self.requests, self.pinned_context)
        self.checkpoints = checkpoints(
            services.paths,
            stored.log,
            self.journal.record,
            services.shell.jobs.running,
            services.settings.checkpoints.max_megabytes << 20,
            lambda: services.permissions.boundary.extra,
        )
        self._equip_with_tools()
        self._surroundings = self._make_surroundings()

    @cached_property
    def crew(self) -> "SubagentRunner":
        from tianshu_tui.subagents.runner import SubagentRunner

        return SubagentRunner(self, self._services)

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
        self.stored.log.sync_soon()
        return ending

    def save_meta(self) -> None:
        self.stored.save_meta(self.tally.meta(str(self._services.paths.launch)))

    def _fold_the_log(self) -> None:
        services, log = self._services, self.stored.log
        self.conversation = Conversation()
        self.tally = Tally()
        self.files = Files(services.paths)
        self.pinned_context = PinnedContext(self.files.label)
        self.skills = skills_from(services.skill_catalog, services.permissions, services.masker, services.emit)
        self.memory = None if self._parent else memory_from(services, log, self.files)
        self.cache_log = CacheLog(self.stored.extras)
        self._cache_watch = CacheWatch(log, self.cache_log, services.models)
        self._course_view = CourseView(services.settings.agent.checks)
        # A cloned AGENTS.md must not pull a secret into the prompt, even in bypass.
        may_import, appended = services.permissions.reads_freely, services.options.append_system_prompt
        self._instructions = Instructions(services.paths, appended, may_import, self._warn_once)
        views: list[View] = [self.conversation, self.tally, self.files, self.pinned_context, self._instructions]
        views += [self._cache_watch, self._course_view, self.skills]
        self.ledger = Ledger(services.models.charge)
        self.journal = Journal(log, views, self.ledger, services.emit, services.masker)

    def _make_requests(self, choice: ModelChosen) -> Requests:
        services, shared = self._services, self._parent.requests if self._parent else None
        return Requests(
            self.journal,
            self.conversation,
            services.models,
            shared.budget if shared else Budget(self._limits(), self.ledger, services.dialogs, self._warn_once),
            self._cache_watch,
            shared.cache_key if shared else self.stored.id,
            shared.prefix if shared else self._freeze,
            choice,
            services.settings.provider.fallback,
        )

    def _equip_with_tools(self) -> None:
        services = self._services
        self.agreed_rewind = AgreedRewind()
        self.course, course_tools = course_of(self, services, self._course_view, is_subagent=self._parent is not None)
        self._toolbox = build_toolbox(self, services, course_tools)
        self.mcp = self._offer_servers(services.mcp) if services.mcp else None
        self.pipeline = Pipeline(
            self._toolbox, services.permissions, self.journal, self.stored.artifacts, self.checkpoints
        )
        self.pipeline.observers.append(services.code.after_call)
        self.prompt_checks: list[PromptCheck] = []
        self.stop_checks: list[StopCheck] = []
        if services.hooks:
            services.hooks.attach(self, services, self._parent)
        self.pipeline.observers.append(self.course.witness.observe)
        self.stop_checks.append(self.course.goals.on_stop)

    def _make_surroundings(self) -> Surroundings:
        services, permissions = self._services, self._services.permissions
        news = [self.skills, self.memory]
        return Surroundings(
            requests=self.requests,
            compactor=self.compactor,
            pipeline=self.pipeline,
            prompt_checks=self.prompt_checks,
            stop_checks=self.stop_checks,
            notices=Notices(services.paths, self._instructions, services.shell, lambda: permissions.stance, news),
            skill_catalog=services.skill_catalog,
            inbox=services.inbox,
            mentions=Mentions(self.files, self.pipeline.gate, self.journal, self.stored.artifacts),
            asker=services.dialogs,
            course=self.course,
            max_steps=services.options.max_turns or services.settings.agent.max_turns,
            mcp=None if self._parent and permissions.mode is Mode.PLAN else self.mcp,  # It could call none.
        )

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
