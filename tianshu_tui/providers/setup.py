"""Guided set-up of a provider. It only asks questions, so the app and `tianshu config` share it."""

import asyncio
import os
import re
from collections.abc import Callable, Sequence
from itertools import chain, count

from msgspec.structs import asdict, replace

from tianshu_tui.base.text import escape_controls
from tianshu_tui.config.credentials import Credentials
from tianshu_tui.config.paths import Paths
from tianshu_tui.config.programs import find_program
from tianshu_tui.config.providers import EndpointSettings, ProviderSettings
from tianshu_tui.config.saving import save_settings
from tianshu_tui.config.settings import load_config
from tianshu_tui.protocol.entries import Json
from tianshu_tui.protocol.errors import DemoWanted, ProviderError, TianshuError
from tianshu_tui.protocol.events import TypingMode
from tianshu_tui.protocol.interfaces import MENU_SIZE, Asker
from tianshu_tui.providers.catalog import Catalog, Endpoint, Model
from tianshu_tui.providers.discovery import probe
from tianshu_tui.providers.keys import find_key, key_in_environment
from tianshu_tui.providers.live_check import LiveCheck

CUSTOM = "custom"
LIVE_CHECK_SECONDS = 60  # A first session waits for the check, so a silent server must not hold it up for long.
_DEMO = "Try the demo first (a recording; needs no key)"
_BY_URL = "Another server, by its URL"
_MORE = "More…"
_NO_GIT = (
    "git is not installed, so going back restores only what the file tools edit. "
    "With git, it also restores what commands change."
)
_AGAIN, _KEEP = "Try again", "Keep it anyway"
_TEST, _LATER = "Test it", "Not now"


class ProviderSetup:
    def __init__(self, paths: Paths, asker: Asker, tell: Callable[[str], None]) -> None:
        self._paths = paths
        self._asker = asker
        self._tell = tell
        self._catalog = Catalog(load_config(paths, trust=False).settings.provider)
        self._credentials = Credentials(paths.home)

    async def run(self, name: str | None = None, make_default: bool = True) -> None:
        """Nothing is saved before the model is chosen."""
        while not await self._attempt(name, make_default):
            pass
        if not find_program("git"):
            self._tell(_NO_GIT)

    async def supply_key(self, endpoint: Endpoint) -> None:
        """Asks only for the key of a provider that is already chosen."""
        if endpoint.usual_key_command or endpoint.unused_url_env or not endpoint.base_url:
            await self.run(endpoint.name, make_default=False)
            return
        if not endpoint.signs_in:
            self._tell(f"{endpoint.key_env} is not set, and no key for {endpoint.label} is stored.")
        while await self._test(endpoint, key := await self._ask_for_key(endpoint)) is None:
            pass
        await self._store(endpoint, key)

    async def _attempt(self, name: str | None, make_default: bool) -> bool:
        endpoint = self._catalog.endpoints[name] if name else await self._pick_endpoint()
        known = self._catalog.endpoints.get(endpoint.name)
        if endpoint.advice:
            self._tell(endpoint.advice)
        if len(endpoint.regions) > 1:
            region = await self._ask(f"Where is your {endpoint.label} account?", list(endpoint.regions))
            endpoint = replace(endpoint, base_url=endpoint.regions[region])
        if not endpoint.base_url:
            url = await self._ask_for_url(f"The address of your {endpoint.label} account", endpoint.example_url)
            endpoint = replace(endpoint, base_url=url, unused_url_env="")
        if variable := endpoint.unused_url_env:
            servers = {f"{endpoint.label} itself": endpoint.base_url, f"The server in {variable}": os.environ[variable]}
            server = await self._ask(f"{variable} is set. Which server is your key for?", list(servers))
            endpoint = replace(endpoint, base_url=servers[server].strip())
        if endpoint.usual_key_command and not endpoint.key_command:
            command = await self._ask("Which command prints a token?", [endpoint.usual_key_command], typed="shown")
            endpoint = replace(endpoint, key_command=command)
        key = await self._ask_for_key(endpoint)
        if (served := await self._test(endpoint, key)) is None:
            return False
        model_id = await self._pick_model(endpoint, served)

        is_usual = known and known.base_url == endpoint.base_url and not known.unused_url_env
        settings: Json = {} if is_usual else {"baseUrl": endpoint.base_url}
        if known and known.key_command != endpoint.key_command:
            settings["apiKeyCommand"] = endpoint.key_command
        if all(model.id != model_id for model in endpoint.models):
            found = next((model for model in served if model.id == model_id), None)
            added = _model_settings(found) if found else {"id": model_id}
            settings["models"] = [*self._configured_models(endpoint.name), added]
        await self._store(endpoint, key)
        default = {"default": f"{endpoint.name}/{model_id}"} if make_default else {}
        providers = {"providers": {endpoint.name: settings}} if settings else {}
        save_settings(self._paths, {"provider": {**default, **providers}})
        self._tell(f"{endpoint.name}/{model_id} is set up in {self._paths.user_config}.")
        await self._offer_live_check(f"{endpoint.name}/{model_id}", make_default)
        return True

    async def _offer_live_check(self, name: str, is_default: bool) -> None:
        command = "`tianshu doctor --live`" if is_default else f"`tianshu doctor --live --model {name}`"
        question = f"Test the tool calls and the cache of {name} now? On most models that costs a cent or less."
        if await self._asker.ask(question, [_TEST, _LATER], default=_TEST) != _TEST:
            self._tell(f"{command} tests it at any time.")
            return
        self._tell(f"Testing {name}…")
        check = LiveCheck(Catalog(load_config(self._paths, trust=False).settings.provider), name, self._paths.home)
        try:
            async with asyncio.timeout(LIVE_CHECK_SECONDS):
                async for row, result in check.results():
                    self._tell(escape_controls(f"{row}: {result.state}. {result.detail}"))
        except TimeoutError:
            self._tell(f"The test did not end within {LIVE_CHECK_SECONDS} seconds. {command} waits longer.")

    async def _store(self, endpoint: Endpoint, key: str | None) -> None:
        if key and not (endpoint.signs_in or endpoint.key_command) and key != key_in_environment(endpoint):
            self._tell(f"The key is kept in {await asyncio.to_thread(self._credentials.set, endpoint.name, key)}.")

    async def _pick_endpoint(self) -> Endpoint:
        endpoints = {self._label(endpoint): endpoint for endpoint in self._catalog.endpoints.values()}
        ranked = sorted(endpoints, key=lambda label: not key_in_environment(endpoints[label]))
        local = [label for label in ranked if not endpoints[label].needs_key][:2]
        hosted = [label for label in ranked if label not in local]
        room = MENU_SIZE - len(local) - 2
        answer = await self._ask("Which model provider should Tianshu use?", [*hosted[:room], *local, _MORE, _DEMO])
        rest = [_BY_URL, *hosted[room:]]
        while answer == _MORE:
            fits = MENU_SIZE if len(rest) <= MENU_SIZE else MENU_SIZE - 1
            page, rest = rest[:fits], rest[fits:]
            answer = await self._ask("Which provider?", [*page, _MORE] if rest else page)
        if answer == _DEMO:
            raise DemoWanted
        return await self._describe_server() if answer == _BY_URL else endpoints[answer]

    def _label(self, endpoint: Endpoint) -> str:
        has_key = key_in_environment(endpoint)
        return f"{endpoint.label} (found {endpoint.key_env})" if has_key else endpoint.label

    async def _ask_for_url(self, what: str, example: str) -> str:
        question = f"{what}, such as {example}"
        while not re.fullmatch(r"https?://\S+", url := await self._ask(question, typed="shown")):
            question = f"The URL must start with http:// or https://, such as {example}"
        return url

    async def _describe_server(self) -> Endpoint:
        url = await self._ask_for_url("The base URL of an OpenAI-compatible server", "http://localhost:8000/v1")
        names = chain([CUSTOM], (f"{CUSTOM}{number}" for number in count(2)))
        name = next(name for name in names if name not in self._catalog.endpoints)
        return Catalog(ProviderSettings(providers={name: EndpointSettings(base_url=url)})).endpoints[name]

    async def _ask_for_key(self, endpoint: Endpoint) -> str | None:
        if endpoint.signs_in:
            from tianshu_tui.providers.signin import sign_in

            return await sign_in(endpoint, self._credentials, self._asker, self._tell)
        if endpoint.key_command:
            return await find_key(endpoint, self._credentials)
        if key := key_in_environment(endpoint):
            return key
        if endpoint.needs_key:
            return await self._ask(f"Paste your {endpoint.label} API key", typed="hidden")
        if endpoint.name not in self._catalog.endpoints:
            return await self._asker.ask("Its API key; Enter if it needs none", typed="hidden")
        return None

    async def _test(self, endpoint: Endpoint, key: str | None) -> list[Model] | None:
        """The models that the server offers, or None to start again."""
        try:
            return await probe(endpoint, key)
        except ProviderError as error:
            return [] if await self._ask(str(error), [_AGAIN, _KEEP]) == _KEEP else None

    async def _pick_model(self, endpoint: Endpoint, served: list[Model]) -> str:
        ids = [model.id for model in endpoint.models or served]
        if len(ids) == 1:
            return ids[0]
        question = "Which model? Pick one, or type any id." if ids else "The model's id"
        return await self._ask(question, ids[:MENU_SIZE], typed="shown")

    def _configured_models(self, name: str) -> list[Json]:
        entry = load_config(self._paths, trust=False).settings.provider.providers.get(name)
        return [model.as_json() for model in entry.models] if entry else []

    async def _ask(self, question: str, choices: Sequence[str] = (), typed: TypingMode = "never") -> str:
        if answer := await self._asker.ask(question, choices, default=choices[0] if choices else "", typed=typed):
            return answer
        raise TianshuError("Set-up was left unfinished. Run `tianshu config` to finish it, or try `tianshu demo`.")


def _model_settings(model: Model) -> Json:
    """What the server said about its model, as settings."""
    row: Json = {"id": model.id, "contextWindow": model.context_window}
    if model.takes_images:
        row["takesImages"] = True
    if model.tariff:
        row["price"] = {kind: rate for kind, rate in asdict(model.tariff.dollars).items() if rate is not None}
    return row
