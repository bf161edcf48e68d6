"""From options and a stored session to a running engine: config, set-up, the model and the mode."""

from tianshu_tui.agent.inbox import Inbox
from tianshu_tui.agent.permissions import Permissions
from tianshu_tui.base.masking import Masker
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.settings import load_config
from tianshu_tui.engine.code_knowledge import CodeKnowledge
from tianshu_tui.engine.dialogs import Dialogs
from tianshu_tui.engine.dispatcher import Dispatcher
from tianshu_tui.engine.guard import boundary_of, hide_keys, misspelt, rules_from
from tianshu_tui.engine.modes import starting_mode
from tianshu_tui.engine.options import Options
from tianshu_tui.engine.resuming import settle_in
from tianshu_tui.engine.services import Services
from tianshu_tui.engine.state import EngineState
from tianshu_tui.engine.trust import trusted_config
from tianshu_tui.extensions.hooks.discovery import plugin_distributions
from tianshu_tui.extensions.mcp.config import load_definitions
from tianshu_tui.extensions.skills.catalog import SkillCatalog
from tianshu_tui.protocol.events import Announced, Emit
from tianshu_tui.providers.catalog import Catalog
from tianshu_tui.providers.connect import connect, has_key
from tianshu_tui.providers.models import Connect, Models, Served
from tianshu_tui.session.store import SessionStore, StoredSession
from tianshu_tui.workspace.sandbox import Sandbox
from tianshu_tui.workspace.sandbox.grants import Grants
from tianshu_tui.workspace.shell import Shell


async def start_up(
    options: Options,
    paths: Paths,
    store: SessionStore,
    stored: StoredSession,
    emit: Emit,
    dialogs: Dialogs,
    masker: Masker,
    stand_in: Connect | None,
    served: Served | None,
) -> Dispatcher:
    credentials = Credentials(paths.home, masker)
    config = await trusted_config(paths, options, dialogs)
    endpoint = None if served else Catalog(config.settings.provider).resolve(options.model).endpoint
    if endpoint and options.attended and not has_key(endpoint, credentials):
        from tianshu_tui.engine.setup import Setup

        setup = Setup(paths, dialogs, lambda text: emit(Announced(text)))
        await (setup.supply_key(endpoint) if options.model or config.settings.provider.default else setup.run())
        config = load_config(paths, trust=options.trust or None)

    catalog = Catalog(config.settings.provider)
    models = Models(catalog, credentials, stand_in or connect, config.settings.cost.currency)
    if served:
        config, models = await served(config, credentials)
    if served and options.greets:
        emit(Announced(f"Model requests go through {models.server_url}. To use your own keys, start with --local."))
    choice = models.choose(options.model)
    if fallback := config.settings.provider.fallback:
        models.choose(fallback)  # A typo shows now, not during an outage.
    rules = rules_from(config, options, paths)
    mode = options.mode or await starting_mode(config, paths, dialogs if options.attended else None)
    permissions = Permissions(mode, rules, boundary_of(paths, options), dialogs.approve if options.attended else None)
    permissions.focus = options.focus
    sandbox = permissions.sandbox = Sandbox(lambda: permissions.boundary, Grants(paths, dialogs), masker)
    hidden = hide_keys(catalog, credentials, masker)
    shell = Shell(paths, hidden, attended=options.full_screen, sandbox=sandbox)
    skill_catalog = SkillCatalog(paths, config.settings.skills, permissions.reads_freely, emit, trust=options.trust)
    code = CodeKnowledge(lambda: services, hidden)
    services: Services = Services(
        options, paths, config, emit, dialogs, Inbox(), models, permissions, shell, masker, sandbox, skill_catalog, code
    )
    definitions = load_definitions(paths, trust=options.trust, given=dict(options.mcp_servers))
    if any(not server.entry.disabled for server in definitions.servers.values()):
        from tianshu_tui.engine.mcp import servers_from

        services.mcp = servers_from(definitions, paths, masker, hidden, dialogs, emit)
    if (plugins := plugin_distributions()) or config.settings.hooks.groups:
        from tianshu_tui.engine.hooks import load_hooks

        services.hooks = await load_hooks(services, hidden, plugins)

    engine = EngineState(services, dialogs, store, stored, choice)
    try:
        engine.take_up_session()
        slips = misspelt(rules, engine.session.pipeline.gate.toolbox.names)
        for warning in (*config.warnings, *slips, *definitions.warnings, *skill_catalog.warnings):
            services.warn(warning)
        if services.mcp:
            services.mcp.start_soon()
        await settle_in(engine, choice if options.model else None, options.effort)
    except BaseException:
        await engine.aclose()
        raise
    return Dispatcher(engine)
