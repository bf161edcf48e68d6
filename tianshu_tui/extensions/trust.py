"""Shows the user the settings, hooks and servers that a project's files ask for, and saves whether they are trusted."""

from collections.abc import Sequence

from tianshu_tui.base.text import pluralize
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.scripts import script_digests, task_runners_in
from tianshu_tui.config.settings import Config, load_config
from tianshu_tui.config.trust import TrustRequest, save_trust_decision, saved_trust_decision
from tianshu_tui.extensions.mcp.config import load_definitions
from tianshu_tui.extensions.skills.catalog import other_agents_claims
from tianshu_tui.protocol.interfaces import Asker

_DECLINE, _ACCEPT = "Go on without them", "Trust them"
_RISKS = (
    "Such settings can run programs, send your code and your keys elsewhere, spend your money, "
    "or let actions run unasked. Trust them only if you trust their author. Any change asks again."
)


def project_claims(config: Config, paths: Paths) -> list[TrustRequest]:
    """Returns one item for each project file that asks for anything that needs trust."""
    settings = [config.trust_request, *load_definitions(paths).trust_requests, *other_agents_claims(paths)]
    commands = [hook.command for _, group in config.users_hooks.groups for hook in group.hooks]
    return [*(request for request in settings if request.wanted), *_hooked_code(commands, paths).values()]


def untrusted_hook_code(command: str, paths: Paths) -> list[str]:
    """Names the untrusted project code that one of the user's own hooks would run."""
    requests = _hooked_code([command], paths)
    return [name for name, request in requests.items() if not saved_trust_decision(request, paths)]


def _hooked_code(commands: Sequence[str], paths: Paths) -> dict[str, TrustRequest]:
    """The user's own hooks run in every project, so a clone could bring the `./check` or the Makefile for one."""
    found = {}
    for command in commands:
        for name in task_runners_in(command):
            found[name] = TrustRequest(paths.project / name, {"run by a hook of yours, on this project's code": True})
        for name, digest in script_digests([command], paths.project).items():
            found[name] = TrustRequest(paths.project / name, {"run by a hook of yours": True}, ((name, digest),))
    return found


async def trusted_config(paths: Paths, asker: Asker, *, trust: bool) -> Config:
    config = load_config(paths, trust=trust or None)
    unseen = [request for request in project_claims(config, paths) if saved_trust_decision(request, paths) is None]
    if unseen and not trust and await ask_for_trust(unseen, paths, asker):
        # Loading again checks that each file still has the digest that the user accepted.
        return load_config(paths)
    return config


async def ask_for_trust(files: Sequence[TrustRequest], paths: Paths, asker: Asker) -> bool | None:
    """Returns whether the user accepted, or None if they dismissed the question."""
    listings = ("\n  ".join([f"{request.file.relative_to(paths.project)}:", *request.listing]) for request in files)
    # The overview comes first, because a long listing may push its riskiest line out of view.
    overview = "; ".join(f"{pluralize(len(request.lines), 'setting')} ({request.topics})" for request in files)
    question = "\n\n".join([f"This project brings {overview}. {_RISKS}", *listings])
    if (answer := await asker.ask(question, (_DECLINE, _ACCEPT), default=_DECLINE)) is None:
        return None
    save_trust_decision(files, paths, accepted=answer == _ACCEPT)
    return answer == _ACCEPT
