"""Starts an engine: loads the config, sets up a provider if needed, and builds the parts that sessions share."""

import asyncio
from importlib import import_module

from tianshu_tui.agent.budget import TotalSpent
from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.agent.services import Services
from tianshu_tui.base.masking import Masker
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import load_config
from tianshu_tui.engine.build_session import SharedParts
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.dispatcher import Dispatcher
from tianshu_tui.engine.options import Options
from tianshu_tui.engine.resuming import resume_model
from tianshu_tui.engine.state import EngineState
from tianshu_tui.extensions.hooks.discovery import plugin_distributions
from tianshu_tui.extensions.mcp.configured import ConfiguredServers
from tianshu_tui.extensions.skills.catalog import SkillCatalog
from tianshu_tui.extensions.trust import trusted_config
from tianshu_tui.knowledge.code_knowledge import CodeKnowledge
from tianshu_tui.policy.choose_mode import starting_mode
from tianshu_tui.policy.from_config import boundary_of, misspelt_rule_warnings, rules_from
from tianshu_tui.protocol.events import Announced, Emit
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.connect import ProviderConnection
from tianshu_tui.providers.hide_keys import hide_keys
from tianshu_tui.providers.keys import has_key
from tianshu_tui.providers.models import Connect, LoadServerModels, Models
from tianshu_tui.session.store import SessionStore, StoredSession
from tianshu_tui.subagents.search_model import SearchModel
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.sandbox.grants import Grants
from tianshu_tui.workspace.sandbox.repositories import SandboxedRepo
from tianshu_tui.workspace.shell import Shell


async def start_up(
    options: Options,
    paths: Paths,
    store: SessionStore,
    stored: StoredSession,
    emit: Emit,
    dialogs: Dialogs,
    masker: Masker,
    connect_instead: Connect | None,
    served: LoadServerModels | None,
) -> Dispatcher:
    if options.remote and not served:
        await asyncio.to_thread(import_module, "tianshu_tui.remote.models")
        from tianshu_tui.remote.models import load_server_models

        served = load_server_models
    credentials = Credentials(paths.home, masker)
    config = await trusted_config(paths, dialogs, trust=options.trust)
    endpoint = None if served else Catalog(config.settings.provider).resolve(options.model).endpoint
    if endpoint and options.attended and not has_key(endpoint, credentials):
        from tianshu_tui.providers.setup import ProviderSetup

        setup = ProviderSetup(paths, dialogs, lambda text: emit(Announced(text)))
        await (setup.supply_key(endpoint) if options.model or config.settings.provider.default else setup.run())
        config = load_config(paths, trust=options.trust or None)

    catalog = Catalog(config.settings.provider)
    models = Models(catalog, credentials, connect_instead or ProviderConnection, config.settings.cost.currency)
    if served:
        config, models = await served(config, credentials)
    if served and options.greets:
        emit(Announced(f"Model requests go through {models.server_url}. To use your own keys, start with --local."))
    choice = models.choose(options.model)
    if fallback := config.settings.provider.fallback:
        models.choose(fallback)  # A typo shows now, not during an outage.
    rules = rules_from(config, paths, options.allow, options.deny)
    mode = options.mode or await starting_mode(config, paths, dialogs if options.attended else None)
    approver = dialogs.approve if options.attended else None
    permissions = Permissions(mode, rules, boundary_of(paths, options.add_dirs), approver, focus=options.focus)
    sandbox = permissions.sandbox = Sandbox(lambda: permissions.boundary, Grants(paths, dialogs), masker)
    hidden = hide_keys(catalog, credentials, masker)
    for login in SandboxedRepo(paths.project).remote_logins():
        masker.add_key("git login", login)
    shell = Shell(paths, hidden, attended=options.full_screen, sandbox=sandbox)
    skill_catalog = SkillCatalog(paths, config.settings.skills, permissions.reads_freely, emit, trust=options.trust)
    services = Services(paths, config.settings, emit, dialogs, Inbox(), models, permissions, shell, masker)
    sandbox.on_warning = services.warn
    mcp, hooks = ConfiguredServers(services, hidden, dict(options.mcp_servers), trust=options.trust), None
    if (plugins := plugin_distributions()) or config.settings.hooks.groups:
        from tianshu_tui.extensions.hooks.loading import load_hooks

        hooks = await load_hooks(config, paths, hidden, plugins, services.warn, trust=options.trust)
    code = CodeKnowledge(services, hidden, trust=options.trust)
    search_model = SearchModel(config.settings.workers.search_on_small_model)
    shared = SharedParts(options, TotalSpent(), search_model, skill_catalog, code, mcp, hooks)

    engine = EngineState(services, shared, config, dialogs, sandbox, store, stored, choice)
    try:
        engine.activate_session()
        misspelt = misspelt_rule_warnings(rules, engine.session.pipeline.gate.toolbox.names)
        for warning in (*config.warnings, *misspelt, *mcp.warnings, *skill_catalog.warnings):
            services.warn(warning)
        mcp.start_soon()
        await resume_model(engine, choice if options.model else None, options.effort)
    except BaseException:
        await engine.aclose()
        raise
    return Dispatcher(engine)
